"""Text files of separated cells: finding the separator, and splitting the rows."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from spikecli.core.errors import InputError
from spikecli.data.layout import Layout, Row, Top
from spikecli.data.numerals import is_number
from spikecli.data.table import Table

Separator = Literal["auto", "comma", "semicolon", "tab", "pipe", "space"]

# In order of precedence: a file of semicolons often holds commas too, and seldom the reverse.
_SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}


def read_delimited(content: bytes, layout: Layout, encoding: str, separator: Separator) -> Table:
    """The table in the `content` of a text file."""
    lines = _decode(layout.path, content, encoding)
    layout.skipped.require_within(layout.path, len(lines) - (lines[-1] == ""))
    tops = {
        option: top
        for option in (_SEPARATORS if separator == "auto" else [separator])
        if (top := layout.inspect(_rows(layout, lines, option, layout.start, strict=False)))
    }
    if not tops:
        raise layout.absent()
    chosen = max(tops, key=lambda option: tops[option].merit)
    if chosen == "tab" and "space" in tops and _is_mixed(tops["tab"], tops["space"]):
        chosen = "space"
    top = tops[chosen]
    note = (
        f" It was read with dataset.separator={chosen} and {layout.origin(top)}; "
        "dataset.separator and dataset.header change that."
    )
    rows = _rows(layout, lines, chosen, top.rows[0].line, strict=True)
    header, cells = layout.tabulate(top, rows, note)
    return Table(layout.path, header, cells, layout.skipped, chosen, note)


def _is_mixed(at_tabs: Top, at_spaces: Top) -> bool:
    """Whether tabs alone leave uneven rows or numbers side by side, and all blanks do not."""
    return _is_even(at_spaces) and at_spaces.merit >= at_tabs.merit and not _is_even(at_tabs)


def _is_even(top: Top) -> bool:
    def has_numbers(cell: str) -> bool:
        words = cell.split()[:2]
        return len(words) == 2 and all(map(is_number, words)) and not is_number(cell)

    widths = {len(row.cells) for row in top.rows}
    return len(widths) == 1 and not any(map(has_numbers, top.rows[-1].cells))


def _decode(path: Path, content: bytes, encoding: str) -> list[str]:
    advice = (
        "Name its encoding, such as dataset.encoding=cp1252 (Excel's CSV in Western Europe and "
        "America) or dataset.encoding=utf-16 (Excel's Unicode text)."
    )
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} text: {error}. {advice}") from error
    if "\0" in text.partition("\n")[0]:
        raise InputError(f"{path} is not {encoding} text: it holds zero bytes. {advice}")
    return text.removeprefix("\ufeff").split("\n")


def _rows(
    layout: Layout, lines: list[str], separator: str, start: int, strict: bool
) -> Iterator[Row]:
    """The rows from line `start` on that are neither blank nor skipped.

    pandas.read_csv would pad a short row silently, and cannot tell on which line a row began.
    """
    source: Iterator[str] = islice(lines, start - 1, None)
    if separator == "space":
        source = (line.replace("\t", " ") for line in source)
    reader = csv.reader(
        (f"{line.strip(' ')}\n" for line in source),
        delimiter=_SEPARATORS[separator],
        skipinitialspace=True,
        strict=strict,
    )
    line, skip = start, set(layout.skipped.lines)
    try:
        for record in reader:
            cells = list(map(str.strip, record))
            if any(cells) and line not in skip:
                yield Row(line, cells)
            line = start + reader.line_num
    except csv.Error as error:
        if not strict:
            return  # The wrong separator can make any file look broken.
        raise InputError(
            f"{layout.path}, line {line} cannot be split into cells: {error}. Look for a quotation "
            "mark that is not closed, or set dataset.separator."
        ) from error
