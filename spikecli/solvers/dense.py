"""Solves that hold the whole kernel matrix: Cholesky where that serves, else the spectrum."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from spikecli.core.columns import shaped_like
from spikecli.core.errors import InputError, PseudoInverseWarning, warn
from spikecli.core.memory import require_matrices
from spikecli.core.progress import task
from spikecli.kernels import Kernel
from spikecli.solvers.filters import Filter, Ridge, cutoff
from spikecli.solvers.system import Solution, Solver, System

# Matrices of shape (m, m) at the peak: K and its factor; K, U and LAPACK's workspace.
CHOLESKY_COPIES = 2
SPECTRUM_COPIES = 4


class Inverse(ABC):
    """The matrix A = g(W^½ K W^½ + ridge·I) of one estimator."""

    @abstractmethod
    def __call__(self, columns: Tensor) -> Tensor:
        """A·columns, of shape (m, k)."""


@dataclass(frozen=True, eq=False)
class CholeskyInverse(Inverse):
    lower: Tensor

    def __call__(self, columns: Tensor) -> Tensor:
        # torch.cholesky_solve would copy the factor.
        halfway = torch.linalg.solve_triangular(self.lower, columns, upper=False)
        return torch.linalg.solve_triangular(self.lower.T, halfway, upper=True)

    def diagonal(self) -> Tensor:
        """Aᵢᵢ (m,): the squared columns of L⁻¹, whose zeros above the diagonal are skipped."""
        m, pieces = len(self.lower), []
        width = math.ceil(m / 8)
        for start in range(0, m, width):
            corner = self.lower[start:, start:]
            units = torch.eye(m - start, min(width, m - start)).to(corner)
            columns = torch.linalg.solve_triangular(corner, units, upper=False)
            pieces.append(columns.square_().sum(dim=0))
        return torch.cat(pieces)


@dataclass(frozen=True, eq=False)
class SpectralInverse(Inverse):
    vectors: Tensor
    gains: Tensor

    def __call__(self, columns: Tensor) -> Tensor:
        return self.vectors @ (self.gains[:, None] * (self.vectors.T @ columns))


@dataclass(frozen=True, eq=False)
class Spectrum:
    """W^½ K W^½ = U diag(λ) Uᵀ, with `values` λ ≥ 0 (m,) ascending and `vectors` U (m, m)."""

    values: Tensor
    vectors: Tensor

    @classmethod
    def of(cls, system: System, kernel: Kernel) -> Self:
        require_spectrum(system)
        return cls.of_matrix(system.matrix(kernel))

    @classmethod
    def of_matrix(cls, matrix: Tensor) -> Self:
        size = float(torch.linalg.vector_norm(matrix, torch.inf))
        if float(torch.dist(matrix, matrix.T, torch.inf)) > _BEYOND_ROUNDING * size:
            raise InputError("The kernel is not symmetric: k(x, z) differs from k(z, x).")
        with task("Eigendecomposition"):
            values, vectors = torch.linalg.eigh(matrix)
        if values[0] < -_BEYOND_ROUNDING * values[-1].abs():
            raise InputError(
                "The kernel is not positive semi-definite: its matrix has the eigenvalue "
                f"{values[0]:.3g}, where the largest is {values[-1]:.3g}."
            )
        return cls(values.clamp(min=0), vectors)

    def inverse(self, estimator: Filter, n: int) -> SpectralInverse:
        return SpectralInverse(self.vectors, estimator.gain(self.values + estimator.ridge, n))


_BEYOND_ROUNDING = 1e-9


def require_spectrum(system: System) -> None:
    """Refuse a system whose eigendecomposition does not fit in memory."""
    what = "This needs the kernel matrix's whole spectrum, which"
    require_matrices(len(system.x), SPECTRUM_COPIES, system.x.device, what, "")


@dataclass(frozen=True)
class DenseSolver(Solver):
    """Cholesky for ridge and ridgeless, and an eigendecomposition for every other filter.

    Where Cholesky fails or misses `tol`, the pseudo-inverse takes over, with a warning. No jitter
    is ever added: that would turn an interpolant into ridge regression.
    """

    def solve(self, system: System, kernel: Kernel, estimator: Filter) -> Solution:
        return self.factor(system, self.matrix(system, kernel, estimator), estimator)[0]

    def matrix(self, system: System, kernel: Kernel, estimator: Filter) -> Tensor:
        """`system.matrix(kernel)`, if there is memory to factor it as well."""
        if isinstance(estimator, Ridge):
            what, advice = "A dense solve", "solver=cg needs memory only linear in n."
            require_matrices(len(system.x), CHOLESKY_COPIES, system.x.device, what, advice)
        else:
            require_spectrum(system)
        return system.matrix(kernel)

    def factor(self, system: System, matrix: Tensor, estimator: Filter) -> tuple[Solution, Inverse]:
        """Solve from `matrix` = W^½ K W^½, and keep the factorisation for other targets."""
        if isinstance(estimator, Ridge):
            if (inverse := cholesky(matrix, estimator.ridge)) is not None:
                solution = _solution(system, matrix, inverse, estimator, "cholesky", {})
                if solution.residual <= self.tol:
                    return solution, inverse
                del inverse
            require_spectrum(system)
        return self._filter_spectrum(system, matrix, estimator)

    def _filter_spectrum(
        self, system: System, matrix: Tensor, estimator: Filter
    ) -> tuple[Solution, Inverse]:
        spectrum = Spectrum.of_matrix(matrix)
        inverse, mu = spectrum.inverse(estimator, system.n), spectrum.values + estimator.ridge
        if not isinstance(estimator, Ridge):
            details = estimator.details(mu, system.n)
            return _solution(system, matrix, inverse, estimator, "spectral", details), inverse
        dropped = int((inverse.gains == 0).sum())
        details = {"cutoff": cutoff(mu), "dropped_eigenvalues": dropped}
        solution = _solution(system, matrix, inverse, estimator, "pseudo_inverse", details)
        warn(
            f"The kernel matrix is too ill-conditioned for float64 to solve to {self.tol:g}. "
            f"This fit is the pseudo-inverse's, with the relative residual {solution.residual:.3g} "
            f"and {dropped} of {len(mu)} eigenvalues dropped, being below {cutoff(mu):.3g}. A "
            "thinner spike, a ridge or a smaller bandwidth would make the system solvable.",
            PseudoInverseWarning,
        )
        return solution, inverse


def cholesky(matrix: Tensor, ridge: float) -> CholeskyInverse | None:
    """(matrix + ridge·I)⁻¹, or None where float64 finds it not positive definite."""
    lower = matrix.clone().T  # In LAPACK's column order, so that it is factored in place.
    lower.diagonal().add_(ridge)
    failure = torch.empty((), dtype=torch.int32, device=matrix.device)
    with task("Cholesky factorisation"):
        torch.linalg.cholesky_ex(lower, out=(lower, failure))
    return None if failure else CholeskyInverse(lower)


def _solution(
    system: System,
    matrix: Tensor,
    inverse: Inverse,
    estimator: Filter,
    solver: str,
    details: dict[str, float],
) -> Solution:
    root = system.root_counts[:, None]
    weighted = inverse(root * system.targets)
    coefficients = shaped_like(root * weighted, system.y)
    fitted = shaped_like(matrix @ weighted / root, system.y)
    residual = system.residual(coefficients, fitted, estimator.ridge)
    return Solution(coefficients, fitted, solver, residual, dict(details))
