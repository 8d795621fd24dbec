"""`experiment=predict`: a saved model on the rows of a new file, or on new images."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from spikecli.config.build import build, class_of
from spikecli.config.data import task_of
from spikecli.config.overrides import key_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, NumericalError, SettingError, note, warn
from spikecli.core.result import Result, Scalar, Summary
from spikecli.core.seeds import Draw
from spikecli.core.words import as_shown, counted, in_words
from spikecli.data import Classification, Task
from spikecli.data.measured import Measured
from spikecli.data.tasks import Uncertainty
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.classes import class_tables
from spikecli.experiments.tables import prediction_table
from spikecli.runs.directory import RunDirectory
from spikecli.runs.summaries import by_prefix, summary_of
from spikecli.study.deviation import deviation_of

_OF_TRAINING = (
    "features",
    "latlon",
    "standardize",
    "test_path",
    "test_fraction",
    "n_train",
    "categories",
)
_MOST_SHOWN = 10
_NEEDS_ROWS = "experiment=predict needs dataset.path=<the file to predict for>."


@dataclass(frozen=True)
class PredictExperiment(Experiment):
    """Columns are found by the names they had in training. The target's may be absent."""

    source: Path | None = None

    def check(self, settings: Settings) -> None:
        RunDirectory.finished(self.source)
        settings.take("task")
        if settings.take("std"):
            settings.take("level")
        if self._rows_source(settings).n_test is not None:
            settings.take("seed")

    def run(self, settings: Settings) -> Result:
        run = RunDirectory.finished(self.source)
        model = run.model(settings.asked_device, settings.folders)
        task, source = model.units.task, self._rows_source(settings)
        _check_overrides(settings, task)
        if settings.std:
            model.require_deviation()
        rows = source.subset(source.read_for(model.units), "test", Draw(settings.read("seed")))
        start = time.perf_counter()
        parts = model.split(rows.inputs)
        seconds = time.perf_counter() - start
        if not parts.whole.isfinite().all():
            raise NumericalError("The model predicts NaN or infinity on these rows.")
        metrics: dict[str, Scalar] = {"rows": len(rows.inputs), task.measures.test: None}
        uncertainty: Uncertainty = {}
        if isinstance(task, Classification):
            uncertainty = {"probability": model.probabilities_of(parts.signal)}
            if not (model.calibration or model.model.gives_probabilities):
                note("This model is not calibrated, so its probabilities are its clipped scores.")
        if len(labelled := np.flatnonzero(rows.is_labelled)):
            test, predictions = task.sample(rows.take(labelled)), parts.whole[labelled]
            metrics |= task.named_errors(task.measures.test, predictions, test)
            metrics |= task.further_errors(predictions, test)
            if isinstance(task, Classification):
                metrics |= task.probability_errors(uncertainty["probability"][labelled], test)
        if settings.std:
            uncertainty, calibration = deviation_of(model, rows, parts, settings.level)
            metrics |= calibration
        tables = {"predictions": prediction_table(model.units, rows, parts, uncertainty)}
        if isinstance(task, Classification):
            tables |= class_tables(tables["predictions"], task)
        elif len(model.units.target_names) > 1:
            tables["targets"] = _target_table(model.units.target_names, metrics, task)
        labels = {"target": model.units.target_name, "measure": task.measures.test}
        labels["method"] = run.record()["labels"].get("method", "")
        metrics["substitute"] = run.has_substitute_model()
        if metrics["substitute"]:
            warn(f"The model in {run.path} is the pseudo-inverse, not the estimator asked for.")
        return Result(metrics | {"predict_seconds": seconds}, tables, labels)

    def summarise(self, result: Result) -> Summary:
        metrics, measure = result.metrics, result.labels.get("measure", "test_mse")
        sentence = f"Predicted {result.labels['target']} for {counted(metrics['rows'], 'row')}."
        marks = {"draws": 1, "substitutes": int(bool(metrics.get("substitute")))}
        if pd.isna(metrics.get(measure)):
            table = result.tables["predictions"]
            first = table.head(_MOST_SHOWN)
            sentence += f" These are the first {len(first)}." * (len(first) < len(table))
            several = result.tables.get("targets")
            ends = [""] if several is None else [f"_{name}" for name in several["target"]]
            roles = ["prediction", *["lower", "upper"] * bool(metrics.get("std_method"))]
            names = [role + end for end in ends for role in roles]
            first = first.filter(names).assign(row=range(1, len(first) + 1), **marks)
            return summary_of(sentence, first, names, ["row"], [measure])
        error = as_shown(metrics, measure)[0]
        sentence += f" On those with a label, the {in_words(measure)} is {error}."
        names = [measure, "test_r2", "log_loss", "coverage", "interval_width"]
        targets = by_prefix(metrics, measure, "target")
        rows = targets.assign(**marks) if len(targets) else metrics | marks
        return summary_of(sentence, rows, names, ["target"], [measure])

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.predict import draw_predictions

        return draw_predictions(result)

    def _rows_source(self, settings: Settings) -> Measured:
        """The model brings its own task, and new rows get no noise."""
        if rule := settings.rules.get("dataset.n_test"):
            raise SettingError(rule.key, rule.text, "a number: new rows have no n to follow")
        if not issubclass(class_of("dataset", settings.read("dataset")), Measured):
            raise InputError(_NEEDS_ROWS)
        if settings.read("dataset").get("path", "none needed") is None and settings.frame is None:
            raise InputError(_NEEDS_ROWS)
        return build(settings, "dataset", Measured)


def _check_overrides(settings: Settings, task: Task) -> None:
    for override in settings.overrides:
        if key_of(override).removeprefix("dataset.") in _OF_TRAINING:
            warn(f"{override} has no effect on this run: the model brings its own inputs.")
        if key_of(override) == "task" and type(task_of(settings)) is not type(task):
            raise InputError(f"The model was not fitted with {override}. Leave that out.")


def _target_table(names: Sequence[str], metrics: dict[str, Scalar], task: Task) -> pd.DataFrame:
    """A row for each of several targets, with its error if the file has the targets."""
    errors = [metrics.get(f"{name}.{task.measures.test}") for name in names]
    return pd.DataFrame({"target": names, task.measures.test: errors})
