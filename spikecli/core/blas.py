"""Matrix products of tiles. On the CPU they take NumPy's BLAS, which is quick on every make."""

from contextlib import AbstractContextManager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor


def multiply(left: Tensor, right: Tensor) -> Tensor:
    """left·right, from (m, n) and (n, k) to (m, k). It carries no gradient."""
    return torch.from_numpy(left.numpy() @ right.numpy()) if left.is_cpu else left @ right


def serial_blas() -> AbstractContextManager[object]:
    """Within this context `multiply` takes one thread, so that many threads can call it."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
