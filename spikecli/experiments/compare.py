"""`experiment=compare`: several methods on the same draws, with intervals."""

from dataclasses import dataclass, field, replace

import pandas as pd

from spikecli.analysis.summaries import comparison
from spikecli.config.settings import Settings
from spikecli.core.result import Result
from spikecli.data.tasks import Measures, require_squarable
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.tables import trial_tables
from spikecli.experiments.trials import (
    check_deviation,
    check_trials,
    each_trial,
    measures_of,
    require_different,
    require_test_rows,
    variants,
    with_deviation,
)


@dataclass(frozen=True)
class CompareExperiment(Experiment):
    """`methods` maps a label to the overrides that make that method from the run's settings."""

    methods: dict[str, str | None] = field(default_factory=dict)

    def check(self, settings: Settings) -> None:
        varied = variants(settings, self.methods)
        for variant in varied.values():
            check_trials(variant)
            check_deviation(variant)
        measures_of(varied)
        require_different(varied)

    def run(self, settings: Settings) -> Result:
        varied = variants(settings, self.methods)
        each = {}
        for label, variant in varied.items():
            scores = []
            for trial in each_trial(variant):
                require_test_rows(trial.data, "A comparison")
                require_squarable(trial.data.train.y)
                scores.append(with_deviation(trial, variant)[0].scores)
            each[label] = trial_tables(scores)
        return compare(each, measures_of(varied))

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.compare import draw_comparison

        return draw_comparison(result)


def compare(each: dict[str, dict[str, pd.DataFrame]], measures: Measures) -> Result:
    """Each method's `trial_tables` joined, with a column `method`, and their `comparison`."""
    tables = {
        name: pd.concat(found, names=["method"]).reset_index("method").reset_index(drop=True)
        for name in ("repeats", "history")
        if (found := {label: own[name] for label, own in each.items() if name in own})
    }
    summary = comparison(tables["repeats"], measures)
    return replace(summary, tables=summary.tables | tables)
