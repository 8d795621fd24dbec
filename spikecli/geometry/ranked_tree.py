"""Each point's nearest earlier points, from one k-d tree whose nodes know their earliest point."""

import math

import numpy as np
from numpy import ndarray

from spikecli.core.hardware import map_threads
from spikecli.core.jit import compiled
from spikecli.geometry.cells import boxes_of, equal_cells
from spikecli.geometry.tiles import slices

_LARGEST_LEAF, _LEAVES_PER_TASK = 32, 128


def search_predecessors(x: ndarray, count: int) -> ndarray:
    """The `count` nearest earlier rows of each row of x (n, D), nearest first, and then −1."""
    cells = np.sort(equal_cells(x, max(0, math.ceil(math.log2(len(x) / _LARGEST_LEAF)))))
    points = x.take(cells, axis=0, mode="wrap")
    earliest = boxes_of(cells[:, :1, None])[:, 0, 0].copy()
    tree, nearest = (points, cells, boxes_of(points), earliest), np.empty((len(x), count), np.int32)
    map_threads(
        lambda some: _search(*tree, some.start, some.stop, nearest),
        slices(len(cells), _LEAVES_PER_TASK),
    )
    return nearest


@compiled(fastmath={"contract"})
def _search(
    points: ndarray,
    cells: ndarray,
    boxes: ndarray,
    earliest: ndarray,
    first: int,
    stop: int,
    nearest: ndarray,
) -> None:
    """Fill in `nearest` for the points of the leaves from `first` to `stop`."""
    (leaves, size, coordinates), (n, count) = points.shape, nearest.shape
    squares, found, stack = np.empty(count), np.empty(count, np.int32), np.empty(128, np.int64)
    point = np.empty(coordinates)
    for place in range(first * size, stop * size):
        row = cells[place // size, place % size]
        if row >= n:
            continue
        point[:], squares[:], found[:] = points[place // size, place % size], np.inf, -1
        # Its own leaf comes first, and then the siblings on the way to the root.
        node, depth, filled = leaves + place // size, 0, 0
        while node >> depth > 1:
            depth += 1
        for level in range(depth):
            stack[depth - 1 - level] = (node >> level) ^ 1
        stack[depth], depth = node, depth + 1
        while depth:
            depth -= 1
            node, gap = stack[depth], 0.0
            for d in range(coordinates):
                gap += max(boxes[node, 0, d] - point[d], point[d] - boxes[node, 1, d], 0.0) ** 2
            if gap >= squares[-1] or earliest[node] >= row:
                continue
            if node < leaves:
                left, side = 2 * node, 0.0
                for d in range(coordinates):
                    low = boxes[left, 0, d] + boxes[left, 1, d]
                    high = boxes[left + 1, 0, d] + boxes[left + 1, 1, d]
                    side += (high - low) * (4 * point[d] - low - high)
                nearer = left + (side > 0)
                stack[depth], stack[depth + 1], depth = nearer ^ 1, nearer, depth + 2
                continue
            for j in range(size):
                other, square = cells[node - leaves, j], 0.0
                if other >= row:  # A leaf lists its points in order.
                    break
                for d in range(coordinates):
                    square += (points[node - leaves, j, d] - point[d]) ** 2
                if square < squares[-1]:
                    at, filled = filled, min(filled + 1, count - 1)
                    while at and squares[at - 1] > square:
                        squares[at], found[at], at = squares[at - 1], found[at - 1], at - 1
                    squares[at], found[at] = square, other
        for j in range(count):
            nearest[row, j] = found[j]
