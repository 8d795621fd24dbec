"""How long fits and predictions take on a device, in an `Offer`'s nominal nanoseconds.

`device=auto` compares these. They leave out what the CPU does in either case, such as the search
for neighbours behind a preconditioner.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.cards import slowdown
from spikecli.core.memory import largest_order
from spikecli.core.model import Model
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel, Laplace
from spikecli.modules.model import ModuleModel, WeightsAlone
from spikecli.networks import Network, Softmax
from spikecli.operators import Request, offer_for
from spikecli.operators.rates import torch_time
from spikecli.solvers import (
    ConjugateGradients,
    DenseSolver,
    KernelMachine,
    SingularAverage,
    Solver,
    System,
)
from spikecli.solvers.choice import FEWEST_ITERATIONS, costs
from spikecli.solvers.direct.inverses import CHOLESKY_COPIES, largest_spectrum
from spikecli.solvers.iterative.cg import Gram
from spikecli.solvers.precise.machine import PreciseMachine

# An eigendecomposition takes as long as this many solves by Cholesky.
_SPECTRUM_SOLVES = 20
# A saved model is placed before its inputs are known, as if for this many.
_USUAL_ROWS = 100_000


class _NetworkRates(NamedTuple):
    """The times in a step of training, in float32."""

    step: float  # For the calls, whatever their size.
    update: float  # For each weight.
    weight: float  # For each weight and row.
    unit: float  # For each hidden unit and row.


_FUSED = _NetworkRates(0.0, 0.0, 0.35, 0.0)
_TORCH = {"cpu": _NetworkRates(3e5, 0.5, 0.05, 10.0), "cuda": _NetworkRates(5e5, 5e-3, 2e-4, 0.04)}
# A prediction takes this share of a step's time for each row.
_FORWARD_SHARE = 1 / 3


def solving_time(system: System, kernel: Kernel, solver: Solver, needs_spectrum: bool) -> float:
    """One solve on the system's device, or ∞ if it cannot be done there."""
    n, device = len(system.x), system.x.device
    gram = Gram(system, kernel)
    cost = costs(gram)
    most = largest_spectrum(device) if needs_spectrum else largest_order(CHOLESKY_COPIES, device)
    dense = cost.dense if n <= most else math.inf
    if needs_spectrum:
        return _SPECTRUM_SOLVES * dense
    if isinstance(solver, DenseSolver):
        return dense
    iterations = max(cost.likely_iterations, FEWEST_ITERATIONS)
    cg = gram.quick_offer.setup + iterations * gram.quick_offer.product
    return cg if isinstance(solver, ConjugateGradients) else min(dense, cg)


def summing_time(kernel: Kernel, centres: Tensor, columns: int, rows: int) -> float:
    """k(x, centres)·C for so many rows x that lie as the centres do, and C (n, columns)."""
    request = Request(Points(centres), Points(centres), columns)
    return offer_for(kernel, request).product * rows / len(centres)


def averaging_time(centres: Tensor, rows: int) -> float:
    """A singular average at so many rows, which plain torch computes."""
    points = Points(centres)
    return torch_time(Laplace(), Request(points, points)) * rows / len(centres)


def network_time(
    sizes: Sequence[int],
    dtype: torch.dtype,
    is_fused: bool,
    device: torch.device,
    rows: float,
    steps: int = 0,
) -> float:
    """Steps that take so many rows in all, for the `sizes` from the input to the output."""
    rates, slower = _FUSED if is_fused else _TORCH[device.type], slowdown(device)
    weights = 2 * sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    work = steps * weights * rates.update
    work += rows * (weights * rates.weight + 2 * sum(sizes[1:-1]) * rates.unit)
    work *= slower.single if dtype == torch.float32 else 2 * slower.double
    return steps * rates.step + work


def module_time(model: ModuleModel, device: torch.device, rows: float, steps: int = 0) -> float:
    """As `network_time`, for a dense layer with as many products as the module has."""
    return network_time([model.products() // 2, 1], model.like.dtype, False, device, rows, steps)


def predicting_time(model: Model, device: torch.device) -> float:
    """The usual use of a saved model. It is 0 for those that predict on the CPU in any case."""
    match model:
        case PreciseMachine():
            return 0.0
        case KernelMachine(kernel=kernel, centres=centres, coefficients=coefficients):
            return summing_time(kernel, centres.to(device), coefficients[0].numel(), _USUAL_ROWS)
        case SingularAverage(centres=centres):
            return averaging_time(centres.to(device), _USUAL_ROWS)
        case ModuleModel(module=module) if not isinstance(module, WeightsAlone):
            return module_time(model, device, _FORWARD_SHARE * _USUAL_ROWS)
        case Softmax(logits=logits):
            return predicting_time(logits, device)
        case Network(weights=weights):
            sizes = [*(layer.shape[2] for layer in weights), model.columns]
            is_fused = model.is_fusable and device.type == "cpu"
            rows = _FORWARD_SHARE * _USUAL_ROWS
            return network_time(sizes, weights[0].dtype, is_fused, device, rows)
    return 0.0
