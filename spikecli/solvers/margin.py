"""The hard-margin classifier without an intercept: the least ‖f‖ with sᵢ·f(xᵢ) ≥ 1, for signs s.

It is f = Σ sᵢαᵢk(·, xᵢ), where α ≥ 0 minimises ½αᵀQα − Σα, and Qᵢⱼ = sᵢsⱼk(xᵢ, xⱼ). Q can be
singular, so α is the limit of proximal steps, which add ½ε‖α − anchor‖² for a falling ε. Each such
step is a soft-margin machine with squared slacks. Newton's method solves that in a few ridge
regressions on the points inside the margin, and any `Solver` can do those.

No step is trusted. For any α ≥ 0 the best margin 1/‖f‖ lies between min s·f/‖f‖ and ‖f‖/Σα. These
two bounds accept an answer, and the upper one shows when the classes cannot be separated.
"""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.errors import InputError, NumericalError, SpikeWarning
from spikecli.core.memory import largest_order
from spikecli.core.model import Split
from spikecli.core.progress import task
from spikecli.core.seeds import Draw
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import kernel_diagonal
from spikecli.kernels.features import feature_count
from spikecli.operators import Operator, Request, offer_for, operator_for
from spikecli.solvers.base import Solver
from spikecli.solvers.definiteness import definite_matrix, require_definite_on_samples
from spikecli.solvers.direct.dense import CholeskyFactor
from spikecli.solvers.filters import Ridge
from spikecli.solvers.machine import KernelMachine
from spikecli.solvers.system import System
from spikecli.solvers.variances import Prior

_ROUNDING = torch.finfo(torch.float64).eps
# Steps that move no point across the margin only refine, and a few of those must do.
_MOST_STEPS, _MOST_REFINEMENTS = 2000, 30
# The first ε as a share of the kernel's diagonal, and each next one as a share of the last.
_FIRST_RIDGE = _FALL = 0.01
# More points than this start from the solution for a quarter of them.
_LEAST_SAMPLED = 500
# A Newton step solves for a correction, so that its error shrinks by this factor each time.
_STEP_TOL = 1e-3
# The points inside the margin have settled once a step changes at most this share of them.
_SETTLED = 0.01
# Up to this many points the kernel matrix is kept, and its parts are solved by Cholesky.
_SMALL = 2048
# A larger one is kept if it costs less than so many products for each class.
_PRODUCTS = 5


@dataclass(frozen=True, eq=False)
class MarginMachine(KernelMachine):
    """The scores (1 + f)/2 of each class's f, which are the one-hot labels on the margin.

    Args:
        kernel: k.
        centres: the support vectors of any class, of shape (n, D).
        coefficients: those of f/2, of shape (n, classes).
    """

    def split(self, x: Tensor) -> Split:
        signal, spike = super().split(x)
        return Split(signal + 0.5, spike)


class Margin(NamedTuple):
    """A function with min s·f = 1 on m points.

    Args:
        coefficients: s·α, of shape (m,). They are 0 but for the support vectors.
        fitted: f at the points, of shape (m,).
        gap: the duality gap, as a share of ½‖f‖².
        steps: the linear systems that were solved.
    """

    coefficients: Tensor
    fitted: Tensor
    gap: float
    steps: int


