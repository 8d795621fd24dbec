"""One hidden layer's sums at many points of the circle, without taking each unit at each point.

There a unit's pre-activation is z = ‖w‖·cos(θ − α) + b. So its ReLU is linear on one arc and 0 on
the rest, and its sine is a trigonometric polynomial in θ, to within float32's rounding.
Import this module late.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray
from scipy import fft, ndimage

from spikecli.core.jit import INLINED, compiled

# A quintic spline through this many times the samples that a polynomial needs errs by 1e-8.
_UPSAMPLING = 16


def relu_sums(inner: ndarray, outer: ndarray, x: ndarray) -> ndarray:
    """Σ a·ReLU(w·x + b), as a running sum over the ends of the units' arcs.

    Args:
        inner: the rows w₁, w₂ and b, of shape (3, units).
        outer: a, of shape (k, units).
        x: points of the unit circle, of shape (m, 2).

    Returns:
        The sums, of shape (m, k).
    """
    places = _places(x)
    order = places.argsort()
    starts = places[order].searchsorted(np.linspace(0, 4, len(x) + 1))
    steps = _steps(inner, outer, places[order], starts)
    linear, sums = steps[:-1].cumsum(axis=0), np.empty((len(x), len(outer)))
    sums[order] = np.einsum("mkd,md->mk", linear[..., :2], x[order]) + linear[..., 2]
    return sums


def sine_degree(swing: float) -> float:
    """The degree beyond which sin(swing·cos θ + b) has no Bessel coefficient above 1e-9."""
    return swing + 6 * swing ** (1 / 3) + 4


def resampled(function: Callable[[ndarray], ndarray], degree: float, x: ndarray) -> ndarray:
    """A trigonometric polynomial of this degree at x (m, 2), from about 2·degree of its values.

    `function` takes points (·, 2) of the unit circle, and gives (·, k).
    """
    count = fft.next_fast_len(2 * math.ceil(degree) + 1, real=True)
    angles = np.arange(count) * (math.tau / count)
    samples = function(np.column_stack([np.cos(angles), np.sin(angles)]))
    fine = fft.irfft(fft.rfft(samples.T, norm="forward"), _UPSAMPLING * count, norm="forward")
    places = np.arctan2(x[:, 1], x[:, 0])[None] / math.tau % 1 * fine.shape[1]
    columns = [ndimage.map_coordinates(row, places, order=5, mode="grid-wrap") for row in fine]
    return np.column_stack(columns)


@compiled(**INLINED)
def _place(u: float, v: float) -> float:
    """A number from 0 to 4 that grows with the angle of (u, v), and by 2 in half a turn."""
    share = u / (abs(u) + abs(v))
    return 1 - share if v >= 0 else 3 + share


@compiled()
def _places(x: ndarray) -> ndarray:
    return np.array([_place(x[i, 0], x[i, 1]) for i in range(len(x))])


@compiled(**INLINED)
def _first_from(place: float, places: ndarray, starts: ndarray) -> int:
    """`searchsorted`, where `starts` has its answers at the ends of equal cells."""
    cell = min(int(place / 4 * len(places)), len(places) - 1)
    low, high = starts[cell], starts[cell + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if places[middle] < place else (low, middle)
    return low


@compiled()
def _steps(inner: ndarray, outer: ndarray, places: ndarray, starts: ndarray) -> ndarray:
    """How Σ a·(w₁, w₂, b) over the active units changes at each sorted place, (m + 1, k, 3)."""
    steps = np.zeros((len(places) + 1, len(outer), 3))
    for unit in range(inner.shape[1]):
        # ReLU(z) = z + ReLU(−z), so no arc need be longer than half a turn.
        sign = -1.0 if inner[2, unit] > 0 else 1.0
        w1, w2, b = sign * inner[0, unit], sign * inner[1, unit], sign * inner[2, unit]
        first, stop, at_zero = 0, 0, (1 - sign) / 2
        square = w1 * w1 + w2 * w2 - b * b
        if 0 < square < math.inf:
            side = math.sqrt(square)
            start = _place(side * w2 - b * w1, -side * w1 - b * w2)
            end = _place(-side * w2 - b * w1, side * w1 - b * w2)
            first, stop = _first_from(start, places, starts), _first_from(end, places, starts)
            at_zero += sign * (start - end > 1)
        for column in range(len(outer)):
            for row in range(3):
                term = outer[column, unit] * inner[row, unit]
                steps[0, column, row] += at_zero * term
                steps[first, column, row] += sign * term
                steps[stop, column, row] -= sign * term
    return steps
