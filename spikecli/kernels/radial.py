"""Kernels that depend on the Euclidean distance r = ‖x − z‖ alone."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
import torch
from scipy import special
from torch import Tensor

from spikecli.core.checks import Positive, at_most
from spikecli.geometry.distances import distances
from spikecli.kernels.base import Kernel

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs


class Radial(Kernel):
    """k(x, z) = profile(‖x − z‖). A subclass needs `profile` alone, and gets every fast path.

    Example:
        >>> class Cauchy(Radial):
        ...     def profile(self, r):
        ...         return 1 / (1 + r**2)
        >>> x = torch.tensor([[0.0], [2.0]], dtype=torch.float64)
        >>> Cauchy()(x[:1], x).tolist()
        [[1.0, 0.2]]
    """

    is_isotropic = True

    @abstractmethod
    def profile(self, r: Tensor) -> Tensor:
        """The kernel's value at a distance.

        Args:
            r: distances of any shape, in float64.

        Returns:
            The values, of the same shape. Each depends on its own distance alone.
        """

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.profile(distances(x, z))


@dataclass(frozen=True)
class Laplace(Radial):
    """exp(−r/h).

    Args:
        bandwidth: h.

    Example:
        >>> round(float(Laplace(2.0).profile(torch.tensor(2.0))), 4)
        0.3679
    """

    bandwidth: Positive = 1.0

    def profile(self, r: Tensor) -> Tensor:
        return torch.exp(r / -self.bandwidth)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        return np.exp(pairs.distances / -self.bandwidth)

    def sobolev_order(self, d: int) -> float:
        return (d + 1) / 2


@dataclass(frozen=True)
class Gaussian(Radial):
    """exp(−r²/h).

    Args:
        bandwidth: h itself, as in the paper, and not h² or 2h².

    Example:
        >>> round(float(Gaussian(4.0).profile(torch.tensor(2.0))), 4)
        0.3679
    """

    bandwidth: Positive = 1.0

    def profile(self, r: Tensor) -> Tensor:
        return torch.exp(r.square() / -self.bandwidth)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        return np.exp(pairs.squared_distances / -self.bandwidth)


@dataclass(frozen=True)
class Matern(Radial):
    """M_ν(z) = 2^(1−ν)/Γ(ν) · z^ν K_ν(z), with z = √(2ν)·r/h.

    Args:
        bandwidth: h.
        nu: the smoothness ν. At ½ this is the Laplace kernel.

    Example:
        >>> round(float(Matern(2.0, nu=0.5).profile(torch.tensor(2.0))), 4)
        0.3679
    """

    bandwidth: Positive = 1.0
    nu: Annotated[Positive, at_most(10_000)] = 1.5

    def profile(self, r: Tensor) -> Tensor:
        # z^ν K_ν(z) is 0·∞ in float64 for large ν. So start from an order a ≤ 1, and climb in
        # logarithms by M_(a+1) = M_a + z²·M_(a−1)/(4a(a − 1)), whose terms are all positive.
        z = (math.sqrt(2 * self.nu) * r / self.bandwidth).clamp(max=_MATERN_VANISHES)
        climbs = math.ceil(self.nu) - 1
        order = self.nu - climbs
        log_value, ratio = (-z, 1 + z) if order == 0.5 else _bessel_start(order, z)
        for step in range(climbs):
            if step:
                ratio = 1 + z.square() / (4 * (order + step) * (order + step - 1) * ratio)
            log_value = log_value + ratio.log()
        return log_value.exp()

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        from spikecli.kernels.matern_balls import matern

        return matern(self.nu, self.bandwidth, pairs.squared_distances)

    def sobolev_order(self, d: int) -> float:
        return self.nu + d / 2


@dataclass(frozen=True)
class Dirac(Radial):
    """1 where r = 0, else 0: the limit of ever thinner spikes (Remark G.3)."""

    def profile(self, r: Tensor) -> Tensor:
        return (r == 0).to(r.dtype)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        return pairs.coincide


# SciPy's K_ν is NaN beyond 1e9, long after the kernel has underflowed to 0.
_MATERN_VANISHES = 1e8


def _bessel_start(order: float, z: Tensor) -> tuple[Tensor, Tensor]:
    """log M_a(z) and M_(a+1)(z)/M_a(z) for a = order. Torch has no K_ν, so SciPy computes it."""
    is_apart = z > 0
    z = torch.where(is_apart, z, 1.0)
    bessel, next_bessel = (
        torch.as_tensor(special.kve(a, z.cpu().numpy()), device=z.device)
        for a in (order, order + 1)
    )
    log_value = torch.log(2 ** (1 - order) / math.gamma(order) * z**order * bessel) - z
    ratio = z * next_bessel / (2 * order * bessel)
    return torch.where(is_apart, log_value, 0.0), torch.where(is_apart, ratio, 1.0)
