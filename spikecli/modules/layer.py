"""A run's activation as a torch layer, and its places in a user's module."""

from torch import Tensor, nn

from spikecli import activations
from spikecli.activations import Activation
from spikecli.nn import Spiky, SpikyReLU


class ActivationLayer(Spiky):
    """Any `Activation` as an elementwise layer: φ, or its signal part while the spike is off.

    Args:
        activation: φ, as `Activation.for_network` gives it.
        spike: whether the spike is on.

    Example:
        >>> import torch
        >>> ActivationLayer(activations.Sine(), spike=False)(torch.ones(2))
        tensor([0., 0.])
    """

    def __init__(self, activation: Activation, spike: bool = True) -> None:
        super().__init__(spike)
        self.activation = activation

    def forward(self, z: Tensor) -> Tensor:
        return self.activation(z) if self.spike else self.activation.signal(z)

    def extra_repr(self) -> str:
        return f"{type(self.activation).__name__}, spike={self.spike}"


def layer_of(activation: Activation, spike: bool = True) -> nn.Module:
    """The plainest layer that computes φ, or with `spike` false its signal part."""
    if type(activation) is activations.SpikyReLU and spike:
        return SpikyReLU(activation.rho, activation.gamma, activation.limit)
    if type(activation) in (activations.ReLU, activations.SpikyReLU):
        return nn.ReLU()
    return ActivationLayer(activation, spike)
