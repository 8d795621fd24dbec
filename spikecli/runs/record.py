"""run.json: what a run was given and what it ran on, which is enough to repeat it."""

import hashlib
import os
import platform
import re
import shlex
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

import pandas as pd
import torch

from spikecli.core.devices import CPU
from spikecli.data.images import image_files

# In place of the hash of an input that was written to while its run read it.
CHANGED_MEANWHILE = "changed during the run"

_LIBRARIES = ("spikecli", "torch", "numpy", "scipy", "pandas", "numba", "hydra-core")
_CPU_INFO = Path("/proc/cpuinfo")
# Each of these makes a library use other instructions than the processor's best.
_INSTRUCTION_VARIABLES = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "MKL_ENABLE_INSTRUCTIONS")


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return libraries | {"python": platform.python_version(), "platform": platform.platform()}


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()


def devices(used: Sequence[torch.device]) -> dict[str, str | bool]:
    """The card if any work was done on one, and whether `auto` kept other work on the CPU."""
    main = next((device for device in used if device != CPU), CPU)
    is_mixed = main != CPU and CPU in used
    return {"device": str(main), "device_name": device_name(main), "partly_on_cpu": is_mixed}


def processor() -> str:
    """The CPU and the instructions in use on it, which decide how sums are rounded."""
    info = _CPU_INFO.read_text("utf-8") if _CPU_INFO.exists() else ""
    listed = re.search(r"^model name\s*: (.+)$", info, re.MULTILINE)
    name = listed[1] if listed else platform.processor() or platform.machine()
    forced = [f"{key}={os.environ[key]}" for key in _INSTRUCTION_VARIABLES if key in os.environ]
    return f"{name} ({', '.join([torch.backends.cpu.get_cpu_capability(), *forced])})"


def command_line(overrides: Sequence[str], folders: Sequence[Path], is_sweep: bool = False) -> str:
    flags = ["-m"] * is_sweep + [f"--config-dir={folder}" for folder in folders]
    return shlex.join(["spikecli", *flags, *overrides])


def file_hashes(paths: Iterable[str | Path]) -> dict[str, str | None]:
    """The SHA-256 of each file or folder of images by its absolute path, or None if it is gone."""
    return {absolute(path): file_hash(Path(path).expanduser()) for path in paths}


def frame_hash(frame: pd.DataFrame) -> str:
    """The SHA-256 of a table's column names, types and cells, with its index."""
    # A cell that has no hash, such as a list, counts as its text.
    plain = frame.apply(lambda column: column.map(str) if column.dtype == object else column)
    cells = pd.util.hash_pandas_object(plain).to_numpy().tobytes()
    return hashlib.sha256(repr(list(frame.dtypes.items())).encode() + cells).hexdigest()


def absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())


def file_hash(path: Path) -> str | None:
    if path.is_dir():
        files = sorted(path.rglob("*.parquet")) or image_files(path)
        names = {file: file.relative_to(path).as_posix() for file in files if file.is_file()}
        listing = "".join(f"{file_hash(file)}  {name}\n" for file, name in names.items())
        return hashlib.sha256(os.fsencode(listing)).hexdigest()
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
