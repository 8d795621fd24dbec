"""Approximate inverses of A = K + diag(ridges), in memory linear in n, and the choice among them.

Write A = S + R. The low rank S takes the smooth part's large eigenvalues. It comes from landmarks,
or is LLᵀ for a Nyström factor L (n, rank), or is 0. The remainder acts over short distances, so
R⁻¹ ≈ GᵀG with a sparse triangular G: a diagonal where the spike or ridge outweighs the rest of R,
else Vecchia's factor. With B = GL,

    A⁻¹ ≈ Gᵀ (I + BBᵀ)⁻¹ G = Gᵀ (I − B (I + BᵀB)⁻¹ Bᵀ) G.

Nothing here changes the system that is solved: a poor approximation costs iterations alone.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from spikecli.core.hardware import serial_if
from spikecli.core.memory import require_bytes
from spikecli.core.precision import full_precision
from spikecli.core.seeds import Draw
from spikecli.geometry.distances import FEW_COORDINATES, directions, distances, evenly_spaced
from spikecli.geometry.ordering import ordered_neighbours
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import slices
from spikecli.kernels import Kernel, ReluNTK
from spikecli.kernels.evaluation import group_matrices, kernel_diagonal
from spikecli.kernels.features import FeatureMap
from spikecli.kernels.structure import zonal_form
from spikecli.operators import Request, matrix_of
from spikecli.operators.choice import untransformed
from spikecli.operators.rates import RATES, SINGLE_SHARE
from spikecli.operators.sparse import sparse_product
from spikecli.solvers.direct.inverses import CholeskyInverse
from spikecli.solvers.iterative.landmarks import SUPPORT, LandmarkInverse, Landmarks
from spikecli.solvers.iterative.nystrom import NOISE, Nystrom, nystrom
from spikecli.solvers.iterative.vecchia import vecchia

NEIGHBOURS, LARGEST_RANK = 30, 2048
# More neighbours pay where an iteration takes this nominal time for each point.
_MORE_NEIGHBOURS, _SLOW_ITERATION = 48, 2e3
# Up to this many coordinates, a few neighbours or landmarks say nearly all about a point.
SPATIAL_COORDINATES = 3
# The fewest and most bisections that give the landmarks' cells, and the fewest points in a cell.
_LEAST_LEVELS, _MOST_LEVELS, _LEAST_CELL = 8, 12, 8
# Nominal times: of the landmarks' dense solve, for the cube of their number, and of what a
# Nyström factor adds to Vecchia's, for each point.
_LANDMARK_CUBE, _NYSTROM_BESIDE_VECCHIA = 0.03, 2e4
# The least that an iteration takes for each point, with Vecchia's factor applied.
_LEAST_STEP = 700
# The points on which a preconditioner is judged before it is built.
_PROBES = 127
# However cheap its product, an iteration is not counted as less than one at this n.
_LEAST_ROW_COST = 8192
_CHEAP_ITERATIONS = {"cpu": 8e4, "cuda": 2e6}
# One thread applies a factor of this size in a millisecond or two.
_SERIAL_BYTES = 2**24
_ENTRIES_AT_ONCE = 2**24
# Each feature that is taken exactly costs a column in one application of a preconditioner.
_MOST_FEATURES = 64
# A round this long has too weak a preconditioner.
_LONG_ROUND = 40


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """`inverse` gives about A⁻¹·columns, (n, k). After `patience` steps, a stronger one is due."""

    inverse: Callable[[Tensor], Tensor]
    name: str
    rank: int
    patience: float = _LONG_ROUND


@dataclass(frozen=True, eq=False)
class _Woodbury:
    """G (n, n) as `whitener`, B (n, rank) as `scales` (n, 1) · `factor`, (I + BᵀB)⁻¹ as `core`."""

    whitener: csr_array
    scales: Tensor
    factor: Tensor
    core: CholeskyInverse

    def __call__(self, columns: Tensor) -> Tensor:
        white = sparse_product(self.whitener, columns)
        with serial_if(self.factor.nbytes < _SERIAL_BYTES):
            projection = (self.scales * white).T.to(self.factor.dtype) @ self.factor
            weights = self.core(projection.T.double()).to(projection)
            white -= self.scales * (self.factor @ weights)
        return sparse_product(self.whitener.T, white)


@dataclass(frozen=True, eq=False)
class _WithFeatures:
    """(M + ΦΦᵀ)⁻¹ by Woodbury's formula, from M⁻¹ as `inner`, M⁻¹Φ and (I + ΦᵀM⁻¹Φ)⁻¹."""

    inner: Callable[[Tensor], Tensor]
    solved: Tensor
    core: CholeskyInverse

    @classmethod
    def of(cls, inner: Callable[[Tensor], Tensor], features: Tensor) -> "_WithFeatures":
        solved = inner(features)
        core = features.T @ solved
        core.diagonal().mul_(1 + NOISE).add_(1)
        return cls(inner, solved, CholeskyInverse(torch.linalg.cholesky_ex(core).L))

    def __call__(self, columns: Tensor) -> Tensor:
        with serial_if(self.solved.nbytes < _SERIAL_BYTES):
            explained = self.solved @ self.core(self.solved.T @ columns)
        return self.inner(columns) - explained


