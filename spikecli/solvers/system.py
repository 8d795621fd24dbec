"""The linear system behind a kernel estimator, and what a solver makes of it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import whole_as_int
from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import InputError
from spikecli.core.hardware import CPU
from spikecli.core.scales import column_norms, units_of
from spikecli.data import Dataset
from spikecli.data.duplicates import distinct_rows
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.solvers.definiteness import definite_matrix
from spikecli.solvers.machine import KernelMachine


@dataclass(frozen=True, eq=False)
class System:
    """Training data with equal inputs merged, since they would make K singular.

    With W = diag(counts), every filter gives the same function from
    c = W^½ g(W^½ K W^½ + ridge·I) W^½ y as it does from the original rows.

    Args:
        x: the distinct inputs in their first order, of shape (m, D).
        y: their mean targets, of shape (m,) or (m, k).
        counts: how often each occurs, or its rows' total weight, of shape (m,).
        rows: the row that each original row became, of shape (n,).
        unmerged: the original rows' targets, if any rows were merged.
        weights: the original rows' weights (n,), if they have any.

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
    weights: Tensor | None = None

    @classmethod
    def of(cls, data: Dataset, device: torch.device = CPU) -> Self:
        """The system of the training rows, in the model's units."""
        return cls.merge(data.x_train.to(device), data.y_train.to(device), data.train.weights)

    @classmethod
    def merge(cls, x: Tensor, y: Tensor, weights: Tensor | None = None) -> Self:
        """The system of inputs (n, D), targets (n,) or (n, k) and weights (n,), on x's device."""
        if x.ndim != 2 or y.ndim not in (1, 2) or len(y) != len(x) or not y.numel():
            raise InputError(
                "Training needs inputs of shape (n, D) and targets of shape (n,) or (n, k) with "
                f"n ≥ 1, not {tuple(x.shape)} and {tuple(y.shape)}."
            )
        if not (x.isfinite().all() and y.isfinite().all()):
            raise InputError("The training data contain NaN or infinity.")
        first, rows = distinct_rows(x.cpu().numpy())
        shares = np.ones(len(x)) if weights is None else weights.numpy(force=True)
        counts = np.bincount(rows, shares)
        shares = shares / shares[first][rows]  # So that a lone row keeps its target to the bit.
        sums = [np.bincount(rows, shares * column) for column in as_columns(y).cpu().numpy().T]
        means = np.stack(sums, axis=1) / np.bincount(rows, shares)[:, None]
        targets, *merged = (torch.as_tensor(a, device=x.device) for a in (means, counts, rows))
        unmerged = None if len(first) == len(x) else y.double()
        means_like_y = shaped_like(targets, y)
        return cls(x[first].double(), means_like_y, merged[0], merged[1], unmerged, weights)

    @cached_property
    def n(self) -> float:
        """The number of original rows, or their total weight."""
        return whole_as_int(float(self.counts.sum()))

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

    def with_usual_weights(self) -> tuple[Self, float]:
        """This system with weights of about 1, and the power of ten that they were divided by.

        A ridge r there is the ridge r times that unit here.
        """
        unit = 1.0 if self.weights is None else 10.0 ** round(math.log10(self.n / len(self.x)))
        return self if unit == 1 else type(self)(
            self.x, self.y, self.counts / unit, self.rows
        ), unit

    def norms(self, columns: Tensor) -> Tensor:
        """‖W^½v‖ (k,) for each column v of (m, k)."""
        return column_norms(self.root_counts[:, None] * columns)

    def matrix(self, kernel: Kernel) -> Tensor:
        """W^½ K W^½, of shape (m, m), of a kernel that must be positive semi-definite."""
        return self.weigh(definite_matrix(kernel, self.points))

    def weigh(self, matrix: Tensor) -> Tensor:
        """Turn K = k(x, x) into W^½ K W^½, in place."""
        if (self.counts != 1).any():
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
