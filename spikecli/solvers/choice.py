"""The choice between solvers."""

from dataclasses import dataclass

from spikecli.kernels import Kernel
from spikecli.solvers.dense import DenseSolver
from spikecli.solvers.filters import Filter
from spikecli.solvers.system import Solution, Solver, System


@dataclass(frozen=True)
class AutoSolver(Solver):
    """The solver that suits the system."""

    def solve(self, system: System, kernel: Kernel, estimator: Filter) -> Solution:
        return DenseSolver(self.tol).solve(system, kernel, estimator)