class Sketch:
    """What the preconditioners of all ridges share: the kernel's parts, S and the neighbours.

    Args:
        kernel: k.
        x: the n points.
        iteration: the nominal time of one product. The less it is, the less it pays to save one.
    """

    def __init__(self, kernel: Kernel, x: Points, iteration: float) -> None:
        kernel, self._features = _without_features(kernel, x)
        self._kernel, self._x, self._device = kernel, x, x.values.device
        # The n at which a row of a fused Laplace product in float32 would take as long.
        rates = RATES[self._device.type]
        pair = SINGLE_SHARE * (rates.fused_value + 3 * rates.difference)
        self._row_cost = int(max(min(len(x), _LEAST_ROW_COST), 2 * iteration / pair / len(x)))
        self._wide, self._heights, self._is_diagonal = _split(kernel, x)
        self._iteration, self._seen = iteration, _as_seen(self._wide or kernel, x)
        self.wide_diagonal = kernel_diagonal(kernel, x.values) - self._heights
        self._low_rank: Nystrom | None = None

    @property
    def is_spatial(self) -> bool:
        """Whether landmarks or neighbours alone may serve: for many points in few coordinates."""
        (n, coordinates), fewest = self._seen.values.shape, _LEAST_CELL << _LEAST_LEVELS
        return self._wide is not None and coordinates <= SPATIAL_COORDINATES and n >= fewest

    def condition(self, ridge: float) -> float:
        """A rough bound on the condition number that L alone would leave."""
        ratios = self.wide_diagonal / (self._heights + ridge)
        return 1 + float(ratios.nan_to_num(0, math.inf).sum()) / max(1, self._rank(1))

    def preconditioners(self, ridges: Tensor) -> Iterator[Preconditioner]:
        """For ridges (n,): the one that should be quickest, and then ever stronger ones.

        The last has no end to its patience. Drop each before asking for the next: it needs the
        memory.
        """
        for found in self._without_features(ridges):
            if self._features is not None:
                found = replace(found, inverse=_WithFeatures.of(found.inverse, self._features))
            handed = [found]
            del found  # The caller alone holds it, and can free it.
            yield handed.pop()

    def _without_features(self, ridges: Tensor) -> Iterator[Preconditioner]:
        added = self._heights + ridges
        floor = NOISE * (added + self.wide_diagonal.clamp(min=0))
        floor = floor.where(floor > 0, 1.0)  # A ReLU kernel's row at the origin is all 0.
        if self.is_spatial:
            if self._suits_landmarks(added, floor):
                yield self._by_landmarks(added + floor)
            elif not self._needs_nystrom(added, floor):
                yield self._by_vecchia(ridges, floor, self._x.values[:, :0])
        tolerable = _tolerable_excess(self._x.values, self._row_cost)
        if self._is_diagonal and self._nystrom(added, 1).excess(added + floor) <= tolerable:
            yield self._by_nystrom(self._nystrom(added, 1), added + floor)
        else:
            yield self._by_vecchia(ridges, floor, self._nystrom(added, 1).factor)
        yield self._by_vecchia(ridges, floor, self._nystrom(added, 2).factor, 2)
        yield self._by_vecchia(ridges, floor, self._nystrom(added, 4).factor, 4, math.inf)

    def _suits_landmarks(self, added: Tensor, floor: Tensor) -> bool:
        """Judged on a sample with random landmarks, which miss a little more than the real ones."""
        if not (self._is_diagonal and added.all()):
            return False
        n, count, seen = len(added), 2**self._levels, self._seen.values
        drawn = Draw().rng("landmarks").choice(n, count + _PROBES, replace=False)
        probes, landmarks = torch.as_tensor(drawn, device=self._device).split([_PROBES, count])
        near = distances(seen[probes], seen[landmarks]).topk(SUPPORT, largest=False).indices
        missed = self._variances(torch.column_stack([landmarks[near], probes]), floor)
        excess = float((missed / added[probes]).mean()) * n / count
        return excess <= 1.3 * _tolerable_excess(self._x.values, self._row_cost)

    @property
    def _levels(self) -> int:
        """For as many landmarks as take about a third of an iteration to solve with."""
        affordable = round(math.log2(1 + self._iteration / 3 / _LANDMARK_CUBE) / 3)
        most = min(_MOST_LEVELS, int(math.log2(len(self._x) / _LEAST_CELL)))
        return min(max(affordable, _LEAST_LEVELS), most)

    @cached_property
    def _landmarks(self) -> Landmarks:
        assert self._wide is not None
        self._require(SUPPORT + 4)
        x, diagonal = self._x.values, self.wide_diagonal
        return Landmarks.build(self._wide, x, self._seen, diagonal, self._levels)

    def _by_landmarks(self, diagonal: Tensor) -> Preconditioner:
        missed, count = self._landmarks.missed, len(self._landmarks.matrix)
        # What they miss of a very smooth kernel is correlated over long distances, and so weighs
        # more than its variance says. The solve then takes far more than the usual steps.
        usual = 4 + 7 * math.sqrt(float((missed / diagonal).sum()) / count)
        inverse = LandmarkInverse(self._landmarks, diagonal + missed)
        return Preconditioner(inverse, "landmarks", count, 12 + 2 * usual)

    def _needs_nystrom(self, added: Tensor, floor: Tensor) -> bool:
        """Whether L would save Vecchia's factor more time than it takes.

        Where the spike or ridge is t times the variance that a point's neighbours leave of the
        smooth part, they no longer screen it from the far points. That costs about √t iterations.
        """
        groups = evenly_spaced(self._groups(1), _PROBES).long()
        steps = float((added[groups[:, -1]] / self._variances(groups, floor)).median().sqrt())
        return steps * max(self._iteration / len(added), _LEAST_STEP) > _NYSTROM_BESIDE_VECCHIA

    def _variances(self, groups: Tensor, floor: Tensor) -> Tensor:
        """What the others leave (g,) of the smooth part's variance at each group's last point."""
        assert self._wide is not None
        local = group_matrices(self._wide, self._x.values[groups]) + floor[groups].diag_embed()
        return 1 / torch.linalg.inv_ex(local).inverse[:, -1, -1].abs()

    def _by_nystrom(self, low_rank: Nystrom, diagonal: Tensor) -> Preconditioner:
        factor, scales = low_rank.factor, (diagonal + low_rank.missed).rsqrt()[:, None]
        whitener, rank = diags_array(scales.cpu().numpy()[:, 0], format="csr"), factor.shape[1]
        inverse = _Woodbury(whitener, scales, factor, _core(scales, factor))
        return Preconditioner(inverse, "nystrom" if rank else "diagonal", rank)

    def _by_vecchia(
        self,
        ridges: Tensor,
        floor: Tensor,
        factor: Tensor,
        strength: int = 1,
        patience: float = _LONG_ROUND,
    ) -> Preconditioner:
        groups, rank, scales = (
            self._groups(strength),
            factor.shape[1],
            torch.ones_like(floor)[:, None],
        )
        self._require(rank + groups.shape[1])
        whitener, whitened = vecchia(self._kernel, self._x, groups, ridges, floor, factor)
        inverse = _Woodbury(whitener, scales, whitened, _core(scales, whitened))
        return Preconditioner(inverse, "nystrom+vecchia" if rank else "vecchia", rank, patience)

    def _groups(self, strength: int) -> Tensor:
        seen, count = self._seen, strength * NEIGHBOURS
        if seen.has_few_coordinates and self._iteration > _SLOW_ITERATION * len(seen):
            count = max(count, _MORE_NEIGHBOURS)
        count = min(count, len(seen) - 1)

        def search() -> Tensor:
            self._require(count)
            return ordered_neighbours(seen.values, count)

        return seen.derived(("predecessors", count), search)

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


