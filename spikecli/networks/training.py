"""The course of a training run: shuffling, progress, divergence, and repeats side by side."""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from spikecli.core.errors import NumericalError
from spikecli.core.hardware import map_threads, use_threads
from spikecli.core.memory import free_bytes
from spikecli.core.progress import Advance, task
from spikecli.networks.general import GeneralTrainer
from spikecli.networks.model import Layers, Network
from spikecli.networks.schedules import Schedule
from spikecli.networks.trainer import Job, Trainer

# Training has diverged once a residual is this many times the largest target.
_DIVERGED = 1e3
# Control comes back about this often, to show progress and to heed Ctrl-C.
_STRETCH_SECONDS = 0.1


class Trained(NamedTuple):
    """What `train` gives for one job.

    Attributes:
        network: the trained network.
        solver: the trainer's name, "fused" or "autograd".
        seconds: the time of training, without that spent observing.

    Example:
        >>> from spikecli.activations import ReLU
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.networks import GD, Scaling
        >>> x = torch.eye(20)
        >>> network = Network.initial(ReLU(), Scaling.of(ReLU(), x), [20, 5], Draw())
        >>> train([Job(network, x, x[0], 0.1, Draw())], GD(epochs=1))[0].solver
        'autograd'
    """

    network: Network
    solver: str
    seconds: float


def train(jobs: Sequence[Job], schedule: Schedule, trained: Layers = "all") -> list[Trained]:
    """Train networks side by side: on threads on the CPU, and in batches on a GPU.

    Args:
        jobs: networks of one architecture, each with its data and its rate.
        schedule: the kind of step, the batch size and the epochs.
        trained: the layers that are trained.

    Returns:
        One outcome for each job. The jobs' own networks are left as they were.

    Raises:
        NumericalError: if a residual grows past 1,000 times the largest target.

    Example:
        >>> from spikecli.activations import ReLU
        >>> from spikecli.core.seeds import Draw
        >>> from spikecli.networks import GD, Scaling
        >>> x, y = torch.eye(20)[:2], torch.tensor([1.0, 2.0])
        >>> network = Network.initial(ReLU(), Scaling.of(ReLU(), x), [20, 100], Draw())
        >>> (outcome,) = train([Job(network, x, y, 0.2, Draw())], GD(epochs=100))
        >>> outcome.network.predict(x).round(decimals=2).tolist()
        [1.0, 2.0]
    """
    with task("Training", len(jobs) * schedule.epochs) as advance:
        course = _Course(schedule, trained, advance)
        if len(jobs) > 1 and jobs[0].network.weights[0].is_cpu:
            return course.on_threads(jobs)
        return course.in_batches(jobs)


def training_bytes(sizes: Sequence[int], batch: int, itemsize: int) -> float:
    """A bound on the memory that training takes, for the `sizes` from the input to the output."""
    weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    return 2.0 * itemsize * (6 * weights + 12 * batch * sum(sizes))


@dataclass(frozen=True)
class _Course:
    schedule: Schedule
    trained: Layers
    advance: Advance
    abandoned: threading.Event = field(default_factory=threading.Event)

    def on_threads(self, jobs: Sequence[Job]) -> list[Trained]:
        def alone(job: Job) -> list[Trained]:
            torch.set_num_threads(1)  # The cores are taken by the other jobs.
            try:
                return self.run([job])
            except BaseException:
                self.abandoned.set()
                raise

        # The pool is waited for on a thread of its own, so that Ctrl-C can stop the running jobs.
        with use_threads(torch.get_num_threads()), ThreadPoolExecutor(1) as waiter:
            try:
                return [outcome for (outcome,) in waiter.submit(map_threads, alone, jobs).result()]
            finally:
                self.abandoned.set()

    def in_batches(self, jobs: Sequence[Job]) -> list[Trained]:
        alike = defaultdict(list)
        for job in jobs:
            alike[job.x.shape, job.y.shape, job.network.scaling].append(job)
        outcomes: dict[Job, Trained] = {}
        for group in alike.values():
            layers, batch = group[0].network.weights, self.schedule.batch(len(group[0].y))
            sizes = [*(layer.shape[2] for layer in layers), group[0].network.columns]
            each = training_bytes(sizes, batch, layers[0].itemsize)
            size = 1 if layers[0].is_cpu else max(1, int(free_bytes(layers[0].device) / each))
            for start in range(0, len(group), size):
                together = group[start : start + size]
                outcomes.update(zip(together, self.run(together), strict=True))
        return [outcomes[job] for job in jobs]

    def run(self, jobs: Sequence[Job]) -> list[Trained]:
        """Train jobs of one shape in one trainer."""
        trainer = self._trainer(jobs)
        shufflers = [job.draw.rng("shuffling") for job in jobs]
        is_observed = any(job.observe for job in jobs)
        epoch, stretch, seconds = 0, 1, 0.0
        for stop in self.schedule.recorded_epochs() if is_observed else [self.schedule.epochs]:
            while epoch < stop:
                if self.abandoned.is_set():
                    return []
                start, epochs = time.perf_counter(), min(stretch, stop - epoch)
                points = np.tile(np.arange(len(jobs[0].y)), (epochs, 1))
                peaks = trainer.run(np.stack([rng.permuted(points, axis=1) for rng in shufflers]))
                elapsed = time.perf_counter() - start
                epoch, seconds = epoch + epochs, seconds + elapsed
                stretch = max(1, min(4 * stretch, int(epochs * _STRETCH_SECONDS / elapsed)))
                for job, peak in zip(jobs, peaks, strict=True):
                    self._require_stable(job, peak)
                self.advance(epochs * len(jobs), f"largest residual {max(peaks):.2g}")
            networks = trainer.networks()
            for job, network in zip(jobs, networks, strict=True):
                self._require_stable(job, _largest_residual(network, job))
                if job.observe:
                    job.observe(epoch, network)
        return [Trained(network, trainer.name, seconds / len(jobs)) for network in networks]

    def _trainer(self, jobs: Sequence[Job]) -> Trainer:
        if not jobs[0].network.is_fusable:
            return GeneralTrainer(jobs, self.schedule, self.trained)
        from spikecli.networks.fused import FusedTrainer

        (job,) = jobs
        return FusedTrainer(job, self.schedule, self.trained)

    def _require_stable(self, job: Job, residual: float) -> None:
        if residual <= _DIVERGED * (float(job.y.abs().max()) or 1.0):
            return
        advice = "Lower schedule.lr"
        if self.schedule.lr != "auto":
            usable = self.schedule.replace(lr="auto").rate(job.network, job.x, self.trained)
            advice += f", or use schedule.lr=auto, which is {usable:g} here"
        raise NumericalError(
            f"Training diverged at the rate schedule.lr={job.lr:g}: a residual grew past "
            f"{_DIVERGED:,.0f} times the largest target. {advice}."
        )


def _largest_residual(network: Network, job: Job) -> float:
    try:
        return float((network.predict(job.x) - job.y).abs().max())
    except NumericalError:
        return np.inf
