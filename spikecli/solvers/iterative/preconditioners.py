"""Approximate inverses of A = K + diag(ridges), in memory linear in n, and the choice among them.

Write A = S + R. The low rank S takes the smooth part's large eigenvalues. It comes from landmarks,
or is LLᵀ for a Nyström factor L (n, rank), or is 0. The remainder acts over short distances, so
R⁻¹ ≈ GᵀG with a sparse triangular G: a diagonal where the spike or ridge outweighs the rest of R,
else Vecchia's factor, point by point in space and cell by cell beyond. With B = GL,

    A⁻¹ ≈ Gᵀ (I + BBᵀ)⁻¹ G = Gᵀ (I − B (I + BᵀB)⁻¹ Bᵀ) G.

Nothing here changes the system that is solved: a poor approximation costs iterations alone.
"""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Protocol

import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from spikecli.core.hardware import serial_if
from spikecli.core.memory import require_bytes
from spikecli.core.precision import full_precision
from spikecli.core.seeds import Draw
from spikecli.geometry.distances import directions, distances, evenly_spaced
from spikecli.geometry.ordering import ordered_neighbours
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import slices
from spikecli.kernels import Kernel, ReluNTK
from spikecli.kernels.evaluation import group_matrices, kernel_diagonal
from spikecli.kernels.features import FeatureMap
from spikecli.kernels.structure import zonal_form
from spikecli.operators import Request, matrix_of
from spikecli.operators.choice import untransformed
from spikecli.operators.sparse import sparse_product
from spikecli.solvers.direct.inverses import CholeskyInverse
from spikecli.solvers.iterative.cells import CellRows, bordered_cells, cell_vecchia
from spikecli.solvers.iterative.landmarks import SUPPORT, LandmarkInverse, Landmarks
from spikecli.solvers.iterative.nystrom import (
    NOISE,
    Demand,
    Nystrom,
    by_rows,
    likely_iterations,
    nystrom,
)
from spikecli.solvers.iterative.vecchia import vecchia

NEIGHBOURS = 30
# In more coordinates than space has, cells of about so many points share their neighbours. They
# have twice as many where an iteration takes this nominal time for each point.
_CELL, _SLOW_STEP = 64, 1e4
# They pay where L misses more than this share of the spike or ridge.
_MISSED_SHARE = 0.5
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
_LEAST_STEP = {"cpu": 700.0, "cuda": 10.0}
# The points on which a preconditioner is judged before it is built.
_PROBES = 127
# Vecchia's factor pays where the excess is above this time, over an iteration's for each point.
_VECCHIA = {"cpu": 3e4, "cuda": 3e3}
# One thread applies a factor of this size in a millisecond or two.
_SERIAL_BYTES = 2**24
_COLUMNS_AT_ONCE = 64
# Each feature that is taken exactly costs a column in one application of a preconditioner.
_MOST_FEATURES = 64
# A round this long has too weak a preconditioner.
_LONG_ROUND = 40


class Inverse(Protocol):
    """A symmetric matrix (n, n) that is about A⁻¹."""

    def __call__(self, columns: Tensor) -> Tensor:
        """Its product with columns (n, k)."""

    def diagonal(self) -> Tensor:
        """Its diagonal (n,)."""


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """An `inverse` and its description. After `patience` steps, a stronger one is due."""

    inverse: Inverse
    name: str
    rank: int
    patience: float = _LONG_ROUND


