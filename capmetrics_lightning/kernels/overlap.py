"""Clipped n-gram overlaps between candidates and the references of their clips."""

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ngrams import NgramCounts, NgramIndex, count_ngrams
from capmetrics_lightning.kernels.ragged import Ragged, max_by, sum_by
from capmetrics_lightning.kernels.reference_set import ReferenceLayout


def clipped_matches(candidates: Ragged, clips: Tensor, index: NgramIndex, max_order: int) -> Tensor:
    """Count matching n-grams, each at most as often as one reference has it; ``[candidates, max_order]``."""
    ngrams = count_ngrams(candidates, max_order)
    matches = index.match(ngrams, clips)
    clipped = ngrams.counts.index_select(0, matches.shared).minimum(
        index.entry_max_counts.index_select(0, matches.entries)
    )
    cells = (ngrams.sentences * max_order + ngrams.orders).index_select(0, matches.shared)
    return sum_by(cells, clipped, len(candidates) * max_order).view(-1, max_order)


def closest_lengths(lengths: Tensor, clips: Tensor, layout: ReferenceLayout) -> Tensor:
    """Return the reference length that is closest to each candidate's, the shorter on a tie."""
    candidates, references = layout.pairs(clips)
    excess = layout.lengths.index_select(0, references) - lengths.index_select(0, candidates)
    # The lowest bit holds the sign, so that at equal distance the shorter reference has the lower rank.
    rank = -max_by(candidates, -(2 * excess.abs() + (excess > 0)), len(lengths))
    return lengths + torch.where(rank % 2 == 1, rank // 2, -(rank // 2))


def f_measure(precision: Tensor, recall: Tensor, beta: float) -> Tensor:
    """Return the harmonic mean in which recall counts ``beta`` times as much as precision; 0 where both are 0."""
    denominator = recall + beta**2 * precision
    return torch.where(denominator > 0, (1 + beta**2) * precision * recall / denominator, 0)


def reference_overlaps(ngrams: NgramCounts, clips: Tensor, index: NgramIndex, order: int | None = None) -> Tensor:
    """Count the n-grams that each reference shares with the one candidate of its clip, of one order or of all."""
    matches = index.match(ngrams, clips)
    rows, entries = matches.shared, matches.entries
    if order is not None:
        wanted = ngrams.orders.index_select(0, rows) == order - 1
        rows, entries = rows[wanted], entries[wanted]
    owners, references, counts = index.postings(entries)
    shared = ngrams.counts.index_select(0, rows.index_select(0, owners)).minimum(counts)
    return sum_by(references.long(), shared, len(index.layout.lengths))
