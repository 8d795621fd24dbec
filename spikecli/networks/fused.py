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
        are_logits, kept = schedule.loss == "cross_entropy", schedule.retention(job.lr)
        self._chances = np.zeros(network.columns) if are_logits else None
        self._is_single = self._batch == 1 and kept == 1 and not (self._adam or are_logits)
        copies = 3 if self._adam else int(not self._is_single)
        tiles = self._tiles = Tiles(network.weights, network.biases, network.gains, copies)
        targets = as_columns(job.y).cpu().double().numpy().copy()
        self._data = tiles.array, tiles.units, tiles.points(job.x), targets
        shape = tiles.origin, tiles.outputs, *sine_and_table(network.activation), tiles.gain

        # Each of these lists is for W, b, a and c.
        inner, has_biases = trained == "all", network.scaling.has_biases
        moving = [inner, inner and has_biases, True, has_biases]
        rates = [rate for layer in network.rates for rate in layer]
        factors = [rate.adam if self._adam else rate.gradient for rate in rates]
        epsilons = [ADAM_EPSILON * rate.epsilon for rate in rates]
        if self._adam:  # Unlike a gradient step, Adam's depends on the unit in which c is kept.
            factors[3] /= tiles.offset_unit
            epsilons[3] /= tiles.offset_unit
        if self._is_single:
            moves = tuple(f32(moving[i] * factors[i] / factors[2]) for i in (0, 1, 3))
            self._settings: tuple[Any, ...] = *shape, moves, job.lr * factors[2]
        else:
            rules = tuple(
                (f32(job.lr * factor), f32(epsilon), f32(kept if is_moving else 1))
                for factor, epsilon, is_moving in zip(factors, epsilons, moving, strict=True)
            )
            is_plain = set(rules) == {(f32(job.lr), f32(ADAM_EPSILON), 1)}
            self._rules = None if is_plain else rules
            self._settings = *shape, tuple(f32(moving[i]) for i in (0, 1, 3)), job.lr

    def run(self, orders: np.ndarray) -> list[float]:
        (epochs,) = orders
        if self._is_single:
            return [loops.descend_singly(*self._data, epochs.ravel(), *self._settings)]
        progress = self._batch, self._adam, self._steps, self._rules, self._chances
        self._steps += len(epochs) * math.ceil(epochs.shape[1] / self._batch)
        arguments: tuple[Any, ...] = *self._data, epochs, *self._settings, *progress
        return [loops.descend_in_batches(*arguments)]

    def networks(self) -> list[Network]:
        network, (weights, biases) = self._initial, self._tiles.parameters()
        return [network.replace(weights=weights, biases=biases if network.biases else ())]
