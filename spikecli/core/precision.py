"""Torch's global switches that trade digits for speed, turned off while this package computes."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import backends

_lock, _undo = threading.Lock(), ExitStack()
_holders: list[None] = []


@contextmanager
def full_precision() -> Iterator[None]:
    """Within this context float32 is multiplied with all its digits, and cuDNN is deterministic.

    TF32 and bfloat16 keep 11 and 8 bits, which blur a fast sine. The switches are global, so the
    last thread to leave puts the user's values back.
    """
    with _lock:
        if not _holders:
            _switch_to_ieee()
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _undo.close()


@contextmanager
def switched(owner: Any, name: str, value: object) -> Iterator[None]:
    """Set one switch. `cudnn.flags` reads them all, and raises once `fp32_precision` is set."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def _switch_to_ieee() -> None:
    cudnn: Any = backends.cudnn
    mkldnn: Any = backends.mkldnn
    operations = backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn
    # From the general to the particular, so that a switch which only inherits is never set.
    for owner in (backends, cudnn, *operations):
        if owner.fp32_precision != "ieee":
            _undo.enter_context(switched(owner, "fp32_precision", "ieee"))
    _undo.enter_context(switched(cudnn, "benchmark", False))
    _undo.enter_context(switched(cudnn, "deterministic", True))
