"""The kinds of file that can be read, told by their suffix."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import pandas as pd
from python_calamine import CalamineError

from spikecli.core.errors import InputError
from spikecli.data.delimited import Separator, read_delimited
from spikecli.data.layout import Layout
from spikecli.data.limits import SHRINK, require_size
from spikecli.data.names import listed
from spikecli.data.sheets import read_sheet
from spikecli.data.table import Columns, Table, columns_of

Form = Literal["text", "a spreadsheet", "arrays"]

MOST_TEXT_BYTES = 250_000_000
MOST_CELLS = 200_000_000

_SHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_OTHERS = {".json", ".npy", ".pkl", ".tar", ".tgz", ".zst", ".7z", ".rar"}
_FOR_IMAGES = " For images, add dataset=images."
_DAMAGE = (
    *(ValueError, EOFError, NotImplementedError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, CalamineError),
)


def form_of(path: Path) -> Form:
    suffix = path.suffix.lower()
    return "a spreadsheet" if suffix in _SHEETS else "arrays" if suffix in _ARRAYS else "text"


def read_table(
    layout: Layout, encoding: str, separator: Separator, sheet_key: str, sheet: str | None
) -> Table:
    """Read spreadsheets, Parquet and NPZ by their suffix, and anything else as text."""
    path = layout.path
    with _naming_faults(path):
        if not path.is_file():
            fault = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path.absolute()} {fault}.{_FOR_IMAGES * path.is_dir()}")
        match form_of(path):
            case "a spreadsheet":
                table = read_sheet(layout, sheet_key, sheet)
            case "arrays":
                table = _read_arrays(layout)
            case "text":
                table = read_delimited(_content(path), layout, encoding, separator)
    if table.cells.empty:
        raise InputError(f"{path} has no rows of data.")
    return table


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be read as a {path.suffix} file: {error}") from error


def _content(path: Path) -> bytes:
    """The bytes of a text file, unpacked. No more than the limit is ever unpacked."""
    limit = MOST_TEXT_BYTES
    if (unpack := _PACKED.get(path.suffix.lower())) is None:
        _require_text(path, path.name)
        require_size(path, path.stat().st_size, limit, "bytes of text", 40)
        return path.read_bytes()
    _require_text(path, path.stem)
    with unpack(path) as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise InputError(f"{path} unpacks to too much text: the limit is {limit:,} bytes. {SHRINK}")
    require_size(path, len(content), limit, "bytes of text", 40)
    return content


def _require_text(path: Path, name: str) -> None:
    if Path(name).suffix.lower() in {*_OTHERS, *_SHEETS, *_ARRAYS, *_PACKED}:
        raise InputError(
            f"{path} cannot be read. Unpack it, or save it as CSV, a spreadsheet, Parquet or NPZ."
        )


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as packed:
        # macOS adds a hidden twin of each file.
        files = [
            member
            for member in packed.infolist()
            if not (member.is_dir() or Path(member.filename).name.startswith("."))
        ]
        if len(files) != 1:
            names = listed([member.filename for member in files]) or "nothing"
            raise InputError(f"{path} must hold one file, but holds {names}. Unpack the table.")
        if files[0].flag_bits & 1:
            raise InputError(f"{path} needs a password. Unpack it first.")
        _require_text(path, files[0].filename)
        return packed.open(files[0])


def _read_arrays(layout: Layout) -> Table:
    path, skipped = layout.path, layout.skipped
    table = Table.of(path, _ARRAYS[path.suffix.lower()](path))
    cells = table.cells.set_axis(pd.RangeIndex(1, len(table.cells) + 1))
    skipped.require_within(path, len(cells))
    return replace(table, cells=cells[~cells.index.isin(skipped.lines)], skipped=skipped)


def _parquet_columns(path: Path) -> Columns:
    from pyarrow.parquet import read_metadata

    metadata = read_metadata(path)
    cells = metadata.num_rows * metadata.num_columns
    require_size(path, cells, MOST_CELLS, "cells", 40)
    return columns_of(pd.read_parquet(path))


def _npz_columns(path: Path) -> Columns:
    """A vector is one column, and a matrix X is the columns X1, X2, …."""
    with zipfile.ZipFile(path) as packed:
        size = sum(member.file_size for member in packed.infolist())
    require_size(path, size, 8 * MOST_CELLS, "bytes of arrays", 5)
    with np.load(path, allow_pickle=False) as archive:
        arrays = {name: np.asarray(archive[name]) for name in archive}
    lengths = {len(array) if array.ndim in (1, 2) else None for array in arrays.values()}
    if len(lengths) > 1 or None in lengths:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(
            f"{path} must hold vectors and matrices with equally many rows, but holds {shapes}."
            + _FOR_IMAGES * any(array.ndim > 2 for array in arrays.values())
        )
    for name, array in arrays.items():
        frame = pd.DataFrame(array.astype(array.dtype.newbyteorder("=")))
        for index, (field, column) in enumerate(frame.items()):
            numbered = name if frame.shape[1] == 1 else f"{name}{index + 1}"
            yield str(field) if array.dtype.names else numbered, column


_ARRAYS = {".parquet": _parquet_columns, ".pq": _parquet_columns, ".npz": _npz_columns}
_PACKED: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}
