"""A kernel on the unit sphere, as a polynomial in x·z and corrections near its two ends.

A kernel of the angle is a function of x·z, and smooth but for its kink at z = x. The ReLU kernels
have a second one at z = −x. Beyond a distance R from the kinks, a polynomial of degree L therefore
meets it to about e^(−LR). Within R, a `Correction` takes what that polynomial misses.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from numpy.polynomial.chebyshev import chebpts1, chebpts2
from numpy.polynomial.legendre import legval, legvander

from spikecli.core.hardware import serial_if
from spikecli.kernels.structure import Profile, peak_of, probe
from spikecli.operators.near.correction import Correction, fit_correction


class Precision(NamedTuple):
    """What an expansion takes to reach the rounding of `dtype`."""

    dtype: type[np.floating]
    degree_times_radius: float
    near_terms: int
    rings: int
    tolerance: float

    def degree(self, radius: float) -> int:
        return math.ceil(self.degree_times_radius / radius)


SINGLE = Precision(np.float32, 11, 12, 12, 1e-6)
DOUBLE = Precision(np.float64, 27, 26, 24, 1e-13)


class Expansion(NamedTuple):
    """k(x, z)/peak = Σ legendre[l]·P_l(x·z) + the `corrections` within `radius`, ± `error`.

    Across an angle of π/`bands`, the Legendre sum may be interpolated from `precision.rings` nodes.
    """

    radius: float
    legendre: ndarray
    corrections: tuple[Correction, ...]
    bands: int
    error: float
    precision: Precision
    peak: float


def expand(kernel: Profile, radius: float, precision: Precision) -> Expansion | None:
    """Interpolate a profile of the angle. None if that misses the tolerance at any angle."""
    peak = peak_of(kernel)
    if not 0 < peak < math.inf:
        return None

    def profile(angle: ndarray) -> ndarray:
        return probe(kernel, torch.from_numpy(angle)).numpy() / peak

    with serial_if(True):
        for signs in ((1,), (1, -1)):
            legendre, error = _series(profile, radius, -1 in signs, precision.degree(radius))
            if error <= precision.tolerance:
                break
        else:
            return None
        corrections = tuple(_correction(profile, legendre, s, radius, precision) for s in signs)
    error = float(np.max([error, *(correction.error for correction in corrections)]))
    if not error <= precision.tolerance:
        return None
    bands = _bands(legendre, precision)
    return Expansion(radius, legendre, corrections, bands, error, precision, peak)


def _series(
    profile: Callable[[ndarray], ndarray], radius: float, spares_antipode: bool, degree: int
) -> tuple[ndarray, float]:
    """The Legendre coefficients that meet the profile beyond the radius, and their error there."""
    gap = radius**2 / 2
    span = 2 - gap * (1 + spares_antipode)

    def cosines(nodes: ndarray) -> ndarray:
        return (1 - gap - span * (1 - nodes) / 2).clip(min=-1)

    t = cosines(chebpts1(degree + 1))
    legendre = _solve(legvander(t, degree), profile(np.arccos(t)))
    t = cosines(_checks(degree))
    return legendre, float(np.abs(profile(np.arccos(t)) - legval(t, legendre)).max())


def _correction(
    profile: Callable[[ndarray], ndarray],
    legendre: ndarray,
    sign: int,
    radius: float,
    precision: Precision,
) -> Correction:
    """What the series misses where x is close to sign·z."""

    def exact(share: ndarray) -> ndarray:
        angle = 2 * np.arcsin(radius * share / 2)
        return profile(angle if sign > 0 else math.pi - angle)

    def series(square: ndarray) -> ndarray:
        return legval(sign * (1 - radius**2 * square / 2), legendre)

    correction = fit_correction(exact, series, precision.near_terms, precision.tolerance)
    return correction._replace(sign=sign)


def _checks(degree: int) -> ndarray:
    """An interpolant's error peaks between its nodes and at the ends, and these include both."""
    return chebpts2(4 * (degree + 1) + 1)


def _bands(legendre: ndarray, precision: Precision) -> int:
    """Enough bands for the interpolation in the two points' four angles to err by a rounding.

    P_l(x·z) is a trigonometric polynomial of degree l in each angle, and at most 1. By Bernstein's
    inequality, p Chebyshev nodes in a band of width Δ miss it by 2(lΔ/4)^p/p! at most.
    """
    p, rounding = precision.rings, float(np.finfo(precision.dtype).eps)
    moment = np.abs(legendre) @ np.arange(len(legendre), dtype=float) ** p
    return max(1, math.ceil(math.pi / 4 * (8 * moment / (math.factorial(p) * rounding)) ** (1 / p)))


def _solve(matrix: ndarray, values: ndarray) -> ndarray:
    """The matrix is ill-conditioned, but only the fit matters, and elimination keeps that close."""
    solution, _ = torch.linalg.solve_ex(torch.from_numpy(matrix), torch.from_numpy(values))
    return solution.numpy()
