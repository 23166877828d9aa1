"""Sums of rows over random resamples, as matrix products in blocks of bounded size."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from capmetrics_lightning.analysis.terms import Notes
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.warning_types import WithheldWarning

NOT_FINITE = "it is not a finite number in every resample"
# Below it, a 95% interval of BLEU-4 or CIDEr-D holds the true score in clearly fewer cases: 89% at 20 clips.
FEW_CLIPS = 50
_WEIGHTS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Resampling:
    """Equal options and an equal number of clips give equal draws, whatever the metric."""

    confidence: float
    resamples: int
    seed: int

    def __post_init__(self) -> None:
        if not (isinstance(self.confidence, float) and 0 < self.confidence < 1):
            raise ValueError(f"confidence must lie between 0 and 1, such as 0.95, not {self.confidence!r}.")
        # With fewer, no resample would lie beyond a bound.
        whole_number("resamples", self.resamples, round(2 / (1 - self.confidence)))
        whole_number("seed", self.seed, 0)

    def bootstrap_totals(self, rows: Floats) -> Floats:
        """Return ``[resamples, columns]``: sums of as many rows as there are, drawn with replacement."""
        generator, count = np.random.default_rng([self.seed, 0]), len(rows)
        totals = []
        for size in self._blocks(count):
            drawn = generator.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
            weights = np.bincount(drawn.ravel(), minlength=size * count).reshape(size, count)
            totals.append(weights.astype(np.float64) @ rows)
        return np.concatenate(totals)

    def swapped_totals(self, rows_a: Floats, rows_b: Floats) -> tuple[Floats, Floats]:
        """Return the sums of both sides after each clip has swapped sides on the toss of a coin."""
        generator, count = np.random.default_rng([self.seed, 1]), len(rows_a)
        gaps = rows_b - rows_a
        coins = (generator.integers(2, size=(size, count), dtype=np.bool_) for size in self._blocks(count))
        moved = np.concatenate([swapped.astype(np.float64) @ gaps for swapped in coins])
        return rows_a.sum(0) + moved, rows_b.sum(0) - moved

    def bounds(self, scores: Floats, clips: int) -> tuple[float, float]:
        """Return the percentile interval of one score's resamples, or NaN if too few clips stand behind them."""
        if clips < FEW_CLIPS:
            return math.nan, math.nan
        tail = (1 - self.confidence) / 2
        low, high = np.quantile(scores, [tail, 1 - tail]).tolist()
        return low, high

    def _blocks(self, count: int) -> Iterator[int]:
        size = max(1, _WEIGHTS_AT_ONCE // count)
        return (min(size, self.resamples - start) for start in range(0, self.resamples, size))


def clips_with_a_score(ids: list[str], *scores: Mapping[str, float]) -> int:
    """Count the clips behind a key. Some, such as SPICE's sub-scores, are undefined for many of them."""
    return sum(not all(math.isnan(by_id[clip]) for by_id in scores) for clip in ids)


def few_clips_notes(clips: Mapping[str, int]) -> Notes:
    """Return a note on the keys that have too few clips for an interval."""
    few = {key: count for key, count in clips.items() if count < FEW_CLIPS}
    if not few:
        return {}
    whose = "there are none" if len(few) == len(clips) else f"there are none for {', '.join(few)}"
    note = f"Bootstrap intervals of fewer than {FEW_CLIPS} clips would be too narrow, so {whose}"
    return {f"{note}. The number of clips is {min(few.values())}.": WithheldWarning}
