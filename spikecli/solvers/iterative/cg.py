"""Preconditioned conjugate gradients on (K + ridge·W⁻¹)C = Y, for all targets in one sweep.

The solve goes in rounds. Each runs conjugate gradients on the current residual, in float32 while
that makes progress, and ends by computing the residual from the coefficients. Only that true
residual can accept an answer, and it is good to about a hundredth of the tolerance.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Self

import torch
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.errors import InputError, NumericalError
from spikecli.core.precision import full_precision
from spikecli.core.progress import Advance, task
from spikecli.core.scales import units_of
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel, Sum
from spikecli.kernels.evaluation import kernel_diagonal
from spikecli.operators import Offer, Operator, Request, matrix_of, offer_for, operator_for
from spikecli.operators.composed import Checked, WeightedSum
from spikecli.solvers.base import REMEDIES, Factor, Solver
from spikecli.solvers.definiteness import (
    BEYOND_ROUNDING,
    SAMPLE_SIZE,
    indefinite,
    is_built_in,
    random_rows,
    require_definite_on_samples,
)
from spikecli.solvers.direct.inverses import Spectrum
from spikecli.solvers.filters import Filter, Ridge
from spikecli.solvers.iterative.chebyshev import ChebyshevFactor
from spikecli.solvers.iterative.preconditioners import Preconditioner, Sketch
from spikecli.solvers.system import Solution, System

# A round is fast and steady if each of at least this many steps left less than this share.
_STEADY_STEPS, _FAST_RATE = 3, 0.2
_USUAL_PRODUCTS = 20
# The share of `tol` by which the computation of a residual may err.
_RESIDUAL_ERROR = 0.01
# A product's stated error is its worst entry's. It may be this many times that share, if so many
# rows confirm that the usual entry's is within it.
_WORST_ENTRY, _CONFIRMING_ROWS = 10, 31
# A solve is not tried if rounding should leave this many times the tolerance, on this many rows.
_HOPELESS, _ROUNDING_ROWS = 10, 16


@dataclass(frozen=True)
class ConjugateGradients(Solver):
    """The built-in estimators without a factorisation. Missing `tol` is an error.

    Args:
        tol: the relative residual that each target must reach.
        max_iter: the most iterations to take.

    Example:
        >>> from spikecli.kernels import Laplace
        >>> x = torch.linspace(0, 1, 100, dtype=torch.float64)[:, None]
        >>> solution = ConjugateGradients(1e-9).solve(System.merge(x, x), Laplace(), Ridge(0.1))
        >>> solution.coefficients.shape, solution.residual < 1e-9
        (torch.Size([100, 1]), True)
    """

    max_iter: Count = 500

    option = "cg"
    has_spectrum = False

    def check(self, estimator: Filter) -> None:
        if not (isinstance(estimator, Ridge) or estimator.is_smooth):
            raise InputError(
                f"solver=cg computes the built-in estimators, and {type(estimator).__name__} "
                "needs the kernel matrix's whole spectrum. Use solver=auto or solver=dense."
            )

    def factorize(self, system: System, kernel: Kernel, estimator: Filter) -> Factor:
        self.check(estimator)
        if not isinstance(estimator, Ridge):
            return ChebyshevFactor(system, kernel, estimator, self)
        return IterativeFactor(Gram(system, kernel), estimator.ridge, self.tol, self.max_iter)


@dataclass(frozen=True, eq=False)
class Gram:
    """K = k(x, x) as conjugate gradients use it. Nothing here depends on the ridge."""

    system: System
    kernel: Kernel

    @cached_property
    def _smooth(self) -> "Gram | None":
        """The tuning's, if this kernel at most adds a spike. The system outlives its memory."""
        gram = self.system.prepared.pop() if self.system.prepared else None
        first = self.kernel.first if type(self.kernel) is Sum else None
        return gram if gram and (gram.kernel is self.kernel or gram.kernel is first) else None

    @cached_property
    def quick_offer(self) -> Offer:
        """Float32, unless a float64 matrix that is kept saves more in the residual's product."""
        rough = self.request(_USUAL_PRODUCTS, single=True, accuracy=math.inf)
        if (smooth := self._smooth) and smooth.quick_offer.memory and "quick" in vars(smooth):
            build = partial(_with_spike, smooth.kernel, smooth.quick, self.kernel, rough)
            return smooth.quick_offer._replace(setup=0.0, build=build)
        single, exact = offer_for(self.kernel, rough), offer_for(self.kernel, self.request(2))
        single = single._replace(setup=single.setup + exact.product)
        if not single.memory:
            return single
        double = offer_for(self.kernel, replace(rough, single=False))
        return min(single, double, key=lambda offer: offer.cost(rough))

    @cached_property
    def quick(self) -> Operator:
        """The quickest products, which may be float32."""
        operator = self.quick_offer.build()
        assert operator is not None
        return operator

    @cached_property
    def sketch(self) -> Sketch:
        require_definite_on_samples(self.kernel, self.system.points)
        product, smooth = self.quick_offer.product, self._smooth.sketch if self._smooth else None
        vars(self)["_smooth"] = None  # All that is needed of it has been taken.
        return Sketch(self.kernel, self.system.points, product, smooth)

    @cached_property
    def last_used(self) -> dict[float, tuple[Preconditioner, Iterator[Preconditioner]]]:
        """The last solve's preconditioner and the stronger ones, under its ridge."""
        return {}

    @cached_property
    def exact(self) -> Callable[[float], Operator]:
        """From an accuracy to float64 products that have it. The last are kept."""
        return lru_cache(1)(partial(_exact, self.kernel, self.request(2), self.quick))

    def request(self, products: int, single: bool = False, accuracy: float = 1e-8) -> Request:
        points, columns = self.system.points, self.system.targets.shape[1]
        return Request(points, points, columns, products, single, accuracy, in_norm=True)


