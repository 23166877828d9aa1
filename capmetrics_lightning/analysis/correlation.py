"""Kendall's and Pearson's correlation, as SciPy defines them. Each is NaN where a side is constant."""

import math

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.analysis.reduction import Floats


def kendall_taus(first: Floats, second: Floats) -> tuple[float, float]:
    """Return tau-b and tau-c (Stuart's) of finite values."""
    x, y = (np.unique(values, return_inverse=True)[1] for values in (first, second))
    size, levels = len(x), int(min(x.max(initial=0), y.max(initial=0))) + 1
    if levels < 2:
        return math.nan, math.nan
    pairs = size * (size - 1) // 2
    tied_x, tied_y, tied_both = map(_tied_pairs, (x, y, x * size + y))
    discordant = _inversions(y[np.lexsort((y, x))])
    surplus = pairs - tied_x - tied_y + tied_both - 2 * discordant
    return surplus / math.sqrt((pairs - tied_x) * (pairs - tied_y)), 2 * surplus * levels / (size**2 * (levels - 1))


def pearson(first: Floats, second: Floats) -> float:
    if not (np.ptp(first) > 0 and np.ptp(second) > 0):
        return math.nan
    return float(np.corrcoef(first, second)[0, 1])


def _tied_pairs(ranks: NDArray[np.intp]) -> int:
    counts = np.unique(ranks, return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())


def _inversions(ranks: NDArray[np.intp]) -> int:
    """Count the pairs in falling order, each at the highest bit in which its two ranks differ."""
    total = 0
    for bit in range(int(ranks.max()).bit_length()):
        grouped = ranks[np.argsort(ranks >> (bit + 1), kind="stable")]
        groups, is_one = grouped >> (bit + 1), (grouped >> bit) & 1
        ones_before = np.cumsum(is_one) - is_one
        total += int((ones_before - ones_before[np.searchsorted(groups, groups)])[is_one == 0].sum())
    return total
