"""What the methods that solve a kernel system share: they pose a `Problem`, and solve it."""

import math
import time
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Literal

import torch
from torch import Tensor

from spikecli.data import Classification, Dataset, Predictor
from spikecli.kernels import Kernel
from spikecli.methods.base import Fit, LinearFit, Method, Scalar, no_deviation
from spikecli.solvers import (
    DenseSolver,
    Filter,
    GaussianProcess,
    KernelMachine,
    Ridge,
    Solution,
    Solver,
    System,
)
from spikecli.solvers.left_out import Refit, by_formula

DenseFactor = Literal["cholesky", "spectrum"]

# Up to this many rows, a dense factor costs little more than the solver that `auto` would take.
DENSE_UP_TO = 4096
# Leaving out a fifth of the rows changes a prediction by far more than this residual does.
_FOLD_TOL = 1e-4


@dataclass(frozen=True, eq=False)
class Problem:
    """A kernel method made definite for one data set: every `auto` and `theory` is a number.

    `choices` are those numbers, and `notes` are further details of the fit.
    """

    data: Dataset
    system: System
    kernel: Kernel
    estimator: Filter
    choices: dict[str, Scalar]
    notes: dict[str, Scalar] = field(default_factory=dict)

    def finish(self, solution: Solution, seconds: float) -> Fit:
        """The fit that a solution of this problem amounts to."""
        units = self.data.units
        machine = solution.model(self.kernel, self.system.x)
        is_solved = (
            self.estimator.is_inverse and not {"substitute", "rank"} & solution.details.keys()
        )
        if is_solved and type(machine) is KernelMachine:
            is_dense = solution.solver == "cholesky"
            machine = GaussianProcess.of(machine, self.system, self.estimator.ridge, is_dense)
        norm = math.hypot(*(units.target_scale * solution.rkhs_norms.cpu()).tolist())
        details: dict[str, Scalar] = {
            "rkhs_norm": None if math.isnan(norm) else norm,
            **self.choices,
            "solver": solution.solver,
            "residual": solution.residual,
            **solution.details,
            **self.notes,
        }
        fitted = units.decode_target(solution.fitted[self.system.rows].cpu())
        return Fit(Predictor(machine, units), fitted, seconds, details)


def _refitted(solver: Solver, kernel: Kernel, estimator: Filter, system: System) -> KernelMachine:
    solver = solver.replace(tol=max(solver.tol, _FOLD_TOL))
    return solver.solve(system, kernel, estimator).model(kernel, system.x)


class KernelEstimator(Method):
    """A filter of a kernel matrix. A subclass has a `solver`, and defines `pose`.

    Example:
        >>> from spikecli.kernels import Laplace
        >>> from spikecli.methods import KernelMethod
        >>> KernelMethod(Laplace()).filter
        Ridge(ridge=0.0)
    """

    solver: Solver
    takes_weights = is_linear = True

    @property
    @abstractmethod
    def filter(self) -> Filter:
        """The filter, before any ridge is chosen."""

    @abstractmethod
    def pose(self, data: Dataset) -> Problem:
        """The system, the kernel and the filter for these data."""

    @abstractmethod
    def device_for(self, data: Dataset, factor: DenseFactor | None = None) -> torch.device:
        """Where to fit these data, by `factor` if not by the method's solver."""

    def require_deviation(self) -> None:
        if not self.filter.is_inverse:
            raise no_deviation(type(self.filter).__name__)
        self.solver.require_deviation()

    def factorises(self, n: int) -> bool:
        if self.solver.factorises == "where quicker":
            return n <= DENSE_UP_TO or not (isinstance(self.filter, Ridge) or self.filter.is_smooth)
        return self.solver.factorises == "always"

    def fit(self, data: Dataset) -> Fit:
        start = time.perf_counter()
        problem = self.pose(data)
        solution = self.solver.solve(problem.system, problem.kernel, problem.estimator)
        fit = problem.finish(solution, time.perf_counter() - start)
        refit = partial(_refitted, self.solver, problem.kernel, problem.estimator)
        # Leaving rows out is cheapest while the factor is at hand. Drawn numbers seldom need it.
        is_wanted = data.train.truth is None or isinstance(data.task, Classification)
        known = None
        if is_wanted and solution.factor:
            known = by_formula(problem.system, fit.model.model, solution.factor)
        return replace(fit, refit=Refit(problem.system, refit, known))

    def fit_linear(self, data: Dataset, dense: bool = True) -> LinearFit:
        start, method, solver = time.perf_counter(), self, self.solver
        if dense:
            method = self.replace(device=self.device_for(data, "cholesky"))
            solver = solver if solver.factorises == "always" else DenseSolver(solver.tol)
        problem = method.pose(data)
        system, kernel, estimator = problem.system, problem.kernel, problem.estimator
        factor = cache(partial(solver.factorize, system, kernel, estimator))

        def solve(targets: Tensor) -> Solution:
            if dense:
                return factor().solution(targets)
            return solver.solve(system.with_targets(targets), kernel, estimator)

        return LinearFit(
            problem.finish(solve(system.y), time.perf_counter() - start),
            system,
            lambda x: factor().weights(kernel, system.x, x),
            lambda targets: solve(targets).model(kernel, system.x),
        )
