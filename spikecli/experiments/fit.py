"""`experiment=fit`: one method on one source of data."""

from dataclasses import dataclass

import pandas as pd
import torch

from spikecli.analysis.charts import MOST_TRAINING_POINTS, chart_of, survey
from spikecli.analysis.risk import ERRORS
from spikecli.config.parts import source_of
from spikecli.config.settings import Settings
from spikecli.core.model import Split
from spikecli.core.result import Result
from spikecli.data import Dataset, Source, Synthetic
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.tables import over_repeats, prediction_table, trial_tables
from spikecli.experiments.trials import run_trials
from spikecli.methods import Fit


@dataclass(frozen=True)
class FitExperiment(Experiment):
    """With repeats the metrics are means, and the model and predictions are the first repeat's."""

    def run(self, settings: Settings) -> Result:
        trials = run_trials(settings)
        data, fit, _, predictions = trials[0]
        picture, labels = _picture(source_of(settings), data, fit, predictions)
        listed = prediction_table(
            data.units.input_names, data.test.inputs, data.test.y, predictions
        )
        tables = {"predictions": listed, "fit": picture, **trial_tables(trials)}
        metrics = over_repeats([trial.metrics for trial in trials])
        if len(trials) == 1:
            del tables["repeats"]
        else:
            errors = [name for name in ERRORS if metrics[name] is not None]
            metrics |= {
                f"{name}_median": float(tables["repeats"][name].median()) for name in errors
            }
        return Result(metrics, tables, labels, fit.model)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.fit import draw_fit

        return draw_fit(result)


def _picture(
    source: Source, data: Dataset, fit: Fit, predictions: Split
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table behind the plot, and the plot's labels."""
    labels = {"target": data.units.target_name}
    if (chart := chart_of(source, data)) is not None:
        truth = source.truth if isinstance(source, Synthetic) else None
        labels |= {"view": chart.view, **dict(zip("uv", chart.axes, strict=False))}
        return survey(chart, fit.model, data, truth), labels
    shown = slice(MOST_TRAINING_POINTS)
    at_training = fit.model.split(data.train.inputs[shown])
    pieces = []
    for name, sample, parts in (
        ("train", data.train, at_training),
        ("test", data.test, predictions),
    ):
        columns = {
            "y": sample.y,
            "truth": sample.truth,
            "prediction": parts.whole,
            **parts._asdict(),
        }
        known = {key: v[shown].numpy() for key, v in columns.items() if isinstance(v, torch.Tensor)}
        pieces.append(pd.DataFrame({"sample": name, **known}))
    return pd.concat(pieces, ignore_index=True), labels | {"view": "scatter"}
