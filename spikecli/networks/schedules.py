"""How a network is trained: the loss, the kind of step, the rate, and when to stop."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Count, NonNegative, Positive, at_most
from spikecli.core.errors import SettingError
from spikecli.core.parts import Part
from spikecli.networks.losses import LOSSES, Loss, LossName
from spikecli.networks.model import Layers, Network
from spikecli.networks.tangent import stability_limit

ADAM_DECAYS = (0.9, 0.999)
ADAM_EPSILON = 1e-8

_RECORDED_EPOCHS = 25
_SAFE_SHARE = 0.75
# Under μP, weights of size 1 must move by about 1.
_MOST_ADAM_MUP_RATE = 0.03
# A check costs a pass over the data, so it waits until the epochs have grown by one part in these.
_CHECK_PARTS = 50


@dataclass(frozen=True)
class Schedule(Part, ABC):
    """The kind of step, and how many. `GD`, `SGD` and `Adam` are the schedules.

    Args:
        lr: the rate. "auto" is the schedule's usual rate or, if that is not safely stable, half
            the stability limit.
        epochs: the passes over the training set, or the most of them with `until_train_mse`.
        weight_decay: λ. Each step also multiplies the trained parameters by 1 − lr·λ, as torch's
            SGD and AdamW do.
        until_train_mse: stop once the train MSE is at most this. It is checked after each of the
            first 100 epochs, and then whenever their number has grown by 2%.
        loss: "mse" for ‖f − y‖², or for classes "cross_entropy", −Σ y·log softmax(f).

    Example:
        >>> GD(epochs=4).recorded_epochs()
        [0, 1, 2, 3, 4]
    """

    lr: Positive | Literal["auto"] = "auto"
    epochs: Annotated[Count, at_most(10**8)] = 2500
    weight_decay: NonNegative = field(default=0.0, kw_only=True)
    until_train_mse: Positive | None = field(default=None, kw_only=True)
    loss: LossName = field(default="mse", kw_only=True)

    usual_lr: ClassVar[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lr != "auto":
            self.retention(self.lr)

    @property
    def objective(self) -> Loss:
        """The loss that `loss` names."""
        return LOSSES[self.loss]

    @abstractmethod
    def batch(self, n: int) -> int:
        """The points in one step, out of n."""

    def rate(self, network: Network, x: Tensor, trained: Layers) -> float:
        """The rate for this initial network and the training inputs x (n, D)."""
        if self.lr != "auto":
            return self.lr
        # Two digits, so that rounding on another device seldom gives another rate.
        return float(f"{self._automatic_rate(network, x, trained):.2g}")

    def safe_rate(self, limit: float) -> float:
        """`lr=auto` for plain gradient steps, from their stability limit under the loss "mse"."""
        limit /= self.objective.curvature
        return self.usual_lr if self.usual_lr <= _SAFE_SHARE * limit else limit / 2

    def retention(self, lr: float) -> float:
        """1 − lr·λ: what one step's weight decay leaves of a parameter."""
        if lr * self.weight_decay >= 1:
            allowed = f"below 1/lr = {1 / lr:g}, at which one step erases the weights"
            raise SettingError("schedule.weight_decay", self.weight_decay, allowed)
        return 1 - lr * self.weight_decay

    def optimizer(self, parameters: Iterable[Tensor], lr: float) -> torch.optim.Optimizer:
        """This schedule's step for any torch parameters, to be taken on `objective`."""
        self.retention(lr)
        return torch.optim.SGD(parameters, lr, weight_decay=self.weight_decay)

    def require_lazy(self, purpose: str) -> None:
        """Refuse, by its key, each setting under which a wide network is no kernel regression."""
        for key, value, needed, words in (
            ("weight_decay", self.weight_decay, 0, "0"),
            ("loss", self.loss, "mse", "mse"),
            ("until_train_mse", self.until_train_mse, None, "null"),
        ):
            if value != needed:
                raise SettingError(f"schedule.{key}", value, f"{words} {purpose}")

    def checked_epochs(self) -> list[int]:
        """Those after which `until_train_mse` is checked, which no clock or history changes."""
        if self.until_train_mse is None:
            return []
        epochs = [0]
        while epochs[-1] < self.epochs:
            gap = max(1, epochs[-1] // _CHECK_PARTS)
            epochs.append(min(self.epochs, epochs[-1] + gap))
        return epochs

    def recorded_epochs(self) -> list[int]:
        """0, then 25 or more log-spaced epochs up to the last; in a short run, every epoch."""
        wanted = points = min(_RECORDED_EPOCHS, self.epochs)
        while len(epochs := np.unique(np.geomspace(1, self.epochs, points).round())) < wanted:
            points += 1
        return [0, *map(int, epochs)]

    def _automatic_rate(self, network: Network, x: Tensor, trained: Layers) -> float:
        return self.safe_rate(stability_limit(network, x, self.batch(len(x)), trained))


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

    Its steps move every weight by about its rate, so f moves by the rate times ‖∇f‖₁, which grows
    with the width except under μP. `lr=auto` keeps that near 0.1, and is 1e-3 at most, or under μP
    0.03. It takes the arguments of `SGD`, and with `weight_decay` it is AdamW.

    Example:
        >>> Adam(epochs=100).batch(200)
        32
    """

    batch_size: Count = 32

    usual_lr: ClassVar[float] = 1e-3

    def optimizer(self, parameters: Iterable[Tensor], lr: float) -> torch.optim.Optimizer:
        self.retention(lr)
        parameters = list(parameters)
        # On the CPU, the usual step takes nearly as long as the gradient of a wide dense layer.
        fused = all(p.is_cpu and p.is_floating_point() and p.is_contiguous() for p in parameters)
        return torch.optim.AdamW(
            parameters, lr, ADAM_DECAYS, ADAM_EPSILON, self.weight_decay, fused=fused or None
        )

    def _automatic_rate(self, network: Network, x: Tensor, trained: Layers) -> float:
        *hidden, last = network.weights
        counts = [*(layer.numel() * (trained == "all") for layer in hidden), last[:, 0].numel()]
        # Those that one output depends on, counted so that Σ rate·|∂f| ≤ √(parameters·K(x, x)).
        parameters = sum(
            count * rate.adam**2 / rate.gradient
            for count, (rate, _) in zip(counts, network.rates, strict=True)
        )
        inverse_diagonal = stability_limit(network, x, 1, trained)
        most = _MOST_ADAM_MUP_RATE if network.parametrization == "mup" else self.usual_lr
        return min(most, 0.1 * (inverse_diagonal / parameters) ** 0.5)
