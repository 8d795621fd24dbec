"""Inverses of a symmetric matrix that is in memory: from Cholesky's factor, or its spectrum."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from spikecli.core.errors import CapacityError
from spikecli.core.memory import largest_order, require_matrices
from spikecli.core.progress import task
from spikecli.kernels import Kernel
from spikecli.solvers.base import Factor
from spikecli.solvers.definiteness import require_no_negative, require_symmetric
from spikecli.solvers.direct.rank import deficient_rank
from spikecli.solvers.filters import Filter, Ridge
from spikecli.solvers.system import System

# Matrices of shape (m, m) at the peak: K and its factor; K, U and LAPACK's workspace.
CHOLESKY_COPIES = 2
SPECTRUM_COPIES = 4
_ALWAYS_FITS = 512
# Whatever the memory, the workspace of a larger eigendecomposition overflows a 32-bit index. MKL
# then crashes the process, and cuSOLVER fails.
_LARGEST_EIGH = {"cpu": 32_000, "cuda": 23_000}


@dataclass(frozen=True, eq=False)
class CholeskyInverse:
    """(LLᵀ)⁻¹, which is called on columns (m, k)."""

    lower: Tensor

    def __call__(self, columns: Tensor) -> Tensor:
        # torch.cholesky_solve would copy the factor.
        halfway = torch.linalg.solve_triangular(self.lower, columns, upper=False)
        return torch.linalg.solve_triangular(self.lower.T, halfway, upper=True)

    def diagonal(self) -> Tensor:
        """The squared norms (m,) of the columns of L⁻¹, whose leading zeros are skipped."""
        m, pieces = len(self.lower), []
        width = math.ceil(m / 8)
        for start in range(0, m, width):
            corner = self.lower[start:, start:]
            units = torch.eye(m - start, min(width, m - start)).to(corner)
            columns = torch.linalg.solve_triangular(corner, units, upper=False)
            pieces.append(columns.square_().sum(dim=0))
        return torch.cat(pieces)

    def logdet(self) -> float:
        return 2 * float(self.lower.diagonal().log().sum())


@dataclass(frozen=True, eq=False)
class SpectralInverse:
    """U diag(gains) Uᵀ + beyond·(I − UUᵀ), called on columns (m, k). μ is the whole spectrum."""

    vectors: Tensor
    gains: Tensor
    mu: Tensor
    beyond: float = 0.0

    def __call__(self, columns: Tensor) -> Tensor:
        shares = self.vectors.T @ columns
        within = self.vectors @ (self.gains[:, None] * shares)
        return within + self.beyond * (columns - self.vectors @ shares) if self.beyond else within

    def diagonal(self) -> Tensor:
        squares = self.vectors.square()
        return squares @ self.gains + self.beyond * (1 - squares.sum(dim=1))

    def logdet(self) -> float:
        return float(self.mu.log().sum())


@dataclass(frozen=True, eq=False)
class DirectFactor(Factor):
    """A factor that holds g(W^½ K W^½ + ridge·I), for the estimator's g and ridge."""

    system: System
    estimator: Filter
    tol: float

    @property
    @abstractmethod
    def inverse(self) -> CholeskyInverse | SpectralInverse:
        """That matrix."""

    def with_ridge(self, ridge: float) -> Self:
        return replace(self, estimator=self.estimator.with_ridge(ridge))

    def apply(self, columns: Tensor) -> Tensor:
        root = self.system.root_counts[:, None]
        return self.inverse(root * columns).mul_(root)

    def inverse_diagonal(self) -> Tensor:
        return self.system.counts * self.inverse.diagonal()

    def logdet(self) -> float:
        return self.inverse.logdet() - float(self.system.counts.log().sum())


