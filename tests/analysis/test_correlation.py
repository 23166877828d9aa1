import math

import numpy as np
import pytest
from scipy import stats

from capmetrics_lightning.analysis.correlation import kendall_taus, pearson


@pytest.mark.parametrize("size", [7, 64, 3001])
@pytest.mark.parametrize("levels", [(2, 2), (1000, 4), (4, 1000), (10**9, 10**9)])
def test_equal_to_scipy(size, levels):
    generator = np.random.default_rng(size)
    common = generator.random(size)
    first, second = (np.floor((common + generator.random(size)) / 2 * count) - 1 for count in levels)
    expected = [stats.kendalltau(first, second, variant=variant).statistic for variant in "bc"]
    assert kendall_taus(first, second) == pytest.approx(expected, abs=1e-12)
    assert pearson(first, second) == pytest.approx(stats.pearsonr(first, second).statistic, abs=1e-12)


def test_a_constant_side_has_no_correlation():
    constant, rising = np.full(3, 0.1), np.arange(3.0)
    figures = [*kendall_taus(constant, rising), *kendall_taus(rising[:0], rising[:0]), pearson(rising, constant)]
    assert all(map(math.isnan, figures))
