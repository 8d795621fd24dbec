"""How well ridge regression with one kernel predicts targets that it has not seen.

Each error is a mean square over the original rows. Equal inputs are left out together, since a
test input has no twin among the training rows.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import torch
from torch import Tensor

from spikecli.core.errors import NumericalError
from spikecli.core.memory import largest_order
from spikecli.core.seeds import Draw
from spikecli.kernels import Kernel
from spikecli.operators import Operator, Request, operator_for
from spikecli.solvers.base import Factor
from spikecli.solvers.choice import costs
from spikecli.solvers.dense import CholeskyFactor, KernelMatrix
from spikecli.solvers.filters import Ridge
from spikecli.solvers.inverses import Spectrum
from spikecli.solvers.iterative import ConjugateGradients, Gram
from spikecli.solvers.system import System

# Leave-one-out serves up to this many distinct inputs, and further where cg would be slower.
LEAVE_ONE_OUT_UP_TO = 4096
# A fifth is held out, and further fifths in turn until there are this many points to score.
_FOLDS, _LEAST_HELD_OUT = 5, 4000
# The inverse's diagonal takes this many matrices, and as many times a dense solve's time.
_INVERSE_COST = 3
_USUAL_RIDGES = 6


def leave_one_out_errors(system: System, spectrum: Spectrum, ridges: Tensor) -> Tensor:
    """The mean squared leave-one-out residual cᵢ/[(K + ridge·I)⁻¹]ᵢᵢ, over rows and targets.

    Args:
        system: the inputs and the targets.
        spectrum: that of the system's kernel matrix.
        ridges: the ridges to score, of shape (q,).

    Returns:
        The errors, of shape (q,).
    """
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
    m, cost = len(system.x), costs(Gram(system, kernel))
    is_quick = m <= LEAVE_ONE_OUT_UP_TO or _INVERSE_COST * cost.dense <= cost.cg
    fits = m <= largest_order(_INVERSE_COST, system.x.device)
    return LeaveOneOut(system) if is_quick and fits else HoldOut(system)


class LeaveOneOut(Validation):
    """`leave_one_out_errors` from a Cholesky factor, which for a few ridges is quicker."""

    method = "leave_one_out"

    def __init__(self, system: System) -> None:
        self._system = system
        self._built: tuple[Kernel, Factor] | None = None

    def error(self, kernel: Kernel, ridge: float) -> float:
        system = self._system
        if self._built is None or self._built[0] is not kernel:
            matrix = KernelMatrix(system, lambda: system.matrix(kernel))
            self._built = kernel, CholeskyFactor(matrix, Ridge(), math.inf)
        factor = self._built[1].with_ridge(ridge)
        try:
            residuals = factor.apply(system.targets) / factor.inverse_diagonal()[:, None]
        except NumericalError:
            return math.inf
        return _sum_of_squares(system, residuals) / system.n


class HoldOut(Validation):
    """Fits on four fifths of the points by cg, scored on the rest."""

    method = "hold_out"

    def __init__(self, system: System) -> None:
        fold = _shuffled(system) % _FOLDS
        count = min(_FOLDS, math.ceil(_LEAST_HELD_OUT * _FOLDS / len(fold)))
        self._parts = [(_part(system, fold != k), _part(system, fold == k)) for k in range(count)]
        self._folds: list[_Fold] = []
        self._mean_square = _sum_of_squares(system, system.targets) / system.n or 1.0
        self._least_error = self._mean_square

    def error(self, kernel: Kernel, ridge: float) -> float:
        if not self._folds or self._folds[0].kernel is not kernel:
            self._folds = [_Fold(kernel, *parts) for parts in self._parts]
        # A solve needs to be accurate only beside the errors that are being compared.
        tol = max(1e-3 * (self._least_error / self._mean_square) ** 0.5, 1e-6)
        try:
            total = sum(fold.sum_of_squares(ridge, tol) for fold in self._folds)
        except NumericalError:
            return math.inf
        error = total / sum(held.n for _, held in self._parts)
        self._least_error = min(self._least_error, error)
        return error


class _Fold:
    """One kernel on one split. Its operators and its Nyström factor serve every ridge."""

    def __init__(self, kernel: Kernel, train: System, held: System) -> None:
        self.kernel, self._train, self._held = kernel, train, held
        self._factor = replace(ConjugateGradients().factorize(train, kernel, Ridge()), doubt=0.5)
        self._predictor: Operator | None = None

    def sum_of_squares(self, ridge: float, tol: float) -> float:
        train, held = self._train, self._held
        coefficients = replace(self._factor, ridge=ridge, tol=tol).solve(train.targets)
        if self._predictor is None or self._predictor.request.accuracy > 2 * tol:
            self._predictor = None  # Its memory is needed for the next one.
            request = Request(held.points, train.points, coefficients.shape[1], _USUAL_RIDGES)
            request = replace(request, single=True, accuracy=tol, in_norm=True)
            self._predictor = operator_for(self.kernel, request)
        return _sum_of_squares(held, self._predictor.matmul(coefficients) - held.targets)


def _sum_of_squares(system: System, residuals: Tensor) -> float:
    """Over the original rows, and as a mean over the targets of `residuals` (m, k)."""
    return float((system.counts @ residuals.square()).mean())


def subsample(system: System, size: int) -> System:
    """A fixed random choice of `size` distinct inputs, or all of them."""
    return _part(system, _shuffled(system) < size)


def _shuffled(system: System) -> Tensor:
    ranks = Draw().rng("validation").permutation(len(system.x))
    return torch.as_tensor(ranks, device=system.x.device)


def _part(system: System, is_kept: Tensor) -> System:
    counts = system.counts[is_kept]
    rows = torch.arange(len(counts), device=counts.device)
    return System(system.x[is_kept], system.y[is_kept], counts, rows)