@dataclass(frozen=True, eq=False)
class _Woodbury:
    """G (p, n) as `whitener`, B (p, rank) as `scales` (p, 1) · `factor`, (I + BᵀB)⁻¹ as `core`."""

    whitener: Any  # A sparse array, or `CellRows`.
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

    @full_precision()
    def diagonal(self) -> Tensor:
        entries = self.whitener * self.whitener  # `power` would sort the shared neighbours.
        squares = sparse_product(entries.T, torch.ones_like(self.scales))[:, 0]
        identity = torch.eye(self.factor.shape[1]).to(self.core.lower)
        upper = torch.linalg.solve_triangular(self.core.lower.T, identity, upper=True)
        for some in slices(len(upper), _COLUMNS_AT_ONCE):  # B(I + BᵀB)⁻¹Bᵀ is (B·upper)(B·upper)ᵀ.
            block = self.factor[:, : some.stop] @ upper[: some.stop, some].to(self.factor)
            block = sparse_product(self.whitener.T, self.scales * block)
            squares -= torch.linalg.vector_norm(block, dim=1).square()
        return squares


@dataclass(frozen=True, eq=False)
class _WithFeatures:
    """(M + ΦΦᵀ)⁻¹ by Woodbury's formula, from M⁻¹ as `inner`, M⁻¹Φ and (I + ΦᵀM⁻¹Φ)⁻¹."""

    inner: Inverse
    solved: Tensor
    core: CholeskyInverse

    @classmethod
    def of(cls, inner: Inverse, features: Tensor) -> "_WithFeatures":
        solved = inner(features)
        core = features.T @ solved
        core.diagonal().mul_(1 + NOISE).add_(1)
        return cls(inner, solved, CholeskyInverse(torch.linalg.cholesky_ex(core).L))

    def __call__(self, columns: Tensor) -> Tensor:
        with serial_if(self.solved.nbytes < _SERIAL_BYTES):
            explained = self.solved @ self.core(self.solved.T @ columns)
        return self.inner(columns) - explained

    def diagonal(self) -> Tensor:
        return self.inner.diagonal() - (self.solved.T * self.core(self.solved.T)).sum(dim=0)


