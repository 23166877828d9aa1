"""Word Mover's Distance as a caption metric."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from capmetrics_lightning.data.batch import Target
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.kernels.transport import movers_distances
from capmetrics_lightning.metrics.semantic.word_vector_base import Bags, WordVectorMetric
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.support.options import true_or_false
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.lexicon.word_vectors.shared import DEFAULT_PIPELINE, DEFAULT_VECTORS
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice


class WMD(WordVectorMetric):
    """WMD as a similarity (Kilickaya et al., 2017), from 0 to 1: ``exp(-distance)`` to the nearest reference.

    The distance (Kusner et al., 2015) is the least cost of moving one text's words onto the other's, where a move
    costs the Euclidean distance between the words' vectors. It is exact, and equals gensim's ``wmdistance``. Stop
    words and words without a vector are dropped; a caption with no word left scores 0 and is counted as ``empty``.
    A clip whose references have none is skipped.

    Args:
        vectors: A word2vec, GloVe or fastText file, or ``"spacy:"`` and a pipeline. Published scores use word2vec's
            ``GoogleNews-vectors-negative300.bin``. With spaCy's vectors, the default, the key is ``wmd_spacy``.
            The default gives many words one vector; ``"spacy:en_core_web_lg"`` agrees with people better.
        normalize: Scale the vectors to unit length.
        stop_words: Replaces NLTK's English list.
        tokenizer: ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"`` (tokenized already) or a function of one caption.
        name: Replaces the key.

    Example:
        >>> WMD().score(["A dog is on the grass.", "It is."], [["the grass and a dog"], ["a cat"]])  # doctest: +SKIP
        {'wmd_spacy': tensor([1., 0.], dtype=torch.float64)}
    """

    registry_name = "wmd"
    requirements = Requirements(
        extras=("semantic",),
        pipeline=DEFAULT_PIPELINE,
        remark="With spaCy's vectors, as wmd_spacy. For other vectors: --set wmd.vectors=FILE",
    )

    def __init__(
        self,
        vectors: PathLike = DEFAULT_VECTORS,
        *,
        normalize: bool = True,
        stop_words: Collection[str] | None = None,
        tokenizer: TokenizerChoice = "ptb",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        settings = {"normalize": true_or_false("normalize", normalize)}
        super().__init__(
            vectors=vectors, stop_words=stop_words, tokenizer=tokenizer, name=name, settings=settings, **kwargs
        )
        self.normalize = normalize

    def distances(self, preds: Sequence[str], target: Target, *, ids: Ids | None = None) -> Tensor:
        """Return each caption's distance to its nearest reference; infinity without words, NaN if skipped."""
        return self.score(preds, target, ids=ids)[self.name].log().abs()

    def _compare(self, bags: Bags) -> Floats:
        points = bags.points / np.linalg.norm(bags.points, axis=1, keepdims=True) if self.normalize else bags.points
        distances = movers_distances(points, bags.members, bags.bounds, bags.pairs)
        scores: Floats = np.exp(-np.minimum.reduceat(distances, bags.first_pairs))
        return scores
