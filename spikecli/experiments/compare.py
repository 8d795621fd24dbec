"""`experiment=compare`: several methods on the same draws, with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from spikecli.config.cases import Methods
from spikecli.core.result import Result, Summary
from spikecli.core.words import joined
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import require_different, require_number
from spikecli.runs.summaries import extremes, summary_of
from spikecli.study import Case, Records, Study, Trial
from spikecli.study.charts import chart_of
from spikecli.study.comparisons import comparison
from spikecli.study.pictures import Picture, Tested, picture_of
from spikecli.study.summary import by_method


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
        pictures: dict[str, Picture] = {}

        def look(trial: Trial, case: Case) -> None:
            require_number(trial, self.measure)
            data = trial.data
            is_series = data.train.times is not None
            if not data.draw.repeat and (is_series or chart_of(case.source, data)):
                tested = Tested(data.test, trial.predictions, {})
                pictures[case.name] = picture_of(case.source, data, trial.fit.model, tested)

        result = compared(study, study.run(look), self.measure)
        return _with_pictures(result, pictures) if len(pictures) == len(study.cases) else result

    def summarise(self, result: Result) -> Summary:
        return summarise_comparison(result)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.compare import draw_comparison

        return draw_comparison(result)


def compared(study: Study, records: Records, measure: str | None = None) -> Result:
    """The `comparison` of a study's methods, with the tables of its single fits."""
    summary = comparison(records.table, study.cases[0].task.measures, records.measured, measure)
    table = summary.tables["compare"]
    always = table.assign(interpolates=table["interpolating"] == table["repeats"])
    metrics = summary.metrics | by_method(always, ["interpolates"])
    return replace(summary, metrics=metrics, tables=summary.tables | records.tables)


def _with_pictures(result: Result, pictures: dict[str, Picture]) -> Result:
    """With each method's first fit in one table, if they can all be drawn on the same axes."""
    first = next(iter(pictures.values()))
    is_function = first.labels.get("view", "scatter") != "scatter"
    if not is_function or any(picture.labels != first.labels for picture in pictures.values()):
        return result
    tables = {
        name: pd.concat({label: p.tables[name] for label, p in pictures.items()}, names=["method"])
        .reset_index("method")
        .reset_index(drop=True)
        for name in first.tables
    }
    return replace(result, tables=result.tables | tables, labels=result.labels | first.labels)


def summarise_comparison(result: Result) -> Summary:
    """Each method with its verdict against the first, from their paired differences."""
    table, measure = result.tables["compare"], result.labels["measure"]
    first, *others = rows = table.to_dict("records")
    against = f"against {first['method']}"
    verdicts = [_verdict(row, first[measure]) for row in others]
    counts = [
        row["interpolating"] == row["repeats"]
        if row["interpolating"] in (0, row["repeats"])
        else f"{row['interpolating']} of {row['repeats']}"
        for row in rows
    ]
    table = table.assign(interpolates=counts)
    table[against] = pd.Series([None, *verdicts], dtype=object)
    sentence = extremes(table, measure, ["method"])
    if any(verdicts):
        groups = table.groupby(against, sort=False)["method"]
        said = ", and ".join(f"{verdict} for {joined(methods)}" for verdict, methods in groups)
        sentence += f" Against {first['method']} on the same draws, it is {said}."
    elif first["repeats"] == 1:
        sentence += " That is one draw: repeats=10 gives intervals."
    # A network may repeat every class long before its scores interpolate.
    names = ["interpolates", "train_error", measure, against, *result.measured]
    headlines = [measure, *result.measured, "interpolates"]
    return summary_of(sentence, table, names, ["method"], headlines)


def _verdict(row: dict[Any, Any], first: float) -> str | None:
    low, high = row["difference_low"], row["difference_high"]
    if not low <= high:
        return None
    if max(-low, high) <= abs(first) / 100:
        return "the same to 1%"
    return "higher" if low > 0 else "lower" if high < 0 else "not clearly different"
