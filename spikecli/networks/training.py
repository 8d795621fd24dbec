"""Training several of our networks side by side, each with the trainer that suits it."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import pairwise

import torch

from spikecli.core.hardware import use_threads
from spikecli.core.memory import free_bytes
from spikecli.core.progress import task
from spikecli.geometry.tiles import slices
from spikecli.networks.general import GeneralTrainer
from spikecli.networks.model import Layers, Network
from spikecli.networks.schedules import Schedule
from spikecli.networks.trainer import Job, Trainer
from spikecli.networks.training_loop import Trained, TrainingLoop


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
        >>> x, y = torch.eye(70)[:2], torch.tensor([1.0, 2.0])
        >>> network = Network.initial(ReLU(), Scaling.of(ReLU(), x), [70, 100], Draw())
        >>> (outcome,) = train([Job(network, x, y, 0.2, Draw())], GD(epochs=200))
        >>> outcome.network.predict(x).round(decimals=2).tolist()
        [1.0, 2.0]
    """

    def automatic_rate(job: Job[Network]) -> float:
        return schedule.replace(lr="auto").rate(job.network, job.x, trained)

    with task("Training", len(jobs) * schedule.epochs) as advance:
        loop = TrainingLoop(schedule, advance, automatic_rate)

        def run(batch: Sequence[Job[Network]]) -> list[Trained[Network]]:
            return loop.run(trainer_for(batch, schedule, trained), batch)

        if len(jobs) > 1 and jobs[0].network.weights[0].is_cpu:
            return _on_threads(run, jobs, loop.abandoned)
        outcomes: dict[Job[Network], Trained[Network]] = {}
        for batch in _batches(jobs, schedule):
            outcomes.update(zip(batch, run(batch), strict=True))
        return [outcomes[job] for job in jobs]


def training_bytes(sizes: Sequence[int], batch: int, itemsize: int) -> float:
    """A bound on the memory that training takes, for the `sizes` from the input to the output."""
    weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    return 2.0 * itemsize * (6 * weights + 12 * batch * sum(sizes))


def _on_threads(
    run: Callable[[list[Job]], list[Trained]], jobs: Sequence[Job], abandoned: threading.Event
) -> list[Trained]:
    def alone(job: Job) -> list[Trained]:
        torch.set_num_threads(1)  # The cores are taken by the other jobs.
        return run([job])

    threads = torch.get_num_threads()
    with use_threads(threads), ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(alone, job) for job in jobs]
        try:
            for future in as_completed(futures):
                future.result()
        finally:  # An error or Ctrl-C stops the other jobs.
            abandoned.set()
            pool.shutdown(cancel_futures=True)
    return [future.result()[0] for future in futures]


def _batches(jobs: Sequence[Job[Network]], schedule: Schedule) -> Iterator[list[Job[Network]]]:
    """Jobs of one shape, as many at a time as their device has memory for."""
    alike = defaultdict(list)
    for job in jobs:
        form = job.network.scaling, job.network.parametrization, job.network.twin
        alike[job.x.shape, job.y.shape, form].append(job)
    for group in alike.values():
        layers, batch = group[0].network.weights, schedule.batch(len(group[0].y))
        sizes = [*(layer.shape[2] for layer in layers), group[0].network.columns]
        size = max(
            1, int(free_bytes(layers[0].device) / training_bytes(sizes, batch, layers[0].itemsize))
        )
        yield from (group[some] for some in slices(len(group), size))


def trainer_for(
    jobs: Sequence[Job[Network]], schedule: Schedule, trained: Layers
) -> Trainer[Network]:
    if not jobs[0].network.is_fusable:
        return GeneralTrainer(jobs, schedule, trained)
    from spikecli.networks.fused import FusedTrainer

    (job,) = jobs
    return FusedTrainer(job, schedule, trained)
