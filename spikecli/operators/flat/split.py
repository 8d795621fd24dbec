"""A radial kernel as a smooth part that a grid can hold, and a correction within a radius.

The smooth part is the kernel itself beyond the radius. Within it, it is the sum of cosines that
continues the kernel with the least aliasing. A radial function is band-limited in any dimension if
its profile is, so one split serves 2 and 3 coordinates.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from numpy.polynomial.chebyshev import Chebyshev, chebpts2

from spikecli.kernels.structure import Profile, probe
from spikecli.operators.flat.window import Window
from spikecli.operators.near.correction import Correction, fit_correction, shortened

# The cosines meet the kernel out to this many radii, and their aliasing counts this many times.
_FITTED_RADII, _ALIASING_WEIGHT = 2.5, 10


class Precision(NamedTuple):
    """What it takes to meet a kernel to `tolerance` of its peak.

    Args:
        dtype: the precision of the grid.
        window: how a point acts on the grid.
        cells: the radius, in cells of the grid.
        near_terms: the number of terms of the correction's polynomial.
        tolerance: the most that one level may err by.
    """

    dtype: type[np.floating]
    window: Window
    cells: int
    near_terms: int
    tolerance: float


SINGLE = Precision(np.float32, Window(8), 4, 12, 1e-6)
MEDIUM = Precision(np.float64, Window(12), 7, 18, 3e-10)
DOUBLE = Precision(np.float64, Window(16), 11, 26, 1e-13)


class Split(NamedTuple):
    """`profile` = `smooth` + `correction`, for a profile whose peak is 1.

    `inner` is the smooth part within the radius, as a function of (r/radius)².
    """

    profile: Profile
    radius: float
    inner: Chebyshev
    correction: Correction

    def smooth(self, r: ndarray) -> ndarray:
        values, is_close = _values(self.profile, r), r < self.radius
        values[is_close] = self.inner((r[is_close] / self.radius) ** 2)
        return values

    @property
    def slope(self) -> float:
        """About the profile's steepest slope, which turns a point's rounding into an error."""
        r = self.radius * np.linspace(0, _FITTED_RADII, 64)
        return float(np.abs(np.diff(_values(self.profile, r))).max() / r[1])


def split(profile: Profile, radius: float, precision: Precision) -> Split | None:
    """The split at this radius. None if the kernel is too steep there, or its correction misses."""
    cells, tolerance = precision.cells, precision.tolerance
    frequencies = np.linspace(0, math.pi, int(1.3 * _FITTED_RADII * cells) + 8)
    shares = 1 + (_FITTED_RADII - 1) * (1 + chebpts2(3 * len(frequencies))) / 2
    values = _values(profile, radius * shares)
    if not np.isfinite(values).all():
        return None
    waves = np.cos(cells * shares[:, None] * frequencies)
    penalties = np.diag(_ALIASING_WEIGHT * precision.window.aliasing(frequencies))
    q, r = np.linalg.qr(np.vstack([waves, penalties]))
    amplitudes = np.linalg.solve(r, values @ q[: len(values)])
    if not np.abs(waves @ amplitudes - values).max() <= tolerance:
        return None
    inner = shortened(
        lambda s: np.cos(cells * np.sqrt(s)[:, None] * frequencies) @ amplitudes,
        precision.near_terms,
    )
    correction = fit_correction(
        lambda share: _values(profile, radius * share), inner, precision.near_terms, tolerance
    )
    return Split(profile, radius, inner, correction) if correction.error <= tolerance else None


def _values(profile: Profile, r: ndarray) -> ndarray:
    return probe(profile, torch.from_numpy(r)).numpy()
