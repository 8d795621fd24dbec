"""Row blocks that keep memory bounded, and the refusal of work that cannot fit."""

import math
from collections.abc import Iterator

import psutil
import torch

from spikecli.core import cgroups
from spikecli.core.errors import CapacityError

# A CPU block should stay in cache; a GPU block should outweigh the cost of launching it.
_BLOCK_ENTRIES = {"cpu": 2**18, "cuda": 2**25}


def row_blocks(rows: int, columns: int, device: torch.device) -> Iterator[slice]:
    """Cut the rows of a (rows, columns) matrix into slices of bounded size."""
    step = max(1, _BLOCK_ENTRIES[device.type] // max(1, columns))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def free_bytes(device: torch.device) -> int:
    """The memory that new arrays on this device can take."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return int(min(psutil.virtual_memory().available, cgroups.free_memory(), _free_address_space()))


def _free_address_space() -> float:
    """The bytes that `ulimit -v` and `ulimit -d` leave, on the systems that enforce them."""
    process = psutil.Process()
    if not hasattr(process, "rlimit"):
        return math.inf
    used, free = process.memory_info(), math.inf
    for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
            free = min(free, max(0, limit - taken))
    return free


def require_bytes(needed: float, device: torch.device, what: str, advice: str) -> None:
    """Refuse `what` if it needs more memory than is free."""
    free = free_bytes(device)
    if needed > free:
        raise CapacityError(
            f"{what} needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are free "
            f"on {device}. {advice}"
        )


def largest_order(copies: float, device: torch.device) -> int:
    """The largest n for which this many float64 matrices of shape (n, n) fit."""
    return math.isqrt(int(free_bytes(device) / (8 * copies)))


def require_matrices(n: int, copies: float, device: torch.device, what: str, advice: str) -> None:
    """Refuse `what` if this many float64 matrices of shape (n, n) do not fit."""
    fits = f"The largest n that fits is about {largest_order(copies, device):,}."
    require_bytes(8 * copies * n * n, device, f"{what} at n={n:,}", f"{fits} {advice}".strip())
