"""Longest common subsequences of many pairs at once.

This is the bit-parallel algorithm of Crochemore, Iliopoulos, Pinzon and Reid (2001): a row of the usual table is a
bit vector over the candidate's words, and one addition advances it by a word of the reference. All references take
their next word in the same tensor operation.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ragged import Ragged, find, spread, starts_of, sum_by
from capmetrics_lightning.kernels.reference_set import ReferenceLayout

# The sum of two vectors and a carry must fit in a signed 64-bit integer.
_BITS = 62
_ALL_ONES = 2**_BITS - 1


@dataclass(frozen=True)
class LcsReferences:
    """References laid out step by step, longest first, so that no step works on padding.

    Attributes:
        vocabulary: The distinct word hashes, ascending.
        entry_codes: ``word * number of clips + clip`` for each distinct word of each clip, ascending.
        entries: The entry of every first word, then of every second word, and so on.
        step_sizes: How many references have a first word, a second word, and so on.
        ranks: The place of each reference within a step.
    """

    layout: ReferenceLayout
    vocabulary: Tensor
    entry_codes: Tensor
    entries: Tensor
    step_sizes: list[int]
    ranks: Tensor

    @classmethod
    def build(cls, references: Ragged, layout: ReferenceLayout) -> "LcsReferences":
        lengths, longest_first = references.lengths.sort(descending=True, stable=True)
        step_sizes = len(lengths) - torch.bincount(lengths).cumsum(0)[:-1]
        steps, ranks = spread(torch.zeros_like(step_sizes), step_sizes)
        owners = longest_first.index_select(0, ranks)
        words = references.values.index_select(0, references.starts.index_select(0, owners) + steps)
        vocabulary, numbers = words.unique(return_inverse=True)
        codes = numbers * len(layout.counts) + layout.clips.index_select(0, owners)
        entry_codes, entries = codes.unique(return_inverse=True)
        return cls(layout, vocabulary, entry_codes, entries, step_sizes.tolist(), longest_first.argsort())

    def lcs_lengths(self, candidates: Ragged) -> Tensor:
        """Return, for each reference, its longest common subsequence with the one candidate of its clip."""
        words, clips = candidates.flatten()
        known, numbers = find(self.vocabulary, words)
        clips = clips.index_select(0, known)
        shared, entries = find(self.entry_codes, numbers * len(candidates) + clips)
        # Words that no reference of the clip has cannot be in a common subsequence, so they get no bit.
        clips = clips.index_select(0, shared)
        kept = sum_by(clips, torch.ones_like(clips), len(candidates))
        positions = torch.arange(len(clips), device=clips.device) - starts_of(kept).index_select(0, clips)
        blocks, bits = positions // _BITS, torch.ones_like(positions) << (positions % _BITS)

        block_count = -(-int(kept.max()) // _BITS)
        carries = torch.zeros_like(self.entries) if block_count > 1 else None
        lengths = torch.zeros_like(self.ranks)
        for block in range(block_count):
            masks = sum_by(entries, bits * (blocks == block), len(self.entry_codes))
            lengths += _BITS - _count_ones(self._advance(masks.index_select(0, self.entries), carries))
        return lengths.index_select(0, self.ranks)

    def _advance(self, masks: Tensor, carries: Tensor | None) -> Tensor:
        """Run one block of candidate words over all steps, leaving in ``carries`` what the next block needs."""
        vectors = torch.full_like(self.ranks, _ALL_ONES)
        start = 0
        for size in self.step_sizes:
            step, active = slice(start, start + size), vectors[:size]
            matched = active & masks[step]
            total = active + matched
            if carries is not None:
                total += carries[step]
                carries[step] = total >> _BITS
            active.sub_(matched).bitwise_or_(total.bitwise_and_(_ALL_ONES))
            start += size
        return vectors


def _count_ones(vectors: Tensor) -> Tensor:
    """Add neighbouring bits, then neighbouring pairs, and so on: torch has no population count."""
    for width in (1, 2, 4, 8, 16, 32):
        lower_halves = (2**64 - 1) // (2**width + 1)
        vectors = (vectors & lower_halves) + ((vectors >> width) & lower_halves)
    return vectors
