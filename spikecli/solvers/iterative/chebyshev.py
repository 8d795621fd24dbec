"""Gradient flow and descent from a few ridge solves, however long the training.

With B = (K + s)⁻¹, a filter's gain is g(λ) = h(λ)/(λ + s), and h is smooth in 1/(λ + s) if the
shift s is near the ridge r = 1/g(0) that the filter resembles. So c = B·p(B)·y for a Chebyshev
series p, whose degree does not depend on t or n. Each term takes one solve.

Unlike Lanczos' iteration on B, this has a bound on its error: the series' remainder over the whole
spectrum, and each solve's true residual. It bounds ‖(K + r)(c − c*)‖/‖y‖, which for ridge
regression is the relative residual.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.fft import dct
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh
from torch import Tensor

from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import NumericalError, PseudoInverseWarning
from spikecli.core.progress import track
from spikecli.core.seeds import Draw
from spikecli.kernels import Kernel
from spikecli.operators import Request, operator_for
from spikecli.solvers.base import Factor, Solver
from spikecli.solvers.filters import Filter, Ridge
from spikecli.solvers.system import Solution, System

_MOST_TERMS, _NODES, _SHIFTS_PER_DECADE = 40, 129, 6
# The share of the tolerance that is left to the series' remainder. The solves have the rest.
_REMAINDER = 0.4
# What a new shift costs, in solves.
_SETUP = 3
_LOOSEST = 0.1
# A narrow kernel on evenly spaced inputs has so many eigenvalues near the largest that Lanczos'
# iteration needs thousands of products to part them. After so many restarts, a bound will do.
_RESTARTS, _SLACK = 25, 1e-3

_ANGLES = np.linspace(0, math.pi, _NODES)
_X, _POLYNOMIALS = np.cos(_ANGLES), np.cos(np.arange(_MOST_TERMS)[:, None] * _ANGLES)


class Group(NamedTuple):
    """Filters, by their places (f,), that share so many solves at one shift."""

    members: list[int]
    shift: float
    terms: int


class Expansion(NamedTuple):
    """A group's solves. A filter's coefficients are their sum with its weights.

    Args:
        weights: of shape (f, terms).
        coefficients: of shape (m, k, terms).
        fitted: K times those, of the same shape.
        error: the largest bound on a filter's relative error.
    """

    weights: Tensor
    coefficients: Tensor
    fitted: Tensor
    error: float


@dataclass(frozen=True, eq=False)
class ChebyshevFactor(Factor):
    """A filter whose gain is a smooth function of each eigenvalue and the largest one.

    Args:
        system: the distinct inputs.
        kernel: k.
        estimator: the filter.
        solver: for the ridge solves. Its `tol` is the most that the bound may be.
    """

    system: System
    kernel: Kernel
    estimator: Filter
    solver: Solver

    @property
    def tol(self) -> float:
        return self.solver.tol

    def with_ridge(self, ridge: float) -> Self:
        return replace(self, estimator=self.estimator.with_ridge(ridge))

    @cached_property
    def largest(self) -> float:
        """The largest eigenvalue of W^½ K W^½ by Lanczos' iteration, or up to 0.1% more."""
        points, root = self.system.points, self.system.root_counts[:, None]
        operator = operator_for(self.kernel, Request(points, points, 1, 10, in_norm=True))

        def product(vector: np.ndarray) -> np.ndarray:
            return (root * operator.matmul(root * root.new_tensor(vector)[:, None])).cpu().numpy()

        start = Draw().rng("Lanczos").exponential(size=(m := len(root)))
        if not (image := product(start)).any() or m == 1:  # ARPACK takes neither.
            return float(image[0, 0] / start[0])
        matrix = LinearOperator((m, m), product, dtype=float)
        lanczos = partial(eigsh, matrix, 1, v0=image[:, 0], ncv=min(m, 8))
        try:  # The eigenvalue's error is of the second order in that of the vector.
            return float(lanczos(tol=self.tol, maxiter=_RESTARTS)[0][0])
        except ArpackNoConvergence:
            return (1 + _SLACK) * float(lanczos(tol=_SLACK)[0][0])

    def solution(self, targets: Tensor) -> Solution:
        estimator, columns = self.estimator, as_columns(targets)
        (group,) = self.groups([estimator])
        found = self.expand([estimator], group, columns)
        c, fitted = found.coefficients @ found.weights[0], found.fitted @ found.weights[0]
        residual = float(self.system.residuals(c, fitted, estimator.ridge, columns).max())
        details = estimator.details(c.new_tensor([self.largest + estimator.ridge]), self.system.n)
        details |= {"ridge_solves": found.weights.shape[1], "error_bound": found.error}
        shaped = shaped_like(c, targets), shaped_like(fitted, targets)
        return Solution(*shaped, "chebyshev", residual, dict(details))

    def groups(self, filters: Sequence[Filter]) -> Iterator[Group]:
        """The filters in groups of like strength, which share their solves."""
        if not filters:
            return
        if not self.largest > 0:
            raise NumericalError("The kernel is 0 on all training inputs, so it has no spectrum.")
        strengths = np.array([self._gains(each, np.zeros(1)).item() for each in filters])
        decades = math.log10(max(strengths.max() * self.largest, 1))
        count = 1 + math.ceil(_SHIFTS_PER_DECADE * decades)
        shifts = self.largest * np.logspace(0, -decades, count)
        terms = np.stack([self._terms_needed(each, shifts) for each in filters])
        if np.isinf(terms.min(axis=1)).any():
            raise NumericalError(
                f"{_MOST_TERMS} ridge solves cannot give this filter to {self.tol:g}. Raise "
                "solver.tol, or use solver=dense."
            )
        for first in np.argsort(-strengths):
            if np.isinf(terms[first]).all():
                continue
            # Of the shifts and lengths that serve it, that with the most filters for each solve.
            lengths = np.maximum(np.sort(terms, axis=0), terms[first])
            served = np.arange(1, len(terms) + 1)[:, None] / (lengths + _SETUP)
            place = np.unravel_index(served.argmax(), served.shape)
            members = np.flatnonzero(terms[:, place[1]] <= lengths[place]).tolist()
            terms[members] = math.inf
            yield Group(members, float(shifts[place[1]]), int(lengths[place]))

    def _gains(self, estimator: Filter, eigenvalues: np.ndarray) -> np.ndarray:
        mu = torch.from_numpy(np.append(eigenvalues, self.largest)) + estimator.ridge
        # Ridge's cut-off is for computed eigenvalues. Here the solves' residuals judge instead.
        gains = 1 / mu if estimator.is_inverse else estimator.gain(mu, self.system.n)
        return gains[:-1].numpy().reshape(eigenvalues.shape)

    def _series(self, estimator: Filter, shifts: np.ndarray) -> tuple[np.ndarray, ...]:
        """h's Chebyshev coefficients (s, terms), and at the nodes (s, nodes) h and (λ + r)/(λ + s).

        x = 1 stands for λ = 0, and x = −1 for the largest eigenvalue.
        """
        top, s = self.largest, shifts[:, None]
        eigenvalues = (top * s * (1 - _X) / (2 * s + top * (1 + _X))).clip(max=top)
        gains = self._gains(estimator, eigenvalues)
        h = gains * (eigenvalues + s)
        coefficients = dct(h, type=1)[:, :_MOST_TERMS] / (_NODES - 1)
        coefficients[:, 0] /= 2
        ridge = 1 / gains[0, 0] if gains.any() else 0.0
        return coefficients, h, (eigenvalues + ridge) / (eigenvalues + s)

    def _remainders(self, estimator: Filter, shifts: np.ndarray) -> np.ndarray:
        """The error (s, terms) that each partial sum leaves, at the worst eigenvalue."""
        coefficients, h, scales = self._series(estimator, shifts)
        sums = (coefficients[..., None] * _POLYNOMIALS).cumsum(axis=1)
        return (scales[:, None] * abs(sums - h[:, None])).max(axis=2)

    def _terms_needed(self, estimator: Filter, shifts: np.ndarray) -> np.ndarray:
        is_enough = self._remainders(estimator, shifts) <= _REMAINDER * self.tol
        return np.where(is_enough.any(axis=1), is_enough.argmax(axis=1) + 1, math.inf)

    def expand(self, filters: Sequence[Filter], group: Group, y: Tensor) -> Expansion:
        """Solve for Tⱼ(X)·y (m, k), with X = slope·B − offset, each as exactly as it counts."""
        members, shift, terms = group
        slope, offset = 2 * shift * (1 + shift / self.largest), 1 + 2 * shift / self.largest
        weights, remainders, effects = np.zeros((3, len(members), terms))
        for row, member in enumerate(members):
            (series,), _, (scales,) = self._series(filters[member], np.array([shift]))
            length = int(self._terms_needed(filters[member], np.array([shift]))[0])
            weights[row, :length] = series[:length]
            remainders[row] = self._remainders(filters[member], np.array([shift]))[0, length - 1]
            effects[row] = (scales * abs(_effects(weights[row], offset))).max(axis=1)
        system = self.system
        factor = self.solver.factorize(system, self.kernel, Ridge(shift))
        sizes = system.norms(y).clamp(min=torch.finfo(y.dtype).tiny)
        coefficients, fitted = y.new_empty(2, terms, *y.shape)
        previous, current, spent = y, y, float(remainders.max())
        for j in track(range(terms), "Ridge solves"):
            effect = effects[:, j].max() * float((system.norms(current) / sizes).max())
            share = (self.tol - spent) / (terms - j)
            factor = factor.within(min(share / (effect or share), _LOOSEST))
            try:
                with warnings.catch_warnings(action="ignore", category=PseudoInverseWarning):
                    solution = factor.solution(current)  # The bound judges it, however it was made.
            except NumericalError as error:
                raise NumericalError(
                    f"To give this filter to {self.tol:g}, a ridge solve was held to a solver.tol "
                    f"of its own. {error}"
                ) from error
            coefficients[j], fitted[j] = solution.coefficients, solution.fitted
            spent += float(effect) * solution.residual
            if not spent <= self.tol:
                raise NumericalError(
                    f"The ridge solves are too inexact to give this filter to {self.tol:g}. "
                    "Raise solver.tol, or use solver=dense."
                )
            image = slope * coefficients[j] / system.counts[:, None] - offset * current
            previous, current = current, 2 * image - previous if j else image
        solves = coefficients.permute(1, 2, 0), fitted.permute(1, 2, 0)
        return Expansion(y.new_tensor(weights), *solves, spent)


def _effects(weights: np.ndarray, offset: float) -> np.ndarray:
    """What each solve's residual adds to (K + s)·c, at each node: (terms, nodes).

    It enters by its own weight, and through all later terms, whose sum is Clenshaw's.
    """
    later = np.zeros((len(weights) + 2, _NODES))
    for j in reversed(range(len(weights))):
        later[j] = weights[j] + 2 * _X * later[j + 1] - later[j + 2]
    later[1] /= 2  # T₁ = X·T₀, where the others have 2X.
    return weights[:, None] + 2 * (_X + offset) * later[1:-1]
