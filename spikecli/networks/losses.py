"""What training minimises: the mean over the points of a loss of the outputs f and targets y."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.core.model import Model, Split, SplitWithSum

LossName = Literal["mse", "cross_entropy"]


class Loss(ABC):
    """A loss whose gradient in a point's outputs f is `factor`·(scores(f) − y)."""

    factor: ClassVar[float]
    #: A bound on the loss's second derivative in f, as a share of that of ‖f − y‖².
    curvature: ClassVar[float]

    @abstractmethod
    def __call__(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The mean over the points, for outputs and targets that are both (n,) or (n, k)."""

    @abstractmethod
    def scores(self, outputs: Tensor) -> Tensor:
        """What estimates y, from outputs (…, k)."""

    @abstractmethod
    def scorer(self, model: Model) -> Model:
        """The model that gives the `scores` of this one's outputs."""


class SquaredError(Loss):
    """‖f − y‖², with no factor ½.

    It sums over the k outputs and does not average them. At infinite width the outputs do not
    interact, so each then moves as a network with one output does at the same rate.
    """

    factor, curvature = 2.0, 1.0

    def __call__(self, outputs: Tensor, y: Tensor) -> Tensor:
        return as_columns(outputs - y).square().sum(dim=1).mean()

    def scores(self, outputs: Tensor) -> Tensor:
        return outputs

    def scorer(self, model: Model) -> Model:
        return model


class CrossEntropy(Loss):
    """−Σ y·log softmax(f), for one-hot targets y. The outputs are logits."""

    factor, curvature = 1.0, 0.25

    def __call__(self, outputs: Tensor, y: Tensor) -> Tensor:
        return -(y * outputs.log_softmax(dim=1)).sum(dim=1).mean()

    def scores(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1)

    def scorer(self, model: Model) -> Model:
        return Softmax(model)


LOSSES: dict[LossName, Loss] = {"mse": SquaredError(), "cross_entropy": CrossEntropy()}


@dataclass(frozen=True, eq=False)
class Softmax(Model):
    """The probabilities softmax(f), of shape (m, classes), of a model whose values f are logits.

    The signal is the softmax of the logits' signal, and the spike is the rest.

    Args:
        logits: the model f.

    Example:
        >>> import torch
        >>> from spikecli.solvers import NearestNeighbour
        >>> x = torch.zeros(1, 2, dtype=torch.float64)
        >>> Softmax(NearestNeighbour(x, x)).predict(x).tolist()
        [[0.5, 0.5]]
    """

    logits: Model

    gives_probabilities = True

    def predict(self, x: Tensor) -> Tensor:
        return self.logits.predict(x).softmax(dim=1)

    def split(self, x: Tensor) -> Split:
        parts = self.logits.split(x)
        whole, signal = parts.whole.softmax(dim=1), parts.signal.softmax(dim=1)
        return SplitWithSum(signal, whole - signal, whole)
