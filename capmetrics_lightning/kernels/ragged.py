"""Rows of unequal length in one flat tensor."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from capmetrics_lightning.kernels.rows import Rows
from capmetrics_lightning.support.transfer import upload


def starts_of(lengths: Tensor) -> Tensor:
    """Return where each row starts when rows of these lengths follow one another."""
    return lengths.cumsum(0) - lengths


def spread(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """List the ranges ``starts[i] : starts[i] + lengths[i]``; return each element's ``i``, and the elements."""
    rows = torch.repeat_interleave(lengths)
    shifts = (starts - starts_of(lengths)).index_select(0, rows)
    return rows, shifts.add_(torch.arange(len(rows), device=rows.device))


def run_starts(*columns: Tensor) -> Tensor:
    """Return the positions at which any of the columns differs from the position before."""
    new = torch.zeros_like(columns[0], dtype=torch.bool)
    new[:1] = True
    for column in columns:
        new[1:] |= column[1:] != column[:-1]
    return new.nonzero().squeeze(1)


def run_lengths(starts: Tensor, total: int) -> Tensor:
    """Return the lengths of the runs that begin at ``starts`` and together have ``total`` elements."""
    return starts.diff(append=starts.new_full((1,), total))


def find(table: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """Return which of the queries the sorted table holds, as positions in ``queries`` and in ``table``."""
    if not len(table):
        return queries.new_empty(0), queries.new_empty(0)
    places = torch.searchsorted(table, queries).clamp_(max=len(table) - 1)
    found = (table.index_select(0, places) == queries).nonzero().squeeze(1)
    return found, places.index_select(0, found)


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
        return cls(values, starts_of(lengths), lengths)

    @classmethod
    def from_matrix(cls, matrix: Tensor) -> "Ragged":
        rows, width = matrix.shape
        return cls.from_lengths(matrix.flatten(), torch.full((rows,), width, dtype=torch.int64, device=matrix.device))

    @classmethod
    def from_rows(cls, rows: Rows) -> "Ragged":
        return cls(*map(torch.from_numpy, (rows.values, rows.bounds[:-1], rows.lengths)))

    @classmethod
    def from_bytes(cls, rows: Sequence[bytes], device: torch.device) -> "Ragged":
        """Read rows of little-endian int64."""
        return cls.from_rows(Rows.from_bytes(rows)).to(device)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def device(self) -> torch.device:
        return self.values.device

    def to(self, device: torch.device) -> "Ragged":
        return Ragged(*(upload(part, device) for part in (self.values, self.starts, self.lengths)))

    def select(self, rows: Tensor) -> "Ragged":
        return Ragged(self.values, self.starts.index_select(0, rows), self.lengths.index_select(0, rows))

    def first(self) -> Tensor:
        """Return the first value of each row."""
        return self.values.index_select(0, self.starts)

    def take(self, lengths: Tensor) -> "Ragged":
        return Ragged(self.values, self.starts, lengths)

    def drop(self, lengths: Tensor | int) -> "Ragged":
        return Ragged(self.values, self.starts + lengths, self.lengths - lengths)

    def flatten(self) -> tuple[Tensor, Tensor]:
        """Return the values of all rows in order, and the row of each."""
        rows, places = spread(self.starts, self.lengths)
        return self.values.index_select(0, places), rows

    def to_matrix(self) -> Tensor:
        """Stack rows of equal length."""
        return self.flatten()[0].view(len(self), -1)
