"""A network's weights in the tiles of the compiled loops, and its values. Import this late."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from spikecli.activations import Activation, SpikyReLU, Tabulated
from spikecli.core.hardware import map_threads
from spikecli.networks import loops
from spikecli.networks.loops import TILE, f32

Share = Literal["whole", "spike"]

_ROWS_FOR_A_THREAD = 1024


class Tiles:
    """The layout that `loops` describes, with a last tile that starts with each (c₁ − c₂)/2.

    Args:
        weights: W (2, width, D) and a (2, k, width), in float32 on the CPU.
        biases: b (2, width) and c (2, k), or nothing.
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
        self.units, self.gain, self._input_gain = (
            2 * inner.shape[1],
            gains[1] / math.sqrt(2),
            gains[0],
        )
        # The loops are compiled for the lengths of these two.
        self.origin, self.outputs = (f32(0),) * d, (f32(0),) * k
        full, height = math.ceil(self.units / TILE), d + 1 + k
        rows = np.zeros((height, full * TILE), f32)
        rows[:d, : self.units] = inner.reshape(self.units, d).T
        rows[d + 1 :, : self.units] = np.concatenate([outer[0], -outer[1]], axis=1)
        # torch starts its arrays on a cache line and NumPy does not, which splits every load.
        shape = full + 1, (1 + copies) * height + 2, TILE
        tiles = torch.zeros(shape, dtype=torch.float32).numpy()
        if biases:
            rows[d, : self.units] = biases[0].numpy().ravel()
            tiles[-1, 0, :k] = (biases[1][0] - biases[1][1]).numpy() / 2
        tiles[:-1, :height] = rows.reshape(height, full, TILE).transpose(1, 0, 2)
        self.array = tiles.reshape(full + 1, -1)

    def parameters(self) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """Copies of the weights and of the biases, as they are now."""
        d, k = len(self.origin), len(self.outputs)
        rows = self.array[:-1].reshape(len(self.array) - 1, -1, TILE)[:, : d + 1 + k]
        units = rows.transpose(0, 2, 1).reshape(-1, d + 1 + k)[: self.units]
        halves = torch.tensor(units).reshape(2, -1, d + 1 + k)
        signs = torch.tensor([[1.0], [-1.0]])
        outer = signs[..., None] * halves[..., d + 1 :].mT
        weights = halves[..., :d].contiguous(), outer.contiguous()
        return weights, (halves[..., d].contiguous(), signs * torch.tensor(self.array[-1, :k]))

    def points(self, x: Tensor) -> np.ndarray:
        """Inputs (m, D) as the loops take them."""
        return np.ascontiguousarray(x.detach().cpu().float().numpy() * f32(self._input_gain))

    def evaluate(self, activation: Activation, x: Tensor, share: Share) -> Tensor:
        """f or its spike at x (m, D), as (m, k) in float64, with no memory beyond the tiles."""
        if share == "spike" and not isinstance(activation, SpikyReLU | Tabulated):
            return torch.zeros(len(x), len(self.outputs), dtype=torch.float64)
        kink = f32(0 if share == "whole" else math.inf)
        settings = self.origin, self.outputs, *sine_and_table(activation, share), kink

        def block(points: np.ndarray) -> np.ndarray:
            return loops.evaluate(self.array, self.units, points, *settings)

        points = self.points(x)
        blocks = np.split(points, range(_ROWS_FOR_A_THREAD, len(points), _ROWS_FOR_A_THREAD))
        is_shared = len(blocks) > 1 and torch.get_num_threads() > 1
        values = self.gain * np.concatenate(
            map_threads(block, blocks) if is_shared else [block(points)]
        )
        if share == "whole":
            values += math.sqrt(2) * self.array[-1, : len(self.outputs)].astype(float)
        return torch.from_numpy(values)


def sine_and_table(activation: Activation, share: Share = "whole") -> tuple[Any, Any]:
    """The arguments of these names that the loops take."""
    if isinstance(activation, Tabulated):
        pieces = activation.pieces if share == "whole" else activation.spike_pieces
        density = f32(len(pieces) / (2 * activation.reach))
        padded = np.pad(pieces.cpu().numpy(), [(1, 1), (0, 0)])
        padded[0, 0], padded[-1, 0] = padded[1, 0], padded[-2].sum()
        return None, (padded.astype(f32).ravel(), density)
    if isinstance(activation, SpikyReLU):
        return (f32(activation.frequency / math.tau), f32(activation.sine.amplitude)), None
    return None, None
