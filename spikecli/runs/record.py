"""run.json: what a run was given and what it ran on, which is enough to repeat it."""

import hashlib
import platform
import shlex
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

import torch

_LIBRARIES = ("spikecli", "torch", "numpy", "scipy", "pandas", "numba", "hydra-core")


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return libraries | {"python": platform.python_version(), "platform": platform.platform()}


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()


def command_line(overrides: Sequence[str], folders: Sequence[Path], is_sweep: bool = False) -> str:
    flags = ["-m"] * is_sweep + [f"--config-dir={folder}" for folder in folders]
    return shlex.join(["spikecli", *flags, *overrides])


def file_hashes(paths: Iterable[str | Path]) -> dict[str, str | None]:
    """The SHA-256 of each file by its absolute path, or None where the file is gone."""
    files = [Path(path).expanduser().absolute() for path in paths]
    return {str(path): _sha256(path) if path.is_file() else None for path in files}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
