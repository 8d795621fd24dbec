"""Distances from differences and kernel values in one compiled loop: numba, or Triton on CUDA."""

import math
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

import torch

from spikecli.kernels import Kernel
from spikecli.kernels.structure import Profile, peak_of, probe, radial_profile, zonal_form
from spikecli.operators.base import Offer, Operator, Request
from spikecli.operators.fused.formulas import formula_for
from spikecli.operators.rates import SINGLE_SHARE, STARTUP, pays_to_start, rates_for, tile_time
from spikecli.operators.sparse import reach_for, rounded_extent

# Float32 resolves a kernel that reaches this share of the points' extent to three digits.
_LEAST_SINGLE_REACH = 1e-3
# A wide kernel may still have spikes on it. It must keep this share of its peak across a rounding.
_SINGLE_ROUNDING, _KEPT_PEAK = 2.0**-24, 0.99


def offer(term: Kernel, request: Request) -> Offer | None:
    device = request.device.type
    if not pays_to_start(device, term, request) or (device == "cuda" and not find_spec("triton")):
        return None
    if request.single and not _suits_single(term, request):
        request = replace(request, single=False)
    if (formula := formula_for(term, request)) is None:
        return None
    rates = rates_for(request)
    differences = request.coordinates * (1 if formula.is_radial else 2)
    each = rates.fused_value * formula.cost + rates.difference * differences
    pairs = request.pairs if device == "cpu" else len(request.x) * len(request.z)
    time = pairs * each * (SINGLE_SHARE if request.single else 1)

    def build() -> Operator | None:
        # Importing numba or Triton is slow, so it waits until the offer is taken.
        return import_module(f"spikecli.operators.fused.{device}").build(formula, request)

    return Offer("fused", STARTUP[device], time + tile_time(request) * (request.columns > 1), build)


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
