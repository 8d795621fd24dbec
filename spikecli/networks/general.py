"""The trainer for any activation, depth and device, in plain torch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.networks.model import Layers, Network
from spikecli.networks.parametrizations import Rate
from spikecli.networks.schedules import ADAM_DECAYS, ADAM_EPSILON, Adam, Schedule
from spikecli.networks.tangent import linearise
from spikecli.networks.trainer import Job, Trainer


class GeneralTrainer(Trainer[Network]):
    """Trains r networks of one shape as one batch, each on its own data and at its own rate."""

    name = "autograd"

    def __init__(self, jobs: Sequence[Job[Network]], schedule: Schedule, trained: Layers) -> None:
        networks = [job.network for job in jobs]
        self._stack = networks[0].replace(
            weights=_concatenate([network.weights for network in networks]),
            biases=_concatenate([network.biases for network in networks]),
        )
        like, self._halves = self._stack.weights[0], self._stack.halves

        def for_each_half(values: list[float]) -> Tensor:
            return like.new_tensor(values).repeat_interleave(self._halves)[:, None, None]

        self._x = torch.stack([job.x for job in jobs]).to(like)
        self._y = torch.stack([as_columns(job.y) for job in jobs]).to(like)
        self._lrs, self._rates = [job.lr for job in jobs], self._stack.rates
        self._lr = for_each_half(self._lrs)
        kept = for_each_half([schedule.retention(job.lr) for job in jobs])
        self._kept = kept if schedule.weight_decay else None
        self._batch, self._trained = schedule.batch(self._y.shape[1]), trained
        self._is_adam, self._loss = isinstance(schedule, Adam), schedule.objective
        self._moments: dict[tuple[int, str], tuple[Tensor, Tensor]] = {}
        self._gradients: dict[int, Tensor] = {}
        self._steps = 0

    def run(self, orders: np.ndarray) -> list[float]:
        peaks = self._y.new_zeros(len(self._y))
        for order in torch.from_numpy(orders).to(self._y.device).unbind(dim=1):
            inputs = self._x.take_along_dim(order[..., None], dim=1).split(self._batch, dim=1)
            targets = self._y.take_along_dim(order[..., None], dim=1).split(self._batch, dim=1)
            residuals = torch.cat(list(map(self._step, inputs, targets)), dim=1)
            peaks = peaks.maximum(residuals.abs().amax(dim=(1, 2)))
        return peaks.tolist()

    def networks(self) -> list[Network]:
        stack, halves = self._stack, self._halves
        return [
            stack.replace(
                weights=[layer[start : start + halves].clone() for layer in stack.weights],
                biases=[layer[start : start + halves].clone() for layer in stack.biases],
            )
            for start in range(0, halves * len(self._y), halves)
        ]

    def _step(self, x: Tensor, y: Tensor) -> Tensor:
        """One step on inputs (r, rows, D) and targets (r, rows, k). Returns score − y before it."""
        network, gains = self._stack, self._stack.gains
        f, factors_of = linearise(network, x, self._trained)
        residuals, self._steps = self._loss.scores(f.view_as(y)) - y, self._steps + 1
        mean = self._loss.factor / y.shape[1]
        scale = mean if self._is_adam else -mean * self._lr[:: self._halves]
        for layer, delta, h in factors_of((residuals * scale).view_as(f)):
            delta, rates = delta.mT, self._rates[layer]
            if self._kept is not None:
                network.weights[layer].mul_(self._kept)
                if network.biases:
                    network.biases[layer].mul_(self._kept[..., 0])
            if self._is_adam:
                # Kept between steps: mapping that much fresh memory costs as much as the product.
                gradient = torch.bmm(delta, gains[layer] * h, out=self._gradients.get(layer))
                self._gradients[layer] = gradient
                self._adam((layer, "weights"), network.weights[layer], gradient, rates.weights)
            else:
                # In place: a gradient as large as W would triple the memory traffic.
                factor = gains[layer] * rates.weights.gradient
                network.weights[layer].baddbmm_(delta, h, alpha=factor)
            if network.biases:
                biases, change = network.biases[layer][..., None], delta.sum(dim=2, keepdim=True)
                if self._is_adam:
                    self._adam((layer, "biases"), biases, change, rates.biases)
                else:
                    biases.add_(change, alpha=rates.biases.gradient)
        return residuals

    def _adam(self, key: tuple[int, str], parameters: Tensor, gradient: Tensor, rate: Rate) -> None:
        """torch.optim.Adam's fused step, at each network's rate. That class is slow to import."""
        if key not in self._moments:
            self._moments[key] = torch.zeros_like(gradient), torch.zeros_like(gradient)
        arrays = (each.split(self._halves) for each in (parameters, gradient, *self._moments[key]))
        steps = parameters.new_full((), self._steps, dtype=torch.float32)
        for lr, values, slope, mean, square in zip(self._lrs, *arrays, strict=True):
            torch._fused_adam_(
                [values], [slope], [mean], [square], [], [steps], lr=lr * rate.adam,
                beta1=ADAM_DECAYS[0], beta2=ADAM_DECAYS[1], eps=ADAM_EPSILON * rate.epsilon,
                weight_decay=0.0, amsgrad=False, maximize=False,
            )  # fmt: skip


def _concatenate(layers_of_each: list[tuple[Tensor, ...]]) -> list[Tensor]:
    return [torch.cat(layers) for layers in zip(*layers_of_each, strict=True)]
