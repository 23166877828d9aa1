"""Greedy matching of two sets of unit vectors: each vector takes the most similar one of the other set."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from capmetrics_lightning.kernels.padding import batches_by_length
from capmetrics_lightning.kernels.ragged import sum_by
from capmetrics_lightning.support.transfer import integers, moved, upload

_VECTORS_AT_ONCE = 8192


def best_matches(pairs: Sequence[tuple[Tensor, Tensor]], device: torch.device) -> list[tuple[Tensor, Tensor]]:
    """Return, for each pair of sets ``[n, D]`` and ``[m, D]``, the best similarities ``[n]`` and ``[m]`` in float64.

    Padding takes no part in a maximum, so a negative one does not depend on the other pairs.
    """
    found = {}
    for group in batches_by_length([max(map(len, pair)) for pair in pairs], _VECTORS_AT_ONCE // 2):
        left, left_padding = _padded([pairs[position][0] for position in group], device)
        right, right_padding = _padded([pairs[position][1] for position in group], device)
        similarities = (left @ right.mT).masked_fill_(left_padding[:, :, None] | right_padding[:, None], -math.inf)
        for position, of_left, of_right in zip(group, similarities.amax(2), similarities.amax(1), strict=True):
            found[position] = of_left[: len(pairs[position][0])], of_right[: len(pairs[position][1])]
    return [found[position] for position in range(len(pairs))]


def weighted_means(groups: Tensor, values: Tensor, weights: Tensor, size: int) -> Tensor:
    """Return the weighted mean of each group. Where all weights of a group are 0, its values weigh equally."""
    weights = torch.where(sum_by(groups, weights, size)[groups] > 0, weights, 1.0)
    return sum_by(groups, weights * values, size) / sum_by(groups, weights, size)


def harmonic_mean(first: Tensor, second: Tensor) -> Tensor:
    """Return ``2ab / (a + b)``, or 0 where the sum is 0."""
    total = first + second
    return torch.where(total == 0, 0.0, 2 * first * second / total)


def _padded(sets: list[Tensor], device: torch.device) -> tuple[Tensor, Tensor]:
    # Where some lie on the device already, the others join them.
    placed = sets if all(vectors.is_cpu for vectors in sets) else moved(sets, device)
    vectors = upload(pad_sequence(placed, batch_first=True), device).double()
    lengths = integers(list(map(len, sets)), device)
    return vectors, torch.arange(vectors.shape[1], device=device) >= lengths[:, None]
