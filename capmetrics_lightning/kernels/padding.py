"""Grouping rows of unequal length so that little is spent on padding."""

from collections.abc import Iterator, Sequence


def batches_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Yield positions, longest rows first, in groups that take at most ``budget`` places once they are padded.

    A row longer than the budget comes alone. A group ends early rather than pad a row by more than a third.

    Example:
        >>> list(batches_by_length([2, 9, 8, 2, 9], budget=20))
        [[1, 4], [2], [0, 3]]
    """
    group: list[int] = []
    for position in sorted(range(len(lengths)), key=lambda position: -lengths[position]):
        if group:
            width = lengths[group[0]]
            if (len(group) + 1) * width > budget or 4 * lengths[position] < 3 * width:
                yield group
                group = []
        group.append(position)
    if group:
        yield group
