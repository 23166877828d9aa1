"""Giving the distinct hashes of a sentence or a clip small numbers, so that they can be counted in short arrays."""

import numpy as np

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.rows import Int64s

# A nearly empty table answers most look-ups with one read and a branch that the processor foresees.
_SLOTS_A_KEY = 16
_SLOTS_IN_CACHE = 1 << 14


@compiled
def number_keys(keys: Int64s, others: Int64s) -> tuple[Int64s, Int64s, Int64s]:
    """Return the distinct ``keys``, and the position among them of each of ``keys`` and of ``others``.

    Positions count from 1. Position 0 holds no key, and is that of the ``others`` that ``keys`` lack.
    """
    size = 64
    while size < 2 * len(keys) or size < min(_SLOTS_A_KEY * len(keys), _SLOTS_IN_CACHE):
        size *= 2
    # Unsigned positions spare numba its test for an index from the end.
    last, one = np.uint64(size - 1), np.uint64(1)
    slots, distinct, count = np.zeros(size, np.uint32), np.zeros(len(keys) + 1, np.int64), 1
    numbers, other_numbers = np.empty(len(keys), np.int64), np.empty(len(others), np.int64)
    for place in range(len(keys)):
        key = keys[place]
        slot = np.uint64(key >> 32) & last
        while slots[slot] and distinct[slots[slot]] != key:
            slot = (slot + one) & last
        if not slots[slot]:
            slots[slot], distinct[count] = count, key
            count += 1
        numbers[place] = slots[slot]
    for place in range(len(others)):
        key = others[place]
        slot = np.uint64(key >> 32) & last
        while (slots[slot] != 0) & (distinct[slots[slot]] != key):
            slot = (slot + one) & last
        other_numbers[place] = slots[slot]
    return distinct[:count], numbers, other_numbers
