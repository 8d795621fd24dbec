"""Layers whose spike can be switched off."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from spikecli.core.checks import NonNegative, Positive, conform


class Spiky(nn.Module):
    """The base of the layers that `set_spike` and `signal_only` switch.

    A subclass's `forward` gives signal + spike while `self.spike` is true, and else the signal.

    Args:
        spike: whether the spike is on.

    Example:
        >>> class WavyTanh(Spiky):
        ...     def forward(self, z):
        ...         return z.tanh() + 0.02 * torch.cos(50 * z) if self.spike else z.tanh()
        >>> WavyTanh(spike=False)(torch.zeros(1))
        tensor([0.])
    """

    def __init__(self, spike: bool = True) -> None:
        super().__init__()
        self.spike: bool = conform("spike", spike, bool)


class SineWave:
    """amplitude·sin(frequency·z + π/4), whose `limit` kernel is the spike ρ·exp(−r²/γ)."""

    rho: float
    gamma: float
    limit: str

    @property
    def frequency(self) -> float:
        """The sine's angular frequency, √(2/γ)."""
        return math.sqrt(2 / self.gamma)

    @property
    def amplitude(self) -> float:
        """The sine's amplitude: √(ργ) for "ntk", and √(2ρ) for "nngp"."""
        return math.sqrt(self.rho * (self.gamma if self.limit == "ntk" else 2.0))


class SpikyReLU(SineWave, Spiky):
    """ReLU(z) + √(ργ)·sin(√(2/γ)·z + π/4), elementwise, for tensors of any shape.

    The defaults give the paper's ReLU(z) + 0.01·(sin 100z + cos 100z). Like `torch.nn.ReLU` it has
    no weights and no state, so the two can load each other's checkpoints.

    In float16 and bfloat16 the sum is formed in float32 and rounded once. That cannot undo the
    rounding of z itself, which near |z| = 1 moves the default phase by up to 0.05 and 0.4 radians.
    So a network repeats its training labels only in the precision that it was trained in.

    Args:
        rho: ρ, the height of the kernel's spike.
        gamma: γ, its bandwidth.
        limit: the kernel that has this spike: "ntk" if all layers are trained, or "nngp" if the
            last is, which makes the amplitude √(2ρ).
        spike: whether the sine is on. Without it the layer is ReLU. It can be set at any time.

    Example:
        >>> layer = SpikyReLU()
        >>> layer(torch.zeros(1))
        tensor([0.0100])
        >>> layer.spike = False
        >>> layer(torch.zeros(1))
        tensor([0.])
    """

    def __init__(
        self,
        rho: float = 1.0,
        gamma: float = 1 / 5000,
        limit: Literal["ntk", "nngp"] = "ntk",
        spike: bool = True,
    ) -> None:
        super().__init__(spike)
        self.rho = conform("rho", rho, NonNegative)
        self.gamma = conform("gamma", gamma, Positive)
        self.limit = conform("limit", limit, Literal["ntk", "nngp"])

    def forward(self, z: Tensor) -> Tensor:
        """φ(z), with the shape and the device of z, and its dtype if that is a floating one."""
        if not self.spike or self.rho == 0:
            return z.relu()
        return relu_and_sine(z, self.amplitude, self.frequency)

    def extra_repr(self) -> str:
        return f"rho={self.rho}, gamma={self.gamma}, limit={self.limit!r}, spike={self.spike}"


@torch.fx.wrap  # A symbolic trace cannot branch on the dtype.
def relu_and_sine(z: Tensor, amplitude: float, frequency: float) -> Tensor:
    # In bfloat16 a phase of 100 would be rounded to half a radian, and in float16 it can overflow.
    wide = z.to(torch.promote_types(z.dtype, torch.float32))
    values = torch.add(wide.relu(), torch.sin(frequency * wide + math.pi / 4), alpha=amplitude)
    return values.to(z.dtype) if z.is_floating_point() else values
