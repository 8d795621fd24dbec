"""k(x, z)·C from the levels of a sum: the grid of each, and its close pairs."""

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from spikecli.geometry.distances import evenly_spaced
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import slices
from spikecli.kernels import Kernel
from spikecli.kernels.structure import peak_of, radial_profile
from spikecli.operators import blocks, fused
from spikecli.operators.base import ALL, Operator, Request
from spikecli.operators.flat.grid import GridSum
from spikecli.operators.flat.levels import Level
from spikecli.operators.flat.split import Precision
from spikecli.operators.near.sums import NearSum, Tree
from spikecli.operators.tiled import column_scales

#: The rows of x and of z that a sum takes, and the sum, from (k, their z) to (k, their x).
_Part = tuple[ndarray | slice, ndarray | slice, Callable[[ndarray], ndarray]]

# The sums of this many columns are held at once.
_COLUMNS_AT_ONCE = 16
_SAMPLED_ROWS = 13


class Ewald(Operator):
    """The sum to one precision. Its parts are built at the first product."""

    summation = "grid"

    def __init__(
        self, kernel: Kernel, request: Request, precision: Precision, levels: list[Level]
    ) -> None:
        super().__init__(kernel, request)
        self.levels, self._precision = levels, precision
        profile = radial_profile(kernel)
        assert profile is not None
        self.is_single, self._peak = precision.dtype is np.float32, peak_of(profile)
        # A pair meets the grids of several levels, but the correction of one alone.
        error = sum(level.error for level in levels) + max(map(self._near_error, levels))
        self._error = self._peak * (error + 4 * float(np.finfo(precision.dtype).eps))

    def matmul(self, coefficients: Tensor) -> Tensor:
        scales = column_scales(coefficients).numpy()
        weights = np.ascontiguousarray((coefficients.numpy() / scales).T)
        sums = np.zeros((len(weights), len(self.request.x)))
        for some in slices(len(weights), _COLUMNS_AT_ONCE):
            for rows, columns, part in self._parts:
                sums[some, rows] += part(weights[some, columns])
        return torch.from_numpy(np.multiply(sums.T, self._peak * scales, order="C"))

    def error(self, coefficients: Tensor) -> Tensor:
        """This is absolute. A sum over all pairs errs less where C is huge or an entry is tiny."""
        return self._error * coefficients.norm(dim=0)

    @cached_property
    def _parts(self) -> list[_Part]:
        pairs = itertools.zip_longest(self.levels, self.levels[1:])
        return [part for level, finer in pairs for part in self._parts_of(level, finer)]

    def _parts_of(self, level: Level, finer: Level | None) -> Iterator[_Part]:
        """The level's grid, and its correction for the pairs that the finer level does not hold."""
        x, z, is_symmetric = self.request.x, self.request.z, self.request.is_symmetric
        rows, columns = (ALL if each is None else each for each in (level.x, level.z))
        sources = z.values.numpy()[columns] - level.corner
        targets = sources if is_symmetric else x.values.numpy()[rows] - level.corner
        grid = GridSum(level.on_grid, level.layout, self._precision.dtype, targets, sources)
        yield rows, columns, grid
        if finer is None:
            yield self._near(level, rows, columns)
            return
        assert finer.x is not None
        assert finer.z is not None
        left_x, left_z = _without(len(x), rows, finer.x), _without(len(z), columns, finer.z)
        close = [(left_x, left_x), (left_x, finer.z)] if is_symmetric else [(left_x, columns)]
        for pair in [*close, (finer.x, left_z)]:
            if all(isinstance(each, slice) or len(each) for each in pair):
                yield self._near(level, *pair)

    def _near(self, level: Level, rows: ndarray | slice, columns: ndarray | slice) -> _Part:
        z = _tree(self.request.z, columns)
        is_symmetric = self.request.is_symmetric and rows is columns
        x = z if is_symmetric else _tree(self.request.x, rows)
        if (dtype := self._near_dtype(level)) is np.float32:
            centre = level.corner + level.layout.widths / 2
            z = z.centred(centre)
            x = z if is_symmetric else x.centred(centre)
        return rows, columns, NearSum(level.split.correction, level.split.radius, dtype, x, z)

    def _near_dtype(self, level: Level) -> type[np.floating]:
        """Float32 only if rounding the points to it costs no more than the tolerance."""
        is_fine = level.rounding(np.float32) <= self._precision.tolerance
        return self._precision.dtype if is_fine else np.float64

    def _near_error(self, level: Level) -> float:
        return level.split.correction.error + level.rounding(self._near_dtype(level))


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
        chosen = self._quick if self._is_quick_enough(coefficients, exact) else self._finer
        product = chosen.matmul(coefficients)
        misses = (product[self._rows] - exact).abs().amax(dim=0)
        self._last = coefficients, torch.maximum(chosen.error(coefficients), 3 * misses)
        return product

    def error(self, coefficients: Tensor) -> Tensor:
        if self._last is not None and self._last[0] is coefficients:
            return self._last[1]
        return self._quick.error(coefficients)

    def _is_quick_enough(self, coefficients: Tensor, exact: Tensor) -> bool:
        """Whether the entries that it leaves in doubt would take less time than it does."""
        request, sizes = self.request, exact.norm(dim=0) / len(exact) ** 0.5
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


def _without(count: int, rows: ndarray | slice, others: ndarray) -> ndarray:
    is_left = np.zeros(count, bool)
    is_left[rows], is_left[others] = True, False
    return np.flatnonzero(is_left)


def _tree(points: Points, rows: ndarray | slice) -> Tree:
    return Tree.of(points) if rows is ALL else Tree.build(points.values.numpy()[rows])
