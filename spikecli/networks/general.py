"""The trainer for any activation, depth and device, in plain torch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.networks.model import Layers, Network
from spikecli.networks.schedules import ADAM_DECAYS, ADAM_EPSILON, Adam, Schedule
from spikecli.networks.tangent import Factors, linearise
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
        like = self._stack.weights[0]
        self._x = torch.stack([job.x for job in jobs]).to(like)
        self._y = torch.stack([as_columns(job.y) for job in jobs]).to(like)
        self._rates = like.new_tensor([job.lr for job in jobs]).repeat_interleave(2)[:, None, None]
        self._batch, self._trained = schedule.batch(self._y.shape[1]), trained
        self._is_adam, self._loss = isinstance(schedule, Adam), schedule.objective
        kept = like.new_tensor([schedule.retention(job.lr) for job in jobs])
        self._kept = kept.repeat_interleave(2)[:, None, None] if schedule.weight_decay else None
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
        return [
            self._stack.replace(
                weights=[layer[start : start + 2].clone() for layer in self._stack.weights],
                biases=[layer[start : start + 2].clone() for layer in self._stack.biases],
            )
            for start in range(0, 2 * len(self._y), 2)
        ]

    def _step(self, x: Tensor, y: Tensor) -> Tensor:
        """One step on inputs (r, rows, D) and targets (r, rows, k). Returns f − y before it."""
        network, gains = self._stack, self._stack.gains
        f, factors_of = linearise(network, x, self._trained)
        residuals, self._steps = self._loss.scores(f.view_as(y)) - y, self._steps + 1
        mean = self._loss.factor / y.shape[1]
        pull = residuals * (mean if self._is_adam else -mean * self._rates[::2])
        if network.columns > 1:
            factors = factors_of(pull)
        else:
            # Equal to the above, but it rounds as stored runs did, and training amplifies rounding.
            pull = pull.repeat_interleave(2, dim=0)
            factors = [
                Factors(i, delta * pull, h) for i, delta, h in factors_of(torch.ones_like(f))
            ]
        for layer, delta, h in factors:
            delta = delta.mT
            if self._kept is not None:
                network.weights[layer].mul_(self._kept)
                if network.biases:
                    network.biases[layer].mul_(self._kept[..., 0])
            if self._is_adam:
                # Kept between steps: mapping that much fresh memory costs as much as the product.
                gradient = torch.bmm(delta, gains[layer] * h, out=self._gradients.get(layer))
                self._gradients[layer] = gradient
                self._adam(layer, "weights", network.weights[layer], gradient)
            else:
                # In place: a gradient as large as W would triple the memory traffic.
                network.weights[layer].baddbmm_(delta, h, alpha=gains[layer])
            if network.biases:
                biases, change = network.biases[layer][..., None], delta.sum(dim=2, keepdim=True)
                if self._is_adam:
                    self._adam(layer, "biases", biases, change)
                else:
                    biases.add_(change)
        return residuals

    def _adam(self, layer: int, role: str, parameters: Tensor, gradient: Tensor) -> None:
        """torch.optim.Adam's step, which that class cannot take at one rate for each network."""
        if (layer, role) not in self._moments:
            self._moments[layer, role] = torch.zeros_like(gradient), torch.zeros_like(gradient)
        (mean, square), (first, second) = self._moments[layer, role], ADAM_DECAYS
        mean.lerp_(gradient, 1 - first)
        square.lerp_(gradient.square_(), 1 - second)
        size = torch.div(square, 1 - second**self._steps, out=gradient).sqrt_().add_(ADAM_EPSILON)
        parameters.addcdiv_(mean, size.div_(self._rates), value=-1 / (1 - first**self._steps))


def _concatenate(layers_of_each: list[tuple[Tensor, ...]]) -> list[Tensor]:
    return [torch.cat(layers) for layers in zip(*layers_of_each, strict=True)]
