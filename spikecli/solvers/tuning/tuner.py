"""The choice of a ridge, from the training data alone."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.errors import InputError, NumericalError
from spikecli.core.memory import largest_order
from spikecli.core.precision import full_precision
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import kernel_diagonal
from spikecli.solvers.direct.inverses import is_small
from spikecli.solvers.folds import needs_folds, subsample
from spikecli.solvers.system import System
from spikecli.solvers.tuning.hold_out import HoldOut
from spikecli.solvers.tuning.validation import PER_DECADE, LeaveOneOut, Validation

# Up to this many distinct inputs, one eigendecomposition scores every ridge.
SPECTRUM_UP_TO = 256
# Up to this many, leave-one-out takes the inverse, which needs the memory of so many matrices.
LEAVE_ONE_OUT_UP_TO, _INVERSE_COPIES = 2500, 3
# Ridges are searched in units of the kernel matrix's mean diagonal, from the first power of ten on.
# No descent starts above the second.
_LEAST_DECADE, _LAST_START = -7, 1
# A sample of this factor times √m points, up to the size, says where a search should start.
_PILOT_FACTOR, _PILOT_SIZE = 5, 768
# This share of the error is not worth another pass over all the points.
_SMALL_GAIN = 0.004


class Tuned(NamedTuple):
    """The chosen ridge, the validation error that it reaches, and how that was taken."""

    ridge: float
    error: float
    method: str


@full_precision()
def tune(system: System, smooth: Kernel, ridge: float | None = None) -> Tuned:
    """The ridge with the least validation error.

    Up to `SPECTRUM_UP_TO` inputs it scans all ridges. With more, a sample's scan starts a descent.

    Args:
        system: the inputs and the targets. Several targets share one choice.
        smooth: the kernel, without a spike.
        ridge: the only ridge to try, if just its error is wanted.
    """
    if len(system.x) < 2:
        raise InputError("'auto' needs two distinct training inputs to validate on. Give a number.")
    if not system.row_groups.any() and system.times is None:
        raise InputError("'auto' needs two groups of training rows to validate on. Give a number.")
    prepared = system.prepared
    system, unit, weight = system.normalised()  # The errors are squares, which must stay in range.
    validation, m = _validation_for(system), len(system.x)
    if ridge is not None:
        ridges, place = system.y.new_tensor([ridge / weight]), 0
        error = validation.best(smooth, ridges, place).error
    elif m <= SPECTRUM_UP_TO:
        ridges, errors = _scan(validation, smooth)
        place, error = int(errors.argmin()), float(errors.min())
    else:
        pilot = subsample(system, min(_PILOT_SIZE, _PILOT_FACTOR * math.isqrt(m)))
        start, ridges = _start(_scan(_validation_for(pilot), smooth)[1]), _ridges(system, smooth)
        score = validation.best(smooth, ridges, min(start, len(ridges) - 1))
        place, error = score.place, score.error
    if not math.isfinite(error):
        raise NumericalError(
            "'auto' could solve none of the systems that it tried: the kernel matrix is too "
            "ill-conditioned for float64. Give a number."
        )
    prepared[:] = validation.prepared
    return Tuned(float(ridges[place]) * weight, error * unit * unit, validation.method)


def _validation_for(system: System) -> Validation:
    m = len(system.x)
    is_large = m > LEAVE_ONE_OUT_UP_TO or (
        not is_small(system) and m > largest_order(_INVERSE_COPIES, system.x.device)
    )
    return (HoldOut if is_large or needs_folds(system) else LeaveOneOut)(system)


def _scan(validation: Validation, kernel: Kernel) -> tuple[Tensor, Tensor]:
    """All the ridges (q,), and their errors (q,)."""
    ridges = _ridges(validation.system, kernel)
    return ridges, validation.errors(kernel, ridges).nan_to_num(math.inf, math.inf)


def _start(errors: Tensor) -> int:
    """The place among a sample's ridges where the search on all the points should start."""
    best = int(errors.argmin())
    # Far out the error is flat, and a descent from there would not know which way to go.
    knee = int((errors <= (1 + _SMALL_GAIN) * errors[best]).nonzero().max())
    return min(max(best, knee - PER_DECADE // 2), PER_DECADE * (_LAST_START - _LEAST_DECADE))


def _ridges(system: System, kernel: Kernel) -> Tensor:
    unit = float(system.counts @ kernel_diagonal(kernel, system.x)) / system.n
    if unit <= 0:
        raise InputError("The kernel is 0 on all training inputs, so rho=auto has no scale.")
    # At 100·n diagonals the ridge is 100 times any eigenvalue, and the fit is all but 0.
    grid = _LEAST_DECADE, math.log10(100 * len(system.x)), 1 / PER_DECADE
    return unit * 10 ** torch.arange(*grid, dtype=torch.float64, device=system.y.device)
