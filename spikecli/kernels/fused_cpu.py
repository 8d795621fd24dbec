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
from spikecli.kernels.formulas import EXPONENTIAL, GAUSSIAN, NTK, Formula
from spikecli.kernels.vector_math import angle, halvings, use_widest_vectors

_WIDEST_TILE, _VECTOR_STEP = 512, 64
# A task is short enough to balance the threads and to let Ctrl-C through.
_PAIRS_PER_TASK = 2**26
# Fewer pairs take less time than starting the threads does.
_THREADED_FROM = 2**21


def add_matrix(formula: Formula, weight: float, x: Tensor, z: Tensor, matrix: Tensor) -> None:
    """Add weight·k(x, z) to `matrix` (m, n)."""
    rows, tiles, out = _rows(formula, x), _tiles(_rows(formula, z)), matrix.numpy()
    kernel = _arguments(formula, rows)
    map_threads(lambda part: _fill(*kernel, rows[part], tiles, weight, out[part]), _parts(x, z))


def product(formula: Formula, x: Tensor, z: Tensor, coefficients: Tensor) -> Tensor:
    """k(x, z)·c (m,) in float64, computed in the precision of x, z and c (n,)."""
    rows, tiles = _rows(formula, x), _tiles(_rows(formula, z))
    kernel, weights = _arguments(formula, rows), _tiles(coefficients.numpy()[:, None])
    sums = map_threads(lambda part: _multiply(*kernel, rows[part], tiles, weights), _parts(x, z))
    return torch.from_numpy(np.concatenate(sums))


def symmetric_product(formula: Formula, x: Tensor, coefficients: Tensor) -> Tensor:
    """`product` with z = x, which evaluates each pair once."""
    rows = _rows(formula, x)
    kernel, tiles = _arguments(formula, rows), _tiles(rows)
    weights, tasks = _tiles(coefficients.numpy()[:, None]), task_count()
    sums = map_threads(
        lambda first: _multiply_triangle(*kernel, rows, tiles, weights, first, tasks),
        range(min(tasks, len(tiles))),
    )
    return torch.from_numpy(np.sum(sums, axis=0).ravel()[: len(x)])


def _parts(x: Tensor, z: Tensor) -> list[slice]:
    if len(x) * len(z) < _THREADED_FROM:
        return [slice(None)]
    step = math.ceil(min(len(x) / task_count(), max(_VECTOR_STEP, _PAIRS_PER_TASK / len(z))))
    return [slice(start, start + step) for start in range(0, len(x), step)]


def _arguments(formula: Formula, rows: ndarray) -> tuple[int, int, ndarray]:
    constants = np.array(formula.constants)
    if (
        formula.is_radial
    ):  # Powers of 2 are quicker than those of e, so z is taken in units of ln 2.
        constants *= math.log(2) ** np.r_[-1, 1 : len(constants)]
    return formula.family, formula.order, constants.astype(rows.dtype)


def _rows(formula: Formula, x: Tensor) -> ndarray:
    """The formula's features, with zero coordinates added so that they can be taken in threes."""
    padded = torch.nn.functional.pad(formula.features(x), (0, -x.shape[1] % 3))
    return padded.contiguous().numpy()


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
def _matern(order: int, constants: ndarray, values: ndarray, polynomial: ndarray) -> None:
    """Turn squared distances into (1 + p₁z + …)·2^(−z), by Horner's rule."""
    use_widest_vectors()
    real, rate, leading = values.dtype.type, constants[0], constants[order]
    for j in range(len(values)):
        values[j], polynomial[j] = rate * np.sqrt(values[j]), leading
    for power in range(order - 1, 0, -1):
        coefficient = constants[power]
        for j in range(len(values)):
            polynomial[j] = polynomial[j] * values[j] + coefficient
    for j in range(len(values)):
        falling = halvings(values[j])
        value = (polynomial[j] * values[j] + real(1)) * falling
        values[j] = real(0) if falling == 0 else value  # The polynomial may have overflowed.


