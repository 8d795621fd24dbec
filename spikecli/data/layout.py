"""Rows of text, from a text file or a sheet, become a table: the header is found among them."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from statistics import multimode
from typing import Literal, NamedTuple

import pandas as pd

from spikecli.core.errors import InputError, warn
from spikecli.data.names import listed, loose
from spikecli.data.numerals import is_number
from spikecli.data.table import Skipped

Header = int | Literal["auto", "none"]

ROWS_INSPECTED = 200


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)


class Top(NamedTuple):
    """How the top of a file reads.

    `rows` are the first of the table, from its header on, and `above` are the lines of any title.
    `merit` says whether there are several columns, and whether the header holds a wanted name.
    """

    rows: list[Row]
    above: list[int]
    merit: tuple[bool, bool]


class Layout(NamedTuple):
    """What the user said of a file's rows. The `wanted` names tell the header from a title."""

    path: Path
    header: Header
    skipped: Skipped
    wanted: Sequence[str]

    @property
    def start(self) -> int:
        """The first line that may belong to the table."""
        return self.header if isinstance(self.header, int) else 1

    def inspect(self, rows: Iterable[Row]) -> Top | None:
        """The header is the first row as wide as the table, if possible with a wanted name."""
        names = {loose(name) for name in self.wanted if not is_number(name)}

        def has_name(row: Row) -> bool:
            return any(loose(cell) in names for cell in row.cells)

        rows = list(islice(rows, ROWS_INSPECTED))
        if not rows or (isinstance(self.header, int) and rows[0].line != self.header):
            return None
        width = max(multimode(row.extent for row in rows[len(rows) // 2 :]))
        top = rows[0]
        if self.header == "auto":
            top = max(rows, key=lambda row: (has_name(row), min(row.extent, width)))
        above = [row.line for row in rows if row.line < top.line]
        return Top(rows[len(above) :], above, (min(top.extent, width) > 1, has_name(top)))

    def absent(self) -> InputError:
        """The error for a file in which `inspect` finds nothing."""
        if isinstance(self.header, int):
            return InputError(
                f"dataset.header={self.header} names a blank or absent line of {self.path}."
            )
        return InputError(f"{self.path} has no rows of data.")

    def origin(self, top: Top) -> str:
        """Where the names came from, for messages."""
        return "no header" if self.header == "none" else f"the header on line {top.rows[0].line}"

    def tabulate(self, top: Top, rows: Iterable[Row], note: str) -> tuple[list[str], pd.DataFrame]:
        """The names, and the cells by line, of all `rows` from the header on."""
        first = top.rows[0]
        if self.header == "auto":
            self._check_header(first, top.above)
        rows = list(rows)
        titles = first.cells if self.header == "none" else rows.pop(0).cells
        width = len(titles)
        if len(rows) > 1 and all(any(row.cells[width:]) for row in rows):
            raise InputError(
                f"Every row of {self.path} has more cells than the {width} of line {first.line}. "
                "Name each column, also the row labels of R's write.table. If commas are both the "
                f"separator and the decimal mark, save the file with semicolons.{note}"
            )
        least = first.extent
        for row in rows:
            count = len(row.cells)
            if count < least or any(row.cells[width:]):
                raise InputError(
                    f"{self.path}, line {row.line} has {count} cell{'s' * (count > 1)}, and line "
                    f"{first.line} has {width}. Correct the file, or leave the line out with "
                    f"{self.skipped.adding(row.line)}.{note}"
                )
            row.cells[width:] = [""] * (width - count)
        if self.header == "none":
            titles = [f"column{i + 1}" * any(row.cells[i] for row in rows) for i in range(width)]
        cells = pd.DataFrame([row.cells for row in rows], [row.line for row in rows], dtype=object)
        return [" ".join(title.split()) for title in titles], cells

    def _check_header(self, top: Row, above: list[int]) -> None:
        filled = [cell for cell in top.cells if cell]
        if 2 * sum(map(is_number, filled)) >= len(filled):
            raise InputError(
                f"{self.path}, line {top.line} holds numbers where column names should be: "
                f"{listed(filled)}. If the file has no header, set dataset.header=none, and its "
                "columns are column1, column2, …. If these are names, set "
                f"dataset.header={top.line}."
            )
        if above:
            warn(
                f"The header of {self.path} is on line {top.line}, and the text above it was left "
                f"out. dataset.header={top.line} confirms this."
            )
