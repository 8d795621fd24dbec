"""What an experiment is."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from spikecli.config.build import build
from spikecli.config.overrides import paths_in
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.parts import Part
from spikecli.core.result import Result
from spikecli.experiments.trials import check_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = dict[str, "Figure"]


class Experiment(Part, ABC):
    """Its fields are the keys `experiment.*`. A field `source` or `sources` is given `source`."""

    # What `run` reads and `check` does not. Any other idle key is warned of before the work.
    unchecked_keys: ClassVar[tuple[str, ...]] = ("seed", "repeats")

    def settle(self, settings: Settings) -> Settings:
        """The settings to run with and to record, which only a rerun takes from elsewhere."""
        return settings

    def check(self, settings: Settings) -> None:
        """Refuse, before any work, what the settings alone show to be wrong."""
        check_trials(settings)

    @abstractmethod
    def run(self, settings: Settings) -> Result:
        """Do the work. Nothing is written or drawn here."""

    def draw(self, result: Result) -> Figures:
        """Figures by file name, from the result's tables, metrics and labels alone.

        Import from `spikecli.plots` in here, so that `plots=false` never loads matplotlib.
        """
        return {}


def experiment_of(settings: Settings) -> Experiment:
    def sources() -> list[Path]:
        return paths_in(settings.source)

    def source() -> Path | None:
        if len(sources()) > 1:
            raise InputError(
                "This experiment takes one source. Only experiment=plot takes several."
            )
        return next(iter(sources()), None)

    return build(settings, "experiment", Experiment, source=source, sources=sources)
