"""A radial kernel on the unit sphere, as a polynomial in x·z and a correction for close pairs.

On the sphere r² = 2 − 2x·z, so a kernel is a function of x·z, and smooth but for its kink at r = 0.
Beyond a radius R, a polynomial of degree L therefore meets it to about e^(−LR). Within R, what that
polynomial misses is smooth in r, and a second polynomial takes it.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from numpy.polynomial.chebyshev import chebpts1, chebpts2
from numpy.polynomial.legendre import legval, legvander

from spikecli.core.hardware import serial_if
from spikecli.kernels.structure import Profile, peak_of, probe


class Precision(NamedTuple):
    """What an expansion takes to reach the rounding of `dtype`."""

    dtype: type[np.floating]
    degree_times_radius: float
    near_terms: int
    rings: int
    tolerance: float

    def degree(self, radius: float) -> int:
        return math.ceil(self.degree_times_radius / radius)


SINGLE = Precision(np.float32, 11, near_terms=12, rings=8, tolerance=1e-6)
DOUBLE = Precision(np.float64, 27, near_terms=26, rings=16, tolerance=1e-13)


class Expansion(NamedTuple):
    """k(x, z)/peak = Σ legendre[l]·P_l(x·z) + [r < radius]·near(2r/radius − 1), ± `error`.

    `near` holds a polynomial's coefficients, highest first. Within each of `bands` equal ranges of
    the polar angle, the Legendre sum may be interpolated from `precision.rings` angles.
    """

    radius: float
    legendre: ndarray
    near: ndarray
    bands: int
    error: float
    precision: Precision
    peak: float


def expand(kernel: Profile, radius: float, precision: Precision) -> Expansion | None:
    """Interpolate at Chebyshev's nodes. None if that misses the tolerance at any distance."""
    degree, peak = precision.degree(radius), peak_of(kernel)
    if not 0 < peak < math.inf:
        return None

    def profile(r: ndarray) -> ndarray:
        return probe(kernel, torch.from_numpy(r)).numpy() / peak

    def far(nodes: ndarray) -> ndarray:
        return np.sqrt(radius**2 + (4 - radius**2) * (1 - nodes) / 2)

    def missed(r: ndarray) -> ndarray:
        return profile(r) - legval(1 - r**2 / 2, legendre)

    r = far(chebpts1(degree + 1))
    legendre = _solve(legvander(1 - r**2 / 2, degree), profile(r))
    nodes = chebpts1(precision.near_terms)
    near = _solve(np.vander(nodes), missed(radius * (1 + nodes) / 2))

    # The error peaks between the nodes and at the ends, and these points include both.
    nodes = chebpts2(4 * (degree + 1) + 1)
    errors = missed(np.r_[radius * (1 + nodes) / 2, far(nodes)])
    errors[: len(nodes)] -= np.polyval(near, nodes)
    error = float(np.abs(errors).max())
    if not error <= precision.tolerance:
        return None
    return Expansion(radius, legendre, near, _bands(legendre, precision), error, precision, peak)


def _bands(legendre: ndarray, precision: Precision) -> int:
    """Enough bands for the interpolation in the polar angle to err by less than a rounding.

    P_l(x·z) is a trigonometric polynomial of degree l in that angle, and at most 1. By Bernstein's
    inequality, p Chebyshev nodes in a band of width Δ miss it by 2(lΔ/4)^p/p! at most.
    """
    p, rounding = precision.rings, float(np.finfo(precision.dtype).eps)
    moment = np.abs(legendre) @ np.arange(len(legendre), dtype=float) ** p
    return max(1, math.ceil(math.pi / 4 * (8 * moment / (math.factorial(p) * rounding)) ** (1 / p)))


def _solve(matrix: ndarray, values: ndarray) -> ndarray:
    """The matrix is ill-conditioned, but only the fit matters, and elimination keeps that close."""
    with serial_if(True):
        solution, _ = torch.linalg.solve_ex(torch.from_numpy(matrix), torch.from_numpy(values))
    return solution.numpy()
