"""The twin network f = (g₁ − g₂)/√2, where g₂ starts as a copy of g₁, and the plain one f = g."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from spikecli.activations import Activation, ReLU, SpikyReLU, Tabulated
from spikecli.core.checks import Count, Positive
from spikecli.core.errors import InputError, NumericalError
from spikecli.core.memory import row_blocks
from spikecli.core.model import Model, Split
from spikecli.core.parts import Part
from spikecli.core.precision import full_precision
from spikecli.core.seeds import Draw
from spikecli.geometry.tiles import slices
from spikecli.networks.parametrizations import LayerRates, Parametrization, layer_rates
from spikecli.nn.layers import SineWave

Layers = Literal["all", "last"]

# Above this frequency, rounding a pre-activation to float32 moves the phase by over 2e-4.
_FLOAT32_FREQUENCY = 2500
# With more inputs, batches are quicker as matrix products.
_FUSED_INPUTS, _FUSED_OUTPUTS = 64, 16
_ROWS_FOR_THE_WEIGHTS = 128
_SPHERE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Scaling(Part):
    """The first layer is input_gain·Wx + b, and each later one √(variance/fan-in)·Wh + b.

    Args:
        input_gain: the factor on the inputs.
        variance: the variance that a later layer gives to inputs of mean square 1.
        has_biases: whether each layer has its b.

    Example:
        >>> Scaling.of(ReLU(), torch.ones(5, 8))
        Scaling(input_gain=0.5, variance=2.0, has_biases=True)
    """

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
    """What went into each layer and what came out, each (halves·r, rows, units), for r networks."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    twin: bool = True

    @property
    def f(self) -> Tensor:
        """The networks' values, (r, rows) with one output and (r, rows, k) with more."""
        halves = self.outputs[-1].squeeze(2)
        return (halves[::2] - halves[1::2]) / math.sqrt(2) if self.twin else halves


