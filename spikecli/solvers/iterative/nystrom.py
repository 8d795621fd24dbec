"""A low-rank factor L with LLᵀ ≤ K, by Cholesky with random pivots, as large as pays."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spikecli.core.memory import require_bytes
from spikecli.core.precision import full_precision
from spikecli.core.progress import task
from spikecli.core.seeds import Draw
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import map_tiles, slices
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import kernel_diagonal
from spikecli.operators import Request, operator_for

#: The share of a matrix's diagonal below which a remainder is rounding noise.
NOISE = 1e-13
_PIVOTS_AT_ONCE, _LARGEST_RANK = 64, 4096
# The most entries in L, and in the pivots' rows, which are float64.
_MOST_ENTRIES, _ENTRIES_AT_ONCE = 2**28, 2**24
# Threads share the rows in at most so many blocks, of at least so many rows.
_BLOCKS, _LEAST_ROWS = 16, 2048
# The inverse magnifies L's rounding by up to the trace of K, in units of the remainder's diagonal.
# Up to here, float32 keeps more than a digit.
_LARGEST_SINGLE_TRACE = 5e5
# The nominal time of a multiplication and an addition, in a float32 matrix product.
_MULTIPLYING = {"cpu": 0.028, "cuda": 6e-5}
# To make an entry of L and to read it in each iteration takes as long as so many of those.
_ENTRY = 400
# The iterations fall about like rank^−0.4, so the sum is least where L takes this share of them.
_SHARE = 1 / 5
# An L that has had this share of its time is not built again for the rest.
_NEARLY = 0.4


def likely_iterations(excess: float) -> float:
    """The bound on conjugate gradients for six digits, at the condition number 1 + excess."""
    root = math.sqrt(1 + max(excess, 1e-6))
    return math.log(2e6) / math.log1p(2 / (root - 1))


class Nystrom(NamedTuple):
    """L (n, rank) as `factor`, with the diagonals (n,) `whole` of K and `missed` of K − LLᵀ."""

    factor: Tensor
    whole: Tensor
    missed: Tensor

    def excess(self, diagonal: Tensor) -> float:
        """About the largest eigenvalue that L misses, in units of a diagonal (n,) beside it."""
        return float((self.missed / diagonal).nan_to_num(0).sum()) / max(1, self.factor.shape[1])

    def is_precise(self, diagonal: Tensor) -> bool:
        """Whether L's type has the digits for an inverse, with this diagonal (n,) added to K."""
        trace = (self.whole / (diagonal + self.missed)).nan_to_num(0).sum()
        suits_single = 1e-12 < self.whole.mean() < 1e12 and trace <= _LARGEST_SINGLE_TRACE
        return self.factor.dtype == torch.float64 or bool(suits_single)


