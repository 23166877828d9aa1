"""Rows of unequal length in host memory, as compiled functions read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capmetrics_lightning.kernels.compiled import compiled

Int64s = NDArray[np.int64]
Floats = NDArray[np.float64]


def bounds_of(lengths: ArrayLike) -> Int64s:
    """Return where each row starts, and where the last ends."""
    lengths = np.asarray(lengths, np.int64)
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


class Rows(NamedTuple):
    """Row ``i`` is ``values[bounds[i] : bounds[i + 1]]``."""

    values: Int64s
    bounds: Int64s

    @classmethod
    def from_bytes(cls, rows: Sequence[bytes]) -> "Rows":
        """Read rows of little-endian int64."""
        values = np.frombuffer(bytearray().join(rows), "<i8")
        return cls(values, bounds_of(np.fromiter(map(len, rows), np.int64, len(rows))) // values.itemsize)

    @property
    def lengths(self) -> Int64s:
        return self.bounds[1:] - self.bounds[:-1]

    def between(self, start: int, stop: int) -> "Rows":
        """Return these consecutive rows, without copying their values."""
        bounds = self.bounds[start : stop + 1]
        return Rows(self.values[bounds[0] : bounds[-1]], bounds - bounds[0])

    def select(self, rows: Int64s) -> "Rows":
        return gather_rows(self.values, self.bounds[rows], self.bounds[rows + 1])


@compiled
def gather_rows(values: Int64s, starts: Int64s, stops: Int64s) -> Rows:
    """Return the stretches ``values[starts[i] : stops[i]]``, end to end."""
    bounds = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        bounds[row + 1] = bounds[row] + stops[row] - starts[row]
    gathered = np.empty(bounds[-1], np.int64)
    for row in range(len(starts)):
        source, target = values[starts[row] : stops[row]], gathered[bounds[row] : bounds[row + 1]]
        for place in range(len(source)):
            target[place] = source[place]
    return Rows(gathered, bounds)
