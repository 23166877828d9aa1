import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from capmetrics_lightning.kernels.transport import movers_distances


@pytest.mark.parametrize(("kind", "longest", "count"), [("scattered", 12, 600), ("grid", 12, 600), ("grid", 150, 10)])
def test_distances_equal_those_of_pot(kind, longest, count):
    import ot

    generator = np.random.default_rng(longest)
    # A grid is full of equal costs and equal points, on which transport solvers tend to cycle.
    points = generator.normal(size=(60, 5)) if kind == "scattered" else generator.integers(0, 3, (60, 3)).astype(float)
    bags = [generator.integers(0, len(points), generator.integers(1, longest)) for _ in range(2 * count)]
    pairs = np.arange(len(bags)).reshape(-1, 2)
    expected = [ot.emd2([], [], cdist(points[bags[left]], points[bags[right]])) for left, right in pairs]
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        distances = movers_distances(points, np.concatenate(bags), np.cumsum([0, *map(len, bags)]), pairs)
    finally:
        torch.set_num_threads(threads)
    assert distances.tolist() == pytest.approx(expected, abs=1e-12)


def test_equal_shares_are_exactly_zero_apart_and_an_empty_bag_infinitely():
    points, members = np.array([[0.1, 0.7], [0.3, 0.2]]), np.array([0, 1, 1, 1, 0, 0])
    pairs = np.array([[0, 1], [0, 2], [2, 0], [2, 2]])
    assert movers_distances(points, members, np.array([0, 2, 6, 6]), pairs).tolist() == [0, np.inf, np.inf, np.inf]
