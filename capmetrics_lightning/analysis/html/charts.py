"""The geometry of the page's charts, in percent of their width and height."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from capmetrics_lightning.analysis.intervals import Interval

_BINS = 25


@dataclass(frozen=True)
class Histogram:
    """``heights`` has a list for each run: the share of its clips in each bin, on a scale common to all runs."""

    low: float
    high: float
    heights: list[list[float]]


def histogram(runs: Sequence[Iterable[float]]) -> Histogram | None:
    """Return None if no clip has a score."""
    scores = [values[np.isfinite(values)] for values in (np.fromiter(run, np.float64) for run in runs)]
    pooled = np.concatenate(scores)
    if not len(pooled):
        return None
    low, high = float(pooled.min()), float(pooled.max())
    if np.isclose(low, high):
        # Scores that are not negative get no negative axis.
        low = low - 0.5 if low < 0 else max(0.0, low - 0.5)
        high = low + 1
    shares = np.array([np.histogram(values, _BINS, (low, high))[0] / max(1, len(values)) for values in scores])
    return Histogram(low, high, (100 * shares / shares.max()).round(2).tolist())


def whiskers(intervals: Sequence[Interval | None]) -> dict[int, list[float]]:
    """Return the positions of the lower bound, the score and the upper bound, by run."""
    points = {run: (found.low, found.score, found.high) for run, found in enumerate(intervals) if found}
    points = {run: three for run, three in points.items() if np.isfinite(three).all()}
    values = [value for three in points.values() for value in three]
    low, high = min(values, default=0), max(values, default=0)
    return {
        run: [round(5 + 90 * (value - low) / (high - low), 2) if high > low else 50 for value in three]
        for run, three in points.items()
    }
