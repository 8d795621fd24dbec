"""The trainer that runs the compiled loops. Import this module late."""

import math
from typing import Any

import numpy as np

from spikecli.core.columns import as_columns
from spikecli.networks import loops
from spikecli.networks.loops import f32
from spikecli.networks.model import Layers, Network
from spikecli.networks.schedules import ADAM_DECAYS, ADAM_EPSILON, Adam, Schedule
from spikecli.networks.tiles import Tiles, sine_and_table
from spikecli.networks.trainer import Job, Trainer


class FusedTrainer(Trainer[Network]):
    """Trains one network for which `is_fusable` holds."""

    name = "fused"

    def __init__(self, job: Job[Network], schedule: Schedule, trained: Layers) -> None:
        network = self._initial = job.network
        self._batch, self._steps = schedule.batch(len(job.y)), 0
        shares = (f32(1 - decay) for decay in ADAM_DECAYS)
        self._adam = (*shares, f32(ADAM_EPSILON)) if isinstance(schedule, Adam) else None
        copies = 3 if self._adam else int(self._batch > 1)
        tiles = self._tiles = Tiles(network.weights, network.biases, network.gains, copies)
        inner, has_biases = trained == "all", network.scaling.has_biases
        moves = f32(inner), f32(inner and has_biases), f32(has_biases)
        targets = as_columns(job.y).cpu().double().numpy().copy()
        self._data = tiles.array, tiles.units, tiles.points(job.x), targets
        shape = tiles.origin, tiles.outputs, *sine_and_table(network.activation)
        self._settings: tuple[Any, ...] = *shape, tiles.gain, moves, job.lr

    def run(self, orders: np.ndarray) -> list[float]:
        (epochs,) = orders
        if self._batch == 1 and not self._adam:
            return [loops.descend_singly(*self._data, epochs.ravel(), *self._settings)]
        progress = self._batch, self._adam, self._steps
        self._steps += len(epochs) * math.ceil(epochs.shape[1] / self._batch)
        arguments: tuple[Any, ...] = *self._data, epochs, *self._settings, *progress
        return [loops.descend_in_batches(*arguments)]

    def networks(self) -> list[Network]:
        network, (weights, biases) = self._initial, self._tiles.parameters()
        return [network.replace(weights=weights, biases=biases if network.biases else ())]
