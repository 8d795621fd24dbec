"""How this package compiles with numba. Importing numba is slow, so import this module late."""

import ast
import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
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
    compiled anew after a change to its file, or to any file of its package that this one imports,
    directly or through others.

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
def _imports_digest(module: str) -> str:
    """A hash of a module's source, and of all that it imports from its own top-level package."""
    sources: dict[str, bytes] = {}
    package, waiting = module.partition(".")[0], [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and name.partition(".")[0] == package:
            sources[name], imported = _read_module(name)
            waiting += imported
    return hashlib.sha256(b"\0".join(sources[name] for name in sorted(sources))).hexdigest()


@cache
def _read_module(name: str) -> tuple[bytes, list[str]]:
    """A module's source, and each name in its imports. Both are empty if `name` is no module."""
    top, *parts = name.split(".")
    stems = [Path(folder, *parts) for folder in getattr(sys.modules.get(top), "__path__", [])]
    paths = [path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))]
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        return b"", []
    source, imported = path.read_bytes(), []
    parent = name if path.name == "__init__.py" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), parent)
            imported += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    return source, imported


@compiled()
def scratch(count: int, width: int, like: ndarray) -> ndarray:
    """An empty (count, width) that starts on a cache line."""
    memory = np.empty(count * width + _CACHE_LINE, like.dtype)
    start = -np.int64(memory.ctypes.data) % _CACHE_LINE // memory.itemsize
    return memory[start : start + count * width].reshape(count, width)
