"""What a kernel is, and how kernels combine into `smooth + rho * Spike(thin)`."""

import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from spikecli.core.checks import NonNegative
from spikecli.core.parts import Part

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs


class Term(NamedTuple):
    """One summand of a kernel: `weight` · `kernel`. `is_spike` says which part it belongs to."""

    weight: float
    kernel: "Kernel"
    is_spike: bool


class Kernel(Part, ABC):
    """A positive semi-definite function k(x, z). A subclass needs `__call__` alone.

    Kernels can be added, multiplied, and scaled by a number that is 0 or more. A subclass of
    `Radial` or `Zonal` is summed far more quickly than one of this class.

    Example:
        >>> import torch
        >>> class Linear(Kernel):
        ...     def __call__(self, x, z):
        ...         return x @ z.T
        >>> x = torch.tensor([[1.0, 2.0]], dtype=torch.float64)
        >>> (Linear() * Linear() + 2 * Linear())(x, x).tolist()
        [[35.0]]
    """

    #: Whether k depends on ‖x‖, ‖z‖ and x·z alone. On a sphere it is then summed as a `Zonal` is.
    is_isotropic: ClassVar[bool] = False
    #: Whether `__call__` also takes groups of points, (g, m, D) and (g, n, D).
    takes_batches: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        """k(xᵢ, zⱼ) for all pairs.

        Args:
            x: points of shape (m, D), in float64.
            z: points of shape (n, D), in float64.

        Returns:
            The values, of shape (m, n), in float64.
        """

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        """The same values in ball arithmetic. A kernel that defines this can use `solver=precise`.

        Args:
            pairs: the distances, dot products and angles of m and n points, as arrays of balls.

        Returns:
            Balls that contain the exact values, of shape (m, n).
        """
        raise NotImplementedError

    def sobolev_order(self, d: int) -> float | None:
        """The s for which the RKHS on a d-dimensional domain is H^s, or None if there is none."""
        return None

    @property
    def is_remainder(self) -> bool:
        """Whether k is one kernel less another, so that a sum near 0 has no digits to keep."""
        return False

    @property
    def torch_passes(self) -> float:
        """How many times its usual work a call takes, for a kernel that is a long recursion."""
        return 1.0

    def terms(self) -> list[Term]:
        """The summands, with sums, weights and products multiplied out."""
        return [Term(1.0, self, is_spike=False)]

    def smooth_part(self) -> "Kernel | None":
        """The sum of the terms that are not spikes, if there are any."""
        return _total([weight * part for weight, part, is_spike in self.terms() if not is_spike])

    def spike_part(self) -> "Kernel | None":
        """The sum of the spikes with their heights, if there are any."""
        return _total([weight * Spike(part) for weight, part, is_spike in self.terms() if is_spike])

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other)

    def __mul__(self, weight: "float | Kernel") -> "Kernel":
        if isinstance(weight, Kernel):
            return Product(self, weight)
        return self if weight == 1 else Scaled(weight, self)

    __rmul__ = __mul__


@dataclass(frozen=True)
class Sum(Kernel):
    """`first + second`. Its RKHS is the rougher of the two.

    Args:
        first: any kernel.
        second: any kernel.
    """

    first: Kernel
    second: Kernel

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.first(x, z) + self.second(x, z)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        return self.first.enclose(pairs) + self.second.enclose(pairs)

    def sobolev_order(self, d: int) -> float | None:
        return _rougher(self.first, self.second, d)

    def terms(self) -> list[Term]:
        return self.first.terms() + self.second.terms()


@dataclass(frozen=True)
class Product(Kernel):
    """`first * second`, value by value. A term with a spike among its factors is a spike.

    Args:
        first: any kernel.
        second: any kernel.

    Example:
        >>> from spikecli.kernels import Dirac, Gaussian, Laplace
        >>> kernel = Gaussian() * (Laplace() + 3 * Spike(Dirac()))
        >>> [(term.weight, term.is_spike) for term in kernel.terms()]
        [(1.0, False), (3.0, True)]
    """

    first: Kernel
    second: Kernel

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.first(x, z) * self.second(x, z)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        return self.first.enclose(pairs) * self.second.enclose(pairs)

    def sobolev_order(self, d: int) -> float | None:
        return _rougher(self.first, self.second, d)

    def terms(self) -> list[Term]:
        return [
            Term(a.weight * b.weight, Product(a.kernel, b.kernel), a.is_spike or b.is_spike)
            for a in self.first.terms()
            for b in self.second.terms()
        ]


@dataclass(frozen=True)
class Scaled(Kernel):
    """`weight * kernel`.

    Args:
        weight: a number that is 0 or more.
        kernel: any kernel.
    """

    weight: NonNegative
    kernel: Kernel

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.weight * self.kernel(x, z)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        return self.weight * self.kernel.enclose(pairs)

    def sobolev_order(self, d: int) -> float | None:
        return self.kernel.sobolev_order(d)

    def terms(self) -> list[Term]:
        return [term._replace(weight=self.weight * term.weight) for term in self.kernel.terms()]


@dataclass(frozen=True)
class Spike(Kernel):
    """The same kernel, marked so that its share of a fit counts as spike and not as signal.

    Args:
        kernel: any kernel, usually one with a tiny bandwidth γ.

    Example:
        >>> from spikecli.kernels import Laplace
        >>> (Laplace(1.0) + 5 * Spike(Laplace(1e-4))).smooth_part()
        Laplace(bandwidth=1.0)
    """

    kernel: Kernel

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.kernel(x, z)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        return self.kernel.enclose(pairs)

    def sobolev_order(self, d: int) -> float | None:
        return self.kernel.sobolev_order(d)

    def terms(self) -> list[Term]:
        return [term._replace(is_spike=True) for term in self.kernel.terms()]


def defines_last(kernel: Kernel, name: str, *others: str) -> bool:
    """Whether no subclass has overridden one of `others` since `name` was last defined.

    A subclass that changes the values does not inherit what its parent claims of them.
    """
    latest = next(kind for kind in type(kernel).__mro__ if {name, *others} & vars(kind).keys())
    return name in vars(latest)


def _rougher(first: Kernel, second: Kernel, d: int) -> float | None:
    one, other = first.sobolev_order(d), second.sobolev_order(d)
    return None if one is None or other is None else min(one, other)


def _total(kernels: list[Kernel]) -> Kernel | None:
    return reduce(operator.add, kernels) if kernels else None
