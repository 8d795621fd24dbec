"""The linear system behind a kernel estimator, and what a solver makes of it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import InputError
from spikecli.core.scales import column_norms, units_of
from spikecli.data.duplicates import distinct_rows
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.operators import matrix_of
from spikecli.solvers.definiteness import require_definite
from spikecli.solvers.machine import KernelMachine


@dataclass(frozen=True, eq=False)
class System:
    """Training data with equal inputs merged, since they would make K singular.

    With W = diag(counts), every filter gives the same function from
    c = W^½ g(W^½ K W^½ + ridge·I) W^½ y as it does from the original rows.

    Args:
        x: the distinct inputs in their first order, of shape (m, D).
        y: their mean targets, of shape (m,) or (m, k).
        counts: how often each occurs, of shape (m,).
        rows: the row that each original row became, of shape (n,).
        unmerged: the original rows' targets, if any rows were merged.

    Example:
        >>> x, y = torch.tensor([[5.0], [7.0], [5.0]]), torch.tensor([1.0, 0.0, 2.0])
        >>> system = System.merge(x, y)
        >>> system.y.tolist(), system.counts.tolist(), system.rows.tolist()
        ([1.5, 0.0], [2.0, 1.0], [0, 1, 0])
    """

    x: Tensor
    y: Tensor
    counts: Tensor
    rows: Tensor
    unmerged: Tensor | None = None

    @classmethod
    def merge(cls, x: Tensor, y: Tensor) -> Self:
        """The system of inputs (n, D) and targets (n,) or (n, k), on their device."""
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
        unmerged = None if len(first) == len(x) else y.double()
        return cls(x[first].double(), shaped_like(targets, y), merged[0], merged[1], unmerged)

    @property
    def n(self) -> int:
        """The number of original rows."""
        return len(self.rows)

    @cached_property
    def root_counts(self) -> Tensor:
        return self.counts.sqrt()

    @cached_property
    def points(self) -> Points:
        """`x`, with the trees and tables that every use of this system shares."""
        return Points(self.x)

    @property
    def targets(self) -> Tensor:
        """`y` as (m, k)."""
        return as_columns(self.y)

    def with_targets(self, y: Tensor) -> Self:
        """The same inputs, and their trees and tables, with other targets (m,) or (m, k)."""
        other = type(self)(self.x, y, self.counts, self.rows)
        vars(other)["points"] = self.points
        return other

    def norms(self, columns: Tensor) -> Tensor:
        """‖W^½v‖ (k,) for each column v of (m, k)."""
        return column_norms(self.root_counts[:, None] * columns)

    def matrix(self, kernel: Kernel) -> Tensor:
        """W^½ K W^½, of shape (m, m), of a kernel that must be positive semi-definite."""
        require_definite(kernel, self.points)
        return self.weigh(matrix_of(kernel, self.points, self.points))

    def weigh(self, matrix: Tensor) -> Tensor:
        """Turn K = k(x, x) into W^½ K W^½, in place."""
        if len(self.x) < self.n:
            matrix.mul_(self.root_counts).mul_(self.root_counts[:, None])
        return matrix

    def residual(self, coefficients: Tensor, fitted: Tensor, ridge: float) -> float:
        """The largest of `residuals` for the system's own targets."""
        columns = as_columns(coefficients), as_columns(fitted)
        return float(self.residuals(*columns, ridge, self.targets).max())

    def residuals(
        self, coefficients: Tensor, fitted: Tensor, ridge: float, targets: Tensor
    ) -> Tensor:
        """‖W^½(Kc + ridge·W⁻¹c − y)‖/‖W^½y‖ for each target. It is absolute where y = 0.

        Args:
            coefficients: C, of shape (m, k).
            fitted: KC, of shape (m, k).
            ridge: what is added to the diagonal for each original row.
            targets: Y, of shape (m, k).

        Returns:
            The relative residuals, of shape (k,).
        """
        residual = fitted + ridge * coefficients / self.counts[:, None] - targets
        sizes = self.norms(targets)
        return self.norms(residual) / sizes.where(sizes > 0, 1.0)


@dataclass(frozen=True, eq=False)
class Solution:
    """What a solver found, and how.

    Args:
        coefficients: C, of shape (m,) or (m, k).
        fitted: the values KC at the distinct inputs, of the same shape.
        solver: the method's name, such as "cholesky".
        residual: `System.residual`, computed from C and never taken from a recurrence.
        details: further facts for a run's metrics.
    """

    coefficients: Tensor
    fitted: Tensor
    solver: str
    residual: float
    details: dict[str, float | int | str] = field(default_factory=dict)

    def model(self, kernel: Kernel, centres: Tensor) -> KernelMachine:
        """The fitted function, for the kernel and the distinct inputs (m, D) that were solved."""
        return KernelMachine(kernel, centres, self.coefficients)

    @property
    def rkhs_norm(self) -> float:
        """√(cᵀKc), with the squares of several targets' norms added."""
        return math.hypot(*self.rkhs_norms.tolist())

    @property
    def rkhs_norms(self) -> Tensor:
        """√(cᵀKc) for each target, (k,). It is NaN where rounding has made cᵀKc negative."""
        coefficients, fitted = as_columns(self.coefficients), as_columns(self.fitted)
        units = units_of(fitted)
        return units * (coefficients / units * (fitted / units)).sum(dim=0).sqrt()