@compiled(**INLINED)
def _relu(
    is_ntk: bool, layers: int, bias: float, point: ndarray, tile: ndarray, work: ndarray
) -> None:
    """The recursion of `kernels.neural`, on 1 − cos θ and 1 + cos θ, which keep their digits."""
    use_widest_vectors()
    real, norm = work.dtype.type, point[0]
    values, below, above = work[0], work[1], work[2]
    zero, half, one, over_pi = real(0), real(0.5), real(1), real(1 / math.pi)
    _squared_distances(point, tile, 1, one, below)
    _squared_distances(point, tile, 1, -one, above)
    for j in range(len(values)):
        below[j], above[j] = half * below[j], half * above[j]
        values[j] = norm * tile[0, j] * (one - below[j]) + bias
    for _ in range(layers):
        for j in range(len(values)):
            scale, sine, cosine = norm * tile[0, j], np.sqrt(below[j] * above[j]), one - below[j]
            theta = angle(sine, cosine)
            gap = max(below[j] - (sine - theta * cosine) * over_pi, zero)
            both_active = one - theta * over_pi if is_ntk & (scale > 0) else zero
            values[j] = values[j] * both_active + scale * (one - gap) + bias
            below[j], above[j] = gap, real(2) - gap


@compiled(**INLINED)
def _evaluate(
    family: int, order: int, constants: ndarray, point: ndarray, tile: ndarray, work: ndarray
) -> None:
    """Put k(point, column) for each column of a tile into work[0]. `work` is (3, width)."""
    use_widest_vectors()
    values, rate = work[0], constants[0]
    if family != EXPONENTIAL and family != GAUSSIAN:
        _relu(family == NTK, order, constants[0], point, tile, work)
        return
    _squared_distances(point, tile, 0, work.dtype.type(1), values)
    if family == GAUSSIAN:
        for j in range(len(values)):
            values[j] = halvings(rate * values[j])
    elif order == 0:
        for j in range(len(values)):
            values[j] = halvings(rate * np.sqrt(values[j]))
    else:
        _matern(order, constants, values, work[1])


@compiled()
def _fill(
    family: int,
    order: int,
    constants: ndarray,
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
            _evaluate(family, order, constants, rows[i], tiles[t], work)
            piece = out[i, t * width : (t + 1) * width]
            for j in range(len(piece)):
                piece[j] += weight * work[0, j]


@compiled(fastmath={"contract", "reassoc"})
def _multiply(
    family: int, order: int, constants: ndarray, rows: ndarray, tiles: ndarray, weights: ndarray
) -> ndarray:
    use_widest_vectors()
    width = tiles.shape[2]
    sums, work = np.zeros(len(rows)), scratch(3, width, rows)
    for t in range(len(tiles)):
        for i in range(len(rows)):
            _evaluate(family, order, constants, rows[i], tiles[t], work)
            total = rows.dtype.type(0)
            for j in range(width):
                total += work[0, j] * weights[t, 0, j]
            sums[i] += total
    return sums


@compiled(fastmath={"contract", "reassoc"})
def _multiply_triangle(
    family: int,
    order: int,
    constants: ndarray,
    rows: ndarray,
    tiles: ndarray,
    weights: ndarray,
    first: int,
    step: int,
) -> ndarray:
    """The share (tiles, width) of the tile rows first, first + step, … and their mirror images."""
    use_widest_vectors()
    count, _, width = tiles.shape
    sums, work = np.zeros((count, width)), scratch(3, width, rows)
    mirrored = scratch(1, width, rows)[0]
    for s in range(first, count, step):
        for t in range(s, count):
            mirrored[:] = 0
            for i in range(min(width, len(rows) - s * width)):
                _evaluate(family, order, constants, rows[s * width + i], tiles[t], work)
                total, weight = rows.dtype.type(0), weights[s, 0, i]
                for j in range(width):
                    total += work[0, j] * weights[t, 0, j]
                    mirrored[j] += work[0, j] * weight
                sums[s, i] += total
            if t > s:
                for j in range(width):
                    sums[t, j] += mirrored[j]
    return sums
