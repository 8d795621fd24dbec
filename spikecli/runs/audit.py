"""Which of a sweep's results a summary may use: those that are whole, and of the same inputs."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from spikecli.runs.directory import METRICS, RunDirectory
from spikecli.runs.files import DamagedFileError, require_contained
from spikecli.runs.finished import FinishedJob
from spikecli.runs.record import CHANGED_MEANWHILE, file_hash

FINISHED, FAILED, UNFINISHED, OUTDATED, DAMAGED = (
    "ok",
    "failed",
    "unfinished",
    "outdated",
    "damaged",
)


class Fault(NamedTuple):
    """Why a job has no usable result, as the columns of summary.csv say it."""

    status: str
    error: str | None = None


class Audit:
    """A reading of a sweep's jobs, which changes no file.

    Args:
        sweep: the sweep's directory.
        names: its jobs.
        working_directory: the folder from which its relative paths are read today.

    Attributes:
        jobs: the usable results, by name.
        faults: every other job, by name.
        changed: each input that exists, and the jobs that read another version of it.
        gone: the inputs that no longer exist.
    """

    def __init__(self, sweep: Path, names: Iterable[str], working_directory: Path) -> None:
        self.jobs: dict[str, FinishedJob] = {}
        self.faults: dict[str, Fault] = {}
        self.changed: dict[Path, list[str]] = {}
        self.gone: list[Path] = []
        self._sweep = sweep
        for name in names:
            self._read(name)
        versions: dict[Path, dict[str, str]] = defaultdict(dict)
        for name, job in self.jobs.items():
            given = job.record["input_names"]
            for path, digest in job.record["input_files"].items():
                if digest is not None:
                    versions[working_directory / given.get(path, path)][name] = digest
        for path, digests in versions.items():
            self._compare(path, digests)

    def warnings(self) -> list[str]:
        """What the reader of a summary must know."""
        left_out = [fault for fault in self.faults.values() if fault.status in (OUTDATED, DAMAGED)]
        return [
            *dict.fromkeys(f"Left out as {status}: {error}" for status, error in left_out),
            *(
                f"{path} has changed since the jobs read it. resume runs them again."
                for path, names in self.changed.items()
                if self.jobs.keys() & names
            ),
        ]

    def _read(self, name: str) -> None:
        run = RunDirectory(self._sweep / name)
        try:
            require_contained(run.path)
            if run.is_finished:
                job = FinishedJob(run)
                job.require_whole()
                self.jobs[name] = job
            else:
                error = run.error()
                self.faults[name] = Fault(FAILED if error else UNFINISHED, error)
        except (DamagedFileError, OSError) as error:
            self.faults[name] = Fault(DAMAGED, str(error))

    def _compare(self, path: Path, digests: dict[str, str]) -> None:
        """Keep the jobs of one version of an input: today's, or else the last that was read."""
        now = file_hash(path)
        if now is None:
            self.gone.append(path)
        elif others := [name for name, digest in digests.items() if digest != now]:
            self.changed[path] = others
        known = [name for name, digest in digests.items() if digest != CHANGED_MEANWHILE]
        kept = now
        if known and now not in digests.values():
            kept = digests[max(known, key=self._finish_time)]
        for name, digest in digests.items():
            if digest != kept:
                self.jobs.pop(name, None)
                self.faults[name] = Fault(OUTDATED, f"{path} has changed since a job read it.")

    def _finish_time(self, name: str) -> int:
        return (self._sweep / name / METRICS).stat().st_mtime_ns