def _with_spike(smooth: Kernel, known: Operator, kernel: Kernel, request: Request) -> Operator:
    """The operator of `kernel`, which is `smooth` or that plus a spike, from the `known` one."""
    if kernel is smooth or not isinstance(kernel, Sum):
        return known
    return WeightedSum(kernel, request, [(1.0, known), (1.0, operator_for(kernel.second, request))])


def _exact(kernel: Kernel, request: Request, quick: Operator, accuracy: float) -> Operator:
    request = replace(request, accuracy=accuracy)
    fresh = partial(operator_for, kernel, request)
    return fresh() if quick.is_single else Checked(quick, request, lambda rows: fresh())


@dataclass(frozen=True, eq=False)
class IterativeFactor(Factor):
    """Each solve is a run of conjugate gradients, to `tol`."""

    gram: Gram
    ridge: float
    tol: float
    max_iter: int

    def solution(self, targets: Tensor) -> Solution:
        units = units_of(as_columns(targets))  # Float32 products have a far smaller range.
        solution = _Solve(self, as_columns(targets) / units).run()
        coefficients, fitted = units * solution.coefficients, units * solution.fitted
        return replace(
            solution,
            coefficients=shaped_like(coefficients, targets),
            fitted=shaped_like(fitted, targets),
            factor=self,
        )

    def quadratic(self, columns: Tensor) -> Tensor:
        """bᵀA⁻¹b (q,) as 2bᵀc − cᵀAc, whose error is of the second order in that of c."""
        solution = self.solution(columns)
        c = solution.coefficients
        images = solution.fitted + self.ridge * c / self.gram.system.counts[:, None]
        return _dots(c, 2 * columns - images)

    def rough_inverse_diagonals(self, checked: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The diagonals (m,) of ever stronger preconditioners, each with A⁻¹'s at `checked` (q,).

        Those come from one round, whose error enters them in the second order.
        """
        units = self.gram.system.unit_columns(checked)
        solve = _Solve(self, units)
        if (exact := solve.rough_forms()) is None:
            exact = self.quadratic(units)
        yield solve.preconditioner.inverse.diagonal(), exact
        while solve.preconditioner.patience < math.inf:
            solve.strengthen()
            yield solve.preconditioner.inverse.diagonal(), exact

    def with_ridge(self, ridge: float) -> Self:
        return replace(self, ridge=Ridge(ridge).ridge)

    def within(self, tol: float) -> Self:
        return replace(self, tol=tol)


class _Solve:
    """One solve in progress. Each target has its own step lengths, and its own residual."""

    def __init__(self, factor: IterativeFactor, targets: Tensor) -> None:
        self.factor, self.gram, self.system = factor, factor.gram, factor.gram.system
        self.targets, self.ridges = targets, factor.ridge / self.system.counts
        sizes = self.system.norms(targets)
        self.sizes = sizes.where(sizes > 0, 1.0)
        self.iterations, self.summation = 0, Operator.summation
        used = self.gram.last_used.get(factor.ridge)
        self.gram.last_used.clear()
        self.stronger = used[1] if used else self.gram.sketch.preconditioners(self.ridges)
        self.preconditioner = used[0] if used else next(self.stronger)
        self.single = self.gram.quick.is_single
        # Rounding errs by about ε·‖c‖ times this in a product.
        self.roundoff = float(self.system.norms(self.gram.sketch.wide_diagonal[:, None])) / 2
        # The last C whose product KC was taken in float64, and that product.
        self.anchor = torch.zeros_like(targets), torch.zeros_like(targets)
        # The last directions d with dᵀAd < 0, which may also be rounding's doing.
        self.negative_direction: Tensor | None = None

    @property
    def exact(self) -> Operator:
        return self.gram.exact(_RESIDUAL_ERROR * self.factor.tol)

    def strengthen(self) -> None:
        del self.preconditioner  # Its memory is needed for the next one.
        self.preconditioner = next(self.stronger)

    @full_precision()
    def rough_forms(self) -> Tensor | None:
        """bᵀA⁻¹b (k,) for each target b, or None if one round does not reach the tolerance."""
        steps = int(min(self.factor.max_iter, self.preconditioner.patience))
        with task("Conjugate gradients") as advance:
            scales = torch.ones_like(self.sizes)
            solution, claimed = self._round(self.targets / self.sizes, scales, steps, advance)
        return self.sizes * _dots(self.targets, solution) if claimed <= self.factor.tol else None

    @full_precision()
    def run(self) -> Solution:
        tol, max_iter = self.factor.tol, self.factor.max_iter
        coefficients, fitted = self.anchor
        residuals = self._residuals(coefficients, fitted)
        with task("Conjugate gradients") as advance:
            while not (before := float(residuals.max())) <= tol:
                steps = int(min(max_iter - self.iterations, self.preconditioner.patience))
                start, scales = self.iterations, self.sizes * residuals.where(residuals > 0, 1.0)
                residual = self.targets - fitted - self.ridges[:, None] * coefficients
                step, claimed = self._round(residual / scales, residuals, steps, advance)
                trial = coefficients + scales * step
                trial_fitted = self._fitted(trial)
                trial_residuals = self._residuals(trial, trial_fitted)
                after, is_long = float(trial_residuals.max()), self.iterations - start == steps
                # Midway, a growing residual is normal: it is the error's A-norm that falls.
                is_kept = (trial_residuals < residuals) | (is_long & trial_residuals.isfinite())
                coefficients = trial.where(is_kept, coefficients)
                fitted = trial_fitted.where(is_kept, fitted)
                residuals = trial_residuals.where(is_kept, residuals)
                if (worst := float(residuals.max())) <= tol:
                    break
                if self.iterations == max_iter:
                    raise self._failure(worst, _UNFINISHED if worst < 1 else _STALLED)
                if is_long:
                    self.strengthen()
                elif not (self.single or after < before / 2):
                    rounding = self._rounding(trial / self.sizes)
                    is_known = worst < _HOPELESS * rounding
                    raise self._failure(
                        worst, _ROUNDED.format(rounding=rounding) if is_known else _STALLED
                    )
                # Float32 has served if the round gained much, or was merely cut short.
                self.single &= after < before / 10 or (is_long and after < 2 * claimed)
        self._require_no_negative_form(coefficients, fitted)
        self.gram.last_used[self.factor.ridge] = self.preconditioner, self.stronger
        details: dict[str, float | int | str] = {
            "iterations": self.iterations,
            "preconditioner": self.preconditioner.name,
            "preconditioner_rank": self.preconditioner.rank,
            "summation": self.summation,
        }
        return Solution(coefficients, fitted, "cg", float(residuals.max()), details)

    def _round(
        self, residual: Tensor, scales: Tensor, steps: int, advance: Advance
    ) -> tuple[Tensor, float]:
        """About A⁻¹·residual (m, k), and the largest relative residual that the recurrence claims.

        Each column has norm 1, and stands for the relative residual in `scales` (k,).
        """
        z = self.preconditioner.inverse(residual)
        if not self.iterations:
            self._foresee_rounding(residual, z)
        operator = self.gram.quick if self.single else self.exact
        epsilon = torch.finfo(torch.float32 if self.single else torch.float64).eps
        solution, direction = torch.zeros_like(residual), torch.zeros_like(residual)
        rz, norms, alpha = (torch.ones_like(scales) for _ in range(3))
        goals, is_open, rate = 0.7 * self.factor.tol / scales, scales > self.factor.tol, 0.0
        for step in range(steps):
            z = self.preconditioner.inverse(residual) if step else z
            previous_rz, rz = rz, _dots(residual, z)
            is_open &= (rz > 0) & rz.isfinite()
            direction = (z + rz / previous_rz * direction).where(is_open, 0.0)
            # While the residual falls fast and steadily, alpha hardly changes. So the step that
            # should reach the goal needs no product: the true residual will judge it.
            is_steady = step >= _STEADY_STEPS and rate < _FAST_RATE
            if is_steady and (norms * rate < goals / 2)[is_open].all():
                self.iterations += 1
                claimed = float((scales * norms).max()) * rate
                advance(note=f"residual about {claimed:.1e}")
                return solution + alpha * direction, claimed
            image = operator.matmul(direction) + self.ridges[:, None] * direction
            curvature = _dots(direction, image)
            if (curvature < 0).any():
                self.negative_direction = direction
            is_open &= (curvature > 0) & curvature.isfinite()
            if not is_open.any():
                break
            alpha = (rz / curvature).where(is_open, 0.0)
            solution += alpha * direction
            residual = residual - alpha * image
            self.iterations += 1
            previous_norms, norms = norms, self.system.norms(residual)
            rate = max(rate, float((norms / previous_norms)[is_open].max()))
            advance(note=f"residual {float((scales * norms).max()):.1e}")
            # Below the products' rounding, this residual no longer follows the true one.
            floors = epsilon * self.roundoff * _dots(solution, solution).sqrt()
            is_open &= norms >= torch.maximum(goals, floors)
            if not is_open.any():
                break
        return solution, float((scales * norms).max())

    def _foresee_rounding(self, targets: Tensor, guess: Tensor) -> None:
        """Skip float32, or refuse the solve, where the coefficients will be too large for it.

        The targets (m, k) have norm 1, and `guess` is the preconditioner's solution for them.
        """
        # Smooth targets can have a far larger guess than solution. Their yᵀc stays small, though.
        sizes = guess.norm(dim=0)
        likely = sizes.minimum(_dots(targets, guess) * math.sqrt(self.system.n))
        bound = self.roundoff * float(likely.max())
        self.single &= torch.finfo(torch.float32).eps * bound < 1
        limit = _HOPELESS * self.factor.tol
        if torch.finfo(torch.float64).eps * bound > limit:
            rounding = self._rounding(guess * (likely / sizes).nan_to_num())
            if rounding > limit:
                self.negative_direction = guess
                raise self._failure(None, _ROUNDED.format(rounding=rounding))

    def _rounding(self, coefficients: Tensor) -> float:
        """About the norm of what float64 loses in the terms of KC, for the worst column."""
        points = self.system.points
        sample = Points(random_rows(points.values, _ROUNDING_ROWS))
        squares = matrix_of(self.gram.kernel, sample, points).square_() @ coefficients.square()
        norm = float((self.system.n * squares.mean(dim=0)).sqrt().max())
        return torch.finfo(torch.float64).eps * norm

    def _fitted(self, coefficients: Tensor) -> Tensor:
        """KC. A change since the anchor that is small enough is multiplied in float32."""
        anchor, anchor_fitted = self.anchor
        if self.single:
            change, quick = coefficients - anchor, self.gram.quick
            # The anchor's own rounding counts too, since the solve has by now fitted it.
            rounding = torch.finfo(torch.float64).eps * self.roundoff * anchor.norm(dim=0)
            errors = math.sqrt(self.system.n) * quick.error(change) + rounding
            excess = float((errors / (_RESIDUAL_ERROR * self.factor.tol * self.sizes)).max())
            if excess <= _WORST_ENTRY:
                product = quick.matmul(change)
                if excess <= 1 or self._is_confirmed(change, product, rounding):
                    self.summation = self.summation if anchor.any() else quick.summation
                    return anchor_fitted + product
        self.anchor = coefficients, self.exact.matmul(coefficients)
        self.summation = self.exact.summation
        return self.anchor[1]

    def _is_confirmed(self, change: Tensor, product: Tensor, rounding: Tensor) -> bool:
        """Whether three times the product's error on some whole rows is within what is allowed."""
        points = self.system.points
        rows = random_rows(torch.arange(len(points), device=change.device), _CONFIRMING_ROWS)
        exact = matrix_of(self.gram.kernel, Points(points.values[rows]), points) @ change
        errors = 3 * (self.system.n * (product[rows] - exact).square().mean(dim=0)).sqrt()
        return bool((errors + rounding <= _RESIDUAL_ERROR * self.factor.tol * self.sizes).all())

    def _residuals(self, coefficients: Tensor, fitted: Tensor) -> Tensor:
        return self.system.residuals(coefficients, fitted, self.factor.ridge, self.targets)

    def _require_no_negative_form(self, columns: Tensor, images: Tensor) -> None:
        """Refuse a user's kernel if vᵀKv < 0 for a column v, given Kv. Samples can miss that."""
        kernel, forms = self.gram.kernel, _dots(columns, images)
        if is_built_in(kernel) or not (forms < 0).any():
            return
        squares, trace = _dots(columns, columns), kernel_diagonal(kernel, self.system.x).sum()
        error_bound = self.factor.tol * self.sizes * squares.sqrt()
        if (forms < -BEYOND_ROUNDING * trace * squares - error_bound).any():
            least = float((forms / squares).nan_to_num().min())
            raise indefinite(kernel, len(columns), f"has an eigenvalue of {least:.3g} or less")

    def _failure(self, residual: float | None, advice: str) -> NumericalError:
        """The error for a solve that reached this residual, or that was not tried."""
        if self.negative_direction is not None and not is_built_in(self.gram.kernel):
            self._require_no_negative_form(
                self.negative_direction, self.exact.matmul(self.negative_direction)
            )
        if not self.factor.ridge:
            x = random_rows(self.system.x, SAMPLE_SIZE)
            rank = Spectrum.of(System.merge(x, x[:, 0]), self.gram.kernel).rank
            advice = advice if rank is None else _LOW_RANK.format(rank=rank)
        outcome = "did not converge, and stopped before the first step:"
        if residual is not None:
            outcome = (
                f"did not converge: after {self.iterations} iterations the relative residual is "
                f"{residual:.3g}, and"
            )
        return NumericalError(
            f"Conjugate gradients {outcome} solver.tol is {self.factor.tol:g}. {advice}"
        )


def _dots(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dim=0)  # `@` would wake BLAS's threads: see `serial_if`.


_UNFINISHED = "Raise solver.max_iter or solver.tol, or use solver=dense."
_STALLED = (
    f"It is not falling, so the kernel matrix is too ill-conditioned for float64. {REMEDIES} "
    "solver=dense gives the pseudo-inverse."
)
_ROUNDED = (
    "The kernel matrix is too ill-conditioned for float64: the coefficients are so large that "
    "their rounding alone leaves a relative residual of about {rounding:.0e} or more. "
    f"{REMEDIES} solver=dense gives the pseudo-inverse."
)
_LOW_RANK = (
    "The kernel matrix is rank-deficient (rank {rank} on a sample), so no function fits all the "
    "targets. solver=dense gives the least-norm solution, and cg needs a ridge."
)
