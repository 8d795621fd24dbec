"""What a product by harmonics would cost, and at which radius it is quickest."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from spikecli.kernels import Kernel
from spikecli.kernels.structure import radial_profile, sphere_profile
from spikecli.operators.base import ALL, Offer, Operator, Request
from spikecli.operators.near.correction import pair_time, visited
from spikecli.operators.rates import STARTUP, effort
from spikecli.operators.sparse import reach_for
from spikecli.operators.sphere.expansion import DOUBLE, SINGLE, Expansion, Precision, expand


class _Rates(NamedTuple):
    """Nominal times of a product's parts."""

    point: float
    degree_squared: float
    degree_cubed: float


_RATES = {np.float32: _Rates(50, 130, 0.75), np.float64: _Rates(100, 450, 1.1)}
# The time to set up, and its part that grows with the square of the degree.
_SETUP_COST, _EXPANDING = 2e7, 100
_LEAST_PAIRS = 50
# The harmonics are float64 in either precision, and take more steps than the close pairs.
_HARMONICS_ROUNDING = 1e-15
# Up to this degree, float64 holds the start of every Legendre function that grows to count.
LARGEST_DEGREE = 1400
_RADII = 0.7 * 2 ** (-np.arange(26) / 4)


def offer(term: Kernel, request: Request) -> Offer | None:
    x, z, setup = request.x, request.z, STARTUP["cpu"] + _SETUP_COST
    profile, precision = sphere_profile(term), SINGLE if request.single else DOUBLE
    if profile is None or not request.columns or not request.accuracy:
        return None
    if request.device.type != "cpu" or request.coordinates != 3:
        return None
    over_pairs = request.pairs * effort(term)
    if request.products * over_pairs < _SETUP_COST or not request.is_plain:
        return None
    if not (x.is_on_sphere and z.is_on_sphere):
        return None
    radial, times = radial_profile(term), _Times(request, precision)
    reach = reach_for(term, radial, request) if radial else math.inf
    costs = times.expanding + request.products * (times.far + times.near(1, is_table=False))
    # A narrow kernel may fall too steeply across the quickest radius, and not across another one.
    for index in sorted(range(costs.argmin() % 2, len(_RADII), 2), key=lambda i: costs[i]):
        # A spike that ends within the radius is left to `sparse`.
        if costs[index] >= request.products * over_pairs or _RADII[index] >= reach:
            continue
        key = ("expansion", term, index, precision)
        if expansion := z.derived(key, partial(expand, profile, _RADII[index], precision)):
            near = sum(times.near(each.sign, each.is_table) for each in expansion.corrections)
            setup += float(times.expanding[index])
            build = partial(harmonic_sum, term, request, expansion)
            return Offer("harmonics", setup, float((times.far + near)[index]), build)
    return None


def harmonic_sum(term: Kernel, request: Request, expansion: Expansion) -> Operator:
    """k(x, z) from an expansion: its harmonics, and then its close pairs."""
    from spikecli.operators.near.product import FastSum  # These import numba.
    from spikecli.operators.near.sums import NearSum, Tree
    from spikecli.operators.sphere.far import FarSum

    dtype, x, z = expansion.precision.dtype, Tree.of(request.x), Tree.of(request.z)
    near = [NearSum(each, expansion.radius, dtype, x, z) for each in expansion.corrections]
    parts: list[Any] = [(ALL, ALL, part) for part in (FarSum(expansion, x.rows, z.rows), *near)]
    error = expansion.error + _HARMONICS_ROUNDING + 4 * float(np.finfo(dtype).eps)
    operator = FastSum(term, request, expansion.peak, parts, error)
    operator.is_single, operator.summation = dtype is np.float32, "harmonics"
    return operator


class _Times:
    """The nominal times of the expansion and of one product's parts, at each of the radii."""

    def __init__(self, request: Request, precision: Precision) -> None:
        self._request, self._dtype = request, precision.dtype
        rates = _RATES[precision.dtype]
        degrees = np.array([precision.degree(radius) for radius in _RADII])
        rings = (rates.degree_squared + rates.degree_cubed * degrees) * degrees**2
        time = request.columns * (rates.point * (len(request.x) + len(request.z)) + rings)
        self.expanding = _EXPANDING * degrees**2
        self.far = np.where(degrees <= LARGEST_DEGREE, time, math.inf)

    def near(self, sign: int, is_table: bool) -> ndarray:
        """For the pairs in which x is close to sign·z."""
        request = self._request
        m, n, gaps = len(request.x), len(request.z), request.sampled_distances.numpy()
        gaps = gaps if sign > 0 else np.sqrt((4 - gaps**2).clip(min=0))
        close = np.sort(gaps[(gaps > 0) & (gaps < _RADII[0])])
        counts = close.searchsorted(_RADII)
        # Where the sample has too few pairs, their number is taken to fall with the area.
        last = max(0, int((counts >= _LEAST_PAIRS).sum()) - 1)
        areas = (_RADII[last:] / _RADII[last]) ** 2
        neighbours = n * np.r_[counts[:last], counts[last] * areas] / len(gaps)
        each = pair_time(request, self._dtype, is_table)
        return each * visited(neighbours, n / m, 2) * request.pairs / n
