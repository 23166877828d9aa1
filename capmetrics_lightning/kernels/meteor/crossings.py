"""The largest set of matches with the fewest crossings. i counts candidate words and j reference words.

Words that could match, directly or through others, form a group. In a *uniform* group any candidate word may match any
reference word, as with copies of one word; its matches never cross in a best alignment, which prunes the search.
"""

import numpy as np
from numpy.typing import NDArray

from capmetrics_lightning.kernels.compiled import compiled
from capmetrics_lightning.kernels.meteor.sentences import Integers

# Not -1, which would make a match with the first word continue a chunk.
UNMATCHED = -2
# A partial alignment costs the product of the two lengths, so beyond 128 words fewer are kept.
_WIDEST, _NARROWEST, _WORK = 256, 8, 256 * 128**2

# The columns of a group. The first two count its words on either side.
_CANDIDATES, _REFERENCES, _PAIRS, _MATCHES, _DECIDED, _GROUP_COLUMNS = range(6)
# A cost is crossings * _CROSSING + chunks.
_CROSSING = 1 << 20
_INFINITE = 1 << 62


@compiled
def extend_alignment(allowed: NDArray[np.bool_], partners: Integers) -> bool:
    """Add the largest set of ``allowed`` matches to ``partners``, which gives j or ``UNMATCHED`` for each i.

    Of several such sets it takes the one that leaves the whole alignment with the fewest crossings, then the fewest
    chunks, then the earliest matches.

    Returns:
        Whether no alignment is better. If the search was cut short, the set is still a largest one.
    """
    size, reference_size = allowed.shape
    group_of = _find_groups(allowed)
    largest = _largest_matching(allowed)
    groups = np.zeros((len(group_of), _GROUP_COLUMNS), np.int64)
    for j in range(reference_size):
        groups[group_of[size + j], _REFERENCES] += 1
    for i in range(size):
        groups[group_of[i], _CANDIDATES] += 1
        groups[group_of[i], _MATCHES] += largest[i] != UNMATCHED
        for j in range(reference_size):
            groups[group_of[i], _PAIRS] += allowed[i, j]
    ambiguous = False
    for i in range(size):
        if groups[group_of[i], _PAIRS] == 1:
            partners[i] = largest[i]
        ambiguous |= groups[group_of[i], _PAIRS] > 1
    if not ambiguous:
        return True
    best, cost, lowest_dropped = _search(allowed, partners, group_of, groups)
    for i in range(size):
        if groups[group_of[i], _PAIRS] > 1:
            partners[i] = best[i] if cost < _INFINITE else largest[i]
    return cost < lowest_dropped


@compiled
def _find_groups(allowed: NDArray[np.bool_]) -> Integers:
    """Label the connected words: those of the candidate, then those of the reference."""
    size, reference_size = allowed.shape
    group_of = np.empty(size + reference_size, np.int64)
    for word in range(len(group_of)):
        group_of[word] = word
    # A candidate word points at its first possible partner until the reference's words have their final labels.
    for i in range(size):
        for j in range(reference_size):
            if allowed[i, j]:
                if group_of[i] == i:
                    group_of[i] = size + j
                kept, merged = group_of[group_of[i]], group_of[size + j]
                for word in range(size, len(group_of) if kept != merged else 0):
                    if group_of[word] == merged:
                        group_of[word] = kept
    for i in range(size):
        group_of[i] = group_of[group_of[i]]
    return group_of


@compiled
def _largest_matching(allowed: NDArray[np.bool_]) -> Integers:
    """Return some largest set of matches, by breadth-first augmenting paths."""
    size, reference_size = allowed.shape
    partners, queue = np.full(size, UNMATCHED, np.int64), np.empty(size + 1, np.int64)
    owners, reached_from = np.full(reference_size, UNMATCHED, np.int64), np.full(reference_size, UNMATCHED, np.int64)
    for root in range(size):
        queue[0], head, tail, free = root, 0, 1, UNMATCHED
        while head < tail and free == UNMATCHED:
            for j in range(reference_size):
                if allowed[queue[head], j] and reached_from[j] == UNMATCHED:
                    reached_from[j] = queue[head]
                    if owners[j] == UNMATCHED:
                        free = j
                        break
                    queue[tail] = owners[j]
                    tail += 1
            head += 1
        # After a failure the marks stay: what led nowhere will not until the matching changes.
        if free != UNMATCHED:
            while free != UNMATCHED:
                i = reached_from[free]
                previous = partners[i]
                partners[i], owners[free] = free, i
                free = previous
            for j in range(reference_size):
                reached_from[j] = UNMATCHED
    return partners


