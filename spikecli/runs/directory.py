"""One run's directory. metrics.json is written last, so it alone marks a finished run."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from spikecli.core.devices import CPU, Device, choose_device
from spikecli.core.errors import InputError
from spikecli.core.result import Result, Scalar
from spikecli.core.storage import FORMAT_VERSION, load_part, save_part
from spikecli.data import Predictor
from spikecli.methods.workloads import predicting_time
from spikecli.runs import files, migrate
from spikecli.runs.lock import LOCK, locked
from spikecli.runs.record import file_hashes
from spikecli.runs.typeset import as_latex
from spikecli.study.summary import is_substitute

METRICS, RECORD, MODEL, ERROR, MANIFEST = (
    "metrics.json",
    "run.json",
    "model.npz",
    "error.json",
    "sweep.json",
)
LATEX = "summary.tex"
_WRITTEN = ("*.csv", "*.json", "*.npz", "*.html", LATEX, "plots")
_LOG = "spikecli.log"
_RECORD_FIELDS = {
    "command": str,
    "working_directory": str,
    "settings": dict,
    "defaults": dict[str, dict[str, str]],
    "input_files": dict[str, str | None],
    "input_names": dict[str, str],
    "versions": dict[str, str],
    "device": str,
    "device_name": str,
    "partly_on_cpu": bool,
    "threads": int,
    "warnings": tuple[str, ...],
    "notes": tuple[str, ...],
    "text_columns": dict[str, tuple[str, ...]],
    "labels": dict[str, str],
}


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @classmethod
    def finished(cls, path: Path | None) -> Self:
        """The directory that `source` names, if it holds a finished run."""
        if path is None:
            raise InputError("This experiment needs source=<the directory of an earlier run>.")
        if (path / MANIFEST).exists():
            raise InputError(f"{path} is a sweep. Name one of its jobs, listed in summary.csv.")
        if not (path / METRICS).exists():
            reason = f"it has no {METRICS}" if path.is_dir() else "there is no such directory"
            raise InputError(f"{path} is not a finished run: {reason}.")
        return cls(path)

    def require_unused(self, advice: str = "") -> None:
        self._require_no_results(advice)
        is_failed_run = (self.path / _LOG).exists()
        at_risk = [path for pattern in _WRITTEN for path in self.path.glob(pattern)]
        if at_risk and not is_failed_run:
            raise InputError(
                f"{self.path} holds {at_risk[0].name}, and a run writes files of that kind. "
                "Choose a new or empty directory."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold a directory that has no results yet, cleared of what a killed run left in it."""
        with locked(self.path):
            self._require_no_results()
            if not self.is_writable:
                raise InputError(f"Cannot write to {self.path}: a file in it is read-only.")
            for path in self._leftovers():
                path.unlink(missing_ok=True)
            yield

    @property
    def is_writable(self) -> bool:
        """Whether a run may add files, and write to those that are not replaced as a whole."""
        paths = [self.path, self.path / LOCK, self.path / _LOG, self.path / ".hydra"]
        paths += self.path.glob(".hydra/*")
        return all(os.access(path, os.W_OK) for path in paths if path.exists())

    @property
    def is_finished(self) -> bool:
        return (self.path / METRICS).exists()

    def changed_inputs(self) -> list[str]:
        """The input files that are no longer what the run read."""
        then = self.record()["input_files"]
        return [path for path, digest in file_hashes(then).items() if digest != then[path]]

    def metrics(self) -> dict[str, Scalar]:
        marked = self.result().metrics if self._needs_tables() else self._stored_metrics()
        return migrate.metrics(marked)

    def record(self) -> dict[str, Any]:
        path = self.path / RECORD
        record = files.read_json(path, {"format_version": int, "tables": tuple[str, ...]})
        files.require_plain_names(map(str, record["tables"]), path)
        if migrate.is_old(record):
            with files.blamed_on(path):
                record = migrate.record(record, self.path)
        files.require_fields(record, _RECORD_FIELDS, path)
        return record

    def error(self) -> str | None:
        path = self.path / ERROR
        return files.read_json(path, {"error": str})["error"] if path.exists() else None

    def result(self) -> Result:
        """The metrics, tables and labels: all that plots are drawn from."""
        record = self.record()
        tables = {name: self._stored_table(name) for name in record["tables"]}
        stored = Result(self._stored_metrics(), tables, record["labels"])
        if not migrate.is_old(record):
            return stored
        with files.blamed_on(self.path):
            return migrate.with_substitutes(stored, record["warnings"])

    def table(self, name: str) -> pd.DataFrame:
        """One table, with its labels as text."""
        return self.result().tables[name] if self._needs_tables() else self._stored_table(name)

    def columns(self, name: str) -> list[str]:
        """A table's columns, without reading its rows."""
        return list(files.read_cells(self.path / f"{name}.csv", 0))

    def has_substitute_model(self) -> bool:
        """Whether the saved model, which is the first repeat's, is not the estimator asked for."""
        if not self.metrics().get("substitute"):
            return False
        has_repeats = "repeats" in self.record()["tables"]
        return not has_repeats or bool(is_substitute(self.table("repeats")).iloc[0])

    def model(self, device: Device = CPU, folders: Sequence[Path] = ()) -> Predictor:
        """The saved model, for "auto" on the device where it should predict quicker.

        Its classes may come from `folders`, which the user has given.
        """
        if not (self.path / MODEL).exists():
            raise InputError(f"{self.path} has no {MODEL}: only experiment=fit saves a model.")
        path = files.require_contained(self.path / MODEL)
        saved = load_part(path, Predictor, CPU, folders)
        chosen = choose_device(device, partial(predicting_time, saved.model))
        return saved if chosen == CPU else load_part(path, Predictor, chosen, folders)

    def write(self, result: Result, record: dict[str, Any]) -> None:
        """Write a finished run or, if that fails, take back what was written."""
        stamp = {"format_version": FORMAT_VERSION}
        text = {name: files.text_columns(table) for name, table in result.tables.items()}
        contents = {"tables": list(result.tables), "text_columns": text, "labels": result.labels}
        written: list[Path] = []

        def put(name: str, write: Callable[[Path, Any], None], content: object) -> None:
            write(self.path / name, content)
            written.append(self.path / name)

        self._require_no_results()  # Some cluster file systems keep each lock to its own node.
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / ERROR).unlink(missing_ok=True)
        try:
            put(RECORD, files.write_json, stamp | record | contents)  # It lists what follows.
            for name, table in result.tables.items():
                put(f"{name}.csv", files.write_table, table)
            for name, page in result.pages.items():
                put(name, files.write_text, page)
            if result.summary and not result.summary.table.empty:
                put(LATEX, files.write_text, as_latex(result.summary))
            if result.model is not None:
                put(MODEL, _write_model, result.model)
            put(METRICS, files.write_json, stamp | result.metrics)
        except BaseException:
            for path in reversed(written):
                path.unlink()
            raise

    def add_warnings(self, messages: list[str]) -> None:
        """Note in a finished run's record what happened after it was written."""
        if messages:
            record = self.record()
            record["warnings"] += messages
            with suppress(OSError):  # A disk that is full by now must not fail a finished run.
                files.write_json(self.path / RECORD, record)

    def write_error(self, message: str) -> None:
        """Note why the run failed, unless the disk is full or the directory is another run's."""
        with suppress(OSError, InputError), self.claimed():
            files.write_json(self.path / ERROR, {"error": message})

    def _stored_metrics(self) -> dict[str, Scalar]:
        metrics = files.read_json(self.path / METRICS, {"format_version": int})
        for name, value in metrics.items():
            is_text_count = name.endswith("substitutes") and isinstance(value, str)
            if is_text_count or isinstance(value, list | dict):
                raise files.DamagedFileError(self.path / METRICS, f"{name} cannot be {value!r}.")
        return metrics

    def _stored_table(self, name: str) -> pd.DataFrame:
        text = self.record()["text_columns"].get(name, ())
        return files.read_table(self.path / f"{name}.csv", text)

    def _needs_tables(self) -> bool:
        return migrate.may_hide_substitutes(self._stored_metrics(), self.record())

    def _require_no_results(self, advice: str = "") -> None:
        if self.is_finished or (self.path / MANIFEST).exists():
            raise InputError(
                f"{self.path} already holds results, and they are never overwritten. "
                f"Choose another directory{advice}."
            )

    def _leftovers(self) -> list[Path]:
        """The files of a run that was killed as it wrote, which would pass for the next one's."""
        names = []
        with suppress(files.DamagedFileError):
            names = [*(f"{name}.csv" for name in self.record()["tables"]), LATEX, MODEL, RECORD]
        return [*files.unfinished_files(self.path), *(self.path / name for name in names)]


def _write_model(path: Path, model: Predictor) -> None:
    with files.atomically(path) as temporary:
        save_part(model, temporary)
