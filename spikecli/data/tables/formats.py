"""The kinds of file that can be read, told by their suffix."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import scipy  # Its subpackages load on first use.

from spikecli.core.errors import InputError
from spikecli.data.faults import naming_faults, require_size
from spikecli.data.names import listed
from spikecli.data.tables.delimited import read_delimited
from spikecli.data.tables.layout import Layout
from spikecli.data.tables.sheets import read_sheet
from spikecli.data.tables.table import Table

MOST_TEXT_BYTES = 250_000_000
MOST_CELLS = 200_000_000

_SHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_OTHERS = {".npy", ".pkl", ".tar", ".tgz", ".zst", ".7z", ".rar"}
# LIBSVM's files often have no suffix. Two rows are asked for, as one could be times of day.
_LIBSVM = re.compile(rb"(?:#.*\n)*(?:[-+.\d]+(?:[ \t]+(?:qid|[1-9]\d*|0):[-+.\deE]+)+\s+){2}")
_SHRINK, _FOR_IMAGES = "Save fewer rows or columns.", " For images, add dataset=images."


def read_table(layout: Layout) -> Table:
    """The table in a file, or in a folder of Parquet files."""
    path, skipped = layout.path, layout.skipped
    with naming_faults(path):
        found = _read(layout)
    if isinstance(found, pd.DataFrame):
        skipped.require_within(path, len(found))
        lines = pd.RangeIndex(1, len(found) + 1, name="line")
        table = replace(Table.of(found, path), origins=lines, skipped=skipped)
        found = table.without(lines.isin(skipped.lines))
    if not (len(found) and found.cells):
        raise InputError(f"{path} has no rows of data.")
    return found


def _read(layout: Layout) -> Table | pd.DataFrame:
    path, suffix = layout.path, layout.path.suffix.lower()
    if path.is_dir() and any(path.rglob("*.parquet")):
        return _read_arrow(path, "parquet")
    if not path.is_file():
        fault = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path.absolute()} {fault}.{_FOR_IMAGES * path.is_dir()}")
    if suffix in _SHEETS:
        size = _unpacked_size(path) if zipfile.is_zipfile(path) else path.stat().st_size
        require_size(path, size, 4 * MOST_TEXT_BYTES, "bytes when unpacked", 5, _SHRINK)
        return read_sheet(layout)
    if suffix in _ARROW:
        return _read_arrow(path, _ARROW[suffix])
    if suffix == ".npz":
        return _read_npz(path)
    content, suffix = _content(path)
    if suffix in (".libsvm", ".svm", ".svmlight") or _LIBSVM.match(content):
        return _read_libsvm(content, layout)
    if suffix in _RECORDS:
        return _RECORDS[suffix](_decoded(content, layout))
    content = _decoded(content, layout)  # So that only one copy is held.
    return read_delimited(content, layout)


def _content(path: Path) -> tuple[bytes, str]:
    """The bytes and the suffix of a text file, unpacked. No more than the limit is unpacked."""
    limit = MOST_TEXT_BYTES
    if (unpack := _PACKED.get(path.suffix.lower())) is None:
        require_size(path, path.stat().st_size, limit, "bytes of text", 10, _SHRINK)
        return path.read_bytes(), _text_suffix(path, path.name)
    with unpack(path) as file:
        suffix = _text_suffix(path, file.name if unpack is _only_member else path.stem)
        content = file.read(limit + 1)
    if len(content) > limit:
        raise InputError(
            f"{path} unpacks to too much text: the limit is {limit:,} bytes. {_SHRINK}"
        )
    require_size(path, len(content), limit, "bytes of text", 10, _SHRINK)
    return content, suffix


def _text_suffix(path: Path, name: str) -> str:
    if (suffix := Path(name).suffix.lower()) in {".npz", *_OTHERS, *_SHEETS, *_ARROW, *_PACKED}:
        raise InputError(
            f"{path} cannot be read. Unpack it, or save it as CSV, a spreadsheet, Parquet or NPZ."
        )
    return suffix


def _decoded(content: bytes, layout: Layout) -> bytes:
    """The text in UTF-8, with plain line ends."""
    fault = f"{layout.path} is not {layout.encoding} text"
    advice = (
        "Name its encoding, such as dataset.encoding=cp1252 (Excel's CSV in Western Europe and "
        "America) or dataset.encoding=utf-16 (Excel's Unicode text)."
    )
    try:
        text = io.TextIOWrapper(io.BytesIO(content), layout.encoding).read()
    except UnicodeError as error:
        raise InputError(f"{fault}: {error}. {advice}") from error
    if "\0" in text[: text.find("\n")]:
        raise InputError(f"{fault}: it holds zero bytes. {advice}")
    return text.removeprefix("\ufeff").encode()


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
        return packed.open(files[0])


def _unpacked_size(path: Path) -> int:
    with zipfile.ZipFile(path) as packed:
        return sum(member.file_size for member in packed.infolist())


def _read_arrow(path: Path, form: str) -> pd.DataFrame:
    """Columns keep Arrow's types, in which whole numbers stay exact beside a missing value."""
    from pyarrow.dataset import dataset

    stored = dataset(path, format=form, partitioning="hive" if path.is_dir() else None)
    require_size(path, stored.count_rows() * len(stored.schema), MOST_CELLS, "cells", 40, _SHRINK)
    return stored.to_table().to_pandas(types_mapper=pd.ArrowDtype)


