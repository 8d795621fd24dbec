"""Kernel matrices and products on the CPU, vectorised by numba and spread over threads.

The columns are cut into tiles that stay in the cache. The values of four rows against one tile are
made in a few short loops and used at once. Distances come from differences, so close pairs keep
their digits. Sums within a tile have the working precision, and sums across tiles are float64.
"""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from spikecli.core.hardware import map_threads, task_count
from spikecli.core.jit import INLINED, compiled, scratch
from spikecli.core.scales import units_of
from spikecli.core.vector_math import use_widest_vectors
from spikecli.geometry.differences import HEIGHT, squared_distances, tiled
from spikecli.geometry.tiles import slices, square_tiles
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import require_finite
from spikecli.operators.base import Request
from spikecli.operators.few_columns import multiply_rows
from spikecli.operators.fused.base import Compiled, View
from spikecli.operators.fused.formulas import RADIAL_TABLE
from spikecli.operators.fused.profiles import Numbers, apply_formula, numbers_of
from spikecli.operators.rates import FEW_COLUMNS

# So many rows are filled in before the next tile is fetched. It is also the narrowest tile.
_BAND = 64
# A task is short enough to balance the threads and to let Ctrl-C through.
_PAIRS_PER_TASK = 2**26
# Fewer pairs take less time than starting the threads does.
_THREADED_FROM = 2**21


#: The `Numbers` of all views together, and where each view's features and table rows start and end.
Program = tuple[Numbers, ndarray]


def build(kernel: Kernel, request: Request, views: list[View]) -> "FusedCpu":
    return FusedCpu(kernel, request, views)


