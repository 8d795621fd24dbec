"""The kernels of infinitely wide ReLU networks of depth L, where L = 2 is one hidden layer.

With s = ‖x‖‖z‖, κ₀(u) = 1 − arccos(u)/π and κ₁(u) = (√(1 − u²) + u(π − arccos u))/π:

    Σ₁ = x·z                  Θ₁ = Σ₁ + β²
    Σ_l = s·κ₁(Σ_(l−1)/s)     Θ_l = Θ_(l−1)·κ₀(Σ_(l−1)/s) + Σ_l + β²

The recursion carries the angle and not its cosine, since arccos near 1 loses half the digits.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Depth, NonNegative
from spikecli.geometry.distances import norms_and_angles
from spikecli.kernels.base import Kernel
from spikecli.kernels.zonal import Zonal

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs


@dataclass(frozen=True)
class ReluNTK(Kernel):
    """The neural tangent kernel Θ_L.

    Args:
        depth: the number of layers L.
        bias: the gain β of the biases, which start at zero.

    Example:
        >>> x = torch.tensor([[0.0, 1.0]], dtype=torch.float64)
        >>> ReluNTK(depth=2, bias=1.0)(x, x).tolist()
        [[4.0]]
    """

    depth: Depth = 2
    bias: NonNegative = 1.0
    is_isotropic = takes_batches = True

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        scale, angle = norms_and_angles(x, z)
        tangent = scale * angle.cos() + self.bias**2
        for _ in range(self.depth - 1):
            both_active = torch.where(scale > 0, 1 - angle / torch.pi, 0.0)
            angle = _next_angle(angle)
            tangent = tangent * both_active + scale * angle.cos() + self.bias**2
        return tangent

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        from spikecli.kernels.balls import arb, both_active, next_angles

        angles, bias = pairs.angles, arb(self.bias) ** 2
        tangent, is_live = pairs.dots + bias, ~(pairs.scales == 0)
        for _ in range(self.depth - 1):
            tangent = np.where(is_live, tangent * both_active(angles), 0)
            angles = next_angles(angles)
            tangent = tangent + pairs.scales * np.cos(angles) + bias
        return tangent

    def sobolev_order(self, d: int) -> float | None:
        # With one hidden layer and no bias, the odd harmonics above degree 1 are missing.
        return (d + 1) / 2 if self.depth > 2 or self.bias > 0 else None


@dataclass(frozen=True)
class ReluNNGP(Zonal):
    """The covariance Σ_L of the network's output at initialisation.

    Args:
        depth: the number of layers L.

    Example:
        >>> x = torch.tensor([[0.0, 2.0]], dtype=torch.float64)
        >>> ReluNNGP()(x, x).tolist()
        [[4.0]]
    """

    depth: Depth = 3
    norm_power = 1

    def profile(self, angle: Tensor) -> Tensor:
        for _ in range(self.depth - 1):
            angle = _next_angle(angle)
        return angle.cos()

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        from spikecli.kernels.balls import next_angles

        angles = pairs.angles
        for _ in range(self.depth - 1):
            angles = next_angles(angles)
        return pairs.scales * np.cos(angles)

    def sobolev_order(self, d: int) -> float | None:
        return (d + 3) / 2 if self.depth > 2 else None


def _next_angle(angle: Tensor) -> Tensor:
    """arccos κ₁(cos θ), from 1 − κ₁ = 2 sin²(θ/2) − (sin θ − θ cos θ)/π."""
    gap = 2 * (angle / 2).sin().square() - (angle.sin() - angle * angle.cos()) / torch.pi
    return 2 * (gap.clamp(min=0) / 2).sqrt().asin()
