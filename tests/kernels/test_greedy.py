import pytest
import torch

from capmetrics_lightning.kernels.greedy import best_matches, harmonic_mean, weighted_means
from capmetrics_lightning.kernels.padding import batches_by_length

CPU = torch.device("cpu")


def test_best_matches_equal_those_of_each_pair_alone():
    generator = torch.Generator().manual_seed(0)
    lengths = [*torch.randint(1, 12, (700, 2), generator=generator).tolist(), [3, 9000]]
    pairs = [tuple(torch.randn(length, 4, generator=generator) for length in pair) for pair in lengths]
    for (left, right), (of_left, of_right) in zip(pairs, best_matches(pairs, CPU), strict=True):
        similarities = left.double() @ right.double().T
        assert torch.allclose(of_left, similarities.amax(1))
        assert torch.allclose(of_right, similarities.amax(0))


def test_padding_does_not_lift_a_negative_maximum():
    east = torch.tensor([[1.0, 0.0]])
    found = best_matches([(east.expand(4, 2), -east), (east.expand(3, 2), -east.expand(4, 2))], CPU)
    assert {value for pair in found for side in pair for value in side.tolist()} == {-1}


def test_weights_that_are_all_zero_count_equally():
    values, weights = torch.tensor([1.0, 4.0, 1.0, 4.0]), torch.tensor([2.0, 1.0, 0.0, 0.0])
    assert weighted_means(torch.tensor([0, 0, 1, 1]), values, weights, 2).tolist() == [2, 2.5]


def test_harmonic_mean():
    means = harmonic_mean(torch.tensor([0.5, 0.0, 0.3]), torch.tensor([1.0, 0.0, -0.3]))
    assert means.tolist() == pytest.approx([2 / 3, 0, 0])


def test_batches_hold_every_row_once_within_the_budget():
    lengths = [5, 1, 30, 7, 7, 6, 2, 7]
    groups = list(batches_by_length(lengths, 20))
    assert sorted(position for group in groups for position in group) == list(range(len(lengths)))
    assert all(len(group) == 1 or len(group) * max(lengths[position] for position in group) <= 20 for group in groups)
