"""A kernel on the sphere S^d, made from its eigenvalues."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from scipy import special
from torch import Tensor

from spikecli.core.checks import Dimension, NonNegative, Rule, at_most
from spikecli.core.errors import InputError, SettingError
from spikecli.core.result import Scalar
from spikecli.kernels.decay import LARGEST_DIMENSION, LAST_DEGREE, Decay, summed
from spikecli.kernels.zonal import Zonal

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs

Exponent = Annotated[float, Rule("a number above 1", lambda value: value > 1), at_most(16)]

_DEFAULT_EXPONENT, _LONGEST_LIST = 2.0, 10_000


@dataclass(frozen=True)
class Spectral(Zonal):
    """Σ_l μ_l·N_l·P_l(cos θ): the kernel whose N_l harmonics of degree l have the eigenvalue μ_l.

    P_l is Gegenbauer's polynomial on S^d, with P_l(1) = 1. The laws are written in
    k = (1 + l/c)^d with c = d/(1 + 1/2 + … + 1/d), which grows as a harmonic's index does:

        "power"   μ_l = k^(−exponent), whose RKHS is H^s with s = exponent·d/2
        "log"     μ_l = k⁻¹·(1 + ln k)^(−exponent), the decay of Remark G.4

    A law's series is summed over all its degrees. Those beyond about 1e12, which angles in float64
    barely resolve, are joined into one spike of the width 1e-12. `details` gives their share.

    Args:
        d: the sphere's dimension. Inputs have at most d + 1 coordinates, and count by direction.
        eigenvalues: a law's name, or the list μ_0, μ_1, …, after which all are 0.
        exponent: of a law, above 1 so that the series converges. None is 2.

    Example:
        >>> import torch
        >>> x = torch.tensor([[1.0, 0, 0], [0, 1, 0]], dtype=torch.float64)
        >>> Spectral(d=2, eigenvalues=(1, 0.5))(x, x).round(decimals=12).tolist()
        [[2.5, 1.0], [1.0, 2.5]]
        >>> Spectral(d=1, eigenvalues="power").by_degree(3).round(4).tolist()
        [1.0, 0.25, 0.1111, 0.0625]
    """

    d: Dimension = 1
    eigenvalues: Literal["log", "power"] | tuple[NonNegative, ...] = "log"
    exponent: Exponent | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.eigenvalues, str):
            if self.d > LARGEST_DIMENSION:
                raise SettingError("d", self.d, f"at most {LARGEST_DIMENSION:,} for a law")
            return
        if self.exponent is not None:
            raise SettingError("exponent", self.exponent, "null beside a list of eigenvalues")
        if len(self.eigenvalues) > _LONGEST_LIST:
            raise InputError(f"A list of eigenvalues may have at most {_LONGEST_LIST:,} of them.")
        if not 0 < self.traces().sum() < np.inf:
            allowed = f"a list whose trace on S^{self.d} is positive, and finite in float64"
            raise SettingError("eigenvalues", list(self.eigenvalues), allowed)

    @property
    def decay(self) -> Decay | None:
        """The law, if the eigenvalues are no list."""
        if isinstance(self.eigenvalues, tuple):
            return None
        return Decay(self.d, self.eigenvalues, self.exponent or _DEFAULT_EXPONENT)

    @property
    def rank(self) -> int | None:
        """The number of harmonics that a list gives a positive eigenvalue. A law has no end."""
        if self.decay:
            return None
        counts = multiplicities(self.d, len(self.eigenvalues) - 1)
        return sum(map(int, counts[np.array(self.eigenvalues) > 0]))

    def by_degree(self, degree: int) -> np.ndarray:
        """μ_0 … μ_degree."""
        if decay := self.decay:
            return decay.eigenvalues(np.arange(degree + 1))
        return np.pad(np.array(self.eigenvalues), (0, degree + 1))[: degree + 1]

    def profile(self, angle: Tensor) -> Tensor:
        if decay := self.decay:
            return summed(decay).at(2 * (angle / 2).sin())
        return self._series(2 * (angle / 2).sin().square())

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        if self.decay:
            raise InputError(
                f"solver=precise cannot take kernel.eigenvalues={self.eigenvalues}, whose series "
                "is summed in float64 only. Give a list of eigenvalues, or use solver=auto."
            )
        is_apart_from_origin = (pairs.scales != 0).astype(int)
        return is_apart_from_origin * self._series(1 - np.cos(pairs.angles))

    def sobolev_order(self, d: int) -> float | None:
        decay = self.decay
        return decay.exponent * d / 2 if decay and decay.law == "power" and d == self.d else None

    def details(self, coordinates: int) -> dict[str, Scalar]:
        """Where the series ends, and the share of the trace that lies beyond as one spike.

        Raises:
            InputError: if inputs with so many coordinates do not fit the sphere.
        """
        if coordinates > self.d + 1:
            raise InputError(
                f"kernel=spectral has its eigenvalues on S^{self.d}, and these inputs have "
                f"{coordinates} coordinates. Set kernel.d={coordinates - 1}."
            )
        if decay := self.decay:
            return {"last_degree": LAST_DEGREE, "tail_share": summed(decay).tail_share}
        return {"last_degree": len(self.eigenvalues) - 1, "tail_share": 0.0}

    def traces(self) -> np.ndarray:
        """μ_l·N_l of a list."""
        values = np.array(self.eigenvalues)
        counts = multiplicities(self.d, len(values) - 1)
        with np.errstate(over="ignore"):
            return values * np.where(values > 0, counts, 0)

    def _series(self, gap: Any) -> Any:
        traces = self.traces().tolist()
        polynomials = gegenbauer(gap, self.d, len(traces) - 1)
        return sum(each * trace for each, trace in zip(polynomials, traces, strict=True))


def multiplicities(d: int, degree: int) -> np.ndarray:
    """N_l for l = 0 … degree: 1, 2, 2, … on the circle, and 2l + 1 on S²."""
    degrees = np.arange(degree + 1)
    return np.round(special.comb(degrees + d - 1, d - 1) + special.comb(degrees + d - 2, d - 1))


def gegenbauer(gap: Any, d: int, degree: int) -> Iterator[Any]:
    """P_0 … P_degree on S^d, where 1 − cos θ is `gap`: an array or a tensor.

    The recurrence is in P_l − P_(l−1), to keep small angles' digits.
    """
    polynomial, step = 1 + 0 * gap, -gap
    yield polynomial
    for order in range(1, degree + 1):
        polynomial = polynomial + step
        yield polynomial
        step = (order * step - (2 * order + d - 1) * gap * polynomial) / (order + d - 1)
