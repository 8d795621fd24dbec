"""A sweep's directory: its manifest of jobs, and the summary gathered from their files."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from spikecli.core.checks import whole_as_int
from spikecli.core.errors import InputError, warn
from spikecli.core.result import Result
from spikecli.core.storage import FORMAT_VERSION
from spikecli.core.words import split_metric
from spikecli.data.tasks import MEASURES
from spikecli.runs import files, migrate
from spikecli.runs.aggregate import aggregate_row
from spikecli.runs.audit import DAMAGED, FAILED, FINISHED, OUTDATED, UNFINISHED, Audit
from spikecli.runs.directory import LATEX, MANIFEST, RunDirectory
from spikecli.runs.finished import FinishedJob
from spikecli.runs.lock import is_locked, locked
from spikecli.runs.sweep_summary import headlines_of, summarise_sweep
from spikecli.runs.typeset import as_latex
from spikecli.study.summary import is_count

# Among a sweep's metrics, the number of such jobs, if there are any.
WITH_SUBSTITUTES = "with substitutes"
_MANIFEST_FIELDS = {
    "format_version": int,
    "overrides": tuple[str, ...],
    "config_dirs": tuple[str, ...],
    "working_directory": str,
    "keys": tuple[str, ...],
    "jobs": dict[str, dict],
}
_JOB_FIELDS = {"overrides": dict[str, str], "values": dict}


class PlannedJob(NamedTuple):
    """A job's directory name, its own overrides by key, and all settings by dotted key."""

    name: str
    overrides: dict[str, str]
    values: dict[str, Any]


@dataclass(frozen=True)
class SweepDirectory:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / MANIFEST).exists()

    def manifest(self) -> dict[str, Any]:
        path = self.path / MANIFEST
        manifest = files.read_json(path, _MANIFEST_FIELDS)
        if not manifest["jobs"]:
            raise files.DamagedFileError(path, "it lists no jobs.")
        files.require_plain_names(manifest["jobs"], path)
        for job in manifest["jobs"].values():
            files.require_fields(job, _JOB_FIELDS, path)
        if migrate.is_old(manifest):
            with files.blamed_on(path):
                return migrate.manifest(
                    manifest,
                    lambda job: RunDirectory(files.require_contained(self.path / job)).record(),
                )
        files.require_fields(manifest, {"release": str, "kept": tuple[str, ...]}, path)
        return manifest

    def require_self_contained(self) -> None:
        """Refuse to write here while any link leads out: a log or a plot would go through it."""
        root = os.path.realpath(self.path)
        for path in filter(Path.is_symlink, self.path.rglob("*")):
            if not Path(os.path.realpath(path)).is_relative_to(root):
                raise InputError(f"{path} is a link that leads out of the sweep. Remove it.")

    @contextmanager
    def claimed(self, is_new: bool) -> Iterator[None]:
        """Hold the directory against other commands. Its jobs each hold their own."""
        with RunDirectory(self.path).claimed() if is_new else locked(self.path):
            yield

    def enrol(
        self,
        jobs: list[PlannedJob],
        swept: list[str],
        overrides: list[str],
        folders: list[Path],
        defaults: dict[str, Any],
    ) -> None:
        """List the jobs before any starts, so that one that dies is still listed.

        Args:
            jobs: those of this call, and then those of earlier ones. The first of a name is kept.
            swept: the keys that this call gives several values.
            overrides: the command, for `resume`.
            folders: the user's config folders.
            defaults: the `release` that composed these jobs, and the keys `kept` from earlier ones.
        """
        before = self.manifest() if self.exists else {"keys": [], "jobs": {}}
        listed: dict[str, dict[str, Any]] = {}
        for job in jobs:
            listed.setdefault(job.name, {"overrides": job.overrides, "values": job.values})
        for name, entry in before["jobs"].items():  # Another call may have ended since the plan.
            listed.setdefault(name, entry)
        typed = dict.fromkeys(key for job in listed.values() for key in job["overrides"])
        values = [job["values"] for job in listed.values()]
        varying = [key for key in typed if len({_identity(job.get(key)) for job in values}) > 1]
        self.path.mkdir(parents=True, exist_ok=True)
        manifest = {
            "format_version": FORMAT_VERSION,
            "overrides": overrides,
            "config_dirs": [str(folder) for folder in folders],
            "working_directory": str(Path.cwd()),
            "keys": list(dict.fromkeys([*swept, *before["keys"], *varying])),
            **defaults,
            "jobs": listed,
        }
        files.write_json(self.path / MANIFEST, manifest)

    def set_aside_unusable(self) -> None:
        """Move away outdated and damaged jobs, so that they can run again. No result is deleted."""
        audit, time = self.audit(), datetime.now().strftime("%Y-%m-%d_%H-%M-%S.%f")
        _remove_unfinished_files(self.path)
        unusable = {name: OUTDATED for names in audit.changed.values() for name in names}
        for path in audit.changed:
            aside = self.path / OUTDATED / time
            warn(f"{path} has changed. The results that used it are moved to {aside}.")
        for path in audit.gone:
            warn(f"{path} is gone. The jobs that used it keep their results.")
        for name, (status, error) in audit.faults.items():
            run = RunDirectory(self.path / name)
            if status in (FAILED, UNFINISHED) and (run.path.is_file() or not run.is_writable):
                status, error = DAMAGED, f"Cannot write to {run.path}."
            if status == DAMAGED:
                unusable[name] = DAMAGED
                warn(f"The job {name} is moved to {self.path / DAMAGED / time}. {error}")
        for name in [*audit.jobs, *audit.faults]:
            if is_locked(self.path / name):
                warn(f"The job {name} is still running, and is left alone.")
            elif name in unusable:
                self._move(name, unusable[name], time)
            else:
                _remove_unfinished_files(self.path / name)

    def is_waiting(self, name: str) -> bool:
        """Whether the job is neither finished, nor running for an earlier command."""
        return not (RunDirectory(self.path / name).is_finished or is_locked(self.path / name))

    def audit(self) -> Audit:
        manifest = self.manifest()
        return Audit(self.path, manifest["jobs"], Path(manifest["working_directory"]))

    def summarise(self, audit: Audit | None = None) -> Result:
        """The tables `summary`, with a row for each job, and `aggregate`, for each setting."""
        manifest, audit = self.manifest(), audit or self.audit()
        keys, jobs = manifest["keys"], audit.jobs
        for message in audit.warnings():
            warn(message)
        rows = [_row(name, job["values"], keys, audit) for name, job in manifest["jobs"].items()]
        summary = pd.DataFrame(rows, dtype=object)
        counts = dict.fromkeys([FINISHED, FAILED, UNFINISHED], 0) | Counter(summary["status"])
        finished = summary[summary["status"] == FINISHED]
        measures = _measures(finished, keys)
        tables = {"summary": summary}
        if measures:
            tables["aggregate"] = _aggregate(finished, jobs, keys, measures)
        if marked := sum(bool(job.metrics.get("substitute")) for job in jobs.values()):
            counts[WITH_SUBSTITUTES] = marked
        labels = {"keys": " ".join(keys), "measure": next(filterfalse(is_count, measures), "")}
        if len(methods := {job.record["labels"].get("method", "") for job in jobs.values()}) == 1:
            labels["method"] = methods.pop()
        headlines = headlines_of(jobs.values())
        # A metric that has a swept key's name is in the column `<key>_used`.
        headlines = [f"{name}_used" if name in keys else name for name in headlines]
        main = (name for end in headlines for name in measures if split_metric(name)[1] == end)
        labels["measure"] = next(main, labels["measure"])
        objective = next(iter(manifest["jobs"].values()))["values"].get("objective")
        if (first := objective[0] if isinstance(objective, list) else objective) in measures:
            labels |= {"measure": first, "sweeper": "optuna"}
        result = Result({"jobs": len(summary), **counts}, tables, labels)
        return replace(result, summary=summarise_sweep(result, headlines))

    def write(self, summary: Result) -> None:
        if "aggregate" not in summary.tables:  # Its jobs have all been set aside.
            (self.path / "aggregate.csv").unlink(missing_ok=True)
        for name, table in summary.tables.items():
            files.write_table(self.path / f"{name}.csv", table)
        if summary.summary:
            files.write_text(self.path / LATEX, as_latex(summary.summary))

    def _move(self, name: str, reason: str, time: str) -> None:
        (aside := self.path / reason / time).mkdir(parents=True, exist_ok=True)
        try:
            (self.path / name).rename(aside / name)
        except PermissionError:  # A read-only directory can change its name, but not its parent.
            renamed = (self.path / name).rename(self.path / f"{name}.{reason}.{time}")
            warn(f"The job {name} is read-only, so it is renamed {renamed} instead.")


