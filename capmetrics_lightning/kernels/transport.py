"""Exact optimal transport between small bags of points."""

import numpy as np

from capmetrics_lightning.kernels.compiled import compiled, share_among_threads
from capmetrics_lightning.kernels.rows import Floats, Int64s

_PAIRS_A_THREAD = 256


def movers_distances(points: Floats, members: Int64s, bounds: Int64s, pairs: Int64s) -> Floats:
    """Return the earth mover's distance of each pair of bags under Euclidean cost, or infinity if one is empty.

    Args:
        points: ``[points, dimensions]``.
        members: The rows of ``points`` in each bag, one bag after another. All members of a bag weigh the same.
        bounds: Bag ``b`` is ``members[bounds[b] : bounds[b + 1]]``.
        pairs: ``[pairs, 2]`` numbers of bags.
    """
    distances = np.full(len(pairs), np.inf)
    share_among_threads(
        lambda thread, threads: _fill_distances(points, members, bounds, pairs, distances, thread, threads),
        at_most=len(pairs) // _PAIRS_A_THREAD,
    )
    return distances


@compiled
def _fill_distances(
    points: Floats, members: Int64s, bounds: Int64s, pairs: Int64s, distances: Floats, first: int, step: int
) -> None:
    for pair in range(first, len(pairs), step):
        left = members[bounds[pairs[pair, 0]] : bounds[pairs[pair, 0] + 1]]
        right = members[bounds[pairs[pair, 1]] : bounds[pairs[pair, 1] + 1]]
        if len(left) == 0 or len(right) == 0:
            continue
        # On a common denominator the masses are integers, so no rounding decides when a word is used up.
        sources, supply = _histogram(left, len(right))
        sinks, demand = _histogram(right, len(left))
        cost = np.empty((len(sources), len(sinks)))
        for row in range(len(sources)):
            for column in range(len(sinks)):
                # The shortcut through dot products would leave 1e-8 between equal points.
                squares = 0.0
                for axis in range(points.shape[1]):
                    squares += (points[sources[row], axis] - points[sinks[column], axis]) ** 2
                cost[row, column] = np.sqrt(squares)
        distances[pair] = transport_cost(cost, supply, demand) / (len(left) * len(right))


@compiled
def _histogram(members: Int64s, weight: int) -> tuple[Int64s, Int64s]:
    distinct, masses, size = np.empty(len(members), np.int64), np.zeros(len(members), np.int64), 0
    for member in members:
        slot = 0
        while slot < size and distinct[slot] != member:
            slot += 1
        distinct[slot] = member
        masses[slot] += weight
        size = max(size, slot + 1)
    return distinct[:size], masses[:size]


@compiled
def transport_cost(cost: Floats, supply: Int64s, demand: Int64s) -> float:
    """Return the least total cost of moving ``supply`` to ``demand``, which have equal sums and are used up.

    The method is successive shortest paths. Prices on rows and columns keep every reduced cost at 0 or above, and at
    0 wherever mass flows, so Dijkstra's search finds the paths and the final flow is optimal.
    """
    rows, columns = cost.shape
    flow = np.zeros((rows, columns), np.int64)
    row_price, column_price = np.zeros(rows), np.zeros(columns)
    row_distance, column_distance = np.empty(rows), np.empty(columns)
    column_before, row_before = np.empty(rows, np.int64), np.empty(columns, np.int64)
    is_settled = np.empty(columns, np.bool_)
    for source in range(rows):
        while supply[source] > 0:
            row_distance[:], column_distance[:], is_settled[:] = np.inf, np.inf, False
            sink, length = -1, 0.0
            while sink < 0 or demand[sink] == 0:
                # A full column leads back, at no reduced cost, to the rows that fill it.
                for row in range(rows):
                    if row_distance[row] == np.inf and (row == source if sink < 0 else flow[row, sink] > 0):
                        row_distance[row], column_before[row] = length, sink
                        for column in range(columns):
                            distance = length + cost[row, column] - row_price[row] - column_price[column]
                            if not is_settled[column] and distance < column_distance[column]:
                                column_distance[column], row_before[column] = distance, row
                length = np.inf
                for column in range(columns):
                    if not is_settled[column] and column_distance[column] < length:
                        sink, length = column, column_distance[column]
                is_settled[sink] = True
            for row in range(rows):
                row_price[row] += max(length - row_distance[row], 0.0)
            for column in range(columns):
                column_price[column] -= max(length - column_distance[column], 0.0)
            _move_along_path(flow, supply, demand, source, sink, row_before, column_before)
    total = 0.0
    for row in range(rows):
        for column in range(columns):
            total += flow[row, column] * cost[row, column]
    return total


@compiled
def _move_along_path(
    flow: Int64s,
    supply: Int64s,
    demand: Int64s,
    source: int,
    sink: int,
    row_before: Int64s,
    column_before: Int64s,
) -> None:
    mass, row = min(supply[source], demand[sink]), row_before[sink]
    while row != source:
        mass = min(mass, flow[row, column_before[row]])
        row = row_before[column_before[row]]
    supply[source] -= mass
    demand[sink] -= mass
    row = row_before[sink]
    flow[row, sink] += mass
    while row != source:
        column = column_before[row]
        flow[row, column] -= mass
        row = row_before[column]
        flow[row, column] += mass
