"""The loop that most experiments share: fit a method on each draw, and score it."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import pandas as pd
from torch import Tensor

from spikecli.analysis.deviation import deviation_of
from spikecli.analysis.risk import score
from spikecli.config.parts import method_of, source_of, task_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.model import Split
from spikecli.core.progress import track
from spikecli.core.result import Scalar
from spikecli.core.seeds import Draw
from spikecli.data import Classification, Dataset, File, Images
from spikecli.data.tasks import Measures
from spikecli.methods import Fit, Method


class Scores(NamedTuple):
    """What a summary needs of a trial, which is small enough to keep for every repeat."""

    metrics: dict[str, Scalar]
    history: pd.DataFrame | None


class Trial(NamedTuple):
    """One draw's data, the fit on them, its metrics, and its predictions at the test points."""

    data: Dataset
    fit: Fit
    metrics: dict[str, Scalar]
    predictions: Split

    @property
    def history(self) -> pd.DataFrame | None:
        return self.fit.history

    @property
    def scores(self) -> Scores:
        return Scores(self.metrics, self.history)


def run_trials(settings: Settings, method: Method | None = None) -> list[Trial]:
    """All of `each_trial` at once, in memory that grows with the repeats."""
    return list(each_trial(settings, method))


def each_trial(settings: Settings, method: Method | None = None) -> Iterator[Trial]:
    """One trial for each repeat, of the settings' own method unless another is given."""
    source, method = source_of(settings), method or method_of(settings)
    for draws in draw_groups(settings, method):
        yield from trials_on([source.load(draw) for draw in draws], method)


def draw_groups(settings: Settings, method: Method) -> Iterator[list[Draw]]:
    """The draws in order, in groups of even size that the method can fit side by side."""
    draws = settings.draws()
    count = math.ceil(len(draws) / method.side_by_side)
    for group in track(range(count), "Repeats"):
        yield draws[group * len(draws) // count : (group + 1) * len(draws) // count]


def trials_on(datasets: list[Dataset], method: Method) -> list[Trial]:
    fits = method.fit_all(datasets)
    return [Trial(data, fit, *score(fit, data)) for data, fit in zip(datasets, fits, strict=True)]


def with_deviation(trial: Trial, settings: Settings) -> tuple[Trial, Tensor | None]:
    """Under `std=true`, the trial with the deviation's metrics, and `std` at the test rows."""
    if not settings.std:
        return trial, None
    test = trial.data.test
    std, metrics = deviation_of(trial.fit.model, test.inputs, trial.predictions.whole, test.y)
    return trial._replace(metrics=trial.metrics | metrics), std


def check_deviation(settings: Settings) -> None:
    """Refuse `std=true`, before any work, for a task or a method that has no deviation."""
    if settings.std:
        task_of(settings).require_deviation()
        method_of(settings).require_deviation()


def variants(settings: Settings, methods: dict[str, str | None]) -> dict[str, Settings]:
    """The settings of each entry of `experiment.methods`, which maps labels to overrides.

    An entry set to null is left out. Without any, the run's own settings are the one variant.
    """
    varied = {}
    for label, overrides in methods.items():
        try:
            if overrides is not None:
                varied[label] = settings.vary(overrides, label)
        except InputError as error:
            raise InputError(f"In experiment.methods.{label}: {error}") from error
    return varied or {"fit": settings}


def check_trials(settings: Settings) -> None:
    """Refuse, before any work, settings whose data or method cannot be built."""
    source = source_of(settings)
    method_of(settings).check(source)


def measures_of(varied: dict[str, Settings]) -> Measures:
    """The measures of the one task that the variants must share."""
    first, *others = (task_of(variant).measures for variant in varied.values())
    if any(measures != first for measures in others):
        raise InputError(
            "experiment.methods mixes task=regress with task=classify, whose errors differ in "
            "kind. Run them separately."
        )
    return first


def require_test_rows(data: Dataset, who: str) -> None:
    """Refuse data on which no test error can be measured."""
    if data.unlabelled is not None:
        raise InputError(
            f"{who} measures test errors, and the rows of dataset.test_path have no target. Leave "
            "that key out to test on held-out rows, or use experiment=fit to predict for them."
        )
    if not len(data.test):
        raise InputError(f"{who} needs test rows: raise dataset.test_fraction above 0.")


def require_different(varied: dict[str, Settings]) -> None:
    """Refuse two labels for the same method on the same data."""
    for (first, one), (second, other) in combinations(varied.items(), 2):
        if all(part(one) == part(other) for part in (method_of, source_of, Settings.draws)):
            remedy = "If the kernel has no spike, add spike=laplace"
            if (one.peek("activation") or {}).get("_target_"):
                remedy = (
                    "An activation loses its spike at rho=0, so write "
                    "experiment.methods.ridge=null \"experiment.methods.plain='rho=0'\""
                )
            raise InputError(
                f"The methods {first} and {second} are the same here. {remedy}; or drop one with "
                f"experiment.methods.{second}=null."
            )


def require_one_target(settings: Settings, who: str) -> None:
    """Refuse classes and several targets, for an experiment that measures one real function."""
    source = source_of(settings)
    if isinstance(task_of(settings), Classification):
        raise InputError(f"{who} works on one numeric target, so it cannot take task=classify.")
    if isinstance(source, File) and len(source.targets) > 1:
        raise InputError(
            f"{who} works on one numeric target, so it cannot take several in dataset.target."
        )
    if isinstance(source, Images) and source.count_targets() > 1:
        raise InputError(f"{who} works on one numeric target, and {source.path} has several.")
