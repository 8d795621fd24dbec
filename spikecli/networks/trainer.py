"""What the general and the fused trainer have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from spikecli.core.seeds import Draw
from spikecli.networks.model import Network


@dataclass(frozen=True, eq=False)
class Job:
    """An initial network, its data (n, D) and (n,), its rate, and the draw that shuffles the data.

    `observe(epoch, network)` is called at the schedule's recorded epochs.
    """

    network: Network
    x: Tensor
    y: Tensor
    lr: float
    draw: Draw
    observe: Callable[[int, Network], None] | None = None


class Trainer(ABC):
    """Holds the weights of r networks, and moves them."""

    name: ClassVar[str]

    @abstractmethod
    def run(self, orders: np.ndarray) -> list[float]:
        """Visit the points in `orders` (r, epochs, n), and give each network's largest |f − y|."""

    @abstractmethod
    def networks(self) -> list[Network]:
        """Copies of the networks as they are now."""
