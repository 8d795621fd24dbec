"""Long computations report progress here, without knowing whether anything shows it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Advance(Protocol):
    def __call__(self, steps: float = 1, note: str = "") -> None:
        """Record finished steps, with a short note such as the current error. Thread-safe."""


Display = Callable[[str, float | None], AbstractContextManager[Advance]]

_displays: list[Display] = []


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Within this context, `display` shows every task."""
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()


def task(title: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Open a task of `total` steps: `with task("Training", epochs) as advance: ...`."""
    return _displays[-1](title, total) if _displays else nullcontext(_ignore)


def track(items: Sequence[Item], title: str) -> Iterator[Item]:
    """Iterate over `items` as a task.

    Args:
        items: what to iterate over, each item a step.
        title: the words beside the progress bar.

    Example:
        >>> [2 * size for size in track([1, 2], "Doubling")]
        [2, 4]
    """
    with task(title, len(items)) as advance:
        for item in items:
            yield item
            advance()


def _ignore(steps: float = 1, note: str = "") -> None:
    pass
