"""Rows of unequal length in one flat tensor."""

from dataclasses import dataclass

import torch
from torch import Tensor

from capmetrics_lightning.support.transfer import CPU, integers, upload


def run_starts(*columns: Tensor) -> Tensor:
    """Return the positions at which any of the columns differs from the position before."""
    new = torch.zeros_like(columns[0], dtype=torch.bool)
    new[:1] = True
    for column in columns:
        new[1:] |= column[1:] != column[:-1]
    return new.nonzero().squeeze(1)


def sum_by(groups: Tensor, values: Tensor, size: int) -> Tensor:
    """Add up the values of each group."""
    return values.new_zeros(size).scatter_add_(0, groups, values)


def max_by(groups: Tensor, values: Tensor, size: int) -> Tensor:
    """Return the largest value of each group, or 0 for an empty one."""
    return values.new_zeros(size).scatter_reduce_(0, groups, values, "amax", include_self=False)


@dataclass(frozen=True)
class Ragged:
    """Row ``i`` is ``values[starts[i] : starts[i] + lengths[i]]``. Selecting and cutting rows copies no values."""

    values: Tensor
    starts: Tensor
    lengths: Tensor

    @classmethod
    def from_lengths(cls, values: Tensor, lengths: Tensor) -> "Ragged":
        return cls(values, lengths.cumsum(0) - lengths, lengths)

    @classmethod
    def from_rows(cls, rows: list[Tensor]) -> "Ragged":
        """Join one or more rows. Their lengths stay on the host, where they are read."""
        return cls.from_lengths(torch.cat(rows), integers(list(map(len, rows)), CPU))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def device(self) -> torch.device:
        return self.values.device

    def to(self, device: torch.device) -> "Ragged":
        return Ragged(*(upload(part, device) for part in (self.values, self.starts, self.lengths)))

    def take(self, lengths: Tensor) -> "Ragged":
        return Ragged(self.values, self.starts, lengths)

    def drop(self, lengths: Tensor | int) -> "Ragged":
        return Ragged(self.values, self.starts + lengths, self.lengths - lengths)

    def flatten(self) -> tuple[Tensor, Tensor]:
        """Return the values of all rows in order, and the row of each."""
        rows = torch.repeat_interleave(self.lengths)
        shifts = self.starts - (self.lengths.cumsum(0) - self.lengths)
        places = shifts.index_select(0, rows).add_(torch.arange(len(rows), device=rows.device))
        return self.values.index_select(0, places), rows

    def to_matrix(self) -> Tensor:
        """Stack rows of equal length."""
        return self.flatten()[0].view(len(self), -1)
