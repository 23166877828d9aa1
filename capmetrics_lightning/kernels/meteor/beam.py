"""METEOR 1.5's beam search for an alignment, quirks included. i counts candidate words and j reference words."""

from typing import NamedTuple

import numpy as np

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.meteor.matches import EXACT, LENGTH, MATCHER, REFERENCE_LENGTH, REFERENCE_START, START
from capmetrics_lightning.kernels.meteor.sentences import Integers

_WIDTH = 40

# The columns of a path. _COST is chunks - gain * _GAIN_UNIT, so that paths rank by (_COST, _DISTANCE). _END follows
# the last match in the candidate while a chunk is open, and _REFERENCE_END follows it in the reference. From _USED
# on, a bit marks each candidate word that is taken.
_COST, _DISTANCE, _END, _REFERENCE_END, _USED = range(5)
_GAIN_UNIT = 1 << 31
_NONE = -1


class Workspace(NamedTuple):
    """Memory for the search, which serves all references of a sample."""

    paths: Integers
    ranks: Integers
    steps: Integers
    cover: Integers


@compiled
def new_workspace(candidate_length: int, longest_reference: int) -> Workspace:
    """Return room to align a candidate with references of up to the given length."""
    return Workspace(
        np.empty((2, _WIDTH, _USED + candidate_length // 64 + 1), np.int64),
        np.empty((_WIDTH, 4), np.int64),
        np.empty((longest_reference, _WIDTH, 2), np.int64),
        np.empty(candidate_length + longest_reference, np.int64),
    )


@compiled
def align(
    matches: Integers, count: int, candidate_length: int, reference_length: int, space: Workspace, chosen: Integers
) -> tuple[int, int]:
    """Write the numbers of the aligned matches to ``chosen``, and return how many they are and their chunks."""
    paths, ranks, steps, cover = space
    for word in range(candidate_length + reference_length):
        cover[word] = 0
    for match in range(count):
        for extra in range(matches[match, LENGTH]):
            cover[matches[match, START] + extra] += 1
        for extra in range(matches[match, REFERENCE_LENGTH]):
            cover[candidate_length + matches[match, REFERENCE_START] + extra] += 1

    for column in range(paths.shape[2]):
        paths[0, 0, column] = 0
    paths[0, 0, _END] = _NONE
    width, stop = 1, 0
    for j in range(reference_length):
        old, new = j & 1, 1 - (j & 1)
        first = stop
        while stop < count and matches[stop, REFERENCE_START] == j:
            stop += 1
        # No other match touches the words of a forced one, so they need no reserving.
        forced = stop - first == 1
        if forced:
            for extra in range(matches[first, LENGTH]):
                forced &= cover[matches[first, START] + extra] == 1
            for extra in range(matches[first, REFERENCE_LENGTH]):
                forced &= cover[candidate_length + j + extra] == 1

        # Successors are ranked as they arise, and only those that survive are built.
        ranked = 0
        for path in range(width):
            distance, end = paths[old, path, _DISTANCE], paths[old, path, _END]
            covered = j < paths[old, path, _REFERENCE_END]
            # The turn after the last match is the successor that takes none.
            for match in range(stop if covered else first, stop if forced else stop + 1):
                cost, charged = paths[old, path, _COST], distance
                if match < stop:
                    start, length = matches[match, START], matches[match, LENGTH]
                    taken = 0
                    for i in range(start, start + length):
                        taken |= (paths[old, path, _USED + (i >> 6)] >> (i & 63)) & 1
                    if taken:
                        continue
                    # Meteor rounds each side's half down, so an inexact match of single words gains nothing.
                    gain = (
                        2 if matches[match, MATCHER] == EXACT else length // 2 + matches[match, REFERENCE_LENGTH] // 2
                    )
                    cost += (end != _NONE and end != start) - gain * _GAIN_UNIT
                    # Unless a match is forced, Meteor charges its distance to the later successors instead.
                    distance += abs(j - start)
                    if forced:
                        charged = distance
                elif not covered:
                    cost += end != _NONE

                rank = ranked
                while rank and (
                    cost < ranks[rank - 1, 0] or (cost == ranks[rank - 1, 0] and charged < ranks[rank - 1, 1])
                ):
                    if rank < _WIDTH:
                        for column in range(4):
                            ranks[rank, column] = ranks[rank - 1, column]
                    rank -= 1
                if rank < _WIDTH:
                    ranks[rank, 0], ranks[rank, 1], ranks[rank, 2], ranks[rank, 3] = cost, charged, path, match
                    ranked = min(ranked + 1, _WIDTH)

        width = ranked
        for path in range(width):
            parent, match = ranks[path, 2], ranks[path, 3]
            paths[new, path, _COST], paths[new, path, _DISTANCE] = ranks[path, 0], ranks[path, 1]
            for column in range(_END, paths.shape[2]):
                paths[new, path, column] = paths[old, parent, column]
            if match < stop:
                start, length = matches[match, START], matches[match, LENGTH]
                for i in range(start, start + length):
                    paths[new, path, _USED + (i >> 6)] |= 1 << (i & 63)
                paths[new, path, _END] = start + length
                paths[new, path, _REFERENCE_END] = j + matches[match, REFERENCE_LENGTH]
            elif j >= paths[new, path, _REFERENCE_END]:
                paths[new, path, _END] = _NONE
            steps[j, path, 0], steps[j, path, 1] = parent, match if match < stop else _NONE

    last, best = reference_length & 1, 0
    for path in range(width):
        paths[last, path, _COST] += paths[last, path, _END] != _NONE
        if (paths[last, path, _COST], paths[last, path, _DISTANCE]) < (
            paths[last, best, _COST],
            paths[last, best, _DISTANCE],
        ):
            best = path
    chunks = paths[last, best, _COST] % _GAIN_UNIT
    aligned = 0
    for j in range(reference_length - 1, -1, -1):
        best, match = steps[j, best, 0], steps[j, best, 1]
        if match != _NONE:
            chosen[aligned] = match
            aligned += 1
    return aligned, chunks
