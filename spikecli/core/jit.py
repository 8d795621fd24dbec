"""How this package compiles with numba. Importing numba is slow, so import this module late."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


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
