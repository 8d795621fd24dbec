"""The refusal of a table's file that is too large."""

from pathlib import Path

from spikecli.core.errors import InputError
from spikecli.core.hardware import CPU
from spikecli.core.memory import require_bytes

SHRINK = "Save fewer rows or columns."


def require_size(path: Path, size: int, limit: int, unit: str, bytes_each: int) -> None:
    """Refuse a file that is past its limit, or whose reading does not fit in memory."""
    if size > limit:
        raise InputError(f"{path} has {size:,} {unit}, and the limit is {limit:,}. {SHRINK}")
    require_bytes(size * bytes_each, CPU, f"Reading {path}", SHRINK)
