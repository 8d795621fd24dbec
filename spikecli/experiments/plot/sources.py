"""Sweeps and runs as one long table: each job's settings, beside its values of one quantity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from spikecli.config.following import looks_like_rule
from spikecli.config.groups import GROUPS, described
from spikecli.core.checks import flattened
from spikecli.core.errors import InputError, warn
from spikecli.core.result import or_none
from spikecli.runs.directory import RunDirectory
from spikecli.runs.finished import (
    FIT_TABLES,
    FinishedJob,
    independent_values,
    key_columns,
    size_behind,
)
from spikecli.runs.sweep import SweepDirectory
from spikecli.study.summary import count_for, is_substitute

METRICS = "metrics"
# These only set other keys, or say how a job is run.
_NOT_OF_THE_RESULT = {"seed", "repeats", "plots", "resume", "threads", "device", *GROUPS}
_NOT_OF_THE_RESULT |= {"objective", "verbose"}


class Row(NamedTuple):
    """One value of the plotted quantity.

    Attributes:
        cells: all that is known of it, by column.
        keys: the columns that say what was run. Values that differ in one are not averaged.
        named_keys: those of them that were swept, or that the job's table runs over.
        value: None where the job has none.
        draws: how many draws it sums up, and `substitutes` how many of them are such.
    """

    cells: dict[str, Any]
    keys: frozenset[str]
    named_keys: frozenset[str]
    value: Any = None
    draws: int = 1
    substitutes: int = 0


@dataclass(frozen=True, eq=False)
class Entry:
    """A job of a source: its settings by dotted key, the swept keys, and any result."""

    source: str
    settings: dict[str, Any]
    swept: Sequence[str]
    job: FinishedJob | None

    def tables(self) -> Iterator[tuple[str, list[str]]]:
        """The name and the columns of each table of results, those of single fits first."""
        if self.job is None:
            return
        stored = self.job.record["tables"]
        for name in dict.fromkeys([*FIT_TABLES, METRICS, *stored]):
            if name == METRICS:
                yield name, self._renamed(list(self.job.metrics))
            elif name in stored and name not in ("predictions", "fit", "test_points"):
                columns = self.job.columns(name)
                if "repeat" in columns or "method" in columns:
                    yield name, [*columns, *self._renamed(columns)]

    def table_for(self, y: str, others: Sequence[str], chosen: str) -> str | None:
        """The first table with `y` that has most of the other columns, or the `chosen` one."""
        lacking = {}
        for name, columns in self.tables():
            if y in columns and chosen in ("auto", name):
                lacking[name] = len(set(others) - {*columns, *self.cells()})
                if not lacking[name]:
                    break
        return min(lacking, key=lacking.__getitem__, default=None)

    def cells(self) -> dict[str, Any]:
        """The settings. `source` names the directory, unless the job had a source of its own."""
        cells = self.settings | {"repeat": None, "substitute": None}
        if self.job is not None:
            digests = self.job.record["input_files"].values()
            cells["input_files"] = " ".join(str(digest)[:8] for digest in digests) or None
            cells["seed"] = self.job.seed
        return cells | {"source": self.settings.get("source") or self.source}

    def row(self, table_keys: Sequence[str] = ()) -> Row:
        """What all this job's rows share."""
        named = (set(self.swept) - {"seed", "repeats"}) | set(table_keys)
        keys = {*self.settings, "input_files"} - _NOT_OF_THE_RESULT
        if not self.settings.get("source"):
            keys.discard("source")
        return Row(self.cells(), frozenset(keys | named), frozenset(named))

    def column(self, name: str) -> str:
        """A result that has the name of a setting is `<name>_used`, as in summary.csv."""
        return f"{name}_used" if name in self.settings else name

    def result_name(self, column: str) -> str:
        name = column.removesuffix("_used")
        return name if name in self.settings else column

    def _renamed(self, names: list[str]) -> list[str]:
        return [self.column(name) for name in names if name != "substitutes"]


def entries_of(sources: Sequence[Path]) -> list[Entry]:
    """Every job that the sources list, finished or not."""
    entries = []
    for path, label in zip(sources, _labels(sources), strict=True):
        sweep = SweepDirectory(path)
        if not sweep.exists:
            job = FinishedJob(RunDirectory.finished(path))
            entries.append(Entry(label, _in_use(flattened(job.record["settings"])), (), job))
            continue
        manifest, audit = sweep.manifest(), sweep.audit()
        jobs = audit.jobs
        for message in audit.warnings():
            warn(message)
        entries += [
            Entry(label, _in_use(job["values"]), manifest["keys"], jobs.get(name))
            for name, job in manifest["jobs"].items()
        ]
    return entries


