"""The steps of a schedule on a torch module."""

import numpy as np
import torch
from torch import Tensor, nn

from spikecli.core.columns import as_columns
from spikecli.core.errors import InputError
from spikecli.modules.model import ModuleModel, copy_of
from spikecli.modules.randomness import seeded
from spikecli.networks import Job, Schedule
from spikecli.networks.trainer import Trainer

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class ModuleTrainer(Trainer[ModuleModel]):
    """Trains a copy of one module, in training mode. What it hands out is in evaluation mode."""

    name = "autograd"

    def __init__(self, job: Job[ModuleModel], schedule: Schedule) -> None:
        self._model = job.network.replace(module=copy_of(job.network.module))
        module, like = self._model.module.train(), self._model.like
        self._x, self._y = job.x.to(like), as_columns(job.y).to(like)
        self._sizes = batch_sizes(module, len(job.x), schedule)
        self._optimizer = schedule.optimizer(trained_parameters(module), job.lr)
        self._loss, self._rng = schedule.objective, job.draw.rng("dropout")

    def run(self, orders: np.ndarray) -> list[float]:
        device, peak = self._x.device, self._y.new_zeros(())
        for order in torch.from_numpy(orders[0]).to(device):
            # A seed for each epoch, because the clock decides how many of them one call takes.
            with seeded(self._rng, device), torch.enable_grad():
                for rows in order.split(self._sizes):
                    peak = peak.maximum(self._step(self._x[rows], self._y[rows]))
        return [float(peak)]

    def networks(self) -> list[ModuleModel]:
        return [self._model.replace(module=copy_of(self._model.module))]

    def _step(self, x: Tensor, y: Tensor) -> Tensor:
        """One step on rows (m, D) and targets (m, k). Returns the largest residual before it."""
        outputs = self._model.forward(x)
        self._loss(outputs, y).backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        return (self._loss.scores(outputs.detach()) - y).abs().max()


def trained_parameters(module: nn.Module) -> list[Tensor]:
    return [weights for weights in module.parameters() if weights.requires_grad]


def batch_sizes(module: nn.Module, n: int, schedule: Schedule) -> list[int]:
    """The rows in each step of an epoch. Under batch norm, a lone last row joins the one before."""
    batch = schedule.batch(n)
    sizes = [batch] * (n // batch) + [n % batch] * (n % batch > 0)
    if sizes[-1] > 1 or not any(isinstance(layer, _BATCH_NORMS) for layer in module.modules()):
        return sizes
    if batch == 1:
        raise InputError(
            "This module has batch norm, which needs 2 rows or more in a step, and here a step "
            "has one. Raise schedule.batch_size."
        )
    return [*sizes[:-2], batch + 1]
