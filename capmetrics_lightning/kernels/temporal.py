"""Overlap in time, and the best matching of two sequences that keeps their order."""

import numpy as np

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.rows import Floats, Int64s

# The reference scorers add it to the union, so that even equal segments stay below 1.
_UNION_OFFSET = 1e-8


@np.errstate(all="ignore")
def temporal_iou(ones: Floats, others: Floats) -> Floats:
    """Return the intersection over union of each pair of rows ``[start, end]``; 0 if one ends before it starts."""
    (start, end), (other_start, other_end) = ones.T, others.T
    overlap = np.minimum(end, other_end) - np.maximum(start, other_start)
    span = np.maximum(end, other_end) - np.minimum(start, other_start)
    # The order of the additions decides the last bit, and with it the pairs that lie on a threshold.
    union = np.minimum(span, end - start + other_end - other_start)
    return np.nan_to_num(np.where(overlap > 0, overlap / (union + _UNION_OFFSET), 0))


@compiled
def ordered_matching(weights: Floats, rows: Int64s, columns: Int64s) -> Floats:
    """Return, for each matrix, the highest sum of weights in which no two matches cross or share a row or column.

    Args:
        weights: The matrices end to end, each row by row.
        rows: How many rows each matrix has.
        columns: How many columns.
    """
    totals, cell = np.zeros(len(rows)), 0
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
    return totals
