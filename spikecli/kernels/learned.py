"""The kernel that the training rows decide, and a piece that it is made of."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from spikecli.core.checks import NonNegative
from spikecli.core.errors import InputError
from spikecli.kernels.base import Kernel
from spikecli.kernels.radial import Laplace, Radial

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs


@dataclass(frozen=True)
class Learned(Kernel):
    """Stands for the kernel that a `KernelMethod` learns from its training rows.

    That is a sum of radial terms and a linear one, on warped, scaled and mixed columns. The fitted
    model holds it as its `kernel`.

    Example:
        >>> from spikecli.kernels import Laplace
        >>> from spikecli.methods import KernelMethod
        >>> method = KernelMethod(Learned(), spike=Laplace())
    """

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        raise InputError(
            "kernel=learned has no values until it is fitted to training rows, and here it is "
            "needed without them. Choose a fixed kernel, such as kernel=spiky_laplace."
        )

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        """What it stands for has one, so it may meet `solver=precise`."""
        raise NotImplementedError

    def sobolev_order(self, d: int) -> float:
        """That of its roughest term."""
        return Laplace().sobolev_order(d)


@dataclass(frozen=True)
class Ranges(Radial):
    """Σ wₜ·kₜ as a single term, which takes one fast sum where a `Sum` takes one for each.

    Args:
        weights: each wₜ.
        kernels: each kₜ.

    Example:
        >>> import torch
        >>> from spikecli.kernels import Gaussian, Laplace
        >>> Ranges((1.0, 2.0), (Laplace(), Gaussian())).profile(torch.zeros(1)).tolist()
        [3.0]
    """

    weights: tuple[NonNegative, ...]
    kernels: tuple[Radial, ...]

    def profile(self, r: Tensor) -> Tensor:
        parts = zip(self.weights, self.kernels, strict=True)
        return sum((weight * kernel.profile(r) for weight, kernel in parts), r.new_zeros(()))

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        parts = zip(self.weights, self.kernels, strict=True)
        return np.sum([weight * kernel.enclose(pairs) for weight, kernel in parts], axis=0)
