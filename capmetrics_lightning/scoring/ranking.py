"""Telling that CIDEr cannot rank a set of captions, because its length penalty has taken their scores to 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.rows import Floats, Int64s

Lengths = Callable[[], tuple[Int64s, Floats]]

_NEGLIGIBLE_SCORE = 0.001
_REMEDY = (
    "For long captions use detail, or else meteor, rouge_l or bertscore beside their floor, which have no such "
    "penalty{}. If the references are single sentences, ask the model for one."
)
# At this many widths the penalty leaves a seventh of a score. Below it, scores of 0 just mean wrong captions.
_GAP_IN_SIGMAS = 2
# CIDEr-R's penalty is a Gaussian too, of this width in lengths of the reference.
_RELATIVE_SIGMA = 2.5**0.5


def ranking_note(name: str, scores: Floats, sigma: float | None, lengths: Lengths | None, *, share: float = 0.5) -> str:
    """Return why the scores cannot rank, if this ``share`` of them are negligible and the lengths explain it.

    Args:
        name: What the message calls the score.
        scores: One a caption, on the scale up to 10.
        sigma: The width of CIDEr-D's length penalty; None for CIDEr-R.
        lengths: Gives the number of words in each caption, and the mean number in its references. Without it,
            negligible scores are enough for a note.
    """
    negligible = int((scores < _NEGLIGIBLE_SCORE).sum())
    if not negligible or negligible < share * scores.size:
        return ""
    finding = f"{name} cannot rank these captions: {negligible} of {scores.size} score under {_NEGLIGIBLE_SCORE}."
    if lengths is None:
        cause = "The usual cause is CIDEr's penalty for another length than the references'."
        return f"{finding} {cause} {_REMEDY.format('')}"
    own, theirs = (words.ravel() for words in lengths())
    gap = _median(np.abs(own - theirs))
    relative_sigma = _RELATIVE_SIGMA * _median(theirs)
    if gap < _GAP_IN_SIGMAS * (relative_sigma if sigma is None else sigma):
        return ""
    ratio = float(own.mean() / max(theirs.mean(), 1))
    return (
        f"{finding} They have {own.mean():.0f} words on average, {ratio:.1f} times as long as the references' "
        f"{theirs.mean():.0f}, and CIDEr's length penalty leaves little or nothing at the typical difference of "
        f"{gap:.0f} words. {_REMEDY.format(', or cider_r, whose penalty is mild' if gap < relative_sigma else '')}"
    )


def _median(values: NDArray[Any]) -> float:
    return float(np.quantile(values, 0.5, method="lower"))
