"""Vectors on disk by their content, so that no job embeds what another has."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from filelock import FileLock

from spikecli.core.errors import InputError

# From the positions of some keys to batches of positions with their vectors.
Compute = Callable[[list[int]], Iterable[tuple[list[int], np.ndarray]]]


def cached(model: str, keys: Sequence[bytes], compute: Compute) -> np.ndarray:
    """The float32 vectors (m, width) of these keys, of which `compute` makes the unknown ones.

    `model` says all else that they depend on. One process at a time has a model's file, so
    parallel jobs wait for the first and then find its vectors. A job that is stopped keeps the
    batches that it has finished.
    """
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "spikecli")
    path = folder / f"{hashlib.sha256(model.encode()).hexdigest()[:32]}.sqlite"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")), closing(sqlite3.connect(path)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            positions = {key: at for at, key in enumerate(keys)}
            if unknown := [at for key, at in positions.items() if _stored(store, key) is None]:
                for batch, vectors in compute(unknown):
                    blobs = (vector.tobytes() for vector in vectors.astype("<f4"))
                    rows = zip((keys[at] for at in batch), blobs, strict=True)
                    store.executemany("INSERT INTO vectors VALUES (?, ?)", rows)
                    store.commit()
            return np.stack([np.frombuffer(_stored(store, key)[0], "<f4") for key in keys])
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"The cache of features, {path}, cannot be used: {error}. Delete it, or set "
            "XDG_CACHE_HOME to another folder."
        ) from error


def _stored(store: sqlite3.Connection, key: bytes) -> tuple[bytes]:
    return store.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone()