@full_precision()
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


def _without_features(kernel: Kernel, points: Points) -> tuple[Kernel, Tensor | None]:
    """The kernel less a narrow term of finite rank beside smooth ones, and its features (n, p).

    Neighbours cannot screen a point from a trend, and Woodbury's formula takes it exactly.
    """
    terms = kernel.terms()
    finite = [term for term in terms if FeatureMap.of(term.kernel) and not term.is_spike]
    others = [term for term in terms if not any(term is other for other in finite)]
    if not finite or all(term.is_spike for term in others):
        return kernel, None
    if (features := FeatureMap(finite)).width(points.values) > _MOST_FEATURES:
        return kernel, None
    rest = reduce(operator.add, (term.weight * term.kernel for term in others))
    return rest, features(points.values)


def _split(kernel: Kernel, points: Points) -> tuple[Kernel | None, Tensor, bool]:
    """The sum of the wide terms, the diagonal (n,) of the thin ones, and if that is all of them."""
    wide: Kernel | None = None
    x, sample = points.values, Points(evenly_spaced(points.values, 16))
    heights, is_diagonal = x.new_zeros(len(x)), True
    for weight, part, _ in kernel.terms():
        peak = float(kernel_diagonal(part, sample.values).sum())
        for others in (Points(evenly_spaced(x, 1021)), points):  # A few may already show it wide.
            mass = float(torch.linalg.vector_norm(matrix_of(part, sample, others), 1))
            if mass > NEIGHBOURS * peak:
                wide = weight * part if wide is None else wide + weight * part
                break
        else:
            heights += weight * kernel_diagonal(part, x)
            is_diagonal &= mass <= 1.1 * peak
    return wide, heights, is_diagonal


def _as_seen(kernel: Kernel, points: Points) -> Points:
    """Points that are near where the kernel's first term takes them to be alike.

    That is after its transforms and, for a kernel of the angle, on the unit sphere.
    """
    term, request = untransformed(kernel.terms()[0].kernel, Request(points, points))
    seen, is_zonal = request.z, bool(zonal_form(term)) or type(term) is ReluNTK
    if not is_zonal or seen.is_on_sphere:
        return seen
    return seen.derived(("directions",), lambda: Points(directions(seen.values)[1]))
