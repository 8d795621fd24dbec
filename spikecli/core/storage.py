"""Parts saved as .npz without pickle: a JSON description beside plain arrays."""

import json
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from spikecli.core.devices import CPU
from spikecli.core.errors import InputError
from spikecli.core.parts import Part
from spikecli.core.trust import imported, stored_names

FORMAT_VERSION = 2
# It knows the classes of every layer, so this one has only its name.
_MIGRATION = "spikecli.runs.migrate:model"

Kind = TypeVar("Kind", bound=Part)


def save_part(part: Part, path: Path) -> None:
    """Write a part, and all the parts and arrays within it.

    Args:
        part: a part whose arguments are numbers, text, tensors, parts, or lists and mappings of
            these.
        path: the .npz file to write.

    Example:
        >>> from spikecli.kernels import Kernel, Laplace
        >>> save_part(Laplace(0.5), Path("kernel.npz"))
        >>> load_part(Path("kernel.npz"), Kernel)
        Laplace(bandwidth=0.5)
    """
    arrays: dict[str, Any] = {}
    description = {"format_version": FORMAT_VERSION, "part": _describe(part, arrays)}
    with path.open("wb") as file:
        np.savez(file, description=np.array(json.dumps(description)), **arrays)


def load_part(
    path: Path, kind: type[Kind], device: torch.device = CPU, folders: Sequence[Path] = ()
) -> Kind:
    """Read what `save_part` wrote, with its tensors on `device`.

    Args:
        path: the .npz file.
        kind: the class, or a base class, that the part must have.
        device: where its tensors go.
        folders: where your own classes lie, unless they are imported already. The file alone
            gets nothing imported from outside spikecli and torch.

    Raises:
        InputError: if the file holds no such part, or has a newer format.
    """
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        description = json.loads(str(arrays["description"]))
        require_known_format(description["format_version"], path)
        if description["format_version"] < FORMAT_VERSION:
            description["part"] = pkgutil.resolve_name(_MIGRATION)(description["part"])
        with stored_names(path, folders):
            part = _rebuild(description["part"], arrays, device)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # The archive, its JSON and each class fail in ways of their own.
        if isinstance(error, InputError) and str(error).startswith(str(path)):
            raise
        raise InputError(f"{path} is not a saved spikecli model: {error}") from error
    if not isinstance(part, kind):
        raise InputError(f"{path} holds a {type(part).__name__}, not a {kind.__name__}.")
    return part


def require_known_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this spikecli reads versions up to "
            f"{FORMAT_VERSION}. Upgrade spikecli."
        )


def find_class(name: str) -> type[Part]:
    """The `Part` subclass with this dotted name. Loading calls nothing else by name."""
    kind = imported(name)
    if not (isinstance(kind, type) and issubclass(kind, Part)):
        raise InputError(
            f"{name} must be a subclass of one of spikecli's base classes, such as "
            "spikecli.kernels.Kernel or spikecli.activations.Activation."
        )
    return kind


def class_name(kind: type) -> str:
    """A class's public name, which outlives a move between the files of its package."""
    package = ".".join(kind.__module__.split(".")[:2])
    is_exported = getattr(sys.modules[package], kind.__name__, None) is kind
    return f"{package if is_exported else kind.__module__}.{kind.__qualname__}"


def _describe(value: object, arrays: dict[str, Any]) -> Any:
    if isinstance(value, Part):
        fields = {name: _describe(item, arrays) for name, item in value.arguments().items()}
        return {"class": class_name(type(value)), "arguments": fields}
    if isinstance(value, torch.Tensor):
        name = f"array_{len(arrays)}"
        arrays[name] = value.detach().cpu().numpy()
        return {"array": name}
    if isinstance(value, list | tuple):
        return [_describe(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"mapping": {name: _describe(item, arrays) for name, item in value.items()}}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise InputError(
        f"An argument of type {type(value).__name__} cannot be saved. A part's arguments must be "
        "numbers, text, tensors, other parts, or lists and mappings of these."
    )


def _rebuild(description: Any, arrays: dict[str, np.ndarray], device: torch.device) -> Any:
    def rebuild_all(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: _rebuild(item, arrays, device) for name, item in fields.items()}

    match description:
        case {"class": name, "arguments": fields}:
            return find_class(name)(**rebuild_all(fields))
        case {"array": name}:
            return torch.from_numpy(arrays[name]).to(device)
        case {"mapping": fields}:
            return rebuild_all(fields)
        case list():
            return [_rebuild(item, arrays, device) for item in description]
    return description
