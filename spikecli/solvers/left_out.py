"""What a fit's signal part predicts for each training row when it is made without that row.

For c = A⁻¹y, the input i has the left-out residual cᵢ·vᵢ, where vᵢ = 1/(A⁻¹)ᵢᵢ is the variance of
its label given all others. The fit has c, so only v is needed. At large n it comes from the labels
nearby. Whatever has no such formula is fitted again, on folds.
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
from spikecli.geometry.cells import equal_cells
from spikecli.geometry.distances import evenly_spaced
from spikecli.geometry.neighbours import nearest
from spikecli.geometry.points import Points
from spikecli.operators import matrix_of
from spikecli.solvers.base import Factor
from spikecli.solvers.direct.inverses import CHOLESKY_COPIES, is_small
from spikecli.solvers.filters import Ridge
from spikecli.solvers.folds import Replicates, folds
from spikecli.solvers.iterative.cg import ConjugateGradients
from spikecli.solvers.process import GaussianProcess
from spikecli.solvers.system import System
from spikecli.solvers.variances import UNRESOLVED, Prior, Variances

#: Without a dense factor, neighbours are tried from this many distinct inputs on.
NEIGHBOURS_FROM = 3000
# In many coordinates they pay only from so many times that. Up to the last, v can be exact.
_FURTHER, _EXACT_AT_MOST = 2, 16_384
_COLUMNS_AT_ONCE = 1024
#: Neighbours serve if they give the checked residuals to this relative error, in the mean square.
TOLERANCE = 0.1
_CHECKED, _CHECK_TOL = 16, 1e-3
# A block is a cell of at most so many inputs, with so many neighbours of each. Both are found in
# the leading principal components of a sample.
_CELL, _NEIGHBOURS, _COMPONENTS, _SAMPLE = 128, 8, 32, 512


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

    It needs a `GaussianProcess` with no spike or a thin one. `factor` is the fit's, if it is dense.
    """
    if not isinstance(model, GaussianProcess) or model.spiky_features:
        return None
    prior, c = Prior(system, model.kernel, model.ridge), as_columns(model.coefficients)
    if model.kernel.spike_part() is not None and prior.function is model.kernel:
        return None
    m, groups, noise = len(c), _joined_inputs(system), prior.training_noise
    if groups is None:
        return None
    limit = NEIGHBOURS_FROM * (1 if system.points.has_few_coordinates else _FURTHER)
    if factor is None and not groups and m >= limit:
        with suppress(NumericalError):
            unknown, error = _corrected(prior, _from_neighbours(prior))
            if error <= TOLERANCE:
                signal = _signal(prior, (unknown + noise)[:, None] * c, unknown)
                return LeftOut(signal, "neighbours", error)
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
        units = c.new_zeros(m, members.numel())
        units[members.ravel(), range(members.numel())] = 1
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


def _from_neighbours(prior: Prior) -> Tensor:
    """An upper bound (m,) on f's variance given all other inputs, from those of a block alone."""
    x, noise = prior.system.x, prior.training_noise
    view = prior.system.points
    if x.shape[1] > _COMPONENTS:
        sample = evenly_spaced(x, _SAMPLE)
        axes = torch.linalg.svd(sample - sample.mean(dim=0), full_matrices=False).Vh
        view = Points(x @ axes[:_COMPONENTS].T)
    near = nearest(view.values, view, _NEIGHBOURS + 1)[1]
    cells = equal_cells(view.values.numpy(force=True), math.ceil(math.log2(len(x) / _CELL)))
    unknown = torch.empty_like(noise)
    for cell in track(near.new_tensor(cells % len(x)).unbind(), "Left-out predictions"):
        cell, border = cell.unique(), near[cell].unique()
        block = torch.cat([border[~torch.isin(border, cell)], cell])
        points = Points(x[block])
        matrix = matrix_of(prior.function, points, points) + noise[block].diag()
        lower, failed = torch.linalg.cholesky_ex(matrix)
        if failed:
            raise NumericalError(UNRESOLVED)
        # The factor's last corner is that of the cell's covariance given its border.
        inverse = torch.cholesky_inverse(lower[-len(cell) :, -len(cell) :])
        unknown[cell] = 1 / inverse.diagonal() - noise[cell]
    return unknown.clamp(min=0)


def _corrected(prior: Prior, bound: Tensor) -> tuple[Tensor, float]:
    """The bound (m,) less its mean excess at a few inputs, and the error in v that remains."""
    system = prior.system
    checked = Draw().rng("left out").choice(len(bound), _CHECKED, replace=False)
    units = bound.new_zeros(len(bound), _CHECKED)
    units[checked, range(_CHECKED)] = 1
    factor = ConjugateGradients(_CHECK_TOL).factorize(system, prior.kernel, Ridge(prior.ridge))
    exact, noise = 1 / factor.quadratic(units), prior.training_noise[checked]
    unknown = bound * ((exact - noise) / bound[checked]).nan_to_num(1).clamp(0, 1).mean()
    return unknown, float(((unknown[checked] + noise) / exact - 1).square().mean().sqrt())