@dataclass(frozen=True, eq=False)
class MarginProblem:
    """Distinct inputs and a kernel, with all that the machines of several classes share.

    Args:
        system: m distinct inputs. Its targets only tell how many classes to expect.
        kernel: k.
        solver: for the Newton steps. Its `tol` bounds the relative duality gap.

    Example:
        >>> from spikecli.kernels import LinearKernel
        >>> from spikecli.solvers import AutoSolver
        >>> x = torch.tensor([[-2.0], [3.0], [4.0]], dtype=torch.float64)
        >>> problem = MarginProblem(System.merge(x, x), LinearKernel(), AutoSolver())
        >>> problem.solve(x[:, 0].sign()).fitted.round(decimals=9).tolist()
        [-1.0, 1.5, 2.0]
    """

    system: System
    kernel: Kernel
    solver: Solver

    def solve(self, signs: Tensor, name: str = "one class") -> Margin:
        """The function of the widest margin for the signs (m,) of the class with this name.

        Raises:
            InputError: if float64 can tell no margin from 0.
            NumericalError: if the duality gap stays above the tolerance.
        """
        nugget, tol = self._nugget, self.solver.tol
        c, f = self._start(signs, name)
        anchor, ridge, gap = signs * c, self._needed(_FIRST_RIDGE * self._height), 1.0
        slacks = torch.where(anchor > 0, (nugget + ridge) * anchor, 1 - signs * f)
        changes: list[int] = []  # How many points each step with this ε moved across the margin.
        refinements = 0
        with task("Widest margin") as advance:
            for step in range(1, _MOST_STEPS + 1):
                goals, is_inside = 1 + ridge * anchor, slacks > 0
                new_c, new_f = self._newton(is_inside, signs * goals - f, c, ridge)
                alpha, count = signs * new_c, int(is_inside.sum())
                if (alpha >= 0).all():
                    found = _scaled(signs, new_c, new_f, step)
                    if (gap := found.gap) <= tol:
                        return found
                advance(note=f"{count:,} support vectors")
                # Inside, the slack is a multiple of α, whose sign outlasts an inexact solve.
                new_slacks = torch.where(is_inside, (nugget + ridge) * alpha, goals - signs * new_f)
                changes.append(int(((new_slacks > 0) != is_inside).sum()))
                if (refinements := refinements + (not changes[-1])) > _MOST_REFINEMENTS:
                    break
                is_settled, length = changes[-1] <= (_SETTLED * count if ridge else 0), 1.0
                # Full steps are quick, but they can cycle. Shortened ones always descend.
                if not is_settled and changes[-1] >= min(changes[:-1], default=math.inf):
                    change = new_c - c
                    norm = torch.stack([c, change]) @ (new_f - f - nugget * change)
                    length = _step_length(slacks, new_slacks, 1 / (nugget + ridge), norm)
                c, f = c.lerp(new_c, length), f.lerp(new_f, length)
                slacks = slacks.lerp(new_slacks, length)
                if is_settled and ridge:
                    anchor, changes = alpha.clamp(min=0), []
                    self._require_margin(signs * anchor, name)
                    ridge = self._needed(max(ridge * _FALL, self._least_ridge))
        raise NumericalError(
            f"The widest margin for {name} was not found: after {step:,} steps the relative "
            f"duality gap is {gap:.3g}, and solver.tol is {tol:g}. A spike or a smaller bandwidth "
            "would make the problem better conditioned."
        )

    def _start(self, signs: Tensor, name: str) -> tuple[Tensor, Tensor]:
        """The coefficients and values (m,) of the widest margin on a sample.

        That spares large solves where few points are support vectors, or none can separate.
        """
        c = torch.zeros_like(signs)
        if len(signs) > _LEAST_SAMPLED:
            index, problem = self._sample
            c[index] = problem.solve(signs[index], name).coefficients
        return c, self._product(c)

    def _needed(self, ridge: float) -> float:
        """This ε, or 0 if a thin spike is a larger ridge already."""
        return ridge if self._nugget.min() < ridge else 0.0

    def _newton(
        self, is_inside: Tensor, misses: Tensor, start: Tensor, ridge: float
    ) -> tuple[Tensor, Tensor]:
        """Ridge regression on the points inside the margin: its coefficients and values (m,).

        It corrects the coefficients `start` (m,), whose values fall short by `misses` (m,).
        """
        c, index = start.where(is_inside, 0.0), is_inside.nonzero()[:, 0]
        if len(index):
            residual = (misses + self._product(start - c) - ridge * c)[index]
            part, factor = _distinct(self.system.x[index], residual), None
            if self._matrix is not None and len(index) <= 2 * _SMALL:
                factor = CholeskyFactor.of(part, self._matrix[index[:, None], index], ridge)
            if factor:
                c[index] += factor.apply(residual[:, None])[:, 0]
            else:
                solver = self.solver.replace(tol=_STEP_TOL)
                # However a step was solved, the gap judges it.
                with warnings.catch_warnings(action="ignore", category=SpikeWarning):
                    c[index] += solver.solve(part, self.kernel, Ridge(ridge)).coefficients
        return c, self._product(c)

    def _product(self, c: Tensor) -> Tensor:
        """K·c, for c (m,), far more accurately than the tolerance."""
        if not len(index := c.nonzero()[:, 0]):
            return torch.zeros_like(c)
        if self._matrix is not None:
            return self._matrix @ c
        if 2 * len(index) > len(c):  # The whole is symmetric, and its set-up is kept.
            return self._whole.matmul(c[:, None])[:, 0]
        return self._columns(Points(self.system.x[index])).matmul(c[index, None])[:, 0]

    def _columns(self, points: Points) -> Operator:
        request = Request(self.system.points, points, accuracy=self.solver.tol / 100)
        return operator_for(self.kernel, request)

    def _require_margin(self, c: Tensor, name: str) -> None:
        """Refuse the classes if the upper bound from c = s·α is lost in the rounding of K·c."""
        total, square = float(c.abs().sum()), abs(float(c @ self._product(c)))
        if not total or square > total**2 * self._least_ridge:
            return
        features = feature_count(self.kernel, self.system.x)
        cause = (
            f"it has only {features:,} features"
            if features and features < len(c)
            else "it is too smooth for how closely the classes mingle"
        )
        raise InputError(
            f"The kernel cannot separate {name} from the other training rows, since {cause}: no "
            f"margin is wider than {math.sqrt(square) / total:.1e}, which float64 cannot resolve "
            f"to solver.tol={self.solver.tol:g}. A spike, as with spike=laplace, separates any "
            "distinct inputs, and gives the soft margin."
        )

    @cached_property
    def _whole(self) -> Operator:
        return self._columns(self.system.points)

    @cached_property
    def _sample(self) -> tuple[Tensor, "MarginProblem"]:
        x, y = self.system.x, self.system.y
        index = torch.as_tensor(Draw().rng("margin").permutation(len(x))[::4], device=x.device)
        return index, replace(self, system=_distinct(x[index], y[index]))

    @cached_property
    def _height(self) -> float:
        """The mean of K's diagonal, or 1 for a kernel that vanishes on all the inputs."""
        return float(kernel_diagonal(self.kernel, self.system.x).mean()) or 1.0

    @property
    def _least_ridge(self) -> float:
        """Also the least squared margin: Σα is its inverse, and K·c errs by a share of Σα."""
        return _ROUNDING * self._height / self.solver.tol / 10

    @cached_property
    def _nugget(self) -> Tensor:
        """What a thin spike adds to K's diagonal (m,). It only steers the steps."""
        return Prior(self.system, self.kernel, 0.0).training_noise

    @cached_property
    def _matrix(self) -> Tensor | None:
        """K (m, m), if it is small, or fits in memory and is dear to compute again."""
        points, classes = self.system.points, self.system.targets.shape[1]
        is_kept = len(points) <= _SMALL
        if not is_kept and len(points) <= largest_order(2, points.values.device):
            entries, products = Request(points, points, columns=0), Request(points, points)
            once, each = (offer_for(self.kernel, use).cost(use) for use in (entries, products))
            is_kept = not points.has_few_coordinates and once < _PRODUCTS * classes * each
        if is_kept and self.solver.factorises != "never":
            return definite_matrix(self.kernel, points)
        require_definite_on_samples(self.kernel, points)
        return None


