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
        is_adam, kept = isinstance(schedule, Adam), schedule.retention(job.lr)
        self._adam = tuple(f32(1 - decay) for decay in ADAM_DECAYS) if is_adam else None
        self._are_logits = schedule.loss == "cross_entropy"
        self._is_single = self._batch == 1 and kept == 1 and not (is_adam or self._are_logits)
        copies = 3 if self._adam else int(not self._is_single)
        tiles = self._tiles = Tiles(network.weights, network.biases, network.gains, copies)
        targets = as_columns(job.y).cpu().double().numpy().copy()
        self._data = tiles.array, tiles.units, tiles.points(job.x), targets
        self._shape = tiles.origin, tiles.outputs, *sine_and_table(network.activation), tiles.gain

        # Each of these lists is for W, b, a and c.
        inner, has_biases = trained == "all", network.scaling.has_biases
        moving = [inner, inner and has_biases, True, has_biases]
        rates = [rate for layer in network.rates for rate in layer]
        # Adam moves the c of each half by its rate, and so f's offset by √halves times that.
        rates[3] = rates[3]._replace(adam=rates[3].adam * math.sqrt(network.halves))
        self._rules = tuple(
            (
                f32(is_moving * job.lr * (rate.adam if is_adam else rate.gradient)),
                f32(ADAM_EPSILON * rate.epsilon),
                f32(kept if is_moving else 1),
            )
            for rate, is_moving in zip(rates, moving, strict=True)
        )

    def run(self, orders: np.ndarray) -> list[float]:
        (epochs,) = orders
        arguments: tuple[Any, ...]
        if self._is_single:
            w, b, a, c = (rule[0] for rule in self._rules)
            arguments = *self._data, epochs.ravel(), *self._shape, (w / a, b / a, c / a), float(a)
            return [loops.descend_singly(*arguments)]
        step = self._batch, self._rules, self._adam, self._steps, self._are_logits
        self._steps += len(epochs) * math.ceil(epochs.shape[1] / self._batch)
        arguments = *self._data, epochs, *self._shape, *step
        return [loops.descend_in_batches(*arguments)]

    def networks(self) -> list[Network]:
        network, (weights, biases) = self._initial, self._tiles.parameters()
        return [network.replace(weights=weights, biases=biases if network.biases else ())]
