"""A radial kernel that ends at a radius, as the sum over its close pairs and nothing else.

This takes the supports that hold too many pairs for `sparse` to list, with any kink at their end.
"""

import math
from functools import partial

import numpy as np
import torch

from spikecli.kernels import Kernel
from spikecli.kernels.structure import Profile, peak_of, probe, radial_profile
from spikecli.operators import sparse
from spikecli.operators.base import ALL, Offer, Operator, Request
from spikecli.operators.near.correction import fit_correction, pair_time, visited
from spikecli.operators.rates import STARTUP

# Below so many pairs in all products together, planning alone takes too much of their time.
_LEAST_PAIRS = 6e7
# The nominal times to fit the profile, and to put a point into its tree.
_FITTING, _POINT = 2e7, 150.0
_TERMS, _TOLERANCES = 26, (1e-13, 1e-6)


def is_worth_planning(request: Request) -> bool:
    """Whether a request allows a fast sum, and is large enough to look for one."""
    if not request.columns or not request.accuracy or request.device.type != "cpu":
        return False
    return request.products * request.pairs >= _LEAST_PAIRS and request.is_plain


def wide_profile(term: Kernel, request: Request) -> Profile | None:
    """The profile of a radial term, if a tree of the points can serve it and `sparse` cannot."""
    if request.coordinates > 3 or not is_worth_planning(request) or sparse.offer(term, request):
        return None
    return radial_profile(term)


def offer(term: Kernel, request: Request) -> Offer | None:
    profile = wide_profile(term, request)
    if profile is None or not 1e-100 < (reach := sparse.reach_for(term, profile, request)) < 1e100:
        return None
    m, n = len(request.x), len(request.z)
    neighbours = n * (request.sampled_distances.numpy() < reach).mean()
    share = float(visited(neighbours, n / m, request.coordinates)) / n
    time = pair_time(request, np.float64, is_table=True) * share * request.pairs
    setup = STARTUP["cpu"] + _FITTING + _POINT * (m + n)
    return Offer("close pairs", setup, time, partial(_build, term, request, profile, reach))


def _build(term: Kernel, request: Request, profile: Profile, reach: float) -> Operator | None:
    from spikecli.operators.near.product import FastSum  # It imports numba.
    from spikecli.operators.near.sums import NearSum, Tree

    if not 0 < (peak := peak_of(profile)) < math.inf:
        return None

    def exact(share: np.ndarray) -> np.ndarray:
        return probe(profile, torch.from_numpy(reach * share)).numpy() / peak

    # A fractional power at the support's end can be tabulated to float32's digits only.
    for tolerance in _TOLERANCES[: 1 + request.single]:
        fit = partial(fit_correction, exact, np.zeros_like, _TERMS, tolerance)
        correction = request.z.derived(("close pairs", term, reach, tolerance), fit)
        if correction.error <= tolerance:
            pairs = NearSum(correction, reach, np.float64, Tree.of(request.x), Tree.of(request.z))
            operator = FastSum(term, request, peak, [(ALL, ALL, pairs)], correction.error)
            operator.is_single = tolerance > _TOLERANCES[0]
            return operator
    return None
