"""Rows of tokens as a tree in which a common start is stored once. A causal model then reads it once."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

Row = Sequence[int]


class PrefixTree(NamedTuple):
    """The descendants of node ``i`` are the nodes after it and before ``ends[i]``. ``paths`` has each row's nodes."""

    tokens: list[int]
    depths: list[int]
    ends: list[int]
    paths: list[list[int]]


def prefix_tree(rows: Sequence[Row]) -> PrefixTree:
    """Let each row share its start with the row before it. Sorted rows share most.

    Example:
        >>> tuple(prefix_tree([[7, 1, 2], [7, 1, 3], [7, 4]]))
        ([7, 1, 2, 3, 4], [0, 1, 2, 2, 1], [5, 4, 3, 4, 5], [[0, 1, 2], [0, 1, 3], [0, 4]])
    """
    tree, path = PrefixTree([], [], [], []), list[int]()
    for row in rows:
        shared, first = _common_length(row, [tree.tokens[node] for node in path]), len(tree.tokens)
        tree.tokens.extend(row[shared:])
        tree.depths.extend(range(shared, len(row)))
        tree.ends.extend([0] * (len(row) - shared))
        path = [*path[:shared], *range(first, len(tree.tokens))]
        tree.paths.append(path)
        for node in path:
            tree.ends[node] = len(tree.tokens)
    return tree


def batches_by_prefix(rows: Sequence[Row], budget: int) -> Iterator[list[int]]:
    """Yield the positions of the sorted rows, in groups whose tree has at most ``budget`` nodes, or one row."""
    group: list[int] = []
    nodes = 0
    for position in sorted(range(len(rows)), key=lambda position: tuple(rows[position])):
        row = rows[position]
        # Counting an equal row as one node bounds the number of rows too.
        nodes += max(1, len(row) - _common_length(row, rows[group[-1]] if group else ()))
        if group and nodes > budget:
            yield group
            group, nodes = [], len(row)
        group.append(position)
    if group:
        yield group


def _common_length(first: Row, second: Row) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
