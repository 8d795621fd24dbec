"""Annotations that say which values a setting takes, and the check that enforces them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from spikecli.core.errors import SettingError
from spikecli.core.words import joined


@dataclass(frozen=True)
class Rule:
    """A condition on a number, with the words that complete "it must be ...".

    Args:
        allowed: those words.
        accepts: whether a number meets the condition.

    Example:
        >>> Share = Annotated[float, Rule("at most 1", lambda value: value <= 1)]
        >>> conform("share", 1, Share)
        1.0
    """

    allowed: str
    accepts: Callable[[float], bool]


def at_most(limit: int) -> Rule:
    """The limit of a size, past which the work would never end. It follows another rule."""
    return Rule(f"at most {limit:,}", lambda value: value <= limit)


Positive = Annotated[float, Rule("a positive number", lambda value: value > 0)]
NonNegative = Annotated[float, Rule("a number that is 0 or more", lambda value: value >= 0)]
Level = Annotated[float, Rule("a number strictly between 0 and 1", lambda value: 0 < value < 1)]
Count = Annotated[int, Rule("a whole number that is 1 or more", lambda value: value >= 1)]
Index = Annotated[int, Rule("a whole number that is 0 or more", lambda value: value >= 0)]
TwoOrMore = Annotated[int, Rule("a whole number that is 2 or more", lambda value: value >= 2)]
# docs/reference/keys.md lists every limit.
Dimension = Annotated[Count, at_most(100_000)]
Depth = Annotated[TwoOrMore, at_most(10_000)]
CurvePoints = Annotated[TwoOrMore, at_most(1_000_000)]

# Settings that may name a rule in place of a number.
Height = NonNegative | Literal["auto", "theory"]
Width = Positive | Literal["auto", "theory"]
BandwidthRule = Literal["auto", "median", "adaptive"]

_PLAIN_TYPES = {
    float: "a finite number",
    int: "a whole number",
    bool: "true or false",
    str: "text",
    NoneType: "null",
}
_REFUSED = object()


def conform(key: str, value: object, annotation: Any) -> Any:
    """Return `value` as the annotated type (1e4 as 10000, a list as a tuple), or refuse it.

    Args:
        key: the setting's name, for the message.
        value: what was given.
        annotation: a type, a `Literal`, an `Annotated` type with `Rule`s, or a union, tuple or
            dictionary of these.

    Raises:
        SettingError: if the value is not allowed.

    Example:
        >>> conform("n", 1e4, Count)
        10000
        >>> conform("rho", -1, Positive)
        Traceback (most recent call last):
        spikecli.core.errors.SettingError: rho=-1 is not allowed: it must be a positive number.
    """
    converted = _convert(value, annotation)
    if converted is _REFUSED:
        raise SettingError(key, value, _describe(annotation))
    return converted


def one_of(options: list[str]) -> str:
    """Join alternatives as a sentence does: "a, b or c"."""
    return joined(options, "or")


def whole_as_int(value: Any) -> Any:
    """`value` with every whole float in it as an int, so that 1e2 and 100 are one setting."""
    if isinstance(value, dict):
        return {name: whole_as_int(item) for name, item in value.items()}
    if isinstance(value, list):
        return [whole_as_int(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key."""
    values: dict[str, Any] = {}
    for name, value in settings.items():
        key = f"{prefix}{name}"
        values |= flattened(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return values


def _convert(value: Any, annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        number = _convert(value, arguments[0])
        is_allowed = number is not _REFUSED and all(rule.accepts(number) for rule in arguments[1:])
        return number if is_allowed else _REFUSED
    if origin in (Union, UnionType):
        attempts = (_convert(value, option) for option in arguments)
        return next((attempt for attempt in attempts if attempt is not _REFUSED), _REFUSED)
    if origin is Literal:
        return value if isinstance(value, str) and value in arguments else _REFUSED
    if origin is tuple and arguments[-1] is Ellipsis:
        if not isinstance(value, list | tuple):
            return _REFUSED
        items = tuple(_convert(item, arguments[0]) for item in value)
        return _REFUSED if any(item is _REFUSED for item in items) else items
    if origin is dict:
        if not isinstance(value, Mapping):
            return _REFUSED
        entries = {str(name): _convert(item, arguments[1]) for name, item in value.items()}
        return _REFUSED if any(item is _REFUSED for item in entries.values()) else entries
    if origin is None and isinstance(annotation, type) and annotation is not Any:
        return _convert_plain(value, annotation)
    return value


def _convert_plain(value: Any, kind: type) -> Any:
    if isinstance(value, bool):
        return value if kind is bool else _REFUSED
    if kind in (int, float):
        is_number = isinstance(value, Real) and _is_finite(value)
        return kind(value) if is_number and (kind is float or value % 1 == 0) else _REFUSED
    if kind is str and isinstance(value, Integral):
        return str(value)  # A column or a folder may be named 2024.
    return value if isinstance(value, kind) else _REFUSED


def _is_finite(number: Any) -> bool:
    try:
        return math.isfinite(number)
    except OverflowError:  # A whole number past the range of a float.
        return False


def _describe(annotation: Any) -> str:
    return one_of(_alternatives(annotation))


def _alternatives(annotation: Any) -> list[str]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return [" and ".join(rule.allowed for rule in arguments[1:])]
    if origin in (Union, UnionType):
        return [words for option in arguments for words in _alternatives(option)]
    if origin is Literal:
        return [f"'{word}'" for word in arguments]
    if origin is tuple:
        item = "text, in quotes if it looks like a number" if arguments[0] is str else None
        return [f"a list [a,b,...] (each item {item or _describe(arguments[0])})"]
    if origin is dict:
        return [f"a mapping {{name:value,...}} in which each value is {_describe(arguments[1])}"]
    name = getattr(annotation, "__name__", annotation)
    return [_PLAIN_TYPES.get(annotation, f"an instance of {name}")]
