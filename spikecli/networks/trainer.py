"""What all trainers have in common: the job that they are given, and what they must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.model import Model
from spikecli.core.seeds import Draw
from spikecli.networks.model import Network

#: The kind of model that is trained. Its `predict` gives the outputs f.
M = TypeVar("M", bound=Model)


@dataclass(frozen=True, eq=False)
class Job(Generic[M]):
    """One network to train.

    Args:
        network: the initial network.
        x: inputs (n, D).
        y: targets (n,), or (n, k) for a network with `outputs=k`.
        lr: the rate, as from `Schedule.rate`.
        draw: the seed and the repeat that shuffle the data.
        observe: called with the epoch and the network at the schedule's recorded epochs, and at
            the last one.
        train_mse: what `until_train_mse` is held against, from the scores at x. By default it is
            the mean of their squared differences from y.

    Example:
        >>> import torch
        >>> from spikecli.activations import ReLU
        >>> from spikecli.networks import GD, Scaling, train
        >>> x, epochs = torch.eye(70), []
        >>> network = Network.initial(ReLU(), Scaling.of(ReLU(), x), [70, 5], Draw())
        >>> job = Job(network, x, x[0], 0.1, Draw(), lambda epoch, _: epochs.append(epoch))
        >>> _ = train([job], GD(epochs=3))
        >>> epochs
        [0, 1, 2, 3]
    """

    network: M
    x: Tensor
    y: Tensor
    lr: float
    draw: Draw
    observe: Callable[[int, M], None] | None = None
    train_mse: Callable[[Tensor], float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.network, Network):
            return
        outputs = self.network.outputs
        shape = (len(self.x),) if outputs is None else (len(self.x), outputs)
        if self.y.shape != shape:
            raise InputError(
                f"A network with outputs={outputs} needs targets of shape {shape} for these "
                f"inputs, not {tuple(self.y.shape)}."
            )


class Trainer(ABC, Generic[M]):
    """Holds the weights of r networks, and moves them."""

    name: ClassVar[str]

    @abstractmethod
    def run(self, orders: np.ndarray) -> list[float]:
        """Visit the points in `orders` (r, epochs, n), a batch at a time.

        Returns:
            Each network's largest |score − y| on the way, which is NaN if any of them was.
        """

    @abstractmethod
    def networks(self) -> list[M]:
        """Copies of the networks as they are now."""
