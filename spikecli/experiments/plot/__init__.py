"""`experiment=plot`: the user's own figure of any sweeps or runs, with the numbers behind it."""

import difflib
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from spikecli.analysis.intervals import mean_interval, median_interval
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.core.result import Result, Scalar, Summary
from spikecli.data.names import listed
from spikecli.data.tasks import MEASURES
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.plot.conditions import conditions_of, is_number
from spikecli.experiments.plot.points import point_tables
from spikecli.experiments.plot.sources import Entry, Row, entries_of, rows_of
from spikecli.runs.directory import RunDirectory
from spikecli.runs.summaries import extremes, summary_of
from spikecli.runs.sweep import SweepDirectory

# More values than this cannot be told apart on a page.
_MOST_LEVELS = {"row": 8, "col": 6, "hue": 24, "style": 6}
_INTERVALS = {"mean": mean_interval, "median": median_interval}


@dataclass(frozen=True)
class PlotExperiment(Experiment):
    """`y` against `x`, a curve for each `hue` and `style`, and a panel for each `row` and `col`.

    Each of these names a setting, a metric, or a column of the jobs' own `table`. A point is the
    `statistic` over seeds and repeats, with its 95% interval. `y` defaults to the main error.
    """

    sources: tuple[Path, ...] = ()
    x: str | None = None
    y: str | None = None
    hue: str | None = None
    style: str | None = None
    row: str | None = None
    col: str | None = None
    filter: str | None = None
    log_x: bool | Literal["auto"] = "auto"
    log_y: bool | Literal["auto"] = "auto"
    statistic: Literal["mean", "median"] = "mean"
    table: str = "auto"
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        conditions_of(self.filter)

    def check(self, settings: Settings) -> None:
        if not self.sources:
            raise InputError("experiment=plot needs source=<a sweep's or a run's directory>.")
        for path in self.sources:
            if "," in str(path) and not path.exists():
                raise InputError(f"{path} does not exist. For several, write 'source=[{path}]'.")
            if not SweepDirectory(path).exists:
                RunDirectory.finished(path)
        if not self.x:
            available = _available(entries_of(self.sources))
            raise InputError(f"experiment=plot needs experiment.x. {available}")

    def run(self, settings: Settings) -> Result:
        entries = entries_of(self.sources)
        if not any(entry.job for entry in entries):
            raise InputError("No job in source has finished, so there is nothing to plot.")
        roles = {role: name for role in (*_MOST_LEVELS, "x") if (name := getattr(self, role))}
        y, conditions = self._quantity(entries), conditions_of(self.filter)
        wanted = [*roles.values(), *(condition.column for condition in conditions)]
        rows = rows_of(entries, y, wanted, self.table)
        self._require_columns(entries, rows, roles, y)
        rows, missing = self._selected(rows, y)
        if self.statistic == "median" and any(row.draws > 1 for row in rows):
            warn(f"Each {y} already sums up its job's repeats, so a median is over jobs alone.")
        apart = [name for role, name in roles.items() if role != "x"]
        tables = point_tables(rows, roles["x"], apart, y, _INTERVALS[self.statistic])
        points = tables["plot"]
        for role, most in _MOST_LEVELS.items():
            if role in roles and (count := points[roles[role]].nunique()) > most:
                allowed = f"a column with at most {most} values, and this has {count}"
                raise SettingError(f"experiment.{role}", roles[role], allowed)
        if self.log_x is True and not all(is_number(x) and x >= 0 for x in points[roles["x"]]):
            allowed = f"auto or false, since not every {roles['x']} is a positive number or 0"
            raise SettingError("experiment.log_x", "true", allowed)
        if self.log_y is True and not (points[y] > 0).all():
            allowed = f"auto or false, since not every {y} is positive"
            raise SettingError("experiment.log_y", "true", allowed)
        metrics: dict[str, Scalar] = {
            "points": len(points),
            "total_draws": int(points["draws"].sum()),
            "missing": missing,
            "substitutes": int(points["substitutes"].sum()),
            "substitute": bool(points["substitutes"].any()),
            # So that a rerun is `reproduced` only if every number is.
            "checksum": hashlib.sha256(points.to_csv(lineterminator="\n").encode()).hexdigest()[
                :12
            ],
        }
        labels = roles | {"y": y}
        for key in ("statistic", "log_x", "log_y", "title", "xlabel", "ylabel"):
            if (value := getattr(self, key)) is not None:
                labels[key] = str(value).lower() if isinstance(value, bool) else value
        return Result(metrics, tables, labels)

    def summarise(self, result: Result) -> Summary:
        table, labels = result.tables["plot"], result.labels
        roles = (labels.get(role) for role in (*_MOST_LEVELS, "x"))
        keys, y = list(dict.fromkeys(filter(None, roles))), labels["y"]
        return summary_of(extremes(table, y, keys), table, [y], keys)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.points import draw_plot

        return {"plot": draw_plot(result)}

    def _quantity(self, entries: Sequence[Entry]) -> str:
        """The column of y. A setting's name stands for the value that the fits used."""
        names = {name for entry in entries for name, _ in entry.tables()}
        if self.table not in ("auto", *names):
            raise SettingError(
                "experiment.table", self.table, f"auto, or one of {listed(sorted(names))}"
            )
        if self.y is not None:
            return next(entry for entry in entries if entry.job).column(self.y)
        for measure in (name for errors in MEASURES for name in (errors.excess, errors.test)):
            if any(_is_known(row.value) for row in rows_of(entries, measure, [], self.table)):
                return measure
        raise InputError(f"experiment=plot needs experiment.y. {_available(entries)}")

    def _require_columns(
        self, entries: Sequence[Entry], rows: Sequence[Row], roles: dict[str, str], y: str
    ) -> None:
        if not any(entry.table_for(y, [], self.table) for entry in entries):
            where = "" if self.table == "auto" else f" of the table {self.table}"
            raise _unknown(f"experiment.y={self.y} is no result{where}.", str(self.y), entries)
        filtered = [("filter", condition.column) for condition in conditions_of(self.filter)]
        for role, name in (*roles.items(), *filtered):
            if name == y and role != "filter":
                raise InputError(f"{y} is both experiment.y and experiment.{role}.")
            if not any(name in row.cells for row in rows):
                is_elsewhere = name in _results(entries)
                cause = f"is in no table that has {y}" if is_elsewhere else "is not a column"
                raise _unknown(f"In experiment.{role}, {name} {cause}.", name, entries)

    def _selected(self, rows: list[Row], y: str) -> tuple[list[Row], int]:
        """The rows that pass the filter and have a value, and how many others pass it."""
        conditions = conditions_of(self.filter)
        for condition in conditions:
            column = condition.column
            condition.require_known_values(row.cells[column] for row in rows if column in row.cells)
        # A job without a result has no columns but its settings, and is judged by those.
        rows = [
            row
            for row in rows
            if all(
                condition.holds(row.cells.get(condition.column))
                for condition in conditions
                if row.value is not None or condition.column in row.cells
            )
        ]
        if not rows:
            raise InputError(f"Nothing meets all of experiment.filter={self.filter}.")
        if any(isinstance(row.value, str) for row in rows):
            raise SettingError("experiment.y", self.y, "a column of numbers, and this one is text")
        known = [row._replace(value=float(row.value)) for row in rows if _is_known(row.value)]
        if not known:
            raise InputError(f"{y} is empty in every job that is selected.")
        if y == "substitute":  # Their share is asked for, so none is left out.
            known = [row._replace(substitutes=0) for row in known]
        if missing := len(rows) - len(known):
            warn(
                f"{missing} of {len(rows)} values of {y} are missing, and are left out: their jobs "
                "failed, are unfinished, or left it empty."
            )
        return known, missing


def _is_known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _results(entries: Sequence[Entry]) -> list[str]:
    """The columns of all the jobs' tables, and their metrics."""
    names = (name for entry in entries for _, columns in entry.tables() for name in columns)
    return [name for name in dict.fromkeys(names) if name != "substitutes"]


def _available(entries: Sequence[Entry]) -> str:
    swept = list(dict.fromkeys(key for entry in entries for key in entry.swept))
    return (
        f"The swept keys are: {', '.join(swept) or 'none'}. Any other setting serves too, and so "
        f"does source. The results are: {', '.join(_results(entries))}."
    )


def _unknown(message: str, name: str, entries: Sequence[Entry]) -> InputError:
    known = {*_results(entries), *(key for entry in entries for key in entry.settings)} - {name}
    guesses = difflib.get_close_matches(name, sorted(known), n=1)
    guess = f" Did you mean {guesses[0]}?" if guesses else ""
    return InputError(f"{message}{guess} {_available(entries)}")
