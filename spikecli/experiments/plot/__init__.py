"""`experiment=plot`: the user's own figure of any sweeps or runs, with the numbers behind it."""

import difflib
import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd

from spikecli.analysis.intervals import mean_interval, median_interval
from spikecli.config.settings import Settings
from spikecli.core.checks import Rule, flattened
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.core.result import Result, Scalar, Summary
from spikecli.core.words import is_number
from spikecli.data.names import listed
from spikecli.data.tasks import MEASURES
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.plot.conditions import as_text, conditions_of
from spikecli.experiments.plot.points import point_tables
from spikecli.experiments.plot.sources import Entry, Row, entries_of, rows_of
from spikecli.runs.directory import RunDirectory
from spikecli.runs.summaries import extremes, summary_of
from spikecli.runs.sweep import SweepDirectory

# More values than this cannot be told apart on a page.
_MOST_LEVELS = {"row": 8, "col": 6, "hue": 24, "style": 6}
_INTERVALS = {"mean": mean_interval, "median": median_interval}
_TEXTS = ("title", "xlabel", "ylabel")
# With several y: the column that names them, and the one with their values.
QUANTITY, VALUE = "quantity", "estimate"

Inches = Annotated[float, Rule("from 1 to 30 inches", lambda value: 1 <= value <= 30)]


