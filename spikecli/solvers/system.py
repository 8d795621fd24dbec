"""The linear system behind a kernel estimator, and what a solver makes of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Rule
from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import InputError
from spikecli.core.parts import Part
from spikecli.data.duplicates import distinct_rows
from spikecli.kernels import Kernel, kernel_matrix
from spikecli.solvers.filters import Filter

Tolerance = Annotated[float, Rule("a number strictly between 0 and 1", lambda tol: 0 < tol < 1)]


@dataclass(frozen=True, eq=False)
class System:
    """Training data with equal inputs merged, since they would make K singular.

    `x` (m, D) holds the distinct inputs in their first order, `y` (m,) or (m, k) their mean targets,
    and `counts` (m,) how often each occurs. Original row i became row `rows[i]`. With W = diag(counts),
    every filter gives the same function from c = W^½ g(W^½ K W^½ + ridge·I) W^½ y as it does from
    the original rows.
    """

    x: Tensor
    y: Tensor
    counts: Tensor
    rows: Tensor

    @classmethod
    def merge(cls, x: Tensor, y: Tensor) -> Self:
        """The system of inputs (n, D) and targets (n,), on their device."""
        if x.ndim != 2 or y.ndim not in (1, 2) or len(y) != len(x) or not y.numel():
            raise InputError(
                "Training needs inputs of shape (n, D) and targets of shape (n,) or (n, k) with "
                f"n ≥ 1, not {tuple(x.shape)} and {tuple(y.shape)}."
            )
        if not (x.isfinite().all() and y.isfinite().all()):
            raise InputError("The training data contain NaN or infinity.")
        first, rows = distinct_rows(x.cpu().numpy())
        counts = np.bincount(rows).astype(float)
        sums = [np.bincount(rows, weights=column) for column in as_columns(y).cpu().numpy().T]
        means = np.stack(sums, axis=1) / counts[:, None]
        targets, *merged = (torch.as_tensor(a, device=x.device) for a in (means, counts, rows))
        distinct = x if len(first) == len(x) else x[first]
        return cls(distinct.double(), shaped_like(targets, y), *merged)

    @property
    def n(self) -> int:
        """The number of original rows."""
        return len(self.rows)

    @cached_property
    def root_counts(self) -> Tensor:
        return self.counts.sqrt()

    @property
    def targets(self) -> Tensor:
        """`y` as (m, k)."""
        return as_columns(self.y)

    def norms(self, columns: Tensor) -> Tensor:
        """‖W^½v‖ (k,) for each column v of (m, k)."""
        return (self.root_counts[:, None] * columns).norm(dim=0)

    def matrix(self, kernel: Kernel) -> Tensor:
        """W^½ K W^½, of shape (m, m)."""
        return self.weigh(kernel_matrix(kernel, self.x, self.x))

    def weigh(self, matrix: Tensor) -> Tensor:
        """Turn K = k(x, x) into W^½ K W^½, in place."""
        if len(self.x) < self.n:
            matrix.mul_(self.root_counts).mul_(self.root_counts[:, None])
        return matrix

    def residual(self, coefficients: Tensor, fitted: Tensor, ridge: float) -> float:
        """The largest of the targets' `residuals`."""
        return float(self.residuals(as_columns(coefficients), as_columns(fitted), ridge).max())

    def residuals(self, coefficients: Tensor, fitted: Tensor, ridge: float) -> Tensor:
        """‖W^½(Kc + ridge·W⁻¹c − y)‖/‖W^½y‖ for each target. It is absolute where y = 0.

        Args:
            coefficients: C, of shape (m, k).
            fitted: KC, of shape (m, k).
            ridge: what is added to the diagonal for each original row.

        Returns:
            The relative residuals, of shape (k,).
        """
        residual = fitted + ridge * coefficients / self.counts[:, None] - self.targets
        sizes = self.norms(self.targets)
        return self.norms(residual) / sizes.where(sizes > 0, 1.0)


@dataclass(frozen=True, eq=False)
class Solution:
    """Coefficients c (m,), the values Kc (m,) at the distinct inputs, and how they were found.

    `residual` is `System.residual`, computed from c and never taken from a recurrence.
    """

    coefficients: Tensor
    fitted: Tensor
    solver: str
    residual: float
    details: dict[str, float | int | str] = field(default_factory=dict)

    @property
    def rkhs_norm(self) -> float:
        """√(cᵀKc), with the squares of several targets' norms added."""
        return float(self.rkhs_norms.norm())

    @property
    def rkhs_norms(self) -> Tensor:
        """√(cᵀKc) for each target, (k,)."""
        return as_columns(self.coefficients * self.fitted).sum(dim=0).clamp(min=0).sqrt()


@dataclass(frozen=True)
class Solver(Part, ABC):
    """A way to compute a filter's coefficients, to a relative residual of `tol`."""

    tol: Tolerance = 1e-6

    def check(self, estimator: Filter) -> None:
        """Refuse an estimator that this solver cannot compute."""

    @abstractmethod
    def solve(self, system: System, kernel: Kernel, estimator: Filter) -> Solution:
        """Fit on the system's device."""
