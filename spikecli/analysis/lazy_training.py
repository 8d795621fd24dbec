"""An infinitely wide network part-way through its training.

`NetworkLimit` is where training ends after infinitely many epochs. A network that is stopped
earlier tends, as it widens, to the same gradient steps taken with the limit kernel.
"""

import numpy as np
import torch

from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.devices import CPU
from spikecli.core.errors import NumericalError
from spikecli.core.memory import require_matrices
from spikecli.data import Dataset, Predictor
from spikecli.kernels import Kernel
from spikecli.networks import Schedule
from spikecli.networks.training_loop import DIVERGED
from spikecli.solvers import KernelMachine


def train_lazily(kernel: Kernel, data: Dataset, schedule: Schedule, lr: float) -> Predictor:
    """f = k(·, X)·c after the schedule's plain gradient steps, in the order that a network takes.

    A batch B makes c_B ← c_B − 2·lr/|B|·(Kc − y)_B. Each step of an epoch depends linearly on the
    earlier ones, so one triangular solve takes them all. Each column of targets (n, k) takes the
    steps that it would take alone.
    """
    schedule.require_lazy("for the infinitely wide network's training")
    x, y, n = data.x_train, as_columns(data.y_train), len(data.train)
    require_matrices(n, 5, CPU, "Training the infinitely wide network", "Lower n.")
    matrix, coefficients = kernel(x, x), torch.zeros_like(y)
    batch = torch.arange(n) // schedule.batch(n)
    rates = (2 * lr / batch.bincount().double())[batch, None]
    coupling, rng = rates * (batch[:, None] > batch), data.draw.rng("shuffling")
    for _ in range(schedule.epochs):
        order = torch.from_numpy(rng.permuted(np.arange(n)))
        steps = rates * (matrix @ coefficients - y)[order]
        if batch[-1] > 0:
            earlier = coupling * matrix[order[:, None], order]
            steps = torch.linalg.solve_triangular(earlier, steps, upper=False, unitriangular=True)
        coefficients[order] -= steps
    if not (matrix @ coefficients - y).abs().max() <= DIVERGED * y.abs().max():
        raise NumericalError(
            f"The infinitely wide network diverges at the rate schedule.lr={lr:g}, so there is no "
            "limit to compare with. Lower schedule.lr."
        )
    return Predictor(KernelMachine(kernel, x, shaped_like(coefficients, data.y_train)), data.units)
