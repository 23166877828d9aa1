"""The tokenized references of many clips."""

from dataclasses import dataclass

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ragged import Ragged, run_lengths, spread, starts_of, sum_by


@dataclass(frozen=True)
class ReferenceLayout:
    """Which references belong to which clip. Those of a clip are adjacent, and clips are in order.

    Attributes:
        lengths: The number of words of each reference.
        clips: The clip of each reference.
        first: The first reference of each clip.
        counts: The number of references of each clip.
    """

    lengths: Tensor
    clips: Tensor
    first: Tensor
    counts: Tensor

    @classmethod
    def of(cls, lengths: Tensor, counts: Tensor) -> "ReferenceLayout":
        return cls(lengths, torch.repeat_interleave(counts), starts_of(counts), counts)

    def pairs(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Pair candidate ``i`` with each reference of ``clips[i]``; return the candidates and the references."""
        return spread(self.first.index_select(0, clips), self.counts.index_select(0, clips))


def split_references(clips: Ragged, end: int) -> tuple[Ragged, ReferenceLayout]:
    """Split rows that hold the references of one clip, each closed by ``end``, into one row a reference."""
    words, owners = clips.flatten()
    ends = (words == end).nonzero().squeeze(1)
    starts = torch.cat([ends.new_zeros(1), ends + 1])[:-1]
    lengths = run_lengths(starts, len(words)) - 1
    counts = sum_by(owners.index_select(0, ends), torch.ones_like(ends), len(clips))
    return Ragged(words, starts, lengths), ReferenceLayout.of(lengths, counts)
