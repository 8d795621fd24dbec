"""An approximate inverse of A = K + diag(ridges), in memory linear in n.

Write A = LLᵀ + R. The Nyström factor L (n, rank) takes the smooth part's large eigenvalues. The
remainder R acts over short distances, so R⁻¹ ≈ GᵀG with a sparse triangular G: a diagonal where
the spike or ridge outweighs the rest of R, else Vecchia's factor. With B = GL,

    A⁻¹ ≈ Gᵀ (I + BBᵀ)⁻¹ G = Gᵀ (I − B (I + BᵀB)⁻¹ Bᵀ) G.

Nothing here changes the system that is solved: a poor approximation costs iterations alone.
"""

import math
from dataclasses import dataclass

import torch
from scipy.sparse import csr_array
from torch import Tensor

from spikecli.core.hardware import serial_if
from spikecli.core.memory import require_bytes, row_blocks
from spikecli.core.progress import task
from spikecli.geometry.distances import FEW_COORDINATES, evenly_spaced
from spikecli.geometry.ordering import ordered_neighbours
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import slices
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import group_matrices, kernel_diagonal
from spikecli.operators import matrix_of
from spikecli.operators.rates import RATES, SINGLE_SHARE
from spikecli.operators.sparse import sparse_product
from spikecli.solvers.inverses import CholeskyInverse
from spikecli.solvers.nystrom import NOISE, Nystrom, nystrom

NEIGHBOURS, LARGEST_RANK = 30, 2048
# However cheap its product, an iteration is not counted as less than one at this n.
_LEAST_ROW_COST = 8192
_CHEAP_ITERATIONS = {"cpu": 8e4, "cuda": 2e6}
# One thread applies a factor of this size in a millisecond or two.
_SERIAL_BYTES = 2**24
_ENTRIES_AT_ONCE = 2**24


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """G (n, n) as `whitener`, B (n, rank) as `scales` (n, 1) · `factor`, (I + BᵀB)⁻¹ as `core`."""

    whitener: csr_array
    scales: Tensor
    factor: Tensor
    core: CholeskyInverse
    neighbours: int

    def __call__(self, columns: Tensor) -> Tensor:
        """About A⁻¹·columns, (n, k)."""
        white = sparse_product(self.whitener, columns)
        with serial_if(self.factor.nbytes < _SERIAL_BYTES):
            projection = (self.scales * white).T.to(self.factor.dtype) @ self.factor
            weights = self.core(projection.T.double()).to(projection)
            white -= self.scales * (self.factor @ weights)
        return sparse_product(self.whitener.T, white)

    @property
    def details(self) -> dict[str, float | int | str]:
        rank = self.factor.shape[1]
        parts = ["nystrom"] * (rank > 0) + ["vecchia"] * (self.neighbours > 0)
        return {"preconditioner": "+".join(parts) or "diagonal", "preconditioner_rank": rank}


