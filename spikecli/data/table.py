"""The cells of a file, and the checks that turn chosen columns into numbers or labels."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from spikecli.core.errors import InputError, warn
from spikecli.data import numerals
from spikecli.data.labels import as_labels, in_order
from spikecli.data.names import listed, loose, option

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average)\b.*", re.IGNORECASE)

# Gives the override that does without some columns, or None if they are needed.
LeaveOut = Callable[[list[int]], str | None]


@dataclass(frozen=True)
class Skipped:
    """The lines to leave out of one file, and the key that lists them."""

    key: str
    lines: tuple[int, ...]

    def require_within(self, path: Path, count: int) -> None:
        if max(self.lines, default=0) > count:
            raise InputError(
                f"dataset.{self.key} has {max(self.lines)}, but {path} ends at {count}."
            )

    def adding(self, line: int) -> str:
        """The override that leaves out this line too."""
        return option(self.key, sorted({*self.lines, line}))


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` has the columns 0, 1, … of `header`, and the rows' line numbers as its index.

    A text file has `separator`, and `layout` says how it was read, for messages.
    """

    path: Path
    header: list[str]
    cells: pd.DataFrame
    skipped: Skipped
    separator: str | None = None
    layout: str = ""

    @cached_property
    def names(self) -> list[str]:
        """The header, with column<position> where it is empty."""
        return [name or f"column{index + 1}" for index, name in enumerate(self.header)]

    @property
    def columns(self) -> list[int]:
        """Every column that has a name or any content."""
        return [i for i, name in enumerate(self.header) if name or (self.cells[i] != "").any()]

    def overview(self) -> str:
        """The sentences that tell a user which columns there are."""
        return f"Its columns are {listed([self.names[i] for i in self.columns])}.{self.layout}"

    def place(self, line: int) -> str:
        return f"{self.path}, {'line' if self.separator else 'row'} {line}"

    def matches(self, name: str) -> list[int]:
        """The columns of exactly this name or, failing that, of loosely this name."""
        alike = self._by_loose_name[loose(name)]
        return [column for column in alike if self.names[column] == name] or alike

    def require(self, name: str, role: str) -> list[int]:
        """The columns that match a name, of which there must be one at least."""
        if found := self.matches(name):
            return found
        close = difflib.get_close_matches(name, self.names, n=1)
        guess = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"{self.path} has no column {name!r} ({role}).{guess} {self.overview()}")

    def find(self, name: str, role: str) -> int:
        """The one column of this name. `role` says who asks for it."""
        found = self.require(name, role)
        if len(found) > 1:
            raise InputError(
                f"In {self.path}, columns {listed([index + 1 for index in found])} all have the "
                f"name {name!r} ({role}). Give them different names in the file."
            )
        return found[0]

    def is_empty(self, column: int) -> bool:
        return bool(_is_missing(self.cells[column]).all())

    def numbers(
        self,
        columns: Sequence[int],
        decimal: numerals.Mark | Literal["auto"],
        drop_missing: bool,
        leave_out: LeaveOut,
        target: int | None = None,
    ) -> pd.DataFrame:
        """These columns as finite float64, indexed by line. `target` could be read as classes."""
        chosen = self.cells[list(columns)]
        is_number = np.array([dtype.kind in "fiu" for dtype in chosen.dtypes])
        array = np.empty(chosen.shape)
        array[:, is_number] = chosen.loc[:, is_number].to_numpy(np.float64, na_value=np.nan)
        if not is_number.all():
            array[:, ~is_number] = self._parse(chosen.loc[:, ~is_number], decimal)
        values = pd.DataFrame(array, chosen.index, chosen.columns)
        bad = ~np.isfinite(values.to_numpy())
        if drop_missing and bad.any():
            keep = self._complete_rows(columns)
            values, bad = values[keep], bad[keep]
        if bad.any():
            raise InputError(self._explain(values, bad, leave_out, target))
        return values

    def labelled(self, column: int, drop_missing: bool) -> "Table":
        """This table without the rows that lack a label in this column.

        NA or None may well be the name of a class, so they are missing only with `drop_missing`.
        """
        labels, is_missing = self.labels(column), _is_missing(self.cells[column])
        where = f"the column {self.names[column]!r} of {self.path}"
        words = listed(in_order(labels[is_missing]))
        if not is_missing.any():
            return self
        if drop_missing:
            if is_missing.all():
                raise InputError(f"No row has a label in {where}.")
            warn(
                f"Left out {is_missing.sum():,} of the {len(labels):,} rows for a missing label "
                f"({words}) in {where}: {'line' if self.separator else 'row'} "
                f"{listed(self.cells.index[is_missing].tolist())}."
            )
            return replace(self, cells=self.cells[~is_missing])
        if (labels == "").any():
            line = int(labels.index[labels == ""][0])
            raise InputError(
                f"{self.place(line)}, column {self.names[column]!r}: the cell is empty. Correct "
                f"the file, or leave the row out with {self.skipped.adding(line)}, or leave out "
                "all rows with missing values with dataset.missing=drop."
            )
        warn(
            f"In {where}, {words} is read as a class. If it marks a missing label, "
            "dataset.missing=drop leaves those rows out."
        )
        return self

    def labels(self, column: int) -> pd.Series:
        """This column as text, indexed by line."""
        return pd.Series(as_labels(self.cells[column]), self.cells.index, dtype=object)

    def refuse_totals(self, values: pd.DataFrame) -> None:
        """Refuse a last row that is labelled as a total, or that is the sum of the others."""
        line, array = int(values.index[-1]), values.to_numpy()
        labels = [
            cell
            for column, cell in enumerate(self.cells.loc[[line]].to_numpy()[0])
            if _TOTAL.fullmatch(str(cell)) and (self.cells[column] == cell).sum() == 1
        ]
        with np.errstate(over="ignore", invalid="ignore"):
            adds_up = np.allclose(array[:-1].sum(axis=0), array[-1], rtol=1e-4, atol=0)
        if labels or (adds_up and len(array) > 3 and array[-1].any()):
            reason = f"is labelled {labels[0]!r}" if labels else "is the sum of the rows above it"
            raise InputError(
                f"{self.place(line)} {reason}, so it does not look like data. Leave it out with "
                f"{self.skipped.adding(line)}, or keep it with dataset.check_totals=false."
            )

    @cached_property
    def _by_loose_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[loose(name)].append(column)
        return columns

    def _parse(self, written: pd.DataFrame, decimal: numerals.Mark | Literal["auto"]) -> np.ndarray:
        # All cells in one series: a pass for each column would make wide files slow.
        cells = _text(pd.Series(written.to_numpy(object).ravel(), dtype=object))
        if decimal == "auto":
            # Semicolons come from places where 1.234 is a whole number.
            decimal, doubt = numerals.find_mark(cells, trust_points=self.separator != "semicolon")
            if doubt is not None:
                row, position = divmod(doubt, written.shape[1])
                name, cell = self.names[int(written.columns[position])], cells.iloc[[doubt]]
                point, comma = numerals.parse(cell, "point")[0], numerals.parse(cell, "comma")[0]
                raise InputError(
                    f"{self.place(written.index[row])}, column {name!r}: {cell.iloc[0]!r} is "
                    f"{point:.12g} with dataset.decimal=point and {comma:.12g} with "
                    "dataset.decimal=comma. Choose one."
                )
        return numerals.parse(cells, decimal).reshape(written.shape)

    def _complete_rows(self, columns: Sequence[int]) -> np.ndarray:
        missing = np.any([_is_missing(self.cells[column]) for column in columns], axis=0)
        if missing.all():
            raise InputError(f"{self.path} has no row with a value in every used column.")
        if missing.any():
            warn(
                f"Left out {missing.sum():,} of the {len(missing):,} rows of {self.path} for "
                f"missing values: {'line' if self.separator else 'row'} "
                f"{listed(self.cells.index[missing].tolist())}."
            )
        return ~missing

    def _explain(
        self, values: pd.DataFrame, bad: np.ndarray, leave_out: LeaveOut, target: int | None
    ) -> str:
        """Name the first cell that is not a finite number, and the ways around it."""
        row, position = np.argwhere(bad)[0]
        line, column = int(values.index[row]), int(values.columns[position])
        cell = self.cells[column].loc[[line]]
        text, count = _text(cell).iloc[0], int(bad[:, position].sum())
        fault = f"{text[:60]!r} is not a finite number" if text else "the cell is empty"
        others = f" ({count:,} of the column's {len(bad):,} cells are unusable)" * (count > 1)
        remedies = ["Correct the file"]
        if numerals.is_number(text) and np.isnan(values.iloc[row, position]):
            fault = f"{text!r} does not have the decimal mark in use"
            remedies.append("set dataset.decimal=point or dataset.decimal=comma")
        if count == len(bad) and column == target and text:
            remedies.append("predict these labels as classes with task=classify")
        if count < len(bad):
            remedies.append(f"leave the row out with {self.skipped.adding(line)}")
            if _is_missing(cell).all():
                remedies.append("leave out all rows with missing values with dataset.missing=drop")
        wholly_bad = values.columns.to_numpy()[bad.all(axis=0)].tolist()
        unusable = wholly_bad if column in wholly_bad else [column]
        is_one_bad_row = count == 1 and bad[row].all()
        if not is_one_bad_row and (override := leave_out(unusable)):
            remedies.append(f"leave the column{'s' * (len(unusable) > 1)} out with {override}")
        where = f"{self.place(line)}, column {self.names[column]!r}"
        return f"{where}: {fault}{others}. {', or '.join(remedies)}."


def _text(cells: pd.Series) -> pd.Series:
    text = cells.astype(object).map(str).where(cells.notna(), "")
    return text.astype("string[pyarrow]").str.strip()


def _is_missing(cells: pd.Series) -> np.ndarray:
    return _text(cells).str.lower().isin(_MISSING).to_numpy(bool)