class Demand(NamedTuple):
    """What L is wanted for.

    Args:
        x: the n points.
        diagonal: what the system adds to K, of shape (n,).
        iteration: the nominal time of one iteration, for each point.
        strength: about how many times the rank that should be quickest.
    """

    x: Points
    diagonal: Tensor
    iteration: float
    strength: int = 1

    def rank(self, excess: float, dtype: torch.dtype, share: float = 1.0) -> int:
        """The rank that this share of L's time pays for, where L leaves this excess."""
        n, coordinates = self.x.values.shape
        time = share * _SHARE * self.strength**2 * likely_iterations(excess) * self.iteration
        operations = time / _MULTIPLYING[self.x.values.device.type] / (dtype.itemsize / 4)
        half = _ENTRY / 2 + coordinates  # L and its Gram matrix take rank·(rank + 2·half).
        most = self.strength * min(_LARGEST_RANK, max(_PIVOTS_AT_ONCE, _MOST_ENTRIES // n))
        return min(math.ceil(math.sqrt(half**2 + operations) - half), most, n // 2)

    def is_met_by(self, found: Nystrom, share: float = _NEARLY) -> bool:
        """Whether this L is precise enough, and has the rank that `share` of its time pays for."""
        rank = self.rank(found.excess(self.diagonal + found.missed), found.factor.dtype, share)
        is_exhausted = found.missed.mean() <= 100 * NOISE * found.whole.mean()
        is_large = found.factor.shape[1] >= rank or is_exhausted
        return bool(is_large and found.is_precise(self.diagonal))


@full_precision()
def nystrom(kernel: Kernel | None, demand: Demand) -> Nystrom:
    """L for k, or for 0 if that is None. It is float32 unless that turns out too coarse."""
    x = demand.x.values
    if kernel is None:
        return Nystrom(x.new_empty(len(x), 0), *x.new_zeros(2, len(x)))
    whole = kernel_diagonal(kernel, x).clamp(min=0)
    found = _grown(kernel, demand, whole, torch.float32)
    if not found.is_precise(demand.diagonal):
        del found
        return _grown(kernel, demand, whole, torch.float64)
    return found


def _grown(kernel: Kernel, demand: Demand, whole: Tensor, dtype: torch.dtype) -> Nystrom:
    """Draw pivots in proportion to what is still missed, for as long as they pay."""
    x, diagonal, rng = demand.x, demand.diagonal, Draw().rng("pivots")
    n, device = len(x), whole.device
    rank, most = _PIVOTS_AT_ONCE, float((whole / (diagonal + whole)).nan_to_num(0).sum())
    for _ in range(4):  # Towards the rank that would pay if L missed all of K.
        rank = demand.rank(most / max(1, rank), dtype)
    require_bytes(dtype.itemsize * n * rank, device, f"solver=cg at n={n:,}", "Use fewer points.")
    matrix, factor = operator_for(kernel, Request(x, x, columns=0)), empty(n, rank, dtype, device)
    found, filled = Nystrom(factor[:, :0], whole, whole), 0
    with task("Nyström factor", rank) as advance:
        while filled < rank and found.is_precise(diagonal) and not demand.is_met_by(found, 1.0):
            known, missed = found.factor, found.missed
            count = min(max(_PIVOTS_AT_ONCE, filled // 4), rank - filled)
            count = min(count, max(_PIVOTS_AT_ONCE // 4, _ENTRIES_AT_ONCE // n))
            waits = torch.as_tensor(rng.exponential(size=n), device=device)
            pivots = (missed / waits).topk(count).indices  # A weighted draw without replacement.
            rows, below = matrix.rows(pivots), known[pivots].double()
            values, vectors = torch.linalg.eigh(rows[:, pivots] - below @ below.T)
            # Leave a little at the pivots, or R would be singular where there is no ridge.
            mixing = vectors * (values.clamp(min=0) + 1e-2 * missed.mean()).rsqrt()
            arrays = rows.T, known, factor[:, filled : filled + count]
            gains = by_rows(_fill, arrays, (mixing.to(dtype), (below.T @ mixing).to(dtype)))
            missed = (missed - torch.cat(list(gains))).clamp(min=0)
            filled += count
            found = Nystrom(factor[:, :filled], whole, missed)
            advance(count)
    return found


def _fill(values: Any, known: Any, new: Any, mixing: Any, mixed: Any) -> Any:
    """new = values·mixing − known·mixed, and its rows' squared norms."""
    new[:] = values
    new[:] = block = new @ mixing - known @ mixed
    return (block * block).sum(1)


def by_rows(
    work: Callable[..., Any], split: Sequence[Tensor], whole: Sequence[Tensor] = ()
) -> Iterator[Tensor]:
    """`work` on blocks of the rows of `split`, and on `whole`. On the CPU it gets NumPy's arrays.

    NumPy's BLAS is the quicker on AMD's processors, and halves the work of a matrix times itself.
    """
    n, is_cpu = len(split[0]), split[0].is_cpu
    cut, shared = ([each.numpy() if is_cpu else each for each in some] for some in (split, whole))
    tiles = [(rows, rows) for rows in slices(n, max(_LEAST_ROWS, math.ceil(n / _BLOCKS)))]
    found = map_tiles(lambda rows, _: work(*(each[rows] for each in cut), *shared), tiles, is_cpu)
    return map(torch.as_tensor, found)


def empty(rows: int, columns: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """`torch.empty`, but NumPy asks for huge pages, which are far quicker on their first use."""
    if device.type != "cpu":
        return torch.empty(rows, columns, dtype=dtype, device=device)
    return torch.from_numpy(np.empty((rows, columns), f"f{dtype.itemsize}"))
