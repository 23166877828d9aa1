"""The weighted longest common subsequence of Lin (2004), which rewards unbroken runs of matches."""

import numpy as np

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.compiled import compiled, share_among_threads
from capmetrics_lightning.kernels.rows import Floats, Rows

_PAIRS_WORTH_A_THREAD = 2000


def weighted_lcs(candidates: Rows, references: Clips, exponent: float) -> Floats:
    """Score each reference against the one candidate of its clip. A run of ``k`` matches is worth ``k ** exponent``."""
    scores = np.zeros(references.bounds[-1])
    gains = np.diff(np.arange(candidates.lengths.max() + 1, dtype=np.float64) ** exponent)
    share_among_threads(
        lambda thread, threads: _fill(candidates, references, gains, scores, thread, threads),
        at_most=len(scores) // _PAIRS_WORTH_A_THREAD,
    )
    return scores


@compiled
def _fill(candidates: Rows, references: Clips, gains: Floats, scores: Floats, first: int, step: int) -> None:
    words, ends = references.sentences
    best = np.empty(len(gains) + 1, np.float64)
    runs = np.empty(len(gains) + 1, np.int64)
    for clip in range(first, len(references.bounds) - 1, step):
        candidate = candidates.values[candidates.bounds[clip] : candidates.bounds[clip + 1]]
        width = len(candidate)
        for reference in range(references.bounds[clip], references.bounds[clip + 1]):
            best[: width + 1] = 0
            runs[: width + 1] = 0
            for word in words[ends[reference] : ends[reference + 1]]:
                diagonal_best, diagonal_run = 0.0, 0
                for column in range(1, width + 1):
                    above_best, above_run = best[column], runs[column]
                    # As in the paper, a match is always taken, even where passing it by would score higher.
                    if word == candidate[column - 1]:
                        best[column], runs[column] = diagonal_best + gains[diagonal_run], diagonal_run + 1
                    else:
                        best[column], runs[column] = max(above_best, best[column - 1]), 0
                    diagonal_best, diagonal_run = above_best, above_run
            scores[reference] = best[width]
