"""The linear system behind a kernel estimator, and what a solver makes of it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import whole_as_int
from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.devices import CPU
from spikecli.core.errors import InputError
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
        groups: each original row's group (n,), counted from 0, if validation leaves groups out.
        times: the rank (n,) of each original row's time, if validation holds out the latest.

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
    groups: Tensor | None = None
    times: Tensor | None = None

    @classmethod
    def of(cls, data: Dataset, device: torch.device = CPU) -> Self:
        """The system of the training rows, in the model's units."""
        x, y, train = data.x_train.to(device), data.y_train.to(device), data.train
        return cls.merge(x, y, train.weights, train.groups, train.times)

    @classmethod
    def merge(
        cls,
        x: Tensor,
        y: Tensor,
        weights: Tensor | None = None,
        groups: np.ndarray | None = None,
        times: np.ndarray | None = None,
    ) -> Self:
        """The system of inputs (n, D) and targets (n,) or (n, k), on x's device.

        The weights, groups and times (n,) are those of a `Sample`.
        """
        if x.ndim != 2 or y.ndim not in (1, 2) or len(y) != len(x) or not y.numel():
            raise InputError(
                "Training needs inputs of shape (n, D) and targets of shape (n,) or (n, k) with "
                f"n ≥ 1, not {tuple(x.shape)} and {tuple(y.shape)}."
            )
        if not (x.isfinite().all() and y.isfinite().all()):
            raise InputError("The training data contain NaN or infinity.")
        first, rows = distinct_rows(x.cpu().numpy())
        index = torch.as_tensor(rows, device=x.device)
        return cls._merged(x[first].double(), index, y, weights, groups, times)

    @classmethod
    def _merged(
        cls,
        x: Tensor,
        rows: Tensor,
        y: Tensor,
        weights: Tensor | None,
        groups: np.ndarray | None,
        times: np.ndarray | None,
    ) -> Self:
        """`merge`, for rows whose inputs are x[rows]."""
        counts, means = weighted_means(rows, as_columns(y), weights)
        unmerged = None if len(x) == len(rows) else y.double()
        group_ranks, time_ranks = (
            None if keys is None else rows.new_tensor(np.unique(keys, return_inverse=True)[1])
            for keys in (groups, times)
        )
        if time_ranks is not None and not time_ranks.any():  # No row is later than another.
            time_ranks = None
        merged = x, shaped_like(means, y), counts, rows
        return cls(*merged, unmerged, weights, group_ranks, time_ranks)

    def take(self, is_kept: Tensor) -> tuple[Self, Tensor]:
        """The system of the original rows that a mask (n,) picks, and its inputs' places in x."""
        index, rows = self.rows[is_kept].unique(return_inverse=True)
        y = shaped_like(self.row_targets[is_kept], self.y)
        groups, times = (
            None if keys is None else keys[is_kept].numpy(force=True)
            for keys in (self.groups, self.times)
        )
        part = self._merged(self.x[index], rows, y, self.row_weights[is_kept], groups, times)
        return part, index

    @property
    def row_targets(self) -> Tensor:
        """The original rows' targets (n, k)."""
        return self.targets[self.rows] if self.unmerged is None else as_columns(self.unmerged)

    @property
    def row_weights(self) -> Tensor:
        """The original rows' weights (n,)."""
        if self.weights is not None:
            return self.weights.to(self.counts)
        return (self.counts / self.rows.bincount())[self.rows]

    @property
    def row_groups(self) -> Tensor:
        """`groups`, or else each row's own number (n,)."""
        alone = torch.arange(len(self.rows), device=self.rows.device)
        return alone if self.groups is None else self.groups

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

    @cached_property
    def prepared(self) -> list[Any]:
        """Where tuning leaves its `Gram`, whose set-up the next one takes over."""
        return []

    @property
    def targets(self) -> Tensor:
        """`y` as (m, k)."""
        return as_columns(self.y)

    def with_targets(self, y: Tensor) -> Self:
        """The same inputs, and their trees and tables, with other targets (m,) or (m, k)."""
        other = type(self)(self.x, y, self.counts, self.rows)
        vars(other)["points"] = self.points
        return other

    def normalised(self) -> tuple[Self, float, float]:
        """This system with targets of about 1, and with the weight 1 at an input on average.

        Returns:
            That system, and what the targets and the weights were divided by. A ridge r there is
            the ridge r times the weights' unit here.
        """
        size, weight = float(units_of(self.y.ravel())), self.n / len(self.x)
        other = replace(
            self,
            y=self.y / size,
            counts=self.counts / weight,
            unmerged=None if self.unmerged is None else self.unmerged / size,
            weights=None if self.weights is None else self.weights / weight,
        )
        vars(other)["points"] = self.points
        return other, size, weight

    def least(self, keys: Tensor) -> Tensor:
        """Each input's least (m,) among the original rows' keys (n,)."""
        zeros = keys.new_zeros(len(self.x))
        return zeros.scatter_reduce_(0, self.rows, keys, "amin", include_self=False)

    def unit_columns(self, index: Tensor) -> Tensor:
        """These columns (q,) of the identity, as (m, q)."""
        columns = self.counts.new_zeros(len(self.x), len(index))
        columns[index, torch.arange(len(index))] = 1
        return columns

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


