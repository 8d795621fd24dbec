"""How a network is trained on the mean over the points of ‖f − y‖², with no factor ½.

The loss sums over the k outputs and does not average them. At infinite width the outputs do not
interact, so each then moves as a network with one output does at the same rate.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from torch import Tensor

from spikecli.core.checks import Count, Positive, at_most
from spikecli.core.parts import Part
from spikecli.networks.model import Layers, Network
from spikecli.networks.tangent import stability_limit

ADAM_DECAYS = (0.9, 0.999)
ADAM_EPSILON = 1e-8

_RECORDED_EPOCHS = 25
_SAFE_SHARE = 0.75


@dataclass(frozen=True)
class Schedule(Part, ABC):
    """The kind of step, and how many. `GD`, `SGD` and `Adam` are the schedules.

    Args:
        lr: the rate. "auto" is the schedule's usual rate or, if that is not safely stable, half
            the stability limit.
        epochs: the passes over the training set.

    Example:
        >>> GD(epochs=4).recorded_epochs()
        [0, 1, 2, 3, 4]
    """

    lr: Positive | Literal["auto"] = "auto"
    epochs: Annotated[Count, at_most(10**8)] = 2500

    usual_lr: ClassVar[float]

    @abstractmethod
    def batch(self, n: int) -> int:
        """The points in one step, out of n."""

    def rate(self, network: Network, x: Tensor, trained: Layers) -> float:
        """The rate for this initial network and the training inputs x (n, D)."""
        if self.lr != "auto":
            return self.lr
        # Two digits, so that rounding on another device seldom gives another rate.
        return float(f"{self._automatic_rate(network, x, trained):.2g}")

    def recorded_epochs(self) -> list[int]:
        """0, then 25 or more log-spaced epochs up to the last; in a short run, every epoch."""
        wanted = points = min(_RECORDED_EPOCHS, self.epochs)
        while len(epochs := np.unique(np.geomspace(1, self.epochs, points).round())) < wanted:
            points += 1
        return [0, *map(int, epochs)]

    def _automatic_rate(self, network: Network, x: Tensor, trained: Layers) -> float:
        limit = stability_limit(network, x, self.batch(len(x)), trained)
        return self.usual_lr if self.usual_lr <= _SAFE_SHARE * limit else limit / 2


@dataclass(frozen=True)
class GD(Schedule):
    """Full-batch gradient descent. The paper's rate, 0.4, is often past the stability limit.

    It takes the arguments of `Schedule`, and its usual rate is 0.2.

    Example:
        >>> GD(lr=0.1).batch(200)
        200
    """

    usual_lr: ClassVar[float] = 0.2

    def batch(self, n: int) -> int:
        return n


@dataclass(frozen=True)
class SGD(Schedule):
    """Stochastic gradient descent, reshuffled in each epoch. The defaults are the paper's.

    Args:
        lr: the rate, or "auto": 0.04 where that is safely stable.
        epochs: the passes over the training set.
        batch_size: the points in one step. An epoch's last step may have fewer.

    Example:
        >>> SGD(batch_size=32).batch(200), SGD(batch_size=32).batch(15)
        (32, 15)
    """

    batch_size: Count = 1

    usual_lr: ClassVar[float] = 0.04

    def batch(self, n: int) -> int:
        return min(self.batch_size, n)


@dataclass(frozen=True)
class Adam(SGD):
    """Adam with the decays 0.9 and 0.999, and ε = 1e-8.

    Its steps move every weight by about the rate, so f moves by the rate times ‖∇f‖₁, which grows
    with the width. `lr=auto` keeps that near 0.1, and is 1e-3 at most. It takes the arguments of
    `SGD`.

    Example:
        >>> Adam(epochs=100)
        Adam(lr='auto', epochs=100, batch_size=32)
    """

    batch_size: Count = 32

    usual_lr: ClassVar[float] = 1e-3

    def _automatic_rate(self, network: Network, x: Tensor, trained: Layers) -> float:
        *hidden, last = network.weights
        parameters = last[:, 0].numel()  # Those that one output depends on.
        parameters += sum(layer.numel() for layer in hidden) if trained == "all" else 0
        # ‖∇f‖₁ ≤ √(parameters·K(x, x)).
        inverse_diagonal = stability_limit(network, x, 1, trained)
        return min(self.usual_lr, 0.1 * (inverse_diagonal / parameters) ** 0.5)
