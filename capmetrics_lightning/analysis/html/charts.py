"""The geometry of the page's charts, in percent of their width and height."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

Key = TypeVar("Key")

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


def whiskers(points: Mapping[Key, Sequence[float]]) -> dict[Key, list[float]]:
    """Return the positions of each lower bound, score and upper bound. A bound that is NaN lies at its score."""
    known = {
        key: np.where(np.isfinite(three), three, three[1]) for key, three in points.items() if np.isfinite(three[1])
    }
    values = [float(value) for three in known.values() for value in three]
    # An axis that starts at 0 does not make a small lead look large.
    low, high = min([0, *values]), max([0, *values])
    return {
        key: [round(5 + 90 * (value - low) / (high - low), 2) if high > low else 50 for value in three.tolist()]
        for key, three in known.items()
    }