@dataclass(frozen=True, eq=False)
class Spectrum:
    """W^½ K W^½ = U diag(λ) Uᵀ.

    Args:
        values: λ ≥ 0, ascending, of shape (m,).
        vectors: U, of shape (m, m).
        rank: the rank, if the matrix is rank-deficient. The other eigenvalues are then 0.

    Example:
        >>> from spikecli.kernels import Dirac
        >>> x = torch.tensor([[0.0], [1.0], [1.0]], dtype=torch.float64)
        >>> Spectrum.of(System.merge(x, x), Dirac()).values.round().tolist()
        [1.0, 2.0]
    """

    values: Tensor
    vectors: Tensor
    rank: int | None = None

    @classmethod
    def of(cls, system: System, kernel: Kernel) -> Self:
        """The spectrum of `system.matrix(kernel)`, if there is memory for it."""
        require_spectrum(system)
        return cls.of_matrix(system.matrix(kernel)).with_rank(system, kernel)

    @classmethod
    def of_matrix(cls, matrix: Tensor) -> Self:
        """The spectrum of a matrix (m, m), which must be symmetric and positive semi-definite."""
        _require_eigh(len(matrix), matrix.device)
        require_symmetric(matrix)
        with task("Eigendecomposition"):
            values, vectors = torch.linalg.eigh(matrix)
        require_no_negative(values)
        return cls(values.clamp(min=0), vectors)

    def with_rank(self, system: System, kernel: Kernel) -> Self:
        """This spectrum of `system.matrix(kernel)`, with its `rank` if it is rank-deficient."""
        if (rank := deficient_rank(kernel, system.x, self.values)) is None:
            return self
        values = self.values.clone()
        values[: len(values) - rank] = 0
        return type(self)(values, self.vectors, rank)

    def inverse(self, estimator: Filter, n: float) -> SpectralInverse:
        """U g(λ + ridge) Uᵀ for the estimator's g and ridge, with n training points."""
        gains = estimator.gain(self.values + estimator.ridge, n)
        if self.rank is not None and isinstance(estimator, Ridge):
            # The null space adds nothing to the function but its rounding, times 1/ridge.
            gains = gains.where(self.values > 0, 0.0)
        return SpectralInverse(self.vectors, gains, self.values + estimator.ridge)

    def ridge_path(self, targets: Tensor, ridges: Tensor) -> Tensor:
        """(W^½ K W^½ + ridge·I)⁻¹·targets (m, k) for each of the ridges (q,), as (k, m, q)."""
        shares = (targets.T @ self.vectors)[..., None]
        return self.vectors @ (shares / (self.values[:, None] + ridges))

    def dropped(self, estimator: Filter) -> int:
        """How many eigenvalues this filter loses to rounding, as the pseudo-inverse does."""
        if self.rank is not None or not isinstance(estimator, Ridge):
            return 0
        return int((self.inverse(estimator, len(self.values)).gains == 0).sum())


def is_small(system: System) -> bool:
    """Whether its matrices are sure to fit. Asking for the free memory takes as long as a solve."""
    return len(system.x) <= _ALWAYS_FITS


def largest_spectrum(device: torch.device) -> int:
    """The largest matrix whose eigendecomposition this device can compute."""
    return min(largest_order(SPECTRUM_COPIES, device), _LARGEST_EIGH[device.type])


def _require_eigh(n: int, device: torch.device) -> None:
    if n > (most := _LARGEST_EIGH[device.type]):
        raise CapacityError(
            f"This needs the kernel matrix's whole spectrum at n={n:,}, and the eigensolver on "
            f"{device.type} takes n={most:,} at most. Use fewer points, or a ridge or a spike with "
            "estimator=ridgeless or ridge."
        )


def require_spectrum(system: System) -> None:
    """Refuse a system whose eigendecomposition is too large for the memory or the library."""
    what = "This needs the kernel matrix's whole spectrum, which"
    if not is_small(system):
        require_matrices(len(system.x), SPECTRUM_COPIES, system.x.device, what, "")
    _require_eigh(len(system.x), system.x.device)
