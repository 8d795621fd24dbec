"""One part from its `_target_` and keys."""

import inspect
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from spikecli.config.compose import unknown_key
from spikecli.core.errors import InputError, SettingError
from spikecli.core.parts import Part, parameters
from spikecli.core.storage import find_class

Kind = TypeVar("Kind")


class Keys(Protocol):
    """What building needs of `Settings`, which themselves build the data to count their rows."""

    frame: Any

    def read(self, key: str) -> Any: ...
    def take(self, key: str) -> Any: ...
    def is_left_over(self, group: str, name: str) -> bool: ...


def build(
    settings: Keys,
    group: str,
    base: type[Kind],
    node: dict[str, Any] | None = None,
    **supplies: Callable[[], object],
) -> Kind:
    """Build the group's part, or that of `node` in its place.

    `supplies` give arguments that come from elsewhere in the settings. Each is called only if
    the class takes it, so that no key is taken unless it matters.
    """
    node = dict(settings.take(group) or {}) if node is None else dict(node)
    kind = class_of(group, node)
    if not issubclass(kind, base):
        allowed = f"a subclass of {base.__module__.rpartition('.')[0]}.{base.__name__}"
        raise SettingError(f"{group}._target_", node["_target_"], allowed)
    takes = parameters(kind)
    if group == "dataset" and "frame" in takes and not node.get("path"):
        supplies["frame"] = lambda: settings.frame
    arguments = {}
    for name, value in node.items():
        if name in takes:
            arguments[name] = _build_within(settings, f"{group}.{name}", value)
        elif name != "_target_" and not settings.is_left_over(group, name):
            known = [name for name in takes if name not in supplies]
            raise unknown_key(f"{group}.{name}", known, kind.__name__)
    stated = set(arguments)
    arguments |= {name: give() for name, give in supplies.items() if name in set(takes) - stated}
    _require_complete(group, kind, arguments)
    try:
        return kind(**arguments)
    except SettingError as error:
        key = f"{group}.{error.key}" if error.key in stated else error.key
        raise SettingError(key, error.value, error.allowed) from None


def class_of(group: str, node: dict[str, Any] | None) -> type[Part]:
    if not node or not node.get("_target_"):
        advice = " A file of settings is run with --config-name." * (group == "experiment")
        raise InputError(
            f"This run needs {group}=<option>, whose file names a class as _target_.{advice}"
        )
    return find_class(str(node["_target_"]))


def _build_within(settings: Keys, key: str, value: Any) -> Any:
    is_part = isinstance(value, dict) and "_target_" in value
    return build(settings, key, Part, value) if is_part else value


def _require_complete(group: str, kind: type, arguments: dict[str, Any]) -> None:
    try:
        inspect.signature(kind).bind(**arguments)
    except TypeError as error:
        raise InputError(f"{group} cannot be built as {kind.__name__}: {error}.") from error
    if missing := getattr(kind, "__abstractmethods__", None):
        raise InputError(f"{kind.__name__} must define {', '.join(sorted(missing))}.")
