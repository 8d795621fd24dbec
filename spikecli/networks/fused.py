"""Training and evaluation through the compiled loops. Import this module late."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spikecli.activations import SpikyReLU, Tabulated
from spikecli.core.hardware import map_threads
from spikecli.networks import loops
from spikecli.networks.loops import TILE, f32
from spikecli.networks.model import Layers, Network
from spikecli.networks.schedules import ADAM_DECAYS, ADAM_EPSILON, Adam, Schedule
from spikecli.networks.trainer import Job, Trainer

_ROWS_FOR_A_THREAD = 1024


def evaluate(network: Network, x: Tensor, signal_only: bool) -> Tensor:
    """f or its signal at x (m, D), in float64, with no memory beyond a copy of the weights."""
    tiles, shape = _pack(network, spare_rows=2), _activation(network, signal_only)

    def block(points: np.ndarray) -> np.ndarray:
        return loops.evaluate(tiles, 2 * network.width, points, _origin(network), *shape)

    points = _points(network, x)
    blocks = np.split(points, range(_ROWS_FOR_A_THREAD, len(points), _ROWS_FOR_A_THREAD))
    is_shared = len(blocks) > 1 and torch.get_num_threads() > 1
    sums = np.concatenate(map_threads(block, blocks) if is_shared else [block(points)])
    return torch.from_numpy(_gain(network) * sums + math.sqrt(2) * float(tiles[-1, 0]))


class FusedTrainer(Trainer):
    """Trains one network for which `is_fusable` holds."""

    name = "fused"

    def __init__(self, job: Job, schedule: Schedule, trained: Layers) -> None:
        network = self._initial = job.network
        self._batch, self._steps = schedule.batch(len(job.y)), 0
        shares = (f32(1 - decay) for decay in ADAM_DECAYS)
        self._adam = (*shares, f32(ADAM_EPSILON)) if isinstance(schedule, Adam) else None
        copies = 3 if self._adam else int(self._batch > 1)
        self._tiles = _pack(network, spare_rows=2 + copies * (job.x.shape[1] + 2))
        inner, has_biases = trained == "all", network.scaling.has_biases
        moves = f32(inner), f32(inner and has_biases), f32(has_biases)
        self._data = 2 * network.width, _points(network, job.x), job.y.cpu().double().numpy().copy()
        shape = _activation(network, signal_only=False)
        self._settings: tuple[Any, ...] = _origin(network), *shape, _gain(network), moves, job.lr

    def run(self, orders: np.ndarray) -> list[float]:
        (epochs,) = orders
        if self._batch == 1 and not self._adam:
            return [loops.descend_singly(self._tiles, *self._data, epochs.ravel(), *self._settings)]
        progress = self._batch, self._adam, self._steps
        self._steps += len(epochs) * math.ceil(epochs.shape[1] / self._batch)
        arguments: tuple[Any, ...] = *self._data, epochs, *self._settings, *progress
        return [loops.descend_in_batches(self._tiles, *arguments)]

    def networks(self) -> list[Network]:
        network, d = self._initial, self._initial.weights[0].shape[2]
        rows = self._tiles[:-1].reshape(len(self._tiles) - 1, -1, TILE)[:, : d + 2]
        units = rows.transpose(0, 2, 1).reshape(-1, d + 2)[: 2 * network.width]
        halves = torch.tensor(units).reshape(2, network.width, d + 2)
        signs = torch.tensor([[1.0], [-1.0]])
        weights = halves[..., :d].contiguous(), (signs * halves[..., d + 1])[:, None].contiguous()
        biases = halves[..., d].contiguous(), signs * float(self._tiles[-1, 0])
        return [network.replace(weights=weights, biases=biases if network.biases else ())]


def _pack(network: Network, spare_rows: int) -> np.ndarray:
    """The tiles that `loops` describes, and a last one that starts with (c₁ − c₂)/2."""
    inner, outer = (layer.numpy() for layer in network.weights)
    d, count = inner.shape[2], 2 * network.width
    full = math.ceil(count / TILE)
    rows = np.zeros((d + 2, full * TILE), f32)
    rows[:d, :count] = inner.reshape(count, d).T
    rows[d + 1, :count] = np.concatenate([outer[0, 0], -outer[1, 0]])
    tiles = _aligned_zeros((full + 1) * (d + 2 + spare_rows) * TILE).reshape(full + 1, -1, TILE)
    if network.biases:
        rows[d, :count] = network.biases[0].numpy().ravel()
        tiles[-1, 0, 0] = float(network.biases[1][0] - network.biases[1][1]) / 2
    tiles[:-1, : d + 2] = rows.reshape(d + 2, full, TILE).transpose(1, 0, 2)
    return tiles.reshape(full + 1, -1)


def _aligned_zeros(size: int) -> np.ndarray:
    """torch starts its arrays on a cache line and NumPy does not, which splits every load."""
    return torch.zeros(size, dtype=torch.float32).numpy()


def _activation(network: Network, signal_only: bool) -> tuple[Any, Any]:
    """The arguments `sine` and `table` of the loops."""
    activation = network.activation
    if isinstance(activation, Tabulated):
        pieces = activation.signal_pieces if signal_only else activation.pieces
        density = f32(len(pieces) / (2 * activation.reach))
        padded = np.pad(pieces.cpu().numpy(), [(1, 1), (0, 0)])
        padded[0, 0], padded[-1, 0] = padded[1, 0], padded[-2].sum()
        return None, (padded.astype(f32).ravel(), density)
    if isinstance(activation, SpikyReLU) and not signal_only:
        return (f32(activation.frequency / math.tau), f32(activation.sine.amplitude)), None
    return None, None


def _points(network: Network, x: Tensor) -> np.ndarray:
    return np.ascontiguousarray(x.detach().cpu().float().numpy() * f32(network.scaling.input_gain))


def _origin(network: Network) -> tuple[np.float32, ...]:
    return (f32(0),) * network.weights[0].shape[2]


def _gain(network: Network) -> float:
    return network.gains[1] / math.sqrt(2)
