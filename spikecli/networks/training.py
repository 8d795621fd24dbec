"""Training several of our networks side by side, each with the trainer that suits it."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import torch

from spikecli.core.hardware import map_threads, use_threads
from spikecli.core.memory import free_bytes
from spikecli.core.progress import task
from spikecli.networks.course import Course, Trained
from spikecli.networks.general import GeneralTrainer
from spikecli.networks.model import Layers, Network
from spikecli.networks.schedules import Schedule
from spikecli.networks.trainer import Job, Trainer


def train(
    jobs: Sequence[Job[Network]], schedule: Schedule, trained: Layers = "all"
) -> list[Trained[Network]]:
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

    def automatic_rate(job: Job[Network]) -> float:
        return schedule.replace(lr="auto").rate(job.network, job.x, trained)

    with task("Training", len(jobs) * schedule.epochs) as advance:
        team = _Team(Course(schedule, advance, automatic_rate), trained)
        if len(jobs) > 1 and jobs[0].network.weights[0].is_cpu:
            return team.on_threads(jobs)
        return team.in_batches(jobs)


def training_bytes(sizes: Sequence[int], batch: int, itemsize: int) -> float:
    """A bound on the memory that training takes, for the `sizes` from the input to the output."""
    weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    return 2.0 * itemsize * (6 * weights + 12 * batch * sum(sizes))


@dataclass(frozen=True)
class _Team:
    course: Course[Network]
    trained: Layers

    def on_threads(self, jobs: Sequence[Job[Network]]) -> list[Trained[Network]]:
        def alone(job: Job[Network]) -> list[Trained[Network]]:
            torch.set_num_threads(1)  # The cores are taken by the other jobs.
            try:
                return self.run([job])
            except BaseException:
                self.course.abandoned.set()
                raise

        # The pool is waited for on a thread of its own, so that Ctrl-C can stop the running jobs.
        with use_threads(torch.get_num_threads()), ThreadPoolExecutor(1) as waiter:
            try:
                return [outcome for (outcome,) in waiter.submit(map_threads, alone, jobs).result()]
            finally:
                self.course.abandoned.set()

    def in_batches(self, jobs: Sequence[Job[Network]]) -> list[Trained[Network]]:
        alike = defaultdict(list)
        for job in jobs:
            form = job.network.scaling, job.network.parametrization, job.network.twin
            alike[job.x.shape, job.y.shape, form].append(job)
        outcomes: dict[Job[Network], Trained[Network]] = {}
        for group in alike.values():
            layers, batch = group[0].network.weights, self.course.schedule.batch(len(group[0].y))
            sizes = [*(layer.shape[2] for layer in layers), group[0].network.columns]
            each = training_bytes(sizes, batch, layers[0].itemsize)
            size = 1 if layers[0].is_cpu else max(1, int(free_bytes(layers[0].device) / each))
            for start in range(0, len(group), size):
                together = group[start : start + size]
                outcomes.update(zip(together, self.run(together), strict=True))
        return [outcomes[job] for job in jobs]

    def run(self, jobs: Sequence[Job[Network]]) -> list[Trained[Network]]:
        """Train jobs of one shape in one trainer."""
        return self.course.run(self._trainer(jobs), jobs)

    def _trainer(self, jobs: Sequence[Job[Network]]) -> Trainer[Network]:
        schedule = self.course.schedule
        if not jobs[0].network.is_fusable:
            return GeneralTrainer(jobs, schedule, self.trained)
        from spikecli.networks.fused import FusedTrainer

        (job,) = jobs
        return FusedTrainer(job, schedule, self.trained)
