"""A tile times a few columns. BLAS would spend more time on packing the tile than on the sums."""

import numpy as np
from numpy import ndarray

from spikecli.core.jit import INLINED, compiled
from spikecli.core.vector_math import use_widest_vectors

# Four rows of this many entries stay in the first-level cache while they meet every column.
_WIDTH = 512


@compiled(**INLINED | {"fastmath": {"contract", "reassoc"}})
def multiply_rows(
    rows: tuple[ndarray, ...], weights: ndarray, sums: ndarray, of_rows: ndarray, mirrored: ndarray
) -> None:
    """For four `rows` T (4, w), add T·weights to `sums` (4,), and Tᵀ·of_rows to `mirrored` (w,).

    `of_rows` is (4,), or empty if only the first product is wanted.
    """
    use_widest_vectors()
    t0, t1, t2, t3 = rows
    s0 = s1 = s2 = s3 = t0.dtype.type(0)
    if len(of_rows):
        w0, w1, w2, w3 = of_rows[0], of_rows[1], of_rows[2], of_rows[3]
        for j in range(len(weights)):
            a, b, c, d, v = t0[j], t1[j], t2[j], t3[j], weights[j]
            s0, s1, s2, s3 = s0 + a * v, s1 + b * v, s2 + c * v, s3 + d * v
            mirrored[j] += a * w0 + b * w1 + c * w2 + d * w3
    else:
        for j in range(len(weights)):
            a, b, c, d, v = t0[j], t1[j], t2[j], t3[j], weights[j]
            s0, s1, s2, s3 = s0 + a * v, s1 + b * v, s2 + c * v, s3 + d * v
    sums[0], sums[1], sums[2], sums[3] = sums[0] + s0, sums[1] + s1, sums[2] + s2, sums[3] + s3


@compiled()
def multiply_tile(
    tile: ndarray, weights: ndarray, row: int, column: int, is_mirrored: bool
) -> tuple[ndarray, ndarray]:
    """Both products of a tile in one pass over it.

    Args:
        tile: T, of shape (h, w), which starts at this `row` and `column` of its matrix.
        weights: Cᵀ for the whole matrix, of shape (k, n).
        is_mirrored: whether the matrix is symmetric, and this tile stands for Tᵀ as well.

    Returns:
        T's share (k, h) of the transposed product, and that (k, w) of Tᵀ, or zeros.
    """
    use_widest_vectors()
    (height, width), k = tile.shape, len(weights)
    direct, mirrored = np.zeros((k, height + 3), tile.dtype), np.zeros((k, width), tile.dtype)
    of_rows = np.zeros((k, height + 3 if is_mirrored else 0), tile.dtype)
    for c in range(k if is_mirrored else 0):
        for i in range(height):
            of_rows[c, i] = weights[c, row + i]
    for start in range(0, width, _WIDTH):
        stop, last = min(start + _WIDTH, width), height - 1
        for i in range(0, height, 4):
            # Past the last row that one is taken again, with the weight 0.
            t0, t1 = tile[i, start:stop], tile[min(i + 1, last), start:stop]
            t2, t3 = tile[min(i + 2, last), start:stop], tile[min(i + 3, last), start:stop]
            for c in range(k):
                w, sums = weights[c, column + start : column + stop], mirrored[c, start:stop]
                multiply_rows((t0, t1, t2, t3), w, direct[c, i:], of_rows[c, i:], sums)
    return direct[:, :height], mirrored
