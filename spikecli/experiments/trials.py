"""The loop that most experiments share: fit a method on each draw, and score it."""

from typing import NamedTuple

from spikecli.analysis.risk import score
from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.model import Split
from spikecli.core.result import Scalar
from spikecli.data import Dataset
from spikecli.methods import Fit, Method


class Trial(NamedTuple):
    """One draw's data, the fit on them, its metrics, and its predictions at the test points."""

    data: Dataset
    fit: Fit
    metrics: dict[str, Scalar]
    predictions: Split


def run_trials(settings: Settings, method: Method | None = None) -> list[Trial]:
    """One trial for each repeat, of the settings' own method unless another is given."""
    source = source_of(settings)
    datasets = [source.load(draw) for draw in settings.draws()]
    return trials_on(datasets, method or method_of(settings))


def trials_on(datasets: list[Dataset], method: Method) -> list[Trial]:
    fits = method.fit_all(datasets)
    return [Trial(data, fit, *score(fit, data)) for data, fit in zip(datasets, fits, strict=True)]


def variants(settings: Settings, methods: dict[str, str | None]) -> dict[str, Settings]:
    """The settings of each entry of `experiment.methods`, which maps labels to overrides.

    An entry set to null is left out. Without any, the run's own settings are the one variant.
    """
    varied = {}
    for label, overrides in methods.items():
        try:
            if overrides is not None:
                varied[label] = settings.vary(overrides)
        except InputError as error:
            raise InputError(f"In experiment.methods.{label}: {error}") from error
    return varied or {"fit": settings}


def check_trials(settings: Settings) -> None:
    """Refuse, before any work, settings whose data or method cannot be built."""
    source = source_of(settings)
    method_of(settings).check(source)
