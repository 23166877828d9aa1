"""The weighted longest common subsequence of Lin (2004), which rewards unbroken runs of matches."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from capmetrics_lightning.kernels.compiled import compiled, share_among_threads
from capmetrics_lightning.kernels.ragged import Ragged

Rows = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]

_PAIRS_WORTH_A_THREAD = 2000


def weighted_lcs(references: Ragged, candidates: Ragged, exponent: float) -> Tensor:
    """Return the score of each pair of rows, where a run of ``k`` matches is worth ``k ** exponent``."""
    scores = np.zeros(len(references))
    longest = int(candidates.lengths.max())
    gains = np.diff(np.arange(longest + 1, dtype=np.float64) ** exponent)
    rows = _on_host(references), _on_host(candidates)
    share_among_threads(
        lambda thread, threads: _fill(*rows, gains, scores, thread, threads),
        at_most=len(scores) // _PAIRS_WORTH_A_THREAD,
    )
    return torch.from_numpy(scores).to(references.device)


def _on_host(rows: Ragged) -> Rows:
    values, starts, lengths = (part.cpu().contiguous().numpy() for part in (rows.values, rows.starts, rows.lengths))
    return values, starts, lengths


@compiled
def _fill(
    references: Rows, candidates: Rows, gains: NDArray[np.float64], scores: NDArray[np.float64], first: int, step: int
) -> None:
    reference_words, reference_starts, reference_lengths = references
    candidate_words, candidate_starts, candidate_lengths = candidates
    best = np.empty(len(gains) + 1, np.float64)
    runs = np.empty(len(gains) + 1, np.int64)
    for pair in range(first, len(scores), step):
        width = candidate_lengths[pair]
        best[: width + 1] = 0
        runs[: width + 1] = 0
        for row in range(reference_lengths[pair]):
            word = reference_words[reference_starts[pair] + row]
            diagonal_best, diagonal_run = 0.0, 0
            for column in range(1, width + 1):
                above_best, above_run = best[column], runs[column]
                # As in the paper, a match is always taken, even where passing it by would score higher.
                if word == candidate_words[candidate_starts[pair] + column - 1]:
                    best[column], runs[column] = diagonal_best + gains[diagonal_run], diagonal_run + 1
                else:
                    best[column], runs[column] = max(above_best, best[column - 1]), 0
                diagonal_best, diagonal_run = above_best, above_run
        scores[pair] = best[width]
