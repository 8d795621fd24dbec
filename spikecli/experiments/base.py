"""What an experiment is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from spikecli.config.build import build
from spikecli.config.cases import case_of, cases_of
from spikecli.config.overrides import paths_in
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, warn
from spikecli.core.parts import Part
from spikecli.core.result import Result, Summary
from spikecli.data import File
from spikecli.experiments.summaries.titles import data_in_words, title_of
from spikecli.runs.summaries import every_metric
from spikecli.study import Case, Study
from spikecli.study.loop import NO_TEST_ROWS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = dict[str, "Figure"]


class Experiment(Part, ABC):
    """Its fields are the keys `experiment.*`. A field `source` or `sources` is given `source`."""

    def settle(self, settings: Settings) -> Settings:
        """The settings to run with and to record, which only a rerun takes from elsewhere."""
        return settings

    def check(self, settings: Settings) -> None:
        """Refuse, before any work, what the settings alone show to be wrong."""
        case_of(settings).check()

    def prepare(self, settings: Settings) -> Callable[[], Result]:
        """Do the `check`, and return the work as a function. A job names idle keys in between."""
        self.check(settings)
        return partial(self.run, settings)

    @abstractmethod
    def run(self, settings: Settings) -> Result:
        """Do the work. Nothing is written or drawn here."""

    def summarise(self, result: Result) -> Summary:
        """A sentence and a small table, from the result's tables, metrics and labels alone.

        By default the table has every metric.
        """
        return every_metric(result)

    def summary(self, result: Result) -> Summary:
        """What `summarise` gives, after any words on the data. Its failure costs no numbers."""
        try:
            summary = self.summarise(result)
        except Exception as error:
            warn(f"The result could not be summed up ({error!r}), so every metric is shown.")
            return every_metric(result)
        if summary.sentence and (data := result.labels.get("data")):
            return replace(summary, sentence=f"{data}\n{summary.sentence}")
        return summary

    def draw(self, result: Result) -> Figures:
        """Figures by file name, from the result's tables, metrics and labels alone.

        Import from `spikecli.plots` in here, so that `plots=false` never loads matplotlib.
        """
        return {}

    def figures(self, result: Result) -> Figures:
        """What `draw` gives, with the method named in each title."""
        from spikecli.plots.marks import with_method

        return with_method(self.draw(result), result)


class StudyExperiment(Experiment):
    """An experiment on built cases. A subclass defines `analyse`.

    `run` takes a run's settings or, in a notebook, a `Study`.

    Example:
        >>> from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
        >>> from spikecli.methods import Nearest
        >>> class Slowest(StudyExperiment):
        ...     def analyse(self, study):
        ...         return Result({"seconds": study.run().table["fit_seconds"].max()})
        >>> source = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=20, n_test=10)
        >>> list(Slowest().run(Study.of(source, {"nearest": Nearest()}, repeats=2)).metrics)
        ['seconds']
    """

    #: Whether it refuses data on which no test error can be measured.
    needs_test_rows: ClassVar[bool] = True
    #: Whether it reports the `measures` of single fits.
    takes_measures: ClassVar[bool] = True
    #: The labels that its cases may have beside `method`.
    axes: ClassVar[tuple[str, ...]] = ()

    def cases(self, settings: Settings) -> Sequence[Case]:
        """What the settings ask for: by default a case for each entry of any field `methods`."""
        return cases_of(settings, getattr(self, "methods", {}), self.takes_measures)

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        """Refuse the cases that do not suit this experiment, and spread them along its axis."""
        return cases

    @abstractmethod
    def analyse(self, study: Study) -> Result:
        """Run the planned study, and sum it up."""

    def check(self, settings: Settings) -> None:
        self._study(settings)

    def prepare(self, settings: Settings) -> Callable[[], Result]:
        if (type(self).check, type(self).run) != (StudyExperiment.check, StudyExperiment.run):
            return super().prepare(settings)  # A subclass's versions must be called.
        return partial(self._titled, self._study(settings))

    def run(self, settings: Settings | Study) -> Result:
        return self._titled(self._study(settings))

    def _titled(self, study: Study) -> Result:
        """The analysis, with the label `method` for titles, and `data` if the cases share it."""
        result, title = self.analyse(study), title_of(case.method for case in study.cases)
        data, *others = {data_in_words(case.synthetic) for case in study.cases}
        words = {"method": title, "data": "" if others else data}
        return replace(
            result, labels={key: text for key, text in words.items() if text} | result.labels
        )

    def _study(self, settings: Settings | Study) -> Study:
        """The cases, checked and planned."""
        given = settings.cases if isinstance(settings, Study) else self.cases(settings)
        for case in given:
            source = case.source
            is_untested = isinstance(source, File) and not (
                source.test_path or source.test_fraction
            )
            if self.needs_test_rows and is_untested:
                raise InputError(NO_TEST_ROWS)
            if case.measures and not self.takes_measures:
                raise InputError(f"{type(self).__name__} takes no measures of single fits.")
            if others := sorted(case.labels.keys() - {"method", *self.axes}):
                raise InputError(
                    f"{type(self).__name__} has no axis {others[0]}. Tell its cases apart by the "
                    "label method."
                )
        cases = self.plan(
            [replace(case, labels={"method": case.name, **case.labels}) for case in given]
        )
        if len({case.task.measures for case in cases}) > 1:
            raise InputError(
                "experiment.methods mixes task=regress with task=classify, whose errors differ in "
                "kind. Run them separately."
            )
        for case in cases:
            case.check()
        return Study(cases, needs_test_rows=self.needs_test_rows)


def experiment_of(settings: Settings) -> Experiment:
    def sources() -> list[Path]:
        return paths_in(settings.take("source"))

    def source() -> Path | None:
        if len(sources()) > 1:
            raise InputError(
                "This experiment takes one source. Only experiment=plot takes several."
            )
        return next(iter(sources()), None)

    return build(settings, "experiment", Experiment, source=source, sources=sources)
