"""Σⱼ cⱼ Σ_l a_l·P_l(x·zⱼ) through spherical harmonics, in time (m + n)·L + L³ for the degree L.

With polar angle θ, longitude φ and Schmidt's Legendre functions S, the addition theorem is

    P_l(x·z) = Σ_(m ≤ l) S_lm(θ)·S_lm(θ′)·cos m(φ − φ′).

S is evaluated on a few rings of latitude alone. Each point spreads its c·e^(imφ) to the rings of
its band, by Lagrange's weights in θ. The rings act on each other, and the points read them back.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray
from numpy.polynomial.chebyshev import chebpts1

from spikecli.core.hardware import map_threads, task_count
from spikecli.core.jit import INLINED, compiled, scratch
from spikecli.core.vector_math import use_widest_vectors
from spikecli.operators.sphere.expansion import Expansion

# Points are taken a block at a time, and each pass over a block serves four rings.
_BLOCK_BYTES, _VECTOR_BYTES = 2048, 64
# A Legendre function that starts below this stays negligible, and would be slow if subnormal.
_LEAST_START = 1e-200
# So near a pole, no order but 0 counts, and the longitude may come out as anything.
_AT_POLE = 1e-30


class Bands(NamedTuple):
    """Points sorted into equal bands of θ.

    `points` (3, n) has the place in the band, from −1 to 1, then cos φ and sin φ. Its column i is
    row `order[i]` of the input. Each of `blocks` (·, 3) is a band and a range of columns within it.
    """

    points: ndarray
    order: ndarray
    blocks: ndarray

    @classmethod
    def build(cls, x: ndarray, count: int, dtype: type[np.floating]) -> Self:
        """From (n, 3)."""
        u, v, t = x.T
        sine = np.sqrt(u * u + v * v).clip(min=_AT_POLE)
        level = np.arctan2(sine, t) * (count / math.pi)
        band = np.minimum(level.astype(np.int16), count - 1)
        order, ends = band.argsort(kind="stable"), np.bincount(band).cumsum().tolist()
        points = np.array([2 * (level - band) - 1, u / sine, v / sine], dtype)
        width = _BLOCK_BYTES // points.itemsize
        blocks = [
            (index, start, min(start + width, end))
            for index, (first, end) in enumerate(zip([0, *ends], ends, strict=False))
            for start in range(first, end, width)
        ]
        return cls(points.take(order, axis=1), order, np.array(blocks))

    def tasks(self) -> list[ndarray]:
        return np.array_split(self.blocks, min(task_count(len(self.order)), len(self.blocks)))


class FarSum:
    """The sum for an expansion's Legendre coefficients, at points x (m, 3) from z (n, 3)."""

    def __init__(self, expansion: Expansion, x: ndarray, z: ndarray) -> None:
        self._legendre = expansion.legendre
        count, dtype = expansion.bands, expansion.precision.dtype
        self._x = Bands.build(x, count, dtype)
        self._z = self._x if z is x else Bands.build(z, count, dtype)
        nodes = chebpts1(expansion.precision.rings)
        self._theta = (np.arange(count)[:, None] + (1 + nodes) / 2) * (math.pi / count)
        scales = 1 / (nodes[:, None] - nodes + np.eye(len(nodes))).prod(axis=1)
        self._lagrange = np.array([nodes, scales], dtype)

    def __call__(self, coefficients: ndarray) -> ndarray:
        """From (k, n) to (k, m)."""
        return np.stack([self._sums(self._fields(self._sources(row))) for row in coefficients])

    def _sources(self, coefficients: ndarray) -> ndarray:
        """The rings' Σ c·e^(imφ), as (bands, orders, real and imaginary, rings)."""
        z, orders, (bands, rings) = self._z, len(self._legendre), self._theta.shape
        weights, tasks = coefficients[z.order].astype(z.points.dtype), z.tasks()
        shares = map_threads(lambda b: _spread(self._lagrange, z.points, b, weights, orders), tasks)
        sources = np.zeros((bands, orders, 2, rings))
        for blocks, share in zip(tasks, shares, strict=True):
            sources[blocks[0, 0] : blocks[-1, 0] + 1] += share
        return sources

    def _fields(self, sources: ndarray) -> ndarray:
        """The Fourier coefficients of the sum along each ring, in the shape of `sources`."""
        fields = np.empty(sources.shape, self._lagrange.dtype)
        tasks = task_count(sources.size // 16)
        arguments = (self._legendre, self._theta.ravel(), sources, fields)
        map_threads(lambda first: _couple(*arguments, first, tasks), range(tasks))
        return fields

    def _sums(self, fields: ndarray) -> ndarray:
        x, sums = self._x, np.empty(len(self._x.order))
        pieces = map_threads(lambda b: _read(self._lagrange, x.points, b, fields), x.tasks())
        sums[x.order] = np.concatenate(pieces)
        return sums


@compiled(**INLINED)
def _load(lagrange: ndarray, points: ndarray, start: int, stop: int, work: ndarray) -> int:
    """Put cos φ, sin φ, two rows of zeros and each ring's weight into `work`. Gives their width."""
    use_widest_vectors()
    lanes, rings = _VECTOR_BYTES // work.itemsize, lagrange.shape[1]
    width = -((start - stop) // lanes) * lanes
    place, running = work[2], work[3]
    for j in range(width):
        i = min(start + j, stop - 1)
        work[0, j], work[1, j], place[j], running[j] = points[1, i], points[2, i], points[0, i], 1
    # A weight is the product over the nodes before its own, times that over the nodes after it.
    for ring in range(rings):
        row, node, scale = work[4 + ring], lagrange[0, ring], lagrange[1, ring]
        for j in range(width):
            row[j], running[j] = scale * running[j], running[j] * (place[j] - node)
    running[:] = 1
    for ring in range(rings - 1, -1, -1):
        row, node = work[4 + ring], lagrange[0, ring]
        for j in range(width):
            row[j], running[j] = row[j] * running[j], running[j] * (place[j] - node)
    work[2:4] = 0
    return width


@compiled(**INLINED)
def _turn(work: ndarray, width: int) -> None:
    """Multiply the complex numbers in work[2:4] by e^(iφ)."""
    use_widest_vectors()
    cosine, sine, re, im = work[0], work[1], work[2], work[3]
    for j in range(width):
        re[j], im[j] = re[j] * cosine[j] - im[j] * sine[j], re[j] * sine[j] + im[j] * cosine[j]


@compiled(fastmath={"contract", "reassoc"})
def _spread(
    lagrange: ndarray, points: ndarray, blocks: ndarray, weights: ndarray, orders: int
) -> ndarray:
    """The sources in the bands from the first block's to the last one's."""
    use_widest_vectors()
    rings, zero = lagrange.shape[1], points.dtype.type(0)
    sources = np.zeros((blocks[-1, 0] - blocks[0, 0] + 1, orders, 2, rings))
    work = scratch(4 + rings, _BLOCK_BYTES // points.itemsize, points)
    re, im = work[2], work[3]
    for block in range(len(blocks)):
        band, start, stop = blocks[block, 0] - blocks[0, 0], blocks[block, 1], blocks[block, 2]
        width = _load(lagrange, points, start, stop, work)
        for j in range(stop - start):
            re[j] = weights[start + j]
        for m in range(orders):
            for k in range(0, rings, 4):
                w0, w1, w2, w3 = work[k + 4], work[k + 5], work[k + 6], work[k + 7]
                r0 = r1 = r2 = r3 = i0 = i1 = i2 = i3 = zero
                for j in range(width):
                    r0, i0 = r0 + w0[j] * re[j], i0 + w0[j] * im[j]
                    r1, i1 = r1 + w1[j] * re[j], i1 + w1[j] * im[j]
                    r2, i2 = r2 + w2[j] * re[j], i2 + w2[j] * im[j]
                    r3, i3 = r3 + w3[j] * re[j], i3 + w3[j] * im[j]
                for step, (r, i) in enumerate(((r0, i0), (r1, i1), (r2, i2), (r3, i3))):
                    sources[band, m, 0, k + step] += r
                    sources[band, m, 1, k + step] += i
            _turn(work, width)
    return sources


@compiled(fastmath={"contract"})
def _read(lagrange: ndarray, points: ndarray, blocks: ndarray, fields: ndarray) -> ndarray:
    """Re Σ_m conj(field_m)·e^(imφ) at the blocks' points, by Horner's rule."""
    use_widest_vectors()
    rings, sums = lagrange.shape[1], np.empty(blocks[-1, 2] - blocks[0, 1])
    work = scratch(4 + rings, _BLOCK_BYTES // points.itemsize, points)
    re, im = work[2], work[3]
    for block in range(len(blocks)):
        band, start, stop = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        width = _load(lagrange, points, start, stop, work)
        for m in range(fields.shape[1] - 1, -1, -1):
            _turn(work, width)
            for k in range(0, rings, 4):
                w0, w1, w2, w3 = work[k + 4], work[k + 5], work[k + 6], work[k + 7]
                r, i = fields[band, m, 0, k:], fields[band, m, 1, k:]
                r0, r1, r2, r3, i0, i1, i2, i3 = r[0], r[1], r[2], r[3], i[0], i[1], i[2], i[3]
                for j in range(width):
                    a, b, c, d = w0[j], w1[j], w2[j], w3[j]
                    re[j] = re[j] + r0 * a + r1 * b + r2 * c + r3 * d
                    im[j] = im[j] - i0 * a - i1 * b - i2 * c - i3 * d
        for j in range(stop - start):
            sums[start - blocks[0, 1] + j] = re[j]
    return sums


@compiled(fastmath={"contract", "reassoc"})
def _couple(
    legendre: ndarray, theta: ndarray, sources: ndarray, fields: ndarray, first: int, step: int
) -> None:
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
            source_re[j], source_im[j] = sources[j // rings, m, :, j % rings]
            last[j], now[j], field_re[j], field_im[j] = 0, diagonal[j], 0, 0
        for l in range(m, len(legendre)):  # noqa: E741
            re = im = 0.0
            for j in range(len(theta)):
                re, im = re + now[j] * source_re[j], im + now[j] * source_im[j]
            _raise_degree(l, m, legendre[l] * re, legendre[l] * im, work)
        for j in range(len(theta)):
            fields[j // rings, m, 0, j % rings] = field_re[j]
            fields[j // rings, m, 1, j % rings] = field_im[j]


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
