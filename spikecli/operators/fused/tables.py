"""Any profile as a table of polynomials, which compiled code reads as quickly as a formula.

The variable is s in [0, 1], a scaled squared distance. Each octave of s is cut into 128 equal
pieces, so the leading bits of a float64 name its piece, and the other bits give its place t in
[−½, ½] within it. The pieces shrink towards 0, which resolves a kink or a thin spike there.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from numpy.polynomial.chebyshev import chebpts1, chebpts2

from spikecli.core.hardware import serial_if
from spikecli.kernels.structure import NEGLIGIBLE, Profile, probe

PIECE_BITS = 7
PLACE_BITS = 52 - PIECE_BITS
#: The leading bits of 1.0. The piece of s is this, less the leading bits of s.
ONE = 1023 << PIECE_BITS
#: The degree of the polynomials, and the share of the peak that they may miss by.
DOUBLE, SINGLE = (5, 1e-13), (2, 1e-6)
_MOST_OCTAVES, _SPARE_OCTAVES = 1000, 16


class Table(NamedTuple):
    """`coefficients` (pieces, degree + 1), highest first, from s ≥ 1 down to s = 0.

    A value is good to the tolerance as a share of its own piece's largest, or else to `floor`.
    `error` is the most that any value misses by.
    """

    coefficients: ndarray
    floor: float
    error: float


def tabulate(function: Profile, peak: float, degree: int, tolerance: float) -> Table | None:
    """Interpolate a function of s at Chebyshev's nodes. None if that misses it in any piece."""

    def at(s: ndarray) -> ndarray:
        with serial_if(True):
            return probe(function, torch.from_numpy(s.ravel())).numpy().reshape(s.shape)

    probes = at(np.r_[0.5 ** np.arange(_MOST_OCTAVES - _SPARE_OCTAVES), 0])
    is_moving = ~(np.abs(probes - probes[-1]) <= tolerance / 4 * peak)
    if is_moving[-2] or not 0 < peak < np.inf:
        return None
    octaves = np.flatnonzero(is_moving).max(initial=0) + _SPARE_OCTAVES
    ends = ((ONE - np.arange(1 + (octaves << PIECE_BITS))) << PLACE_BITS).view(np.float64)
    middles, widths = (ends[:-1] + ends[1:]) / 2, ends[:-1] - ends[1:]

    nodes = chebpts1(degree + 1) / 2
    values = at(middles + nodes[:, None] * widths)
    # Without its constant, a piece is so small that the solve's rounding does not count.
    coefficients = np.linalg.inv(np.vander(nodes)) @ (values - values[degree // 2])
    coefficients[-1] += values[degree // 2]

    # The error of an interpolant peaks between its nodes and at the ends.
    checks = chebpts2(degree + 2) / 2
    expected = at(middles + checks[:, None] * widths)
    errors = np.abs(np.vander(checks, degree + 1) @ coefficients - expected).max(axis=0)
    if not errors.max() <= tolerance * peak:
        return None
    floor = errors[errors > tolerance * np.abs(expected).max(axis=0)].max(initial=0)
    if abs(probes[0]) <= NEGLIGIBLE * peak:  # The table ends where the profile is negligible.
        probes[0], floor = 0, max(floor, NEGLIGIBLE * peak)
    first, last = np.pad(probes[[0, -1], None], ((0, 0), (degree, 0)))
    error = max(errors.max(), abs(values[0, -1] - probes[-1]))
    return Table(np.vstack([first, coefficients.T, last]), float(floor), float(error))
