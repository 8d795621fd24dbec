"""Kernels of finite rank, solved from the singular values of their features.

The kernel matrix ΦΦᵀ has the square of Φ's condition number, which is vast where n is near the
number of features. That is the peak of double descent, so it is where the answer must be right.
"""

from dataclasses import dataclass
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
from spikecli.solvers.direct.inverses import DirectFactor, SpectralInverse
from spikecli.solvers.direct.rank import (
    FEATURES_PER_POINT,
    LEAST_GAP,
    feature_rank,
    singular_cutoff,
)
from spikecli.solvers.filters import Filter
from spikecli.solvers.machine import FeatureMachine
from spikecli.solvers.system import Solution, System

# Matrices of the features' shape at the peak: Φ, LAPACK's copy and workspace, and the vectors.
_COPIES = 5
# Beyond this, the workspace of the singular values overflows a 32-bit index.
_LARGEST_SVD = 23_000
# With a ridge, Cholesky is the quicker unless there are this many inputs for each feature.
_POINTS_PER_FEATURE = 4
# Coefficients alone make the model if they reproduce the fit to this share of the tolerance.
_SHARE_OF_TOL = 0.01


class _Singular(NamedTuple):
    """W^½Φ = U diag(s) Vᵀ, without the singular values that are 0 to float64."""

    left: Tensor
    values: Tensor
    right: Tensor
    cutoff: float
    has_clear_rank: bool


@dataclass(frozen=True, eq=False)
class Design:
    """The features W^½Φ (m, p) of a system, decomposed once for the factors of all ridges."""

    system: System
    kernel: Kernel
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
        return (
            cls(system, kernel, features, width)
            if fits and width <= FEATURES_PER_POINT * m
            else None
        )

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
        has_clear_rank = rank == len(values) or rank == feature_rank(self.values)
        return _Singular(left[:, :rank], values[:rank], right[:rank].T, cutoff, has_clear_rank)


@dataclass(frozen=True, eq=False)
class FeatureFactor(DirectFactor):
    """Any filter g, by the weights w = V s·g(s² + ridge) Uᵀ W^½y."""

    design: Design

    @cached_property
    def inverse(self) -> SpectralInverse:
        (left, values, *_), m = self.design.singular, len(self.system.x)
        rank = len(values)
        mu = torch.cat([values.square(), values.new_zeros(m - rank)]) + self.estimator.ridge
        if self.estimator.is_inverse:  # Ridge's cut-off is for eigenvalues, and far coarser.
            gains = torch.where(mu > 0, 1 / mu, 0.0)
        else:
            gains = self.estimator.gain(mu, self.system.n)
        return SpectralInverse(left, gains[:rank], mu, float(gains[-1]) if rank < m else 0.0)

    def solution(self, targets: Tensor) -> Solution:
        design, system, columns = self.design, self.system, as_columns(targets)
        left, values, right, *_ = design.singular
        root = system.root_counts[:, None]
        shares = (values * self.inverse.gains)[:, None] * (left.T @ (root * columns))
        weights, coefficients = right @ shares, self.apply(columns)
        fitted, sizes = design.values @ weights / root, system.norms(columns)

        def gap(other: Tensor) -> float:
            return float((system.norms(fitted - other / root) / sizes).nan_to_num(0).max())

        residual = float(
            system.residuals(coefficients, fitted, self.estimator.ridge, columns).max()
        )
        name, details = self._outcome(gap(left @ (values[:, None] * shares)))
        by_coefficients = design.values @ (design.values.T @ (coefficients / root))
        is_plain = self.estimator.ridge > 0 and gap(by_coefficients) <= _SHARE_OF_TOL * self.tol
        c, fitted, w = (shaped_like(found, targets) for found in (coefficients, fitted, weights))
        machine = None if is_plain else FeatureMachine(design.kernel, system.x, c, w)
        return Solution(c, fitted, name, residual, details, machine, column_norms(weights))

    def weights(self, kernel: Kernel, centres: Tensor, x: Tensor) -> Tensor:
        design, (left, values, right, *_) = self.design, self.design.singular
        along = design.features.split(x.to(centres), right * (values * self.inverse.gains)).whole
        return design.system.root_counts[:, None] * (left @ along.T)

    def _outcome(self, rounding: float) -> tuple[str, dict[str, float | int | str]]:
        """The solver's name and details, given what rounding did to the fitted values."""
        _, values, _, cutoff, has_clear_rank = self.design.singular
        estimator, m = self.estimator, len(self.system.x)
        if not estimator.is_inverse:
            return "spectral", dict(estimator.details(self.inverse.mu, self.system.n))
        if rounding <= self.tol and (has_clear_rank or estimator.ridge**0.5 > LEAST_GAP * cutoff):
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