@dataclass(frozen=True, eq=False)
class Network(Model):
    """f = (g₁ − g₂)/√2 for two halves g of one shape, or f = g. Outputs share the hidden layers.

    The signal is the same weights with the activation's signal part in every layer, and the spike
    is f minus the signal. With one hidden layer, that is the network of the activation's spike
    part, without c.

    Args:
        activation: φ.
        scaling: the factors before the weights.
        weights: (halves, fan-out, fan-in) for each layer. The last holds a. They start standard
            normal in every parametrisation, and `gains` has the factors before them.
        biases: (halves, fan-out) for each layer, or empty in a bias-free network. The last holds c.
        spike_layers: the hidden layers whose activation keeps its spike.
        outputs: k for values of shape (m, k), or None for values of shape (m,).
        parametrization: "ntk", "standard" or "mup", which sets each layer's rate. "mup" also
            divides the last gain by √width.
        twin: whether there are two halves, or the one of a plain network.

    Example:
        >>> x = torch.eye(3, dtype=torch.float64)
        >>> network = Network.initial(ReLU(), Scaling.of(ReLU(), x), [3, 50], Draw(), outputs=2)
        >>> values = network.to(torch.float64).predict(x)
        >>> tuple(values.shape), bool(values.abs().max() < 1e-12)  # The halves start equal.
        ((3, 2), True)
    """

    activation: Activation
    scaling: Scaling
    weights: tuple[Tensor, ...]
    biases: tuple[Tensor, ...]
    spike_layers: Layers = "all"
    outputs: Count | None = None
    parametrization: Parametrization = "ntk"
    twin: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if (units := self.weights[-1].shape[1]) != self.columns:
            raise InputError(f"The last layer has {units} units, so give outputs={units}.")

    @classmethod
    def initial(
        cls,
        activation: Activation,
        scaling: Scaling,
        sizes: Sequence[int],
        draw: Draw,
        spike_layers: Layers = "all",
        outputs: int | None = None,
        parametrization: Parametrization = "ntk",
        twin: bool = True,
    ) -> Self:
        """A network with standard normal weights and zero biases, whose halves are equal.

        Args:
            activation: φ, as `Activation.for_network` gives it.
            scaling: the factors before the weights.
            sizes: D, and then the width of each hidden layer.
            draw: the seed and the repeat of the weights.
            spike_layers: the hidden layers whose activation keeps its spike.
            outputs: k for targets (n, k), or None for targets (n,).
            parametrization: "ntk", "standard" or "mup". The weights are the same for all.
            twin: whether there are two halves, so that f starts at 0.
        """
        rng, dtype = draw.rng("initial weights"), precision(activation)
        halves = [
            torch.from_numpy(rng.standard_normal((fan_out, fan_in), dtype=np.float32))
            for fan_in, fan_out in pairwise([*sizes, outputs or 1])
        ]
        weights = tuple(torch.stack([half] * (1 + twin)).to(dtype) for half in halves)
        biases = tuple(layer.new_zeros(layer.shape[:2]) for layer in weights if scaling.has_biases)
        form = spike_layers, outputs, parametrization, twin
        return cls(activation, scaling, weights, biases, *form)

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
    def halves(self) -> int:
        """2 for a twin, and 1 for a plain network."""
        return 2 if self.twin else 1

    @property
    def columns(self) -> int:
        """k, which is 1 for a network whose values are a vector."""
        return self.outputs or 1

    @property
    def gains(self) -> list[float]:
        """The factor before each layer's weights."""
        later = [math.sqrt(self.scaling.variance / layer.shape[2]) for layer in self.weights[1:]]
        if self.parametrization == "mup":
            later[-1] /= math.sqrt(self.weights[-1].shape[2])
        return [self.scaling.input_gain, *later]

    @property
    def rates(self) -> list[LayerRates]:
        """The factors on the schedule's rate for each layer's weights and biases."""
        return layer_rates(self.parametrization, self.gains, self.weights[-1].shape[2])

    @property
    def is_fusable(self) -> bool:
        """Whether the compiled CPU loops can train and evaluate this network."""
        first, sizes = self.weights[0], [layer.shape[2] for layer in self.weights]
        return can_fuse(self.activation, sizes, self.columns, first.device, first.dtype)

    def row_blocks(self, rows: int) -> list[slice]:
        """Cut so many inputs into the slices that one pass through the network should take.

        A pass reads all the weights, so with many inputs a block that fits the cache is too short
        to repay that.
        """
        first = self.weights[0]
        step = next(row_blocks(rows, 2 * self.width, first.device), slice(0, 1)).stop
        return slices(rows, max(step, min(first.shape[2], _ROWS_FOR_THE_WEIGHTS)))

    def forward(self, x: Tensor, signal_only: bool = False) -> Pass:
        """Run inputs (r, rows, D) through r networks, whose halves are stacked in `weights`."""
        trace = Pass([], [], self.twin)
        h = x.repeat_interleave(self.halves, dim=0)
        for layer, (weights, gain) in enumerate(zip(self.weights, self.gains, strict=True)):
            if layer:
                is_spiky = not signal_only and self._follows_spike(layer)
                h = (self.activation if is_spiky else self.activation.signal)(trace.outputs[-1])
            bias = self.biases[layer].unsqueeze(1) if self.biases else weights.new_zeros(())
            trace.inputs.append(h)
            trace.outputs.append(torch.baddbmm(bias, h, weights.mT, alpha=gain))
        return trace

    def predict(self, x: Tensor) -> Tensor:
        """f at x (m, D): float64 of shape (m,), or (m, k) where `outputs` is k."""
        return self._evaluate(x, "whole")

    def split(self, x: Tensor) -> Split:
        """The signal and the spike at x (m, D), each shaped like `predict(x)`.

        The spike is computed directly, since it may be far below the rounding error of f.
        """
        spike = self._evaluate(x, "spike")
        return Split(self.predict(x) - spike, spike)

    def unit_outputs(self, x: Tensor, units: Sequence[int]) -> Split:
        """What single units of the last hidden layer add to f, as its signal and its spike.

        Args:
            x: inputs (m, D).
            units: 0 … width − 1 are those of g₁, and in a twin the next `width` are those of g₂.

        Returns:
            Two parts of shape (m, len(units)), or (m, len(units), k) where `outputs` is k.
        """
        network, chosen = self.to(torch.float64).to(x.device), list(units)
        first, *second = network.weights[-1].mT
        signed = torch.cat([first, *(-half for half in second)])
        factors = signed[chosen] * self.gains[-1] / math.sqrt(self.halves)
        blocks = [
            torch.cat(network.forward(x[None, rows]).outputs[-2].unbind(), dim=1)[:, chosen]
            for rows in row_blocks(len(x), 2 * self.width, x.device)
        ]
        signal, spike = self.activation.split(torch.cat(blocks))
        return Split(*(self._shaped(factors * part[..., None]) for part in (signal, spike)))

    def _follows_spike(self, layer: int) -> bool:
        """Whether the activation before this layer keeps its spike."""
        return self.spike_layers == "all" or layer == len(self.weights) - 1

    def _shaped(self, columns: Tensor) -> Tensor:
        return columns[..., 0] if self.outputs is None else columns

    def _spike(self, x: Tensor) -> Tensor:
        """f less its signal at x (1, rows, D), by passing that difference through the layers."""
        preactivations, gap = self.forward(x).outputs, None
        for layer in filter(self._follows_spike, range(1, len(self.weights))):
            z, signal = preactivations[layer - 1], self.activation.signal
            h = self.activation.split(z).spike
            if gap is not None:  # In float32, z − gap would lose a small gap.
                h = h + (signal(z.double()) - signal(z.double() - gap)).to(z)
            gap = self.gains[layer] * h @ self.weights[layer].mT
        assert gap is not None
        return Pass([], [gap], self.twin).f

    @torch.no_grad()
    @full_precision()
    def _evaluate(self, x: Tensor, share: Literal["whole", "spike"]) -> Tensor:
        inputs = x.to(self.weights[0])
        if self.is_fusable:
            from spikecli.networks.tiles import Tiles

            tiles = Tiles(self.weights, self.biases, self.gains)
            values = tiles.evaluate(self.activation, x, share)
        else:
            values = inputs.new_empty(len(x), self.columns)
            for rows in self.row_blocks(len(x)):
                block = inputs[None, rows]
                found = self.forward(block).f if share == "whole" else self._spike(block)
                values[rows] = found.reshape(-1, self.columns)
        if not (values.isfinite().all() and inputs.isfinite().all()):
            raise NumericalError("The network is NaN or infinite on these inputs.")
        return self._shaped(values.to(x.device, torch.float64))


def precision(activation: Activation | SineWave) -> torch.dtype:
    """float32, unless that cannot resolve the activation's oscillation."""
    return torch.float32 if activation.frequency <= _FLOAT32_FREQUENCY else torch.float64


def can_fuse(
    activation: Activation,
    sizes: Sequence[int],
    outputs: int,
    device: torch.device,
    dtype: torch.dtype,
) -> bool:
    """Whether the compiled loops cover a network with the input's and hidden layers' `sizes`."""
    return (
        type(activation) in (ReLU, SpikyReLU, Tabulated)
        and len(sizes) == 2
        and sizes[0] <= _FUSED_INPUTS
        and outputs <= _FUSED_OUTPUTS
        and (device.type, dtype) == ("cpu", torch.float32)
    )
