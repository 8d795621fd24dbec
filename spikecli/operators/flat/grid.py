"""Σⱼ cⱼ·g(‖x − zⱼ‖) for a smooth g: spread to a grid, convolve by the FFT, and read it back."""

import itertools
import math
import operator
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy import ndarray
from scipy import fft

from spikecli.core.hardware import map_threads
from spikecli.operators.flat import spreading
from spikecli.operators.flat.layout import Layout, Radial

# Below so many nodes, handing work to other threads takes longer than doing it.
_THREADED_FROM = 2**14
# More sources than this in one cell round alike, and float32's errors then add up in step.
_MOST_IN_SINGLE = 4096


class _Placed(NamedTuple):
    """The `places` (n, D) of some `rows` (n,) in a tile's cells, in the order of the nodes."""

    rows: ndarray
    places: ndarray
    #: The most points that one cell holds.
    fullest: int

    @classmethod
    def of(cls, offsets: ndarray, rows: ndarray, layout: Layout) -> Self:
        """The compiled loops check no index, so this refuses a point that is off the grid."""
        places = offsets / layout.spacing
        nodes = np.ravel_multi_index(tuple(places.astype(np.int64).T), layout.shape)
        order = nodes.argsort()
        ends = np.flatnonzero(np.diff(nodes[order], prepend=-1, append=-1))
        return cls(rows[order], places.take(order, axis=0), int(np.diff(ends).max()))


