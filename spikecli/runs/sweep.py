"""A sweep's directory: its manifest of jobs, and the summary gathered from their files."""

from dataclasses import dataclass
from datetime import datetime
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from spikecli.analysis.substitutes import is_count
from spikecli.core.checks import whole_as_int
from spikecli.core.errors import warn
from spikecli.core.result import Result
from spikecli.core.storage import FORMAT_VERSION, require_known_format
from spikecli.data.tasks import MEASURES
from spikecli.runs import files
from spikecli.runs.aggregate import aggregate_row
from spikecli.runs.directory import MANIFEST, RunDirectory
from spikecli.runs.job import Job

FINISHED, FAILED, UNFINISHED = "ok", "failed", "unfinished"
# Among a sweep's metrics, the number of such jobs, if there are any.
WITH_SUBSTITUTES = "with substitutes"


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
        manifest = files.read_json(self.path / MANIFEST)
        require_known_format(manifest["format_version"], self.path / MANIFEST)
        return manifest

    def enrol(
        self,
        jobs: list[PlannedJob],
        swept: list[str],
        overrides: list[str],
        folders: list[Path],
        added_keys: list[str],
    ) -> None:
        """List the jobs before any starts, so that one that dies is still listed.

        Args:
            jobs: those of this call, and then those of earlier ones. The first of a name is kept.
            swept: the keys that this call gives several values.
            overrides: the command, for `resume`.
            folders: the user's config folders.
            added_keys: the additions to conf/ that are older than this sweep.
        """
        earlier_keys = self.manifest()["keys"] if self.exists else []
        listed: dict[str, dict[str, Any]] = {}
        for job in jobs:
            listed.setdefault(job.name, {"overrides": job.overrides, "values": job.values})
        typed = dict.fromkeys(key for job in listed.values() for key in job["overrides"])
        values = [job["values"] for job in listed.values()]
        varying = [key for key in typed if len({_identity(job.get(key)) for job in values}) > 1]
        self.path.mkdir(parents=True, exist_ok=True)
        manifest = {
            "format_version": FORMAT_VERSION,
            "overrides": overrides,
            "config_dirs": [str(folder) for folder in folders],
            "working_directory": str(Path.cwd()),
            "keys": list(dict.fromkeys([*swept, *earlier_keys, *varying])),
            "added_keys": added_keys,
            "jobs": listed,
        }
        files.write_json(self.path / MANIFEST, manifest)

    def set_aside_outdated(self) -> None:
        """Move away each result whose input file has changed, so that no summary mixes the two."""
        aside = self.path / "outdated" / datetime.now().strftime("%Y-%m-%d_%H-%M-%S.%f")
        changed = set()
        for name in self.manifest()["jobs"]:
            job = RunDirectory(self.path / name)
            inputs = job.changed_inputs() if job.is_finished else []
            changed |= set(inputs)
            if any(Path(path).exists() for path in inputs):
                aside.mkdir(parents=True, exist_ok=True)
                job.path.rename(aside / name)
        for path in sorted(changed):
            if Path(path).exists():
                warn(f"{path} has changed. The results that used it are moved to {aside}.")
            else:
                warn(f"{path} is gone. The jobs that used it keep their results.")

    def is_finished(self, name: str) -> bool:
        return RunDirectory(self.path / name).is_finished

    def finished_jobs(self) -> dict[str, Job]:
        names = filter(self.is_finished, self.manifest()["jobs"])
        return {name: Job(RunDirectory(self.path / name)) for name in names}

    def summarise(self) -> Result:
        """The tables `summary`, with a row for each job, and `aggregate`, for each setting."""
        manifest = self.manifest()
        keys = manifest["keys"]
        jobs = self.finished_jobs()
        rows = [
            self._row(name, job["values"], keys, jobs.get(name))
            for name, job in manifest["jobs"].items()
        ]
        summary = pd.DataFrame(rows, dtype=object)
        counts = {status: int((summary["status"] == status).sum()) for status in _STATUSES}
        finished = summary[summary["status"] == FINISHED]
        measures = _measures(finished, keys)
        tables = {"summary": summary}
        if measures:
            tables["aggregate"] = _aggregate(finished, jobs, keys, measures)
        if marked := sum(bool(job.metrics.get("substitute")) for job in jobs.values()):
            counts[WITH_SUBSTITUTES] = marked
        labels = {"keys": " ".join(keys), "measure": next(filterfalse(is_count, measures), "")}
        return Result({"jobs": len(summary), **counts}, tables, labels)

    def write(self, summary: Result) -> None:
        for name, table in summary.tables.items():
            files.write_table(self.path / f"{name}.csv", table)

    def _row(
        self, name: str, values: dict[str, Any], keys: list[str], job: Job | None
    ) -> dict[str, Any]:
        row = {key: _cell(values.get(key)) for key in keys}
        if job is None:
            error = RunDirectory(self.path / name).error()
            return row | {"status": FAILED if error else UNFINISHED, "error": error, "job": name}
        row |= {"status": FINISHED, "error": None, "job": name}
        row["warnings"] = " | ".join(job.record["warnings"]) or None
        metrics = dict(job.metrics)
        if "solver" in metrics:  # A fit of an earlier release has the flag only where it is set.
            metrics.setdefault("substitute", False)
        return row | {f"{key}_used" if key in row else key: item for key, item in metrics.items()}


_STATUSES = (FINISHED, FAILED, UNFINISHED)


def _cell(value: Any) -> Any:
    return _identity(value) if isinstance(value, list | dict) else value


def _identity(value: Any) -> str:
    """The same text for the same setting, however it was typed: 1e2 is 100, as in a job's name."""
    return repr(whole_as_int(value))


def _measures(finished: pd.DataFrame, keys: list[str]) -> list[str]:
    """The numeric metrics, with the one that best sums up a job first."""
    names = [str(name) for name in finished.columns]
    # An experiment with several methods has metrics such as spiky.excess_risk.
    ends = [end for own in MEASURES for end in reversed(own)]
    headlines = [name for end in ends for name in names if name.rpartition(".")[2] == end]
    return [
        name
        for name in dict.fromkeys([*headlines, *names])
        if name not in keys
        and {type(value) for value in finished[name].dropna()} in ({float}, {int}, {float, int})
    ]


def _aggregate(
    finished: pd.DataFrame, jobs: dict[str, Job], keys: list[str], measures: list[str]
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
