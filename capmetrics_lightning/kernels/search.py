"""Looking many values up in a sorted table, in a time that hardly grows with the table.

``torch.searchsorted`` walks the whole table for one query after another, and waits for memory at each step. Here every
query starts in a short stretch, and all take their next step together, so that the waits overlap.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

_KEYS_IN_A_BUCKET = 8


def find_within(table: Tensor, queries: Tensor, starts: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Look for query ``i`` in ``table[starts[i] :][: sizes[i]]``; return the hits' positions in queries and table."""
    if not (len(table) and len(queries)):
        return queries.new_empty(0), queries.new_empty(0)
    places = starts.clamp(max=len(table) - 1)
    for _ in range((int(sizes.max()) - 1).bit_length()):
        halves = sizes >> 1
        sizes = sizes - halves
        places.addcmul_(halves, table.index_select(0, places + halves) <= queries)
    found = (table.index_select(0, places) == queries).nonzero().squeeze(1)
    return found, places.index_select(0, found)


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
