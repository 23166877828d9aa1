"""Looking many values up in a sorted table, in a time that hardly grows with the table.

``torch.searchsorted`` walks the whole table for one query after another, and waits for memory at each step. Here every
query starts in a short stretch, and all take their next step together, so that the waits overlap.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

_KEYS_IN_A_BUCKET = 4
_SHORT_STRETCH = 16


def find_within(table: Tensor, queries: Tensor, starts: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Look for query ``i`` in ``table[starts[i] :][: sizes[i]]``; return the hits' positions in queries and table.

    The whole table must ascend, and a query must not occur outside its stretch.
    """
    if not (len(table) and len(queries)):
        return queries.new_empty(0), queries.new_empty(0)
    width = max(1, int(sizes.max()))
    if width > 4 * _SHORT_STRETCH:
        # Most stretches are short, and their queries need not take the first steps of the long ones.
        long = (sizes > _SHORT_STRETCH).nonzero().squeeze(1)
        nearer = _narrow(table, queries.index_select(0, long), starts.index_select(0, long), width, _SHORT_STRETCH)
        starts, width = starts.scatter(0, long, nearer), _SHORT_STRETCH
    places = _narrow(table, queries, starts, width, 1)
    found = (table.index_select(0, places) == queries).nonzero().squeeze(1)
    return found, places.index_select(0, found)


def _narrow(table: Tensor, queries: Tensor, starts: Tensor, width: int, goal: int) -> Tensor:
    """Halve stretches of one width, and return where those of at most ``goal`` values start."""
    places = starts.clamp(max=len(table) - width)
    while width > goal:
        half = width // 2
        places.add_(table[half:].index_select(0, places).le_(queries), alpha=half)
        width -= half
    return places


@dataclass(frozen=True)
class HashedKeys:
    """Sorted hashes. They are spread evenly, so their highest bits tell roughly where one stands.

    Attributes:
        shift: How many lower bits a key loses to give its bucket.
        bounds: Where each bucket starts, and where the last ends.
    """

    keys: Tensor
    shift: int
    bounds: Tensor

    @classmethod
    def of(cls, keys: Tensor) -> "HashedKeys":
        bits = max(2, (len(keys) // _KEYS_IN_A_BUCKET).bit_length())
        lowest = torch.arange(-(2 ** (bits - 1)), 2 ** (bits - 1), device=keys.device) * 2 ** (64 - bits)
        return cls(keys, 64 - bits, torch.cat([torch.searchsorted(keys, lowest), keys.new_full((1,), len(keys))]))

    def find(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return which of the queries are among the keys, as positions in ``queries`` and in ``keys``."""
        buckets = (queries >> self.shift) + len(self.bounds) // 2
        starts = self.bounds.index_select(0, buckets)
        return find_within(self.keys, queries, starts, self.bounds[1:].index_select(0, buckets) - starts)
