"""Distances from differences and kernel values in one compiled loop: numba, or Triton on CUDA."""

import math
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

import torch

from spikecli.kernels import Kernel
from spikecli.kernels.structure import Profile, peak_of, probe, radial_profile, zonal_form
from spikecli.operators.base import Offer, Operator, Request, untransformed
from spikecli.operators.fused.base import View
from spikecli.operators.fused.formulas import closed_sum, cost_of, formula_for
from spikecli.operators.rates import FEW_COLUMNS, STARTUP, pays_to_start, rates_for, tile_time
from spikecli.operators.sparse import reach_for, rounded_extent

# With so many coordinates a tile has outgrown the cache, and each takes twice as long.
_CACHED_COORDINATES = {"cpu": 200, "cuda": math.inf}
# Float32 resolves a kernel that reaches this share of the points' extent to three digits.
_LEAST_SINGLE_REACH = 1e-3
# A wide kernel may still have spikes on it. It must keep this share of its peak across a rounding.
_SINGLE_ROUNDING, _KEPT_PEAK = 2.0**-24, 0.99


def offer(term: Kernel, request: Request) -> Offer | None:
    device = request.device.type
    if not pays_to_start(device, term, request) or (device == "cuda" and not find_spec("triton")):
        return None
    parts = [untransformed(part, request) for _, part, _ in term.terms()]
    if request.single and not all(_suits_single(*part) for part in parts):
        request = replace(request, single=False)
    if not (views := _views(term, request)):
        return None
    rates = rates_for(request)
    differences = sum(seen.coordinates * (1 if formula.is_radial else 2) for formula, seen in views)
    each = rates.fused_value * cost_of([formula for formula, _ in views])
    each += rates.difference * differences * (1 + differences / _CACHED_COORDINATES[device])
    # Only a product on the CPU takes each pair of a symmetric matrix once.
    is_halved = device == "cpu" and request.columns
    time = (request.pairs if is_halved else len(request.x) * len(request.z)) * each
    time *= rates.single if request.single else 1
    if not request.columns or request.columns > FEW_COLUMNS[device]:
        time += tile_time(request)
    else:
        further = len(request.x) * len(request.z) * (request.columns - 1)
        time += further * rates.column / (2 if request.single else 1)

    def build() -> Operator | None:
        # Importing numba or Triton is slow, so it waits until the offer is taken.
        return import_module(f"spikecli.operators.fused.{device}").build(term, request, views)

    return Offer("fused", STARTUP[device], time, build)


def _views(kernel: Kernel, request: Request) -> list[View]:
    """A formula for each set of points that the kernel's terms see, or none if one has none.

    Several are summed in one pass on the CPU alone, and must be closed and radial.
    """
    if formula := formula_for(kernel, request):
        return [View(formula, request)]
    groups: dict[int, tuple[Kernel, Request]] = {}
    for weight, part, _ in kernel.terms() if request.device.type == "cpu" else []:
        inner, seen = untransformed(part, request)
        before = groups.get(id(seen.z))
        groups[id(seen.z)] = (before[0] + weight * inner if before else weight * inner), seen
    views = []
    for inner, seen in groups.values():
        if not seen.is_plain or (formula := closed_sum(inner)) is None:
            return []
        views.append(View(formula, seen))
    return views


def _suits_single(term: Kernel, request: Request) -> bool:
    """Rounding the points costs an error that cannot be checked, and would blur a thin spike."""
    if request.accuracy < math.inf:
        return False
    if (profile := radial_profile(term)) is None:
        form = zonal_form(term)
        return form is None or not _is_sharp(form.profile, 1.0)
    if _is_sharp(profile, rounded_extent(request)):
        return False
    return reach_for(term, profile, request) >= _LEAST_SINGLE_REACH * rounded_extent(request)


def _is_sharp(profile: Profile, extent: float) -> bool:
    rounding = torch.tensor([_SINGLE_ROUNDING * extent], dtype=torch.float64)
    return float(probe(profile, rounding)) < _KEPT_PEAK * peak_of(profile)
