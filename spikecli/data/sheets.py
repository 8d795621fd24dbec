"""Spreadsheets, through python-calamine. Their header is found as in a text file."""

import datetime
import re
import zipfile
from pathlib import Path

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from spikecli.core.errors import InputError, warn
from spikecli.data.labels import as_label
from spikecli.data.layout import Layout, Row
from spikecli.data.limits import require_size
from spikecli.data.names import listed, loose, option
from spikecli.data.table import Table

MOST_SHEET_CELLS = 20_000_000

_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_XML_BYTES_OF_A_CELL, _MEMORY_OF_A_CELL = 50, 250


def read_sheet(layout: Layout, key: str, wanted: str | None) -> Table:
    """The sheet of this name or number, which is `dataset.<key>`, or else the first one."""
    path = layout.path
    _require_small(path)
    with CalamineWorkbook.from_path(path) as book:
        name, names = _choose(book, path, key, wanted), book.sheet_names
        grid = _grid(path, book.get_sheet_by_name(name))
    layout.skipped.require_within(path, len(grid))
    skip = set(layout.skipped.lines)
    written = (Row(line, list(map(as_label, row))) for line, row in enumerate(grid, 1))
    rows = [row for row in written if any(row.cells) and row.line not in skip]
    if (top := layout.inspect(row for row in rows if row.line >= layout.start)) is None:
        raise layout.absent()
    note = (
        f" It was read from the sheet {name!r} of {listed(names)}, with {layout.origin(top)}; "
        f"dataset.{key} and dataset.header change that."
    )
    header, text = layout.tabulate(top, (r for r in rows if r.line >= top.rows[0].line), note)
    stored = pd.DataFrame([grid[line - 1] for line in text.index], text.index, dtype=object)
    is_number = stored.map(lambda cell: type(cell) is float)
    cells = text.mask(is_number, stored).infer_objects()
    return Table(path, header, cells, layout.skipped, layout=note)


def _choose(book: CalamineWorkbook, path: Path, key: str, wanted: str | None) -> str:
    names = book.sheet_names
    if wanted is not None:
        by_name = [name for name in names if loose(name) == loose(wanted)]
        by_number = [name for number, name in enumerate(names, 1) if str(number) == wanted]
        if found := [wanted] * (wanted in names) + by_name + by_number:
            return found[0]
        raise InputError(
            f"{path} has no sheet {wanted!r} (dataset.{key}). Its sheets are {listed(names)}, "
            "numbered from 1."
        )
    filled = [
        sheet.name
        for sheet in book.sheets_metadata
        if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        and book.get_sheet_by_name(sheet.name).end is not None
    ]
    if not filled:
        raise InputError(f"{path} has no visible sheet with any content.")
    if len(filled) > 1:
        warn(
            f"{path} has the sheets {listed(filled)}, and only the first is read. "
            f"{option(key, filled[0])} confirms this."
        )
    return filled[0]


def _grid(path: Path, sheet: CalamineSheet) -> list[list[object]]:
    """The cells from A1 on. Durations are in days, and cells merged downwards share a value."""
    rows, columns = sheet.end or (0, 0)
    _require_cells(path, (rows + 1) * (columns + 1))
    grid: list[list[object]] = [
        [
            cell / datetime.timedelta(days=1) if isinstance(cell, datetime.timedelta) else cell
            for cell in row
        ]
        for row in sheet.to_python(skip_empty_area=False)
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
