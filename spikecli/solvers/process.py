"""Ridge regression and interpolation as a Gaussian process, which says how sure it is.

With the prior s²·k and A = K + ridge·W⁻¹, a new label at x has the variance

    s²·(f(x, x) − f(x, X)·A⁻¹·f(X, x) + noise(x)).

A thin spike is a nugget, of which a new label has a draw of its own: f is the smooth part, and the
noise is the ridge plus the spike's height. A wide spike belongs to the function, so f = k.

Replicates measure the noise without any model. This pure error takes the place of s²·noise(x), in
proportion to their share of the rows.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from spikecli.core.checks import NonNegative, Positive
from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import NumericalError
from spikecli.core.memory import largest_order
from spikecli.core.result import Scalar
from spikecli.core.scales import column_norms, units_of
from spikecli.geometry.neighbours import nearest
from spikecli.operators import product_of
from spikecli.solvers.direct.inverses import CHOLESKY_COPIES
from spikecli.solvers.folds import Replicates, needs_folds
from spikecli.solvers.machine import KernelMachine
from spikecli.solvers.system import System, weighted_means
from spikecli.solvers.variances import (
    ROUNDING,
    UNRESOLVED,
    LocalVariances,
    Prior,
    Variances,
)

#: Up to this many distinct inputs the deviation is exact, whatever solved the fit.
EXACT_UP_TO = 4096
# Beyond three coordinates it takes hundreds of neighbours, so a dense factor pays for longer.
_FEW_COORDINATES, _FURTHER = 3, 4


@dataclass(frozen=True, eq=False)
class GaussianProcess(KernelMachine):
    """A kernel machine with c = A⁻¹y. The work for `deviation` is done on its first use.

    The scale s² of each target is the mean, over the training rows, of the squared left-out
    residual over its variance. Rows are left out as in tuning: alone, by groups, or the latest.

    Args:
        kernel: k.
        centres: the distinct training inputs, of shape (m, D).
        coefficients: c, of shape (m,) or (m, k).
        ridge: what was added to the diagonal for a row of weight 1.
        is_dense: whether the fit had a dense factor. The deviation is then exact at any size.
        repeats: None if each input has one row of weight 1. Else (m, 2 + k): the number of its
            rows, their total weight, and each target's √Σ w·(y − ȳ)².
        mean_weight: that of the training rows, which a new label has too.
        groups: each input's group (m,), if some group has several inputs.
        times: the rank (m,) of each input's first time, if the latest are held out.
        is_replicated: which inputs (m,) have rows of several groups, if any have.
        pure_error: then each target's standard deviation (k,) among such rows.

    Example:
        >>> from spikecli.kernels import Dirac
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> GaussianProcess(Dirac(), x, x.new_tensor([3, -3])).deviation(x / 2).tolist()
        [0.0, 3.0]
    """

    ridge: NonNegative = 0.0
    is_dense: bool = False
    repeats: Tensor | None = None
    mean_weight: Positive = 1.0
    groups: Tensor | None = None
    times: Tensor | None = None
    is_replicated: Tensor | None = None
    pure_error: Tensor | None = None

    @classmethod
    def of(cls, machine: KernelMachine, system: System, ridge: float, is_dense: bool) -> Self:
        """The process behind a machine that solves this system."""
        rows: dict[str, Any] = {"repeats": _repeats(system)}
        rows |= {"mean_weight": system.n / len(system.rows), **_validation(system)}
        return cls(**machine.arguments(), ridge=ridge, is_dense=is_dense, **rows)

    def __getstate__(self) -> dict[str, Any]:
        return self.arguments()  # Without the factor, which has m² entries.

    def deviation(self, x: Tensor) -> Tensor:
        points = x.detach().to(self.centres)
        unknown = self._variances.at(points) if len(x) else points.new_zeros(0)
        noise, scale = self._variances.prior.noise(points) / self.mean_weight, self._scale[0]
        if self.pure_error is None or not len(x):
            columns = (unknown + noise).sqrt()[:, None] * scale
        else:
            columns = self._with_pure_error(points, unknown[:, None], noise[:, None])
        return shaped_like(columns, self.coefficients).to(x.device)

    def _with_pure_error(self, x: Tensor, unknown: Tensor, noise: Tensor) -> Tensor:
        """The deviation (q, k), from the variances (q, 1) of f and of the noise at s = 1."""
        assert self.repeats is not None
        assert self.pure_error is not None
        (rows, weights), scale = self.repeats[:, :2].T, self._scale[0]
        share = rows[self.is_replicated].sum() / rows.sum()
        label = torch.hypot(((1 - share) * noise).sqrt() * scale, share.sqrt() * self.pure_error)
        columns = torch.hypot(unknown.sqrt() * scale, label)
        if self.ridge:
            return columns
        # At a training input, an interpolant predicts the mean of the labels there.
        gaps, index = nearest(x, self._points, 1)
        label = label.where(noise > 0, self.pure_error)
        return columns.where(gaps > 0, label * (1 + self.mean_weight / weights[index]).sqrt())

    def deviation_details(self, x: Tensor) -> dict[str, Scalar]:
        if not isinstance(variances := self._variances, LocalVariances):
            return {"std_method": "exact"}
        return {
            "std_method": "neighbours",
            "std_neighbours": variances.neighbours,
            "std_error": variances.error_at(x.detach().to(self.centres)),
            "std_scale_error": float(self._scale[1].max()),
        }

    @cached_property
    def _variances(self) -> Variances:
        index = torch.arange(len(self.centres), device=self.centres.device)
        counts = torch.ones_like(self.centres[:, 0]) if self.repeats is None else self.repeats[:, 1]
        system = System(self.centres, self.coefficients, counts, index)
        system = replace(system, groups=self.groups, times=self.times)
        vars(system)["points"] = self._points
        (m, coordinates), largest = self.centres.shape, EXACT_UP_TO
        if coordinates > _FEW_COORDINATES and m <= largest_order(CHOLESKY_COPIES, index.device):
            largest *= _FURTHER
        kind = Variances if self.is_dense or m <= largest else LocalVariances
        return kind(Prior(system, self.kernel, self.ridge, self.mean_weight))

    @cached_property
    def _scale(self) -> tuple[Tensor, Tensor]:
        """s (k,), and its relative standard error (k,) where a sample of the inputs gives it."""
        prior, c = self._variances.prior, as_columns(self.coefficients)
        weight, is_folded = prior.system.counts[:, None], needs_folds(prior.system)
        if is_folded:
            y = product_of(self.kernel, self.centres, self._points, c / units_of(c)) * units_of(c)
            y, sizes = y + self.ridge * c / weight, units_of(y)
            index, unknown, residuals = self._variances.held_out(y / sizes)
            residuals = residuals * sizes
        else:
            index, unknown = self._variances.left_out()
            residuals = (unknown + prior.training_noise[index])[:, None] * c[index]
        whole = unknown + prior.training_noise[index]  # The variance of an input's mean label.
        if not (whole / prior.peaks(self.centres[index])).nanmedian() > ROUNDING:
            raise NumericalError(UNRESOLVED)
        rows, spreads = c.new_ones(len(c), 1), 0 * c
        if self.repeats is not None:
            rows, spreads = self.repeats[:, :1], self.repeats[:, 2:]
        unit = units_of(torch.cat([weight[index].sqrt() * residuals, spreads]))
        squares = (residuals / unit).square()
        noise = prior.noise(self.centres[index])
        terms = weight[index] * squares + (spreads[index] / unit).square()
        terms /= (weight / rows)[index] * unknown[:, None] + noise[:, None]
        if self.is_replicated is not None:  # Their spread is the pure error, so their mean counts.
            terms = terms.where(~self.is_replicated[index, None], squares / whole[:, None])
            rows = rows.where(~self.is_replicated[:, None], 1.0)
        # The noise's share of a term is known at every input, so only the rest need be sampled.
        known = prior.training_noise[:, None] * (c / unit).square() * (not is_folded)
        rest, rows = terms - known[index], rows[index] if is_folded else rows
        mean = known.mean(dim=0) + rest.mean(dim=0)
        error = rest.std(dim=0, correction=0) * math.sqrt(1 / len(index) - 1 / len(c)) / mean / 2
        return unit * (mean / rows.mean()).sqrt(), error.nan_to_num()


def _validation(system: System) -> dict[str, Any]:
    """A process's `groups`, `times`, `is_replicated` and `pure_error`."""
    found: dict[str, Any] = {}
    if system.unmerged is None and not needs_folds(system):
        return found
    replicates, m = Replicates.of(system), len(system.x)
    is_replicated = replicates.inputs.bincount() > 1
    if system.times is not None and (times := system.least(system.times)).any():
        found["times"] = times
    if system.groups is not None:
        alone = -1 - torch.arange(m, device=system.x.device)
        keys = system.least(system.groups).where(~is_replicated, alone)
        groups = keys.unique(return_inverse=True)[1]
        found["groups"] = groups if int(groups.max()) + 1 < m else None
    if is_replicated.any():
        # Each row is predicted by the mean of the other replicates at its input.
        is_used = is_replicated[system.rows]
        index, rows = system.rows[is_used], replicates.rows[is_used]
        shares, weights = replicates.shares[rows], system.row_weights[is_used, None]
        gaps = system.row_targets[is_used] - system.targets[index]
        gaps += shares / (1 - shares) * replicates.offsets[rows]
        variances = 1 / weights + 1 / (system.counts[index, None] * (1 - shares))
        gaps /= (variances * system.n / len(system.rows)).sqrt()
        found["is_replicated"] = is_replicated
        found["pure_error"] = column_norms(gaps) / math.sqrt(len(gaps))
    return found


def _repeats(system: System) -> Tensor | None:
    if system.unmerged is None and (system.counts == 1).all():
        return None
    gaps = system.row_targets - system.targets[system.rows]
    unit = units_of(gaps)
    counts, variances = weighted_means(system.rows, (gaps / unit).square(), system.weights)
    spreads = unit * (counts[:, None] * variances).sqrt()
    return torch.column_stack([system.rows.bincount().double(), system.counts, spreads])