class GridSum:
    """The sum at points x (m, D) from points z (n, D), in the box that starts at `corner`.

    The grid has P layers, on which the targets and the sources have `weights` (P, m) and (P, n).
    Between the layers p and q acts `functions[p + q]`.
    """

    def __init__(
        self, functions: list[Radial], weights: list[ndarray], layout: Layout,
        dtype: type[np.floating], corner: ndarray, x: ndarray, z: ndarray,
    ) -> None:  # fmt: skip
        self._layout, self._weights, self._tiles = layout, weights, _tiles(layout, corner, x, z)
        fullest = max((sources.fullest for _, sources in self._tiles), default=0)
        dtype = dtype if fullest <= _MOST_IN_SINGLE else np.float64
        gain = math.prod(np.linalg.norm(each, axis=0).max() for each in weights)
        #: About the share by which a node errs. It is rounded once for each source in a cell.
        self.rounding = float(np.finfo(dtype).eps * fullest**0.5 * gain)
        with fft.set_workers(torch.get_num_threads()):
            self._multipliers = [layout.multiplier(f).astype(dtype, copy=False) for f in functions]
        self._window = layout.window.pieces.astype(dtype).ravel(), (dtype(0),) * layout.window.width

    def __call__(self, coefficients: ndarray) -> ndarray:
        """From (k, n) to (k, m). The threads share out the tiles, or else the work on each."""
        (of_x, of_z), threads = self._weights, torch.get_num_threads()
        sums = np.zeros((len(coefficients), of_x.shape[1]))
        jobs = list(itertools.product(range(len(coefficients)), self._tiles))
        is_shared = len(jobs) < 4 * threads and self._multipliers[0].size >= _THREADED_FROM

        def add(job: tuple[int, tuple[_Placed, _Placed]]) -> None:
            column, (x, z), tasks = *job, threads if is_shared else 1
            charges = coefficients[column, z.rows] * of_z.take(z.rows, axis=1)
            spectra = [self._transform(self._spread(z, each, tasks), tasks) for each in charges]
            found = []
            for p in range(len(spectra)):
                terms = map(np.multiply, spectra, self._multipliers[p:])
                found.append(self._read(x, self._back(reduce(operator.iadd, terms), tasks), tasks))
            sums[column, x.rows] = np.einsum("pi,pi->i", found, of_x.take(x.rows, axis=1))

        if is_shared:
            for job in jobs:
                add(job)
        else:
            map_threads(add, jobs)
        return sums

    def _spread(self, z: _Placed, charges: ndarray, tasks: int) -> ndarray:
        """Each task owns a slab of the nodes, so the order of the sums is always the same."""
        grid, along = np.zeros(self._layout.shape, self._multipliers[0].dtype), z.places[:, 0]
        width, nodes = self._layout.window.width, along.astype(np.int32)
        middles = nodes[np.arange(1, tasks) * len(nodes) // tasks] + width // 2
        ends = [0, *middles.tolist(), len(grid)]

        def fill(slab: tuple[int, int]) -> None:
            some = slice(*nodes.searchsorted(np.array([slab[0] - width + 1, slab[1]], np.int32)))
            spreading.spread(z.places[some], charges[some], *self._window, _with_3_axes(grid), slab)

        map_threads(fill, itertools.pairwise(ends))
        return grid

    def _transform(self, grid: ndarray, workers: int) -> ndarray:
        """Each axis is padded only for its own transform, which spares those of rows of zeros."""
        *periods, last = self._layout.periods
        spectrum = fft.rfft(grid, last, workers=workers)
        for axis, period in enumerate(periods):
            spectrum = fft.fft(spectrum, period, axis, overwrite_x=True, workers=workers)
        return spectrum

    def _back(self, spectrum: ndarray, workers: int) -> ndarray:
        shape, (*periods, last) = self._layout.shape, self._layout.periods
        for axis in reversed(range(len(periods))):
            spectrum = fft.ifft(spectrum, axis=axis, overwrite_x=True, workers=workers)
            spectrum = spectrum[(slice(None),) * axis + (slice(shape[axis]),)]
        return np.ascontiguousarray(fft.irfft(spectrum, last, workers=workers)[..., : shape[-1]])

    def _read(self, x: _Placed, grid: ndarray, tasks: int) -> ndarray:
        def read(places: ndarray) -> ndarray:
            return spreading.read(places, *self._window, _with_3_axes(grid))

        return np.concatenate(map_threads(read, np.array_split(x.places, tasks)))


def _with_3_axes(grid: ndarray) -> ndarray:
    return grid.reshape(len(grid), -1, grid.shape[-1])


def _tiles(
    layout: Layout, corner: ndarray, x: ndarray, z: ndarray
) -> list[tuple[_Placed, _Placed]]:
    """The targets and the sources of each tile that has both."""
    if not layout.is_cut.any():
        sources = _Placed.of(z - corner, np.arange(len(z)), layout)
        return [(sources if x is z else _Placed.of(x - corner, np.arange(len(x)), layout), sources)]
    z_groups, tiles = _groups(layout, z - corner), []
    steps = np.array(list(itertools.product((-1, 0, 1), repeat=x.shape[1])))
    for index, rows in (z_groups if x is z else _groups(layout, x - corner)).items():
        around = map(tuple, (index + steps).tolist())
        nearby = np.concatenate([z_groups.get(other, rows[:0]) for other in around])
        # Measured from a point of the tile, they keep their digits however far off the corner is.
        anchor = np.where(layout.is_cut, x[rows[0]], corner)
        start = corner - anchor + index * layout.sides - layout.halos
        offsets = z.take(nearby, axis=0) - anchor - start
        is_near = ((offsets >= 0) & (offsets <= layout.spans)).all(axis=1)
        if is_near.any():
            targets = _Placed.of(x.take(rows, axis=0) - anchor - start, rows, layout)
            tiles.append((targets, _Placed.of(offsets[is_near], nearby[is_near], layout)))
    return tiles


def _groups(layout: Layout, points: ndarray) -> dict[tuple[int, ...], ndarray]:
    """The rows in each tile that has any."""
    indices = layout.tile_of(points)
    order = np.lexsort(indices.T)
    starts = 1 + np.flatnonzero(np.diff(indices.take(order, axis=0), axis=0).any(axis=1))
    return {tuple(indices[rows[0]].tolist()): rows for rows in np.split(order, starts)}
