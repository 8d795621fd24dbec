"""Kernels of finite rank, solved from the singular values of their features.

The kernel matrix ΦΦᵀ has the square of Φ's condition number, which is vast where n is near the
number of features. That is the peak of double descent, so it is where the answer must be right.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import PseudoInverseWarning, warn
from spikecli.core.memory import free_bytes
from spikecli.core.progress import task
from spikecli.core.scales import column_norms
from spikecli.kernels import Kernel
from spikecli.kernels.features import FeatureMap
from spikecli.solvers.base import Factor
from spikecli.solvers.direct.rank import (
    FEATURES_PER_POINT,
    LEAST_GAP,
    feature_rank,
    singular_cutoff,
)
from spikecli.solvers.filters import Filter
from spikecli.solvers.machine import FeatureMachine, KernelMachine
from spikecli.solvers.system import Solution, System

# Matrices of the features' shape at the peak: Φ, LAPACK's copy and workspace, and the vectors.
_COPIES = 5
# Beyond this, the workspace of the singular values overflows a 32-bit index.
_LARGEST_SVD = 23_000
# With a ridge, Cholesky is the quicker unless there are this many inputs for each feature.
_POINTS_PER_FEATURE = 4
# Coefficients alone make the model if they reproduce the fit to this share of the tolerance.
_DOUBT = 0.01


class _Singular(NamedTuple):
    """W^½Φ = U diag(s) Vᵀ, without the singular values that are 0 to float64."""

    left: Tensor
    values: Tensor
    right: Tensor
    cutoff: float
    is_natural: bool


@dataclass(frozen=True, eq=False)
class Design:
    """The features W^½Φ (m, p) of a system, decomposed once for the factors of all ridges."""

    system: System
    features: FeatureMap
    width: int

    @classmethod
    def of(cls, system: System, kernel: Kernel) -> Self | None:
        """The design, if the kernel has features, and not too many."""
        if (features := FeatureMap.of(kernel)) is None:
            return None
        m, width = len(system.x), features.width(system.x)
        fits = 8 * _COPIES * m * width <= free_bytes(system.x.device)
        fits &= min(m, width) <= _LARGEST_SVD
        return cls(system, features, width) if fits and width <= FEATURES_PER_POINT * m else None

    def is_best_for(self, estimator: Filter) -> bool:
        """Whether the kernel matrix would be singular, or slower to solve with."""
        is_regular = estimator.is_inverse and estimator.ridge > 0
        return self.width * (_POINTS_PER_FEATURE if is_regular else 1) < len(self.system.x)

    @cached_property
    def values(self) -> Tensor:
        return self.features(self.system.x) * self.system.root_counts[:, None]

    @cached_property
    def singular(self) -> _Singular:
        with task("Singular values"):
            left, values, right = torch.linalg.svd(self.values, full_matrices=False)
        cutoff = singular_cutoff(self.values, values)
        rank = int((values > cutoff).sum())
        is_natural = rank == len(values) or rank == feature_rank(self.values)
        return _Singular(left[:, :rank], values[:rank], right[:rank].T, cutoff, is_natural)


@dataclass(frozen=True, eq=False)
class FeatureSolution(Solution):
    """A solution with the features' `weights` (p,) or (p, k), which the model may need."""

    weights: Tensor = field(kw_only=True)
    needs_weights: bool = field(kw_only=True)

    def model(self, kernel: Kernel, centres: Tensor) -> KernelMachine:
        if not self.needs_weights:
            return super().model(kernel, centres)
        return FeatureMachine(kernel, centres, self.coefficients, self.weights)

    @property
    def rkhs_norms(self) -> Tensor:
        return column_norms(as_columns(self.weights))


