"""A solver turns a system and a kernel into a factor, and a factor solves for any targets."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from torch import Tensor

from spikecli.core.checks import Level
from spikecli.core.errors import InputError, NumericalError, warn
from spikecli.core.parts import Part
from spikecli.kernels import Kernel
from spikecli.operators import matrix_of
from spikecli.solvers.filters import Filter
from spikecli.solvers.system import Solution, System

Tolerance = Level

# What to say of a system that is beyond float64.
REMEDIES = (
    "solver=precise computes the estimator itself, in more bits. A thinner spike, a ridge or a "
    "smaller bandwidth would make the system solvable in float64."
)


class Factor(ABC):
    """The matrix A = K + ridge·W⁻¹ of a `System`, in a form that can be solved with.

    W holds the counts of equal inputs. For a filter g other than ridge regression,
    W^½ g(W^½ K W^½ + ridge·I) W^½ takes the place of A⁻¹. The work is done on first use.

    Example:
        >>> import torch
        >>> from spikecli.kernels import Dirac
        >>> from spikecli.solvers import DenseSolver, Ridge
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> factor = DenseSolver().factorize(System.merge(x, x), Dirac(), Ridge(0.0))
        >>> factor.with_ridge(3.0).solve(x).tolist()
        [[0.0], [0.25]]
    """

    @abstractmethod
    def solution(self, targets: Tensor) -> Solution:
        """`solve`, with the fitted values, the residual and how it was reached."""

    @abstractmethod
    def with_ridge(self, ridge: float) -> "Factor":
        """The factor for another ridge, which reuses all that does not depend on the ridge."""

    def within(self, tol: float) -> "Factor":
        """The factor that iterates to this relative residual. A direct one stays as it is."""
        return self

    def solve(self, targets: Tensor) -> Tensor:
        """Solve A·C = Y.

        Args:
            targets: Y, of shape (m,) or (m, k), with a row for each distinct input.

        Returns:
            C, of the same shape, in float64.

        Raises:
            NumericalError: if a target's true residual stays above the tolerance, and there is
                nothing to fall back on.
        """
        return self.solution(targets).coefficients

    def apply(self, columns: Tensor) -> Tensor:
        """A⁻¹B for any B (m, q). A factor that can do without the residual's check does so."""
        return self.solve(columns)

    def quadratic(self, columns: Tensor) -> Tensor:
        """bᵀA⁻¹b (q,) for each column b of (m, q)."""
        return (columns * self.apply(columns)).sum(dim=0)

    def weights(self, kernel: Kernel, centres: Tensor, x: Tensor) -> Tensor:
        """A⁻¹k(X, x) (m, q): the weight of each target in the predictions at x (q, D).

        `kernel` and `centres` (m, D) are the factor's own k and X.
        """
        return self.apply(matrix_of(kernel, x.to(centres), centres).T)

    def inverse_diagonal(self) -> Tensor:
        """The diagonal (m,) of A⁻¹."""
        raise InputError("The diagonal of the inverse needs a dense factor: use solver=dense.")

    def logdet(self) -> float:
        """log det A."""
        raise InputError("The determinant needs a dense factor: use solver=dense.")


class Fallback(Factor):
    """`first`, or `second` for the targets that `first` cannot solve for.

    `current` is the one that gave the last solution, and it answers all other questions.

    Args:
        first: the factor to try.
        second: the factor to fall back on.
        ridge: the ridge of both.
        warning: what to say when that happens, unless `second` says it.
        details: what to add then to the solution's details.
    """

    def __init__(
        self,
        first: Factor,
        second: Factor,
        ridge: float,
        warning: str = "",
        details: dict[str, str] | None = None,
    ) -> None:
        self._first, self._second, self._ridge, self.current = first, second, ridge, first
        self._warning, self._details = warning, details or {}

    def solution(self, targets: Tensor) -> Solution:
        try:
            self.current = self._first
            return self._first.solution(targets)
        except NumericalError:
            # A copy that has not yet done its work leaves the memory to the second.
            self._first, self.current = self._first.with_ridge(self._ridge), self._second
        if self._warning:
            warn(self._warning)
        solution = self._second.solution(targets)
        return replace(solution, details=solution.details | self._details)

    def with_ridge(self, ridge: float) -> "Fallback":
        first, second = self._first.with_ridge(ridge), self._second.with_ridge(ridge)
        return Fallback(first, second, ridge, self._warning, self._details)

    def within(self, tol: float) -> "Fallback":
        first = self.current.within(tol)
        return Fallback(first, self._second, self._ridge, self._warning, self._details)

    def apply(self, columns: Tensor) -> Tensor:
        return self.current.apply(columns)

    def weights(self, kernel: Kernel, centres: Tensor, x: Tensor) -> Tensor:
        return self.current.weights(kernel, centres, x)

    def inverse_diagonal(self) -> Tensor:
        return self.current.inverse_diagonal()

    def logdet(self) -> float:
        return self.current.logdet()


@dataclass(frozen=True)
class Solver(Part):
    """A way to compute a filter's coefficients. A subclass defines `factorize`, or `solve` alone.

    Args:
        tol: the relative residual ‖AC − Y‖/‖Y‖ that each target must reach.
    """

    tol: Tolerance = 1e-6

    #: The option of `solver` that messages name it by.
    option: ClassVar[str] = "<your own>"
    #: Whether an eigendecomposition in float64 may stand in for this solver.
    has_spectrum: ClassVar[bool] = True
    #: Whether it has a dense factor, which solves for hundreds of columns at little cost.
    factorises: ClassVar[Literal["always", "never", "where quicker"]] = "never"

    def check(self, estimator: Filter) -> None:
        """Refuse an estimator that this solver cannot compute."""

    def check_problem(self, kernel: Kernel, points: int) -> None:
        """Refuse a kernel or a number of distinct inputs that this solver cannot take."""

    def require_deviation(self) -> None:
        """Refuse `std=true` if this solver's models have no predictive deviation."""

    def factorize(self, system: System, kernel: Kernel, estimator: Filter) -> Factor:
        """Prepare to solve on the system's inputs, for any targets.

        Args:
            system: m distinct inputs. Its targets only tell how many columns to expect.
            kernel: k.
            estimator: the filter, with its ridge.

        Returns:
            The factor of K + ridge·W⁻¹, on the system's device.
        """
        raise InputError(f"{type(self).__name__} must define factorize or solve.")

    def solve(self, system: System, kernel: Kernel, estimator: Filter) -> Solution:
        """Fit the system's own targets. The arguments are those of `factorize`.

        Returns:
            The solution, whose coefficients have the shape of `system.y`.
        """
        return self.factorize(system, kernel, estimator).solution(system.y)
