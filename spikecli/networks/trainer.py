"""What the general and the fused trainer have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.networks.model import Network


@dataclass(frozen=True, eq=False)
class Job:
    """One network to train.

    Args:
        network: the initial network.
        x: inputs (n, D).
        y: targets (n,), or (n, k) for a network with `outputs=k`.
        lr: the rate, as from `Schedule.rate`.
        draw: the seed and the repeat that shuffle the data.
        observe: called with the epoch and the network at the schedule's recorded epochs.

    Example:
        >>> import torch
        >>> from spikecli.activations import ReLU
        >>> from spikecli.networks import GD, Scaling, train
        >>> x, epochs = torch.eye(20), []
        >>> network = Network.initial(ReLU(), Scaling.of(ReLU(), x), [20, 5], Draw())
        >>> job = Job(network, x, x[0], 0.1, Draw(), lambda epoch, _: epochs.append(epoch))
        >>> _ = train([job], GD(epochs=3))
        >>> epochs
        [0, 1, 2, 3]
    """

    network: Network
    x: Tensor
    y: Tensor
    lr: float
    draw: Draw
    observe: Callable[[int, Network], None] | None = None

    def __post_init__(self) -> None:
        outputs = self.network.outputs
        shape = (len(self.x),) if outputs is None else (len(self.x), outputs)
        if self.y.shape != shape:
            raise InputError(
                f"A network with outputs={outputs} needs targets of shape {shape} for these "
                f"inputs, not {tuple(self.y.shape)}."
            )


class Trainer(ABC):
    """Holds the weights of r networks, and moves them."""

    name: ClassVar[str]

    @abstractmethod
    def run(self, orders: np.ndarray) -> list[float]:
        """Visit the points in `orders` (r, epochs, n), and give each network's largest |f − y|."""

    @abstractmethod
    def networks(self) -> list[Network]:
        """Copies of the networks as they are now."""
