"""The built-in kernels as plain numbers, which is how the fused products take them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.kernels.base import Kernel
from spikecli.kernels.neural import ReluNNGP, ReluNTK
from spikecli.kernels.radial import Gaussian, Laplace, Matern

EXPONENTIAL, GAUSSIAN, NTK, NNGP = range(4)

# Beyond this order a Matérn kernel is not yet 0 where its factor exp(−z) underflows.
_LARGEST_NU = 100.5


class Formula(NamedTuple):
    """A built-in `kernel` as its family, and the `constants` that pick it from that family.

    EXPONENTIAL   (a, p₁, …, p_order)   (1 + p₁z + p₂z² + …)·exp(−z), with z = a·r
    GAUSSIAN      (a,)                  exp(−a·r²)
    NTK, NNGP     (β²,)                 the ReLU recursion through `order` hidden layers
    """

    kernel: Kernel
    family: int
    order: int
    constants: tuple[float, ...]

    @property
    def is_radial(self) -> bool:
        return self.family in (EXPONENTIAL, GAUSSIAN)

    @property
    def cost(self) -> int:
        """Roughly the time that torch takes for one value, where the Laplace kernel takes 1."""
        return 1 + self.order * (1 if self.is_radial else 4)

    def features(self, x: Tensor) -> Tensor:
        """What the formula reads of points (n, D): x itself, or for ReLU ‖x‖ and then x/‖x‖."""
        if self.is_radial:
            return x
        norms = x.norm(dim=1, keepdim=True)
        return torch.cat([norms, x / norms.where(norms > 0, 1.0)], dim=1)


def formula_of(kernel: Kernel) -> Formula | None:
    """The formula of one term, if it has one. A subclass has none, since it may change anything."""
    if type(kernel) is Laplace:
        return Formula(kernel, EXPONENTIAL, 0, (1 / kernel.bandwidth,))
    if type(kernel) is Gaussian:
        return Formula(kernel, GAUSSIAN, 0, (1 / kernel.bandwidth,))
    if type(kernel) is Matern and kernel.nu % 1 == 0.5 and kernel.nu <= _LARGEST_NU:
        p = int(kernel.nu)
        polynomial = [2**k * math.comb(p, k) / math.perm(2 * p, k) for k in range(1, p + 1)]
        rate = math.sqrt(2 * kernel.nu) / kernel.bandwidth
        return Formula(kernel, EXPONENTIAL, p, (rate, *polynomial))
    if type(kernel) is ReluNTK:
        return Formula(kernel, NTK, kernel.depth - 1, (kernel.bias**2,))
    if type(kernel) is ReluNNGP:
        return Formula(kernel, NNGP, kernel.depth - 1, (0.0,))
    return None


def arctangent_series(bits: int) -> list[float]:
    """The Taylor coefficients of arctan(t)/t in t², highest first, for t ≤ tan(π/8)."""
    return [(-1) ** k / (2 * k + 1) for k in reversed(range(20 if bits == 64 else 10))]
