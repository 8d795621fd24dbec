"""The intervals of a multipole sum, and which pairs of them meet by a series or point by point."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy import ndarray
from numpy.polynomial.chebyshev import chebpts2, chebvander

from spikecli.geometry.points import Points
from spikecli.kernels.structure import Profile, peak_of, probe

#: With a kink one interval away, the series converges as 5.8 to the power of minus this.
TERMS = 24
_NODES = chebpts2(TERMS)
_TO_SERIES = np.linalg.inv(chebvander(_NODES, TERMS - 1))
# A series has converged if its last terms are below this share of the kernel's peak.
_TOLERANCE = 1e-15
_EPS = float(np.finfo(float).eps)
# An interval is no shorter than this share of its position, so that its ends are exact.
_LEAST_SHARE = 2.0**-42
# A kernel that needs more series than this on one level oscillates too fast for the method.
_MOST_OFFSETS = 512


class Sorted(NamedTuple):
    """The rising `positions` (n,) of the points in this `order`. A circle's are in turns."""

    order: ndarray
    positions: ndarray

    @classmethod
    def of(cls, points: Points) -> Self:
        def by_angle() -> Any:
            x = points.values.numpy()
            turns = np.arctan2(x[:, 1], x[:, 0]) / math.tau
            return cls(order := turns.argsort(), turns[order])

        is_line = points.values.shape[1] == 1
        return cls(*points.line) if is_line else points.derived(("turns",), by_angle)


class Series(NamedTuple):
    """k = Σ coefficients[a, b]·T_a(s)·T_b(t), at the places s and t in two intervals.

    A sum errs by about the norm of `errors` (terms,) times the source interval's moments.
    """

    coefficients: ndarray
    errors: ndarray


def series_for(profile: Profile, is_circle: bool, width: float, offset: int) -> Series | None:
    """For a target interval `offset` widths beyond the source's. None if it does not converge.

    `profile` is a function of the distance or, on the circle, of the angle.
    """
    gaps = width * np.abs(offset + np.subtract.outer(_NODES, _NODES) / 2)
    if is_circle:
        gaps = math.tau * np.minimum(gaps, 1 - gaps)
    values = probe(profile, torch.from_numpy(gaps.ravel())).numpy().reshape(gaps.shape)
    # Without its constant, a short interval's series is so small that rounding does not count.
    coefficients = _TO_SERIES @ (values - values[0, 0]) @ _TO_SERIES.T
    tail = max(np.abs(coefficients[-2:]).max(), np.abs(coefficients[:, -2:]).max())
    if not tail <= _TOLERANCE * peak_of(profile):
        return None
    coefficients[0, 0] += values[0, 0]
    # These roundings are smooth, and meet the first moments alone. The second is that of the
    # intervals' centres on the circle.
    rounding = _EPS * (2 * np.abs(values).max() + is_circle * np.ptp(values) / (4 * width))
    return Series(coefficients, 2 * tail + rounding * 0.4 ** np.arange(TERMS))


class Level(NamedTuple):
    """B intervals of one `width`.

    Args:
        width: their length.
        lefts: where each begins (B,).
        ranges: where its targets, and its sources, start and stop in their order (B, 2, 2).
        halved: the intervals whose halves make the next level, in turn.
        far: each series, with the target and the source intervals that it joins.
    """

    width: float
    lefts: ndarray
    ranges: ndarray
    halved: ndarray
    far: list[tuple[Series, ndarray, ndarray]]


class Tree(NamedTuple):
    """The `levels`, and the ranges (·, 2, 2) of targets and sources that are `near` each other."""

    levels: list[Level]
    near: ndarray

    @classmethod
    def build(
        cls,
        sides: tuple[Sorted, Sorted],
        is_circle: bool,
        series: Callable[[float, int], Series | None],
        most_near: float,
        reach: float,
    ) -> Self | None:
        """Halve each pair of intervals until it has a series, or is near.

        Near ones have at most `most_near` pairs of points, none of them beyond `reach`.
        """
        low, high = (f(side.positions[i] for side in sides) for f, i in ((min, 0), (max, -1)))
        half = 0.5 if is_circle else math.ldexp(1.0, math.frexp(high - low)[1])
        lefts, width = np.array([-0.5 if is_circle else math.floor(low / half) * half]), 2 * half
        ranges = np.array([[(0, len(side.order)) for side in sides]])
        targets = sources = np.zeros(1, int)
        levels, near, smallest = [], [], 1 if is_circle else _LEAST_SHARE**2 * width
        while len(lefts):
            counts = ranges[..., 1] - ranges[..., 0]
            pairs, gaps = counts[targets, 0] * counts[sources, 1], lefts[targets] - lefts[sources]
            offsets = ((gaps - gaps.round() * is_circle) / width).astype(int)
            is_open, far = pairs > 0, []
            if len(apart := np.unique(offsets[is_open & (np.abs(offsets) > 1)])) > _MOST_OFFSETS:
                return None
            for offset in apart.tolist():
                if found := series(width, offset):
                    is_far = is_open & (offsets == offset)
                    far.append((found, targets[is_far], sources[is_far]))
                    is_open &= ~is_far
            sizes = np.abs(lefts).clip(min=smallest)
            is_last = is_open & (width < _LEAST_SHARE * np.maximum(sizes[targets], sizes[sources]))
            is_within = (np.abs(offsets) + 1) * width * (math.tau if is_circle else 1) <= reach
            if (is_last & ~is_within).any():
                return None
            is_near = is_last | (is_open & is_within & (pairs <= most_near))
            near.append(np.stack([ranges[targets[is_near], 0], ranges[sources[is_near], 1]], 1))
            ends = np.stack([targets, sources])[:, is_open & ~is_near]
            halved, places = np.unique(ends, return_inverse=True)
            levels.append(Level(width, lefts, ranges, halved, far))
            halves = 2 * places.reshape(2, -1, 1) + np.array([[[0, 0, 1, 1]], [[0, 1, 0, 1]]])
            (targets, sources), width = halves.reshape(2, -1), width / 2
            lefts, ranges = _halves(sides, lefts[halved], ranges[halved], width)
        return cls(levels, _joined(np.concatenate(near)))


def _halves(
    sides: tuple[Sorted, Sorted], lefts: ndarray, ranges: ndarray, width: float
) -> tuple[ndarray, ndarray]:
    """The `lefts` and `ranges` of the halves, which have this width."""
    middles = np.stack([side.positions.searchsorted(lefts + width) for side in sides], axis=1)
    halves = ranges.repeat(2, axis=0)
    halves[::2, :, 1] = halves[1::2, :, 0] = middles
    return np.add.outer(lefts, [0, width]).ravel(), halves


def _joined(blocks: ndarray) -> ndarray:
    """Blocks with the same targets, whose sources follow one another, as one."""
    blocks = blocks[np.lexsort((blocks[:, 1, 0], blocks[:, 0, 1], blocks[:, 0, 0]))]
    is_first = np.ones(len(blocks), bool)
    is_first[1:] = (blocks[1:, 0] != blocks[:-1, 0]).any(1) | (
        blocks[1:, 1, 0] != blocks[:-1, 1, 1]
    )
    joined = blocks[is_first]
    joined[:, 1, 1] = blocks[np.roll(is_first, -1), 1, 1]
    return joined
