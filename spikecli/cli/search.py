"""A sweep whose jobs Hydra's Optuna sweeper chooses, batch by batch, from the results so far."""

import copy
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.plugins import Plugins
from omegaconf import DictConfig, OmegaConf

from spikecli.cli import worker
from spikecli.cli.launch import SweepLauncher
from spikecli.cli.messages import message_for
from spikecli.cli.plan import Plan
from spikecli.config.grid import search_space
from spikecli.config.sweepers import objectives_of
from spikecli.core.errors import InputError, NumericalError
from spikecli.runs import terminal
from spikecli.runs.directory import RunDirectory
from spikecli.runs.finished import FinishedJob
from spikecli.runs.sweep import PlannedJob

_RESULTS = "optimization_results.yaml"


class _Score(NamedTuple):
    """A trial's objectives or why it has none, as the sweeper reads them from a `JobReturn`."""

    values: list[float]
    fault: str | None = None

    @property
    def return_value(self) -> float | list[float]:
        if self.fault:
            raise NumericalError(
                f"A trial has no result: {self.fault} To go on after such trials, set "
                "hydra.sweeper.max_failure_rate=1."
            )
        return self.values if len(self.values) > 1 else self.values[0]


class Search:
    """Stands in for the sweeper's launcher, so that each trial is a job like any other.

    Args:
        plan: the sweep, whose overrides give the space to search.
        launcher: the sweep's launcher, whose configuration has the sweeper's.
        finish: lists jobs in the sweep's directory, and runs those that have no result yet.
    """

    def __init__(
        self, plan: Plan, launcher: SweepLauncher, finish: Callable[[list[PlannedJob]], None]
    ) -> None:
        self._plan, self._launcher, self._finish = plan, launcher, finish
        self._objectives = objectives_of(launcher.config)
        self._scores: list[_Score] = []

    def run(self) -> None:
        config = _for_sweeper(self._launcher.config)
        space = search_space(self._plan.listed, self._plan.folders)
        try:
            sweeper: Any = Plugins.instance().instantiate_sweeper(
                hydra_context=self._launcher.context, task_function=worker.sweep_job, config=config
            )
            sweeper.sweeper.launcher = self
            logging.getLogger("optuna").setLevel(logging.WARNING)
            # It would repeat each failed job's message.
            logging.getLogger(type(sweeper.sweeper).__module__).setLevel(logging.CRITICAL)
            sweeper.sweep(space)
        except Exception as error:
            if message_for(error):
                raise
            if self._scores and all(score.fault for score in self._scores):
                raise NumericalError(f"No trial has a result: {self._scores[0].fault}") from error
            reason = " ".join(f"{type(error).__name__}: {error}".split())
            raise InputError(f"The optuna sweeper stopped. {reason}") from error

    def launch(self, trials: Sequence[Sequence[str]], initial_job_idx: int) -> list[_Score]:
        numbered = enumerate(trials, initial_job_idx)
        jobs = [self._plan.job_at(trial, i, self._launcher.loader) for i, trial in numbered]
        self._finish(jobs)
        scores = [self._score(self._plan.directory / job.name) for job in jobs]
        self._scores += scores
        return scores

    def show_best(self) -> None:
        path = self._plan.directory / _RESULTS
        found: Any = OmegaConf.to_container(OmegaConf.load(path))
        if "solutions" in found:
            terminal.say(f"{len(found['solutions'])} trials are on the Pareto front. See {path}")
            return
        settings = " ".join(f"{key}={value}" for key, value in found["best_params"].items())
        best = f"{self._objectives[0]} is {terminal.short(found['best_value'])}"
        direction = self._launcher.config.hydra.sweeper.direction
        extreme = "largest" if "maximize" in str(direction) else "least"
        terminal.say(f"The {extreme} {best}, at {settings}")

    def _score(self, directory: Path) -> _Score:
        run = RunDirectory(directory)
        if not run.is_finished:
            return _Score([], run.error() or f"The job {directory.name} did not finish.")
        job, values = FinishedJob(run), []
        numbers = [name for name, value in job.metrics.items() if type(value) in (int, float)]
        for name in self._objectives:
            if name not in numbers and job.metrics.get(name, "") is not None:
                raise InputError(
                    f"objective={name} is no number of this run: {', '.join(numbers)}."
                )
            value, *_, substitutes = job.value(name)
            if substitutes:
                return _Score([], f"The job {directory.name} is the pseudo-inverse's fit.")
            if value is None or not math.isfinite(value):
                return _Score([], f"The job {directory.name} has no {name}.")
            values.append(value)
        return _Score(values)


def _for_sweeper(config: DictConfig) -> DictConfig:
    """Without `params`, which the plan has read, and with a seed, so that `resume` can replay.

    A stored study goes on from its earlier trials, and a fixed seed would draw those again.
    """
    config = copy.deepcopy(config)
    sweeper = config.hydra.sweeper
    sweeper.params = None
    if sweeper.sampler.get("seed", 0) is None and sweeper.storage is None:
        sweeper.sampler.seed = 0
    return config
