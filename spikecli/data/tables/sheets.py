"""Spreadsheets, through python-calamine. Their header is found as in a text file."""

import datetime
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from spikecli.core.devices import CPU
from spikecli.core.errors import InputError, note
from spikecli.core.memory import require_bytes
from spikecli.data.labels import as_label
from spikecli.data.names import listed, loose
from spikecli.data.tables.cells import Cells
from spikecli.data.tables.layout import ROWS_INSPECTED, Layout, Row
from spikecli.data.tables.table import Table

MOST_SHEET_CELLS = 20_000_000
_MEMORY_OF_A_CELL = 100


def read_sheet(layout: Layout) -> Table:
    """The sheet of the layout's name or number, or else the likeliest one."""
    path, key = layout.path, layout.sheet_key
    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if layout.sheet is None:
            sheet = _likeliest(book, layout, key)
        else:
            sheet = book.get_sheet_by_name(_name_of(layout.sheet, names, path, key))
        name, grid = sheet.name, _grid(path, sheet)
    layout.skipped.require_within(path, len(grid))
    if (top := layout.inspect(_rows(layout, grid, layout.start))) is None or not top.rows:
        raise layout.absent()
    how = (
        f" It was read from the sheet {name!r} of {listed(names)}, with {top.origin}; "
        f"dataset.{key} and dataset.header change that."
    )
    first = top.rows[0].line
    stored = pd.DataFrame(grid[first - 1 :], dtype=object)
    cells = [Cells.of(column.mask(column == "")) for _, column in stored.items()]
    header = top.header.cells if top.header else []
    return replace(layout.table(top, header, cells, np.arange(first, len(grid) + 1)), layout=how)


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
        others = listed([sheet.name for sheet in filled if sheet is not chosen])
        note(f"Of {layout.path}, the sheet {chosen.name!r} is read, not {others} (dataset.{key}).")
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
    if (count := (rows + 1) * (columns + 1)) > MOST_SHEET_CELLS:
        raise InputError(
            f"{path} has {count:,} cells up to the last one with a value, in row {rows + 1} and "
            f"column {columns + 1}, and the limit is {MOST_SHEET_CELLS:,}."
        )
    require_bytes(count * _MEMORY_OF_A_CELL, CPU, f"Reading {path}", "Save it as CSV.")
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
