"""What a kernel is, and how kernels combine into `smooth + rho * Spike(thin)`."""

import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from torch import Tensor

from spikecli.core.checks import NonNegative
from spikecli.core.parts import Part


class Term(NamedTuple):
    """One summand of a kernel: weight · kernel."""

    weight: float
    kernel: "Kernel"
    is_spike: bool


class Kernel(Part, ABC):
    """A positive semi-definite function k(x, z). A subclass needs `__call__` alone."""

    @abstractmethod
    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        """k(xᵢ, zⱼ) for all pairs, from (m, D) and (n, D) to (m, n), in float64."""

    def sobolev_order(self, d: int) -> float | None:
        """The s for which the RKHS on a d-dimensional domain is H^s, or None if there is none."""
        return None

    def terms(self) -> list[Term]:
        """The summands, with sums and factors multiplied out."""
        return [Term(1.0, self, is_spike=False)]

    def smooth_part(self) -> "Kernel | None":
        """The sum of the terms that are not spikes, if there are any."""
        return _total([weight * part for weight, part, is_spike in self.terms() if not is_spike])

    def spike_part(self) -> "Kernel | None":
        """The sum of the spikes with their heights, if there are any."""
        return _total([weight * Spike(part) for weight, part, is_spike in self.terms() if is_spike])

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other)

    def __mul__(self, weight: float) -> "Kernel":
        return self if weight == 1 else Scaled(weight, self)

    __rmul__ = __mul__


@dataclass(frozen=True)
class Sum(Kernel):
    """first + second. Its RKHS is the rougher of the two."""

    first: Kernel
    second: Kernel

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.first(x, z) + self.second(x, z)

    def sobolev_order(self, d: int) -> float | None:
        first, second = self.first.sobolev_order(d), self.second.sobolev_order(d)
        return None if first is None or second is None else min(first, second)

    def terms(self) -> list[Term]:
        return self.first.terms() + self.second.terms()


@dataclass(frozen=True)
class Scaled(Kernel):
    """weight · kernel."""

    weight: NonNegative
    kernel: Kernel

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.weight * self.kernel(x, z)

    def sobolev_order(self, d: int) -> float | None:
        return self.kernel.sobolev_order(d)

    def terms(self) -> list[Term]:
        return [term._replace(weight=self.weight * term.weight) for term in self.kernel.terms()]


@dataclass(frozen=True)
class Spike(Kernel):
    """The same kernel, marked so that its share of a fit counts as spike and not as signal."""

    kernel: Kernel

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.kernel(x, z)

    def sobolev_order(self, d: int) -> float | None:
        return self.kernel.sobolev_order(d)

    def terms(self) -> list[Term]:
        return [term._replace(is_spike=True) for term in self.kernel.terms()]


def _total(kernels: list[Kernel]) -> Kernel | None:
    return reduce(operator.add, kernels) if kernels else None
