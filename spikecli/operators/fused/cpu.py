"""Kernel matrices and products on the CPU, vectorised by numba and spread over threads.

The columns are cut into tiles that stay in the first-level cache. A row's values against one tile
are made in a few short loops and used at once. Sums within a tile have the working precision, and
sums across tiles are float64.
"""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from spikecli.core.hardware import map_threads, task_count
from spikecli.core.jit import INLINED, compiled, scratch
from spikecli.core.vector_math import use_widest_vectors
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import slices, square_tiles
from spikecli.kernels.evaluation import require_finite
from spikecli.operators.base import Request
from spikecli.operators.fused.base import Compiled
from spikecli.operators.fused.formulas import RADIAL_TABLE, Formula
from spikecli.operators.fused.profiles import Numbers, apply_formula, numbers_of
from spikecli.operators.tiled import column_scales

_WIDEST_TILE, _VECTOR_STEP = 512, 64
# A task is short enough to balance the threads and to let Ctrl-C through.
_PAIRS_PER_TASK = 2**26
# Fewer pairs take less time than starting the threads does.
_THREADED_FROM = 2**21


def build(formula: Formula, request: Request) -> "FusedCpu":
    return FusedCpu(formula, request)


class FusedCpu(Compiled):
    """One column of coefficients is summed within the loop, and several tile by tile."""

    def __init__(self, formula: Formula, request: Request) -> None:
        super().__init__(formula, request)
        self._numbers, self._rows = numbers_of(formula, self.is_single), self._padded(request.x)
        self._tiles = _tiles(self._rows if request.is_symmetric else self._padded(request.z))

    @property
    def size(self) -> int:
        return self._tiles.shape[2]

    def tile(self, rows: slice | Tensor, columns: slice) -> Tensor:
        points = self._rows[rows if isinstance(rows, slice) else rows.numpy()]
        tile = self._tiles[columns.start // self.size]
        return torch.from_numpy(_tile(self._numbers, points, tile, columns.stop - columns.start))

    def matmul(self, coefficients: Tensor) -> Tensor:
        if coefficients.shape[1] > 1:
            return super().matmul(coefficients)
        numbers, rows, tiles, scale = (
            self._numbers,
            self._rows,
            self._tiles,
            column_scales(coefficients),
        )
        weights = _tiles((coefficients / scale).numpy().astype(rows.dtype))
        if self.request.is_symmetric:
            sums = self._mirrored_sums(weights).ravel()[: len(rows)]
        else:
            parts = self._parts(len(rows))
            sums = np.concatenate(
                map_threads(lambda part: _multiply(numbers, rows[part], tiles, weights), parts)
            )
        return self.checked(scale * torch.from_numpy(sums)[:, None])

    def add_rows(self, index: slice | Tensor, weight: float, matrix: Tensor) -> None:
        rows, out = self._rows[index if isinstance(index, slice) else index.numpy()], matrix.numpy()
        map_threads(
            lambda part: _fill(self._numbers, rows[part], self._tiles, weight, out[part]),
            self._parts(len(rows)),
        )
        require_finite(self.kernel, matrix)

    def _mirrored_sums(self, weights: ndarray) -> ndarray:
        """K·c as (tiles, width), from the upper triangle. A task holds its points' sums alone."""
        count, sums = len(self._tiles), np.zeros(weights[:, 0].shape)
        side = min(math.ceil(count / task_count()), math.isqrt(_PAIRS_PER_TASK) // _WIDEST_TILE)
        squares = square_tiles(count, count, side, is_symmetric=True)

        def share(left: slice, right: slice) -> tuple[ndarray, ndarray]:
            ends = left.start, left.stop, right.start, right.stop
            return _multiply_square(self._numbers, self._rows, self._tiles, weights, ends)

        shares = self.map_tiles(share, squares, is_shown=False)
        for (left, right), (direct, mirrored) in zip(squares, shares, strict=True):
            sums[left] += direct
            sums[right] += mirrored
        return sums

    def _parts(self, rows: int) -> list[slice]:
        columns = len(self.request.z)
        if rows * columns < _THREADED_FROM:
            return [slice(None)]
        step = min(rows / task_count(), max(_VECTOR_STEP, _PAIRS_PER_TASK / columns))
        return slices(rows, math.ceil(step))

    def _padded(self, points: Points) -> ndarray:
        return self.formula.padded_features(self.working_copy(points))


def _tiles(rows: ndarray) -> ndarray:
    """From (n, F) to (tiles, F, width), filled up with zeros."""
    count = math.ceil(len(rows) / _WIDEST_TILE)
    width = _VECTOR_STEP * math.ceil(len(rows) / count / _VECTOR_STEP)
    padded = np.pad(rows, ((0, count * width - len(rows)), (0, 0)))
    # Torch aligns its memory with the cache lines, and NumPy does not.
    tiled = torch.from_numpy(padded).view(count, width, -1).mT
    return tiled.clone(memory_format=torch.contiguous_format).numpy()


@compiled(**INLINED)
def _squared_distances(
    point: ndarray, tile: ndarray, first: int, sign: float, out: ndarray
) -> None:
    """‖sign·point − column‖² for each column of a tile, over the features from `first` on."""
    use_widest_vectors()
    for d in range(first, len(point), 3):
        a, b, c = sign * point[d], sign * point[d + 1], sign * point[d + 2]
        if d == first:
            for j in range(len(out)):
                u, v, w = a - tile[d, j], b - tile[d + 1, j], c - tile[d + 2, j]
                out[j] = u * u + v * v + w * w
        else:
            for j in range(len(out)):
                u, v, w = a - tile[d, j], b - tile[d + 1, j], c - tile[d + 2, j]
                out[j] += u * u + v * v + w * w


@compiled(**INLINED)
def _evaluate(numbers: Numbers, point: ndarray, tile: ndarray, work: ndarray) -> None:
    """Put k(point, column) for each column of a tile into work[0]. `work` is (3, width)."""
    use_widest_vectors()
    one = work.dtype.type(1)
    if numbers[0] <= RADIAL_TABLE:
        _squared_distances(point, tile, 0, one, work[0])
    else:
        _squared_distances(point, tile, 1, one, work[1])
        _squared_distances(point, tile, 1, -one, work[2])
    apply_formula(numbers, point[0], tile[0], work)


@compiled()
def _tile(numbers: Numbers, rows: ndarray, tile: ndarray, width: int) -> ndarray:
    use_widest_vectors()
    out, work = scratch(len(rows), width, rows), scratch(3, tile.shape[1], rows)
    for i in range(len(rows)):
        _evaluate(numbers, rows[i], tile, work)
        for j in range(width):
            out[i, j] = work[0, j]
    return out


@compiled()
def _fill(
    numbers: Numbers,
    rows: ndarray,
    tiles: ndarray,
    weight: float,
    out: ndarray,
) -> None:
    use_widest_vectors()
    width = tiles.shape[2]
    work = scratch(3, width, rows)
    for i in range(len(rows)):
        for t in range(len(tiles)):
            _evaluate(numbers, rows[i], tiles[t], work)
            piece = out[i, t * width : (t + 1) * width]
            for j in range(len(piece)):
                piece[j] += weight * work[0, j]


@compiled(fastmath={"contract", "reassoc"})
def _multiply(numbers: Numbers, rows: ndarray, tiles: ndarray, weights: ndarray) -> ndarray:
    use_widest_vectors()
    width = tiles.shape[2]
    sums, work = np.zeros(len(rows)), scratch(3, width, rows)
    for t in range(len(tiles)):
        for i in range(len(rows)):
            _evaluate(numbers, rows[i], tiles[t], work)
            total = rows.dtype.type(0)
            for j in range(width):
                total += work[0, j] * weights[t, 0, j]
            sums[i] += total
    return sums


@compiled(fastmath={"contract", "reassoc"})
def _multiply_square(
    numbers: Numbers, rows: ndarray, tiles: ndarray, weights: ndarray, ends: tuple[int, ...]
) -> tuple[ndarray, ndarray]:
    """What two ranges of tiles add to each other above the diagonal, each as (tiles, width)."""
    use_widest_vectors()
    (first, stop, other_first, other_stop), width = ends, tiles.shape[2]
    sums, others = np.zeros((stop - first, width)), np.zeros((other_stop - other_first, width))
    work, mirrored = scratch(3, width, rows), scratch(1, width, rows)[0]
    for s in range(first, stop):
        for t in range(max(s, other_first), other_stop):
            mirrored[:] = 0
            for i in range(min(width, len(rows) - s * width)):
                _evaluate(numbers, rows[s * width + i], tiles[t], work)
                total, weight = rows.dtype.type(0), weights[s, 0, i]
                for j in range(width):
                    total += work[0, j] * weights[t, 0, j]
                    mirrored[j] += work[0, j] * weight
                sums[s - first, i] += total
            if t > s:
                for j in range(width):
                    others[t - other_first, j] += mirrored[j]
    return sums, others
