"""The factor of `solver=precise`, which takes more bits until its answer is proved."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import torch
from flint import arb
from torch import Tensor

from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.devices import CPU
from spikecli.core.errors import NumericalError, warn
from spikecli.core.memory import require_bytes
from spikecli.core.progress import track
from spikecli.kernels import Kernel
from spikecli.kernels.balls import Pairs, as_balls, each, root, working_bits
from spikecli.solvers.base import Factor
from spikecli.solvers.filters import Ridge
from spikecli.solvers.precise.cholesky import BallCholesky, TooFewBitsError
from spikecli.solvers.precise.digits import as_floats, digits_of, exponent_below
from spikecli.solvers.precise.machine import PreciseMachine
from spikecli.solvers.system import Solution, System

Answer = TypeVar("Answer")

# The coefficients use this share of `tol`. The rest is for rounding in a prediction, and for
# kernels that grow with their inputs.
_SHARE_OF_TOL = 2.0**-16
_COLUMNS_AT_ONCE = 256
# An `arb` and the allocator's share, without its digits.
_BALL_BYTES = 72
# Of the matrix, and of its two factors.
_TRIANGLES = 3
# A matrix with eigenvalues this small beside its entries feels a rounding of 1e-16 in the inputs.
_FEELS_ROUNDING = 1e-28


@dataclass(eq=False)
class BallFactor(Factor):
    """K + ridge·W⁻¹ in ball arithmetic. Each answer is proved before it is rounded to float64."""

    system: System
    kernel: Kernel
    ridge: float
    tol: float
    least_bits: int
    max_bits: int
    _cholesky: BallCholesky | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._x, self._bits = self.system.x.cpu(), self.least_bits

    def with_ridge(self, ridge: float) -> "BallFactor":
        return replace(self, ridge=Ridge(ridge).ridge)

    def solution(self, targets: Tensor) -> Solution:
        return self._proved(lambda cholesky: self._solution(cholesky, targets))

    def quadratic(self, columns: Tensor) -> Tensor:
        def forms(cholesky: BallCholesky) -> Tensor:
            found, _ = cholesky.solve(as_balls(columns), self._goals(cholesky, _sizes(columns)))
            return as_floats((as_balls(columns) * found).sum(axis=0))

        return self._proved(forms).to(columns)

    def weights(self, kernel: Kernel, centres: Tensor, x: Tensor) -> Tensor:
        def at(points: Tensor) -> Tensor:
            goals = np.full(len(points), arb(self.tol) / len(centres))
            return self._proved(
                lambda cholesky: as_floats(
                    cholesky.solve(kernel.enclose(Pairs.of(self._x, points)), goals)[0]
                )
            )

        blocks = track(x.cpu().split(_COLUMNS_AT_ONCE), "Precise weights")
        return torch.cat([at(points) for points in blocks], dim=1).to(centres)

    def _proved(self, answer: Callable[[BallCholesky], Answer]) -> Answer:
        """The answer at the fewest bits that prove it, of 192, 256, 384, 512, 768 and so on."""
        while True:
            try:
                with working_bits(self._bits):
                    self._cholesky = self._cholesky or self._factor()
                    return answer(self._cholesky)
            except TooFewBitsError:
                self._cholesky = None
            if self._bits >= self.max_bits:
                raise NumericalError(
                    f"solver=precise could not prove a solution in {self._bits:,} bits. Either it "
                    "needs a higher solver.max_bits, or the kernel matrix is exactly singular, "
                    "as a ReLU kernel's is on inputs along one ray. Then solver=dense gives the "
                    "least-norm solution."
                )
            step = self._bits // (3 if self._bits % 3 == 0 else 2)
            self._bits = min(self._bits + step, self.max_bits)

    def _factor(self) -> BallCholesky:
        x, ridges = self._x, self._ridges()
        what = f"solver=precise at n={len(x):,} in {self._bits:,} bits"
        needed = _TRIANGLES * len(x) ** 2 / 2 * (_BALL_BYTES + self._bits / 8)
        require_bytes(needed, CPU, what, "Use fewer points.")

        def block(rows: slice, columns: slice) -> np.ndarray:
            entries = self.kernel.enclose(Pairs.of(x[rows], x[columns]))
            return entries + np.diag(ridges[rows]) if rows == columns else entries

        return BallCholesky.of(block, len(x))

    def _ridges(self) -> np.ndarray:
        return self.ridge / as_balls(self.system.counts)

    def _goals(self, cholesky: BallCholesky, sizes: Tensor) -> np.ndarray:
        """The errors (k,) in the coefficients that move no prediction by more than its share."""
        share = arb(self.tol) * _SHARE_OF_TOL
        return as_balls(sizes) * (share / (cholesky.peak * len(self._x)))

    def _solution(self, cholesky: BallCholesky, targets: Tensor) -> Solution:
        system, columns = self.system, as_columns(targets)
        sizes, y = _sizes(columns), self._exact(targets)
        exponents = tuple(map(exponent_below, self._goals(cholesky, sizes)))
        units = np.array([arb(2) ** exponent for exponent in exponents])
        # Half a unit for the solve, and half for rounding the coefficients to whole units.
        coefficients, _ = cholesky.solve(y, units / 2)
        images = cholesky.times(coefficients)
        fitted = images - self._ridges()[:, None] * coefficients
        counts, sized = as_balls(system.counts)[:, None], as_balls(sizes)
        missed, whole = ((counts * v * v).sum(axis=0) for v in (np.abs(images - y), y))
        residuals = [root(a / b).upper() for a, b in zip(missed, whole, strict=True) if b > 0]
        self._warn_of_rounded_sphere(cholesky, coefficients / sized)
        rounded = shaped_like(as_floats(coefficients), targets).to(system.x)
        digits, tol = digits_of(coefficients, exponents), self.tol
        return Solution(
            rounded,
            shaped_like(as_floats(fitted), targets).to(system.x),
            "precise",
            float(max(residuals, default=0)),
            {"bits": self._bits, "error_bound": tol},
            machine=PreciseMachine(
                self.kernel, system.x, rounded, digits, exponents, tuple(sizes.tolist()), tol
            ),
            norms=as_floats(each(root, (coefficients * fitted).sum(axis=0))).to(system.x),
        )

    def _exact(self, targets: Tensor) -> np.ndarray:
        """The targets (m, k). The means of equal inputs are taken again, without rounding."""
        system = self.system
        if targets is not system.y or system.unmerged is None:
            return as_balls(as_columns(targets))
        terms = as_balls(torch.nn.functional.pad(as_columns(system.unmerged), (0, 1), value=1))
        if system.weights is not None:
            terms *= as_balls(system.weights)[:, None]
        sums = np.zeros((len(system.x), terms.shape[1]), object)  # The last column sums weights.
        np.add.at(sums, system.rows.numpy(force=True), terms)
        return sums[:, :-1] / sums[:, -1:]

    def _warn_of_rounded_sphere(self, cholesky: BallCholesky, coefficients: np.ndarray) -> None:
        """The coefficients (m, k) are those of targets of size 1."""
        x = self._x
        is_on_sphere = x.shape[1] > 1 and bool(((x.norm(dim=1) - 1).abs() < 1e-14).all())
        if is_on_sphere and (np.abs(coefficients) * cholesky.peak * _FEELS_ROUNDING > 1).any():
            warn(
                "The inputs lie on the unit sphere only to within float64's rounding, and this "
                "kernel matrix is ill-conditioned enough to feel that. The fit is proved for the "
                "inputs as they are stored. On the exact sphere it can be very different."
            )


def _sizes(columns: Tensor) -> Tensor:
    """The largest value (k,) in each column, or 1 in place of 0."""
    sizes = columns.abs().amax(dim=0)
    return sizes.where(sizes > 0, 1.0)
