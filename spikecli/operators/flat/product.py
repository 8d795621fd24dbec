"""k(x, z)·C from the levels of a sum: the grid of each, and its close pairs."""

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from spikecli.geometry.distances import evenly_spaced
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.kernels.structure import peak_of, radial_profile
from spikecli.operators import blocks, fused
from spikecli.operators.base import ALL, Operator, Request
from spikecli.operators.composed import root_mean_square
from spikecli.operators.flat.grid import GridSum
from spikecli.operators.flat.levels import Level
from spikecli.operators.flat.split import Precision
from spikecli.operators.near.product import FastSum, PartialSum
from spikecli.operators.near.sums import NearSum, Tree

_SAMPLED_ROWS = 31
# The bound is for the worst entry. A root mean square may be this far below it, if the rows agree.
_USUAL_SHARE = 0.1
# A grid may err by this much more between the places at which it was checked.
_MARGIN = 1.25


class _Group(NamedTuple):
    """Some rows of x or of z, and their tree."""

    rows: ndarray | slice
    tree: Tree


class Ewald(FastSum):
    """The sum to one precision. Its parts are built at the first product."""

    summation = "grid"

    def __init__(
        self, kernel: Kernel, request: Request, precision: Precision, levels: list[Level]
    ) -> None:
        Operator.__init__(self, kernel, request)
        self.levels, self._precision = levels, precision
        profile = radial_profile(kernel)
        assert profile is not None
        self.is_single, self.peak = precision.dtype is np.float32, peak_of(profile)

    @cached_property
    def entry_error(self) -> float:  # type: ignore[override]
        """A pair meets the grids of several levels, but the correction of one alone."""
        error = sum(map(_grid_error, self.levels)) + max(map(self._near_error, self.levels))
        eps = float(np.finfo(self._precision.dtype).eps)
        rounding = eps * len(self.request.z) ** 0.5
        if rounding > error / 10 or self.levels[0].chart.stretch:  # Worth the parts' set-up.
            rounding = max(part.rounding for *_, part in self.parts if isinstance(part, GridSum))
        return error + max(4 * eps, rounding)

    @cached_property
    def parts(self) -> list[PartialSum]:  # type: ignore[override]
        pairs = itertools.zip_longest(self.levels, self.levels[1:])
        return [part for level, finer in pairs for part in self._parts_of(level, finer)]

    def _parts_of(self, level: Level, finer: Level | None) -> Iterator[PartialSum]:
        """The level's grid, and its correction for the pairs that the finer level does not hold."""
        x, z, is_symmetric = self.request.x, self.request.z, self.request.is_symmetric
        rows, columns = (ALL if each is None else each for each in (level.x, level.z))
        chart, layers = level.chart, level.chart.layers(self._precision.tolerance)
        sources = chart.z[columns]
        targets = sources if is_symmetric else chart.x[rows]
        s, t = chart.heights or (np.zeros(len(x)), np.zeros(len(z)))
        weights = [layers.weights(s[rows]), layers.weights(t[columns])]
        grid = layers.functions(level.on_grid), weights, level.layout, self._precision.dtype
        yield rows, columns, GridSum(*grid, level.corner, targets, sources)
        if finer is None:
            z_all = self._group(level, z, columns)
            pairs = [(z_all if is_symmetric else self._group(level, x, rows), z_all)]
        elif is_symmetric:
            left, deeper = self._groups(level, z, columns, finer.z)
            pairs = [(left, left), (left, deeper), (deeper, left)]
        else:
            left, deeper = self._groups(level, x, rows, finer.x)
            z_left, z_deeper = self._groups(level, z, columns, finer.z)
            pairs = [(left, z_left), (left, z_deeper), (deeper, z_left)]
        formula = level.split.correction, level.split.radius, self._near_dtype(level)
        for first, second in pairs:
            if first and second:
                yield first.rows, second.rows, NearSum(*formula, first.tree, second.tree)

    def _groups(
        self, level: Level, points: Points, rows: ndarray | slice, deeper: ndarray | None
    ) -> tuple[_Group | None, _Group | None]:
        """Those of a level's rows that end with it, and those that go deeper."""
        assert deeper is not None
        is_left = np.zeros(len(points), bool)
        is_left[rows], is_left[deeper] = True, False
        left = np.flatnonzero(is_left)
        return self._group(level, points, left), self._group(level, points, deeper)

    def _group(self, level: Level, points: Points, rows: ndarray | slice) -> _Group | None:
        if not len(values := points.values.numpy()[rows]):
            return None
        tree = Tree.of(points) if rows is ALL else Tree.build(values)
        if self._near_dtype(level) is np.float32:
            tree = tree.centred(level.chart.point_at(level.corner + level.layout.widths / 2))
        return _Group(rows, tree)

    def _near_dtype(self, level: Level) -> type[np.floating]:
        """Float32 only if rounding the points to it costs no more than the tolerance."""
        is_fine = level.rounding(np.float32, level.layout.widths) <= self._precision.tolerance
        return self._precision.dtype if is_fine else np.float64

    def _near_error(self, level: Level) -> float:
        """In float64 the points are taken as they are."""
        is_rounded = self._near_dtype(level) is np.float32
        rounding = level.rounding(np.float32, level.layout.widths) if is_rounded else 0
        return level.split.correction.error + rounding


