"""The hard-margin classifier without an intercept: the least ‖f‖ with sᵢ·f(xᵢ) ≥ 1, for signs s.

It is f = Σ sᵢαᵢk(·, xᵢ), where α ≥ 0 minimises ½αᵀQα − Σα, and Qᵢⱼ = sᵢsⱼk(xᵢ, xⱼ). Q can be
singular, so α is the limit of proximal steps, which add ½ε‖α − anchor‖² for a falling ε. Each such
step is a soft-margin machine with squared slacks. Newton's method solves that in a few ridge
regressions on the points inside the margin, and any `Solver` can do those.

No step is trusted. For any α ≥ 0 the best margin 1/‖f‖ lies between min s·f/‖f‖ and ‖f‖/Σα. These
two bounds accept an answer, and the upper one shows when the classes cannot be separated.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.errors import InputError, NumericalError
from spikecli.core.memory import largest_order
from spikecli.core.model import Split
from spikecli.core.progress import task
from spikecli.core.seeds import Draw
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import kernel_diagonal
from spikecli.kernels.features import feature_count
from spikecli.operators import Request, offer_for, operator_for
from spikecli.solvers.base import Solver
from spikecli.solvers.definiteness import definite_matrix, require_definite_on_samples
from spikecli.solvers.direct.dense import CholeskyFactor
from spikecli.solvers.filters import Ridge
from spikecli.solvers.machine import KernelMachine
from spikecli.solvers.system import System
from spikecli.solvers.variances import Prior

_ROUNDING = torch.finfo(torch.float64).eps
_MOST_STEPS = 500
# The first ε, as a share of the kernel's diagonal.
_FIRST_RIDGE = 0.1
# The first steps see this many points. That spares large solves where few are support vectors.
_FIRST_POINTS, _GROWTH = 512, 4
# A Newton step solves for a correction, so that its error shrinks by this factor each time.
_STEP_TOL = 1e-3
# The points inside the margin have settled once a step changes at most this share of them.
_SETTLED = 0.02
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
        m, nugget, tol = len(signs), self._nugget, self.solver.tol
        ranks = torch.as_tensor(Draw().rng("margin").permutation(m), device=signs.device)
        c, f, anchor = (torch.zeros_like(signs) for _ in range(3))
        ridge, seen, gap, last_change = _FIRST_RIDGE * self._height, _FIRST_POINTS, 1.0, 0
        # A thin spike is a ridge already, and makes ε needless below its own height.
        ridge = ridge if nugget.min() < ridge else 0.0
        with task("Widest margin") as advance:
            for step in range(1, _MOST_STEPS + 1):
                goals, is_seen = 1 + ridge * anchor, ranks < seen
                slacks = (goals - signs * (f - nugget * c)).where(is_seen, -1.0)
                new_c, new_f = self._newton(slacks > 0, signs * goals, c, ridge)
                if (signs * new_c >= 0).all():
                    found = self._bounds(signs, new_c, new_f, step)
                    if (gap := found.gap) <= tol:
                        return found
                new_slacks = (goals - signs * (new_f - nugget * new_c)).where(is_seen, -1.0)
                changed = int(((new_slacks > 0) != (slacks > 0)).sum())
                advance(note=f"{int(new_c.count_nonzero()):,} support vectors")
                if changed > _SETTLED * int((slacks > 0).sum()) or (changed and not ridge):
                    change, smooth = new_c - c, new_f - f - nugget * (new_c - c)
                    norm_terms = float(c @ smooth), float(change @ smooth)
                    length = _step_length(slacks, new_slacks, 1 / (nugget + ridge), *norm_terms)
                    c, f = c.lerp(new_c, length), f.lerp(new_f, length)
                    continue
                c, f = new_c, new_f
                if seen < m:
                    seen *= _GROWTH
                elif ridge:
                    anchor = (signs * c).clamp(min=0)
                    self._require_margin(signs * anchor, name)
                    # ε falls the faster, the fewer steps the last one took.
                    ridge /= 100 if step - last_change <= 1 else 10
                    ridge = max(ridge, self._least_ridge) if nugget.min() < ridge else 0.0
                last_change = step
        raise NumericalError(
            f"The widest margin for {name} was not found: after {_MOST_STEPS} steps the relative "
            f"duality gap is {gap:.3g}, and solver.tol is {tol:g}. A spike or a smaller bandwidth "
            "would make the problem better conditioned."
        )

    def _newton(
        self, is_inside: Tensor, targets: Tensor, start: Tensor, ridge: float
    ) -> tuple[Tensor, Tensor]:
        """Ridge regression on the points inside the margin: its coefficients and values (m,)."""
        c, index = start.where(is_inside, 0.0), is_inside.nonzero()[:, 0]
        if len(index):
            residual = (targets - ridge * c)[index] - self._product(c, index)
            ones, rows = torch.ones_like(residual), torch.arange(len(index), device=c.device)
            part, factor = System(self.system.x[index], residual, ones, rows), None
            if self._matrix is not None and len(index) <= 2 * _SMALL:
                factor = CholeskyFactor.of(part, self._matrix[index[:, None], index], ridge)
            if factor:
                c[index] += factor.apply(residual[:, None])[:, 0]
            else:
                solver = self.solver.replace(tol=_STEP_TOL)
                c[index] += solver.solve(part, self.kernel, Ridge(ridge)).coefficients
        return c, self._product(c)

    def _product(self, c: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """These rows of K·c, for c (m,), far more accurately than the tolerance."""
        if self._matrix is not None:
            return (self._matrix @ c)[rows]
        x, index = self.system.x, c.nonzero()[:, 0]
        if not len(index):
            return c[rows]
        request = Request(Points(x[rows]), Points(x[index]), accuracy=self.solver.tol / 100)
        return operator_for(self.kernel, request).matmul(c[index, None])[:, 0]

    def _bounds(self, signs: Tensor, c: Tensor, f: Tensor, steps: int) -> Margin:
        """f scaled to the margin 1, with its gap to the best multiple of α = s·c ≥ 0."""
        least, square = float((signs * f).min()), float(c @ f)
        if not (least > 0 and square > 0):
            return Margin(c, f, 1.0, steps)
        gap = 1 - (least * float(c.abs().sum()) / square) ** 2
        return Margin(c / least, f / least, abs(gap), steps)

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
    def _height(self) -> float:
        """The mean of K's diagonal, or 1 for a kernel that vanishes on all the inputs."""
        return float(kernel_diagonal(self.kernel, self.system.x).mean()) or 1.0

    @property
    def _least_ridge(self) -> float:
        """Also the least squared margin: Σα is its inverse, and K·c errs by a share of Σα."""
        return _ROUNDING * self._height / self.solver.tol / 100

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


def _step_length(start: Tensor, end: Tensor, weights: Tensor, slope: float, bend: float) -> float:
    """The t ≤ 1 that minimises slope·t + ½bend·t² + ½Σ weights·(start + t·(end − start))₊²."""
    rates = end - start
    crossings = -start / rates
    order = ((start > 0) != (end > 0)).nonzero()[:, 0]
    order = order[crossings[order].argsort()]
    # The derivative is a + b·t, where a and b change as a slack crosses 0.
    terms = weights * rates * torch.stack([start, rates])
    first = terms.new_tensor([slope, bend]) + terms[:, start > 0].sum(dim=1)
    a, b = torch.cat([first[:, None], terms[:, order] * rates[order].sign()], dim=1).cumsum(dim=1)
    piece = int((a[:-1] + b[:-1] * crossings[order] < 0).sum())
    length = float(-a[piece] / b[piece])
    return length if 0 < length < 1 else 1.0
