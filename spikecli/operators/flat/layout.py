"""The grids of one level: how a box is cut into tiles, and what multiplies a tile's transform."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy import ndarray
from scipy import fft

from spikecli.geometry.tiles import slices
from spikecli.operators.flat.window import Window

#: A function of the distance.
Radial = Callable[[ndarray], ndarray]

# The places within their cells at which the check puts the two points of a pair.
_PLACES = np.array([[-0.94, -0.4, 0.0, 0.6], [-0.94, -0.5, 0.1, 0.45]])
# The line of a check may have millions of cells, and this bounds its memory.
_CHECKED_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False)
class Layout:
    """Equal periodic grids, each of which sums a radial function at the points of one tile.

    Args:
        widths: the sides (D,) of the box that holds the points.
        side: the side of a tile, at least twice the reach. An axis is cut only where that pays.
        reach: the distance from which the function is 0, or ∞.
        spacing: the side of a cell.
        window: how a point acts on the grid.
    """

    widths: ndarray
    side: float
    reach: float
    spacing: float
    window: Window

    @cached_property
    def is_cut(self) -> ndarray:
        return self.widths > self.side + self.reach

    @property
    def sides(self) -> ndarray:
        return np.where(self.is_cut, self.side, self.widths)

    @property
    def halos(self) -> ndarray:
        """How far beyond a tile its sources lie, along each axis."""
        return np.where(self.is_cut, self.reach, 0)

    @property
    def spans(self) -> ndarray:
        """The sides of a tile with its halo."""
        return self.sides + 2 * self.halos

    @cached_property
    def shape(self) -> list[int]:
        """The nodes along each axis that a tile's points act on."""
        return [self._cells(span) + self.window.width for span in self.spans]

    @cached_property
    def periods(self) -> list[int]:
        """Long enough that no source's periodic image is felt within the tile."""
        offsets = (self._cells(span) for span in self.sides + self.halos)
        needs = zip(offsets, self._supports, self.shape, strict=True)
        least = (max(offset + support, nodes) for offset, support, nodes in needs)
        return [2 * fft.next_fast_len(math.ceil(nodes / 2), real=True) for nodes in least]

    @property
    def farthest(self) -> float:
        """The largest distance at which the function is sampled."""
        return min(self.reach, self.spacing * math.hypot(*self._supports))

    def tile_of(self, points: ndarray) -> ndarray:
        """From points (n, D), measured from the box's corner, to their tiles' indices (n, D)."""
        return np.where(self.is_cut, points / self.side, 0).astype(np.int64)

    def multiplier(self, function: Radial) -> ndarray:
        """The function's transform over the window's, squared, in the shape of a real FFT.

        Beyond the offsets that a tile can hold, the function is tapered off. It is even along each
        axis, so one orthant and cosine transforms are enough.
        """
        squares = [(self.spacing * np.arange(support)) ** 2 for support in self._supports]
        r = np.sqrt(reduce(np.add.outer, squares))
        values = function(r.clip(max=self.reach, out=r))
        for kept, period in zip(self._kept, self.periods, strict=True):
            # Each pass takes the first axis, and leaves it last.
            values, half = np.moveaxis(values, 0, -1), period // 2
            support = values.shape[-1]
            values[..., kept:] *= self.window.taper[: max(support - kept, 0)]
            folded = np.zeros((*values.shape[:-1], half + 1))
            folded[..., :support] = values[..., : half + 1]
            folded[..., period - support + 1 :] += values[..., : half - 1 : -1]
            values = fft.dct(folded, type=1, overwrite_x=True)
            values /= self.window.transform(np.linspace(0, math.pi, half + 1)) ** 2
        for axis, period in enumerate(self.periods[:-1]):
            values = values.take(np.minimum(np.arange(period), np.arange(period, 0, -1)), axis)
        return values

    @cached_property
    def _kept(self) -> list[int]:
        """The nodes before the taper. Near 0 the function needs the grid's whole band itself."""
        return [max(self._cells(span), self.window.width) for span in self.sides + self.halos]

    @cached_property
    def _supports(self) -> list[int]:
        tapered = (kept + len(self.window.taper) for kept in self._kept)
        return [math.ceil(min(nodes, self.reach / self.spacing + 1)) for nodes in tapered]

    def _cells(self, length: float) -> int:
        return int(length / self.spacing) + 1


def grid_error(function: Radial, length: float, spacing: float, window: Window) -> float:
    """The most that a grid on a line misses the function by, at all distances up to `length`."""
    layout = Layout(np.array([length]), math.inf, math.inf, spacing, window)
    cells, width = int(length / spacing) + 1, window.width
    nodes = fft.irfft(layout.multiplier(function)).take(np.arange(1 - width, cells + width - 1))
    weights = [np.vander(places, len(window.pieces)) @ window.pieces for places in _PLACES]
    pairs = [np.correlate(target, source, "full") for target in weights[0] for source in weights[1]]
    shifts, misses = np.subtract.outer(*_PLACES).reshape(-1, 1) / 2, []
    for some in slices(cells, _CHECKED_AT_ONCE):
        under = nodes[some.start : some.stop + 2 * width - 2]
        found = np.array([np.correlate(under, pair) for pair in pairs])
        expected = function(spacing * np.abs(np.arange(some.start, some.stop) + shifts))
        misses.append(np.abs(found - expected).max())
    return float(np.max(misses))
