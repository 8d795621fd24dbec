"""Two small, ordinary ReLU networks, which `estimator.module` knows as `cnn` and `mlp`."""

import math
from collections.abc import Sequence
from typing import Annotated

from torch import Tensor, nn

from spikecli.core.checks import Count, at_most, conform
from spikecli.core.errors import InputError

Channels = Annotated[Count, at_most(1024)]
Units = Annotated[Count, at_most(16_384)]


class ConvNet(nn.Module):
    """Two 3 × 3 convolutions of stride 2, a dense hidden layer and a linear output, with ReLUs.

    It maps images (m, *shape) to outputs (m, outputs). The hidden layers start as He et al. (2015)
    have it, so that their pre-activations keep the inputs' scale, as those of the paper's network
    do. A spike's γ is relative to that scale.

    Args:
        shape: an image's channels, height and width.
        outputs: the number of targets or classes.
        channels: those of the first convolution. The second has twice as many.
        width: the units of the dense layer.

    Example:
        >>> import torch
        >>> tuple(ConvNet((1, 28, 28), 10)(torch.zeros(5, 1, 28, 28)).shape)
        (5, 10)
    """

    def __init__(
        self, shape: Sequence[int], outputs: int, channels: int = 16, width: int = 256
    ) -> None:
        super().__init__()
        if len(shape) != 3:
            raise InputError(
                f"A ConvNet takes images of shape (channels, height, width), not {tuple(shape)}. "
                "If the rows are flat images, give their shape, as in estimator.shape=[1,28,28]."
            )
        channels, width = conform("channels", channels, Channels), conform("width", width, Units)
        positions = math.prod(math.ceil(side / 4) for side in shape[1:])
        self.hidden = nn.Sequential(
            _he(nn.Conv2d(shape[0], channels, 3, stride=2, padding=1)),
            nn.ReLU(),
            _he(nn.Conv2d(channels, 2 * channels, 3, stride=2, padding=1)),
            nn.ReLU(),
            nn.Flatten(),
            _he(nn.Linear(2 * channels * positions, width)),
            nn.ReLU(),
        )
        self.output = nn.Linear(width, outputs)

    def forward(self, images: Tensor) -> Tensor:
        return self.output(self.hidden(images))


class MLP(nn.Module):
    """Two dense hidden layers with ReLUs, started as `ConvNet`'s are, and a linear output.

    It maps rows or images (m, …) of `inputs` numbers each to outputs (m, outputs).

    Args:
        inputs: the numbers in one input.
        outputs: the number of targets or classes.
        width: the units of each hidden layer.

    Example:
        >>> import torch
        >>> tuple(MLP(3, 1)(torch.zeros(5, 3)).shape)
        (5, 1)
    """

    def __init__(self, inputs: int, outputs: int, width: int = 256) -> None:
        super().__init__()
        width = conform("width", width, Units)
        self.hidden = nn.Sequential(
            nn.Flatten(),
            _he(nn.Linear(inputs, width)),
            nn.ReLU(),
            _he(nn.Linear(width, width)),
            nn.ReLU(),
        )
        self.output = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.hidden(x))


def _he(layer: nn.Conv2d | nn.Linear) -> nn.Module:
    assert layer.bias is not None
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.bias)
    return layer
