"""Between points and a grid: each point adds its window to the nodes, or reads them through it.

A grid has three axes. With 2 coordinates its second has a single node, and with 1 its first too.
`places` (n, D) are in cells, and a point's window starts at the node ⌊place⌋. `like` is a tuple
with the window's width and precision.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from spikecli.core import lanes
from spikecli.core.jit import INLINED, compiled
from spikecli.core.vector_math import use_widest_vectors


@compiled(**INLINED)
def _weights(place: float, pieces: ndarray, like: Any) -> Any:
    """The window's values at its nodes, by Horner's rule."""
    t, values = 2 * (place - np.floor(place)) - 1, lanes.load(pieces, 0, like)
    for term in range(1, len(like)):
        values = lanes.multiply_add(t, values, lanes.load(pieces, term * len(like), like))
    return values


@compiled(**INLINED)
def _first_node(place: float, pieces: ndarray, like: Any, weights: ndarray) -> int:
    lanes.store(weights, 0, _weights(place, pieces, like))
    return int(place)


@compiled(fastmath={"contract"})
def spread(
    places: ndarray, charges: ndarray, pieces: ndarray, like: Any, grid: ndarray, nodes: Any
) -> None:
    """Add the points' windows, times their `charges`, to the grid.

    Only the nodes from nodes[0] up to nodes[1] along the first coordinate are written, so that
    threads can share a grid.
    """
    use_widest_vectors()
    (_, rows, columns), flat, width = grid.shape, grid.reshape(-1), len(like)
    coordinates, (slow, middle) = places.shape[1], np.ones((2, width), grid.dtype)
    for p in range(len(places)):
        row = _weights(places[p, -1], pieces, like)
        node = _first_node(places[p, 0], pieces, like, slow)
        start = int(places[p, -1]) + node * rows * columns
        if coordinates == 3:
            start += _first_node(places[p, 1], pieces, like, middle) * columns
        for i in range(max(nodes[0] - node, 0), min(nodes[1] - node, width)):
            at, charge = start + i * rows * columns, charges[p] * slow[i]
            if coordinates == 3:
                scaled = lanes.multiply_add(charge, row, lanes.zeros(like))
                for j in range(width):
                    added = lanes.multiply_add(middle[j], scaled, lanes.load(flat, at, like))
                    lanes.store(flat, at, added)
                    at += columns
            else:
                lanes.store(flat, at, lanes.multiply_add(charge, row, lanes.load(flat, at, like)))


@compiled(fastmath={"contract", "reassoc"})
def read(places: ndarray, pieces: ndarray, like: Any, grid: ndarray) -> ndarray:
    """The sums (n,) of the grid's nodes under each point's window."""
    use_widest_vectors()
    (_, rows, columns), flat, width = grid.shape, grid.reshape(-1), len(like)
    coordinates, sums = places.shape[1], np.zeros(len(places))
    slow, middle, fast, row = np.ones((4, width), grid.dtype)
    for p in range(len(places)):
        start, total = _first_node(places[p, -1], pieces, like, fast), lanes.zeros(like)
        start += _first_node(places[p, 0], pieces, like, slow) * rows * columns
        if coordinates == 3:
            start += _first_node(places[p, 1], pieces, like, middle) * columns
        for i in range(width):
            at = start + i * rows * columns
            if coordinates == 3:
                plane = lanes.zeros(like)
                for j in range(width):
                    plane = lanes.multiply_add(middle[j], lanes.load(flat, at, like), plane)
                    at += columns
            else:
                plane = lanes.load(flat, at, like)
            total = lanes.multiply_add(slow[i], plane, total)
        lanes.store(row, 0, total)
        for k in range(width):
            sums[p] += row[k] * fast[k]
    return sums
