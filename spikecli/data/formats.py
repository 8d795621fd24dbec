"""The kinds of file that can be read, and the limits on their size."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from spikecli.core.errors import InputError
from spikecli.core.hardware import CPU
from spikecli.core.memory import require_bytes
from spikecli.data.table import Skipped, Table

MOST_TEXT_BYTES = 250_000_000
MOST_CELLS = 200_000_000

_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".json", ".npy", ".pkl", ".zip", ".gz", ".bz2", ".xz"}
_SHRINK = "Save fewer rows or columns."
_FOR_IMAGES = " For images, add dataset=images."

Columns = Iterator[tuple[str, pd.Series]]


def read_by_suffix(path: Path, skipped: Skipped, read_text: Callable[[], Table]) -> Table:
    """Read Parquet and NPZ by their suffix, and anything else with `read_text`."""
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            fault = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path.absolute()} {fault}.{_FOR_IMAGES * path.is_dir()}")
        if suffix in _OTHER_FORMATS:
            raise InputError(f"{path} cannot be read. Save or unpack it as CSV, Parquet or NPZ.")
        if suffix in _BINARY_READERS:
            table = _read_binary(path, skipped, _BINARY_READERS[suffix])
        else:
            _require_size(path, path.stat().st_size, MOST_TEXT_BYTES, "bytes of text", 40)
            table = read_text()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    if table.cells.empty:
        raise InputError(f"{path} has no rows of data.")
    return table


def _require_size(path: Path, size: int, limit: int, unit: str, bytes_each: int) -> None:
    if size > limit:
        raise InputError(f"{path} has {size:,} {unit}, and the limit is {limit:,}. {_SHRINK}")
    require_bytes(size * bytes_each, CPU, f"Reading {path}", _SHRINK)


def _read_binary(path: Path, skipped: Skipped, reader: Callable[[Path], Columns]) -> Table:
    try:
        columns = list(reader(path))
    except InputError:
        raise
    except (ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a {path.suffix} file: {error}") from error
    cells = pd.DataFrame({index: column for index, (_, column) in enumerate(columns)})
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    skipped.require_within(path, len(cells))
    cells = cells[~cells.index.isin(skipped.lines)]
    return Table(path, [name.strip() for name, _ in columns], cells, skipped)


def _parquet_columns(path: Path) -> Columns:
    from pyarrow.parquet import read_metadata

    metadata = read_metadata(path)
    _require_size(path, metadata.num_rows * metadata.num_columns, MOST_CELLS, "cells", 40)
    frame = pd.read_parquet(path)
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        # An index is a column too, unless it only numbers the rows.
        if level.name is not None or level.dtype.kind not in "iu":
            yield "" if level.name is None else str(level.name), pd.Series(level)
    for name, column in frame.reset_index(drop=True).items():
        yield str(name), column


def _npz_columns(path: Path) -> Columns:
    """A vector is one column, and a matrix X is the columns X1, X2, …."""
    with zipfile.ZipFile(path) as packed:
        size = sum(member.file_size for member in packed.infolist())
    _require_size(path, size, 8 * MOST_CELLS, "bytes of arrays", 5)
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


_BINARY_READERS = {".parquet": _parquet_columns, ".pq": _parquet_columns, ".npz": _npz_columns}
