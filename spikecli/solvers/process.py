"""Ridge regression and interpolation as a Gaussian process, which says how sure it is.

With the prior s²·k and A = K + ridge·W⁻¹, a new label at x has the variance

    s²·(f(x, x) − f(x, X)·A⁻¹·f(X, x) + noise(x)).

A thin spike is a nugget, of which a new label has a draw of its own: f is the smooth part, and the
noise is the ridge plus the spike's height. A wide spike belongs to the function, so f = k.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from spikecli.core.checks import NonNegative
from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import NumericalError
from spikecli.core.memory import largest_order
from spikecli.core.result import Scalar
from spikecli.core.scales import units_of
from spikecli.solvers.inverses import CHOLESKY_COPIES
from spikecli.solvers.machine import KernelMachine
from spikecli.solvers.system import System
from spikecli.solvers.variances import (
    ROUNDING,
    UNRESOLVED,
    ExactVariances,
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

    The scale s² of each target is the mean, over the training rows, of the squared leave-one-out
    residual over its variance. Equal inputs are left out together.

    Args:
        kernel: k.
        centres: the distinct training inputs, of shape (m, D).
        coefficients: c, of shape (m,) or (m, k).
        ridge: what was added to the diagonal for a row of weight 1.
        is_dense: whether the fit had a dense factor. The deviation is then exact at any size.
        repeats: None if each input has one row of weight 1. Else (m, 2 + k): the number of its
            rows, their total weight, and each target's √Σ w·(y − ȳ)².

    Example:
        >>> from spikecli.kernels import Dirac
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> GaussianProcess(Dirac(), x, x.new_tensor([3, -3])).deviation(x / 2).tolist()
        [0.0, 3.0]
    """

    ridge: NonNegative = 0.0
    is_dense: bool = False
    repeats: Tensor | None = None

    @classmethod
    def of(cls, machine: KernelMachine, system: System, ridge: float, is_dense: bool) -> Self:
        """The process behind a machine that solves this system."""
        return cls(**machine.arguments(), ridge=ridge, is_dense=is_dense, repeats=_repeats(system))

    def __getstate__(self) -> dict[str, Any]:
        return self.arguments()  # Without the factor, which has m² entries.

    def deviation(self, x: Tensor) -> Tensor:
        points = x.detach().to(self.centres)
        variances = self._variances.at(points) if len(x) else points.new_zeros(0)
        columns = variances.sqrt()[:, None] * self._scale[0]
        return shaped_like(columns, self.coefficients).to(x.device)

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
        vars(system)["points"] = self._points
        (m, coordinates), largest = self.centres.shape, EXACT_UP_TO
        if coordinates > _FEW_COORDINATES and m <= largest_order(CHOLESKY_COPIES, index.device):
            largest *= _FURTHER
        kind = ExactVariances if self.is_dense or m <= largest else LocalVariances
        return kind(Prior(system, self.kernel, self.ridge))

    @cached_property
    def _scale(self) -> tuple[Tensor, Tensor]:
        """s (k,), and its relative standard error (k,) where a sample of the inputs gives it."""
        prior, c = self._variances.prior, as_columns(self.coefficients)
        index, unknown = self._variances.left_out()
        whole = unknown + prior.own_noise[index]  # 1/[A⁻¹]ᵢᵢ.
        if not (whole / prior.peaks(self.centres[index])).nanmedian() > ROUNDING:
            raise NumericalError(UNRESOLVED)
        rows, weight, spreads = c.new_ones(len(c), 1), prior.system.counts[:, None], 0 * c
        if self.repeats is not None:
            rows, spreads = self.repeats[:, :1], self.repeats[:, 2:]
        residuals = weight[index].sqrt() * whole[:, None] * c[index]
        unit = units_of(torch.cat([residuals, spreads]))
        squares = (residuals / unit).square() + (spreads[index] / unit).square()
        noise = prior.noise(self.centres[index])
        terms = squares / ((weight / rows)[index] * unknown[:, None] + noise[:, None])
        # The noise's share of a term is known at every input, so only the rest need be sampled.
        known = prior.own_noise[:, None] * (c / unit).square()
        rest = terms - known[index]
        mean = known.mean(dim=0) + rest.mean(dim=0)
        error = rest.std(dim=0, correction=0) * math.sqrt(1 / len(index) - 1 / len(c)) / mean / 2
        return unit * (mean / rows.mean()).sqrt(), error.nan_to_num()


def _repeats(system: System) -> Tensor | None:
    spreads = torch.zeros_like(system.targets)
    if system.unmerged is not None:
        gaps = as_columns(system.unmerged) - system.targets[system.rows]
        if system.weights is not None:
            gaps *= system.weights.to(gaps).sqrt()[:, None]
        unit = units_of(gaps)
        # On a GPU, the order of such a sum would differ from run to run.
        sums = spreads.cpu().index_add(0, system.rows.cpu(), (gaps / unit).square().cpu())
        spreads = unit * sums.sqrt().to(gaps)
    elif (system.counts == 1).all():
        return None
    return torch.column_stack([system.rows.bincount().double(), system.counts, spreads])