@compiled
def _search(
    allowed: NDArray[np.bool_], settled: Integers, group_of: Integers, groups: Integers
) -> tuple[Integers, int, int]:
    """Decide the open words from left to right, keeping the cheapest partial alignments in order of their matches.

    Returns:
        The best alignment, its cost, and a bound below the cost of all alignments that were dropped.
    """
    size, reference_size = allowed.shape
    # A path gives the owner of each reference word, and last the partner of the word before i. A caption that runs on
    # is far longer than its reference.
    paths, costs = np.full((1, reference_size + 1), UNMATCHED, np.int64), np.zeros(1, np.int64)
    for i in range(size):
        if settled[i] != UNMATCHED:
            paths[0, settled[i]] = i
    width, lowest_dropped = min(_WIDEST, max(_NARROWEST, _WORK // size**2)), _INFINITE
    for i in range(size):
        group = group_of[i]
        if groups[group, _PAIRS] <= 1:
            for path in range(len(paths)):
                costs[path] += settled[i] != UNMATCHED and paths[path, -1] + 1 != settled[i]
                paths[path, -1] = settled[i]
            continue
        groups[group, _DECIDED] += 1
        successors = _successors(i, allowed, group_of, groups, paths, costs)
        limit, ties = _cheapest(successors, width)
        parents = paths
        paths = np.empty((min(len(successors), width), reference_size + 1), np.int64)
        costs = np.empty(len(paths), np.int64)
        kept = 0
        for successor in range(len(successors)):
            cost, parent, j = successors[successor, 0], successors[successor, 1], successors[successor, 2]
            if cost > limit or (cost == limit and ties == 0):
                lowest_dropped = min(lowest_dropped, cost)
                continue
            ties -= cost == limit
            for word in range(reference_size):
                paths[kept, word] = parents[parent, word]
            if j != UNMATCHED:
                paths[kept, j] = i
            paths[kept, -1], costs[kept] = j, cost
            kept += 1
    best, lowest, partners = 0, _INFINITE, settled.copy()
    for path in range(len(paths)):
        if costs[path] < lowest:
            best, lowest = path, costs[path]
    for j in range(reference_size if len(paths) else 0):
        if paths[best, j] != UNMATCHED:
            partners[paths[best, j]] = j
    return partners, lowest, lowest_dropped


@compiled
def _successors(
    i: int,
    allowed: NDArray[np.bool_],
    group_of: Integers,
    groups: Integers,
    paths: Integers,
    costs: Integers,
) -> Integers:
    """Return rows of (cost, path, j) for each way to decide word i that can still give a largest set of matches."""
    size, reference_size = allowed.shape
    group = group_of[i]
    uniform = groups[group, _PAIRS] == groups[group, _CANDIDATES] * groups[group, _REFERENCES]
    words_to_come = groups[group, _CANDIDATES] - groups[group, _DECIDED]
    successors = np.empty((len(paths) * (groups[group, _REFERENCES] + 1), 3), np.int64)
    count = 0
    for path in range(len(paths)):
        needed, crossings, rightmost = groups[group, _MATCHES], 0, -1
        for j in range(reference_size):
            if paths[path, j] != UNMATCHED:
                crossings += paths[path, j] < i
                if group_of[paths[path, j]] == group:
                    needed, rightmost = needed - 1, j
        room = groups[group, _REFERENCES]
        for j in range(reference_size if needed else 0):
            if paths[path, j] != UNMATCHED:
                # Past this word, a match of i no longer crosses it if its owner is earlier, and else begins to.
                crossings += -1 if paths[path, j] < i else 1
            elif allowed[i, j] and (not uniform or (j > rightmost and room >= needed)):
                successors[count, 0] = costs[path] + crossings * _CROSSING + (paths[path, -1] + 1 != j)
                successors[count, 1], successors[count, 2] = path, j
                count += 1
            room -= group_of[size + j] == group
        if words_to_come >= needed:
            successors[count, 0], successors[count, 1], successors[count, 2] = costs[path], path, UNMATCHED
            count += 1
    return successors[:count]


@compiled
def _cheapest(successors: Integers, width: int) -> tuple[int, int]:
    """Return the highest cost among the ``width`` cheapest, and how many of them have it."""
    if len(successors) <= width:
        return _INFINITE, 0
    low = high = 0
    for successor in range(len(successors)):
        high = max(high, successors[successor, 0])
    cheaper = 0
    while low < high:
        middle, within = (low + high) // 2, 0
        for successor in range(len(successors)):
            within += successors[successor, 0] <= middle
        if within >= width:
            high = middle
        else:
            low, cheaper = middle + 1, within
    return low, width - cheaper
