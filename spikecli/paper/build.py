"""One entry's directory, made again only where it is missing or out of date."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from spikecli.config.groups import BUILT_IN, GROUPS
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.experiments.base import experiment_of
from spikecli.experiments.job import run_job, save_plots
from spikecli.paper.catalogue import Entry
from spikecli.runs import files, record
from spikecli.runs.directory import METRICS, RECORD, RunDirectory
from spikecli.runs.lock import locked

Status = Literal["made", "redrawn", "up to date", "failed"]

STAMP = "stamp.json"

_PACKAGE = Path(__file__).parents[1]
# These only start the work, draw it or report on it, so no table depends on them.
_AROUND_THE_NUMBERS = (
    "cli/*",
    "plots/*",
    "paper/catalogue.py",
    "paper/claims.py",
    "paper/expectations.py",
    "paper/findings/*",
    "paper/gallery.py",
    "paper/parallel.py",
    "paper/quantities.py",
    "paper/readings.py",
    "paper/reference.py",
    "paper/report.py",
    "paper/uncertainty.py",
)
_PART_GROUPS = set(GROUPS) - {"experiment", "figure", "preset", "launcher"}


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    run: RunDirectory
    status: Status
    error: str = ""

    @property
    def images(self) -> list[Path]:
        return sorted((self.run.path / "plots").glob("*.png"))


def make(entry: Entry, folder: Path, cores: int | None = None) -> Outcome:
    """Bring `folder/<name>` up to date with the entry's settings, the code and the libraries.

    Where only the plots are out of date, they are drawn again from the saved tables. A new run
    takes so many `cores`, or else all.
    """
    run, settings = RunDirectory(folder / entry.name), Settings.compose(*entry.overrides)
    numbers, drawing = code_digests()
    inputs = [settings.as_written(), numbers, record.versions()]
    wanted = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    stamp, plots = _stamp_of(run.path), run.path / "plots"
    if stamp.get("numbers") != wanted or not _has_numbers(run) or run.changed_inputs():
        _run_aside(settings, run.path, {"numbers": wanted}, cores)
        status: Status = "made"
    elif stamp.get("drawing") == drawing and _exist(run.path, stamp["plots"]):
        return Outcome(entry, run, "up to date")
    else:
        shutil.rmtree(plots, ignore_errors=True)
        save_plots(lambda: experiment_of(settings).figures(run.result()), plots)
        status = "redrawn"
    drawn = sorted(f"plots/{path.name}" for path in plots.glob("*"))
    if not drawn:
        return Outcome(entry, run, "failed", "The tables are complete, but no plot was drawn.")
    files.write_json(run.path / STAMP, {"numbers": wanted, "drawing": drawing, "plots": drawn})
    return Outcome(entry, run, status)


@cache
def code_digests(package: Path = _PACKAGE) -> tuple[str, str]:
    """Hashes of the code behind the numbers, and of the code that draws them."""
    sources = [*package.rglob("*.py"), package / "paper" / "figure1.csv"]
    numbers = [path for path in sources if not any(map(path.match, _AROUND_THE_NUMBERS))]
    # An entry's `experiment.methods` may name any option, which its own settings do not show.
    options = [path for path in BUILT_IN.glob("*/*.yaml") if path.parent.name in _PART_GROUPS]
    return _digest([*numbers, *options]), _digest(package.glob("plots/*.py"))


def _digest(paths: Iterable[Path]) -> str:
    hashes = sorted(map(str, record.file_hashes(paths).values()))
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


def _stamp_of(directory: Path) -> dict[str, Any]:
    if (directory / STAMP).exists():
        return files.read_json(directory / STAMP)
    if directory.exists() and any(directory.iterdir()):
        raise InputError(
            f"{directory} has no {STAMP}, so it is not this command's to replace. "
            "Move it, or choose another folder."
        )
    return {}


def _has_numbers(run: RunDirectory) -> bool:
    if not _exist(run.path, [METRICS, RECORD]):
        return False
    return _exist(run.path, [f"{name}.csv" for name in run.record()["tables"]])


def _exist(directory: Path, names: Iterable[str]) -> bool:
    return all((directory / name).exists() for name in names)


def _run_aside(
    settings: Settings, directory: Path, stamp: dict[str, str], cores: int | None
) -> None:
    """The earlier run stays until the new one is whole."""
    aside = directory.with_name(f".{directory.name}.unfinished")
    fresh, earlier = aside / "fresh", aside / "earlier"
    with locked(aside):
        try:
            for left_by_a_killed_run in (fresh, earlier):
                shutil.rmtree(left_by_a_killed_run, ignore_errors=True)
            run_job(settings, fresh, cores)
            files.write_json(fresh / STAMP, stamp)
            if directory.exists():
                directory.rename(earlier)
            fresh.rename(directory)
        finally:
            shutil.rmtree(aside, ignore_errors=True)
