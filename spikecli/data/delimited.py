"""Text files of separated cells: finding the separator and the header, and splitting the rows."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import multimode
from typing import Literal, NamedTuple

import pandas as pd

from spikecli.core.errors import InputError, warn
from spikecli.data.names import listed, loose
from spikecli.data.numerals import is_number
from spikecli.data.table import Skipped, Table

Separator = Literal["auto", "comma", "semicolon", "tab", "pipe", "space"]
Header = int | Literal["auto", "none"]

# In order of precedence: a file of semicolons often holds commas too, and seldom the reverse.
_SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_ROWS_INSPECTED = 200


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)


class _Layout(NamedTuple):
    """How the top of the file reads with one separator.

    `above` are the lines of any title. `merit` says whether there are several columns, and
    whether the header holds a wanted name.
    """

    separator: str
    header: _Row
    above: list[int]
    merit: tuple[bool, bool]


def read_delimited(
    path: Path,
    encoding: str,
    separator: Separator,
    header: Header,
    skipped: Skipped,
    wanted: Sequence[str],
) -> Table:
    """Read a text file. The `wanted` column names help to tell the header from a title."""
    lines = _decode(path, encoding)
    skipped.require_within(path, len(lines) - (lines[-1] == ""))
    names = {loose(name) for name in wanted if not is_number(name)}
    options = list(_SEPARATORS) if separator == "auto" else [separator]
    layouts = [_inspect(path, lines, option, header, skipped, names) for option in options]
    if not any(layouts):
        if isinstance(header, int):
            raise InputError(f"dataset.header={header} names a blank or absent line of {path}.")
        raise InputError(f"{path} has no rows of data.")
    separator_name, top, above, _ = max(filter(None, layouts), key=lambda layout: layout.merit)
    if header == "auto":
        _check_header(path, top, above)
    rows = list(_rows(path, lines, separator_name, top.line, skipped, strict=True))
    if header == "none":
        titles, origin = [""] * len(top.cells), "no header"
    else:
        titles, origin = rows.pop(0).cells, f"the header on line {top.line}"
    layout = (
        f" It was read with dataset.separator={separator_name} and {origin}; "
        "dataset.separator and dataset.header change that."
    )
    width, least = len(titles), top.extent
    if len(rows) > 1 and all(any(row.cells[width:]) for row in rows):
        raise InputError(
            f"Every row of {path} has more cells than the {width} of line {top.line}. Name each "
            "column, also the row labels of R's write.table. If commas are both the separator and "
            f"the decimal mark, save the file with semicolons.{layout}"
        )
    for row in rows:
        count = len(row.cells)
        if count < least or any(row.cells[width:]):
            raise InputError(
                f"{path}, line {row.line} has {count} cell{'s' * (count > 1)}, and line {top.line} "
                f"has {width}. Correct the file, or leave the line out with "
                f"{skipped.adding(row.line)}.{layout}"
            )
        row.cells[width:] = [""] * (width - count)
    if header == "none":
        titles = [f"column{i + 1}" * any(row.cells[i] for row in rows) for i in range(width)]
    cells = pd.DataFrame([row.cells for row in rows], [row.line for row in rows], dtype=object)
    titles = [" ".join(title.split()) for title in titles]
    return Table(path, titles, cells, skipped, separator_name, layout)


def _decode(path: Path, encoding: str) -> list[str]:
    advice = (
        "Name its encoding, such as dataset.encoding=cp1252 (Excel's CSV in Western Europe and "
        "America) or dataset.encoding=utf-16 (Excel's Unicode text)."
    )
    try:
        text = path.read_text(encoding)
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} text: {error}. {advice}") from error
    if "\0" in text.partition("\n")[0]:
        raise InputError(f"{path} is not {encoding} text: it holds zero bytes. {advice}")
    return text.removeprefix("\ufeff").split("\n")


def _rows(
    path: Path, lines: list[str], separator: str, start: int, skipped: Skipped, strict: bool
) -> Iterator[_Row]:
    """The rows from line `start` on that are neither blank nor skipped.

    pandas.read_csv would pad a short row silently, and cannot tell on which line a row began.
    """
    source = (f"{line.strip(' ')}\n" for line in islice(lines, start - 1, None))
    reader = csv.reader(
        source, delimiter=_SEPARATORS[separator], skipinitialspace=True, strict=strict
    )
    line, skip = start, set(skipped.lines)
    try:
        for record in reader:
            cells = list(map(str.strip, record))
            if any(cells) and line not in skip:
                yield _Row(line, cells)
            line = start + reader.line_num
    except csv.Error as error:
        if not strict:
            return  # The wrong separator can make any file look broken.
        raise InputError(
            f"{path}, line {line} cannot be split into cells: {error}. Look for a quotation mark "
            "that is not closed, or set dataset.separator."
        ) from error


def _inspect(
    path: Path, lines: list[str], separator: str, header: Header, skipped: Skipped, names: set[str]
) -> _Layout | None:
    """The header is the first row that is as wide as the table, if possible with a wanted name."""

    def has_name(row: _Row) -> bool:
        return any(loose(cell) in names for cell in row.cells)

    start = header if isinstance(header, int) else 1
    rows = list(islice(_rows(path, lines, separator, start, skipped, False), _ROWS_INSPECTED))
    if not rows or (isinstance(header, int) and rows[0].line != header):
        return None
    width = max(multimode(row.extent for row in rows[len(rows) // 2 :]))
    top = rows[0]
    if header == "auto":
        top = max(rows, key=lambda row: (has_name(row), min(row.extent, width)))
    above = [row.line for row in rows if row.line < top.line]
    return _Layout(separator, top, above, (min(top.extent, width) > 1, has_name(top)))


def _check_header(path: Path, top: _Row, above: list[int]) -> None:
    filled = [cell for cell in top.cells if cell]
    if 2 * sum(map(is_number, filled)) >= len(filled):
        raise InputError(
            f"{path}, line {top.line} holds numbers where column names should be: "
            f"{listed(filled)}. If the file has no header, set dataset.header=none, and its "
            f"columns are column1, column2, …. If these are names, set dataset.header={top.line}."
        )
    if above:
        warn(
            f"The header of {path} is on line {top.line}, and the text above it was left out. "
            f"dataset.header={top.line} confirms this."
        )
