"""Adding up each sentence's highest similarities to the rest of its pool, and finding the best of each pool."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.kernels.all_pairs import Pools
from capmetrics_lightning.kernels.ragged import max_by

# Sums that are equal on paper differ in their last bits with the order of addition, which the batch and device set.
TIE_TOLERANCE = 1e-12


def nearest_sums(block: Tensor, own: Tensor, sizes: Tensor, counts: Sequence[int | None]) -> Tensor:
    """Return ``[rows, counts]``: the sum of so many of each row's highest values, or of all for None.

    Args:
        block: Finite similarities ``[rows, width]``, which are overwritten.
        own: Each row's own column, which is left out.
        sizes: The columns from here on are padding.
        counts: One above the number of a row's values takes them all.
    """
    width = block.shape[1]
    left_out = (torch.arange(width, device=block.device) >= sizes[:, None]).scatter_(1, own[:, None], True)
    partial = [count for count in counts if count is not None and count < width - 1]
    sums = {}
    if partial:
        highest = _highest(block.masked_fill_(left_out, -math.inf), max(partial))
        highest.masked_fill_(highest == -math.inf, 0)
        # A cumulative sum of floats is refused on CUDA when torch is asked to be deterministic.
        sums = {count: highest[:, :count].sum(1) for count in partial}
    total = block.masked_fill_(left_out, 0).sum(1) if len(partial) < len(counts) else block[:, 0]
    return torch.stack([total if count is None else sums.get(count, total) for count in counts], dim=1)


def first_of_the_best(scores: Tensor, pools: Pools) -> Tensor:
    """Return the first position in each pool whose score is the highest, up to rounding."""
    best = max_by(pools.owners, scores, len(pools.sizes)).index_select(0, pools.owners)
    is_beaten = scores < best - TIE_TOLERANCE * best.abs()
    return -max_by(pools.owners, -pools.columns.masked_fill(is_beaten, pools.width), len(pools.sizes))


def _highest(block: Tensor, count: int) -> Tensor:
    """Return the highest values of each row, descending."""
    if block.device.type != "cpu":
        return block.topk(count).values
    # NumPy selects and sorts with vector instructions and without positions, several times faster than topk.
    return torch.from_numpy(np.sort(np.partition(block.numpy(), -count)[:, -count:])).flip(1)