class Refining(Operator):
    """A sum to ten digits where that is enough for the coefficients, and else to fourteen.

    A few rows are summed over all their pairs. They tell beforehand how large the product is, and
    afterwards whether the grids kept to their error.

    Args:
        quick: the sum to ten digits.
        finer: builds the other, if there is one.
    """

    summation = Ewald.summation

    def __init__(self, quick: Ewald, finer: Callable[[], Ewald | None]) -> None:
        super().__init__(quick.kernel, quick.request)
        self._quick, self._build_finer = quick, finer
        self._rows = evenly_spaced(torch.arange(len(self.request.x)), _SAMPLED_ROWS)
        self._last: tuple[Tensor, Tensor] | None = None

    def matmul(self, coefficients: Tensor) -> Tensor:
        exact = self._sampled.matmul(coefficients)
        is_enough = self._is_quick_enough(coefficients, exact)
        chosen = self._quick if is_enough else self._finer
        product = chosen.matmul(coefficients)
        misses, bound = (product[self._rows] - exact).abs(), chosen.error(coefficients)
        miss = misses.amax(dim=0)
        if self.request.in_norm and not is_enough:  # All the pairs would be the next resort.
            miss, bound = root_mean_square(misses), _USUAL_SHARE * bound
        self._last = coefficients, torch.maximum(bound, 3 * miss)
        return product

    def error(self, coefficients: Tensor) -> Tensor:
        if self._last is not None and self._last[0] is coefficients:
            return self._last[1]
        return self._quick.error(coefficients)

    def _is_quick_enough(self, coefficients: Tensor, exact: Tensor) -> bool:
        """Whether recomputing the entries whose error bound is too large would be the quicker."""
        request, sizes = self.request, root_mean_square(exact)
        shares = (self._quick.error(coefficients) / (request.accuracy * sizes)).nan_to_num()
        if request.in_norm:
            return bool((shares <= 0.5).all())
        again = float(shares.sum()) * len(request.x) * len(request.z)
        return again <= sum(level.product for level in self._quick.levels)

    @cached_property
    def _finer(self) -> Ewald:
        return self._build_finer() or self._quick

    @cached_property
    def _sampled(self) -> Operator:
        x, z = Points(self.request.x.values[self._rows]), self.request.z
        request = Request(x, z, self.request.columns, accuracy=0)
        offer = fused.offer(self.kernel, request)
        return (offer and offer.build()) or blocks.Blocks(self.kernel, request)


def _grid_error(level: Level) -> float:
    projecting = level.rounding(np.float64, 4 * np.sqrt([8 * level.chart.stretch]))
    return _MARGIN * level.error + level.rounding(np.float64, level.layout.spans) + projecting
