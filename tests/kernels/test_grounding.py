import numpy as np
import pytest
import torch
from scipy.spatial.distance import mahalanobis as scipy_mahalanobis

from capmetrics_lightning.kernels import grounding


def tensor(*values):
    return torch.tensor(values, dtype=torch.float64)


def test_grounding_scores_of_a_worked_example_whatever_the_padding():
    regions, words = tensor((1, 0, 0), (0, 1, 0), (0, 0.6, 0.8)), tensor((0.8, 0.6, 0), (0, -0.6, 0.8))
    for texts in ([words], [words, regions]):
        scores = grounding.cosines(regions, grounding.context_vectors(regions, texts))[0]
        assert scores.tolist() == pytest.approx([0.800329, 0.599638, 0.281465], abs=1e-6)


def test_similarities_equal_those_of_the_authors_functions():
    target, candidate = tensor(0.6, 0.4, 0.1, 0.3), tensor(0.2, 0.5, 0.1, 0.3)
    rank, weight = grounding.rank_similarity(candidate, target), grounding.weight_similarity(candidate, target)
    assert [rank, weight, (rank + weight) / 2] == pytest.approx([0.856714, 0.406532, 0.631623], abs=1e-6)
    assert -weight.logit() / 1.5 == pytest.approx(0.020427 + 0.231786, abs=1e-6)


def test_tied_regions_keep_their_order():
    gains = 0 + 0.5 / np.log2(3) + 1 / 2, 1 + 0.5 / np.log2(3)
    assert grounding.rank_similarity(tensor(1, 1, 1), tensor(0, 1, 2)) == pytest.approx(gains[0] / gains[1])


def test_targets_without_spread_or_length():
    assert grounding.rank_similarity(tensor(0.1, 0.9), tensor(0.3 + 1e-8, 0.3)) == 1
    divergence = np.log((1 + np.e) / 2) - 0.5
    assert grounding.weight_similarity(tensor(0, 1), tensor(0, 0)) == pytest.approx(1 / (1 + np.exp(1.5 * divergence)))


def test_reo_of_a_worked_example():
    scores = grounding.relevance_extraness_omission(tensor((1, 1)), tensor((2, 0)), grounding.euclidean)
    assert scores.tolist() == pytest.approx([0.707107, 1, 1.414214], abs=1e-6)


@pytest.mark.parametrize("shape", [(5, 12), (12, 5)])
def test_shrunk_lengths_are_scipys_under_the_full_matrix(shape):
    samples, vectors = np.random.default_rng(0).normal(size=(2, *shape))
    covariance = np.cov(samples.T)
    inverse = np.linalg.inv(0.9 * covariance + 0.1 * np.trace(covariance) / shape[1] * np.eye(shape[1]))
    lengths = grounding.shrunk_mahalanobis(torch.tensor(samples))[0](torch.tensor(vectors)).sqrt()
    assert lengths.tolist() == pytest.approx([scipy_mahalanobis(vector, 0 * vector, inverse) for vector in vectors])
