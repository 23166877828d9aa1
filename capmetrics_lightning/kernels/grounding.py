"""Grounding the words of texts in the regions of one image, and comparing the groundings as TIGEr and REO do."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, normalize
from torch.nn.utils.rnn import pad_sequence

from capmetrics_lightning.support.transfer import integers, upload

SquaredLengths = Callable[[Tensor], Tensor]

_SLOPE = 0.1
_SHARPNESS = 9
_DIVERGENCE_SCALE = 1.5
_SHRINKAGE = 0.1
# Equal regions differ by about this much once they have been through a model in float32.
_ROUNDING = 1e-6


def context_vectors(regions: Tensor, texts: Sequence[Tensor]) -> Tensor:
    """Return ``[texts, regions, width]``: the words as each region attends to them (SCAN, Lee et al., 2018).

    Args:
        regions: Unit vectors ``[regions, width]``.
        texts: Unit vectors ``[words, width]`` for each text.
    """
    words = upload(pad_sequence(list(texts), batch_first=True), regions.device).to(regions.dtype)
    lengths = integers(list(map(len, texts)), regions.device)
    is_padding = torch.arange(words.shape[1], device=regions.device) >= lengths[:, None, None]
    affinities = leaky_relu(regions @ words.mT, _SLOPE)
    affinities = affinities / (affinities.norm(dim=1, keepdim=True) + 1e-8)
    return torch.softmax(_SHARPNESS * affinities.masked_fill(is_padding, -torch.inf), dim=2) @ words


def cosines(left: Tensor, right: Tensor) -> Tensor:
    """Return cosines along the last axis, and 0 for a vector of zeros."""
    return (normalize(left, dim=-1) * normalize(right, dim=-1)).sum(-1)


def is_flat(scores: Tensor) -> Tensor:
    """Whether grounding scores put the regions in no order."""
    return scores.max() - scores.min() < _ROUNDING


def rank_similarity(candidate: Tensor, target: Tensor) -> Tensor:
    """Return the normalised discounted gain of ordering the regions by ``candidate``, with gains from ``target``."""
    gains = (target - target.min()) / (target.max() - target.min())
    discounts = 1 / torch.arange(2, len(target) + 2, dtype=target.dtype, device=target.device).log2()
    found, best = (gains[scores.argsort(descending=True, stable=True)] @ discounts for scores in (candidate, target))
    return torch.where(is_flat(target), 1.0, found / best)


def weight_similarity(candidate: Tensor, target: Tensor) -> Tensor:
    """Return how alike two vectors of grounding scores are in shape and length: 0.5 if they are equal."""
    divergence = target.softmax(0) @ (target.log_softmax(0) - candidate.log_softmax(0))
    divergence = divergence + torch.where(candidate.any() & target.any(), (target.norm() / candidate.norm()).log(), 0.0)
    return torch.sigmoid(-_DIVERGENCE_SCALE * divergence)


def euclidean(vectors: Tensor) -> Tensor:
    """Return squared lengths along the last axis."""
    return vectors.square().sum(-1)


def mahalanobis(factor: Tensor) -> SquaredLengths:
    """Return squared lengths under the covariance whose lower Cholesky factor this is."""
    return lambda vectors: euclidean(torch.linalg.solve_triangular(factor, vectors.mT, upper=False).mT)


def shrunk_mahalanobis(samples: Tensor) -> tuple[SquaredLengths, Tensor]:
    """Return squared lengths under 0.9 of the samples' covariance plus 0.1 of their mean variance on the diagonal.

    Also whether the samples, ``[samples, width]``, are all alike. They then have no covariance, and lengths are plain.
    """
    count, width = samples.shape
    deviations = (samples - samples.mean(0)) / max(count - 1, 1) ** 0.5
    variance = deviations.square().sum()
    are_alike = variance < (10 * _ROUNDING) ** 2
    # By Woodbury's identity, the matrix to factor has a row for each sample and not for each dimension.
    floor = torch.where(are_alike, 1.0, _SHRINKAGE * variance / width)
    basis = torch.where(are_alike, 0.0, deviations * (1 - _SHRINKAGE) ** 0.5)
    inner = basis @ basis.T + floor * torch.eye(count, dtype=samples.dtype, device=samples.device)
    # The matrix is positive definite, and checking that would wait for the device.
    explained = mahalanobis(torch.linalg.cholesky_ex(inner).L)
    return lambda vectors: (euclidean(vectors) - explained(vectors @ basis.T)).clamp(min=0) / floor, are_alike


def relevance_extraness_omission(contexts: Tensor, targets: Tensor, lengths: SquaredLengths) -> Tensor:
    """Return REO's three means over the regions, from two sets of vectors ``[regions, width]``."""

    def projected_length(vectors: Tensor, onto: Tensor) -> Tensor:
        directions = normalize(onto, dim=1)
        return (vectors * directions).sum(1).abs() * lengths(directions).sqrt()

    parts = cosines(contexts, targets), projected_length(contexts, targets), projected_length(targets, contexts)
    return torch.stack(parts).mean(1)
