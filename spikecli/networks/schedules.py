"""How a network is trained on the mean of (f − y)², with no factor ½."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from torch import Tensor

from spikecli.core.checks import Count, Positive
from spikecli.core.parts import Part
from spikecli.networks.model import Layers, Network
from spikecli.networks.tangent import stability_limit

ADAM_DECAYS = (0.9, 0.999)
ADAM_EPSILON = 1e-8

_RECORDED_EPOCHS = 25
_SAFE_SHARE = 0.75


@dataclass(frozen=True)
class Schedule(Part, ABC):
    """`lr=auto` is the usual rate or, if that is not safely stable, half the stability limit."""

    lr: Positive | Literal["auto"] = "auto"
    epochs: Count = 2500

    usual_lr: ClassVar[float]

    @abstractmethod
    def batch(self, n: int) -> int:
        """The points in one step, out of n."""

    def rate(self, network: Network, x: Tensor, trained: Layers) -> float:
        """The rate for this initial network and these training inputs."""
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
    """Full-batch gradient descent. The paper's rate, 0.4, is often past the stability limit."""

    usual_lr: ClassVar[float] = 0.2

    def batch(self, n: int) -> int:
        return n


@dataclass(frozen=True)
class SGD(Schedule):
    """Stochastic gradient descent, reshuffled in each epoch. The defaults are the paper's."""

    batch_size: Count = 1

    usual_lr: ClassVar[float] = 0.04

    def batch(self, n: int) -> int:
        return min(self.batch_size, n)


@dataclass(frozen=True)
class Adam(SGD):
    """Adam with the decays 0.9 and 0.999, and ε = 1e-8.

    Its steps move every weight by about the rate, so f moves by the rate times ‖∇f‖₁, which grows
    with the width. `lr=auto` keeps that near 0.1, and is 1e-3 at most.
    """

    batch_size: Count = 32

    usual_lr: ClassVar[float] = 1e-3

    def _automatic_rate(self, network: Network, x: Tensor, trained: Layers) -> float:
        layers = network.weights if trained == "all" else network.weights[-1:]
        parameters = sum(layer.numel() for layer in layers)
        # ‖∇f‖₁ ≤ √(parameters·K(x, x)).
        inverse_diagonal = stability_limit(network, x, 1, trained)
        return min(self.usual_lr, 0.1 * (inverse_diagonal / parameters) ** 0.5)
