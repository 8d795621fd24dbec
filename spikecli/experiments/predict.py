"""`experiment=predict`: a saved model on the rows of a new file."""

import time
from dataclasses import dataclass
from pathlib import Path

from spikecli.analysis.risk import mean_square_error
from spikecli.config.groups import admit_saved_folders
from spikecli.config.overrides import key_of
from spikecli.config.parts import source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, NumericalError, warn
from spikecli.core.result import Result
from spikecli.data import File
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.tables import prediction_table
from spikecli.runs.directory import RunDirectory

_OF_TRAINING = ("features", "latlon", "standardize", "test_path", "test_fraction")


@dataclass(frozen=True)
class PredictExperiment(Experiment):
    """Columns are found by the names they had in training. The target's may be absent."""

    source: Path | None = None

    def check(self, settings: Settings) -> None:
        RunDirectory.finished(self.source)
        self._file(settings)

    def run(self, settings: Settings) -> Result:
        run = RunDirectory.finished(self.source)
        admit_saved_folders(run.record()["config_dirs"], settings.folders)
        model = run.model(settings.device)
        inputs, y, lines = self._file(settings).read_for(model.units)
        for override in settings.overrides:
            if key_of(override).removeprefix("dataset.") in _OF_TRAINING:
                warn(f"{override} has no effect on this run: the model brings its own inputs.")
        start = time.perf_counter()
        parts = model.split(inputs)
        seconds = time.perf_counter() - start
        if not parts.whole.isfinite().all():
            raise NumericalError("The model predicts NaN or infinity on these rows.")
        return Result(
            {
                "rows": len(inputs),
                "test_mse": mean_square_error(parts.whole, y),
                "predict_seconds": seconds,
            },
            {"predictions": prediction_table(model.units.input_names, inputs, y, parts, lines)},
            {"target": model.units.target_name},
        )

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.predict import draw_predictions

        return draw_predictions(result)

    def _file(self, settings: Settings) -> File:
        file = source_of(settings) if settings.peek("dataset.path") else None
        if not isinstance(file, File):
            raise InputError("experiment=predict needs dataset.path=<the file to predict for>.")
        return file
