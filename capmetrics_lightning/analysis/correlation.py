"""Kendall's and Pearson's correlation, and average precision. Each is NaN where a side is constant."""

import math

import numpy as np

from capmetrics_lightning.kernels.rows import Floats


def kendall_taus(first: Floats, second: Floats) -> tuple[float, float]:
    """Return tau-b and tau-c (Stuart's) of finite values."""
    if not (len(first) and np.ptp(first) > 0 and np.ptp(second) > 0):
        return math.nan, math.nan
    from scipy.stats import kendalltau

    tau_b, tau_c = (kendalltau(first, second, variant=variant).statistic for variant in "bc")
    return float(tau_b), float(tau_c)


def pearson(first: Floats, second: Floats) -> float:
    if not (len(first) and np.ptp(first) > 0 and np.ptp(second) > 0):
        return math.nan
    return float(np.corrcoef(first, second)[0, 1])


def average_precision(scores: Floats, ratings: Floats) -> float:
    """Return how well low scores find the ratings of 0. Equal scores are flagged together, so no order matters."""
    if not (len(scores) and np.ptp(scores) > 0 and np.ptp(ratings) > 0):
        return math.nan
    wanted = np.sort(scores[ratings == 0])
    found, flagged = (np.searchsorted(among, wanted, side="right") for among in (wanted, np.sort(scores)))
    return float((found / flagged).mean())
