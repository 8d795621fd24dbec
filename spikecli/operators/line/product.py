"""k(x, z)·C from a tree of intervals: moments up, series across, and values down."""

import math

import numpy as np
import torch
from numpy import ndarray
from numpy.polynomial.chebyshev import chebfit, chebpts1, chebvander
from torch import Tensor

from spikecli.core.hardware import map_threads, task_count
from spikecli.core.jit import compiled, scratch
from spikecli.core.vector_math import use_widest_vectors
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import slices
from spikecli.kernels.evaluation import require_finite
from spikecli.operators.base import Operator, Request
from spikecli.operators.fused.cpu import multiply_blocks
from spikecli.operators.fused.formulas import Formula
from spikecli.operators.fused.profiles import numbers_of
from spikecli.operators.line.tree import TERMS, Sorted, Tree

# Row a has T_a on an interval as a series on its left half, and then on its right half. The
# numbers are multiples of 2^(−terms), so rounding makes them exact.
_HALVES = [
    chebfit(chebpts1(TERMS), chebvander((chebpts1(TERMS) + side) / 2, TERMS - 1), TERMS - 1)
    for side in (-1, 1)
]
_HALVING = np.round(np.vstack(_HALVES).T * 2**TERMS) / 2**TERMS
_POINTS_AT_ONCE = 256


class Multipoles(Operator):
    """It is always float64. All levels' intervals are numbered in one row, from the root on."""

    summation = "multipoles"

    def __init__(
        self, formula: Formula, request: Request, sides: tuple[Sorted, Sorted], tree: Tree
    ) -> None:
        super().__init__(formula.kernel, request)
        self._tree, self._floor, self._numbers = tree, formula.floor, numbers_of(formula, False)
        self._starts = np.cumsum([0, *(len(level.lefts) for level in tree.levels)])
        self._z = _Placed(request.z, sides[1], tree, 1, formula)
        self._x = (
            self._z if request.is_symmetric else _Placed(request.x, sides[0], tree, 0, formula)
        )
        self._last: tuple[Tensor, Tensor] | None = None

    def matmul(self, coefficients: Tensor) -> Tensor:
        x, z, near = self._x, self._z, self._tree.near
        weights = np.ascontiguousarray(coefficients.numpy().take(z.order, axis=0).T)
        sums, errors = map(np.array, zip(*map(self._far_sums, weights), strict=True))

        def add_near(rows: slice) -> None:
            blocks = near[(near[:, 0, 0] < rows.stop) & (near[:, 0, 1] > rows.start)]
            blocks[:, 0] = blocks[:, 0].clip(rows.start, rows.stop)
            multiply_blocks(self._numbers, x.features, z.features, weights, blocks, sums)

        map_threads(add_near, slices(len(x.order), math.ceil(len(x.order) / task_count())))
        product = np.empty(sums.shape[::-1])
        product[x.order] = sums.T
        self._last = coefficients, torch.from_numpy(errors) + self._floor * coefficients.norm(dim=0)
        return require_finite(self.kernel, torch.from_numpy(product))

    def error(self, coefficients: Tensor) -> Tensor:
        """On each level, twice the most that a series errs by on an interval's moments."""
        if self._last is None or self._last[0] is not coefficients:
            self.matmul(coefficients)
        assert self._last is not None
        return self._last[1]

    def _far_sums(self, weights: ndarray) -> tuple[ndarray, float]:
        """What the series give (m,) for one column (n,), both in their order, and its error."""
        levels, (moments, fields) = self._tree.levels, np.zeros((2, self._starts[-1], TERMS))
        _add_moments(self._z.leaves, self._z.places, weights, moments)
        up, down = (np.split(each, self._starts[1:]) for each in (moments, fields))
        error = 0.0
        for i, level in reversed(list(enumerate(levels))):
            up[i][level.halved] = up[i + 1].reshape(-1, 2 * TERMS) @ _HALVING.T
            if level.far:
                errors = np.max([series.errors for series, *_ in level.far], axis=0)
                error += 2 * math.sqrt((np.square(up[i]) @ errors**2).max())
        for i, level in enumerate(levels):
            for series, targets, sources in level.far:
                down[i][targets] += up[i][sources] @ series.coefficients.T
            down[i + 1][:] = (down[i][level.halved] @ _HALVING).reshape(-1, TERMS)
        return _evaluate(self._x.leaves, self._x.places, fields), error


