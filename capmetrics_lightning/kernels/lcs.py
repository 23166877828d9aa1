"""Longest common subsequences.

This is the bit-parallel algorithm of Crochemore, Iliopoulos, Pinzon and Reid (2001): a row of the usual table is a
bit vector over the candidate's words, and one addition advances it by a word of the reference.
"""

import numpy as np

from capmetrics_lightning.kernels.clips import Clips
from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.numbering import number_keys
from capmetrics_lightning.kernels.rows import Int64s, Rows

# The sum of two vectors and a carry must fit in a signed 64-bit integer.
_BITS = 62
_ALL_ONES = 2**_BITS - 1


@compiled
def lcs_lengths(candidates: Rows, references: Clips) -> Int64s:
    """Return, for each reference, its longest common subsequence with the one candidate of its clip."""
    words, ends = references.sentences
    lengths = np.zeros(len(ends) - 1, np.int64)
    for clip in range(len(references.bounds) - 1):
        first, last = references.bounds[clip], references.bounds[clip + 1]
        distinct, numbers, found = number_keys(
            candidates.values[candidates.bounds[clip] : candidates.bounds[clip + 1]], words[ends[first] : ends[last]]
        )
        masks, carries = np.zeros(len(distinct), np.int64), np.zeros(len(found), np.int64)
        for start in range(0, len(numbers), _BITS):
            block = numbers[start : start + _BITS]
            for bit in range(len(block)):
                masks[block[bit]] |= 1 << bit
            for reference in range(first, last):
                vector = _ALL_ONES
                for place in range(ends[reference] - ends[first], ends[reference + 1] - ends[first]):
                    matched = vector & masks[found[place]]
                    total = vector + matched + carries[place]
                    carries[place] = total >> _BITS
                    vector = (vector - matched) | (total & _ALL_ONES)
                while vector != _ALL_ONES:
                    vector |= vector + 1
                    lengths[reference] += 1
            for number in block:
                masks[number] = 0
    return lengths