@dataclass(frozen=True, eq=False)
class FeatureFactor(Factor):
    """Any filter g, by the weights w = V s·g(s² + ridge) Uᵀ W^½y."""

    design: Design
    estimator: Filter
    tol: float

    def with_ridge(self, ridge: float) -> Self:
        return replace(self, estimator=self.estimator.with_ridge(ridge))

    def solution(self, targets: Tensor) -> Solution:
        design, system, columns = self.design, self.design.system, as_columns(targets)
        left, values, right, *_ = design.singular
        root = system.root_counts[:, None]
        shares = (values * self._gains[0])[:, None] * (left.T @ (root * columns))
        weights, coefficients = right @ shares, self.apply(columns)
        fitted, sizes = design.values @ weights / root, system.norms(columns)

        def gap(other: Tensor) -> float:
            return float((system.norms(fitted - other / root) / sizes).nan_to_num(0).max())

        residuals = system.residuals(coefficients, fitted, self.estimator.ridge, columns)
        name, details = self._outcome(gap(left @ (values[:, None] * shares)))
        by_coefficients = design.values @ (design.values.T @ (coefficients / root))
        is_plain = self.estimator.ridge > 0 and gap(by_coefficients) <= _DOUBT * self.tol
        return FeatureSolution(
            shaped_like(coefficients, targets),
            shaped_like(fitted, targets),
            name,
            float(residuals.max()),
            details,
            weights=shaped_like(weights, targets),
            needs_weights=not is_plain,
        )

    def apply(self, columns: Tensor) -> Tensor:
        left, root = self.design.singular.left, self.design.system.root_counts[:, None]
        (gains, beyond), weighted = self._gains, root * columns
        shares = left.T @ weighted
        return root * (left @ (gains[:, None] * shares) + beyond * (weighted - left @ shares))

    def weights(self, kernel: Kernel, centres: Tensor, x: Tensor) -> Tensor:
        design, (left, values, right, *_) = self.design, self.design.singular
        along = design.features.split(x.to(centres), right * (values * self._gains[0])).whole
        return design.system.root_counts[:, None] * (left @ along.T)

    def inverse_diagonal(self) -> Tensor:
        squares, (gains, beyond) = self.design.singular.left.square(), self._gains
        return self.design.system.counts * (squares @ gains + beyond * (1 - squares.sum(dim=1)))

    def logdet(self) -> float:
        return float(self._spectrum.log().sum() - self.design.system.counts.log().sum())

    @cached_property
    def _spectrum(self) -> Tensor:
        """That of W^½ K W^½ + ridge·I, descending, (m,)."""
        values, m = self.design.singular.values, len(self.design.system.x)
        return (
            torch.cat([values.square(), values.new_zeros(m - len(values))]) + self.estimator.ridge
        )

    @cached_property
    def _gains(self) -> tuple[Tensor, float]:
        """g along each singular vector (r,), and g beyond them all."""
        mu, rank = self._spectrum, len(self.design.singular.values)
        if self.estimator.is_inverse:  # Its own cut-off is for eigenvalues, and far coarser.
            gains = torch.where(mu > 0, 1 / mu, 0.0)
        else:
            gains = self.estimator.gain(mu, self.design.system.n)
        return gains[:rank], float(gains[-1]) if rank < len(mu) else 0.0

    def _outcome(self, rounding: float) -> tuple[str, dict[str, float | int | str]]:
        """The solver's name and details, given what rounding did to the fitted values."""
        _, values, _, cutoff, is_natural = self.design.singular
        estimator, m = self.estimator, len(self.design.system.x)
        if not estimator.is_inverse:
            return "spectral", dict(estimator.details(self._spectrum, self.design.system.n))
        if rounding <= self.tol and (is_natural or estimator.ridge**0.5 > LEAST_GAP * cutoff):
            is_singular = len(values) < m and not estimator.ridge
            return ("least_norm", {"rank": len(values)}) if is_singular else ("features", {})
        dropped = min(m, self.design.width) - len(values)
        warn(
            f"The kernel's features are too ill-conditioned for float64 to solve to {self.tol:g}. "
            f"This fit is the pseudo-inverse's, with {dropped} singular values dropped, being "
            f"below {cutoff:.3g}. A ridge, a spike, or features of more equal sizes would make "
            "it solvable.",
            PseudoInverseWarning,
        )
        details = {"substitute": True, "cutoff": cutoff**2, "dropped_eigenvalues": dropped}
        return "pseudo_inverse", dict(details)
