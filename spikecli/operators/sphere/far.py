"""Σⱼ cⱼ Σ_l a_l·P_l(x·zⱼ) through spherical harmonics, in time m + n + L³ for the degree L.

With polar angle θ, longitude φ and Schmidt's Legendre functions S, the addition theorem is

    P_l(x·z) = Σ_(m ≤ l) S_lm(θ)·S_lm(θ′)·cos m(φ − φ′).

The sphere is cut into bands of θ and sectors of φ, and each such patch has a grid of Chebyshev's
nodes. A point spreads its c to the nodes of its patch, by Lagrange's weights. A Fourier transform
gives each ring of nodes its Σ c·e^(imφ). The rings act on each other, and points read them back.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray
from numpy.polynomial.chebyshev import chebpts1
from scipy import fft

from spikecli.core.hardware import map_threads, task_count
from spikecli.core.jit import INLINED, compiled, scratch
from spikecli.core.vector_math import use_widest_vectors
from spikecli.geometry.tiles import slices
from spikecli.operators.sphere.expansion import Expansion

# A Legendre function that starts below this would be slow if subnormal. It stays negligible up to
# the degree `plan.LARGEST_DEGREE`.
_LEAST_START = 1e-280
# A task takes as many bands as have this many nodes, which stay in the cache.
_NODES_AT_ONCE = 2**15
# BLAS multiplies the weights of so few points on the calling thread.
_POINTS_AT_ONCE = 96


class Patches(NamedTuple):
    """Points sorted by band and sector. Patch p = band·sectors + sector starts at `starts[p]`.

    `places` (2, n) has the place within the patch, from −1 to 1, in θ and in φ. Its column i is row
    `order[i]` of the input.
    """

    places: ndarray
    order: ndarray
    starts: ndarray

    @classmethod
    def build(cls, x: ndarray, bands: int, sectors: int) -> Self:
        """From (n, 3)."""
        u, v, t = x.T
        level = np.arctan2(np.sqrt(u * u + v * v), t) * (bands / math.pi)
        around = np.arctan2(v, u) * (sectors / math.tau)
        band, sector = np.minimum(np.floor(level), bands - 1), np.floor(around)
        patch = (band * sectors + sector % sectors).astype(np.int32)
        order, counts = patch.argsort(), np.bincount(patch, minlength=bands * sectors)
        places = np.array([(level - band)[order], (around - sector)[order]])
        return cls(2 * places - 1, order, np.r_[0, counts.cumsum()])


class FarSum:
    """The sum for an expansion's Legendre coefficients, at points x (m, 3) from z (n, 3)."""

    def __init__(self, expansion: Expansion, x: ndarray, z: ndarray) -> None:
        self._legendre, count = expansion.legendre, expansion.bands
        sectors = fft.next_fast_len(2 * count)
        self._x = Patches.build(x, count, sectors)
        self._z = self._x if z is x else Patches.build(z, count, sectors)
        self._bands = np.flatnonzero(np.diff((self._x.starts + self._z.starts)[::sectors]))
        nodes = chebpts1(expansion.precision.rings)
        self._theta = (self._bands[:, None] + (1 + nodes) / 2) * (math.pi / count)
        scales = 1 / (nodes[:, None] - nodes + np.eye(len(nodes))).prod(axis=1)
        self._lagrange = np.array([nodes, scales])
        # The orders m and ±m + sectors share a frequency of the real transform over the sectors.
        # Within a sector they turn differently. An order may stand for its negative throughout.
        m = np.arange(len(self._legendre))
        laps, is_negative = m // sectors, 2 * (m % sectors) > sectors
        signed = np.where(is_negative, -m, m)
        self._sectors, self._slots = sectors, np.array([signed % sectors, 2 * laps + is_negative])
        self._turns = np.zeros((sectors // 2 + 1, self._slots[1].max() + 1, len(nodes)), complex)
        self._turns[*self._slots] = np.exp(-1j * math.pi / sectors * np.outer(signed, 1 + nodes))
        # The inverse transform counts each frequency twice, but for the real ones.
        shares = np.where(2 * np.arange(len(self._turns)) % sectors, 0.5, 1)
        self._returns = shares[:, None, None] * self._turns.conj().swapaxes(1, 2).copy()
        self._tasks = slices(len(self._bands), max(1, _NODES_AT_ONCE // sectors // len(nodes) ** 2))

    def __call__(self, coefficients: ndarray) -> ndarray:
        """From (k, n) to (k, m)."""
        return np.stack([self._sums(self._fields(self._sources(row))) for row in coefficients])

    def _sources(self, coefficients: ndarray) -> ndarray:
        """The rings' Σ c·e^(∓imφ), as (bands, ·, ·, rings) with m at its two `_slots`."""
        sources = np.zeros((len(self._bands), *self._turns.shape), complex)
        z, rings, values = self._z, self._theta.shape[1], coefficients[self._z.order]

        def fill(some: slice) -> None:
            grid = np.zeros((some.stop - some.start, self._sectors, rings, rings))
            _interpolate(self._lagrange, z.places, z.starts, self._bands[some], values, grid, True)
            sources[some] = self._turns @ fft.rfft(grid, axis=1)

        map_threads(fill, self._tasks)
        return sources

    def _fields(self, sources: ndarray) -> ndarray:
        """The Fourier coefficients of the sum along each ring, in the shape of `sources`."""
        fields, tasks = np.zeros_like(sources), task_count(sources.size // 8)
        arguments = (self._legendre, self._theta.ravel(), self._slots, sources, fields)
        map_threads(lambda first: _couple(*arguments, first, tasks), range(tasks))
        return fields

    def _sums(self, fields: ndarray) -> ndarray:
        """Re Σ_m field_m·e^(±imφ) at the nodes, and from those at the points."""
        x, values, sums = self._x, np.zeros(len(self._x.order)), np.empty(len(self._x.order))

        def fill(some: slice) -> None:
            grid = fft.irfft(self._returns @ fields[some], self._sectors, axis=1, norm="forward")
            _interpolate(self._lagrange, x.places, x.starts, self._bands[some], values, grid, False)

        map_threads(fill, self._tasks)
        sums[x.order] = values
        return sums


@compiled(fastmath={"contract"})
def _weights(lagrange: ndarray, places: ndarray, memory: ndarray) -> ndarray:
    """Each node's weight at each of the places, as (nodes, places) within `memory`.

    A weight is the product over the nodes before its own, times that over the nodes after it.
    """
    use_widest_vectors()
    rings, count = lagrange.shape[1], len(places)
    weights, running = memory[: rings * count].reshape(rings, count), memory[-count:]
    running[:] = 1
    for ring in range(rings):
        node, scale = lagrange[0, ring], lagrange[1, ring]
        for j in range(count):
            weights[ring, j], running[j] = scale * running[j], running[j] * (places[j] - node)
    running[:] = 1
    for ring in range(rings - 1, -1, -1):
        node = lagrange[0, ring]
        for j in range(count):
            weights[ring, j] *= running[j]
            running[j] *= places[j] - node
    return weights


@compiled(fastmath={"contract"})
def _interpolate(
    lagrange: ndarray, places: ndarray, starts: ndarray, bands: ndarray, values: ndarray,
    grid: ndarray, is_spreading: bool,
) -> None:  # fmt: skip
    """Add `grid` (bands, sectors, nodes in φ, rings) to its points' `values`, or those to it."""
    use_widest_vectors()
    _, sectors, _, rings = grid.shape
    work, share = scratch(3, (rings + 1) * _POINTS_AT_ONCE, grid), np.empty((rings, rings))
    for at, sector in np.ndindex(len(bands), sectors):
        patch, nodes = bands[at] * sectors + sector, grid[at, sector]
        for start in range(starts[patch], starts[patch + 1], _POINTS_AT_ONCE):
            stop = min(start + _POINTS_AT_ONCE, starts[patch + 1])
            chunk = values[start:stop]
            down = _weights(lagrange, places[0, start:stop], work[0])
            along = _weights(lagrange, places[1, start:stop], work[1])
            if is_spreading:
                for node in range(rings):
                    for j in range(len(chunk)):
                        along[node, j] *= chunk[j]
                np.dot(along, down.T, share)
                for node in range(rings):
                    for ring in range(rings):
                        nodes[node, ring] += share[node, ring]
            else:
                lines = np.dot(nodes, down, work[2, : down.size].reshape(down.shape))
                for node in range(rings):
                    for j in range(len(chunk)):
                        chunk[j] += along[node, j] * lines[node, j]


@compiled(fastmath={"contract", "reassoc"})
def _couple(
    legendre: ndarray, theta: ndarray, slots: ndarray, sources: ndarray, fields: ndarray,
    first: int, step: int,
) -> None:  # fmt: skip
    """field(θ) = Σ_l a_l·S_lm(θ) Σ_θ′ S_lm(θ′)·source(θ′), for m = first, first + step, …"""
    use_widest_vectors()
    rings, work = sources.shape[3], scratch(9, len(theta), theta)
    cosine, sine, diagonal, last, now = work[0], work[1], work[2], work[3], work[4]
    source_re, source_im, field_re, field_im = work[5], work[6], work[7], work[8]
    for j in range(len(theta)):
        cosine[j], sine[j], diagonal[j] = math.cos(theta[j]), math.sin(theta[j]), 1
    for m in range(len(legendre)):
        if m:
            growth = math.sqrt(1 - 0.5 / m) if m > 1 else 1.0
            for j in range(len(theta)):
                diagonal[j] = growth * sine[j] * diagonal[j] if diagonal[j] > _LEAST_START else 0
        if m % step != first:
            continue
        for j in range(len(theta)):
            source = sources[j // rings, slots[0, m], slots[1, m], j % rings]
            source_re[j], source_im[j] = source.real, source.imag
            last[j], now[j], field_re[j], field_im[j] = 0, diagonal[j], 0, 0
        for l in range(m, len(legendre)):  # noqa: E741
            re = im = 0.0
            for j in range(len(theta)):
                re, im = re + now[j] * source_re[j], im + now[j] * source_im[j]
            _raise_degree(l, m, legendre[l] * re, legendre[l] * im, work)
        for j in range(len(theta)):
            field = complex(field_re[j], field_im[j])
            fields[j // rings, slots[0, m], slots[1, m], j % rings] = field


@compiled(**INLINED)
def _raise_degree(degree: int, m: int, re: float, im: float, work: ndarray) -> None:
    """Add (re + i·im)·S to the field, and take S one degree further by its recurrence."""
    use_widest_vectors()
    cosine, last, now, field_re, field_im = work[0], work[3], work[4], work[7], work[8]
    root = math.sqrt((degree + 1) ** 2 - m**2)
    ahead, behind = (2 * degree + 1) / root, math.sqrt(degree**2 - m**2) / root
    for j in range(len(now)):
        value = now[j]
        field_re[j], field_im[j] = field_re[j] + re * value, field_im[j] + im * value
        last[j], now[j] = value, ahead * cosine[j] * value - behind * last[j]