def rows_of(entries: Sequence[Entry], y: str, others: Sequence[str], chosen: str) -> list[Row]:
    """A row for each value of `y`, and one without a value for each job that has none."""
    tables = {entry: entry.table_for(y, others, chosen) for entry in entries}
    of_metrics = [entry for entry, table in tables.items() if table == METRICS]
    name = of_metrics[0].result_name(y) if of_metrics else y
    values = independent_values([entry.job for entry in of_metrics if entry.job], name)
    rows = []
    for entry, table in tables.items():
        if entry.job is not None and table not in (None, METRICS):
            rows += _table_rows(entry, entry.job, str(table), y, others)
        elif entry.job is not None and entry.job in values:
            metrics = {entry.column(key): item for key, item in entry.job.metrics.items()}
            for value, repeat, draws, substitutes in values[entry.job]:
                sizes = {size_behind(name)} & metrics.keys() - {name}
                shared = entry.row([*sizes, *(["repeats"] if repeat is None else [])])
                draw = {"repeat": repeat, "substitute": substitutes == draws}
                rows.append(
                    Row(shared.cells | metrics | draw, *shared[1:3], value, draws, substitutes)
                )
        else:
            rows.append(entry.row())
    return rows


def _table_rows(
    entry: Entry, job: FinishedJob, name: str, y: str, others: Sequence[str]
) -> list[Row]:
    table = job.table(name)
    # A dimension that follows n is a result. Its rule is what tells the jobs apart.
    keys = [key for key in key_columns(table) if not looks_like_rule(entry.settings.get(key))]
    is_by_draw = "repeat" in table
    draws = pd.Series(1 if is_by_draw else table.get("repeats", job.repeats), table.index)
    substitutes = _substitutes(job, name, table).clip(upper=draws)
    values = table[entry.result_name(y)]
    shared = entry.row(keys if is_by_draw or job.repeats == 1 else [*keys, "repeats"])
    names = {key if key in keys else entry.column(key): key for key in map(str, table.columns)}
    wanted = [name for name in dict.fromkeys([*keys, *others, "repeat"]) if name in names]
    columns = {name: table[names[name]].tolist() for name in wanted}
    columns["substitute"] = (substitutes == draws).tolist()
    columns.setdefault("repeat", [0 if job.repeats == 1 else None] * len(table))
    rows = []
    for index, numbers in enumerate(zip(values, draws, substitutes, strict=True)):
        found = {name: or_none(cells[index]) for name, cells in columns.items()}
        rows.append(Row(shared.cells | found, shared.keys, shared.named_keys, *numbers))
    return rows


def _substitutes(job: FinishedJob, name: str, table: pd.DataFrame) -> pd.Series:
    """How many substitutes stand behind each row."""
    if "substitutes" in table:
        return table["substitutes"]
    is_of_draws = "repeat" in table and name not in FIT_TABLES  # Such as a network's history.
    if "substitute" in table or "solver" in table or is_of_draws:
        return is_substitute(table).astype(int)
    if job.substitutes() and "repeat" in table:
        warn(
            f"{job.run.path} did not record which of its fits are substitutes, so all are marked. "
            "experiment=rerun records it."
        )
    methods = table["method"] if "method" in table else pd.Series("", table.index)
    return methods.map(lambda label: job.substitutes(count_for(f"{label}.", job.metrics)))


def _labels(sources: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart, wherever the command is given."""
    paths = [path.resolve() for path in sources]
    if len(set(paths)) < len(paths):
        raise InputError("source names one directory twice.")
    length = 1
    while len({path.parts[-length:] for path in paths}) < len(paths):
        length += 1
    return [Path(*path.parts[-length:]).as_posix() for path in paths]


def _in_use(settings: dict[str, Any]) -> dict[str, Any]:
    """Without n and d where the experiment runs over its own, which only its tables have."""
    lists = {"n": "experiment.sizes", "d": "experiment.dimensions"}
    settings = described(settings)
    unused = {key for key, axis in lists.items() if settings.get(axis) not in (None, [], "[]")}
    return {key: value for key, value in settings.items() if key not in unused}
