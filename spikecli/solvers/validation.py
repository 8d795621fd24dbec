"""How well ridge regression with one kernel predicts targets that it has not seen.

Each error is a mean square over the original rows. Equal inputs are left out together, since a
test input has no twin among the training rows.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from spikecli.core.errors import NumericalError
from spikecli.core.memory import largest_order
from spikecli.core.seeds import Draw
from spikecli.kernels import Kernel, kernel_product
from spikecli.solvers.choice import costs
from spikecli.solvers.dense import Spectrum, cholesky
from spikecli.solvers.filters import Ridge
from spikecli.solvers.iterative import ConjugateGradients
from spikecli.solvers.system import System

# Leave-one-out serves up to this many distinct inputs, and further where cg would be slower.
LEAVE_ONE_OUT_UP_TO = 4096
# A fifth is held out, and further fifths in turn until there are this many points to score.
_FOLDS, _LEAST_HELD_OUT = 5, 4000
# The inverse's diagonal takes this many matrices, and as many times a dense solve's time.
_INVERSE_COST = 3


def leave_one_out_errors(system: System, spectrum: Spectrum, ridges: Tensor) -> Tensor:
    """The mean squared leave-one-out residual cᵢ/[(K + ridge·I)⁻¹]ᵢᵢ, for each of `ridges` (k,)."""
    gains = 1 / (spectrum.values[:, None] + ridges)
    diagonals, errors = spectrum.vectors.square() @ gains, torch.zeros_like(ridges)
    for projected in (system.root_counts * system.targets.T) @ spectrum.vectors:
        errors += (spectrum.vectors @ (gains * projected[:, None]) / diagonals).square().sum(dim=0)
    return errors / (system.n * system.targets.shape[1])


class Validation(ABC):
    """Scores one kernel and ridge at a time. A system that cannot be solved scores infinity."""

    method: str

    @abstractmethod
    def error(self, kernel: Kernel, ridge: float) -> float: ...


def validation_for(system: System, kernel: Kernel) -> Validation:
    m, cost = len(system.x), costs(kernel, system.x)
    is_quick = m <= LEAVE_ONE_OUT_UP_TO or _INVERSE_COST * cost.dense <= cost.cg
    fits = m <= largest_order(_INVERSE_COST, system.x.device)
    return LeaveOneOut(system) if is_quick and fits else HoldOut(system)


class LeaveOneOut(Validation):
    """`leave_one_out_errors` from a Cholesky inverse, which for a few ridges is quicker."""

    method = "leave_one_out"

    def __init__(self, system: System) -> None:
        self._system = system
        self._built: tuple[Kernel, Tensor] | None = None

    def error(self, kernel: Kernel, ridge: float) -> float:
        system = self._system
        if self._built is None or self._built[0] is not kernel:
            self._built = kernel, system.matrix(kernel)
        if (factored := cholesky(self._built[1], ridge)) is None:
            return math.inf
        residuals = factored(system.root_counts[:, None] * system.targets).T / factored.diagonal()
        return float(residuals.square().mean(dim=0).sum()) / system.n


class HoldOut(Validation):
    """Fits on four fifths of the points by cg, scored on the rest."""

    method = "hold_out"

    def __init__(self, system: System) -> None:
        fold = _shuffled(system) % _FOLDS
        count = min(_FOLDS, math.ceil(_LEAST_HELD_OUT * _FOLDS / len(fold)))
        self._folds = [(_part(system, fold != k), _part(system, fold == k)) for k in range(count)]
        self._mean_square = float((system.counts @ system.y.square()).mean()) / system.n or 1.0
        self._least_error = self._mean_square

    def error(self, kernel: Kernel, ridge: float) -> float:
        # A solve needs to be accurate only beside the errors that are being compared.
        solver = ConjugateGradients(
            max(1e-3 * (self._least_error / self._mean_square) ** 0.5, 1e-6)
        )
        total = 0.0
        for train, held in self._folds:
            try:
                coefficients = solver.solve(train, kernel, Ridge(ridge)).coefficients
            except NumericalError:
                return math.inf
            misses = kernel_product(kernel, held.x, train.x, coefficients) - held.y
            total += float((held.counts @ misses.square()).mean())
        error = total / sum(held.n for _, held in self._folds)
        self._least_error = min(self._least_error, error)
        return error


def subsample(system: System, size: int) -> System:
    """A fixed random choice of `size` distinct inputs, or all of them."""
    return _part(system, _shuffled(system) < size)


def _shuffled(system: System) -> Tensor:
    ranks = Draw().rng("validation").permutation(len(system.x))
    return torch.as_tensor(ranks, device=system.x.device)


def _part(system: System, is_kept: Tensor) -> System:
    counts = system.counts[is_kept]
    rows = torch.repeat_interleave(counts.long())
    return System(system.x[is_kept], system.y[is_kept], counts, rows)
