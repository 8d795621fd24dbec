"""Cells become numbers, by one path for training rows, test files, DataFrames and arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
import torch

from spikecli.core.errors import InputError, note
from spikecli.core.progress import track
from spikecli.data import numerals
from spikecli.data.names import listed, option
from spikecli.data.sample import Answers, Rows
from spikecli.data.tables import dates, media, oddities
from spikecli.data.tables.cells import Cells, Codes, are_codes
from spikecli.data.tables.coding import Coding, Column
from spikecli.data.tables.kinds import FLAGS, missing_labels, spelling
from spikecli.data.tables.table import Table

Missing = Literal["refuse", "drop", "impute"]
Decimal = numerals.Mark | Literal["auto"]
Columns = Mapping[int, Column]
# From faulty columns to the ways of doing without them.
Remedies = Callable[[list[int]], list[str]]

_EXPECTED = {"flag": "true or false", "date": "a date", "time": "a time of day"}
_MOST_LISTED = 10


@dataclass(eq=False)
class Reader:
    """A table, the options for its cells, and every obstacle that was met in reading it.

    `find_codes` says whether values such as −999 are looked for.
    """

    table: Table
    decimal: Decimal = "auto"
    date_order: dates.Order = "auto"
    missing: Missing = "impute"
    codes: Codes = ()
    find_codes: bool = False
    obstacles: list[str] = field(default_factory=list)
    mark: numerals.Mark = "point"

    def find_mark(self, columns: Columns, known: Decimal = "auto") -> Decimal:
        """Settle the decimal mark: the user's, or the one that the cells show, or the `known` one.

        Returns:
            What a model should take for the mark of an ambiguous number in new rows.
        """
        table = self.table
        if self.decimal != "auto":
            self.mark = self.decimal
            return self.mark
        written = {at: table.cells[at] for at, column in columns.items() if column.is_numeric}
        written = {at: cells for at, cells in written.items() if cells.is_text}
        # Semicolons come from places where 1.234 is a whole number.
        signs = ",." if table.separator == "semicolon" or known == "comma" else ","
        if signs == "," and all(cells.plain("point") is not None for cells in written.values()):
            return known
        if shown := numerals.shown_mark([cells.numerals for cells in written.values()]):
            self.mark = shown
            return shown
        if known != "auto":
            self.mark = known
            return known
        for position, cells in written.items():
            # Prices have two decimals, so $1,200 is no ambiguous number.
            suspect = signs.replace(",", "," * (columns[position].unit not in ("$", "£", "₹", "¥")))
            if suspect and (found := numerals.are_ambiguous(cells.numerals, suspect)).any():
                row = int((found if cells.is_plain else found[cells.rows]).argmax())
                point, comma = (cells.numbers(mark)[row] for mark in ("point", "comma"))
                self.obstacles.append(
                    f"{table.place(row, position)}: {cells.cell(row)!r} is {point:.12g} with "
                    f"dataset.decimal=point and {comma:.12g} with dataset.decimal=comma."
                )
                break
        return known

    def order_of(self, position: int, known: dates.Order = "auto") -> dates.Order:
        """The user's order of dates, or else the `known` one, or the only one that fits."""
        if self.date_order != "auto" or known != "auto":
            return known if self.date_order == "auto" else self.date_order
        cells = self.table.cells[position]
        best = cells.dates.best_orders()
        order, first = next(iter(best.items()))
        differs = np.any([np.nan_to_num(days) != np.nan_to_num(first) for days in best.values()], 0)
        if differs.any():
            row = int(differs[cells.rows].argmax())
            readings = [
                f"{dates.as_date(days[cells.rows[row]])} with dataset.date_order={option}"
                for option, days in best.items()
                if np.isfinite(days[cells.rows[row]])
            ]
            self.obstacles.append(
                f"{self.table.place(row, position)}: the order of day and month is ambiguous. "
                f"{cells.cell(row)!r} is {' and '.join(readings)}. Choose one, or write dates as "
                "2019-01-31."
            )
        return order

    def values(self, position: int, column: Column) -> np.ndarray:
        """A column (m,) with NaN where a value is missing, and infinity where it cannot be read.

        A category holds the number of its level, or −1 for a new one. An embedded column holds a
        number that equal contents share.
        """
        cells = self.table.cells[position]
        if column.is_embedded:
            contents = track(list(self._contents(position, column)), f"Reading {column.name}")
            identities = (media.identity_of(content, column) for content in contents)
            return np.array([np.inf if isinstance(i, str) else i for i in identities])[cells.rows]
        cells = cells.written()
        if column.is_numeric:
            return self._numbers(cells, column)
        if column.kind in ("date", "time") and cells.is_temporal:
            return dates.days_of(cells.array)
        is_missing = cells.marks(self.codes)
        if column.kind == "category":
            levels = {spelling(level): number for number, level in enumerate(column.levels)}
            levels |= {level: number for number, level in enumerate(column.levels)}
            found = np.array(
                [levels.get(w, levels.get(spelling(w), -1)) for w in cells.words], float
            )
            is_missing = is_missing & (found < 0)
        elif column.kind == "flag":
            flags = FLAGS | {"0": 0.0, "1": 1.0}
            found = np.array([flags.get(word.lower(), np.nan) for word in cells.words])
        elif column.kind == "time":
            found = cells.dates.times()
        else:
            found = cells.dates.dates(self.order_of(position, column.date_order), column.first_year)
        return np.where(is_missing, np.nan, np.where(np.isnan(found), np.inf, found))[cells.rows]

    def labels(self, position: int, classes: Sequence[str] = ()) -> np.ndarray:
        """A column (m,) of class labels, with "" for a missing one. `classes` are never missing."""
        cells = self.table.cells[position]
        labels = np.array(cells.labels.to_pylist(), dtype=object)
        is_missing = missing_labels(cells, self.codes, keep_marks=self.missing == "refuse")
        return np.where(is_missing & ~np.isin(labels, classes), "", labels)[cells.rows]

    def rows(
        self,
        inputs: Columns,
        targets: Columns,
        identifiers: Sequence[int] = (),
        need_targets: bool = True,
        leave_out: Remedies | None = None,
    ) -> Rows:
        """The usable rows, with one value for each input. All obstacles are refused together.

        Args:
            inputs: the input columns by position.
            targets: likewise. A category is a column of class labels, with the known classes.
            identifiers: the positions of columns to carry along.
            need_targets: whether a row without its target is of no use.
            leave_out: what a message suggests for faulty columns.
        """
        table, columns = self.table, {**inputs, **targets}
        labels = [self.labels(at, c.levels) for at, c in targets.items() if c.kind == "category"]
        values = {at: self.values(at, c) for at, c in columns.items() if not labels or at in inputs}
        if labels:
            values |= dict.fromkeys(targets, np.where(labels[0] == "", np.nan, 0))
        for position in targets if self.find_codes else ():
            self._check_codes(values[position], position, inputs)
        # The mean of places is no estimate of a place.
        needed = [at for at, c in inputs.items() if self.missing != "impute" or c.kind == "angle"]
        needed += list(targets) * need_targets
        lacking = np.zeros(len(table), dtype=bool)
        if self.missing != "refuse" and (need_targets or self.missing == "drop"):
            for position in needed:
                lacking |= np.isnan(values[position])
        is_kept = ~lacking
        self._check_cells(columns, values, needed, is_kept, leave_out)
        self.require_no_obstacles()
        if not is_kept.any():
            raise InputError(f"{table.path} has no row with a value in every used column.")
        if lacking.any():
            names = [columns[at].name for at in needed if np.isnan(values[at]).any()]
            note(
                f"Left out {lacking.sum():,} of the {len(table):,} rows of {table.path}, for a "
                f"missing value in {listed(names)}: {table.lines(lacking)}."
            )
        kept = slice(None) if is_kept.all() else np.flatnonzero(is_kept)
        x = np.stack([values[position][kept] for position in inputs], axis=1)
        y: Answers | None = labels[0][kept] if labels else None
        if targets and not labels:
            y = torch.from_numpy(np.stack([values[at][kept] for at in targets], axis=1)).squeeze(1)
        gaps = np.isnan(x).sum(axis=0)
        if gaps.any():
            counts = [
                f"{n:,} in {c.name!r}" for c, n in zip(inputs.values(), gaps, strict=True) if n
            ]
            note(f"Missing values in {table.path} are filled in: {listed(counts, str)}.")
        cells = None
        if gaps.any() or not all(column.is_numeric for column in inputs.values()):
            shown = {
                c.name: (values[at] if c.is_numeric else table.cells[at].written().text)[kept]
                for at, c in inputs.items()
                if not c.is_embedded
            }
            cells = pd.DataFrame(shown, pd.RangeIndex(len(x)), copy=False)
        # A picture's path, or a text, is what a user knows its row by.
        identifiers = [*identifiers, *(at for at, column in inputs.items() if column.encoder)]
        carried = {table.names[at]: table.cells[at].text[kept] for at in identifiers}
        embedded = {
            c.name: pd.Series(self._contents(at, c)[table.cells[at].rows][kept], dtype=object)
            for at, c in inputs.items()
            if c.is_embedded
        }
        known_by, contents = (
            pd.DataFrame(each, copy=False) if each else None for each in (carried, embedded)
        )
        return Rows(torch.from_numpy(x), y, table.origins[kept], cells, known_by, contents=contents)

    def new_rows(
        self,
        coding: Coding,
        targets: Columns,
        need_targets: bool = False,
        leave_out: Remedies | None = None,
    ) -> Rows:
        """The rows with a model's inputs, which are found by name and read as its own were."""
        table = self.table
        found = [table.find(name, "an input of the model") for name in coding.names]
        table.require_distinct([*found, *targets])
        inputs = dict(zip(found, coding.columns, strict=True))
        self.codes = tuple(dict.fromkeys([*coding.missing_values, *self.codes]))
        self.find_mark({**inputs, **targets}, coding.decimal)
        carried = [at for name in coding.identifiers for at in table.matches(name)]
        carried += [at for at in table.columns if oddities.has_id_name(table.header[at])]
        identifiers = sorted(set(carried) - {*inputs, *targets})
        return self.rows(inputs, targets, identifiers, need_targets, leave_out)

    def _check_codes(self, target: np.ndarray, position: int, inputs: Columns) -> None:
        """A target's −999 may be a measurement or stand for none, and a wrong guess spoils all."""
        if codes := oddities.likely_codes(target, [c for at in inputs for c in inputs[at].codes]):
            rows = np.flatnonzero(np.isin(target, codes))
            self.obstacles.append(
                f"{self.table.place(rows[0], position)}: {target[rows[0]]:.12g} looks like a code "
                f"for a missing target ({len(rows):,} in all). If it is one, "
                f"{option('missing_values', [*self.codes, *codes])} leaves those rows out. If "
                f"not, {option('missing_values', [])} keeps it as a number."
            )

    def require_no_obstacles(self) -> None:
        if len(obstacles := list(dict.fromkeys([*self.table.obstacles, *self.obstacles]))) == 1:
            raise InputError(obstacles[0])
        if obstacles:
            each = "".join(f"\n- {obstacle}" for obstacle in obstacles)
            raise InputError(f"{self.table.path} cannot be used as it is:{each}")

    def _contents(self, position: int, column: Column) -> np.ndarray:
        return media.contents_of(self.table, position, column, self.codes)

    def _numbers(self, cells: Cells, column: Column) -> np.ndarray:
        numbers = cells.numbers(self.mark, column.unit, self.codes, self.table.separator is None)
        if codes := [*self.codes, *column.codes]:
            return np.where(are_codes(numbers, codes), np.nan, numbers)
        return numbers

    def _check_cells(
        self,
        columns: Columns,
        values: dict[int, np.ndarray],
        needed: list[int],
        rows: np.ndarray,
        leave_out: Remedies | None,
    ) -> None:
        """Name each column's first unusable cell among these rows (m,), and the ways around all."""
        table, faults, limits = self.table, {}, iter((90, 360))
        for position, column in columns.items():
            numbers = values[position]
            is_bad = ~np.isfinite(numbers) if position in needed else np.isinf(numbers)
            if column.kind == "angle":
                is_bad |= np.abs(numbers) > next(limits)
            if len(bad := np.flatnonzero(is_bad & rows)):
                faults[position] = bad
                others = f" ({len(bad):,} of its {len(table):,} cells are unusable)" * (
                    len(bad) > 1
                )
                fault = self._fault(position, column, bad[0], numbers[bad[0]])
                self.obstacles.append(f"{table.place(bad[0], position)}: {fault}{others}.")
        if not faults or table.skipped is None:
            return
        remedies, lines = [], np.unique(np.concatenate(list(faults.values())))
        if len(lines) <= min(_MOST_LISTED, len(table) - 1):
            remedies.append(f"leave out the rows with {table.skipped.adding(table.origins[lines])}")
        unread = {at: bad[np.isinf(values[at][bad])] for at, bad in faults.items()}
        words = {w for at, bad in unread.items() for w in table.cells[at].take(bad).words}
        if any(np.isnan(values[at][bad]).any() for at, bad in faults.items()):
            remedies.append("leave out rows with missing values with dataset.missing=drop")
        has_lists = any(table.cells[at].vectors is not None for at in faults)
        if 0 < len(words) <= _MOST_LISTED and len(lines) < len(table) and not has_lists:
            codes = option("missing_values", [*self.codes, *sorted(word[:60] for word in words)])
            remedies.append(f"declare missing values with {codes}")
        remedies += leave_out(list(faults)) if leave_out else []
        self.obstacles[-1] += f" {', or '.join(['Correct the file', *remedies])}."

    def _fault(self, position: int, column: Column, row: int, value: float) -> str:
        cells = self.table.cells[position].take(np.array([row]))
        text = cells.cell(0)[:60]
        if np.isnan(value):
            return f"{text!r} marks a missing value" if text else "the cell is empty"
        if column.is_embedded:
            content = self._contents(position, column)[self.table.cells[position].rows[row]]
            return str(media.identity_of(content, column))
        if np.isfinite(value):
            return (
                f"{value} is not a latitude from -90 to 90, or a longitude from -360 to 360. "
                "dataset.latlon names the latitude first"
            )
        if not column.is_numeric:
            order = self.order_of(position, column.date_order) if column.kind == "date" else "auto"
            hint = f" with dataset.date_order={order}" * (order != "auto")
            return f"{text!r} is not {_EXPECTED[column.kind]}{hint}"
        if (unit := cells.quantities.units[0]) not in ("", column.unit):
            expected = repr(column.unit) if column.unit else "none"
            return f"{text!r} has the unit {unit!r}, and the column has {expected}"
        if column.unit == "%" and numerals.is_number(text):
            return f"{text!r} lacks the column's percent sign. Write 15% or 0.15"
        if any(np.isfinite(cells.numbers(mark, unit)[0]) for mark in ("point", "comma")):
            return f"{text!r} does not have the decimal mark in use (dataset.decimal={self.mark})"
        return f"{text!r} is not a finite number"
