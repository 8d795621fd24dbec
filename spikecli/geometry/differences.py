"""Squared distances from differences, in compiled code that keeps their sums in registers.

It imports numba.
"""

import math

import numpy as np
from numpy import ndarray

from spikecli.core import lanes
from spikecli.core.jit import INLINED, compiled, scratch
from spikecli.core.vector_math import use_widest_vectors

#: So many rows meet a tile at once.
HEIGHT = 4
# A tile's values stay in the first-level cache, and fill whole vectors.
_WIDEST_TILE, _VECTOR_STEP = 256, 64


def tiled(rows: ndarray) -> ndarray:
    """From (…, n, F) to (…, tiles, F, width), filled up with zeros."""
    *batch, n, features = rows.shape
    count = math.ceil(n / _WIDEST_TILE)
    width = _VECTOR_STEP * math.ceil(n / count / _VECTOR_STEP)
    padded = np.pad(rows, [(0, 0)] * len(batch) + [(0, count * width - n), (0, 0)])
    tiles = padded.reshape(*batch, count, width, features).swapaxes(-1, -2)
    aligned = scratch(1, tiles.size, padded.ravel()).reshape(tiles.shape)
    aligned[...] = tiles
    return aligned


@compiled(**INLINED)
def squared_distances(
    rows: ndarray, tile: ndarray, features: range, sign: float, out: ndarray
) -> None:
    """‖sign·row − column‖² (4·width,) over some features, summed in registers.

    Where `rows` are fewer than four, the last is taken again.
    """
    use_widest_vectors()
    like, width, last = lanes.accumulator_like(tile), tile.shape[1], len(rows) - 1
    x0, x1, x2, x3 = rows[0], rows[min(1, last)], rows[min(2, last)], rows[min(3, last)]
    for j in range(0, width, len(like)):
        s0 = s1 = s2 = s3 = lanes.zeros(like)
        for feature in features:
            d, z = np.uint64(feature), lanes.load(tile, feature * width + j, like)
            s0 = lanes.add_squared_difference(sign * x0[d], z, s0)
            s1 = lanes.add_squared_difference(sign * x1[d], z, s1)
            s2 = lanes.add_squared_difference(sign * x2[d], z, s2)
            s3 = lanes.add_squared_difference(sign * x3[d], z, s3)
        lanes.store(out, j, s0)
        lanes.store(out, width + j, s1)
        lanes.store(out, 2 * width + j, s2)
        lanes.store(out, 3 * width + j, s3)


@compiled()
def are_within(rows: ndarray, tiles: ndarray, count: int, limit: float) -> ndarray:
    """Whether r² ≤ limit, for the rows (m, D) and the first `count` columns of the tiles."""
    use_widest_vectors()
    (_, features, width), real = tiles.shape, rows.dtype.type
    found, squares = np.empty((len(rows), count), np.bool_), scratch(1, HEIGHT * width, rows)[0]
    for t in range(len(tiles)):
        for top in range(0, len(rows), HEIGHT):
            squared_distances(rows[top:], tiles[t], range(features), real(1), squares)
            for i in range(min(HEIGHT, len(rows) - top)):
                piece, values = found[top + i, t * width : (t + 1) * width], squares[i * width :]
                for j in range(len(piece)):
                    piece[j] = values[j] <= real(limit)
    return found
