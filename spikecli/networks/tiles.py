"""A network's weights in the tiles of the compiled loops, and its values. Import this late."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from spikecli.activations import Activation, SpikyReLU, Tabulated
from spikecli.core.hardware import map_threads
from spikecli.geometry.points import Points
from spikecli.networks import circle, loops
from spikecli.networks.loops import TILE, f32

Share = Literal["whole", "spike"]

_LEAST_ROWS, _ROWS_FOR_A_THREAD = 256, 1024
# Finding a unit's arc takes about as long as evaluating it at this many points.
_MANY_POINTS = 500


class Tiles:
    """The layout that `loops` describes, with a last tile that starts with f's offsets.

    Those are (c₁ − c₂)/√2 in a twin, and c in a plain network.

    Args:
        weights: W (halves, width, D) and a (halves, k, width), in float32 on the CPU.
        biases: b (halves, width) and c (halves, k), or nothing.
        gains: the factors before W and a.
        copies: room for so many more arrays like the parameters, such as a gradient.
    """

    def __init__(
        self,
        weights: Sequence[Tensor],
        biases: Sequence[Tensor],
        gains: Sequence[float],
        copies: int = 0,
    ) -> None:
        inner, outer = (layer.numpy() for layer in weights)
        d, k = inner.shape[2], outer.shape[1]
        halves = len(inner)
        self.units, self._input_gain = halves * inner.shape[1], gains[0]
        self.gain, self._signs = gains[1] / math.sqrt(halves), np.array([[1], [-1]], f32)[:halves]
        # The loops are compiled for the lengths of these two.
        self.origin, self.outputs = (f32(0),) * d, (f32(0),) * k
        full, height = math.ceil(self.units / TILE), d + 1 + k
        rows = np.zeros((height, full * TILE), f32)
        rows[:d, : self.units] = inner.reshape(self.units, d).T
        rows[d + 1 :, : self.units] = np.hstack(list(self._signs[..., None] * outer))
        # torch starts its arrays on a cache line and NumPy does not, which splits every load.
        shape = full + 1, (1 + copies) * height + 2, TILE
        tiles = torch.zeros(shape, dtype=torch.float32).numpy()
        if biases:
            rows[d, : self.units] = biases[0].numpy().ravel()
            tiles[-1, 0, :k] = (self._signs * biases[1].numpy()).sum(axis=0) / math.sqrt(halves)
        tiles[:-1, :height] = rows.reshape(height, full, TILE).transpose(1, 0, 2)
        self.array = tiles.reshape(full + 1, -1)

    def parameters(self) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """Copies of the weights and of the biases, as they are now."""
        d, k = len(self.origin), len(self.outputs)
        signs = torch.from_numpy(self._signs)
        halves = torch.tensor(self._rows().T).reshape(len(signs), -1, d + 1 + k)
        outer = signs[..., None] * halves[..., d + 1 :].mT
        weights = halves[..., :d].contiguous(), outer.contiguous()
        offsets = torch.tensor(self.array[-1, :k]) / math.sqrt(len(signs))
        return weights, (halves[..., d].contiguous(), signs * offsets)

    def points(self, x: Tensor) -> np.ndarray:
        """Inputs (m, D) as the loops take them."""
        return np.ascontiguousarray(x.detach().cpu().float().numpy() * f32(self._input_gain))

    def evaluate(self, activation: Activation, x: Tensor, share: Share) -> Tensor:
        """f or its spike at x (m, D), as (m, k) in float64, with no memory beyond the tiles."""
        if share == "spike" and not isinstance(activation, SpikyReLU | Tabulated):
            return torch.zeros(len(x), len(self.outputs), dtype=torch.float64)
        values = self.gain * self._sums(activation, x.detach().cpu(), share)
        if share == "whole":
            values += self.array[-1, : len(self.outputs)]
        return torch.from_numpy(values)

    def _sums(self, activation: Activation, x: Tensor, share: Share) -> np.ndarray:
        """Σ a·φ (m, k). Many points of the circle need not meet every unit."""
        is_many = x.shape[1] == 2 and len(x) >= _MANY_POINTS and x.dtype == torch.float64
        if not is_many or isinstance(activation, Tabulated) or not Points(x).is_on_sphere:
            return self._unit_by_unit(activation, x, share)
        inner, outer = np.split(np.ascontiguousarray(self._rows(), float), [3])
        inner[:2] *= self._input_gain
        if not isinstance(activation, SpikyReLU):
            return circle.relu_sums(inner, outer, x.numpy())
        longest = math.sqrt(np.square(inner[:2]).sum(axis=0).max())
        degree = circle.sine_degree(activation.frequency * longest)
        if not degree < len(x) / 3:
            return self._unit_by_unit(activation, x, share)

        def spike(points: np.ndarray) -> np.ndarray:
            return self._unit_by_unit(activation, torch.from_numpy(points), "spike")

        sums = circle.resampled(spike, degree, x.numpy())
        return sums + circle.relu_sums(inner, outer, x.numpy()) if share == "whole" else sums

    def _unit_by_unit(self, activation: Activation, x: Tensor, share: Share) -> np.ndarray:
        kink = f32(0 if share == "whole" else math.inf)
        settings = self.origin, self.outputs, *sine_and_table(activation, share), kink

        def block(points: np.ndarray) -> np.ndarray:
            return loops.evaluate(self.array, self.units, points, *settings)

        points, threads = self.points(x), torch.get_num_threads()
        if threads == 1 or len(points) < 2 * _LEAST_ROWS:
            return block(points)
        count = min(len(points) // _LEAST_ROWS, max(threads, len(points) // _ROWS_FOR_A_THREAD))
        return np.concatenate(map_threads(block, np.array_split(points, count)))

    def _rows(self) -> np.ndarray:
        """W₁ … W_D, b and a₁ … a_k, each as a row of all the units."""
        height = len(self.origin) + 1 + len(self.outputs)
        rows = self.array[:-1].reshape(len(self.array) - 1, -1, TILE)[:, :height]
        return rows.transpose(1, 0, 2).reshape(height, -1)[:, : self.units]


def sine_and_table(activation: Activation, share: Share = "whole") -> tuple[Any, Any]:
    """The arguments of these names that the loops take."""
    if isinstance(activation, Tabulated):
        pieces = activation.pieces if share == "whole" else activation.spike_pieces
        density = f32(len(pieces) / (2 * activation.reach))
        padded = np.pad(pieces.cpu().numpy(), [(1, 1), (0, 0)])
        padded[0, 0], padded[-1, 0] = padded[1, 0], padded[-2].sum()
        return None, (padded.astype(f32).ravel(), density)
    if isinstance(activation, SpikyReLU):
        return (f32(activation.frequency / math.tau), f32(activation.amplitude)), None
    return None, None
