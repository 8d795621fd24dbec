"""Whether a term can be summed by multipoles, and what that would cost."""

import math
from dataclasses import replace
from functools import cache, partial

import numpy as np

from spikecli.core.hardware import serial_if
from spikecli.kernels import Kernel
from spikecli.kernels.structure import radial_profile, sphere_profile
from spikecli.operators import sparse
from spikecli.operators.base import Offer, Operator, Request
from spikecli.operators.fused.formulas import formula_for
from spikecli.operators.line.tree import Sorted, Tree, series_for
from spikecli.operators.near.plan import is_worth_planning
from spikecli.operators.rates import STARTUP

# Nominal times: to find all the series; to place a point, and in each product to expand it; to
# apply one series; and for a near pair's value, and each column that it is multiplied by.
_SETUP, _PLACING, _POINT, _SERIES, _VALUE, _COLUMN = 2e7, 100.0, 30.0, 150.0, 1.0, 0.1
# Two intervals with so many pairs of Laplace values take about as long as their halves would.
_MOST_NEAR = 1200
_SHORTER_REACHES = 8.0 ** -np.arange(1, 4)


def is_on_line(request: Request) -> bool:
    """Whether the points have one coordinate, or lie on the unit circle."""
    is_circle = request.coordinates == 2 and request.x.is_on_sphere and request.z.is_on_sphere
    return request.coordinates == 1 or is_circle


def offer(term: Kernel, request: Request) -> Offer | None:
    x, z, is_circle = request.x, request.z, request.coordinates == 2
    if not is_worth_planning(request) or not is_on_line(request):
        return None
    profile = sphere_profile(term) if is_circle else radial_profile(term)
    if profile is None or sparse.offer(term, request):
        return None
    if not 1e-100 < (extent := sparse.rounded_extent(request)) < 1e100:
        return None
    # A profile that no table meets everywhere, such as one with waves, needs one for near pairs.
    for reach in (math.inf, *(extent * _SHORTER_REACHES).tolist()):
        if formula := formula_for(term, replace(request, single=False), reach):
            break
    else:
        return None
    series = z.derived(("series", term), lambda: cache(partial(series_for, profile, is_circle)))
    sides = Sorted.of(x), Sorted.of(z)
    grow = partial(Tree.build, sides, is_circle, series, _MOST_NEAR / formula.cost, reach)
    with serial_if(True):
        tree = z.derived(("intervals", term), grow) if request.is_symmetric else grow()
    if tree is None:
        return None

    def build() -> Operator:
        from spikecli.operators.line.product import Multipoles  # It imports numba.

        return Multipoles(formula, request, sides, tree)

    points, pairs = len(x) + len(z), float(np.diff(tree.near).prod(axis=1).sum())
    far = sum(len(targets) for level in tree.levels for _, targets, _ in level.far)
    time = request.columns * (_POINT * points + _SERIES * far + _COLUMN * pairs)
    time += _VALUE * formula.cost * pairs
    return Offer("multipoles", STARTUP["cpu"] + _SETUP + _PLACING * points, time, build)
