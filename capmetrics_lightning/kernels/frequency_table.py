"""In how many documents each n-gram occurs, and the weight that this gives it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER, ngram_rows
from capmetrics_lightning.kernels.numbering import number_keys
from capmetrics_lightning.kernels.rows import Floats, Int64s


class FrequencyTable(NamedTuple):
    """A table in host memory. Make one with ``of`` or ``counted``.

    Attributes:
        keys: Ascending. They are hashes, so their highest bits tell roughly where one stands.
        buckets: Where the keys with each value of those bits start, and where the last end.
        shift: How many lower bits a key loses to give its bucket.
    """

    keys: Int64s
    counts: NDArray[np.int32]
    documents: int
    buckets: NDArray[np.uint32]
    shift: int

    @classmethod
    def of(cls, keys: Int64s, counts: NDArray[np.int32], documents: int) -> "FrequencyTable":
        bits = max(1, len(keys).bit_length() - 1)
        return cls(keys, counts, documents, _buckets(keys, bits), 64 - bits)

    @classmethod
    def counted(cls, references: Clips) -> "FrequencyTable":
        """Count the references, each clip as one document."""
        # Pages that stay unwritten take no memory.
        keys, size = np.empty(len(references.sentences.values) * USUAL_ORDER, np.int64), 0
        for _, _, part in references.parts():
            size = _list_by_clip(part, keys, size)
        keys[:size].sort()
        counts = _count_runs(keys[:size])
        # No view of the keys is left, and a copy would be the peak of a large corpus's memory.
        keys.resize(len(counts), refcheck=False)
        return cls.of(keys, counts, len(references.bounds) - 1)

    def share_known(self, keys: Int64s) -> float:
        """Return the share of these keys that the table holds."""
        return float(np.count_nonzero(document_counts(self, keys)) / len(keys)) if len(keys) else 1.0


@compiled
def document_counts(table: FrequencyTable, keys: Int64s) -> Int64s:
    """Return the table's count of each key, or 0."""
    known, buckets, middle = table.keys, table.buckets, len(table.buckets) // 2
    counts, starts = np.zeros(len(keys), np.int64), np.empty(len(keys), np.uint32)
    if not len(known):
        return counts
    # The table is far larger than a cache. These two loops have no branch, so their waits for memory overlap.
    for place in range(len(keys)):
        starts[place] = min(buckets[np.uint64((keys[place] >> table.shift) + middle)], len(known) - 1)
    for place in range(len(keys)):
        counts[place] = known[starts[place]] + table.counts[starts[place]]
    for place in range(len(keys)):
        at = np.int64(starts[place])
        while known[at] < keys[place] and at < len(known) - 1:
            at += 1
        counts[place] = table.counts[at] * (known[at] == keys[place])
    return counts


@compiled
def squared_idf(table: FrequencyTable, keys: Int64s) -> Floats:
    """Return the squared weight of each key. An n-gram that the table lacks counts as seen once."""
    counts, squares = document_counts(table, keys), np.empty(len(keys), np.float64)
    rarest = np.log(table.documents) ** 2
    for place in range(len(keys)):
        # An n-gram of every document must weigh exactly 0, or normalising would blow the rounding error up. A
        # difference of logarithms may round unevenly.
        squares[place] = np.log(table.documents / counts[place]) ** 2 if counts[place] > 1 else rarest
    return squares


@compiled
def _list_by_clip(references: Clips, listed: Int64s, size: int) -> int:
    keys, bounds = ngram_rows(references.sentences, USUAL_ORDER)
    for clip in range(len(references.bounds) - 1):
        start, stop = bounds[references.bounds[clip] * USUAL_ORDER], bounds[references.bounds[clip + 1] * USUAL_ORDER]
        for key in number_keys(keys[start:stop], keys[:0])[0][1:]:
            listed[size] = key
            size += 1
    return size


@compiled
def _count_runs(keys: Int64s) -> NDArray[np.int32]:
    """Move the distinct ones of sorted keys to the front, and return how often each occurred."""
    size = min(1, len(keys))
    for place in range(1, len(keys)):
        size += keys[place] != keys[place - 1]
    counts, run = np.zeros(size, np.int32), 0
    for place in range(len(keys)):
        run += keys[place] != keys[run]
        keys[run] = keys[place]
        counts[run] += 1
    return counts


@compiled
def _buckets(keys: Int64s, bits: int) -> NDArray[np.uint32]:
    buckets = np.zeros((1 << bits) + 1, np.uint32)
    for key in keys:
        buckets[(key >> (64 - bits)) + (1 << (bits - 1)) + 1] += 1
    for bucket in range(1, len(buckets)):
        buckets[bucket] += buckets[bucket - 1]
    return buckets
