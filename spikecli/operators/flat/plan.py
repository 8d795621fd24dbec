"""Whether a term can be summed on grids, to which precision, and what that would cost."""

import math
from functools import partial

from spikecli.core.hardware import serial_if
from spikecli.kernels import Kernel
from spikecli.kernels.structure import peak_of, radial_profile
from spikecli.operators import line, sphere
from spikecli.operators.base import Offer, Operator, Request
from spikecli.operators.flat.chart import Chart
from spikecli.operators.flat.crowding import point_time
from spikecli.operators.flat.levels import Level, Planner, over_all_pairs
from spikecli.operators.flat.split import DOUBLE, MEDIUM, SINGLE, Precision
from spikecli.operators.near.plan import wide_profile
from spikecli.operators.rates import STARTUP, effort
from spikecli.operators.sparse import rounded_extent

# A product on a curve or a surface takes at least so many times as long as spreading its points.
_USUAL_WORK = 5


def offer(term: Kernel, request: Request) -> Offer | None:
    if wide_profile(term, request) is None or line.is_on_line(request):
        return None
    precisions = _precisions(request)
    # On the sphere only uneven points gain from a grid, and planning one takes time.
    harmonics = sphere.offer(term, request)
    most = harmonics.product / 2 if harmonics else math.inf
    each = point_time(request, precisions[0], Chart.of(request))
    if most < _USUAL_WORK * each * (len(request.x) + len(request.z)):
        return None
    while precisions and not (levels := levels_for(term, request, precisions[0])):
        del precisions[0]
    if not precisions or not levels or (time := _time(levels)) > most:
        return None
    setup = STARTUP["cpu"] + sum(level.setup for level in levels)
    build = partial(_build, term, request, precisions[0], levels)
    return Offer("grid", setup, time, build)


def levels_for(term: Kernel, request: Request, precision: Precision) -> list[Level] | None:
    """The levels of a sum of term/peak, or None if the kernel is not smooth enough for any."""
    profile = radial_profile(term)
    assert profile is not None
    peak = peak_of(profile)
    if not (0 < peak < math.inf and 1e-100 < rounded_extent(request) < 1e100):
        return None
    planner = Planner(term, lambda r: profile(r) / peak, request, precision, Chart.of(request))
    with serial_if(True):
        if not request.is_symmetric:
            return planner.levels()
        key = ("levels", term, precision.cells, request.columns, request.products)
        return request.z.derived(key, planner.levels)


def _time(levels: list[Level]) -> float:
    return sum(level.product for level in levels)


def _precisions(request: Request) -> list[Precision]:
    """From the quickest on. What is not checked must have all the digits of its type."""
    if request.single:
        return [SINGLE, MEDIUM]
    return [MEDIUM] if request.accuracy < math.inf else [DOUBLE]


def _build(term: Kernel, request: Request, precision: Precision, levels: list[Level]) -> Operator:
    from spikecli.operators.flat.product import Ewald, Refining  # It imports numba.

    operator = Ewald(term, request, precision, levels)
    if request.single or precision is DOUBLE:
        return operator

    def finer() -> Ewald | None:
        levels = levels_for(term, request, DOUBLE)
        if not levels or _time(levels) > effort(term) * over_all_pairs(request):
            return None
        return Ewald(term, request, DOUBLE, levels)

    return Refining(operator, finer)
