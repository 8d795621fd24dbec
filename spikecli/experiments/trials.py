"""The study of a run's own settings, fit by fit, for an experiment that defines `run(settings)`."""

from collections.abc import Iterator

from spikecli.config.cases import case_of
from spikecli.config.settings import Settings
from spikecli.methods import Method
from spikecli.study import Study, Trial

__all__ = ["Trial", "each_trial", "run_trials"]


def run_trials(settings: Settings, method: Method | None = None) -> list[Trial]:
    """All of `each_trial` at once, in memory that grows with the repeats."""
    return list(each_trial(settings, method))


def each_trial(settings: Settings, method: Method | None = None) -> Iterator[Trial]:
    """One trial for each repeat, of the settings' own method unless another is given."""
    study = Study([case_of(settings, is_measured=True, method=method)])
    return (trial for _, trial in study.trials())