class Sketch:
    """What the preconditioners of all ridges share: the kernel's parts, L and the neighbours.

    Args:
        kernel: k.
        x: the n points.
        iteration: the nominal time of one product. The less it is, the less it pays to save one.
    """

    def __init__(self, kernel: Kernel, x: Points, iteration: float) -> None:
        self._kernel, self._x, self._device = kernel, x, x.values.device
        # The n at which a row of a fused Laplace product in float32 would take as long.
        rates = RATES[self._device.type]
        pair = SINGLE_SHARE * (rates.fused_value + 3 * rates.difference)
        self._row_cost = int(max(min(len(x), _LEAST_ROW_COST), 2 * iteration / pair / len(x)))
        self._wide, self._heights, self._is_diagonal = _split(kernel, x)
        self.wide_diagonal = kernel_diagonal(kernel, x.values) - self._heights
        self._low_rank: Nystrom | None = None

    def condition(self, ridge: float) -> float:
        """A rough bound on the condition number that L alone would leave."""
        ratios = self.wide_diagonal / (self._heights + ridge)
        return 1 + float(ratios.nan_to_num(0, math.inf).sum()) / max(1, self._rank(1))

    def preconditioner(self, ridges: Tensor, strength: int = 1) -> Preconditioner:
        """For ridges (n,). `strength` multiplies the rank and the neighbours."""
        x, added = self._x.values, self._heights + ridges
        low_rank = self._nystrom(added, strength)
        factor, diagonal = low_rank.factor, added + low_rank.missed
        floor = NOISE * (added + low_rank.whole)
        floor = floor.where(floor > 0, 1.0)  # A ReLU kernel's row at the origin is all 0.
        is_enough = low_rank.excess(added + floor) <= _tolerable_excess(x, self._row_cost)
        if self._is_diagonal and strength == 1 and is_enough:
            neighbours, scales = 0, (diagonal + floor).rsqrt()[:, None]
            index = torch.arange(len(x), device=x.device)
            whitener = _sparse_rows(index, index[:, None], scales)
        else:
            neighbours, scales = min(strength * NEIGHBOURS, len(x) - 1), x.new_ones(len(x), 1)
            self._require(factor.shape[1] + 8 * neighbours)
            whitener, factor = _vecchia(
                self._kernel, self._x, ridges + floor, factor, diagonal + floor, neighbours
            )
        return Preconditioner(whitener, scales, factor, _core(scales, factor), neighbours)

    def _nystrom(self, added: Tensor, strength: int) -> Nystrom:
        wanted = (added, self._rank(strength), _small_excess(self._row_cost))
        if self._low_rank is None or not self._low_rank.serves(*wanted):
            self._low_rank = None  # Its memory is needed for the next one.
            self._require(self._rank(strength))
            self._low_rank = nystrom(self._wide, self._x, *wanted)
        return self._low_rank

    def _rank(self, strength: int) -> int:
        return min(strength * min(2 * math.isqrt(self._row_cost), LARGEST_RANK), len(self._x) // 2)

    def _require(self, columns: int) -> None:
        n = len(self._x)
        require_bytes(8 * n * columns, self._device, f"solver=cg at n={n:,}", "Use fewer points.")


def _core(scales: Tensor, factor: Tensor) -> CholeskyInverse:
    rank = factor.shape[1]
    core = scales.new_zeros(rank, rank)
    for rows in slices(len(factor), _ENTRIES_AT_ONCE // max(1, rank)):
        block = factor[rows] * scales[rows].to(factor.dtype)
        core += block.T @ block
    core.diagonal().mul_(1 + NOISE).add_(1)
    lower, _ = torch.linalg.cholesky_ex(core)  # A failure shows as a breakdown of the solve.
    return CholeskyInverse(lower)


def _small_excess(row_cost: int) -> float:
    """Below this, more columns of L cost more than the iterations that they save."""
    return min(max(_LEAST_ROW_COST / 2 / row_cost, 0.02), 0.5)


def _tolerable_excess(x: Tensor, row_cost: int) -> float:
    """Vecchia's factor has a fixed cost for each row, so it pays sooner where products are slow.

    With many coordinates that cost is higher, and a few neighbours say less about a point.
    """
    usual = min(max(_CHEAP_ITERATIONS[x.device.type] / row_cost, 0.5), 8)
    return usual * max(1, x.shape[1] / FEW_COORDINATES)


def _split(kernel: Kernel, points: Points) -> tuple[Kernel | None, Tensor, bool]:
    """The sum of the wide terms, the diagonal (n,) of the thin ones, and if that is all of them."""
    wide: Kernel | None = None
    x, sample = points.values, Points(evenly_spaced(points.values, 16))
    heights, is_diagonal = x.new_zeros(len(x)), True
    for weight, part, _ in kernel.terms():
        mass = float(matrix_of(part, sample, points).abs_().sum())
        peak = float(kernel_diagonal(part, sample.values).sum())
        if mass > NEIGHBOURS * peak:
            wide = weight * part if wide is None else wide + weight * part
        else:
            heights += weight * kernel_diagonal(part, x)
            is_diagonal &= mass <= 1.1 * peak
    return wide, heights, is_diagonal


def _vecchia(
    kernel: Kernel,
    points: Points,
    ridges: Tensor,
    factor: Tensor,
    diagonal: Tensor,
    neighbours: int,
) -> tuple[csr_array, Tensor]:
    """G for R = K + diag(ridges) − LLᵀ, which has this `diagonal`, and GL. `factor` is L.

    A row of G takes a point's value less its best prediction from the nearest earlier points,
    scaled to variance 1.
    """
    x, whitened = points.values, points.values.new_empty(factor.shape)
    order, earlier = points.derived(
        ("predecessors", neighbours), lambda: ordered_neighbours(x, neighbours)
    )
    groups = torch.cat([order[earlier], order[:, None]], dim=1)
    is_absent = torch.nn.functional.pad(earlier < 0, (0, 1))
    weights, last = x.new_empty(groups.shape), x.new_zeros(neighbours + 1, 1)
    last[-1] = 1
    width = (neighbours + 1) * max(factor.shape[1] // 4, x.shape[1] // 4, neighbours + 1)
    with task("Vecchia factor", len(x)) as advance:
        for rows in row_blocks(len(x), width, x.device):
            group, absent = groups[rows], is_absent[rows]
            low = factor.index_select(0, group.ravel()).unflatten(0, group.shape).double()
            local = group_matrices(kernel, x[group]).baddbmm_(low, low.mT, alpha=-1)
            if absent.any():
                local.masked_fill_(absent[:, None] | absent[:, :, None], 0)
            local.diagonal(dim1=1, dim2=2).add_(ridges[group].masked_fill(absent, 1))
            lower, failed = torch.linalg.cholesky_ex(local)
            row = torch.linalg.solve_triangular(lower.mT, last, upper=True)[..., 0]
            alone = last.T * diagonal[order[rows], None].rsqrt()
            weights[rows] = row.where(failed[:, None] == 0, alone)
            whitened[order[rows]] = torch.bmm(weights[rows, None], low)[:, 0]
            advance(len(group))
    return _sparse_rows(order, groups, weights), whitened


def _sparse_rows(rows: Tensor, columns: Tensor, values: Tensor) -> csr_array:
    """The square matrix whose row rows[i] has values[i] (k,) at columns[i] (k,)."""
    back, (n, k) = rows.argsort(), columns.shape
    arrays = (values[back].ravel(), columns[back].ravel(), torch.arange(0, n * k + 1, k))
    return csr_array(tuple(array.cpu().numpy() for array in arrays), shape=(n, n))
