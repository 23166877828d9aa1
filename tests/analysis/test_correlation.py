import math

import numpy as np
import pytest

from capmetrics_lightning.analysis.correlation import kendall_taus, pearson


def test_by_hand():
    # Of the six pairs, three agree and one disagrees. One is tied on each side, and each side has three levels.
    first, second = np.array([1.0, 2, 2, 3]), np.array([1.0, 3, 2, 2])
    assert kendall_taus(first, second) == pytest.approx((2 / 5, 2 * 2 * 3 / (4**2 * 2)))
    assert pearson(first, second) == pytest.approx(1 / 2)


def test_a_constant_side_has_no_correlation():
    constant, rising = np.full(3, 0.1), np.arange(3.0)
    figures = [*kendall_taus(constant, rising), *kendall_taus(rising[:0], rising[:0]), pearson(rising, constant)]
    assert all(map(math.isnan, figures))
