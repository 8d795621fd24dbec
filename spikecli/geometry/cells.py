"""Points cut into compact cells of equal counts: the leaves of a balanced k-d tree."""

import math

import numpy as np
from numpy import ndarray

# This many of a cell's points tell along which axis it is widest.
_SAMPLE = 24
_IN_CACHE = 2**15


def equal_cells(x: ndarray, levels: int) -> ndarray:
    """Halve the points x (n, D) along their widest axis, and again each half, `levels` times.

    Returns:
        The rows in each cell, of shape (2^levels, size). Cells 2i and 2i + 1 are the halves of one.
        A few spare copies make the cells equal: an entry j ≥ n is a copy of row j mod n.

    Example:
        >>> np.sort(equal_cells(np.array([[5.0], [0.0], [6.0], [1.0]]), 1)).tolist()
        [[1, 3], [0, 2]]
    """
    order = np.arange(math.ceil(len(x) / 2**levels) * 2**levels)
    _halve(x.T.take(order, axis=1, mode="wrap"), order, levels)
    return order.reshape(2**levels, -1)


def _halve(points: ndarray, order: ndarray, levels: int) -> None:
    """Rearrange `order` (N,), in place, into the cells of its `points` (D, N).

    Cells are halved together while they fit the cache together. Larger ones are finished in turn.
    """
    for level in range(levels):
        cells = points.reshape(len(points), 2**level, -1)
        index, size = np.arange(2**level), cells.shape[2]
        sample = np.moveaxis(cells[..., :: math.ceil(size / _SAMPLE)], 2, 0).copy()
        widest = cells[np.ptp(sample, axis=0).argmax(axis=0), index]
        halves = (widest.argpartition(size // 2) + size * index[:, None]).ravel()
        points, order[:] = points.take(halves, axis=1), order[halves]
        if size > _IN_CACHE:
            for half in (slice(size // 2), slice(size // 2, None)):
                _halve(points[:, half], order[half], levels - 1)
            return


def boxes_of(cells: ndarray) -> ndarray:
    """The low and high corners (nodes, 2, D) of the tree whose leaves hold these (leaves, size, D).

    Node i has the children 2i and 2i + 1, and 1 is the root.
    """
    count, _, coordinates = cells.shape
    low, high = np.zeros((2, 2 * count, coordinates))
    by_place = np.moveaxis(cells, 1, 0).copy()  # NumPy reduces the first axis far more quickly.
    low[count:], high[count:] = by_place.min(axis=0), by_place.max(axis=0)
    while count := count // 2:
        left, right = slice(2 * count, 4 * count, 2), slice(2 * count + 1, 4 * count, 2)
        low[count : 2 * count] = np.minimum(low[left], low[right])
        high[count : 2 * count] = np.maximum(high[left], high[right])
    return np.stack([low, high], axis=1)
