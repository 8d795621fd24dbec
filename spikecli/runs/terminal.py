"""The terminal: progress and messages on stderr, results on stdout. Nothing is read as markup."""

import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from spikecli.core import progress
from spikecli.core.errors import printable

if TYPE_CHECKING:  # An error is shown without waiting for pandas.
    import pandas as pd

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_SHOW_AFTER_SECONDS, _LOG_EVERY_SECONDS = 0.7, 15
_PROSE_WIDTH = 100


def say(message: str) -> None:
    out.print(printable(message), soft_wrap=True)


def show_step(message: str) -> None:
    err.print(printable(message), soft_wrap=True)


def show_note(message: str) -> None:
    err.print(Text.assemble(("note: ", "dim"), printable(message)), soft_wrap=True)


def show_traceback(*exception: Any) -> None:
    """A `sys.excepthook`. A fault's message may quote a file too."""
    sys.stderr.write(printable("".join(traceback.format_exception(*exception))))


def show_warning(message: str) -> None:
    err.print(Text.assemble(("warning: ", "yellow"), printable(message)), soft_wrap=True)


def show_error(message: str) -> None:
    err.print(Text.assemble(("error: ", "bold red"), printable(message)), soft_wrap=True)


def say_wrapped(text: str) -> None:
    """Prose, broken at spaces for a terminal. A pipe gets each paragraph as one line."""
    out.print(printable(text), soft_wrap=not out.is_terminal, width=min(out.width, _PROSE_WIDTH))


def show_table(rows: "pd.DataFrame") -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for name in rows:
        table.add_column(printable(str(name)), overflow="fold")
    for row in rows.itertuples(index=False):
        table.add_row(*map(short, row))
    out.print(table)


def short(value: object, digits: int = 4) -> str:
    """A value as tables show it: a few digits, and nothing where it is missing."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.{digits}g}" if isinstance(value, float) else printable(str(value))


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show long tasks as bars or, where stderr is no terminal, as a line now and then."""
    if not err.is_terminal:
        with progress.shown_by(_logged_task):
            yield
        return
    with _Bars() as bars, progress.shown_by(bars.open_task):
        yield


class _Bars(Progress):
    def __init__(self) -> None:
        title, note = (TextColumn(f"{{task.{name}}}", markup=False) for name in _TEXT_FIELDS)
        columns = (title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), note)
        super().__init__(*columns, console=err, transient=True, refresh_per_second=4)

    def get_renderables(self) -> Iterable[RenderableType]:
        yield self.make_tasks_table(t for t in self.tasks if (t.elapsed or 0) > _SHOW_AFTER_SECONDS)

    @contextmanager
    def open_task(self, title: str, total: float | None) -> Iterator[progress.Advance]:
        task = self.add_task(printable(title), total=total, note="")
        try:
            yield lambda steps=1, note="": self.update(task, advance=steps, note=printable(note))
        finally:
            self.remove_task(task)


_TEXT_FIELDS = ("description", "fields[note]")


@contextmanager
def _logged_task(title: str, total: float | None) -> Iterator[progress.Advance]:
    done, last_line = 0.0, time.monotonic()

    def advance(steps: float = 1, note: str = "") -> None:
        nonlocal done, last_line
        done += steps
        if time.monotonic() - last_line > _LOG_EVERY_SECONDS:
            last_line = time.monotonic()
            share = f"{done / total:.0%}" if total else f"step {done:g}"
            show_step(f"{title}: {share} {note}".strip())

    yield advance
