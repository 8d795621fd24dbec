"""What an experiment is."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from spikecli.config.build import build
from spikecli.config.settings import Settings
from spikecli.core.parts import Part
from spikecli.core.result import Result
from spikecli.experiments.trials import check_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = dict[str, "Figure"]


class Experiment(Part, ABC):
    """Its fields are the keys `experiment.*`. One with a `source` field is given that setting."""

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
    return build(settings, "experiment", Experiment, source=lambda: settings.source)
