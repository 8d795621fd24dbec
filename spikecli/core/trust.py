"""Importing by name. What a user types may be anything; what a stored run names is only data."""

import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from spikecli.core.errors import InputError

_OURS = ("spikecli", "torch")
# Other parts of torch, such as its tools and tests, do more than define classes when imported.
_HARMLESS = ("spikecli.", "torch.nn.", "torch.ao.")
# While stored names are read: the stored run's place, and the folders that the user has given.
_stored: ContextVar[tuple[Path, Sequence[Path]] | None] = ContextVar("stored", default=None)


@contextmanager
def stored_names(origin: Path, folders: Sequence[Path] = ()) -> Iterator[None]:
    """Treat every name in this context as one that `origin` holds, and so a stranger's.

    It is then imported only from spikecli, torch's layers, a module that is imported already, or
    the `folders` that the user gave with --config-dir.
    """
    token = _stored.set((origin, folders))
    try:
        yield
    finally:
        _stored.reset(token)


def stored_origin() -> Path | None:
    """The stored run whose names are being read, if any."""
    return stored[0] if (stored := _stored.get()) else None


def extend_path(*folders: Path) -> None:
    """Make these folders' modules importable. They come last, and shadow no installed package."""
    sys.path.extend(str(folder) for folder in folders if str(folder) not in sys.path)


def imported(name: str) -> Any:
    """Whatever has this dotted name. Its module is imported, unless `stored_names` forbids it."""
    parts, stored = name.replace(":", ".").split("."), _stored.get()
    if stored is None:
        if parts[0] not in _OURS:
            extend_path(Path.cwd())
        return _resolved(name)
    origin, folders = stored
    is_ours = name.startswith(_HARMLESS) and not any(part.startswith("__") for part in parts)
    is_given = is_ours or _lies_in(parts[0], folders, origin)
    if (found := _resolved(name) if is_given else _already_imported(parts)) is None:
        raise InputError(
            f"{origin} names {name}, and importing that would run its code. If you trust it, give "
            f"the folder that holds {parts[0]} with --config-dir. In Python, import it first, or "
            "give config_dirs=."
        )
    if not isinstance(found, type) and _is_library_function(found):
        raise InputError(f"{origin} names {name}. A stored run may not call a library's function.")
    return found


def _resolved(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"The class {name} cannot be imported: {error}. Its module must be installed, or lie "
            "in the working directory or in a folder given with --config-dir."
        ) from error


def _lies_in(module: str, folders: Sequence[Path], origin: Path) -> bool:
    """Whether a top-level module is in a given folder, or in the working directory around one.

    A folder that merely contains the stored run does not vouch for the files within that run.
    """
    here, run = Path.cwd(), origin.resolve()
    run = run.parent if run.is_file() else run
    is_around = any(here in folder.parents for folder in folders) and not here.is_relative_to(run)
    for folder in (*folders, *[here] * is_around):
        package = (folder / module).resolve()
        is_package = package.is_dir() and not run.is_relative_to(package)
        if module.isidentifier() and (is_package or (folder / f"{module}.py").is_file()):
            extend_path(folder)
            return True
    return False


def _already_imported(parts: list[str]) -> Any:
    """Not by `getattr`, with which a package may import more of itself."""
    found = sys.modules.get(parts[0])
    for part in parts[1:]:
        found = getattr(found, "__dict__", {}).get(part)
    return found


def _is_library_function(found: object) -> bool:
    """Whether it is neither a layer nor the user's own, such as os.system or torch.hub.load."""
    from torch import nn  # Settings are composed without torch.

    home = getattr(found, "__module__", None) or "builtins"
    if isinstance(found, nn.Module) or home == "__main__":
        return False
    place = Path(getattr(sys.modules.get(home), "__file__", None) or "site-packages")
    is_installed = bool({"site-packages", "dist-packages"} & set(place.parts))
    return is_installed or home.partition(".")[0] in (*_OURS, *sys.stdlib_module_names)
