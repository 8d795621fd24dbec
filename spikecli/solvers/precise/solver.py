"""`solver=precise`, which loads python-flint on first use."""

from dataclasses import dataclass
from typing import Annotated

from spikecli.core.checks import Rule
from spikecli.core.errors import InputError
from spikecli.kernels import Kernel
from spikecli.kernels.structure import require_enclosure
from spikecli.solvers.base import Factor, Solver, Tolerance
from spikecli.solvers.filters import Filter
from spikecli.solvers.precise.machine import require_flint
from spikecli.solvers.system import System

MOST_POINTS = 4096
LEAST_BITS, _MOST_BITS = 192, 65_536

Bits = Annotated[
    int,
    Rule(
        f"a whole number from {LEAST_BITS} to {_MOST_BITS}",
        lambda bits: LEAST_BITS <= bits <= _MOST_BITS,
    ),
]


@dataclass(frozen=True)
class PreciseSolver(Solver):
    """Ridgeless and ridge regression in as many bits as they need, with a proof of the accuracy.

    The float64 inputs, targets and settings count as exact. Kernel values, the solve and the
    predictions are in ball arithmetic, for up to 4,096 distinct inputs.

    Args:
        tol: the error that a prediction may have before it is rounded to float64, as a share of
            the largest training target, or of the prediction if that is larger.
        max_bits: the most bits to try.

    Example:
        >>> import torch
        >>> from spikecli.kernels import Gaussian
        >>> from spikecli.solvers import Ridge
        >>> x = torch.linspace(0, 1, 20, dtype=torch.float64)[:, None]
        >>> system = System.merge(x, (-1.0) ** torch.arange(20))
        >>> model = PreciseSolver().solve(system, Gaussian(), Ridge()).model(Gaussian(), x)
        >>> model.predict(x[:3]).round(decimals=12).tolist()
        [1.0, -1.0, 1.0]
    """

    tol: Tolerance = 1e-16
    max_bits: Bits = 8192

    option = "precise"
    has_spectrum = False
    factorises = "always"

    def check(self, estimator: Filter) -> None:
        require_flint("solver=precise")
        if not estimator.is_inverse:
            raise InputError(
                f"solver=precise computes ridgeless and ridge fits, and {type(estimator).__name__} "
                "needs the kernel matrix's whole spectrum. Use solver=auto or solver=dense."
            )

    def check_problem(self, kernel: Kernel, points: int) -> None:
        require_enclosure(kernel)
        if points > MOST_POINTS:
            raise InputError(
                f"solver=precise takes up to {MOST_POINTS:,} distinct training inputs, and here "
                f"are {points:,}. Its time grows like n³. Use fewer, or solver=auto."
            )

    def require_deviation(self) -> None:
        raise InputError(
            "std=true is computed in float64, so solver=precise cannot take it. Use solver=auto."
        )

    def factorize(self, system: System, kernel: Kernel, estimator: Filter) -> Factor:
        self.check(estimator)
        self.check_problem(kernel, len(system.x))
        from spikecli.solvers.precise.factor import BallFactor

        return BallFactor(system, kernel, estimator.ridge, self.tol, LEAST_BITS, self.max_bits)
