"""The base of every declarative piece: kernels, activations, estimators and fitted models."""

import inspect
from collections.abc import Hashable
from functools import cache
from numbers import Number
from typing import Any, Self, get_type_hints

from spikecli.core.checks import conform
from spikecli.core.errors import InputError

# A tensor of up to this many values is a key by those values.
_LARGEST_KEY = 2**16


class Part:
    """An object that its constructor's arguments describe completely.

    Write a part as a frozen dataclass. Its fields are then checked against their annotations
    (see `spikecli.core.checks`), it can be built from YAML, and it can be saved without pickle.
    A plain class works too, if it keeps each argument in an attribute of the same name.

    Example:
        >>> from dataclasses import dataclass
        >>> from spikecli.core.checks import Count
        >>> @dataclass(frozen=True)
        ... class Grid(Part):
        ...     points: Count = 10
        >>> Grid().replace(points=1e3).arguments()
        {'points': 1000}
    """

    def __post_init__(self) -> None:
        kind: type = type(self)
        for name, value in self.arguments().items():
            object.__setattr__(self, name, conform(name, value, _annotations(kind)[name]))

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that would build this part again."""
        try:
            return {name: getattr(self, name) for name in parameters(type(self))}
        except AttributeError as error:
            raise InputError(
                f"{type(self).__name__} must keep its argument '{error.name}' in an attribute "
                "of that name, so that it can be copied and saved."
            ) from error

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed."""
        return type(self)(**self.arguments() | changes)


def parameters(kind: type) -> tuple[str, ...]:
    """The names of the arguments that a class takes."""
    return tuple(_annotations(kind))


def state_of(value: Any) -> Hashable:
    """A key for what a value is now, by all the attributes of the parts within it.

    A part's own `==` will not do: a plain class can change, and a subclass of a dataclass inherits
    a comparison that ignores its further attributes.

    Raises:
        TypeError: if the value holds anything that could change unseen, such as a large tensor.
    """
    if isinstance(value, Part):
        return state_of((type(value), *vars(value).items()))
    if isinstance(value, tuple | list):
        return tuple(map(state_of, value))
    # A tensor is known by its method, since a mistyped key is refused before torch is imported.
    if hasattr(value, "numel") and value.numel() <= _LARGEST_KEY:
        return value.shape, value.dtype, value.numpy(force=True).tobytes()
    if value is None or isinstance(value, Number | str | type) or inspect.isfunction(value):
        return value
    raise TypeError(f"The state of a {type(value).__name__} cannot be told.")


@cache
def _annotations(kind: type) -> dict[str, Any]:
    """The annotation of each argument, or Any where it has none."""
    hints = get_type_hints(kind, include_extras=True)
    return {name: hints.get(name, Any) for name in inspect.signature(kind).parameters}
