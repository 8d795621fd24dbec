"""The choice between solvers, from operation counts. No clock is read, so a run repeats exactly."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.errors import NumericalError, warn
from spikecli.core.memory import largest_order
from spikecli.kernels import Kernel
from spikecli.kernels.products import fused_formula
from spikecli.kernels.sparse import looks_thin
from spikecli.solvers.dense import CHOLESKY_COPIES, DenseSolver
from spikecli.solvers.filters import Filter, Ridge
from spikecli.solvers.iterative import ConjugateGradients
from spikecli.solvers.system import Solution, Solver, System


class _Rates(NamedTuple):
    """Nominal nanoseconds, of which only the ratios matter."""

    fused_value: float
    blocked_value: float
    stored_value: float
    cholesky_per_cube: float
    preconditioner_per_point: float


_RATES = {"cpu": _Rates(1.0, 10.0, 5.0, 4e-3, 8e4), "cuda": _Rates(4e-3, 0.2, 0.03, 1e-5, 2e4)}


class Costs(NamedTuple):
    """The nominal times of a dense solve and of the parts of cg, and cg's likely iterations."""

    dense: float
    setup: float
    iteration: float
    likely_iterations: int

    @property
    def cg(self) -> float:
        return self.setup + self.likely_iterations * self.iteration


def costs(kernel: Kernel, x: Tensor) -> Costs:
    """What it takes to solve on the points x (n, D)."""
    rates, (n, coordinates) = _RATES[x.device.type], x.shape
    build = iteration = 0.0
    for _, part, _ in kernel.terms():
        if looks_thin(part, x, x):
            continue
        formula, effort = fused_formula(part, x, x), n * n * (1 + coordinates / 16)
        once = effort * (rates.fused_value * formula.cost**0.7 if formula else rates.blocked_value)
        build += once
        iteration += once / 3 if formula else once  # Symmetry and float32 each save a part.
    dense = build + rates.stored_value * n**2 + rates.cholesky_per_cube * n**3
    # A few neighbours say less about a point the more dimensions there are.
    likely = 12 if coordinates <= 3 else min(10 * coordinates - 10, 100)
    return Costs(dense, rates.preconditioner_per_point * n, max(iteration, 1.0), likely)


@dataclass(frozen=True)
class AutoSolver(Solver):
    """cg where it should be faster or a dense solve does not fit in memory, else dense.

    Where both are possible, cg may take twice the dense solve's time. If it has not converged by
    then, the dense solver takes over, with a warning.
    """

    max_iter: Count = 500

    def solve(self, system: System, kernel: Kernel, estimator: Filter) -> Solution:
        dense, cg = DenseSolver(self.tol), ConjugateGradients(self.tol, self.max_iter)
        if not isinstance(estimator, Ridge):
            return dense.solve(system, kernel, estimator)
        if len(system.x) > largest_order(CHOLESKY_COPIES, system.x.device):
            return cg.solve(system, kernel, estimator)
        cost = costs(kernel, system.x)
        if cost.dense <= cost.cg:
            return dense.solve(system, kernel, estimator)
        affordable = min(self.max_iter, int(2 * cost.dense / cost.iteration))
        try:
            return cg.replace(max_iter=affordable).solve(system, kernel, estimator)
        except NumericalError:
            warn(
                f"solver=auto tried cg, which did not reach {self.tol:g}, and fell back to the "
                "dense solver. solver=dense would save the attempt."
            )
        solution = dense.solve(system, kernel, estimator)
        return replace(solution, details=solution.details | {"fallback_from": "cg"})
