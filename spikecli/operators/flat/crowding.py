"""What one level of the sum costs, and which points are so crowded that they need another."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from spikecli.operators.base import Request
from spikecli.operators.flat.chart import Chart
from spikecli.operators.flat.layout import Layout
from spikecli.operators.flat.split import Precision
from spikecli.operators.near.correction import pair_time, visited

# Nominal times in float64: for a point and each node under its window, and for a node of the FFT.
_POINT, _UNDER_WINDOW, _NODE = 40.0, 0.16, 12.0
# Once for each level, to sort its points and build their tree; and for each tile in each product.
_SETUP, _POINT_SETUP, _TILE = 8e6, 150.0, 1e5
# A tile's grid has no more nodes than this, which bounds the memory at some 3 GB.
_MOST_NODES = 2**27
_BALL_VOLUMES = {2: math.pi, 3: 4 * math.pi / 3}
# Any odd numbers would do. Cells that share a number only share a depth, which harms no result.
_HASH = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


class Sample(NamedTuple):
    """Some of a level's `size` points, as `points` (·, D) measured from the box's corner."""

    points: ndarray
    size: int

    @classmethod
    def of(cls, points: ndarray, corner: ndarray) -> "Sample":
        """An eighth of them is enough to tell a crowded cell from a usual one."""
        count, wanted = len(points), max(4096, len(points) // 8)
        if count > wanted:
            points = points.take(np.random.default_rng(0).integers(count, size=wanted), axis=0)
        return cls(points - corner, count)

    @property
    def weight(self) -> float:
        return self.size / len(self.points)


def cells_of(points: ndarray, radius: float) -> ndarray:
    """A number (n,) for the cell of each point (n, D). A cell has the volume of a ball."""
    coordinates = points.shape[1]
    side = radius * _BALL_VOLUMES[coordinates] ** (1 / coordinates)
    return _numbers(points / side)


def _numbers(indices: ndarray) -> ndarray:
    return indices.astype(np.uint64) @ _HASH[: indices.shape[1]]


def point_time(request: Request, precision: Precision, chart: Chart) -> float:
    """The nominal time that it takes to spread one point, or to read it."""
    window = precision.window.width ** chart.z.shape[1] * np.dtype(precision.dtype).itemsize / 8
    layers = chart.layers(precision.tolerance).size
    return request.columns * layers * (_POINT + _UNDER_WINDOW * window)


class Crowding(NamedTuple):
    """The nominal times of a product's close pairs, and the cells that a finer level should take.

    `near` is for the other cells, and `finer` estimates all the further levels.
    """

    near: float
    finer: float
    crowded: ndarray


class Costs:
    """The nominal times of a level on the points that x and z are samples of."""

    def __init__(
        self, request: Request, precision: Precision, chart: Chart, x: Sample, z: Sample
    ) -> None:
        self._request, self._precision, self._x, self._z = request, precision, x, z
        share = np.dtype(precision.dtype).itemsize / 8 * request.columns
        self._layers = layers = chart.layers(precision.tolerance).size
        # A multiplier is made once, in about the time of one layer's transforms.
        self._node = _NODE * (share * layers + (2 * layers - 1) / request.products)
        self._point = point_time(request, precision, chart)
        self._tiles: dict[float, int] = {}
        self.setup = _SETUP + _POINT_SETUP * (x.size + z.size)
        #: Spreading the points and reading them back, whatever the grid.
        self.points = self._point * (x.size + z.size)

    def grid(self, layout: Layout) -> float:
        """The transforms, and the spreading again of the points that lie in a halo."""
        nodes = math.prod(layout.shape) * 2.0 ** len(layout.shape)
        if (
            nodes > 8 * _MOST_NODES
            or (nodes := math.prod(layout.periods)) > _MOST_NODES / self._layers
        ):
            return math.inf
        if not layout.is_cut.any():
            return self._node * nodes
        if layout.side not in self._tiles:
            numbers = _numbers(layout.tile_of(self._x.points))
            self._tiles[layout.side] = len(np.unique_counts(numbers).values)
        copies = math.prod(1 + 2 * layout.halos / layout.side)
        each = self._node * nodes + _TILE * self._layers * self._request.columns
        return self._tiles[layout.side] * each + (copies - 1) * self._point * self._z.size

    def crowding(self, radius: float, can_refine: bool) -> Crowding:
        """A point has about as many neighbours within the radius as its cell has points."""
        request, (x, z), precision = self._request, (self._x, self._z), self._precision
        coordinates = z.points.shape[1]
        cells, rows = np.unique_counts(cells_of(x.points, radius))
        if x is z:
            columns = rows - 1
        else:
            others, counts = np.unique_counts(cells_of(z.points, radius))
            at = others.searchsorted(cells).clip(max=len(others) - 1)
            columns = np.where(others[at] == cells, counts[at], 0)
        m, n = x.weight * rows, z.weight * columns
        pair = pair_time(request, precision.dtype) / (2 if x is z else 1)
        near = pair * m * visited(n, z.size / x.size, coordinates)
        # A grid with f times the nodes leaves 1/f of the pairs, and the best f evens the two out.
        # A very crowded cell takes several levels.
        nodes = _BALL_VOLUMES[coordinates] * (2 * precision.cells) ** coordinates
        points = (2 * self._point + 2 * _POINT_SETUP / request.products) * (m + n)
        levels = 1 + np.log1p(near / points) / 2
        finer = 3 * np.sqrt(near * self._node * nodes) + levels * points
        is_crowded = (finer < near) & (columns > 0) & can_refine
        # With a finer level, the points that stay on this one need trees of their own too.
        if request.products * (near - finer)[is_crowded].sum() < 2 * self.setup:
            is_crowded[:] = False
        return Crowding(near[~is_crowded].sum(), finer[is_crowded].sum(), cells[is_crowded])
