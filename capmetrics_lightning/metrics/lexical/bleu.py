"""BLEU as the COCO caption evaluation computes it."""

from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER, shared_ngrams
from capmetrics_lightning.kernels.rows import Int64s, Rows
from capmetrics_lightning.metrics.lexical.base import CountingMetric
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

# The reference scorer adds these to every ratio. They are its only smoothing, and decide the per-sample score
# whenever some order has no match.
_NUMERATOR_OFFSET = 1e-15
_DENOMINATOR_OFFSET = 1e-9

Number = TypeVar("Number", float, Tensor)


def offset_ratio(numerator: Number, denominator: Number) -> Number:
    """Divide as the reference scorer does."""
    return (numerator + _NUMERATOR_OFFSET) / (denominator + _DENOMINATOR_OFFSET)


class BLEU(CountingMetric):
    """BLEU-1 to BLEU-4 (Papineni et al., 2002), from 0 to 1, equal to pycocoevalcap's ``Bleu``.

    BLEU-k is the geometric mean of the clipped precisions of 1-grams to k-grams, times a penalty for being shorter
    than the reference of closest length. The corpus score pools the counts and is not the mean of the samples'.

    Args:
        max_order: The highest order, from 1 to 4.
        tokenizer: ``"auto"`` follows each clip's references. Or ``"ptb"``, ``"unicode"``, ``"chinese"``, ``"none"``
            (tokenized already) or a function of one caption.
        name: Replaces ``bleu`` in the keys ``bleu_1`` to ``bleu_4``.

    Example:
        >>> bleu = BLEU()
        >>> bleu.update(["A man is slicing bread."], [["a man is slicing bread", "someone cuts a loaf"]])
        >>> round(bleu.compute()["bleu_4"].item(), 6)
        1.0
    """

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
    def reduce(totals: Tensor, count: int) -> Tensor:
        max_order = totals.shape[-1] // 2
        matches, ngrams, reference_length = totals.split([max_order, max_order, 1], dim=-1)
        precisions = offset_ratio(matches, ngrams)
        length_ratio = offset_ratio(ngrams[..., :1], reference_length)
        orders = torch.arange(1, max_order + 1, dtype=totals.dtype, device=totals.device)
        brevity_penalty = torch.exp((1 - 1 / length_ratio).clamp(max=0))
        return brevity_penalty * torch.pow(precisions.cumprod(-1), 1 / orders)
