"""The spike heights and bandwidths of Theorem G.5, as functions of n."""

import math
from dataclasses import dataclass

from spikecli.core.checks import Dimension, NonNegative, Positive
from spikecli.core.errors import InputError, SettingError
from spikecli.core.parts import Part
from spikecli.kernels import Gaussian, Kernel, Laplace, Matern


@dataclass(frozen=True)
class Theory(Part):
    """The constants behind `rho=theory` and `gamma=theory`.

    Args:
        constant: C.
        alpha: α.
        target_smoothness: s*. None is s, or `target_order` if that is less.
        smoothness: the smooth kernel's Sobolev order s, where the kernel does not tell it.
        dimension: the domain's dimension d, where the data do not tell it.
        exponent: a number to replace s/(s* + d/2).
        target_order: the smoothness that the target is known to have, as `Sobolev` has one.

    Example:
        >>> round(Theory().rho(n=100_000, smooth=Laplace(), d=2))
        100
    """

    constant: Positive = 1.0
    alpha: Positive = 1.0
    target_smoothness: Positive | None = None
    smoothness: Positive | None = None
    dimension: Dimension | None = None
    exponent: NonNegative | None = None
    target_order: Positive | None = None

    def rho(self, n: float, smooth: Kernel | None, d: int | None) -> float:
        """C·n·n^(−s/(s* + d/2)). `smooth` is None for an activation with an unknown limit.

        The theorem's ρₙ weighs the norm in a mean loss, so n·ρₙ is what lands on the diagonal.
        """
        if self.exponent is not None:
            return self.constant * n ** (1 - self.exponent)
        s, target, d = self._orders(smooth, d)
        return self.constant * n ** (1 - s / (target + d / 2))

    def risk_exponent(self, smooth: Kernel | None, d: int | None) -> float:
        """−s*/(s* + d/2): with Theorem G.5's rho, the risk falls at least like n to this power."""
        _, target, d = self._orders(smooth, d)
        return -target / (target + d / 2)

    def gamma(self, n: float, spike: Kernel, d: int | None) -> float:
        """n^(−(2+α)/d)/((11/4 + α/2)·ln n); a Gaussian spike squares the first factor."""
        if not isinstance(spike, Laplace | Matern | Gaussian):
            allowed = "a number or 'auto', unless the spike is Laplace, Matérn or Gaussian"
            raise SettingError("gamma", "theory", allowed)
        if n < 2:
            raise SettingError("n", n, "2 or more for gamma=theory, which divides by ln n")
        power = (2 + self.alpha) / self._dimension(d) * (2 if isinstance(spike, Gaussian) else 1)
        return n**-power / ((11 / 4 + self.alpha / 2) * math.log(n))

    def _orders(self, smooth: Kernel | None, d: int | None) -> tuple[float, float, int]:
        d = self._dimension(d)
        s = self.smoothness or (None if smooth is None else smooth.sobolev_order(d))
        if s is None:
            lack = "this activation's is not known" if smooth is None else f"{smooth} has none"
            raise InputError(
                f"rho=theory needs the smooth kernel's Sobolev order, and {lack}. "
                "Give one as theory.smoothness, or use rho=auto or a number."
            )
        target = self.target_smoothness or min(s, self.target_order or s)
        if target > s:
            allowed = f"at most the kernel's Sobolev order, {s:g}"
            raise SettingError("theory.target_smoothness", target, allowed)
        return s, target, d

    def _dimension(self, d: int | None) -> int:
        if (dimension := self.dimension or d) is None:
            raise InputError(
                "'theory' needs the dimension of the inputs' domain, which a file does not tell. "
                "Give it as theory.dimension, or use 'auto' or a number."
            )
        return dimension
