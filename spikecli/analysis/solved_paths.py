"""What `Modes` gives a path, for more points than an eigendecomposition can take."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from spikecli.analysis.bias_variance import noiseless_system
from spikecli.analysis.modes import errors_of
from spikecli.core.errors import CapacityError, NumericalError, PseudoInverseWarning, warn
from spikecli.data import Dataset, Regression
from spikecli.methods import KernelEstimator
from spikecli.methods.problem import Problem
from spikecli.operators import product_of
from spikecli.solvers import Filter, Ridge, Solution
from spikecli.solvers.iterative.chebyshev import ChebyshevFactor

# Ridges down to this share of the largest eigenvalue leave float64 the digits for any kernel.
_SAFE_RIDGE = 1e-6


@dataclass(frozen=True, eq=False)
class SolvedPaths:
    """Smooth filters of one problem, from ridge solves that neighbours on a path share.

    Where f* is known it is fitted too, which gives the bias². The variance is then that of the
    draw's own noise: the mean squared difference of the two fits, which is unbiased.
    """

    problem: Problem
    factor: ChebyshevFactor

    @classmethod
    def of(cls, method: KernelEstimator, data: Dataset) -> Self:
        problem = method.pose(data)
        system = problem.system
        if data.test.truth is not None and data.task == Regression():
            truth = noiseless_system(data, system)[0] / system.root_counts
            system = system.with_targets(torch.column_stack([system.y, truth]))
        return cls(problem, ChebyshevFactor(system, problem.kernel, Ridge(), method.solver))

    @property
    def largest(self) -> float:
        return self.factor.largest

    def ridge_range(self) -> tuple[float, float]:
        """As `Modes.ridge_range`, with the interpolant's cᵀKc/cᵀc for the least eigenvalue."""
        least = _SAFE_RIDGE * self.largest
        if (end := self._interpolant) and end.coefficients[:, 0].any():
            c = end.coefficients[:, 0]
            least = float(c @ end.fitted[:, 0] / (c @ (c / self.problem.system.counts))) / 100
        return least, 100 * self.largest

    def along(self, filters: Sequence[Filter]) -> list[dict[str, float]]:
        """The errors of each filter. They are NaN for one that the solves cannot reach."""
        ends = [at for at, each in enumerate(filters) if each.is_inverse and not each.ridge]
        places = sorted(set(range(len(filters))).difference(ends))
        found = dict.fromkeys(ends, self._end) if ends else {}
        others = [filters[at] for at in places]
        for group in self.factor.groups(others):
            try:
                weights, c, fitted, _ = self.factor.expand(
                    others, group, self.factor.system.targets
                )
            except NumericalError:
                warn(
                    "Some points of the path are left empty, since ridge solves do not give them "
                    f"to {self.factor.tol:g}. Raise solver.tol or solver.max_iter, or use "
                    "solver=dense."
                )
                continue
            sums = c, fitted, self._predict(c)
            for member, row in zip(group.members, weights, strict=True):
                found[places[member]] = self._errors(*(values @ row for values in sums))
        return [dict(found.get(at) or self._unreached) for at in range(len(filters))]

    @cached_property
    def _interpolant(self) -> Solution | None:
        system, kernel, solver = self.factor.system, self.factor.kernel, self.factor.solver
        try:
            with warnings.catch_warnings(action="ignore", category=PseudoInverseWarning):
                solution = solver.factorize(system, kernel, Ridge()).solution(system.targets)
        except (NumericalError, CapacityError):  # The latter is the pseudo-inverse's.
            return None
        return None if solution.details.get("substitute") else solution

    @cached_property
    def _end(self) -> dict[str, float]:
        if end := self._interpolant:
            return self._errors(end.coefficients, end.fitted, self._predict(end.coefficients))
        return self._unreached

    @cached_property
    def _unreached(self) -> dict[str, float]:
        zeros = torch.zeros_like(self.factor.system.targets)
        return dict.fromkeys(self._errors(zeros, zeros, self._predict(zeros)), math.nan)

    def _predict(self, coefficients: Tensor) -> Tensor:
        """From (m, …) to (q, …)."""
        system, x = self.problem.system, self.problem.data.x_test.to(coefficients)
        values = product_of(self.problem.kernel, x, system.points, coefficients.flatten(1))
        return values.view(len(x), *coefficients.shape[1:])

    def _errors(self, c: Tensor, fitted: Tensor, predictions: Tensor) -> dict[str, float]:
        data, k = self.problem.data, self.problem.system.targets.shape[1]
        squared_norms = (c * fitted).sum(dim=0)[:k]
        errors = errors_of(self.problem, fitted[:, :k], predictions[:, :k], squared_norms)
        if predictions.shape[1] > k and data.test.truth is not None:
            noisy, clean = map(data.units.decode_target, predictions.cpu().T)
            errors["bias_squared"] = float((clean - data.test.truth).square().mean())
            errors["variance"] = float((noisy - clean).square().mean())
        return errors
