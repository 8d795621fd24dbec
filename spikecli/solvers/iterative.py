"""Preconditioned conjugate gradients on (K + ridge·W⁻¹)c = y, without the matrix.

The solve goes in rounds. Each runs conjugate gradients on the current residual, in float32 while
that makes progress, and ends by computing the residual afresh in float64. Only that true residual
can accept an answer. Where harmonics sum it, it is good to a hundredth of the tolerance.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.errors import InputError, NumericalError
from spikecli.core.progress import Advance, task
from spikecli.kernels import Kernel
from spikecli.kernels.blocked import kernel_diagonal
from spikecli.kernels.gram import Gram
from spikecli.solvers.filters import Filter, Ridge
from spikecli.solvers.preconditioners import Preconditioner
from spikecli.solvers.system import Solution, Solver, System

# A round this long has too weak a preconditioner, and the next gets one of twice the strength.
_LONG_ROUND, _GREATEST_STRENGTH = 40, 4
# A round is fast and steady if each of at least this many steps left less than this share.
_STEADY_STEPS, _FAST_RATE = 3, 0.2


@dataclass(frozen=True)
class ConjugateGradients(Solver):
    """Ridgeless and ridge regression in memory linear in n. Missing `tol` is an error."""

    max_iter: Count = 500

    def check(self, estimator: Filter) -> None:
        if not isinstance(estimator, Ridge):
            raise InputError(
                f"solver=cg computes ridgeless and ridge fits, and {type(estimator).__name__} "
                "needs the kernel matrix's whole spectrum. Use solver=auto or solver=dense."
            )

    def solve(self, system: System, kernel: Kernel, estimator: Filter) -> Solution:
        self.check(estimator)
        if system.y.ndim == 2:
            each = [self.solve(replace(system, y=y), kernel, estimator) for y in system.y.T]
            coefficients = torch.stack([one.coefficients for one in each], dim=1)
            fitted = torch.stack([one.fitted for one in each], dim=1)
            worst = max(each, key=lambda one: one.residual)
            return replace(worst, coefficients=coefficients, fitted=fitted)
        return Iteration(system, kernel, estimator.ridge, self.tol).run(self.max_iter)


class Iteration:
    """One solve in progress."""

    def __init__(self, system: System, kernel: Kernel, ridge: float, tol: float) -> None:
        self.system, self.kernel, self.ridge, self.tol = system, kernel, ridge, tol
        self.gram, self.ridges = Gram(kernel, system.x, tol / 100), ridge / system.counts
        self.iterations, self.strength, self.single = 0, 1, self.gram.has_single
        # Rounding errs by about ε·‖c‖ times this in a product, apart from thin spikes.
        sizes = (weight * kernel_diagonal(part, system.x) for weight, part in self.gram.dense)
        self.roundoff = sum(self._norm(size) for size in sizes) / 2

    def run(self, max_iter: int) -> Solution:
        system, tol, size = self.system, self.tol, self._norm(self.system.y)
        coefficients, fitted = torch.zeros_like(system.y), torch.zeros_like(system.y)
        residual = system.residual(coefficients, fitted, self.ridge)
        self.precondition = self._preconditioner()
        with task("Conjugate gradients") as advance:
            while residual > tol:
                can_strengthen = self.strength < _GREATEST_STRENGTH
                steps = min(max_iter - self.iterations, _LONG_ROUND if can_strengthen else max_iter)
                start, miss = self.iterations, system.y - fitted - self.ridges * coefficients
                step = self._round(miss / (size * residual), residual, steps, advance)
                trial = coefficients + size * residual * step
                trial_fitted = self.gram(trial)
                before, after = residual, system.residual(trial, trial_fitted, self.ridge)
                is_long = self.iterations - start == steps
                # Midway, a growing residual is normal: it is the error's A-norm that falls.
                if after < before or is_long:
                    coefficients, fitted, residual = trial, trial_fitted, after
                if residual <= tol:
                    break
                if self.iterations == max_iter:
                    cause = "Raise solver.max_iter or solver.tol, or use solver=dense."
                    raise self._failure(residual, tol, cause if residual < 1 else _STALLED)
                if is_long:
                    self.strength *= 2
                    del self.precondition  # Its memory is needed for the next one.
                    self.precondition = self._preconditioner()
                elif not (self.single or after < before / 2):
                    raise self._failure(residual, tol, _STALLED)
                self.single &= after < before / 10
        details = {"iterations": self.iterations} | self.precondition.details
        details["summation"] = self.gram.summation
        return Solution(coefficients, fitted, "cg", residual, details)

    def _preconditioner(self) -> Preconditioner:
        x = self.system.x
        return Preconditioner.build(self.kernel, x, self.ridges, self.strength, self.gram.pairs)

    def _round(self, miss: Tensor, scale: float, steps: int, advance: Advance) -> Tensor:
        """About A⁻¹·miss, where `miss` has norm 1 and stands for a relative residual of `scale`."""
        epsilon = torch.finfo(torch.float32 if self.single else torch.float64).eps
        solution, direction, energy = torch.zeros_like(miss), torch.zeros_like(miss), 1.0
        goal, left, rate, length = 0.7 * self.tol / scale, 1.0, 0.0, 0.0
        for step in range(steps):
            slope = self.precondition(miss)
            previous, energy = energy, _dot(miss, slope)
            direction = slope + energy / previous * direction
            # While the residual falls fast and steadily, steps have about the same length. So the
            # one that should reach the goal needs no product: the true residual will judge it.
            if step >= _STEADY_STEPS and rate < _FAST_RATE and left * rate < goal / 2:
                self.iterations += 1
                advance(note=f"residual about {scale * left * rate:.1e}")
                return solution + length * direction
            image = self.gram(direction, self.single) + self.ridges * direction
            curvature = _dot(direction, image)
            if not (0 < energy < math.inf and 0 < curvature < math.inf):
                break
            length = energy / curvature
            solution += length * direction
            miss = miss - length * image
            self.iterations += 1
            before, left = left, self._norm(miss)
            rate = max(rate, left / before)
            advance(note=f"residual {scale * left:.1e}")
            # Below the products' rounding, this residual no longer follows the true one.
            if left < max(goal, epsilon * self.roundoff * float(solution.norm())):
                break
        return solution

    def _norm(self, vector: Tensor) -> float:
        return float((self.system.root_counts * vector).norm())

    def _failure(self, residual: float, tol: float, advice: str) -> NumericalError:
        return NumericalError(
            f"Conjugate gradients did not converge: after {self.iterations} iterations the "
            f"relative residual is {residual:.3g}, and solver.tol is {tol:g}. {advice}"
        )


def _dot(a: Tensor, b: Tensor) -> float:
    return float((a * b).sum())  # `@` would wake BLAS's threads: see `serial_if`.


_STALLED = (
    "It is not falling, so the kernel matrix is too ill-conditioned for float64, or not "
    "positive definite. A thinner spike, a ridge or a smaller bandwidth would make the system "
    "solvable, and solver=dense gives the pseudo-inverse."
)
