"""An approximate inverse of A = K + diag(ridges), in memory linear in n.

Write A = LLᵀ + R. The Nyström factor L (n, rank) takes the smooth part's large eigenvalues. The
remainder R acts over short distances, so R⁻¹ ≈ GᵀG with a sparse triangular G: a diagonal where
the spike or ridge outweighs the rest of R, else Vecchia's factor. With B = GL,

    A⁻¹ ≈ Gᵀ (I + BBᵀ)⁻¹ G = Gᵀ (I − B (I + BᵀB)⁻¹ Bᵀ) G.

Nothing here changes the system that is solved: a poor approximation costs iterations alone.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from scipy.sparse import csr_array
from torch import Tensor

from spikecli.core.hardware import serial_if
from spikecli.core.memory import require_bytes, row_blocks
from spikecli.core.progress import task
from spikecli.core.seeds import Draw
from spikecli.kernels import Kernel
from spikecli.kernels.blocked import group_matrices, kernel_diagonal
from spikecli.kernels.products import gram_rows
from spikecli.kernels.sparse import evenly_spaced, sparse_product
from spikecli.solvers.dense import CholeskyInverse
from spikecli.solvers.ordering import coarse_to_fine, predecessors

NEIGHBOURS, LARGEST_RANK = 30, 2048
_PIVOTS_AT_ONCE = 64
# However cheap its product, an iteration is not counted as less than one at this n.
_LEAST_ROW_COST = 8192
_CHEAP_ITERATIONS = {"cpu": 8e4, "cuda": 2e6}
# The share of A's diagonal below which R is rounding noise.
_NOISE = 1e-13
# The inverse magnifies L's rounding by trace(K)/ridge at most. Up to here, float32 keeps 2 digits.
_LARGEST_SINGLE_TRACE = 1e5
# One thread applies a factor of this size in a millisecond or two.
_SERIAL_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """G (n, n) as `whitener`, B (n, rank) as `factor`, and (I + BᵀB)⁻¹ as `core`."""

    whitener: csr_array
    factor: Tensor
    core: CholeskyInverse
    neighbours: int

    @classmethod
    def build(
        cls, kernel: Kernel, x: Tensor, ridges: Tensor, strength: int = 1, pairs: float = math.inf
    ) -> Self:
        """For points (n, D) and ridges (n,). `strength` multiplies the rank and the neighbours.

        `pairs` is `Gram.pairs`: the cheaper an iteration is, the less it pays to save one.
        """
        row_cost = int(min(len(x), max(_LEAST_ROW_COST, 2 * pairs / len(x))))
        rank = min(strength * min(2 * math.isqrt(row_cost), LARGEST_RANK), len(x) // 2)
        needed = 8 * len(x) * (rank + 8 * strength * NEIGHBOURS)
        what = f"solver=cg at n={len(x):,}"
        require_bytes(needed, x.device, what, "Use fewer points.")
        wide, heights, is_diagonal = _split(kernel, x)
        factor, missed = nystrom(wide, x, heights + ridges, rank, _small_excess(row_cost))
        diagonal = heights + ridges + missed
        floor = _NOISE * (diagonal + torch.linalg.vector_norm(factor, dim=1).square())
        floor = floor.where(floor > 0, 1.0)  # A ReLU kernel's row at the origin is all 0.
        # The largest eigenvalue that L has missed is about their sum over the rank.
        excess = float((missed / (heights + ridges + floor)).sum()) / max(1, factor.shape[1])
        if is_diagonal and strength == 1 and excess <= _tolerable_excess(x, row_cost):
            neighbours, scales = 0, (diagonal + floor).rsqrt()
            index = torch.arange(len(x), device=x.device)
            whitener = _sparse_rows(index, index[:, None], scales[:, None])
            factor.mul_(scales[:, None].to(factor.dtype))
        else:
            if factor.dtype != x.dtype:  # For a moment it is held in both precisions.
                require_bytes(needed, x.device, what, "Use fewer points.")
            neighbours, factor = min(strength * NEIGHBOURS, len(x) - 1), factor.double()
            whitener = _vecchia(kernel, x, ridges + floor, factor, diagonal + floor, neighbours)
        core = (factor.T @ factor).double()
        core.diagonal().mul_(1 + _NOISE).add_(1)
        lower, _ = torch.linalg.cholesky_ex(core)  # A failure shows as a breakdown of the solve.
        return cls(whitener, factor, CholeskyInverse(lower), neighbours)

    def __call__(self, vector: Tensor) -> Tensor:
        """About A⁻¹·vector, (n,)."""
        white = sparse_product(self.whitener, vector)
        with serial_if(self.factor.nbytes < _SERIAL_BYTES):
            projection = white.to(self.factor.dtype) @ self.factor
            white -= self.factor @ self.core(projection.double()[:, None])[:, 0].to(projection)
        return sparse_product(self.whitener.T, white)

    @property
    def details(self) -> dict[str, float | int | str]:
        rank = self.factor.shape[1]
        parts = ["nystrom"] * (rank > 0) + ["vecchia"] * (self.neighbours > 0)
        return {"preconditioner": "+".join(parts) or "diagonal", "preconditioner_rank": rank}


def nystrom(
    kernel: Kernel | None, x: Tensor, diagonal: Tensor, rank: int, enough: float = 0.0
) -> tuple[Tensor, Tensor]:
    """L (n, rank or less) with LLᵀ ≤ K, and the diagonal (n,) of K − LLᵀ.

    This is Cholesky with random pivots, drawn in proportion to what is still missed. It stops
    early once the largest eigenvalue that it misses is about `enough` times `diagonal` (n,), the
    rest of A. Where that is large enough to hide the rounding, L is float32.
    """
    if kernel is None:
        return x.new_empty(len(x), 0), x.new_zeros(len(x))
    missed, rng = kernel_diagonal(kernel, x).clamp(min=0), Draw().rng("pivots")
    is_in_range = 1e-12 < missed.mean() < 1e12
    is_single = is_in_range and (missed / diagonal).sum() <= _LARGEST_SINGLE_TRACE
    dtype = torch.float32 if is_single else x.dtype
    factor, filled, noise = x.new_empty(len(x), rank, dtype=dtype), 0, _NOISE * float(missed.mean())
    with task("Nyström factor", rank) as advance:
        while filled < rank and missed.mean() > 100 * noise:
            if (missed / diagonal).sum() < enough * filled:
                break
            count = min(max(_PIVOTS_AT_ONCE, rank // 8), rank - filled)
            waits = torch.as_tensor(rng.exponential(size=len(x)), device=x.device)
            pivots = (missed / waits).topk(count).indices  # A weighted draw without replacement.
            columns = gram_rows(kernel, x, pivots).to(dtype)
            columns.addmm_(factor[pivots, :filled], factor[:, :filled].T, alpha=-1)
            values, vectors = torch.linalg.eigh(columns[:, pivots])
            # Leave a little at the pivots, or R would be singular where there is no ridge.
            slack = 1e-2 * missed.mean()
            new = columns.T @ (vectors * (values.clamp(min=0) + slack).rsqrt())
            factor[:, filled : filled + count] = new
            missed = (missed - torch.linalg.vector_norm(new, dim=1).square()).clamp(min=0)
            filled += count
            advance(count)
    return factor[:, :filled], missed


def _small_excess(row_cost: int) -> float:
    """Below this, more columns of L cost more than the iterations that they save."""
    return min(max(_LEAST_ROW_COST / 2 / row_cost, 0.02), 0.5)


def _tolerable_excess(x: Tensor, row_cost: int) -> float:
    """Vecchia's factor has a fixed cost for each row, so it pays sooner where products are slow."""
    return min(max(_CHEAP_ITERATIONS[x.device.type] / row_cost, 0.5), 8)