class Sketch:
    """What the preconditioners of all ridges share: the kernel's parts, S and the neighbours.

    Args:
        kernel: k.
        x: the n points.
        iteration: the nominal time of one product. The less it is, the less it pays to save one.
        smooth: the sketch of k's smooth part on the same points, if there is one to take L from.
    """

    def __init__(
        self, kernel: Kernel, x: Points, iteration: float, smooth: "Sketch | None" = None
    ) -> None:
        kernel, self._features = _without_features(kernel, x)
        self._kernel, self._x, self._device = kernel, x, x.values.device
        self._wide, self._heights, self._overlap = _split(kernel, x)
        self._iteration, self._seen = iteration, _as_seen(self._wide or kernel, x)
        self._step = max(iteration / len(x), _LEAST_STEP[self._device.type])
        self.wide_diagonal = kernel_diagonal(kernel, x.values) - self._heights
        self._low_rank: Nystrom | None = None
        if smooth and smooth._wide and self._wide:
            is_spike_wide = len(self._wide.terms()) != len(smooth._wide.terms())
            self._low_rank = None if is_spike_wide else smooth._low_rank

    @property
    def is_spatial(self) -> bool:
        """Whether landmarks or neighbours alone may serve: for many points in few coordinates."""
        (n, coordinates), fewest = self._seen.values.shape, _LEAST_CELL << _LEAST_LEVELS
        return self._wide is not None and coordinates <= SPATIAL_COORDINATES and n >= fewest

    @property
    def least_ridge(self) -> float:
        """Below about this, a ridge is lost in what L misses, and one preconditioner serves all."""
        if self._low_rank is None or not self._has_cells:
            return 0.0
        return float(self._low_rank.missed.median()) / 30

    def likely_iterations(self, ridges: Tensor) -> float:
        """How many L and a diagonal should take with ridges (n,). Neighbours may save some."""
        added, floor = self._added(ridges)
        return likely_iterations(self._nystrom(added, 1).excess(added + floor))

    def preconditioners(self, ridges: Tensor, is_rough: bool = False) -> Iterator[Preconditioner]:
        """For ridges (n,): the one that should be quickest, and then ever stronger ones.

        The last has no end to its patience. Drop each before asking for the next: it needs the
        memory. A solve that `is_rough` wants half the digits, which repays less set-up.
        """
        for found in self._without_features(ridges, is_rough):
            if self._features is not None:
                found = replace(found, inverse=_WithFeatures.of(found.inverse, self._features))
            handed = [found]
            del found  # The caller alone holds it, and can free it.
            yield handed.pop()

    def _added(self, ridges: Tensor) -> tuple[Tensor, Tensor]:
        """The diagonal (n,) beside the wide terms, and the variance (n,) of rounding noise."""
        added = self._heights + ridges
        floor = NOISE * (added + self.wide_diagonal.clamp(min=0))
        return added, floor.where(floor > 0, 1.0)  # A ReLU kernel's row at the origin is all 0.

    def _without_features(self, ridges: Tensor, is_rough: bool) -> Iterator[Preconditioner]:
        added, floor = self._added(ridges)
        if self.is_spatial:
            if self._suits_landmarks(added, floor, is_rough):
                yield self._by_landmarks(added + floor)
            elif not self._needs_nystrom(added, floor):
                yield self._by_vecchia(ridges, floor, self._x.values[:, :0])
        low_rank = self._nystrom(added, 1)
        # The more points there are to a column of L, the longer even a good solve takes.
        usual = likely_iterations(low_rank.excess(added + floor + low_rank.missed))
        patience = max(_LONG_ROUND, round(2 * usual)) if self._has_cells else _LONG_ROUND
        if self._suits_diagonal(added, floor):
            yield replace(self._by_nystrom(low_rank, added + floor), patience=patience)
        else:
            yield self._by_vecchia(ridges, floor, low_rank.factor, 1, patience)
        del low_rank  # Its memory is needed for the next one.
        yield self._by_vecchia(ridges, floor, self._nystrom(added, 2).factor, 2)
        yield self._by_vecchia(ridges, floor, self._nystrom(added, 4).factor, 4, math.inf)

    def _suits_diagonal(self, added: Tensor, floor: Tensor) -> bool:
        """Whether the spike or ridge outweighs what L misses, so that neighbours would not pay."""
        low_rank = self._nystrom(added, 1)
        if self._has_cells:
            shares = (low_rank.missed + self._overlap) / (added + floor)
            return bool(shares.mean() <= _MISSED_SHARE)
        excess = low_rank.excess(added + floor)
        return self._is_diagonal(added) and excess <= self._tolerable_excess

    def _is_diagonal(self, added: Tensor) -> bool:
        return bool(self._overlap <= 0.1 * added.median())

    @property
    def _has_cells(self) -> bool:
        return self._seen.values.shape[1] > SPATIAL_COORDINATES

    @property
    def _tolerable_excess(self) -> float:
        """Vecchia's factor has a fixed cost for each row, which slow products repay sooner."""
        return min(max(_VECCHIA[self._device.type] / self._step, 0.5), 8)

    def _suits_landmarks(self, added: Tensor, floor: Tensor, is_rough: bool) -> bool:
        """Judged on a sample with random landmarks, which miss a little more than the real ones."""
        if not (self._is_diagonal(added) and added.all()):
            return False
        n, count, seen = len(added), 2**self._levels, self._seen.values
        drawn = Draw().rng("landmarks").choice(n, count + _PROBES, replace=False)
        probes, landmarks = torch.as_tensor(drawn, device=self._device).split([_PROBES, count])
        near = distances(seen[probes], seen[landmarks]).topk(SUPPORT, largest=False).indices
        missed = self._variances(torch.column_stack([landmarks[near], probes]), floor)
        excess = float((missed / added[probes]).mean()) * n / count
        # The iterations grow like the digits times the root of the excess.
        return excess <= 1.3 * self._tolerable_excess * (4 if is_rough else 1)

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
        return steps * self._step > _NYSTROM_BESIDE_VECCHIA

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
        rank, seen = factor.shape[1], self._seen
        whitener: csr_array | CellRows
        if self._has_cells:
            size = strength * _CELL * (2 if self._step > _SLOW_STEP else 1)
            self._require(rank + 4 * size)
            cells = seen.derived(("cells", size), lambda: bordered_cells(seen.values, size))
            kernel, added = self._kernel, self._heights + ridges
            if self._wide and strength == 1 and self._is_diagonal(added):
                kernel, ridges = self._wide, added  # A thin spike would double the kernel's work.
            whitener, whitened = cell_vecchia(kernel, self._x, cells, ridges, floor, factor)
        else:
            groups = self._groups(strength)
            self._require(rank + groups.shape[1])
            whitener, whitened = vecchia(self._kernel, self._x, groups, ridges, floor, factor)
        scales = floor.new_ones(len(whitened), 1)
        inverse = _Woodbury(whitener, scales, whitened, _core(scales, whitened))
        return Preconditioner(inverse, "nystrom+vecchia" if rank else "vecchia", rank, patience)

    def _groups(self, strength: int) -> Tensor:
        seen, count = self._seen, strength * NEIGHBOURS
        if self._iteration > _SLOW_ITERATION * len(seen):
            count = max(count, _MORE_NEIGHBOURS)
        count = min(count, len(seen) - 1)

        def search() -> Tensor:
            self._require(count)
            return ordered_neighbours(seen.values, count)

        return seen.derived(("predecessors", count), search)

    def _nystrom(self, added: Tensor, strength: int) -> Nystrom:
        demand = Demand(self._x, added, self._step, strength)
        if self._low_rank is None or not demand.is_met_by(self._low_rank):
            self._low_rank = None  # Its memory is needed for the next one.
            self._low_rank = nystrom(self._wide, demand)
        return self._low_rank

    def _require(self, columns: int) -> None:
        n = len(self._x)
        require_bytes(8 * n * columns, self._device, f"solver=cg at n={n:,}", "Use fewer points.")