def _distinct(x: Tensor, y: Tensor) -> System:
    return System(x, y, x.new_ones(len(x)), torch.arange(len(x), device=x.device))


def _scaled(signs: Tensor, c: Tensor, f: Tensor, steps: int) -> Margin:
    """f = K·c scaled to the margin 1, with its gap to the best multiple of α = s·c ≥ 0."""
    least, square = float((signs * f).min()), float(c @ f)
    if not (least > 0 and square > 0):
        return Margin(c, f, 1.0, steps)
    gap = 1 - (least * float(c.abs().sum()) / square) ** 2
    return Margin(c / least, f / least, abs(gap), steps)


def _step_length(start: Tensor, end: Tensor, weights: Tensor, norm: Tensor) -> float:
    """The t ≤ 1 that minimises ½‖f‖² + ½Σ weights·(start + t·(end − start))₊², for slacks (m,).

    `norm` holds the first term's two derivatives at t = 0.
    """
    rates = end - start
    crossings = -start / rates
    order = ((start > 0) != (end > 0)).nonzero()[:, 0]
    order = order[crossings[order].argsort()]
    # The derivative is a + b·t, where a and b change as a slack crosses 0.
    terms = weights * rates * torch.stack([start, rates])
    first = norm + terms[:, start > 0].sum(dim=1)
    a, b = torch.cat([first[:, None], terms[:, order] * rates[order].sign()], dim=1).cumsum(dim=1)
    piece = int((a[:-1] + b[:-1] * crossings[order] < 0).sum())
    length = float(-a[piece] / b[piece])
    return length if 0 < length < 1 else 1.0
