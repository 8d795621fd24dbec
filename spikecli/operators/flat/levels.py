"""The levels of a sum: the radius of each, and the points that it takes.

A pair of points is summed by the grids of all the levels that hold both, and by the correction of
the last of these. A level's grid holds its own smooth part less that of the level before, which
is 0 beyond the radius of that level.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from spikecli.kernels import Kernel
from spikecli.kernels.structure import Profile
from spikecli.operators.base import Request
from spikecli.operators.flat.chart import Chart, Layers
from spikecli.operators.flat.crowding import Costs, Crowding, Sample, cells_of
from spikecli.operators.flat.layout import Layout, grid_error
from spikecli.operators.flat.split import Precision, Split, split
from spikecli.operators.near.correction import pair_time
from spikecli.operators.sparse import reach_for, rounded_extent

# The radii are powers of 2^(1/3), and a tile's sides these multiples of the reach.
_STEPS, _TILE_SIDES = 3, (math.inf, 16, 8, 4, 2)
# A radius is at least this share of the extent, so that rounding moves no point far in its cell.
_LEAST_SHARE = 2.0**-40
_CHECKED_DISTANCES = 256


class Level(NamedTuple):
    """One split of the kernel, and the grid that sums its smooth part.

    Args:
        split: the level's own split.
        outer: that of the level before, if any.
        chart: the coordinates of all the points.
        layout: its grids, on a box that starts at `corner` (D,).
        x, z: the rows of its points, or None for all.
        error: the most that its grid misses a value by.
        setup, product: its nominal times.
    """

    split: Split
    outer: Split | None
    chart: Chart
    layout: Layout
    corner: ndarray
    x: ndarray | None
    z: ndarray | None
    error: float
    setup: float
    product: float

    def on_grid(self, r: ndarray) -> ndarray:
        return _on_grid(self.split, self.outer, r)

    def rounding(self, dtype: type[np.floating], sides: ndarray) -> float:
        """About the most that a value changes by when the points in such a box are rounded."""
        return float(np.finfo(dtype).eps) * self.split.slope * float(sides.max())


@dataclass(frozen=True, eq=False)
class Planner:
    """Finds the levels for a term whose `profile` has the peak 1."""

    term: Kernel
    profile: Profile
    request: Request
    precision: Precision
    chart: Chart

    def levels(self) -> list[Level] | None:
        """From the coarsest on, or None if no split of the kernel beats a sum over all pairs."""
        levels: list[Level] = []
        outer = x_rows = z_rows = None
        while True:
            x, z = self.chart.x, self.chart.z
            z = z if z_rows is None else z.take(z_rows, axis=0)
            x = z if self.request.is_symmetric else x if x_rows is None else x.take(x_rows, axis=0)
            if (found := self._level(x, z, outer)) is None:
                return None
            level, crowded = found
            levels.append(level._replace(x=x_rows, z=z_rows))
            if not len(crowded):
                return levels
            outer, z_rows = level.split, _within(crowded, level, z, z_rows)
            x_rows = z_rows if x is z else _within(crowded, level, x, x_rows)

    def _level(self, x: ndarray, z: ndarray, outer: Split | None) -> tuple[Level, ndarray] | None:
        """The quickest level on these points that meets the tolerance, and its crowded cells."""
        sets = [z] if x is z else [x, z]
        corner = np.array([min(each[:, a].min() for each in sets) for a in range(z.shape[1])])
        ends = np.array([max(each[:, a].max() for each in sets) for a in range(z.shape[1])])
        samples = [Sample.of(each, corner) for each in sets]
        costs = Costs(self.request, self.precision, self.chart, samples[0], samples[-1])
        reach = outer.radius if outer else reach_for(self.term, self.profile, self.request)
        for radius, layout, time, crowding in self._from_the_quickest(costs, ends - corner, reach):
            key = ("split", self.term, radius, self.precision.cells)
            inner = self.request.z.derived(
                key, partial(split, self.profile, radius, self.precision)
            )
            if inner and (error := self._error(inner, outer, layout)) <= self.precision.tolerance:
                each = partial(pair_time, self.request, self.precision.dtype)
                time += crowding.near * each(inner.correction.is_table) / each(False)
                level = Level(
                    inner, outer, self.chart, layout, corner, None, None, error, costs.setup, time
                )
                return level, crowding.crowded
        return None

    def _from_the_quickest(
        self, costs: Costs, widths: ndarray, reach: float
    ) -> Iterator[tuple[float, Layout, float, Crowding]]:
        """Radii, their layouts and the time of their grids. A steep kernel needs a smaller one."""
        ladder = self._ladder(costs, widths, reach)
        tried, least = [], math.inf
        for radius, layout, time in ladder:
            crowding = self._crowding(costs, radius)
            tried.append((radius, layout, time, crowding))
            total = time + crowding.near + crowding.finer
            if total < least:
                tried, least = tried[-1:], total
            if time + (crowding.near + crowding.finer) / 2 > least:
                break
        yield from tried
        for radius, layout, time in ladder:
            yield radius, layout, time, self._crowding(costs, radius)

    def _ladder(
        self, costs: Costs, widths: ndarray, reach: float
    ) -> Iterator[tuple[float, Layout, float]]:
        """Each radius at which a grid costs neither next to nothing nor more than all the pairs."""
        window, cells = self.precision.window, self.precision.cells
        first = round(_STEPS * math.log2(min(reach, self._extent))) - _STEPS
        waiting = None
        for step in range(first, math.floor(_STEPS * math.log2(self._least_radius)), -1):
            radius = 2 ** (step / _STEPS)
            sides = sorted({share * reach for share in _TILE_SIDES}, reverse=True)
            spacing = radius / cells / self._layers.largest_factor
            layouts = [Layout(widths, side, reach, spacing, window) for side in sides]
            time, index = min((costs.grid(layout), i) for i, layout in enumerate(layouts))
            if time > over_all_pairs(self.request):
                break
            if waiting and time > costs.points / 8:
                yield waiting
            waiting = radius, layouts[index], costs.points + time
        if waiting:
            yield waiting

    def _crowding(self, costs: Costs, radius: float) -> Crowding:
        return costs.crowding(radius, can_refine=radius > 8 * self._least_radius)

    def _error(self, inner: Split, outer: Split | None, layout: Layout) -> float:
        """The grid is checked on a line. It aliases along each axis, and those errors may add."""
        layers, function = self._layers, partial(_on_grid, inner, outer)
        farthest = layers.largest_factor * layout.farthest
        length = min(layout.reach, 2 ** (math.ceil(2 * math.log2(farthest)) / 2))

        def check() -> float:
            spacing = inner.radius / self.precision.cells
            error = len(layout.widths) * grid_error(function, length, spacing, layout.window)
            if not layers.stretch:
                return error
            # The function changes its formula at each radius.
            seams = [
                each.radius / np.geomspace(1, layers.largest_factor, 9)
                for each in (inner, outer)
                if each
            ]
            rho = np.concatenate([np.geomspace(spacing / 4, length, _CHECKED_DISTANCES), *seams])
            return error + layers.error(function, rho)

        place = inner.radius, layout.reach, length, len(layout.widths), layers.stretch
        return self.request.z.derived(
            ("grid error", self.term, *place, self.precision.cells), check
        )

    @cached_property
    def _layers(self) -> Layers:
        return self.chart.layers(self.precision.tolerance)

    @cached_property
    def _extent(self) -> float:
        return rounded_extent(self.request)

    @cached_property
    def _least_radius(self) -> float:
        return _LEAST_SHARE * self._extent


def over_all_pairs(request: Request) -> float:
    """The nominal time that a grid has to beat."""
    return request.pairs * request.columns


def _on_grid(inner: Split, outer: Split | None, r: ndarray) -> ndarray:
    return inner.smooth(r) - outer.smooth(r) if outer else inner.smooth(r)


def _within(cells: ndarray, level: Level, points: ndarray, rows: ndarray | None) -> ndarray:
    """Those of a level's rows whose points lie in the cells."""
    numbers = cells_of(points - level.corner, level.split.radius)
    is_within = cells[cells.searchsorted(numbers).clip(max=len(cells) - 1)] == numbers
    return np.flatnonzero(is_within) if rows is None else rows[is_within]
