"""What a fit's signal part predicts for each training row when it is made without that row.

For c = A⁻¹y, the input i has the left-out residual cᵢ·vᵢ, where vᵢ = 1/(A⁻¹)ᵢᵢ is the variance of
its label given all others. The fit has c, so only v is needed. At large n it comes from cg's
preconditioner, which predicts each point from its neighbours and from a low rank part. Whatever has
no such formula is fitted again, on folds.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.core.errors import NumericalError, SpikeWarning
from spikecli.core.memory import largest_order
from spikecli.core.model import Model
from spikecli.core.progress import track
from spikecli.core.seeds import Draw
from spikecli.solvers.base import Factor
from spikecli.solvers.direct.inverses import CHOLESKY_COPIES, is_small
from spikecli.solvers.folds import Replicates, folds
from spikecli.solvers.iterative.cg import Gram, IterativeFactor
from spikecli.solvers.process import GaussianProcess
from spikecli.solvers.system import System
from spikecli.solvers.variances import Prior, Variances

#: Without a dense factor, neighbours are tried from this many distinct inputs on.
NEIGHBOURS_FROM = 3000
# Up to this many, v can be exact.
_EXACT_AT_MOST = 16_384
_COLUMNS_AT_ONCE = 1024
#: Neighbours serve if they give the checked residuals to this relative error, in the mean square.
TOLERANCE = 0.1
_CHECKED, _CHECK_TOL, _CHECK_ITERATIONS = 16, 0.04, 500


class LeftOut(NamedTuple):
    """Left-out predictions, and how they were made.

    Args:
        predictions: for the n original rows, in the system's units, of shape (n, k).
        method: "exact", "neighbours" or "folds".
        error: for neighbours, the relative error of the residuals at a few checked inputs.
    """

    predictions: Tensor
    method: str
    error: float | None = None


class Refit(NamedTuple):
    """What it takes to leave out some of a fit's rows.

    Args:
        system: the training rows.
        fit: the estimator for any others, with what `auto` chose held fixed.
        known: the left-out predictions, if the fit has made them on its way.
    """

    system: System
    fit: Callable[[System], Model]
    known: LeftOut | None = None


def left_out(model: Model, refit: Refit) -> LeftOut:
    """Each original row's signal from the rows of all other groups, whatever their times."""
    found = refit.known or by_formula(refit.system, model)
    return found or LeftOut(by_folds(refit, every_row=True), "folds")


def by_folds(refit: Refit, every_row: bool) -> Tensor:
    """The signal (n, k) at the rows that the `folds` hold out, and NaN at any others."""
    predictions = torch.full_like(refit.system.row_targets, math.nan)
    for kept, _, held, _, is_held in track(folds(refit.system, every_row), "Left-out folds"):
        with warnings.catch_warnings(action="ignore", category=SpikeWarning):  # The fit gave them.
            predictions[is_held] = as_columns(refit.fit(kept).split(held.x).signal)[held.rows]
    return predictions


