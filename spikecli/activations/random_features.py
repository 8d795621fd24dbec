"""The kernel of a random hidden layer that is not trained, for any activation."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

import torch
from torch import Tensor

from spikecli.activations.base import Activation
from spikecli.activations.closed import ReLU
from spikecli.core.checks import Count, NonNegative, Positive, at_most
from spikecli.core.devices import CPU
from spikecli.core.errors import InputError
from spikecli.core.memory import require_bytes
from spikecli.core.model import Split
from spikecli.core.result import Scalar
from spikecli.core.scales import column_norms
from spikecli.core.seeds import Draw
from spikecli.kernels.features import FeatureKernel, RandomKernel


@dataclass(frozen=True)
class RandomFeatures(RandomKernel):
    """k(x, z) = Σⱼ φ(uⱼ(x))·φ(uⱼ(z))/width, with uⱼ(x) = gain·wⱼ·x + bias·bⱼ.

    All of w and b is standard normal, and comes from the seed and the repeat of each fit. A wider
    layer begins with the units of a narrower one. As the width grows, k tends to the activation's
    NNGP kernel.

    Args:
        activation: φ. A fit's spike part is that of φ, with the same output weights.
        width: the number of features.
        gain: "auto" is 1 over the root mean square of the training inputs' lengths.
        bias: the standard deviation of the units' biases.

    Example:
        >>> x = torch.eye(3, dtype=torch.float64)
        >>> layer, facts = RandomFeatures(width=50).drawn(x, Draw())
        >>> tuple(layer.features(x).shape), round(facts["gain"], 9)
        ((3, 50), 1.0)
    """

    activation: Activation = field(default_factory=ReLU)
    width: Annotated[Count, at_most(1_000_000)] = 1000
    gain: Positive | Literal["auto"] = "auto"
    bias: NonNegative = 0.0

    def drawn(self, x: Tensor, draw: Draw) -> tuple["HiddenLayer", dict[str, Scalar]]:
        shape = self.width, x.shape[1] + 1
        what = f"A layer of kernel.width={self.width:,} on {x.shape[1]:,} coordinates"
        require_bytes(16 * math.prod(shape), CPU, what, "Lower kernel.width.")
        gain = self.gain
        if gain == "auto":
            gain = math.sqrt(len(x)) / (float(column_norms(x.ravel())) or math.sqrt(len(x)))
        normal = torch.from_numpy(draw.rng("random features").standard_normal(shape))
        activation = self.activation.for_network()
        layer = HiddenLayer(activation, gain * normal[:, 1:], self.bias * normal[:, 0])
        return layer, {**self.activation.details(), **activation.details(), "gain": gain}

    def feature_count(self, x: Tensor) -> int:
        return self.width


@dataclass(frozen=True, eq=False)
class HiddenLayer(FeatureKernel):
    """The features φ(Wx + b)/√p of one draw of `RandomFeatures`, as a fitted model stores them.

    Args:
        activation: φ.
        weights: W, of shape (p, D).
        biases: b, of shape (p,).

    Example:
        >>> x = torch.tensor([[-1.0], [2.0]], dtype=torch.float64)
        >>> HiddenLayer(ReLU(), x.new_ones(1, 1), x.new_zeros(1)).features(x).tolist()
        [[0.0], [2.0]]
    """

    activation: Activation = field(repr=False)
    weights: Tensor = field(repr=False)
    biases: Tensor = field(repr=False)

    def features(self, x: Tensor) -> Tensor:
        return self.activation(self._inputs(x)) / math.sqrt(len(self.weights))

    def feature_count(self, x: Tensor) -> int:
        return len(self.weights)

    @property
    def has_spike(self) -> bool:
        return type(self.activation).split is not Activation.split

    def split_features(self, x: Tensor) -> Split:
        signal, spike = self.activation.split(self._inputs(x))
        return Split(signal / math.sqrt(len(self.weights)), spike / math.sqrt(len(self.weights)))

    def _inputs(self, x: Tensor) -> Tensor:
        if x.shape[1] != self.weights.shape[1]:
            raise InputError(
                f"These random features were drawn for {self.weights.shape[1]} coordinates, and "
                f"the points have {x.shape[1]}."
            )
        return torch.addmm(self.biases.to(x), x, self.weights.to(x).T)
