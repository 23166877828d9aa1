"""How different the sentences of a group are from one another."""

import math

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ngrams import NgramIndex
from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.kernels.reference_set import ReferenceLayout
from capmetrics_lightning.kernels.tfidf import FrequencyTable, WeightedIndex


def self_similarity_diversity(sentences: Ragged, size: int, table: FrequencyTable, max_order: int) -> Tensor:
    """Return, for each ``size`` adjacent sentences, how even the eigenvalues of their tf-idf cosines are."""
    layout = ReferenceLayout.of(sentences.lengths, torch.ones_like(sentences.lengths))
    weighted = WeightedIndex.build(NgramIndex.of(sentences, layout, max_order), table)
    members = torch.arange(len(sentences), device=sentences.device).view(-1, size)
    ones, others = (side.flatten() for side in torch.broadcast_tensors(members[:, :, None], members[:, None, :]))
    cosines = weighted.similarity(sentences.select(ones), others, clipped=False, sigma=None).view(-1, size, size)
    roots = torch.linalg.eigvalsh(cosines).clamp(min=0).sqrt()
    largest = roots[:, -1]
    return torch.where(largest > 0, torch.log(roots.sum(1) / largest) / math.log(size), 0)
