"""The cells of a file or a DataFrame: its columns by name, and which cells are missing."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from spikecli.core.errors import InputError
from spikecli.data.labels import as_label, as_labels, values_of
from spikecli.data.names import listed, loose, option

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")

Columns = Iterator[tuple[str, pd.Series]]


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

    A file has `skipped`. A text file has `separator`, and `layout` says how it was read, for
    messages. `missing_values` are the user's own codes for a missing value.
    """

    path: Path | str
    header: list[str]
    cells: pd.DataFrame
    skipped: Skipped | None = None
    separator: str | None = None
    layout: str = ""
    missing_values: tuple[float | str, ...] = ()

    @classmethod
    def of(cls, path: Path | str, columns: Iterable[tuple[str, pd.Series]]) -> "Table":
        """The table of named columns, whose rows are numbered from 0."""
        named = list(columns)
        cells = pd.DataFrame({index: column for index, (_, column) in enumerate(named)})
        return cls(path, [name.strip() for name, _ in named], cells)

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

    def lines(self, lines: Iterable[int]) -> str:
        """The words "line 3, 8", or "row 3, 8" where there is no text."""
        return f"{'line' if self.separator else 'row'} {listed(list(map(int, lines)))}"

    def place(self, line: int, column: int | None = None) -> str:
        within = "" if column is None else f", column {self.names[column]!r}"
        return f"{self.path}, {self.lines([line])}{within}"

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

    def labels(self, column: int) -> pd.Series:
        """This column as text, indexed by line."""
        cells = self.cells[column]
        if self.is_nested(column):
            cells = cells.map(str, na_action="ignore")
        return pd.Series(as_labels(cells), cells.index, "string[pyarrow]")

    def words(self, column: int) -> pd.Series:
        """`labels` without the differences that saving makes: blanks, Unicode forms, 3.0 for 3."""
        codes, distinct = pd.factorize(labels := self.labels(column))
        plain = [" ".join(unicodedata.normalize("NFC", label).split()) for label in distinct]
        plain = [_WHOLE_NUMBER.sub(r"\1", word) for word in plain]
        return pd.Series(plain, dtype=labels.dtype).take(codes).set_axis(labels.index)

    def is_nested(self, column: int) -> bool:
        """Whether the column holds lists or records, as Parquet allows."""
        return not all(map(pd.api.types.is_scalar, self.cells[column].dropna().head(1)))

    def is_empty(self, column: int) -> bool:
        return bool(self.is_missing(self.labels(column)).all())

    def is_missing(self, text: pd.Series) -> np.ndarray:
        """Which cells (m,) are empty, a code, or a usual mark of a missing value such as NA."""
        is_mark = text.str.lower().isin(_MISSING | self._codes).to_numpy(bool)
        return is_mark | self.is_code(values_of(text)) if self.missing_values else is_mark

    def is_code(self, numbers: np.ndarray) -> np.ndarray:
        """Which numbers have the value of one of the `missing_values`."""
        codes = [values_of([c])[0] if isinstance(c, str) else c for c in self.missing_values]
        with np.errstate(over="ignore"):  # A column of float32 holds its code in float32.
            return np.isin(numbers, [*codes, *np.array(codes, np.float32)])

    def is_word_for_missing(self, text: pd.Series) -> np.ndarray:
        """Which cells (m,) are usual marks, and so could also be names: NA may be a continent."""
        return text.str.lower().isin(_MISSING - {""} - self._codes).to_numpy(bool)

    @cached_property
    def _codes(self) -> set[str]:
        return {as_label(code).lower() for code in self.missing_values}

    @cached_property
    def _by_loose_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[loose(name)].append(column)
        return columns


def columns_of(frame: pd.DataFrame) -> Columns:
    """A DataFrame's columns. Its index is one too, unless it only numbers the rows."""
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if level.name is not None and level.name in frame.columns:
            continue
        if level.name is not None or level.dtype.kind not in "iu":
            yield "" if level.name is None else str(level.name), pd.Series(level)
    for name, column in frame.reset_index(drop=True).items():
        yield str(name), column
