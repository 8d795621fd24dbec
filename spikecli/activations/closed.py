"""The activations that have a closed form: ReLU, the sine ω, and their sum."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from spikecli.activations.base import Activation, Details, Limit
from spikecli.activations.power_series import gaussian_order, gaussian_series
from spikecli.activations.signs import sign_sequence
from spikecli.core.checks import NonNegative, Positive
from spikecli.core.model import Split
from spikecli.nn.layers import SineWave, relu_and_sine

# ReLU's coefficients beyond this order hold less than 1e-6 of its mass.
_RELU_ORDER = 2048


@dataclass(frozen=True)
class ReLU(Activation):
    """max(z, 0).

    Example:
        >>> ReLU()(torch.tensor([-1.0, 2.0])).tolist()
        [0.0, 2.0]
    """

    def __call__(self, z: Tensor) -> Tensor:
        return z.relu()

    def signal(self, z: Tensor) -> Tensor:
        return z.relu()

    def coefficients(self) -> Tensor:
        return relu_coefficients(_RELU_ORDER)


@dataclass(frozen=True)
class _WithSine(SineWave, Activation):
    rho: NonNegative = 1.0
    gamma: Positive = 1 / 5000
    limit: Limit = "ntk"

    def details(self) -> Details:
        return {"rho": self.rho, "gamma": self.gamma}


@dataclass(frozen=True)
class Sine(_WithSine):
    """√ρ·ω, the activation of a Gaussian spike with height ρ and bandwidth γ. All of it is spike.

    ω_NNGP = √2·sin(√(2/γ)·z + π/4) is equation (7), and ω_NTK = √γ·sin(√(2/γ)·z + π/4) is (8).

    Args:
        rho: ρ, the height of the kernel's spike.
        gamma: γ, its bandwidth.
        limit: the kernel that has this spike: "ntk" if all layers are trained, "nngp" if the last.

    Example:
        >>> sine = Sine(rho=4.0, gamma=0.02)
        >>> sine.frequency, round(float(sine(torch.zeros(1))), 6)
        (10.0, 0.2)
    """

    def __call__(self, z: Tensor) -> Tensor:
        return self.amplitude * torch.sin(self.frequency * z + math.pi / 4)

    def split(self, z: Tensor) -> Split:
        return Split(torch.zeros_like(z), self(z))

    def coefficients(self) -> Tensor:
        order = gaussian_order(self.gamma)
        sizes = self.amplitude * np.sqrt(gaussian_series(self.gamma, order) / 2)
        return torch.from_numpy(sign_sequence("bialternating", order) * sizes)


@dataclass(frozen=True)
class SpikyReLU(_WithSine):
    """ReLU + √ρ·ω. The paper's is ReLU(z) + 0.01·(sin 100z + cos 100z).

    Args:
        rho: ρ, the height of the kernel's spike.
        gamma: γ, its bandwidth.
        limit: the kernel that has this spike: "ntk" if all layers are trained, "nngp" if the last.

    Example:
        >>> signal, spike = SpikyReLU().split(torch.zeros(1))
        >>> float(signal), round(float(spike), 6)
        (0.0, 0.01)
    """

    @cached_property
    def sine(self) -> Sine:
        return Sine(self.rho, self.gamma, self.limit)

    def __call__(self, z: Tensor) -> Tensor:
        return relu_and_sine(z, self.amplitude, self.frequency)

    def split(self, z: Tensor) -> Split:
        return Split(z.relu(), self.sine(z))

    def signal(self, z: Tensor) -> Tensor:
        return z.relu()

    def coefficients(self) -> Tensor:
        spike = self.sine.coefficients()
        total = relu_coefficients(max(_RELU_ORDER, len(spike) - 1))
        total[: len(spike)] += spike
        return total


def relu_coefficients(order: int) -> Tensor:
    """c₀ = 1/√(2π), c₁ = 1/2 and cᵢ = h_(i−2)(0)/√(2π·i(i − 1)), for an order of 2 or more."""
    even = np.arange(2, order + 1, 2.0)
    at_zero = np.cumprod([1.0, *-np.sqrt(1 - 1 / even[:-1])])
    coefficients = np.zeros(order + 1)
    coefficients[:2] = 1 / math.sqrt(2 * math.pi), 0.5
    coefficients[2::2] = at_zero / np.sqrt(2 * math.pi * even * (even - 1))
    return torch.from_numpy(coefficients)
