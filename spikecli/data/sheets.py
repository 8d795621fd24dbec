"""Spreadsheets, through python-calamine. Their header is found as in a text file."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from spikecli.core.errors import InputError, warn
from spikecli.data.labels import as_label
from spikecli.data.layout import ROWS_INSPECTED, Layout, Row
from spikecli.data.limits import require_size
from spikecli.data.names import listed, loose, option
from spikecli.data.table import Table

MOST_SHEET_CELLS = 20_000_000

_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_XML_BYTES_OF_A_CELL, _MEMORY_OF_A_CELL = 50, 250


def read_sheet(layout: Layout, key: str, wanted: str | None) -> Table:
    """The sheet of this name or number, which is `dataset.<key>`, or else the likeliest one."""
    path = layout.path
    _require_small(path)
    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if wanted is None:
            sheet = _likeliest(book, layout, key)
        else:
            sheet = book.get_sheet_by_name(_name_of(wanted, names, path, key))
        name, grid = sheet.name, _grid(path, sheet)
    layout.skipped.require_within(path, len(grid))
    if (top := layout.inspect(_rows(layout, grid, layout.start))) is None:
        raise layout.absent()
    note = (
        f" It was read from the sheet {name!r} of {listed(names)}, with {layout.origin(top)}; "
        f"dataset.{key} and dataset.header change that."
    )
    header, text = layout.tabulate(top, _rows(layout, grid, top.rows[0].line), note)
    stored = pd.DataFrame([grid[line - 1] for line in text.index], text.index, dtype=object)
    is_number = stored.map(lambda cell: type(cell) is float)
    cells = text.mask(is_number, stored).infer_objects()
    return Table(path, header, cells, layout.skipped, layout=note)


def _name_of(wanted: str, names: list[str], path: Path, key: str) -> str:
    by_name = [name for name in names if loose(name) == loose(wanted)]
    by_number = [name for number, name in enumerate(names, 1) if str(number) == wanted]
    if found := [wanted] * (wanted in names) + by_name + by_number:
        return found[0]
    raise InputError(
        f"{path} has no sheet {wanted!r} (dataset.{key}). Its sheets are {listed(names)}, "
        "numbered from 1."
    )


def _likeliest(book: CalamineWorkbook, layout: Layout, key: str) -> CalamineSheet:
    """The first visible sheet with content, if possible with a wanted name in its header."""
    visible = (
        book.get_sheet_by_name(sheet.name)
        for sheet in book.sheets_metadata
        if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    )
    filled = [sheet for sheet in visible if sheet.end is not None]
    if not filled:
        raise InputError(f"{layout.path} has no visible sheet with any content.")

    def has_name(sheet: CalamineSheet) -> bool:
        top = layout.inspect(_rows(layout, _grid(layout.path, sheet, ROWS_INSPECTED), layout.start))
        return top is not None and top.merit[1]

    chosen = max(filled, key=has_name)
    if len(filled) > 1:
        warn(
            f"{layout.path} has the sheets {listed([sheet.name for sheet in filled])}, and only "
            f"{chosen.name!r} is read. {option(key, chosen.name)} confirms this."
        )
    return chosen


def _rows(layout: Layout, grid: list[list[object]], start: int) -> Iterator[Row]:
    """The rows from `start` on that are neither blank nor skipped, as text."""
    skip = set(layout.skipped.lines)
    for line, stored in enumerate(grid[start - 1 :], start):
        if line not in skip and any(cells := list(map(as_label, stored))):
            yield Row(line, cells)


def _grid(path: Path, sheet: CalamineSheet, most_rows: int | None = None) -> list[list[object]]:
    """The cells from A1 on. Durations are in days, and cells merged downwards share a value."""
    rows, columns = sheet.end or (0, 0)
    _require_cells(path, (rows + 1) * (columns + 1))
    grid: list[list[object]] = [
        [
            cell / datetime.timedelta(days=1) if isinstance(cell, datetime.timedelta) else cell
            for cell in row
        ]
        for row in sheet.to_python(skip_empty_area=False, nrows=most_rows)
    ]
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
        for row in grid[first + 1 : last + 1] if column == last_column <= columns else ():
            row[column] = grid[first][column]
    return grid


def _require_small(path: Path) -> None:
    """calamine sets memory aside for every cell up to the last, so this is asked beforehand."""
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as packed:
            size = sum(member.file_size for member in packed.infolist())
            for name in packed.namelist():
                with packed.open(name) as part:
                    if last := _LAST_CELL.search(part.read(4096)):
                        letters = enumerate(reversed(last[1]))
                        columns = sum((letter - 64) * 26**place for place, letter in letters)
                        _require_cells(path, columns * int(last[2]))
    limit = MOST_SHEET_CELLS * _XML_BYTES_OF_A_CELL
    require_size(path, size, limit, "bytes when unpacked", 5)


def _require_cells(path: Path, count: int) -> None:
    unit = "cells up to the last used one of a sheet"
    require_size(path, count, MOST_SHEET_CELLS, unit, _MEMORY_OF_A_CELL)