def by_formula(system: System, model: Model, factor: Factor | None = None) -> LeftOut | None:
    """`left_out` without another fit, or None where there is no formula or it is out of reach.

    It needs a `GaussianProcess` with no spike or a thin one. `factor` is the fit's, if any.
    """
    if not isinstance(model, GaussianProcess) or model.spiky_features:
        return None
    prior, c = Prior(system, model.kernel, model.ridge), as_columns(model.coefficients)
    if model.kernel.spike_part() is not None and prior.function is model.kernel:
        return None
    m, groups, noise = len(c), _joined_inputs(system), prior.training_noise
    if groups is None:
        return None
    iterative, factor = (factor, None) if isinstance(factor, IterativeFactor) else (None, factor)
    if factor is None and not groups and m >= NEIGHBOURS_FROM:
        gram = iterative.gram if iterative else Gram(system, model.kernel)
        with suppress(NumericalError):
            unknown, error = _from_neighbours(prior, gram)
            if error <= TOLERANCE:
                signal = _signal(prior, (unknown + noise)[:, None] * c, unknown)
                return LeftOut(signal, "neighbours", error)
    if iterative:  # The rest gains nothing from it, and can wait until it is wanted.
        return None
    copies = 1 if factor else 1 + CHOLESKY_COPIES  # One is the inverse's workspace.
    fits = is_small(system) or m <= largest_order(copies, c.device)
    if not fits or (factor is None and m > _EXACT_AT_MOST):
        return None
    try:
        factor = factor or Variances(prior).factor
    except NumericalError:
        return None
    variances = 1 / factor.inverse_diagonal()
    residuals = variances[:, None] * c
    for members in groups:  # (groups, size). A group's residuals are ((A⁻¹)_GG)⁻¹·c_G.
        units = system.unit_columns(members.ravel())
        columns = torch.arange(members.numel(), device=c.device).view_as(members)
        blocks = factor.apply(units)[members[:, :, None], columns[:, None]]
        residuals[members] = torch.linalg.solve(blocks, c[members])
    return LeftOut(_signal(prior, residuals, (variances - noise).clamp(min=0)), "exact")


def _joined_inputs(system: System) -> list[Tensor] | None:
    """The groups that have several inputs, in batches (groups, size) of one size.

    It is None if one of them shares an input with another group, or is too large.
    """
    replicates = Replicates.of(system)
    groups = replicates.inputs.new_empty(len(replicates.inputs))
    groups[replicates.rows] = system.row_groups  # In rising order.
    sizes = groups.bincount()[groups]
    if (replicates.shares[sizes > 1] < 1).any() or sizes.max() > _COLUMNS_AT_ONCE:
        return None
    return [
        batch
        for size in sizes[sizes > 1].unique().tolist()
        for batch in replicates.inputs[sizes == size].view(-1, size).split(_COLUMNS_AT_ONCE // size)
    ]


def _signal(prior: Prior, residuals: Tensor, unknown: Tensor) -> Tensor:
    """The rows' left-out signal (n, k), from the inputs' residuals r and f's variances u.

    Without its input, a row's signal is μ = ȳ − r. Any other replicates there, with their mean ȳ′
    and its noise τ′, move that by u/(u + τ′)·(ȳ′ − μ).
    """
    system, noise, unknown = prior.system, prior.training_noise[:, None], unknown[:, None]
    means = system.targets - residuals
    inputs, weights, shares, offsets, rows = Replicates.of(system)
    others = system.targets[inputs] - shares / (1 - shares) * offsets
    noise = noise[inputs] + prior.ridge * shares**2 / (weights * (1 - shares))
    moves = (unknown[inputs] / (unknown[inputs] + noise)).nan_to_num(1) * (others - means[inputs])
    return (means[inputs] + moves.where(shares < 1, 0.0))[rows]


def _from_neighbours(prior: Prior, gram: Gram) -> tuple[Tensor, float]:
    """About f's variance (m,) given all other inputs, and the error in v at a few of them.

    It is a preconditioner's, less its mean excess at those few.
    """
    noise, factor = (
        prior.training_noise,
        IterativeFactor(gram, prior.ridge, _CHECK_TOL, _CHECK_ITERATIONS),
    )
    drawn = Draw().rng("left out").choice(len(noise), _CHECKED, replace=False)
    checked = torch.as_tensor(drawn, device=noise.device)
    for rough, exact in factor.rough_inverse_diagonals(checked):
        unknown = (1 / rough - noise).clamp(min=0)
        unknown *= (
            ((1 / exact - noise[checked]) / unknown[checked]).nan_to_num(1).clamp(0, 2).mean()
        )
        errors = (unknown + noise)[checked] * exact - 1
        error = float(errors.square().mean().sqrt()) if (rough > 0).all() else math.inf
        if error <= TOLERANCE:
            break
    return unknown, error
