"""The errors and warnings that are meant for users, and so are shown without a traceback."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_notes = logging.getLogger("spikecli.notes")
_notes.setLevel(logging.INFO)
# Each returns whether the note goes on to the earlier ones, and at last to the logger.
_listeners: list[Callable[[str], bool]] = []


class SpikeError(Exception):
    """A failure whose message names its cause."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(SpikeError, ValueError):
    """Settings or data that cannot be used."""


class SettingError(InputError):
    """One key has a value that is not allowed.

    Args:
        key: the key, as the user would type it.
        value: the value that was given.
        allowed: the words that complete "it must be ...".

    Example:
        >>> print(SettingError("n", 0, "1 or more"))
        n=0 is not allowed: it must be 1 or more.
    """

    def __init__(self, key: str, value: object, allowed: str) -> None:
        super().__init__(key, value, allowed)
        self.key, self.value, self.allowed = key, value, allowed

    def __str__(self) -> str:
        shown = "null" if self.value is None else self.value
        return printable(f"{self.key}={shown} is not allowed: it must be {self.allowed}.")


class NumericalError(SpikeError, ArithmeticError):
    """A computation diverged or did not converge, so there is no answer to show."""


class CapacityError(SpikeError, MemoryError):
    """The work does not fit in memory."""


class SpikeWarning(UserWarning):
    """The result stands, but its reader must know something about it."""


class PseudoInverseWarning(SpikeWarning):
    """Float64 could not solve a system, so the fit is the pseudo-inverse's."""


def note(message: str) -> None:
    """Say what was done. The command line prints it, and records it in run.json."""
    if all(listen(printable(message)) for listen in _listeners[::-1]):
        _notes.info("%s", printable(message))


@contextmanager
def hearing_notes(hear: Callable[[str], object], passes_on: bool = True) -> Iterator[None]:
    """Call `hear` with each note that is made in this context."""

    def listen(message: str) -> bool:
        hear(message)
        return passes_on

    _listeners.append(listen)
    try:
        yield
    finally:
        _listeners.remove(listen)


@contextmanager
def held_notes() -> Iterator[list[str]]:
    """List the notes of this context instead of giving them."""
    held: list[str] = []
    with hearing_notes(held.append, passes_on=False):
        yield held


def printable(text: str) -> str:
    """The text with its control characters escaped, but for line ends and tabs."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def warn(message: str, category: type[SpikeWarning] = SpikeWarning) -> None:
    """Issue a `SpikeWarning`. The command line prints it, and records it in run.json."""
    warnings.warn(printable(message), category, stacklevel=2)