def _remove_unfinished_files(directory: Path) -> None:
    with suppress(OSError):  # In a finished job that is read-only, they do no harm.
        for path in files.unfinished_files(directory):
            path.unlink()


def _row(name: str, values: dict[str, Any], keys: list[str], audit: Audit) -> dict[str, Any]:
    row = {key: _cell(values.get(key)) for key in keys}
    if name in audit.faults:
        return row | audit.faults[name]._asdict() | {"job": name}
    job = audit.jobs[name]
    row |= {"status": FINISHED, "error": None, "job": name}
    row["warnings"] = " | ".join(job.record["warnings"]) or None
    return row | {f"{key}_used" if key in row else key: item for key, item in job.metrics.items()}


def _cell(value: Any) -> Any:
    return _identity(value) if isinstance(value, list | dict) else value


def _identity(value: Any) -> str:
    """The same text for the same setting, however it was typed: 1e2 is 100, as in a job's name."""
    return repr(whole_as_int(value))


def _measures(finished: pd.DataFrame, keys: list[str]) -> list[str]:
    """The numeric metrics, with the one that best sums up a job first."""
    names = [str(name) for name in finished.columns]
    # An experiment with several methods has metrics such as spiky.excess_risk.
    ends = [end for of_task in MEASURES for end in reversed(of_task)]
    headlines = [name for end in ends for name in names if name.rpartition(".")[2] == end]
    return [
        name
        for name in dict.fromkeys([*headlines, *names])
        if name not in keys
        and {type(value) for value in finished[name].dropna()} in ({float}, {int}, {float, int})
    ]


def _aggregate(
    finished: pd.DataFrame, jobs: dict[str, FinishedJob], keys: list[str], measures: list[str]
) -> pd.DataFrame:
    settings = [key for key in keys if key != "seed"]
    renamed = {f"{key}_used": key for key in keys}
    metrics = {name: renamed.get(name, name) for name in measures}
    groups: dict[tuple[str, ...], list[dict]] = {}
    for row in finished.to_dict("records"):
        groups.setdefault(tuple(_identity(row[key]) for key in settings), []).append(row)
    table = pd.DataFrame(
        aggregate_row([jobs[row["job"]] for row in rows], metrics) for rows in groups.values()
    )
    for place, key in enumerate(settings):
        values = [rows[0][key] for rows in groups.values()]
        table.insert(place, key, pd.Series(values, dtype=object if None in values else None))
    return table
