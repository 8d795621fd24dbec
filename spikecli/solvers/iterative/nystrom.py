"""A low-rank factor L with LLᵀ ≤ K, by Cholesky with random pivots."""

from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.precision import full_precision
from spikecli.core.progress import task
from spikecli.core.seeds import Draw
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import kernel_diagonal
from spikecli.operators import Request, operator_for

#: The share of a matrix's diagonal below which a remainder is rounding noise.
NOISE = 1e-13
_PIVOTS_AT_ONCE = 64
# The pivots' rows take 20 bytes an entry, which at ten million points would outweigh L itself.
_MOST_ENTRIES = 2**27
# The inverse magnifies L's rounding by trace(K)/ridge at most. Up to here, float32 keeps 2 digits.
_LARGEST_SINGLE_TRACE = 1e5


class Nystrom(NamedTuple):
    """L (n, rank) as `factor`, with the diagonals (n,) `whole` of K and `missed` of K − LLᵀ."""

    factor: Tensor
    whole: Tensor
    missed: Tensor

    def excess(self, diagonal: Tensor) -> float:
        """About the largest eigenvalue that L misses, in units of a diagonal (n,) beside it."""
        return float((self.missed / diagonal).sum()) / max(1, self.factor.shape[1])

    def serves(self, diagonal: Tensor, rank: int, enough: float) -> bool:
        """Whether `nystrom` with these arguments would give nothing better."""
        is_exhausted = self.missed.mean() <= 100 * NOISE * self.whole.mean()
        filled = self.factor.shape[1]
        is_large = filled >= rank or is_exhausted or (filled and self.excess(diagonal) < enough)
        is_precise = self.factor.dtype == torch.float64 or _suits_single(self.whole, diagonal)
        return bool(is_large and is_precise)


@full_precision()
def nystrom(
    kernel: Kernel | None, x: Points, diagonal: Tensor, rank: int, enough: float = 0.0
) -> Nystrom:
    """Draw pivots in proportion to what is still missed.

    Args:
        kernel: k, or None for 0.
        x: the n points.
        diagonal: what the system adds to K, of shape (n,). Where that is large enough to hide the
            rounding, L is float32.
        rank: the most columns that L may have.
        enough: the `excess` at which to stop early.
    """
    if kernel is None:
        return Nystrom(x.values.new_empty(len(x), 0), *x.values.new_zeros(2, len(x)))
    whole, rng = kernel_diagonal(kernel, x.values).clamp(min=0), Draw().rng("pivots")
    dtype = torch.float32 if _suits_single(whole, diagonal) else torch.float64
    matrix = operator_for(kernel, Request(x, x, columns=0))
    factor = x.values.new_empty(len(x), rank, dtype=dtype)
    found = Nystrom(factor[:, :0], whole, whole)
    with task("Nyström factor", rank) as advance:
        while not found.serves(diagonal, rank, enough):
            known, missed, filled = found.factor, found.missed, found.factor.shape[1]
            count = min(max(_PIVOTS_AT_ONCE, rank // 8), rank - filled)
            count = min(count, max(1, _MOST_ENTRIES // len(x)))
            waits = torch.as_tensor(rng.exponential(size=len(x)), device=missed.device)
            pivots = (missed / waits).topk(count).indices  # A weighted draw without replacement.
            columns = matrix.rows(pivots).to(dtype).addmm_(known[pivots], known.T, alpha=-1)
            values, vectors = torch.linalg.eigh(columns[:, pivots])
            # Leave a little at the pivots, or R would be singular where there is no ridge.
            slack = 1e-2 * missed.mean()
            new = columns.T @ (vectors * (values.clamp(min=0) + slack).rsqrt())
            factor[:, filled : filled + count] = new
            missed = (missed - torch.linalg.vector_norm(new, dim=1).square()).clamp(min=0)
            found = Nystrom(factor[:, : filled + count], whole, missed)
            advance(count)
    return found


def _suits_single(whole: Tensor, diagonal: Tensor) -> bool:
    return bool(1e-12 < whole.mean() < 1e12 and (whole / diagonal).sum() <= _LARGEST_SINGLE_TRACE)
