"""Columns whose cells an embedding reads: the paths of pictures, prose, and lists of numbers."""

import re
from collections.abc import Mapping
from os.path import isfile
from pathlib import Path

import numpy as np

from spikecli.core.errors import InputError
from spikecli.data.embeddings import PIXELS, Content, Medium
from spikecli.data.embeddings.base import fingerprint
from spikecli.data.embeddings.pictures import PictureError, picture_fingerprint
from spikecli.data.labels import FEW
from spikecli.data.names import listed
from spikecli.data.tables import oddities
from spikecli.data.tables.cells import Cells, Codes
from spikecli.data.tables.coding import Column
from spikecli.data.tables.table import Table

# Scripts without spaces count a word for each character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\d_][^\s\u0e00-\u9fff]*")
_LEAST_WORDS, _CELLS_TRIED = 3, 200


def embedded_columns(
    table: Table, texts: list[int], encoders: Mapping[Medium, str]
) -> dict[int, Column]:
    """Those of these columns of text that hold pictures, or prose for which there is an encoder.

    Names of pictures that are nowhere to be found only name their rows.
    """
    texts = [at for at in texts if table.cells[at].vectors is None]
    paths = [at for at in texts if _are_picture_names(table.cells[at])]
    pictures = [at for at in paths if _folder_of(table, at) is not None]
    others = [at for at in texts if at not in paths and not oddities.has_id_name(table.header[at])]
    prose = []
    if "prose" in encoders:
        prose = [at for at in others if is_prose(table, at)]
        if not (prose or pictures):  # The user has named an encoder, and so has something for it.
            prose = sorted(others, key=lambda at: _words(table.cells[at]))[-1:]
    used = {encoders.get("picture")} if pictures else set()
    used |= {encoders["prose"]} if prose else set()
    for medium, name in encoders.items():
        if name not in used:
            sought = f"Neither the table's folder nor {Path.cwd()} has the files of"
            lost = listed([table.names[at] for at in paths]) if medium == "picture" else ""
            what = "paths of pictures" if medium == "picture" else "prose"
            raise InputError(
                f"dataset.encoder={name} needs an input column with {what}, and {table.path} has "
                f"none. {f'{sought} {lost}.' if lost else table.overview()}"
            )
    encoder = encoders.get("picture", PIXELS)
    found = {at: Column(table.names[at], "picture", encoder=encoder) for at in pictures}
    return found | {at: Column(table.names[at], "prose", encoder=encoders["prose"]) for at in prose}


def is_prose(table: Table, position: int) -> bool:
    """Whether a column of text has several words to a cell, and is more than a few levels."""
    cells = table.cells[position]
    if not cells.is_text or cells.vectors is not None:
        return False
    is_varied = len(cells.counts) > FEW or oddities.is_identifier(table.header[position], cells)
    return is_varied and _words(cells) >= _LEAST_WORDS and not _are_picture_names(cells)


def contents_of(table: Table, position: int, column: Column, codes: Codes) -> np.ndarray:
    """What each of the column's `labels` stands for, or None where it marks a missing value."""
    cells = table.cells[position]
    found = np.array(cells.labels.to_pylist(), dtype=object)
    if column.kind == "picture":
        folder = _folder_of(table, position) or _folders(table)[0]
        found[:] = [_path(folder, name) for name in found]
    elif column.kind == "vector" and cells.vectors is not None:
        found[cells.rows] = cells.vectors
    found[cells.marks(codes)] = None
    return found


def identity_of(content: Content | None, column: Column) -> float | str:
    """A number that equal contents share, NaN for a missing one, or why it cannot be used."""
    if content is None:
        return np.nan
    if isinstance(content, Path):
        try:
            return picture_fingerprint(content)
        except PictureError as error:
            return str(error)
    if column.kind == "vector":
        if not isinstance(content, np.ndarray) or len(content) != column.width:
            return f"the cell is no list of {column.width:,} numbers"
        if not np.isfinite(content).all():
            return "the list holds NaN or infinity"
    return fingerprint(content)


def _tried(cells: Cells) -> list[str]:
    known = np.flatnonzero(~cells.marks())
    return list(cells.labels.take(known[:: 1 + len(known) // _CELLS_TRIED]).to_pylist())


def _words(cells: Cells) -> float:
    tried = _tried(cells)
    return sum(len(_WORD.findall(text[:1000])) for text in tried) / max(1, len(tried))


def _are_picture_names(cells: Cells) -> bool:
    return oddities.are_picture_names(_tried(cells))


def _folders(table: Table) -> list[Path]:
    """Where a relative path may start."""
    return (
        [table.path.absolute().parent, Path.cwd()] if isinstance(table.path, Path) else [Path.cwd()]
    )


def _folder_of(table: Table, position: int) -> Path | None:
    """The first of the `_folders` in which any of the column's files is found."""
    tried = _tried(table.cells[position])
    found = (home for home in _folders(table) if any(isfile(_path(home, name)) for name in tried))  # noqa: PTH113
    return next(found, None)


def _path(folder: Path, name: str) -> Path:
    """A table may have been written on Windows."""
    name = name.replace("\\", "/")
    return Path.home() / name[2:] if name.startswith("~/") else folder / name
