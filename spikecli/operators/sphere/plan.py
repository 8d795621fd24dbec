"""What a product by harmonics would cost, and at which radius it is quickest."""

from functools import partial
from typing import NamedTuple

import numpy as np

from spikecli.kernels import Kernel
from spikecli.kernels.structure import radial_profile
from spikecli.operators.base import Offer, Operator, Request
from spikecli.operators.rates import SINGLE_SHARE, STARTUP
from spikecli.operators.sparse import reach_for
from spikecli.operators.sphere.expansion import DOUBLE, SINGLE, Expansion, Precision, expand


class _Rates(NamedTuple):
    """Nominal times, where one pair of a fused product in the same precision takes 1."""

    close_pair: float
    point_and_degree: float
    degree_cubed: float


_RATES = {np.float32: _Rates(2.4, 2.5, 5.0), np.float64: _Rates(1.6, 1.6, 2.0)}
_SETUP_COST, _POINT_COST = 2e7, 100
# A further column of coefficients adds this share of a close pair's time.
_FURTHER_COLUMN = 0.1
LARGEST_LEAF = 48
_RADII = 0.7 * 2 ** (-np.arange(18) / 4)


def offer(term: Kernel, request: Request) -> Offer | None:
    x, z, setup = request.x, request.z, STARTUP["cpu"] + _SETUP_COST
    profile, precision = radial_profile(term), SINGLE if request.single else DOUBLE
    if profile is None or not request.columns or not request.accuracy:
        return None
    if request.device.type != "cpu" or request.coordinates not in (2, 3):
        return None
    if request.products * request.pairs < _SETUP_COST or not request.is_plain:
        return None
    if not (x.is_on_sphere and z.is_on_sphere):
        return None
    costs = _costs(request, precision)
    # A narrow kernel may fall too steeply across the quickest radius, and not across a smaller one.
    affordable = [i for i in range(costs.argmin(), len(_RADII), 2) if costs[i] < request.pairs]
    reach = reach_for(term, profile, request)
    # Trying a radius takes milliseconds, and a spike that ends within it is far too steep.
    for index in (i for i in affordable if _RADII[i] < reach):
        key = ("expansion", term, index, precision)
        if expansion := z.derived(key, partial(expand, profile, _RADII[index], precision)):
            build = partial(_build, term, request, expansion)
            return Offer("harmonics", setup, float(costs[index]), build)
    return None


def _build(term: Kernel, request: Request, expansion: Expansion) -> Operator:
    from spikecli.operators.sphere.product import Harmonics  # It imports numba.

    return Harmonics(term, request, expansion)


def _costs(request: Request, precision: Precision) -> np.ndarray:
    """The nominal time of one product at each of the radii."""
    m, n, rates = len(request.x), len(request.z), _RATES[precision.dtype]
    gaps = request.sampled_distances.numpy()
    close = np.sort(gaps[(gaps > 0) & (gaps < _RADII[0])])
    neighbours = n * close.searchsorted(_RADII) / len(gaps)
    # A whole leaf of x shares the neighbours of its points.
    visited = (np.sqrt(neighbours) + np.sqrt(LARGEST_LEAF * n / m)) ** 2
    degrees = np.array([precision.degree(radius) for radius in _RADII])
    near = rates.close_pair * visited * request.pairs / n
    far = rates.point_and_degree * (m + n) * degrees + rates.degree_cubed * degrees**3
    near *= 1 + _FURTHER_COLUMN * (request.columns - 1)
    time = near + request.columns * far + _POINT_COST * (m + n)
    return time * (SINGLE_SHARE if request.single else 1)
