"""How this package compiles with numba. Importing numba is slow, so import this module late."""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import caching
from numpy import ndarray

Function = TypeVar("Function", bound=Callable[..., Any])

# For helpers that allocate nothing: counting references to their slices would slow them.
INLINED = {"fastmath": {"contract"}, "forceinline": True, "_nrt": False}
_CACHE_LINE = 64


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` that releases the GIL for `map_threads`, and keeps its machine code on disk.

    The cache lies beside the source or, for a read-only install, in the user's cache folder.
    Where neither can be written, the function is compiled anew in each process. It is also
    compiled anew after a change to its file, or to the code or the constants that this one imports
    from its package, directly or through others.

    Args:
        options: further arguments of `numba.njit`.
    """

    def decorate(function: Function) -> Function:
        dispatcher = numba.njit(**{"nogil": True, "error_model": "numpy"} | options)(function)
        with suppress(RuntimeError):  # numba finds no folder to write to.
            dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate


class _Cache(caching.FunctionCache):
    """numba's cache, in which a full disk costs only the time to compile again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba stamps the function's own file alone, and would miss an edit to an inlined helper.
        stamp = numba.__version__, _imports_digest(function.__module__)
        self._cache_file = _CacheFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _CacheFiles(caching.IndexDataCacheFile):
    """One file for each signature, which holds its own stamp and is replaced atomically.

    numba numbers the files in an index, so two processes that compile at once can swap their code.
    """

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name_of(key), (self._source_stamp, self._dump((key, data))))

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            stamp, entry = self._load_data(self._name_of(key))
            if stamp == self._source_stamp and (found := pickle.loads(entry))[0] == key:
                return found[1]
        return None

    def _name_of(self, key: Any) -> str:
        return self._data_name(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8]))


@cache
def _imports_digest(name: str) -> str:
    """A hash of a module's source and constants, and of the modules that its globals come from."""
    package, reached, digest = name.partition(".")[0], [name], hashlib.sha256()
    for module in map(sys.modules.__getitem__, reached):  # The list grows on the way.
        digest.update(Path(inspect.getfile(module)).read_bytes())
        for value in vars(module).values():
            home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if str(home).partition(".")[0] == package and home not in reached:
                reached.append(home)
            # An imported constant does not know where it came from.
            if isinstance(value, Number | tuple | ndarray):
                digest.update(pickle.dumps(value))
    return digest.hexdigest()


@compiled()
def scratch(count: int, width: int, like: ndarray) -> ndarray:
    """An empty (count, width) that starts on a cache line."""
    memory = np.empty(count * width + _CACHE_LINE, like.dtype)
    start = -np.int64(memory.ctypes.data) % _CACHE_LINE // memory.itemsize
    return memory[start : start + count * width].reshape(count, width)
