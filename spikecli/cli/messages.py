"""Errors and warnings as the terminal shows them."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spikecli.core.errors import SpikeError, SpikeWarning
from spikecli.runs import terminal

# The notes that this command has shown. The jobs of a sweep mostly repeat them.
shown_notes: set[str] = set()


def message_for(error: BaseException) -> str | None:
    """What to tell the user, or None for a fault in the code, which deserves its traceback."""
    if isinstance(error, SpikeError):
        return str(error)
    of_torch = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)
    if isinstance(error, (MemoryError, of_torch)) or "can't allocate memory" in str(error):
        return f"The run ran out of memory: {error}"
    if isinstance(error, OSError):
        return f"A file could not be read or written: {error}"
    return None


def show_note_once(message: str) -> None:
    """Show a note as one line, unless the command has shown it before."""
    if message not in shown_notes:
        shown_notes.add(message)
        terminal.show_note(message)


@contextmanager
def warnings_in_terminal() -> Iterator[None]:
    """Show each warning as one line."""

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        terminal.show_warning(str(message))

    with warnings.catch_warnings(action="always", category=SpikeWarning):
        warnings.showwarning = show
        # joblib replaces a worker that has grown, between two jobs. One that dies raises an error.
        warnings.filterwarnings("ignore", "A worker stopped while", module="joblib")
        yield
