"""`experiment=fit`: one method on one source of data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from spikecli.core.errors import NumericalError
from spikecli.core.result import Result, Scalar, Summary
from spikecli.core.words import counted
from spikecli.data import Classification, Predictor, Regression
from spikecli.data.tasks import Uncertainty
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.classes import class_tables
from spikecli.experiments.requirements import only_case
from spikecli.experiments.summaries.fit import summarise_fit
from spikecli.experiments.suspects import suspect_outputs
from spikecli.experiments.tables import column_tables, prediction_table
from spikecli.kernels import Learned
from spikecli.methods import KernelMethod
from spikecli.solvers import KernelMachine
from spikecli.study import Calibration, Case, Study, Trial, assess
from spikecli.study.deviation import deviation_at_test, deviation_of
from spikecli.study.importances import importance_table
from spikecli.study.pictures import Tested, picture_of
from spikecli.study.scoring import fits_means, warn_unless_better
from spikecli.study.summary import medians, over_repeats


@dataclass(frozen=True)
class FitExperiment(StudyExperiment):
    """With repeats the metrics are means, and the model and predictions are the first repeat's."""

    needs_test_rows = False

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        return [replace(only_case(cases, "experiment=fit"), labels={})]

    def analyse(self, study: Study) -> Result:
        kept: list[Trial] = []
        records = study.run(lambda trial, _: None if kept else kept.append(trial))
        (first,), (case,) = kept, study.cases
        data, task = first.data, first.data.task
        level = next((each.level for each in case.measures if isinstance(each, Calibration)), None)
        model, suspects, facts = first.fit.model, None, dict[str, Scalar]()
        # Drawn numbers have no wrong labels to find, so they need not pay for leaving rows out.
        if level or not case.synthetic or isinstance(task, Classification):
            model, suspects, facts = assess(first.fit, data)
        tested = _predictions(first, model, level)
        listed = prediction_table(data.units, *tested, task == Regression())
        picture = picture_of(
            case.source, data, model, tested, level if tested.uncertainty else None
        )
        tables = {"predictions": listed} | column_tables(data.units) | picture.tables
        labels = {"target": data.units.target_name, "measured": "\n".join(records.measured)}
        # Another split of a file's groups may have a few more or fewer.
        about = "about " * (len(records.rows) > 1 and not case.synthetic)
        labels["test_rows"] = about + counted(len(data.test), "row")
        if not first.metrics["interpolates"] and fits_means(first.fit.fitted, data):
            labels["fits_means"] = "true"
        labels, pages = labels | picture.labels, dict[str, str]()
        if isinstance(task, Classification):
            tables |= class_tables(listed, task)
        if suspects:
            further, pages = suspect_outputs(suspects, data)
            tables |= further
        tables |= _importances(case, first) | first.fit.tables
        metrics = over_repeats(records.rows)
        metrics |= {name: value for name, value in facts.items() if name not in metrics}
        if case.synthetic and case.synthetic.noise_variance is not None:
            metrics["noise_variance"] = case.synthetic.noise_variance
        warn_unless_better(metrics, data)
        tables |= records.tables
        if len(records.rows) == 1:
            del tables["repeats"]
        else:
            metrics |= medians(records.table, [*task.measures, *records.measured])
        return Result(metrics, tables, labels, model, pages=pages)

    def summarise(self, result: Result) -> Summary:
        return summarise_fit(result)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.fit import draw_fit

        return draw_fit(result)


def _importances(case: Case, trial: Trial) -> dict[str, pd.DataFrame]:
    """Where the kernel has learned how much each column counts."""
    method, machine = case.method, getattr(trial.fit.model, "model", None)
    if not (isinstance(method, KernelMethod) and isinstance(machine, KernelMachine)):
        return {}
    if not (isinstance(method.smooth, Learned) or method.scales == "auto"):
        return {}
    return {"importances": importance_table(machine, trial.data)}


def _predictions(trial: Trial, model: Predictor, level: float | None) -> Tested:
    unlabelled, parts = trial.data.unlabelled, trial.predictions
    if unlabelled is not None:
        parts = model.split(unlabelled.inputs)
        if not parts.whole.isfinite().all():
            raise NumericalError("The fitted model predicts NaN or infinity.")
    uncertainty: Uncertainty = {}
    if isinstance(trial.data.task, Classification):
        uncertainty = {"probability": model.probabilities_of(parts.signal)}
    elif level and unlabelled is None:
        uncertainty = deviation_at_test(trial, level).columns
    elif level and unlabelled is not None:
        uncertainty = deviation_of(model, unlabelled, parts, level).columns
    return Tested(trial.data.test if unlabelled is None else unlabelled, parts, uncertainty)
