"""One writer for each directory. The system holds the lock, so it ends with its process."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from spikecli.core.errors import InputError, warn

# The file stays when the lock ends, or two processes could each lock a file of their own.
LOCK = ".lock"
# Lustre mounted without flock, and NFS without its lock service, answer with these.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Make the directory if need be, and keep other writers out. A thread may nest this.

    Raises:
        InputError: if another process holds the directory, or nothing can be written there.
    """
    with ExitStack() as held:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            held.enter_context(_lock_of(directory))
        except Timeout:
            raise InputError(
                f"{directory} is in use by another run. Wait for it, or choose another directory."
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise InputError(f"Cannot write to {directory}: {error.strerror}.") from error
            warn("This file system has no locks, so start only one run in each directory.")
        if not os.access(directory, os.W_OK):  # An earlier lock's file can still be opened there.
            raise InputError(f"Cannot write to {directory}: it is read-only.")
        yield


def is_locked(directory: Path) -> bool:
    """Whether another process is writing there."""
    try:
        if (directory / LOCK).exists():
            with _lock_of(directory):
                pass
    except OSError as error:
        return isinstance(error, Timeout)
    return False


def _lock_of(directory: Path) -> BaseFileLock:
    # A soft lock is a file's existence, which would outlive a job that was killed on another node.
    path = directory.resolve() / LOCK
    return FileLock(path, timeout=0, is_singleton=True, fallback_to_soft=False)
