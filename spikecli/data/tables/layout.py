"""Where the table lies in a text file or a sheet: its header, and the rows that are no data."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from statistics import multimode
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spikecli.core.errors import InputError, note
from spikecli.data.names import listed, loose
from spikecli.data.numerals import is_number
from spikecli.data.tables.cells import Cells
from spikecli.data.tables.table import Skipped, Table

Header = int | Literal["auto", "none"]
Separator = Literal["auto", "comma", "semicolon", "tab", "pipe", "space"]

# The header is sought among so many rows, or among fewer if they hold so many cells.
ROWS_INSPECTED, _LEAST_ROWS, _CELLS_INSPECTED = 200, 12, 5000


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return next((end for end in range(len(self.cells), 0, -1) if self.cells[end - 1]), 0)

    @property
    def is_comment(self) -> bool:
        """#N/A and the other errors of spreadsheets are cells."""
        return bool(re.match(r"#(?!N/A|[A-Z/0]+[!?]$)", self.cells[0]))

    @property
    def is_numbers(self) -> bool:
        filled = list(filter(None, self.cells))
        return 2 * sum(map(is_number, filled)) >= len(filled)


class Top(NamedTuple):
    """How the top of a file reads.

    `header` is None if the file has none, and `rows` are the first of the data. `merit` says
    whether there are several columns, and whether the header holds a wanted name.
    """

    header: Row | None
    rows: list[Row]
    has_title: bool
    merit: tuple[bool, bool]

    @property
    def origin(self) -> str:
        """Where the names came from, for messages."""
        return f"the header on line {self.header.line}" if self.header else "no header"


class Layout(NamedTuple):
    """What the user said of a file. The `wanted` names tell the header from a title."""

    path: Path
    wanted: Sequence[str]
    skipped: Skipped
    header: Header = "auto"
    encoding: str = "utf-8"
    separator: Separator = "auto"
    sheet_key: str = "sheet"
    sheet: str | None = None

    @property
    def start(self) -> int:
        """The first line that may belong to the table."""
        return self.header if isinstance(self.header, int) else 1

    def inspect(self, source: Iterable[Row]) -> Top | None:
        """The header is the first row as wide as the table, if possible with a wanted name."""
        rows = _first_rows(source)
        if not rows or (isinstance(self.header, int) and rows[0].line != self.header):
            return None
        comments = list(takewhile(lambda row: row.is_comment, rows))
        if isinstance(self.header, int) or len(comments) == len(rows):
            comments = []
        rows = rows[len(comments) :]
        width = max(multimode(row.extent for row in rows[len(rows) // 2 :]))
        top = rows[0]
        if self.header == "auto" and not (self._has_name(top) and top.extent >= width):
            top = max(rows, key=lambda row: (self._has_name(row), min(row.extent, width)))
        data, has_title = [row for row in rows if row.line > top.line], top is not rows[0]
        header: Row | None = top
        if self.header != self.start and not (self.header == "auto" and self._has_name(top)):
            by_position = [re.fullmatch(r"column\d+", loose(name)) for name in self.wanted]
            is_unnamed = by_position and all(by_position) and any(map(is_number, top.cells))
            if self.header == "none" or is_unnamed:
                header, data = None, [top, *data]
            elif comments and self._is_header(last := self._uncommented(comments[-1], top), top):
                header, data, has_title = last, rows, False
        is_named = header is not None and self._has_name(header)
        return Top(header, data, has_title, (min(top.extent, width) > 1, is_named))

    def absent(self) -> InputError:
        """The error for a file in which `inspect` finds nothing."""
        if isinstance(self.header, int):
            return InputError(
                f"dataset.header={self.header} names a blank or absent line of {self.path}."
            )
        return InputError(f"{self.path} has no rows of data.")

    def table(self, top: Top, names: list[str], cells: list[Cells], lines: np.ndarray) -> Table:
        """The table of the rows below the header, but for blank ones and repeats of the header."""
        if top.header and self.header == "auto":
            self._check_header(top.header, top.has_title)
        if top.header is None:
            names = [f"column{index + 1}" for index in range(max(row.extent for row in top.rows))]
        blanks = [""] * len(cells)
        is_dropped = _rows_equal(cells, blanks) | np.isin(lines, self.skipped.lines)
        header = [*names, *blanks][: len(cells)]
        is_header = _rows_equal(cells, header) & ~is_dropped & (len(cells) > 1)
        if is_header.any() and not Row(0, names).is_numbers:
            note(f"{self.path} repeats its header, on line {listed(lines[is_header].tolist())}.")
            is_dropped |= is_header
        titles, origins = [" ".join(name.split()) for name in header], pd.Index(lines, name="line")
        return Table(self.path, titles, cells, origins, self.skipped).without(is_dropped)

    def _has_name(self, row: Row) -> bool:
        names = {loose(name) for name in self.wanted if not is_number(name)}
        return not names.isdisjoint(loose("\0".join(row.cells)).split("\0"))

    def _uncommented(self, comment: Row, below: Row) -> Row:
        """A comment as names. In "#,name" and "# of rooms,name", the sign is part of one."""
        first, *others = comment.cells
        if first == "#" and comment.extent > below.extent:
            return Row(comment.line, others)
        is_kept = first == "#" or self._has_name(Row(0, [first]))
        is_kept |= first.startswith("# of ")
        return comment if is_kept else Row(comment.line, [first.lstrip("# "), *others])

    def _is_header(self, comment: Row, below: Row) -> bool:
        is_wanted = self._has_name(comment) or below.is_numbers
        return comment.extent >= below.extent - 1 and is_wanted and not comment.is_numbers

    def _check_header(self, header: Row, has_title: bool) -> None:
        numbers = [cell for cell in header.cells if is_number(cell)]
        # Years or wavelengths, beside a word.
        are_names = len(numbers) < header.extent and numbers == sorted(set(numbers))
        is_wanted = self._has_name(header) or (are_names and {*numbers} & {*self.wanted})
        if header.is_numbers and not is_wanted:
            raise InputError(
                f"{self.path}, line {header.line} holds numbers where column names should be: "
                f"{listed(list(filter(None, header.cells)))}. If the file has no header, its "
                "columns are column1, column2, …, and dataset.header=none confirms that. If these "
                f"are names, set dataset.header={header.line}."
            )
        if has_title:
            note(f"The text above line {header.line} of {self.path} is left out as a title.")


def _first_rows(source: Iterable[Row]) -> list[Row]:
    rows, cells, counted = [], 0, 0
    for row in source:
        rows.append(row)
        cells, counted = cells + len(row.cells), counted + (not row.is_comment)
        if counted >= (_LEAST_ROWS if cells > _CELLS_INSPECTED else ROWS_INSPECTED):
            break
        if len(rows) > 10 * ROWS_INSPECTED:
            break
    return rows


def _rows_equal(cells: Sequence[Cells], texts: Sequence[str]) -> np.ndarray:
    """Which rows (m,) have just these cells."""
    found = np.ones(len(cells[0]), dtype=bool)
    for column, text in zip(cells, texts, strict=True):
        if column.is_text:
            found &= np.asarray(pc.equal(column.array, pa.scalar(text, column.array.type)))
        else:
            found &= np.asarray(column.array.is_null()) & (not text)
        if not found.any():
            break
    return found
