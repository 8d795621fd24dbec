"""The one training loop, for any trainer: shuffling, progress, divergence, history, stopping."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple

import numpy as np
from torch import Tensor

from spikecli.core.errors import NumericalError
from spikecli.core.precision import full_precision
from spikecli.core.progress import Advance
from spikecli.networks.schedules import Schedule
from spikecli.networks.trainer import Job, M, Trainer

# Training has diverged once a residual is this many times the largest target.
DIVERGED = 1e3
# Control comes back about this often, to show progress and to heed Ctrl-C.
_CHUNK_SECONDS = 0.1


class Trained(NamedTuple, Generic[M]):
    """What training gives for one job.

    Attributes:
        network: the trained network.
        solver: the trainer's name, such as "fused" or "autograd".
        seconds: the time of training, without that spent observing.
        epochs: the epochs that were taken.

    Example:
        >>> import torch
        >>> from spikecli.activations import ReLU
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.networks import GD, Network, Scaling, train
        >>> x = torch.eye(70)
        >>> network = Network.initial(ReLU(), Scaling.of(ReLU(), x), [70, 5], Draw())
        >>> train([Job(network, x, x[0], 0.1, Draw())], GD(epochs=1))[0].solver
        'autograd'
    """

    network: M
    solver: str
    seconds: float
    epochs: int


@dataclass(frozen=True)
class TrainingLoop(Generic[M]):
    """Takes a trainer through a schedule's epochs.

    Args:
        schedule: the epochs, the loss and the stopping rule. The steps are the trainer's to take.
        advance: told of the epochs that are done, of `schedule.epochs` for each job.
        automatic_rate: what `lr=auto` gives for a job, as advice when another rate diverges.
        abandoned: once this is set, `run` soon returns, with nothing.
    """

    schedule: Schedule
    advance: Advance
    automatic_rate: Callable[[Job[M]], float] | None = None
    abandoned: threading.Event = field(default_factory=threading.Event)

    @full_precision()
    def run(self, trainer: Trainer[M], jobs: Sequence[Job[M]]) -> list[Trained[M]]:
        """Train the jobs that the trainer holds. Each ends as it would if it were alone.

        Raises:
            NumericalError: if a residual grows past 1,000 times the largest target.
        """
        schedule, last = self.schedule, self.schedule.epochs
        shufflers = [job.draw.rng("shuffling") for job in jobs]
        recorded = set(schedule.recorded_epochs() if any(job.observe for job in jobs) else [last])
        checked, running = set(schedule.checked_epochs()), dict(enumerate(jobs))
        outcomes: dict[int, Trained[M]] = {}
        epoch, chunk, seconds = 0, 1, 0.0
        for stop in sorted(recorded | checked):
            while epoch < stop:
                if self.abandoned.is_set():
                    return []
                start, epochs = time.perf_counter(), min(chunk, stop - epoch)
                points = np.tile(np.arange(len(jobs[0].y)), (epochs, 1))
                peaks = trainer.run(np.stack([rng.permuted(points, axis=1) for rng in shufflers]))
                elapsed = time.perf_counter() - start
                epoch, seconds = epoch + epochs, seconds + elapsed
                chunk = max(1, min(4 * chunk, int(epochs * _CHUNK_SECONDS / elapsed)))
                for index, job in running.items():
                    self._require_stable(job, peaks[index])
                peak = max(peaks[index] for index in running)
                self.advance(epochs * len(running), f"largest residual {peak:.2g}")
            networks = trainer.networks()
            for index, job in list(running.items()):
                network = networks[index]
                scores = self._scores(network, job)
                self._require_stable(job, _largest_residual(scores, job))
                is_done = epoch == last or (epoch in checked and self._has_reached(scores, job))
                if job.observe and (is_done or epoch in recorded):
                    job.observe(epoch, network)
                if is_done:
                    outcomes[index] = Trained(network, trainer.name, seconds / len(jobs), epoch)
                    self.advance(last - epoch, "")
                    del running[index]
            if not running:
                break
        return [outcomes[index] for index in range(len(jobs))]

    def _scores(self, network: M, job: Job[M]) -> Tensor:
        try:
            return self.schedule.objective.scores(network.predict(job.x))
        except NumericalError:
            return job.y.new_full(job.y.shape, math.inf)

    def _has_reached(self, scores: Tensor, job: Job[M]) -> bool:
        error = job.train_mse(scores) if job.train_mse else float((scores - job.y).square().mean())
        return error <= (self.schedule.until_train_mse or 0)

    def _require_stable(self, job: Job[M], residual: float) -> None:
        if residual <= DIVERGED * (float(job.y.abs().max()) or 1.0):
            return
        # A network that does not start at 0 may start that far from small targets.
        initial = _largest_residual(self._scores(job.network, job), job)
        if residual <= DIVERGED * initial < math.inf:
            return
        advice = "Lower schedule.lr"
        if self.schedule.lr != "auto" and self.automatic_rate:
            advice += f", or use schedule.lr=auto, which is {self.automatic_rate(job):g} here"
        raise NumericalError(
            f"Training diverged at the rate schedule.lr={job.lr:g}: a residual grew past "
            f"{DIVERGED:,.0f} times the largest target. {advice}."
        )


def _largest_residual(scores: Tensor, job: Job[M]) -> float:
    return float((scores - job.y).abs().max())
