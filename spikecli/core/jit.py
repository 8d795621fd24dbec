"""How this package compiles with numba. Importing numba is slow, so import this module late."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numpy import ndarray

Function = TypeVar("Function", bound=Callable[..., Any])

# For helpers that allocate nothing: counting references to their slices would slow them.
INLINED = {"fastmath": {"contract"}, "forceinline": True, "_nrt": False}
_CACHE_LINE = 64


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` that releases the GIL for `map_threads`, and keeps its machine code on disk.

    The cache lies beside the source or, for a read-only install, in the user's cache folder.
    Where neither can be written, the function is compiled anew in each process.
    """

    def decorate(function: Function) -> Function:
        settings = {"nogil": True, "error_model": "numpy"} | options
        try:
            return numba.njit(cache=True, **settings)(function)
        except RuntimeError:  # numba finds no folder to write to.
            return numba.njit(**settings)(function)

    return decorate


@compiled()
def scratch(count: int, width: int, like: ndarray) -> ndarray:
    """An empty (count, width) that starts on a cache line."""
    memory = np.empty(count * width + _CACHE_LINE, like.dtype)
    start = -np.int64(memory.ctypes.data) % _CACHE_LINE // memory.itemsize
    return memory[start : start + count * width].reshape(count, width)
