"""Tiles from r² = ‖x‖² + ‖z‖² − 2x·z on centred points, with close pairs from their differences."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from spikecli.core.jit import INLINED, compiled, scratch
from spikecli.core.vector_math import use_widest_vectors
from spikecli.geometry.distances import CLOSE_SHARE, evenly_spaced
from spikecli.geometry.points import Points
from spikecli.operators.base import Request
from spikecli.operators.blocks import Blocks
from spikecli.operators.fused.base import Compiled
from spikecli.operators.fused.formulas import RADIAL_TABLE, Formula
from spikecli.operators.fused.profiles import Numbers, apply_formula, numbers_of

_CHECKED_ROWS = 31


class _Side(NamedTuple):
    """The points, or for a zonal formula their directions.

    `exact` (n, D) is float64. The others have the working precision: `centred` (n, D), its
    `squares` (n,), and the `factors` (n,) that the norms give.
    """

    exact: ndarray
    centred: ndarray
    squares: ndarray
    factors: ndarray

    def take(self, rows: slice | ndarray) -> "_Side":
        return _Side(*(array[rows] for array in self))


class MatrixProducts(Compiled):
    def __init__(self, formula: Formula, request: Request) -> None:
        super().__init__(formula, request)
        self._numbers, self._z = numbers_of(formula, self.is_single), self._side(request.z)
        self._x = self._z if request.is_symmetric else self._side(request.x)

    def tile(self, rows: slice | Tensor, columns: slice) -> Tensor:
        x, z = (
            self._x.take(rows if isinstance(rows, slice) else rows.numpy()),
            self._z.take(columns),
        )
        with np.errstate(over="ignore", invalid="ignore"):  # Such pairs count as close.
            dots = x.centred @ z.centred.T
        _finish(self._numbers, x, z, dots)
        return torch.from_numpy(dots)

    @cached_property
    def entry_error(self) -> float:
        """In float32, the largest error in some whole rows. It is ∞ where they overflow."""
        if not self.is_single:
            return super().entry_error
        rows = evenly_spaced(torch.arange(len(self.request.x)), _CHECKED_ROWS)
        errors = (self.rows(rows) - Blocks(self.kernel, self.request).rows(rows)).abs()
        return float(errors.nan_to_num(math.inf, math.inf).max())

    def _side(self, points: Points) -> _Side:
        real = np.float32 if self.is_single else np.float64
        features = self.formula.features(points.values).numpy()
        exact = np.ascontiguousarray(features if self.formula.is_radial else features[:, 1:])
        centre = self.request.z.centre.numpy() * self.formula.is_radial
        with np.errstate(over="ignore"):
            centred = np.subtract(exact, centre, out=np.empty(exact.shape, real))
            squares = np.einsum("ij,ij->i", centred, centred, dtype=np.float64).astype(real)
            return _Side(exact, centred, squares, features[:, 0].astype(real))


@compiled(fastmath={"contract", "reassoc"}, _nrt=False)
def _squared_distance(point: ndarray, sign: float, other: ndarray) -> float:
    use_widest_vectors()
    total = 0.0
    for d in range(len(point)):
        total += (sign * point[d] - other[d]) ** 2
    return total


@compiled(**INLINED)
def _squared_distances(
    x: _Side, i: int, sign: float, z: _Side, dots: ndarray, out: ndarray
) -> None:
    """‖sign·xᵢ − zⱼ‖² for each j, from `dots` xᵢ·zⱼ."""
    use_widest_vectors()
    real, square, squares, close = dots.dtype.type, x.squares[i], z.squares, 0
    twice, share = real(2 * sign), real(CLOSE_SHARE)
    for j in range(len(out)):
        size = square + squares[j]
        out[j] = size - twice * dots[j]
        close += not out[j] > share * size
    for j in range(len(out) if close else 0):
        if not out[j] > share * (square + squares[j]):
            out[j] = _squared_distance(x.exact[i], sign, z.exact[j])


@compiled()
def _finish(numbers: Numbers, x: _Side, z: _Side, dots: ndarray) -> None:
    """Turn dot products into kernel values, in place."""
    use_widest_vectors()
    work = scratch(4, dots.shape[1], dots)
    for i in range(len(dots)):
        _squared_distances(x, i, 1.0, z, dots[i], work[1])
        if numbers[0] > RADIAL_TABLE:
            _squared_distances(x, i, -1.0, z, dots[i], work[2])
            for j in range(dots.shape[1]):
                work[3, j] = x.factors[i] * z.factors[j]
        apply_formula(numbers, work, False)
        for j in range(dots.shape[1]):
            dots[i, j] = work[0, j]
