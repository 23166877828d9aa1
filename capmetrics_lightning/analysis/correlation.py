"""Kendall's and Pearson's correlation. Each is NaN where a side is constant."""

import math

import numpy as np

from capmetrics_lightning.analysis.reduction import Floats


def kendall_taus(first: Floats, second: Floats) -> tuple[float, float]:
    """Return tau-b and tau-c (Stuart's) of finite values."""
    if not (len(first) and np.ptp(first) > 0 and np.ptp(second) > 0):
        return math.nan, math.nan
    from scipy.stats import kendalltau

    tau_b, tau_c = (kendalltau(first, second, variant=variant).statistic for variant in "bc")
    return float(tau_b), float(tau_c)


def pearson(first: Floats, second: Floats) -> float:
    if not (np.ptp(first) > 0 and np.ptp(second) > 0):
        return math.nan
    return float(np.corrcoef(first, second)[0, 1])
