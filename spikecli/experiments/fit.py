"""`experiment=fit`: one method on one source of data."""

from dataclasses import dataclass

import pandas as pd

from spikecli.analysis.charts import MOST_TRAINING_POINTS, chart_of, curve_table, survey
from spikecli.config.parts import source_of
from spikecli.config.settings import Settings
from spikecli.core.model import Split
from spikecli.core.result import Result
from spikecli.data import Classification, Dataset, Regression, Source, Synthetic
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.classes import confusion_table, suspect_tables
from spikecli.experiments.tables import over_repeats, prediction_table, trial_tables
from spikecli.experiments.trials import run_trials
from spikecli.methods import Fit


@dataclass(frozen=True)
class FitExperiment(Experiment):
    """With repeats the metrics are means, and the model and predictions are the first repeat's."""

    def run(self, settings: Settings) -> Result:
        trials = run_trials(settings)
        data, fit, _, predictions = trials[0]
        task, labels = data.task, {"target": data.units.target_name}
        is_numbered = task != Regression() and data.test.origins is not None
        listed = prediction_table(data.units, data.test.rows, predictions, is_numbered)
        tables = {"predictions": listed}
        if picture := _picture(source_of(settings), data, fit, predictions):
            tables["fit"], labels = picture[0], labels | picture[1]
        if isinstance(task, Classification):
            tables |= confusion_table(listed, task) | suspect_tables(trials[0], task)
        tables |= trial_tables(trials)
        metrics = over_repeats([trial.metrics for trial in trials])
        if len(trials) == 1:
            del tables["repeats"]
        else:
            errors = [name for name in task.measures if metrics[name] is not None]
            metrics |= {
                f"{name}_median": float(tables["repeats"][name].median()) for name in errors
            }
        return Result(metrics, tables, labels, fit.model)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.fit import draw_fit

        return draw_fit(result)


def _picture(
    source: Source, data: Dataset, fit: Fit, predictions: Split
) -> tuple[pd.DataFrame, dict[str, str]] | None:
    """The table behind the plot of the fitted function and its labels, if there is such a plot."""
    task, chart = data.task, chart_of(source, data)
    if chart is not None and task.curves(data.train.y):
        truth = source.expected if isinstance(source, Synthetic) else None
        labels = {"view": chart.view, **dict(zip("uv", chart.axes, strict=False))}
        return survey(chart, fit.model, data, truth), labels
    if isinstance(task, Classification):
        return None
    shown = slice(MOST_TRAINING_POINTS)
    train, test = data.train.take(shown), data.test.take(shown)
    at_test = Split(predictions.signal[shown], predictions.spike[shown])
    pieces = {
        "train": curve_table(task, train.y, train.truth, fit.model.split(train.inputs)),
        "test": curve_table(task, test.y, test.truth, at_test),
    }
    table = pd.concat(pieces, names=["sample"]).reset_index("sample").reset_index(drop=True)
    return table, {"view": "scatter"}