@full_precision()
def _core(scales: Tensor, factor: Tensor) -> CholeskyInverse:
    """(I + BᵀB)⁻¹, for B = scales·factor."""

    def gram(rows: Any, scales: Any) -> Any:
        block = rows * scales
        return block.T @ block

    core = scales.new_zeros(factor.shape[1], factor.shape[1])
    for share in by_rows(gram, (factor, scales.to(factor.dtype))):
        core += share
    core.diagonal().mul_(1 + NOISE).add_(1)
    lower, _ = torch.linalg.cholesky_ex(core)  # A failure shows as a breakdown of the solve.
    return CholeskyInverse(lower)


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


def _split(kernel: Kernel, points: Points) -> tuple[Kernel | None, Tensor, float]:
    """The sum of the wide terms, the thin ones' diagonal (n,), and the rest of their usual row."""
    wide: Kernel | None = None
    x, sample = points.values, Points(evenly_spaced(points.values, 16))
    heights, overlap = x.new_zeros(len(x)), 0.0
    for weight, part, _ in kernel.terms():
        peak = float(kernel_diagonal(part, sample.values).sum())
        for others in (Points(evenly_spaced(x, 1021)), points):  # A few may already show it wide.
            mass = float(torch.linalg.vector_norm(matrix_of(part, sample, others), 1))
            if mass > NEIGHBOURS * peak:
                wide = weight * part if wide is None else wide + weight * part
                break
        else:
            heights += weight * kernel_diagonal(part, x)
            overlap += weight * max(0, mass - peak) / len(sample)
    return wide, heights, overlap


def _as_seen(kernel: Kernel, points: Points) -> Points:
    """Points that are near where the kernel's first term takes them to be alike.

    That is after its transforms and, for a kernel of the angle, on the unit sphere.
    """
    term, request = untransformed(kernel.terms()[0].kernel, Request(points, points))
    seen, is_zonal = request.z, bool(zonal_form(term)) or type(term) is ReluNTK
    if not is_zonal or seen.is_on_sphere:
        return seen
    return seen.derived(("directions",), lambda: Points(directions(seen.values)[1]))
