"""The errors for a file that is damaged or too large, whether it holds a table or images."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError

from spikecli.core.devices import CPU
from spikecli.core.errors import InputError
from spikecli.core.memory import require_bytes

_DAMAGE = (
    *(ValueError, NotImplementedError, StopIteration),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, CalamineError, pa.ArrowTypeError),
)


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    """Turn what a library raises in reading this file into an `InputError` that names it."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except EOFError as error:
        raise InputError(f"{path} cannot be read, as it is cut off: {error}.") from error
    except _DAMAGE as error:
        kind = f" as a {path.suffix} file" * bool(path.suffix)
        raise InputError(f"{path} cannot be read{kind}: {error}") from error


def require_size(
    path: Path, size: int, limit: int, unit: str, bytes_each: int, advice: str
) -> None:
    """Refuse a file that is past its limit, or whose reading does not fit in memory."""
    if size > limit:
        raise InputError(f"{path} has {size:,} {unit}, and the limit is {limit:,}. {advice}")
    require_bytes(size * bytes_each, CPU, f"Reading {path}", advice)