class FusedCpu(Compiled):
    """The sum of the views. A few columns are multiplied within the loop, and more by BLAS."""

    def __init__(self, kernel: Kernel, request: Request, views: list[View]) -> None:
        terms = tuple(term for view in views for term in view.formula.terms)
        super().__init__(views[0].formula._replace(kernel=kernel, terms=terms), request)
        x = [view.formula.features(view.working_copy(view.request.x)).numpy() for view in views]
        self._rows = z = np.ascontiguousarray(np.hstack(x))
        if not request.is_symmetric:
            z = np.hstack([v.formula.features(v.working_copy(v.request.z)).numpy() for v in views])
        self._tiles, numbers = tiled(z), numbers_of(self.formula, self.is_single)
        sizes = [
            (features.shape[1], len(view.formula.terms) or len(numbers[3]))
            for features, view in zip(x, views, strict=True)
        ]
        self._program = numbers, np.cumsum([(0, 0), *sizes], axis=0)

    @property
    def size(self) -> int:
        return self._tiles.shape[2]

    def tile(self, rows: slice | Tensor, columns: slice) -> Tensor:
        points = self._rows[rows if isinstance(rows, slice) else rows.numpy()]
        tile = np.zeros((len(points), columns.stop - columns.start), points.dtype)
        _fill(self._program, points, self._tiles[columns.start // self.size, None], 1.0, tile)
        return torch.from_numpy(tile)

    def matmul(self, coefficients: Tensor) -> Tensor:
        if coefficients.shape[1] > FEW_COLUMNS["cpu"]:
            return super().matmul(coefficients)
        scales, (count, _, width) = units_of(coefficients), self._tiles.shape
        weights = tiled((coefficients / scales).numpy().astype(self._rows.dtype))
        is_symmetric, m = self.request.is_symmetric, len(self._rows)
        if is_symmetric:
            side = min(math.ceil(count / task_count()), math.isqrt(_PAIRS_PER_TASK) // width)
            tasks = square_tiles(m, m, side * width, is_symmetric)
        else:
            tasks = [(part, slice(0, count * width)) for part in self._parts(m)]

        def share(rows: slice, columns: slice) -> tuple[ndarray, ndarray]:
            some = slice(columns.start // width, math.ceil(columns.stop / width))
            of_rows = weights[rows.start // width :] if is_symmetric else weights[:0]
            fixed = self._program, self._rows[rows], self._tiles[some], weights[some], of_rows
            return _multiply(*fixed, is_symmetric and rows == columns)

        sums = np.zeros((coefficients.shape[1], m))
        shares = self.map_tiles(share, tasks, is_shown=False)
        for (rows, columns), (direct, mirrored) in zip(tasks, shares, strict=True):
            sums[:, rows] += direct
            if is_symmetric:
                sums[:, columns] += mirrored[:, : columns.stop - columns.start]
        return self.checked(torch.from_numpy(sums).T * scales)

    def add_rows(self, index: slice | Tensor, weight: float, matrix: Tensor) -> None:
        rows, out = self._rows[index if isinstance(index, slice) else index.numpy()], matrix.numpy()
        map_threads(
            lambda part: _fill(self._program, rows[part], self._tiles, weight, out[part]),
            self._parts(len(rows)),
        )
        require_finite(self.kernel, matrix)

    def add_groups(self, groups: Tensor, weight: float, matrices: Tensor) -> None:
        members, out = groups.numpy(), matrices.numpy()

        def add(some: slice) -> None:
            points = self._rows[members[some]]
            for rows, tiles, matrix in zip(points, tiled(points), out[some], strict=True):
                _fill(self._program, rows, tiles, weight, matrix)

        map_threads(add, slices(len(members), math.ceil(len(members) / task_count())))
        require_finite(self.kernel, matrices)

    def _parts(self, rows: int) -> list[slice]:
        columns = len(self.request.z)
        if rows * columns < _THREADED_FROM:
            return [slice(0, rows)]
        step = min(rows / task_count(), max(_BAND, _PAIRS_PER_TASK / columns))
        return slices(rows, HEIGHT * math.ceil(step / HEIGHT))


@compiled(**INLINED)
def _evaluate(program: Program, rows: ndarray, tile: ndarray, work: ndarray) -> None:
    """Put the values of the first four rows against a tile into work[0]. `work` is (4, 4·width)."""
    use_widest_vectors()
    (family, order, constants, table), starts = program
    one, width, is_zonal = work.dtype.type(1), tile.shape[1], family > RADIAL_TABLE
    for view in range(len(starts) - 1):
        features = range(starts[view, 0] + is_zonal, starts[view + 1, 0])
        squared_distances(rows, tile, features, one, work[1])
        if is_zonal:
            squared_distances(rows, tile, features, -one, work[2])
            for i in range(HEIGHT):
                factor, factors = rows[min(i, len(rows) - 1), 0], work[3, i * width :]
                for j in range(width):
                    factors[j] = factor * tile[0, j]
        terms = table[starts[view, 1] : starts[view + 1, 1]]
        apply_formula((family, order, constants, terms), work, view > 0)


@compiled()
def _fill(program: Program, rows: ndarray, tiles: ndarray, weight: float, out: ndarray) -> None:
    """Add weight·k(rows, tiles) to `out`."""
    use_widest_vectors()
    width = tiles.shape[2]
    work = scratch(4, HEIGHT * width, rows)
    for band in range(0, len(rows), _BAND):  # A tile is fetched once for each band.
        for t in range(len(tiles)):
            for top in range(band, min(band + _BAND, len(rows)), HEIGHT):
                _evaluate(program, rows[top:], tiles[t], work)
                for i in range(min(HEIGHT, len(rows) - top)):
                    piece, values = out[top + i, t * width : (t + 1) * width], work[0, i * width :]
                    for j in range(len(piece)):
                        piece[j] += weight * values[j]


@compiled()
def _multiply(
    program: Program,
    rows: ndarray,
    tiles: ndarray,
    weights: ndarray,
    of_rows: ndarray,
    is_diagonal: bool,
) -> tuple[ndarray, ndarray]:
    """Both products of the block B = k(rows, tiles), in one pass.

    Args:
        weights: the columns' coefficients C, as (tiles, k, width).
        of_rows: the rows' coefficients C′ in the same layout, or none if B has no mirror image.
        is_diagonal: whether the rows are the columns. The tiles below the diagonal are then left
            out, and those on it are not mirrored.

    Returns:
        (B·C)ᵀ of shape (k, rows), and (Bᵀ·C′)ᵀ of shape (k, tiles·width).
    """
    use_widest_vectors()
    (count, k, width), m = weights.shape, len(rows)
    sums, others = np.zeros((k, m + HEIGHT)), np.zeros((k, count * width if len(of_rows) else 0))
    work, mirrored = scratch(4, HEIGHT * width, rows), scratch(k, width, rows)
    for t in range(count):
        for s in range(t + 1 if is_diagonal else -(-m // width)):
            is_mirrored = len(of_rows) > 0 and not (is_diagonal and s == t)
            band = rows[s * width : (s + 1) * width]
            factors = of_rows[s] if is_mirrored else np.empty((k, 0), rows.dtype)
            mirrored[:] = 0
            _multiply_band(
                program, band, tiles[t], weights[t], factors, sums, s * width, mirrored, work
            )
            for c in range(k if is_mirrored else 0):
                total = others[c, t * width :]
                for j in range(width):
                    total[j] += mirrored[c, j]
    return sums[:, :m], others


@compiled()
def multiply_blocks(
    numbers: Numbers, x: ndarray, z: ndarray, weights: ndarray, blocks: ndarray, sums: ndarray
) -> None:
    """Add to `sums` (k, m) what some small blocks of k(x, z) give with `weights` (k, n).

    x (m, F) and z (n, F) are the formula's features. `blocks` (·, 2, 2) has where the rows of each
    start and stop, and then its columns.
    """
    use_widest_vectors()
    k, features = len(weights), x.shape[1]
    program = numbers, np.array([[0, 0], [features, len(numbers[3])]])
    tile, factors = scratch(features, _BAND, x), scratch(k, _BAND, x)
    work, unmirrored = scratch(4, HEIGHT * _BAND, x), np.empty((k, 0), x.dtype)
    for block in blocks:
        rows = x[block[0, 0] : block[0, 1]]
        found = np.zeros((k, len(rows) + HEIGHT))
        for first in range(block[1, 0], block[1, 1], _BAND):
            for j in range(_BAND):  # The last column fills the tile up, with the weight 0.
                column = min(first + j, block[1, 1] - 1)
                for d in range(features):
                    tile[d, j] = z[column, d]
                for c in range(k):
                    factors[c, j] = weights[c, column] if column == first + j else 0
            _multiply_band(program, rows, tile, factors, unmirrored, found, 0, unmirrored, work)
        for c in range(k):
            for i in range(len(rows)):
                sums[c, block[0, 0] + i] += found[c, i]


@compiled(**INLINED)
def _multiply_band(
    program: Program,
    rows: ndarray,
    tile: ndarray,
    weights: ndarray,
    of_rows: ndarray,
    sums: ndarray,
    start: int,
    mirrored: ndarray,
    work: ndarray,
) -> None:
    """`multiply_rows` for all the rows against one tile. Their `sums` begin at `start`."""
    use_widest_vectors()
    values, width = work[0], tile.shape[1]
    four = values, values[width:], values[2 * width :], values[3 * width :]
    for i in range(0, len(rows), HEIGHT):
        _evaluate(program, rows[i:], tile, work)
        for c in range(len(weights)):
            multiply_rows(four, weights[c], sums[c, start + i :], of_rows[c, i:], mirrored[c])
