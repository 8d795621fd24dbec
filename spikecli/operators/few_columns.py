"""A tile times a few columns. BLAS would spend more time on packing the tile than on the sums."""

import numpy as np
from numpy import ndarray

from spikecli.core.jit import compiled
from spikecli.core.vector_math import use_widest_vectors

# Four rows of this many entries stay in the first-level cache while they meet every column.
_WIDTH = 512


@compiled(fastmath={"contract", "reassoc"})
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
    (height, width), k, zero = tile.shape, len(weights), tile.dtype.type(0)
    direct, mirrored = np.zeros((k, height + 3), tile.dtype), np.zeros((k, width), tile.dtype)
    of_rows = np.zeros((k, height + 3), tile.dtype)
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
                w0, w1, w2, w3 = (
                    of_rows[c, i],
                    of_rows[c, i + 1],
                    of_rows[c, i + 2],
                    of_rows[c, i + 3],
                )
                s0 = s1 = s2 = s3 = zero
                if is_mirrored:
                    for j in range(len(w)):
                        a, b, d, e, v = t0[j], t1[j], t2[j], t3[j], w[j]
                        s0, s1, s2, s3 = s0 + a * v, s1 + b * v, s2 + d * v, s3 + e * v
                        sums[j] = sums[j] + a * w0 + b * w1 + d * w2 + e * w3
                else:
                    for j in range(len(w)):
                        a, b, d, e, v = t0[j], t1[j], t2[j], t3[j], w[j]
                        s0, s1, s2, s3 = s0 + a * v, s1 + b * v, s2 + d * v, s3 + e * v
                direct[c, i] += s0
                direct[c, i + 1] += s1
                direct[c, i + 2] += s2
                direct[c, i + 3] += s3
    return direct[:, :height], mirrored
