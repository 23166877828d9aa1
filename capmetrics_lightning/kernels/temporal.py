"""Overlap in time, and the best matching of two sequences that keeps their order."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from capmetrics_lightning.kernels.compiled import compiled

# The reference scorers add it to the union, so that even equal segments stay below 1.
_UNION_OFFSET = 1e-8


def temporal_iou(ones: Tensor, others: Tensor) -> Tensor:
    """Return the intersection over union of each pair of rows ``[start, end]``; 0 if one ends before it starts."""
    (start, end), (other_start, other_end) = ones.unbind(1), others.unbind(1)
    overlap = end.minimum(other_end) - start.maximum(other_start)
    span = end.maximum(other_end) - start.minimum(other_start)
    # The order of the additions decides the last bit, and with it the pairs that lie on a threshold.
    union = span.minimum(end - start + other_end - other_start)
    return torch.where(overlap > 0, overlap / (union + _UNION_OFFSET), 0).nan_to_num_(0)


def ordered_matching(weights: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Return, for each matrix, the highest sum of weights in which no two matches cross or share a row or column.

    Args:
        weights: The float64 matrices end to end, each row by row.
        rows: How many rows each matrix has.
        columns: How many columns.
    """
    totals = np.zeros(len(rows))
    _fill(
        weights.cpu().contiguous().numpy(), rows.cpu().contiguous().numpy(), columns.cpu().contiguous().numpy(), totals
    )
    return torch.from_numpy(totals).to(weights.device)


@compiled
def _fill(
    weights: NDArray[np.float64], rows: NDArray[np.int64], columns: NDArray[np.int64], totals: NDArray[np.float64]
) -> None:
    cell = 0
    for matrix in range(len(totals)):
        best = np.zeros(columns[matrix] + 1)
        for _ in range(rows[matrix]):
            diagonal = 0.0
            for column in range(1, len(best)):
                above = best[column]
                best[column] = max(above, best[column - 1], diagonal + weights[cell])
                diagonal = above
                cell += 1
        totals[matrix] = best[-1]