def _split(kernel: Kernel, x: Tensor) -> tuple[Kernel | None, Tensor, bool]:
    """The sum of the wide terms, the diagonal (n,) of the thin ones, and if that is all of them."""
    wide: Kernel | None = None
    heights, is_diagonal = x.new_zeros(len(x)), True
    rows = evenly_spaced(torch.arange(len(x), device=x.device), 16)
    for weight, part, _ in kernel.terms():
        mass = float(gram_rows(part, x, rows).abs_().sum())
        peak = float(kernel_diagonal(part, x[rows]).sum())
        if mass > NEIGHBOURS * peak:
            wide = weight * part if wide is None else wide + weight * part
        else:
            heights += weight * kernel_diagonal(part, x)
            is_diagonal &= mass <= 1.1 * peak
    return wide, heights, is_diagonal


def _vecchia(
    kernel: Kernel, x: Tensor, ridges: Tensor, factor: Tensor, diagonal: Tensor, neighbours: int
) -> csr_array:
    """G for R = K + diag(ridges) − LLᵀ, which has this `diagonal`. `factor` turns from L into GL.

    A row of G takes a point's value less its best prediction from the nearest earlier points,
    scaled to variance 1.
    """
    order = coarse_to_fine(x)
    earlier = predecessors(x[order], neighbours)
    groups = torch.cat([order[earlier], order[:, None]], dim=1)
    is_absent = torch.nn.functional.pad(earlier < 0, (0, 1))
    weights, last = x.new_empty(groups.shape), x.new_zeros(neighbours + 1, 1)
    last[-1] = 1
    width = (neighbours + 1) * max(factor.shape[1] // 4, neighbours + 1)
    with task("Vecchia factor", len(x)) as advance:
        # From last to first, so that a row of L is overwritten only after its last use.
        for rows in reversed(list(row_blocks(len(x), width, x.device))):
            group, absent = groups[rows], is_absent[rows]
            low = factor.index_select(0, group.ravel()).unflatten(0, group.shape)
            local = group_matrices(kernel, x[group]).baddbmm_(low, low.mT, alpha=-1)
            if absent.any():
                local.masked_fill_(absent[:, None] | absent[:, :, None], 0)
            local.diagonal(dim1=1, dim2=2).add_(ridges[group].masked_fill(absent, 1))
            lower, failed = torch.linalg.cholesky_ex(local)
            row = torch.linalg.solve_triangular(lower.mT, last, upper=True)[..., 0]
            alone = last.T * diagonal[order[rows], None].rsqrt()
            weights[rows] = row.where(failed[:, None] == 0, alone)
            factor[order[rows]] = torch.bmm(weights[rows, None], low)[:, 0]
            advance(len(group))
    return _sparse_rows(order, groups, weights)


def _sparse_rows(rows: Tensor, columns: Tensor, values: Tensor) -> csr_array:
    """The square matrix whose row rows[i] has values[i] (k,) at columns[i] (k,)."""
    back, (n, k) = rows.argsort(), columns.shape
    arrays = (values[back].ravel(), columns[back].ravel(), torch.arange(0, n * k + 1, k))
    return csr_array(tuple(array.cpu().numpy() for array in arrays), shape=(n, n))