@dataclass(frozen=True)
class PlotExperiment(Experiment):
    """`y` against `x`, a curve for each `hue` and `style`, and a panel for each `row` and `col`.

    Each of these names a setting, a metric, or a column of the jobs' own `table`. A point is the
    `statistic` over seeds and repeats, with its 95% interval. `y` defaults to the main error.

    Several `y` are the values of one more column, `quantity`, which takes the first free one of
    hue, style, col and row unless it is given one. `size` is in inches, and an end of `xlim` or
    `ylim` may be None. `names` maps a column or a value to its words in the figure. Those, the
    `title`, `xlabel` and `ylabel` may have mathematics between dollar signs. No other text has.
    """

    sources: tuple[Path, ...] = ()
    x: str | None = None
    y: str | tuple[str, ...] | None = None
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
    names: dict[Any, Any] = field(default_factory=dict)
    size: tuple[Inches, ...] | None = None
    xlim: tuple[float | None, ...] | None = None
    ylim: tuple[float | None, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        conditions_of(self.filter)
        if self.y == ():
            raise SettingError("y", [], "a column, or a list of one column or more")
        if self.size is not None and len(self.size) != 2:
            raise SettingError("size", list(self.size), "[width,height], in inches")
        for key in ("xlim", "ylim"):
            ends = getattr(self, key)
            if ends is not None and (len(ends) != 2 or ends[0] == ends[1]):
                raise SettingError(key, list(ends), "two different ends, of which one may be null")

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
        names = {f"names.{name}": text for name, text in self._names().items()}
        for key, text in ({key: getattr(self, key) or "" for key in _TEXTS} | names).items():
            if "$" in text:
                from spikecli.plots.style import require_mathematics

                require_mathematics(f"experiment.{key}", text)

    def run(self, settings: Settings) -> Result:
        entries = entries_of(self.sources)
        if not any(entry.job for entry in entries):
            raise InputError("No job in source has finished, so there is nothing to plot.")
        roles = {role: name for role in (*_MOST_LEVELS, "x") if (name := getattr(self, role))}
        ys = self._quantities(entries)
        if len(ys) > 1 and QUANTITY not in roles.values():
            if not (free := [role for role in ("hue", "style", "col", "row") if role not in roles]):
                raise InputError("Several experiment.y need one of hue, style, col and row free.")
            roles = {free[0]: QUANTITY} | roles
        found = {y: self._points(entries, roles, y, is_alone=len(ys) == 1) for y in ys}
        (y, (tables, _)), missing = next(iter(found.items())), sum(m for _, m in found.values())
        if len(ys) > 1:
            tables = {
                name: _stacked({y: of[name] for y, (of, _) in found.items()}) for name in tables
            }
            y = VALUE
        points = tables["plot"]
        self._require_drawable(points, roles, y)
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
        labels = roles | {"y": y, "statistic": self.statistic}
        labels |= {key: as_text(getattr(self, key)) for key in ("log_x", "log_y")}
        layout = {key: getattr(self, key) for key in (*_TEXTS, "size", "xlim", "ylim")}
        layout = {key: value for key, value in layout.items() if value is not None}
        labels["typed"] = json.dumps(layout | {"names": self._names()})
        return Result(metrics, tables, labels)

    def summarise(self, result: Result) -> Summary:
        table, labels = result.tables["plot"], result.labels
        roles = (labels.get(role) for role in (*_MOST_LEVELS, "x"))
        keys, y = list(dict.fromkeys(filter(None, roles))), labels["y"]
        if y != VALUE or QUANTITY not in keys:
            return summary_of(extremes(table, y, keys), table, [y], keys)
        # The quantities stand side by side, unless their rows differ in their substitutes.
        others, names = [key for key in keys if key != QUANTITY], list(table[QUANTITY].unique())
        parts = [_renamed(table[table[QUANTITY] == name], VALUE, name) for name in names]
        sentence = " ".join(map(extremes, parts, names, [others] * len(names)))
        if table["substitutes"].any() or table.groupby(others)["draws"].nunique().max() > 1:
            return summary_of(sentence, table, [y], keys)
        wide = pd.concat(parts).groupby(others, sort=False).first().reset_index()
        return summary_of(sentence, wide, names, others)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.points import draw_plot

        return {"plot": draw_plot(result)}

    def _names(self) -> dict[str, str]:
        return {str(name): str(text) for name, text in flattened(self.names).items()}

    def _points(
        self, entries: Sequence[Entry], roles: dict[str, str], y: str, is_alone: bool
    ) -> tuple[dict[str, pd.DataFrame], int]:
        """The `point_tables` of one quantity, and the count of its missing values."""
        wanted = [*roles.values(), *(condition.column for condition in conditions_of(self.filter))]
        rows = rows_of(entries, y, wanted, self.table)
        if not is_alone:
            rows = [row._replace(cells=row.cells | {QUANTITY: y}) for row in rows]
        self._require_columns(entries, rows, roles, y)
        rows, missing = self._selected(rows, y)
        if self.statistic == "median" and any(row.draws > 1 for row in rows):
            warn(f"Each {y} already sums up its job's repeats, so a median is over jobs alone.")
        apart = [name for role, name in roles.items() if role != "x"]
        return point_tables(rows, roles["x"], apart, y, _INTERVALS[self.statistic]), missing

    def _require_drawable(self, points: pd.DataFrame, roles: dict[str, str], y: str) -> None:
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
        if self.xlim and not all(map(is_number, points[roles["x"]])):
            raise SettingError("experiment.xlim", list(self.xlim), f"null: {roles['x']} has names")
        for axis, log, ends in (("x", self.log_x, self.xlim), ("y", self.log_y, self.ylim)):
            if log is True and any(end is not None and end <= 0 for end in ends or ()):
                allowed = f"positive, with experiment.log_{axis}=true"
                raise SettingError(f"experiment.{axis}lim", list(ends or ()), allowed)
        known = {y, *roles.values(), *(as_text(v) for name in roles.values() for v in points[name])}
        if unknown := sorted(self._names().keys() - known):
            raise InputError(
                f"experiment.names has {unknown[0]}, which is no column or value of this figure. "
                f"Those are {listed(sorted(known))}."
            )

    def _quantities(self, entries: Sequence[Entry]) -> list[str]:
        """The columns of y. A setting's name stands for the value that the fits used."""
        names = {name for entry in entries for name, _ in entry.tables()}
        if self.table not in ("auto", *names):
            raise SettingError(
                "experiment.table", self.table, f"auto, or one of {listed(sorted(names))}"
            )
        if self.y is not None:
            column = next(entry for entry in entries if entry.job).column
            return list(dict.fromkeys(map(column, [self.y] if isinstance(self.y, str) else self.y)))
        for measure in (name for errors in MEASURES for name in (errors.excess, errors.test)):
            if any(_is_known(row.value) for row in rows_of(entries, measure, [], self.table)):
                return [measure]
        raise InputError(f"experiment=plot needs experiment.y. {_available(entries)}")

    def _require_columns(
        self, entries: Sequence[Entry], rows: Sequence[Row], roles: dict[str, str], y: str
    ) -> None:
        if not any(entry.table_for(y, [], self.table) for entry in entries):
            where = "" if self.table == "auto" else f" of the table {self.table}"
            raise _unknown(f"experiment.y={y} is no result{where}.", y, entries)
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
            raise SettingError("experiment.y", y, "a column of numbers, and this one is text")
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


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables of several quantities as one, in which each has the name `estimate`."""
    return pd.concat((_renamed(table, y, VALUE) for y, table in tables.items()), ignore_index=True)


def _renamed(table: pd.DataFrame, old: str, new: str) -> pd.DataFrame:
    return table.rename(columns={old + end: new + end for end in ("", "_low", "_high")})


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
