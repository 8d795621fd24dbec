"""The network f = (g₁ − g₂)/√2 in NTK parametrisation, where g₂ starts as a copy of g₁."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from spikecli.activations import Activation, ReLU, SpikyReLU, Tabulated
from spikecli.core.checks import Positive
from spikecli.core.errors import NumericalError
from spikecli.core.memory import row_blocks
from spikecli.core.model import Model, Split
from spikecli.core.parts import Part
from spikecli.core.seeds import Draw

Layers = Literal["all", "last"]

# Above this frequency, rounding a pre-activation to float32 moves the phase by over 2e-4.
_FLOAT32_FREQUENCY = 2500
_FUSED_INPUTS = 16
_SPHERE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Scaling(Part):
    """The first layer is input_gain·Wx + b, and each later one √(variance/fan-in)·Wh + b."""

    input_gain: Positive
    variance: Positive
    has_biases: bool

    @classmethod
    def of(cls, activation: Activation, x: Tensor) -> Self:
        """The paper's scaling for training inputs x (n, D), or Theorem 11's if φ is bias-free.

        The theorem's network is made for ‖x‖ = 1, so longer inputs are shrunk into the unit ball.
        """
        if not activation.bias_free:
            return cls(math.sqrt(2 / x.shape[1]), 2.0, has_biases=True)
        longest = x.norm(dim=1).max()
        gain = 1.0 if longest <= 1 + _SPHERE_TOLERANCE else 1 / float(longest)
        return cls(gain, 1.0, has_biases=False)


def is_unit(norms: Tensor) -> Tensor:
    """Which norms are 1, as far as a file with seven digits can say."""
    return (norms - 1).abs() <= _SPHERE_TOLERANCE


class Pass(NamedTuple):
    """What went into each layer and what came out, each (2r, rows, units), for r networks."""

    inputs: list[Tensor]
    outputs: list[Tensor]

    @property
    def f(self) -> Tensor:
        """The networks' values, (r, rows)."""
        halves = self.outputs[-1][..., 0]
        return (halves[::2] - halves[1::2]) / math.sqrt(2)


@dataclass(frozen=True, eq=False)
class Network(Model):
    """`weights[l]` is (2, fan-out, fan-in) and `biases[l]` is (2, fan-out): one slice a half.

    The last layer holds a and c. `biases` is empty in a bias-free network. The signal is the same
    weights with the activation's signal part in every layer, and the spike is f minus the signal.
    With one hidden layer, that is the network of the activation's spike part, without c.
    """

    activation: Activation
    scaling: Scaling
    weights: tuple[Tensor, ...]
    biases: tuple[Tensor, ...]
    spike_layers: Layers = "all"

    @classmethod
    def initial(
        cls,
        activation: Activation,
        scaling: Scaling,
        sizes: Sequence[int],
        draw: Draw,
        spike_layers: Layers = "all",
    ) -> Self:
        """Standard normal weights and zero biases, for the input's and hidden layers' `sizes`."""
        rng, dtype = draw.rng("initial weights"), precision(activation)
        halves = [
            torch.from_numpy(rng.standard_normal((fan_out, fan_in), dtype=np.float32))
            for fan_in, fan_out in pairwise([*sizes, 1])
        ]
        weights = tuple(torch.stack([half, half]).to(dtype) for half in halves)
        biases = tuple(layer.new_zeros(layer.shape[:2]) for layer in weights if scaling.has_biases)
        return cls(activation, scaling, weights, biases, spike_layers)

    def to(self, target: torch.device | torch.dtype) -> Self:
        """The same network on another device, or in another precision."""
        return self.replace(
            weights=[layer.to(target) for layer in self.weights],
            biases=[layer.to(target) for layer in self.biases],
        )

    @property
    def width(self) -> int:
        """The units of one half in a hidden layer."""
        return self.weights[0].shape[1]

    @property
    def gains(self) -> list[float]:
        """The factor before each layer's weights."""
        later = [math.sqrt(self.scaling.variance / layer.shape[2]) for layer in self.weights[1:]]
        return [self.scaling.input_gain, *later]

    @property
    def is_fusable(self) -> bool:
        """Whether the compiled CPU loops can train and evaluate this network."""
        first, sizes = self.weights[0], [layer.shape[2] for layer in self.weights]
        return can_fuse(self.activation, sizes, first.device, first.dtype)

    def forward(self, x: Tensor, signal_only: bool = False) -> Pass:
        """Run inputs (r, rows, D) through r networks, whose halves are stacked in `weights`."""
        trace, last = Pass([], []), len(self.weights) - 1
        h = x.repeat_interleave(2, dim=0)
        for layer, (weights, gain) in enumerate(zip(self.weights, self.gains, strict=True)):
            if layer:
                is_spiky = not signal_only and (self.spike_layers == "all" or layer == last)
                h = (self.activation if is_spiky else self.activation.signal)(trace.outputs[-1])
            bias = self.biases[layer].unsqueeze(1) if self.biases else weights.new_zeros(())
            trace.inputs.append(h)
            trace.outputs.append(torch.baddbmm(bias, h, weights.mT, alpha=gain))
        return trace

    def predict(self, x: Tensor) -> Tensor:
        return self._evaluate(x, signal_only=False)

    def split(self, x: Tensor) -> Split:
        signal = self._evaluate(x, signal_only=True)
        return Split(signal, self.predict(x) - signal)

    def unit_outputs(self, x: Tensor, units: Sequence[int]) -> Split:
        """What single units of the last hidden layer add to f, each part (m, len(units)).

        Units 0 … width − 1 are those of g₁, and the next `width` are those of g₂.
        """
        network, chosen = self.to(torch.float64).to(x.device), list(units)
        first, second = network.weights[-1][:, 0]
        factors = torch.cat([first, -second])[chosen] * self.gains[-1] / math.sqrt(2)
        blocks = [
            torch.cat(network.forward(x[None, rows]).outputs[-2].unbind(), dim=1)[:, chosen]
            for rows in row_blocks(len(x), 2 * self.width, x.device)
        ]
        signal, spike = self.activation.split(torch.cat(blocks))
        return Split(factors * signal, factors * spike)

    @torch.no_grad()
    def _evaluate(self, x: Tensor, signal_only: bool) -> Tensor:
        inputs = x.to(self.weights[0])
        if self.is_fusable:
            from spikecli.networks.fused import evaluate

            values = evaluate(self, inputs, signal_only)
        else:
            values = inputs.new_empty(len(x))
            for rows in row_blocks(len(x), 2 * self.width, inputs.device):
                values[rows] = self.forward(inputs[None, rows], signal_only).f[0]
        if not (values.isfinite().all() and inputs.isfinite().all()):
            raise NumericalError("The network is NaN or infinite on these inputs.")
        return values.to(x.device, torch.float64)


def precision(activation: Activation) -> torch.dtype:
    """float32, unless that cannot resolve the activation's oscillation."""
    return torch.float32 if activation.frequency <= _FLOAT32_FREQUENCY else torch.float64


def can_fuse(
    activation: Activation, sizes: Sequence[int], device: torch.device, dtype: torch.dtype
) -> bool:
    """Whether the compiled loops cover a network with the input's and hidden layers' `sizes`."""
    return (
        type(activation) in (ReLU, SpikyReLU, Tabulated)
        and len(sizes) == 2
        and sizes[0] <= _FUSED_INPUTS
        and (device.type, dtype) == ("cpu", torch.float32)
    )
