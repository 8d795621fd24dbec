"""The kernels of infinitely wide ReLU networks of depth L, where L = 2 is one hidden layer.

With s = ‖x‖‖z‖, κ₀(u) = 1 − arccos(u)/π and κ₁(u) = (√(1 − u²) + u(π − arccos u))/π:

    Σ₁ = x·z                  Θ₁ = Σ₁ + β²
    Σ_l = s·κ₁(Σ_(l−1)/s)     Θ_l = Θ_(l−1)·κ₀(Σ_(l−1)/s) + Σ_l + β²

The recursion carries the angle and not its cosine, since arccos near 1 loses half the digits.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from spikecli.core.checks import NonNegative, TwoOrMore
from spikecli.kernels.base import Kernel
from spikecli.kernels.radial import distances


@dataclass(frozen=True)
class ReluNTK(Kernel):
    """The neural tangent kernel Θ_L, with biases that start at zero and have gain β = `bias`."""

    depth: TwoOrMore = 2
    bias: NonNegative = 1.0

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        scale, angle = norms_and_angles(x, z)
        tangent = scale * angle.cos() + self.bias**2
        for _ in range(self.depth - 1):
            both_active = torch.where(scale > 0, 1 - angle / torch.pi, 0.0)
            angle = _next_angle(angle)
            tangent = tangent * both_active + scale * angle.cos() + self.bias**2
        return tangent

    def sobolev_order(self, d: int) -> float | None:
        # With one hidden layer and no bias, the odd harmonics above degree 1 are missing.
        return (d + 1) / 2 if self.depth > 2 or self.bias > 0 else None


@dataclass(frozen=True)
class ReluNNGP(Kernel):
    """The covariance Σ_L of the network's output at initialisation."""

    depth: TwoOrMore = 3

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        scale, angle = norms_and_angles(x, z)
        for _ in range(self.depth - 1):
            angle = _next_angle(angle)
        return scale * angle.cos()

    def sobolev_order(self, d: int) -> float | None:
        return (d + 3) / 2 if self.depth > 2 else None


def norms_and_angles(x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """‖xᵢ‖‖zⱼ‖ and the angle between xᵢ and zⱼ, each (m, n), accurate near 0 and near π."""
    x_norm, z_norm = x.norm(dim=1, keepdim=True), z.norm(dim=1, keepdim=True)
    u, v = x / x_norm.where(x_norm > 0, 1.0), z / z_norm.where(z_norm > 0, 1.0)
    return x_norm * z_norm.T, 2 * torch.atan2(distances(u, v), distances(u, -v))


def _next_angle(angle: Tensor) -> Tensor:
    """arccos κ₁(cos θ), from 1 − κ₁ = 2 sin²(θ/2) − (sin θ − θ cos θ)/π."""
    gap = 2 * (angle / 2).sin().square() - (angle.sin() - angle * angle.cos()) / torch.pi
    return 2 * (gap.clamp(min=0) / 2).sqrt().asin()
