"""JSON and CSV files that are either whole or absent, and in which text stays text."""

import csv
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from packaging.version import Version

from spikecli.core.checks import conform
from spikecli.core.errors import InputError, SettingError
from spikecli.core.storage import require_known_format

# A spreadsheet takes a cell that starts like this for a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# Before 3.1, pandas reads floats to about twelve digits unless asked; since, asking is deprecated.
_EXACT_FLOATS: dict[str, Any] = (
    {"float_precision": "round_trip"} if Version(pd.__version__) < Version("3.1") else {}
)


class DamagedFileError(InputError):
    """A stored file cannot be read, or does not hold what was written."""

    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(path, str(reason))

    def __str__(self) -> str:
        return "Cannot read {}: {}".format(*self.args)


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Name the file, if working on its content shows that it is not as it was written."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, yaml.YAMLError) as error:
        raise DamagedFileError(
            path, error if isinstance(error, InputError) else repr(error)
        ) from error


def require_contained(path: Path) -> Path:
    """Refuse a stored file that is a link out of its directory, a device or a pipe."""
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(path.parent)):
        raise DamagedFileError(path, "it is a link that leads out of its directory.")
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise DamagedFileError(path, "it is no ordinary file.")
    return path


def require_plain_names(names: Iterable[str], listed_in: Path) -> None:
    """Refuse a stored name of a table or a job that is a path."""
    for name in names:
        if name in ("", ".", "..") or re.search(r"[/\\\0]|^[A-Za-z]:", name):
            raise DamagedFileError(listed_in, f"it lists {name!r}, which is no name within it.")


def require_fields(content: Mapping[str, Any], fields: Mapping[str, Any], path: Path) -> None:
    """Refuse a file's content unless it has these fields, each as its annotation says."""
    for name, annotation in fields.items():
        try:
            value = conform(name, stored := content.get(name), annotation)
            if value is not stored and json.dumps(value) != json.dumps(stored):
                raise SettingError(name, stored, "of the type that it was written as")
        except SettingError as error:
            reason = f"{name} must be {error.allowed}." if name in content else f"it lacks {name}."
            raise DamagedFileError(path, reason) from None


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` once it is written and on the disk."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        temporary.unlink(missing_ok=True)  # A link of that name would be written through.
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def unfinished_files(directory: Path) -> list[Path]:
    """What `atomically` leaves when its process is killed."""
    return list(directory.glob(".*.partial"))


def write_text(path: Path, text: str) -> None:
    with atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Strict JSON: NaN and infinity become null."""
    write_text(path, json.dumps(_strict(content), indent=2, allow_nan=False) + "\n")


def read_json(path: Path, fields: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A JSON object of a known format, which must have these fields, each of its type."""
    require_contained(path)
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedFileError(path, error) from error
    if not isinstance(content, dict):
        raise DamagedFileError(path, "it holds no JSON object.")
    if isinstance(version := content.get("format_version"), int):
        require_known_format(version, path)  # A later format may have other fields.
    require_fields(content, fields or {}, path)
    return content


def write_table(path: Path, table: pd.DataFrame) -> None:
    """CSV at full precision. Text that would pass for a formula gets a leading apostrophe."""
    with atomically(path) as temporary:
        _map_text(table, _as_text).to_csv(temporary, index=False, lineterminator="\n")


def text_columns(table: pd.DataFrame) -> list[str]:
    """The columns that hold text, such as the labels 007 and true."""
    others = table.select_dtypes(exclude=["number", "bool"])
    return [str(name) for name in others if any(isinstance(cell, str) for cell in others[name])]


def read_table(path: Path, text: Sequence[str] = ()) -> pd.DataFrame:
    """The inverse of `write_table`, given the table's `text_columns`."""
    kinds: dict[Any, Any] = dict.fromkeys(map(_as_text, text), str)
    require_contained(path)
    try:
        table = pd.read_csv(
            path, dtype=kinds, keep_default_na=False, na_values=[""], **_EXACT_FLOATS
        )
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":
                raise ValueError("it is cut short: its last line has no end.")
    except (OSError, ValueError) as error:
        raise DamagedFileError(path, error) from error
    return _map_text(table, _from_text)


def read_cells(path: Path, rows: int) -> dict[str, list[str]]:
    """A table's first rows as they are written, by column."""
    require_contained(path)
    try:
        with path.open(encoding="utf-8", newline="") as file:
            lines = list(islice(filter(None, csv.reader(file)), rows + 1))
    except (OSError, ValueError, csv.Error) as error:
        raise DamagedFileError(path, error) from error
    return {_from_text(name): cells for name, *cells in zip(*lines, strict=False)}


def _map_text(table: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    changed = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        changed[name] = pd.Series([change(cell) for cell in table[name]], table.index, object)
    return changed.rename(columns=change)


def _as_text(cell: Any) -> Any:
    is_risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_risky else cell


def _from_text(cell: Any) -> Any:
    is_marked = isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell[1:])
    return cell[1:] if is_marked else cell


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
