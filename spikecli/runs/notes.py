"""Listening to `core.errors.note`, which says what was done and is no warning."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _Listener(logging.Handler):
    def __init__(self, hear: Callable[[str], object]) -> None:
        super().__init__()
        self._hear = hear

    def emit(self, record: logging.LogRecord) -> None:
        self._hear(record.getMessage())


@contextmanager
def hearing_notes(hear: Callable[[str], object]) -> Iterator[None]:
    """Call `hear` with each note that is made in this context."""
    logger, listener = logging.getLogger("spikecli.notes"), _Listener(hear)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(listener)
    try:
        yield
    finally:
        logger.removeHandler(listener)
        logger.setLevel(level)
