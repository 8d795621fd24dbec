"""Chosen columns of a table become a model's inputs and answers, or a message names the cell."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import torch

from spikecli.core.errors import InputError, warn
from spikecli.core.hardware import CPU
from spikecli.core.memory import require_bytes
from spikecli.data import dates, numerals
from spikecli.data.coding import Column
from spikecli.data.labels import in_order
from spikecli.data.names import listed, option
from spikecli.data.sample import Rows
from spikecli.data.table import Table

Missing = Literal["refuse", "drop", "impute"]

FLAGS = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
_EXPECTED = {
    "number": "a finite number",
    "angle": "a finite number",
    "flag": "true or false",
    "date": "a date",
    "time": "a time of day",
}


@dataclass(frozen=True, eq=False)
class Reader:
    """A table, and the options for its cells.

    `leave_out` and `as_categories` give the override that does so with columns, if there is one.
    """

    table: Table
    decimal: numerals.Mark | Literal["auto"] = "auto"
    date_order: dates.Order = "auto"
    missing: Missing = "refuse"
    leave_out: Callable[[list[int]], list[str]] = lambda _: []
    as_categories: Callable[[int], list[str]] = lambda _: []

    def values(
        self, inputs: Mapping[int, Column], targets: Sequence[int], imputed: Collection[int]
    ) -> pd.DataFrame:
        """A float64 column for each input and numeric target, by position, indexed by line.

        A category holds the number of its level, or −1 for a new one. A missing value is NaN in the
        `imputed` columns. Elsewhere it is refused, or its row is left out, as `missing` says.
        """
        table = self.table
        columns = {**inputs, **{target: Column(table.names[target]) for target in targets}}
        array, is_missing = self._parse(columns)
        is_imputed = np.isin(list(columns), list(imputed))
        kept: np.ndarray | slice = slice(None)
        if self.missing != "refuse":
            kept = self._rows_without(np.asarray(is_missing[:, ~is_imputed].any(axis=1)))
        values = pd.DataFrame(array[kept], table.cells.index[kept], list(columns), copy=False)
        is_missing, is_bad = is_missing[kept], ~np.isfinite(values.to_numpy())
        is_bad &= ~(is_missing & is_imputed)
        if is_bad.any():
            raise InputError(self._explain(columns, targets, values, is_bad, is_missing))
        if counts := [
            f"{count:,} in {column.name!r}"
            for column, count in zip(columns.values(), is_missing.sum(axis=0), strict=True)
            if count
        ]:
            warn(
                f"Missing values in the {len(values):,} rows of {table.path} are imputed with the "
                f"training rows' mean: {listed(counts, str)}."
            )
        return values

    def rows(self, inputs: Mapping[int, Column], values: pd.DataFrame) -> Rows:
        """The inputs among `values`, with categories as one-hot columns, and without answers."""
        lines, numbers = values.index.rename("line"), values[list(inputs)].to_numpy()
        cells = None
        if np.isnan(numbers).any() or any(not column.is_numeric for column in inputs.values()):
            cells = pd.DataFrame(
                {
                    column.name: values[position]
                    if column.is_numeric
                    else self.table.labels(position).loc[lines].astype(object)
                    for position, column in inputs.items()
                }
            )
        if any(column.kind == "category" for column in inputs.values()):
            numbers = self._one_hot(list(inputs.values()), numbers)
        return Rows(torch.from_numpy(np.array(numbers, order="C")), None, lines, cells)

    def labelled_rows(self, column: int) -> np.ndarray:
        """Which rows (m,) have a class label in this column.

        NA or None may well be the name of a class, so they are missing only if rows may be dropped.
        """
        table, labels = self.table, self.table.labels(column)
        is_missing = table.is_missing(labels)
        where, words = f"the column {table.names[column]!r} of {table.path}", labels[is_missing]
        if not is_missing.any():
            return ~is_missing
        if self.missing != "refuse":
            if is_missing.all():
                raise InputError(f"No row has a label in {where}.")
            warn(
                f"Left out {len(words):,} of the {len(labels):,} rows for a missing label "
                f"({listed(in_order(words))}) in {where}: {table.lines(words.index)}."
            )
            return ~is_missing
        if len(absent := words[~table.is_word_for_missing(words)]):
            line = int(absent.index[0])
            remedies = ["Correct the file", *self._row_remedies(line, is_missing=True)]
            fault = _missing_fault(absent.iloc[0])
            raise InputError(f"{table.place(line, column)}: {fault}. {', or '.join(remedies)}.")
        warn(
            f"In {where}, {listed(in_order(words))} is read as a class. If it marks a missing "
            "label, dataset.missing=drop leaves those rows out."
        )
        return np.ones(len(labels), dtype=bool)

    def date_order_of(self, position: int, known: dates.Order) -> dates.Order:
        """The order that the user set, or else the `known` one, or the only one that fits."""
        if self.date_order != "auto" or known != "auto":
            return known if self.date_order == "auto" else self.date_order
        labels = self.table.words(position).drop_duplicates()
        best = dates.best_orders(labels)
        if len(best) > 1:
            first, second, *_ = best.values()
            row = int(np.argmax(np.nan_to_num(first) != np.nan_to_num(second)))
            readings = [
                f"{dates.as_date(days[row])} with dataset.date_order={order}"
                for order, days in best.items()
                if np.isfinite(days[row])
            ]
            raise InputError(
                f"{self.table.place(labels.index[row], position)}: the order of day and month is "
                f"ambiguous. {labels.iloc[row]!r} is {' and '.join(readings)}. Choose one, or "
                "write dates as 2019-01-31."
            )
        return next(iter(best))

    def _parse(self, columns: Mapping[int, Column]) -> tuple[np.ndarray, np.ndarray]:
        """The values (m, columns), with NaN where a cell is unusable, and which are missing."""
        table = self.table
        array = np.empty((len(table.cells), len(columns)))
        is_missing = np.empty(array.shape, dtype=bool)
        numeric = np.array([column.is_numeric for column in columns.values()])
        numbers = table.cells[np.array(list(columns))[numeric]]
        array[:, numeric], is_missing[:, numeric] = self._numbers(numbers)
        for index, (position, column) in enumerate(columns.items()):
            if not column.is_numeric:
                labels = table.words(position)
                is_missing[:, index] = table.is_missing(labels) & ~labels.isin(column.levels)
                array[:, index] = self._from_labels(position, column, labels)
        array[is_missing] = np.nan
        return array, is_missing

    def _numbers(self, cells: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        # True is 1 in a DataFrame, as in an array. In a file, a target of true/false is of classes.
        kinds = "fiub" if self.table.skipped is None else "fiu"
        is_stored = np.array([dtype.kind in kinds for dtype in cells.dtypes], dtype=bool)
        array, is_missing = np.empty(cells.shape), np.empty(cells.shape, dtype=bool)
        array[:, is_stored] = cells.loc[:, is_stored].to_numpy(np.float64, na_value=np.nan)
        is_missing[:, is_stored] = np.isnan(array[:, is_stored])
        if not is_stored.all():
            array[:, ~is_stored], is_missing[:, ~is_stored] = self._numerals(
                cells.loc[:, ~is_stored]
            )
        return array, is_missing | self.table.is_code(array)

    def _numerals(self, written: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        # All cells in one series: a pass for each column would make wide files slow.
        cells = pd.Series(written.to_numpy(object).ravel(), dtype=object)
        # A spreadsheet's column may mix text with numbers, which have no decimal mark.
        is_float = np.zeros(len(cells), dtype=bool)
        if self.table.separator is None:
            is_float = cells.map(lambda cell: isinstance(cell, float)).to_numpy(bool)
        text, decimal = _text(cells.mask(is_float)), self.decimal
        if decimal == "auto":
            # Semicolons come from places where 1.234 is a whole number.
            decimal, doubt = numerals.find_mark(text, self.table.separator != "semicolon")
            if doubt is not None:
                row, index = divmod(doubt, written.shape[1])
                where = self.table.place(written.index[row], int(written.columns[index]))
                cell = text.iloc[[doubt]]
                point, comma = numerals.parse(cell, "point")[0], numerals.parse(cell, "comma")[0]
                raise InputError(
                    f"{where}: {cell.iloc[0]!r} is {point:.12g} with dataset.decimal=point and "
                    f"{comma:.12g} with dataset.decimal=comma. Choose one."
                )
        numbers = numerals.parse(text, decimal)
        numbers[is_float] = cells[is_float].to_numpy(np.float64)
        is_missing = np.isnan(numbers)
        is_missing[is_missing] = self.table.is_missing(text[is_missing])
        return numbers.reshape(written.shape), is_missing.reshape(written.shape)

    def _from_labels(self, position: int, column: Column, labels: pd.Series) -> np.ndarray:
        cells = self.table.cells[position]
        if column.kind == "category":
            return pd.Index(column.levels, dtype=object).get_indexer(pd.Index(labels, dtype=object))
        if column.kind == "flag":
            numbers = labels.str.lower().map(FLAGS | {"0": 0.0, "1": 1.0})
            return numbers.to_numpy(np.float64, na_value=np.nan)
        if cells.dtype.kind == {"date": "M", "time": "m"}[column.kind]:
            return dates.days_of(cells)
        if column.kind == "time":
            return dates.parse_times(labels)
        return dates.parse_dates(labels, self.date_order_of(position, column.date_order))

    def _one_hot(self, columns: Sequence[Column], numbers: np.ndarray) -> np.ndarray:
        width = sum(len(column.input_names) for column in columns)
        what = f"Coding the categories of {self.table.path} as {width:,} inputs"
        require_bytes(40 * len(numbers) * width, CPU, what, "Leave out those with many levels.")
        return np.hstack(
            [
                np.where(np.isnan(own), np.nan, own == np.arange(len(column.levels)))
                if column.kind == "category"
                else own
                for column, own in zip(columns, numbers.T[:, :, None], strict=True)
            ]
        )

    def _rows_without(self, lacking: np.ndarray) -> np.ndarray:
        table = self.table
        if lacking.all():
            raise InputError(f"{table.path} has no row with a value in every used column.")
        if lacking.any():
            why = " of a target or a place, which are never imputed" * (self.missing == "impute")
            warn(
                f"Left out {lacking.sum():,} of the {len(lacking):,} rows of {table.path} for "
                f"missing values{why}: {table.lines(table.cells.index[lacking])}."
            )
        return ~lacking

    def _explain(
        self,
        columns: Mapping[int, Column],
        targets: Sequence[int],
        values: pd.DataFrame,
        is_bad: np.ndarray,
        is_missing: np.ndarray,
    ) -> str:
        """Name the first unusable cell, and the ways around it."""
        row, index = np.argwhere(is_bad)[0]
        line, position = int(values.index[row]), int(values.columns[index])
        text, column = _text(self.table.cells[position].loc[[line]]).iloc[0], columns[position]
        count, lacks = int(is_bad[:, index].sum()), bool(is_missing[row, index])
        is_one_bad_row = count == 1 and is_bad[row].all() and len(columns) > 1
        fault = _missing_fault(text) if lacks else f"{text[:60]!r} is not {_EXPECTED[column.kind]}"
        if column.kind == "date" and not lacks:
            order = self.date_order_of(position, column.date_order)
            fault += f" with dataset.date_order={order}" * (order != "auto")
        others = f" ({count:,} of the column's {len(values):,} cells are unusable)" * (count > 1)
        where = self.table.place(line, position)
        if self.table.skipped is None:
            return f"{where}: {fault}{others}."
        remedies = ["Correct the file"]
        is_numeral = column.is_numeric and not lacks and numerals.is_number(text)
        if is_numeral and np.isnan(values.iloc[row, index]):
            fault = f"{text!r} does not have the decimal mark in use"
            remedies.append("set dataset.decimal=point or dataset.decimal=comma")
        if count == len(values) and [position] == list(targets) and text:
            remedies.append("predict these labels as classes with task=classify")
        if count < len(values):
            remedies += self._row_remedies(line, lacks)
            if not (lacks or is_numeral or is_one_bad_row):
                codes = option("missing_values", [*self.table.missing_values, text[:60]])
                remedies.append(f"declare it a missing value with {codes}")
            if lacks and self.as_categories(position):  # An input in training, and no place.
                remedies.append("fill in missing inputs with dataset.missing=impute")
        if not is_one_bad_row:
            wholly_bad = values.columns.to_numpy()[is_bad.all(axis=0)].tolist()
            unusable = wholly_bad if position in wholly_bad else [position]
            plural = "s" * (len(unusable) > 1)
            remedies += [f"leave the column{plural} out with {o}" for o in self.leave_out(unusable)]
            if not (lacks or is_numeral):
                remedies += [
                    f"read it as categories with {o}" for o in self.as_categories(position)
                ]
        return f"{where}: {fault}{others}. {', or '.join(remedies)}."

    def _row_remedies(self, line: int, is_missing: bool) -> list[str]:
        assert self.table.skipped is not None
        dropping = "leave out all rows with missing values with dataset.missing=drop"
        return [f"leave the row out with {self.table.skipped.adding(line)}"] + [
            dropping
        ] * is_missing


def _missing_fault(text: str) -> str:
    return f"{text!r} marks a missing value" if text else "the cell is empty"


def _text(cells: pd.Series) -> pd.Series:
    text = cells.astype(object).map(str).where(cells.notna(), "")
    return text.astype("string[pyarrow]").str.strip()
