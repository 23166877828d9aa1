"""How different the sentences of a group are from one another."""

import numpy as np

from capmetrics_lightning.kernels.frequency_table import FrequencyTable
from capmetrics_lightning.kernels.rows import Floats, Rows
from capmetrics_lightning.kernels.tfidf import WeightedClips, pair_cosines


def self_similarity_diversity(sentences: Rows, size: int, table: FrequencyTable) -> Floats:
    """Return, for each ``size`` adjacent sentences, how even the eigenvalues of their tf-idf cosines are."""
    groups = WeightedClips.of(sentences, np.arange(0, len(sentences.bounds), size), table)
    cosines, _ = pair_cosines(groups.ngrams, size, np.arange(len(groups.bounds) - 1), groups, table, 0.0)
    roots = np.sqrt(np.linalg.eigvalsh(cosines.reshape(-1, size, size)).clip(0))
    ratios = np.divide(roots.sum(1), roots[:, -1], out=np.ones(len(roots)), where=roots[:, -1] > 0)
    diversity: Floats = np.log(ratios) / np.log(size)
    return diversity
