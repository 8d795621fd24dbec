"""`experiment=compare`: several methods on the same draws, with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from spikecli.config.cases import Methods
from spikecli.core.result import Result
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import require_different, require_number
from spikecli.study import Case, Records, Study
from spikecli.study.comparisons import comparison


@dataclass(frozen=True)
class CompareExperiment(StudyExperiment):
    """`methods` maps a label to the overrides that make that method from the run's settings.

    The paired differences are those of `measure`: by default the excess error, or else the test's.
    """

    methods: Methods = field(default_factory=dict)
    measure: str | None = None

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        require_different(cases)
        return cases

    def analyse(self, study: Study) -> Result:
        records = study.run(columns=lambda trial, _: require_number(trial, self.measure))
        return compared(study, records, self.measure)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.compare import draw_comparison

        return draw_comparison(result)


def compared(study: Study, records: Records, measure: str | None = None) -> Result:
    """The `comparison` of a study's methods, with the tables of its single fits."""
    summary = comparison(records.table, study.cases[0].task.measures, records.measured, measure)
    return replace(summary, tables=summary.tables | records.tables)
