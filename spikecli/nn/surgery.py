"""Changes to a whole network: giving it spikes, and switching them."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from torch import fx, jit, nn

from spikecli.core.checks import conform
from spikecli.core.errors import InputError
from spikecli.nn.layers import Spiky, SpikyReLU

Network = TypeVar("Network", bound=nn.Module)
_GRAPHS = (fx.GraphModule, jit.ScriptModule)


def replace_relu(network: Network, layer: nn.Module | None = None) -> Network:
    """Put a copy of a layer in the place of each `torch.nn.ReLU` within a network.

    Args:
        network: it is changed in place. Calls of the function `relu` stay as they are.
        layer: by default the paper's `SpikyReLU()`.

    Returns:
        The network.

    Raises:
        InputError: if it has no such layer.

    Example:
        >>> replace_relu(nn.Sequential(nn.Linear(2, 8), nn.ReLU()), SpikyReLU(gamma=0.01))[1]
        SpikyReLU(rho=1.0, gamma=0.01, limit='ntk', spike=True)
    """
    if not (names := places_of(network, nn.ReLU)):
        raise InputError(f"{type(network).__name__} has no torch.nn.ReLU layer to replace.")
    for name in names:
        put_layer(network, name, SpikyReLU() if layer is None else layer)
    return network


def set_spike(network: Network, spike: bool) -> Network:
    """Switch the spike of every `Spiky` layer in a network on or off.

    Args:
        network: any module, or a lone layer. It is changed in place.
        spike: False leaves the signal network, which is the same weights without the spikes.

    Returns:
        The network.

    Raises:
        InputError: if it was scripted, traced or exported, which leaves no layer to switch.

    Example:
        >>> set_spike(nn.Sequential(nn.Linear(2, 8), SpikyReLU()), False)[1].spike
        False
    """
    spike = conform("spike", spike, bool)
    layers = spiky_layers(network)
    if not layers and any(isinstance(part, _GRAPHS) for part in network.modules()):
        raise InputError(
            "A network that was scripted, traced or exported has no layer left to switch. Set the "
            "spike before that."
        )
    for layer in layers:
        layer.spike = spike
    return network


@contextmanager
def signal_only(network: Network) -> Iterator[Network]:
    """Within this context a network is its signal network. Then each switch is as it was.

    Args:
        network: any module, or a lone layer.

    Example:
        >>> import torch
        >>> network, z = nn.Sequential(SpikyReLU()), torch.ones(1)
        >>> with signal_only(network):
        ...     signal = network(z)
        >>> signal, network(z) - signal
        (tensor([1.]), tensor([0.0036]))
    """
    before = [(layer, layer.spike) for layer in spiky_layers(network)]
    try:
        yield set_spike(network, False)
    finally:
        for layer, spike in before:
            layer.spike = spike


def spiky_layers(network: nn.Module) -> list[Spiky]:
    return [layer for layer in network.modules() if isinstance(layer, Spiky)]


def places_of(network: nn.Module, kind: type[nn.Module]) -> list[str]:
    """The dotted names of a network's layers of a kind. One layer can have several."""
    layers = network.named_modules(remove_duplicate=False)
    return [name for name, layer in layers if name and isinstance(layer, kind)]


def put_layer(network: nn.Module, name: str, layer: nn.Module) -> None:
    """Put a copy of `layer` at a dotted name."""
    path, _, attribute = name.rpartition(".")
    parent = network.get_submodule(path)
    setattr(parent, attribute, copy.deepcopy(layer).train(parent.training))
    if isinstance(parent, nn.TransformerEncoderLayer) and attribute == "activation":
        parent.activation_relu_or_gelu = 0  # Or its fused inference would go on with ReLU.
