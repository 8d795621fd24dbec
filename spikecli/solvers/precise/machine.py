"""The fitted model of `solver=precise`. It loads python-flint on first use."""

import importlib.util
from dataclasses import dataclass

from torch import Tensor

from spikecli.core.checks import Positive
from spikecli.core.errors import InputError
from spikecli.core.model import Split, SplitWithSum
from spikecli.solvers.base import Tolerance
from spikecli.solvers.machine import KernelMachine


@dataclass(frozen=True, eq=False)
class PreciseMachine(KernelMachine):
    """A kernel machine whose coefficients are known beyond float64, and that predicts in balls.

    Each exact coefficient lies within (N ± 1)·2^e, for a whole number N and its target's e.

    Args:
        kernel: k.
        centres: the training inputs, of shape (n, D).
        coefficients: rounded to float64, of shape (n,) or (n, k). Predictions do not use them.
        digits: the bytes of each N in two's complement, lowest first, of shape (n, k, bytes).
        exponents: e for each of the k targets.
        sizes: the largest training value of each target.
        tol: the error that a prediction may have, as a share of that size or of its own.
    """

    digits: Tensor
    exponents: tuple[int, ...]
    sizes: tuple[Positive, ...]
    tol: Tolerance

    def split(self, x: Tensor) -> Split:
        require_flint("A model that solver=precise fitted")
        from spikecli.solvers.precise.digits import proved_split

        stored = self.digits, self.exponents, self.sizes, self.tol
        values = proved_split(self.kernel, x, self.centres.cpu(), *stored)
        return SplitWithSum(*values.reshape(3, len(x), *self.coefficients.shape[1:]).to(x.device))


def require_flint(who: str) -> None:
    if importlib.util.find_spec("flint") is None:
        raise InputError(
            f"{who} needs python-flint, which is not installed. It comes with the extra: "
            "pip install '.[precise]'."
        )
