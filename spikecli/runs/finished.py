"""A finished job as a source of values: one for each draw where it has them, and else its own."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import pandas as pd

from spikecli.core.checks import flattened
from spikecli.core.words import split_metric
from spikecli.runs import files
from spikecli.runs.directory import MODEL, RECORD, RunDirectory
from spikecli.study.summary import count_for, is_substitute, of_one_kind

# The tables with a row for each fit. Others, such as history, have many rows for one.
FIT_TABLES = ("repeats", "scaling")


class Value(NamedTuple):
    """A metric on the draw `repeat` or, with None there, of all the job's `draws` together."""

    value: Any
    repeat: int | None
    draws: int
    substitutes: int


class FinishedJob:
    """A finished run's record, metrics and tables, each read once."""

    def __init__(self, run: RunDirectory) -> None:
        self.run, self.record = run, run.record()
        self.metrics = {key: item for key, item in run.metrics().items() if key != "format_version"}
        self.seed, self.repeats = self._setting("seed"), self._setting("repeats")
        self.table, self.columns = cache(run.table), cache(run.columns)

    def require_whole(self) -> None:
        """Refuse a job with an empty file, or without the table of fits that a summary reads.

        Its other tables and its model may have been deleted, to save space.
        """
        for name in [*(f"{table}.csv" for table in self.record["tables"]), MODEL]:
            if (path := self.run.path / name).exists() and not path.stat().st_size:
                raise files.DamagedFileError(path, "it is empty.")
        for name in set(FIT_TABLES) & set(self.record["tables"]):
            if self.table(name).empty:
                raise files.DamagedFileError(self.run.path / f"{name}.csv", "it has no rows.")

    def substitutes(self, count: str = "substitutes") -> int:
        """The metric `count`. A job without it has one fit, or did not record which are."""
        metrics: dict[str, Any] = self.metrics
        if metrics.get(count) is not None:
            return metrics[count]
        if of_methods := [metrics[name] for name in metrics if name.endswith(".substitutes")]:
            return sum(of_methods) if count == "substitutes" else 0
        return self.repeats * bool(metrics.get("substitute"))

    def value(self, name: str) -> Value:
        substitutes = self.substitutes(count_for(name, self.metrics))
        repeat = 0 if self.repeats == 1 else None
        return Value(self.metrics[name], repeat, self.repeats, min(substitutes, self.repeats))

    def values_by_draw(self, name: str) -> list[Value] | None:
        """Each repeat's value, if the metric is their mean, and not a median or a fitted rate."""
        if self.repeats == 1:
            return [self.value(name)]
        mean = self.metrics[name]
        for prefix, fits in self._last_fits:
            column = name.removeprefix(prefix)
            if name.startswith(prefix) and column in fits and fits[column].dtype.kind in "if":
                fits = fits.dropna(subset=column)
                again = of_one_kind(fits)[column].mean()
                if isinstance(mean, int | float) and math.isclose(again, mean, rel_tol=1e-9):
                    rows = zip(fits[column], fits["repeat"], is_substitute(fits), strict=True)
                    return [Value(value, repeat, 1, int(marked)) for value, repeat, marked in rows]
        return None

    @cached_property
    def _last_fits(self) -> list[tuple[str, pd.DataFrame]]:
        """The repeats that metrics sum up, each with the prefix of those metrics' names.

        Where a method is fitted at several sizes or flip rates, they are those at the last.
        """
        stored = [name for name in FIT_TABLES if name in self.record["tables"]]
        table = self.table(stored[0]) if stored else pd.DataFrame()
        return list(_last_of_each_method(table)) if "repeat" in table else []

    def _setting(self, key: str) -> int:
        settings = flattened(self.record["settings"])
        value = settings.get(key)
        for _ in settings:  # Follow `${key}`, and nothing else that an interpolation could do.
            if not (reference := re.fullmatch(r"\$\{\s*\.?([\w.]+)\s*\}", str(value))):
                break
            value = settings.get(reference[1])
        if str(value).startswith("power:"):  # It follows n, which may be each method's own.
            metrics: dict[str, Any] = self.metrics
            used = (number for name, number in metrics.items() if name.rpartition(".")[2] == key)
            value = max(used, default=1)
        if not isinstance(value, int | float):
            raise files.DamagedFileError(self.run.path / RECORD, f"its settings lack {key}.")
        return int(value)


def independent_values(jobs: Sequence[FinishedJob], name: str) -> Mapping[FinishedJob, list[Value]]:
    """A metric on each draw if all the jobs that have it allow that, or else in each job."""
    jobs = [job for job in jobs if job.metrics.get(name) is not None]
    by_draw = {job: job.values_by_draw(name) or [] for job in jobs}
    return by_draw if all(by_draw.values()) else {job: [job.value(name)] for job in jobs}


def key_columns(table: pd.DataFrame) -> list[str]:
    """The columns that say what was fitted or measured, such as `method` and `n`.

    They are those before `repeat`, and as many more as it takes to tell all rows apart.

    Example:
        >>> key_columns(pd.DataFrame({"method": "a", "repeat": 0, "rho": [1, 2], "risk": [7, 8]}))
        ['method', 'rho']
    """
    names = [str(name) for name in table.columns]
    end = names.index("repeat") + 1 if "repeat" in names else 1
    while end < len(names) and table.duplicated(names[:end]).any():
        end += 1
    return [name for name in names[:end] if name != "repeat"]


def _last_of_each_method(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    keys = key_columns(table)
    methods = list(table.groupby("method", sort=False)) if "method" in keys else [("", table)]
    for label, fits in methods:
        last = list(fits.groupby(keys, sort=False, dropna=False))[-1][1] if keys else fits
        if "method" in keys:
            yield f"{label!s}.", last
        if len(methods) == 1:
            yield "", last


def size_behind(metric: str) -> str:
    """The metric with the n that a scaling run's metric rests on, its last without substitutes."""
    return metric.removesuffix(split_metric(metric)[1]) + "fitted_to"