def weighted_means(index: Tensor, y: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """The total weight (m,) and the mean (m, k) of the rows of y (n, k) with each `index` (n,).

    The sums are NumPy's, since on a GPU their order would differ from run to run.
    """
    rows = index.numpy(force=True)
    shares = np.ones(len(rows)) if weights is None else weights.numpy(force=True)
    totals = np.bincount(rows, shares)
    largest = np.zeros_like(totals)
    np.maximum.at(largest, rows, shares)
    shares = shares / largest[rows]  # So that a lone row keeps its target to the bit.
    sums = [np.bincount(rows, shares * column) for column in y.numpy(force=True).T]
    means = np.stack(sums, axis=1) / np.bincount(rows, shares)[:, None]
    return torch.as_tensor(totals, device=index.device), torch.as_tensor(means, device=index.device)


@dataclass(frozen=True, eq=False)
class Solution:
    """What a solver found, and how.

    Args:
        coefficients: C, of shape (m,) or (m, k).
        fitted: the values KC at the distinct inputs, of the same shape.
        solver: the method's name, such as "cholesky".
        residual: `System.residual`, computed from C and never taken from a recurrence.
        details: further facts for a run's metrics.
        machine: the fitted function, if C in float64 would lose its digits.
        norms: then also each target's RKHS norm, of shape (k,).
        factor: the `Factor` that gave C, if it is Cholesky's or cg's.
    """

    coefficients: Tensor
    fitted: Tensor
    solver: str
    residual: float
    details: dict[str, float | int | str] = field(default_factory=dict)
    machine: KernelMachine | None = None
    norms: Tensor | None = None
    factor: Any = None

    def model(self, kernel: Kernel, centres: Tensor) -> KernelMachine:
        """The fitted function, for the kernel and the distinct inputs (m, D) that were solved."""
        return self.machine or KernelMachine(kernel, centres, self.coefficients)

    @property
    def rkhs_norm(self) -> float:
        """√(cᵀKc), with the squares of several targets' norms added."""
        return math.hypot(*self.rkhs_norms.tolist())

    @property
    def rkhs_norms(self) -> Tensor:
        """√(cᵀKc) for each target, (k,). It is NaN where rounding has made cᵀKc negative."""
        if self.norms is not None:
            return self.norms
        coefficients, fitted = as_columns(self.coefficients), as_columns(self.fitted)
        units = units_of(fitted)
        return units * (coefficients / units * (fitted / units)).sum(dim=0).sqrt()