def _read_json(content: bytes) -> pd.DataFrame:
    """A list of records, or a record on each line."""
    is_list = content.lstrip().startswith(b"[")
    records = (
        json.loads(content)
        if is_list
        else map(json.loads, filter(bytes.strip, content.splitlines()))
    )
    return pd.DataFrame(list(records), dtype=object)


def _read_arff(content: bytes) -> pd.DataFrame:
    records, description = scipy.io.arff.loadarff(io.StringIO(content.decode()))
    frame = pd.DataFrame(records)
    nominal = [name for name in description if description[name][0] == "nominal"]
    return frame.astype(dict.fromkeys(nominal, "category"))


def _read_libsvm(content: bytes, layout: Layout) -> pd.DataFrame:
    """The label, under the target's name, and x1, x2, …. A feature that no row lists is 0."""
    try:
        from sklearn.datasets import load_svmlight_file
    except ImportError as error:
        raise InputError(
            f"{layout.path} needs scikit-learn to be read: in the clone, pip install '.[sklearn]'"
        ) from error
    sparse, labels = load_svmlight_file(io.BytesIO(content), zero_based=True)
    require_size(layout.path, sparse.shape[0] * sparse.shape[1], MOST_CELLS, "cells", 40, _SHRINK)
    frame = pd.DataFrame(sparse.toarray()).add_prefix("x").iloc[:, int(0 not in sparse.indices) :]
    features = [name for name in layout.wanted if re.fullmatch(r"x\d+", name)]
    target = next((name for name in layout.wanted if name not in features), "label")
    zeros = {name: 0.0 for name in features if name not in frame}
    return frame.assign(**zeros, **{target: labels})


def _read_npz(path: Path) -> pd.DataFrame:
    """A vector is one column, and a matrix X is the columns X1, X2, …."""
    require_size(path, _unpacked_size(path), 8 * MOST_CELLS, "bytes of arrays", 5, _SHRINK)
    with np.load(path, allow_pickle=False) as archive:
        arrays = {name: np.asarray(archive[name]) for name in archive}
    lengths = {len(array) if array.ndim in (1, 2) else None for array in arrays.values()}
    if len(lengths) > 1 or None in lengths:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(
            f"{path} must hold vectors and matrices with equally many rows, but holds {shapes}."
            + _FOR_IMAGES * any(array.ndim > 2 for array in arrays.values())
        )
    frames = []
    for name, array in arrays.items():
        frame = pd.DataFrame(array.astype(array.dtype.newbyteorder("=")))
        numbered = [f"{name}{index + 1}" for index in range(frame.shape[1])]
        names = array.dtype.names or (numbered if len(numbered) != 1 else [name])
        frames.append(frame.set_axis(list(names), axis=1))
    return pd.concat(frames, axis=1)


_ARROW = {".parquet": "parquet", ".pq": "parquet", ".feather": "feather", ".arrow": "feather"}
_RECORDS = dict.fromkeys((".json", ".jsonl", ".ndjson"), _read_json) | {".arff": _read_arff}
_PACKED: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}
