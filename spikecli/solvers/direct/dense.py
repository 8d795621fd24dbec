"""Solves that hold the whole kernel matrix: Cholesky where that serves, else the spectrum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import NumericalError, PseudoInverseWarning, warn
from spikecli.core.memory import require_matrices
from spikecli.core.progress import task
from spikecli.kernels import Kernel
from spikecli.solvers.base import REMEDIES, Factor, Fallback, Solver
from spikecli.solvers.direct.inverses import (
    CHOLESKY_COPIES,
    CholeskyInverse,
    DirectFactor,
    SpectralInverse,
    Spectrum,
    require_spectrum,
)
from spikecli.solvers.direct.least_squares import Design, FeatureFactor
from spikecli.solvers.filters import Filter, Ridge, cutoff
from spikecli.solvers.system import Solution, System


@dataclass(frozen=True)
class DenseSolver(Solver):
    """Cholesky for ridge and ridgeless, and an eigendecomposition for every other filter.

    Where Cholesky fails or misses `tol`, the pseudo-inverse takes over. If the matrix is
    rank-deficient, that is the estimator itself, and otherwise a substitute, with a warning. No
    jitter is ever added: that would turn an interpolant into ridge regression. A `FeatureKernel`
    is solved from its features where its matrix is singular, or too nearly so for Cholesky.

    Args:
        tol: the relative residual that each target must reach.

    Example:
        >>> import torch
        >>> from spikecli.kernels import Laplace
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> solution = DenseSolver().solve(System.merge(x, x[:, 0] + 1), Laplace(), Ridge())
        >>> solution.solver, solution.fitted.round(decimals=9).tolist()
        ('cholesky', [1.0, 2.0])
    """

    option = "dense"
    factorises = "always"

    def factorize(self, system: System, kernel: Kernel, estimator: Filter) -> Factor:
        matrix = KernelMatrix(system, lambda: self.matrix(system, kernel, estimator), kernel)
        if design := Design.of(system, kernel):
            by_features = FeatureFactor(system, estimator, self.tol, design)
            if design.is_best_for(estimator):
                return by_features
            if isinstance(estimator, Ridge):
                first = CholeskyFactor(system, estimator, self.tol, matrix)
                return Fallback(first, by_features, estimator.ridge)
        return self.factorize_matrix(matrix, estimator)

    def factorize_matrix(self, matrix: "KernelMatrix", estimator: Filter) -> Factor:
        """`factorize`, for whoever has a quicker way to the matrix."""
        arguments = matrix.system, estimator, self.tol, matrix
        spectral = SpectralFactor(*arguments)
        if not isinstance(estimator, Ridge):
            return spectral
        return Fallback(CholeskyFactor(*arguments), spectral, estimator.ridge)

    def matrix(self, system: System, kernel: Kernel, estimator: Filter) -> Tensor:
        """`system.matrix(kernel)`, if there is memory to factor it as well."""
        if isinstance(estimator, Ridge):
            what, advice = "A dense solve", "solver=cg needs memory only linear in n."
            require_matrices(len(system.x), CHOLESKY_COPIES, system.x.device, what, advice)
        else:
            require_spectrum(system)
        return system.matrix(kernel)


@dataclass(frozen=True, eq=False)
class KernelMatrix:
    """W^½ K W^½ (m, m) and its spectrum, each made once for the factors of all ridges.

    Without the `kernel`, a deficient rank cannot be told from one lost to rounding.
    """

    system: System
    build: Callable[[], Tensor]
    kernel: Kernel | None = None

    @cached_property
    def values(self) -> Tensor:
        return self.build()

    @cached_property
    def spectrum(self) -> Spectrum:
        if "values" in vars(self):  # Or else `build` checks the memory.
            require_spectrum(self.system)
        spectrum = Spectrum.of_matrix(self.values)
        return spectrum if self.kernel is None else spectrum.with_rank(self.system, self.kernel)


@dataclass(frozen=True, eq=False)
class _MatrixFactor(DirectFactor):
    matrix: KernelMatrix

    def _solution(self, targets: Tensor, solver: str, details: dict[str, float]) -> Solution:
        system, columns = self.system, as_columns(targets)
        root, coefficients = system.root_counts[:, None], self.apply(columns)
        fitted = self.matrix.values @ (coefficients / root) / root
        residual = float(
            system.residuals(coefficients, fitted, self.estimator.ridge, columns).max()
        )
        shaped = shaped_like(coefficients, targets), shaped_like(fitted, targets)
        return Solution(*shaped, solver, residual, dict(details))


class CholeskyFactor(_MatrixFactor):
    """Ridge regression by W^½ K W^½ + ridge·I = LLᵀ."""

    @classmethod
    def of(cls, system: System, matrix: Tensor, ridge: float) -> Self | None:
        """The factor of `matrix` = W^½ K W^½ (m, m), or None if rounding leaves it none."""
        factor = cls(system, Ridge(ridge), Solver.tol, KernelMatrix(system, lambda: matrix))
        return None if factor._lower is None else factor

    @property
    def inverse(self) -> CholeskyInverse:
        if self._lower is None:
            raise NumericalError("The kernel matrix is not positive definite in float64.")
        return CholeskyInverse(self._lower)

    @cached_property
    def _lower(self) -> Tensor | None:
        lower = self.matrix.values.clone().T  # LAPACK's column order, to factor it in place.
        lower.diagonal().add_(self.estimator.ridge)
        failure = torch.empty((), dtype=torch.int32, device=lower.device)
        with task("Cholesky factorisation"):
            torch.linalg.cholesky_ex(lower, out=(lower, failure))
        return None if failure else lower

    def quadratic(self, columns: Tensor) -> Tensor:
        weighted = self.system.root_counts[:, None] * columns
        return (
            torch.linalg.solve_triangular(self.inverse.lower, weighted, upper=False)
            .square_()
            .sum(dim=0)
        )

    def solution(self, targets: Tensor) -> Solution:
        solution = self._solution(targets, "cholesky", {})
        if not solution.residual <= self.tol:
            raise NumericalError(f"Cholesky left the relative residual {solution.residual:.3g}.")
        return replace(solution, factor=self)


class SpectralFactor(_MatrixFactor):
    """Any filter, from the eigendecomposition. For ridge regression that is the pseudo-inverse."""

    @cached_property
    def inverse(self) -> SpectralInverse:
        return self.matrix.spectrum.inverse(self.estimator, self.system.n)

    def solution(self, targets: Tensor) -> Solution:
        mu = self.inverse.mu
        if not isinstance(self.estimator, Ridge):
            details = self.estimator.details(mu, self.system.n)
            return self._solution(targets, "spectral", details)
        if (rank := self.matrix.spectrum.rank) is not None:
            return self._solution(targets, "least_norm", {"rank": rank})
        dropped = self.matrix.spectrum.dropped(self.estimator)
        details = {"substitute": True, "cutoff": cutoff(mu), "dropped_eigenvalues": dropped}
        solution = self._solution(targets, "pseudo_inverse", details)
        warn(
            f"The kernel matrix is too ill-conditioned for float64 to solve to {self.tol:g}. "
            f"This fit is the pseudo-inverse's, with the relative residual {solution.residual:.3g} "
            f"and {dropped} of {len(mu)} eigenvalues dropped, being below {cutoff(mu):.3g}. "
            f"{REMEDIES}",
            PseudoInverseWarning,
        )
        return solution