class _Placed:
    """The targets (side 0) or the sources (side 1) in their `order`.

    `leaves` (·, 3) has each interval that is not halved, and where its points start and stop.
    `places` (n,) are theirs within it, from −1 to 1, and `features` (n, F) are the formula's.
    """

    def __init__(
        self, points: Points, ordered: Sorted, tree: Tree, side: int, formula: Formula
    ) -> None:
        self.order, x = ordered.order, points.values.numpy().take(ordered.order, axis=0)
        self.features = formula.features(torch.from_numpy(x)).numpy()
        levels = tree.levels
        is_leaf = np.concatenate(
            [np.bincount(level.halved, minlength=len(level.lefts)) == 0 for level in levels]
        )
        ranges = np.concatenate([level.ranges[:, side] for level in levels])
        leaves = np.flatnonzero(is_leaf & (ranges[:, 1] > ranges[:, 0]))
        leaves = leaves[ranges[leaves, 0].argsort()]
        self.leaves, counts = (
            np.column_stack([leaves, ranges[leaves]]),
            np.diff(ranges[leaves])[:, 0],
        )
        halves = np.concatenate([np.full(len(each.lefts), each.width / 2) for each in levels])[
            leaves
        ]
        centres = np.concatenate([level.lefts for level in levels])[leaves] + halves
        if x.shape[1] == 1:
            shifts = x[:, 0] - centres.repeat(counts)
        else:
            # From a difference, the angle between two close points keeps its digits.
            centre = np.exp(1j * math.tau * centres).repeat(counts)
            shifts = np.angle(1 + (x.view(complex)[:, 0] - centre) * centre.conj()) / math.tau
        self.places = shifts / halves.repeat(counts)


@compiled(fastmath={"contract"})
def _chebyshev(places: ndarray, out: ndarray) -> None:
    """T_a at each place, as (terms, places or more)."""
    use_widest_vectors()
    for j in range(len(places)):
        out[0, j], out[1, j] = 1, places[j]
    for a in range(2, TERMS):
        values, last, before = out[a], out[a - 1], out[a - 2]
        for j in range(len(places)):
            values[j] = 2 * places[j] * last[j] - before[j]


@compiled(fastmath={"contract"})
def _add_moments(leaves: ndarray, places: ndarray, weights: ndarray, moments: ndarray) -> None:
    """Σⱼ weightⱼ·T_a(placeⱼ) over each leaf. The plain sum, a = 0, keeps its rounding errors."""
    use_widest_vectors()
    table = scratch(TERMS, _POINTS_AT_ONCE, places)
    for leaf, start, stop in leaves:
        total = lost = 0.0
        for j in range(start, stop):
            if j % _POINTS_AT_ONCE == 0:
                _chebyshev(places[j : j + _POINTS_AT_ONCE], table)
            for a in range(1, TERMS):
                moments[leaf, a] += weights[j] * table[a, j % _POINTS_AT_ONCE]
            before, total = total, total + weights[j]
            added = total - before
            lost += (before - (total - added)) + (weights[j] - added)
        moments[leaf, 0] = total + lost


@compiled(fastmath={"contract", "reassoc"})
def _evaluate(leaves: ndarray, places: ndarray, fields: ndarray) -> ndarray:
    """Σ_a fields[leaf, a]·T_a(place) at each point."""
    use_widest_vectors()
    sums, table = np.zeros(len(places)), scratch(TERMS, _POINTS_AT_ONCE, places)
    for leaf, start, stop in leaves:
        for j in range(start, stop):
            if j % _POINTS_AT_ONCE == 0:
                _chebyshev(places[j : j + _POINTS_AT_ONCE], table)
            total = 0.0
            for a in range(TERMS):
                total += fields[leaf, a] * table[a, j % _POINTS_AT_ONCE]
            sums[j] = total
    return sums
