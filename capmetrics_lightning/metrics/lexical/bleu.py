"""BLEU as the COCO caption evaluation computes it."""

from typing import Any

import numpy as np

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER, shared_ngrams
from capmetrics_lightning.kernels.rows import Floats, Int64s, Rows
from capmetrics_lightning.metrics.lexical.base import CountingScorer
from capmetrics_lightning.scoring.arrays import Array, numpy_reduction
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

# The reference scorer adds these to every ratio. They are its only smoothing, and decide the per-sample score
# whenever some order has no match.
_NUMERATOR_OFFSET = 1e-15
_DENOMINATOR_OFFSET = 1e-9


def offset_ratio(numerator: Array, denominator: Array) -> Array:
    """Divide as the reference scorer does."""
    return (numerator + _NUMERATOR_OFFSET) / (denominator + _DENOMINATOR_OFFSET)


class BLEUScorer(CountingScorer):
    registry_name = "bleu"

    def __init__(
        self, *, max_order: int = 4, tokenizer: TokenizerChoice = "auto", name: str | None = None, **kwargs: Any
    ) -> None:
        whole_number("max_order", max_order, 1, USUAL_ORDER)
        super().__init__(tokenizer=tokenizer, name=name, settings={"max_order": max_order}, **kwargs)
        self.max_order = max_order

    @property
    def result_keys(self) -> tuple[str, ...]:
        return tuple(f"{self.name}_{order}" for order in range(1, self.max_order + 1))

    def _count(self, candidates: Rows, references: Clips) -> Int64s:
        """The columns are the matches of each order, the n-grams of each order, and the reference length."""
        _, matches = shared_ngrams(candidates, references, self.max_order)
        lengths = candidates.lengths
        ngrams = np.maximum(lengths[:, None] - np.arange(self.max_order), 0)
        excess = references.sentences.lengths - references.for_each_sentence(lengths)
        # The lowest bit holds the sign, so that at equal distance the shorter reference has the lower rank.
        rank = -references.highest(-(2 * np.abs(excess) + (excess > 0)))
        closest = lengths + np.where(rank % 2, rank // 2, -(rank // 2))
        return np.concatenate([matches, ngrams, closest[:, None]], axis=1)

    @staticmethod
    @numpy_reduction
    def reduce(totals: Floats, count: int) -> Floats:
        max_order = totals.shape[-1] // 2
        matches, ngrams, reference_length = np.split(totals, [max_order, 2 * max_order], axis=-1)
        precisions = offset_ratio(matches, ngrams)
        length_ratio = offset_ratio(ngrams[..., :1], reference_length)
        brevity_penalty = np.exp(np.minimum(1 - 1 / length_ratio, 0))
        scores: Floats = brevity_penalty * precisions.cumprod(-1) ** (1 / np.arange(1, max_order + 1))
        return scores
