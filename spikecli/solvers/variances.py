"""What a Gaussian process leaves unknown: exactly, or at large n from each point's neighbours.

Fewer labels can only leave more unknown, so the neighbours' variance is an upper bound. By how much
it is too large is measured at a few points, with conjugate gradients on the whole system.
"""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import torch
from torch import Tensor

from spikecli.core.errors import NumericalError, warn
from spikecli.core.memory import row_blocks
from spikecli.core.progress import track
from spikecli.core.seeds import Draw
from spikecli.geometry.distances import evenly_spaced
from spikecli.geometry.neighbours import nearest
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel, Modulated, Transformed
from spikecli.kernels.evaluation import group_matrices, kernel_diagonal
from spikecli.operators import matrix_of, product_of
from spikecli.solvers.base import Factor
from spikecli.solvers.direct.dense import CholeskyFactor, DenseSolver
from spikecli.solvers.filters import Ridge
from spikecli.solvers.folds import folds
from spikecli.solvers.iterative.cg import ConjugateGradients
from spikecli.solvers.system import System

#: A variance below this share of the prior's is lost in the subtraction that gives it.
ROUNDING = 1e-13
UNRESOLVED = (
    "The kernel matrix is too ill-conditioned for float64 to give the predictive deviation. A "
    "spike, a ridge or a smaller bandwidth would change that."
)
# A spike is thin if its values at all other training inputs sum to less than this share of its
# height. That is also about the share of new points that lie within a spike.
_THIN_SHARE, _THIN_SAMPLE = 0.01, 2048
_ROWS_AT_ONCE = 1024
# The fewest of these neighbours that meet the goal are taken. Errors are shares of the deviation.
_NEIGHBOURS, _GOAL, _NOTABLE_ERROR = (32, 64, 128, 256, 512), 0.01, 0.05
_CHECKED, _SEARCHED = 16, 4096
# The scale comes from as many training inputs as have this many neighbours in all.
_LEFT_OUT_NEIGHBOURS = 2**20
# A quadratic form errs by about the square of this residual.
_CHECK_TOL = 1e-3


@dataclass(frozen=True, eq=False)
class Prior:
    """A label is f + noise, for the matrix A = K + ridge·W⁻¹ of this system.

    A new label has the weight `mean_weight`.
    """

    system: System
    kernel: Kernel
    ridge: float
    mean_weight: float = 1.0

    @cached_property
    def function(self) -> Kernel:
        """The kernel of f."""
        smooth = self.kernel.smooth_part()
        return self.kernel if smooth is None or self._nugget is None else smooth

    @cached_property
    def training_noise(self) -> Tensor:
        """What A's diagonal (m,) has beyond f's."""
        spike, ridges = self.kernel.spike_part(), self.ridge / self.system.counts
        if spike is None or self._nugget is None:
            return ridges
        return ridges + kernel_diagonal(spike, self.system.x)

    def noise(self, x: Tensor) -> Tensor:
        """The noise's variance (q,) in new labels of weight 1 at x (q, D)."""
        ridges = x.new_full((len(x),), self.ridge)
        return ridges if self._nugget is None else ridges + kernel_diagonal(self._nugget, x)

    def on(self, system: System) -> "Prior":
        """The same process, with other training rows."""
        other = replace(self, system=system)
        vars(other)["_nugget"] = self._nugget
        return other

    def peaks(self, x: Tensor) -> Tensor:
        """The variance (q,) of f at x (q, D), before any label is seen."""
        return kernel_diagonal(self.function, x)

    @cached_property
    def _nugget(self) -> Kernel | None:
        """The spike for the weight 1, if it is thin."""
        spikes = [
            weight * (part.kernel if type(part) is Modulated else part)
            for weight, part, is_spike in self.kernel.terms()
            if is_spike
        ]
        if not spikes or self.kernel.smooth_part() is None:
            return None
        spike, x = reduce(operator.add, spikes), evenly_spaced(self.system.x, _THIN_SAMPLE)
        heights = kernel_diagonal(spike, x)
        sums = product_of(spike, x, self.system.points, torch.ones_like(self.system.counts))
        return spike if (sums - heights).abs().sum() < _THIN_SHARE * heights.sum() else None


class Variances:
    """The variances that the training labels leave, at the scale s = 1, from Cholesky's factor."""

    def __init__(self, prior: Prior) -> None:
        self.prior = prior

    @cached_property
    def factor(self) -> Factor:
        """That of A."""
        matrix = DenseSolver().matrix(self.prior.system, self.prior.kernel, Ridge())
        if (factor := CholeskyFactor.of(self.prior.system, matrix, self.prior.ridge)) is None:
            raise NumericalError(UNRESOLVED)
        return factor

    def at(self, x: Tensor) -> Tensor:
        """Those (q,) of f at x (q, D)."""
        blocks = track(x.split(_ROWS_AT_ONCE), "Predictive deviation")
        unknown, peaks = torch.cat(list(map(self._unknown, blocks))), self.prior.peaks(x)
        return unknown.where(unknown > ROUNDING * peaks, 0.0)

    def held_out(self, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The inputs (p,) that the `folds` hold out, f's variance (p,) and the residuals (p, k)."""
        found, prior = [], self.prior
        for kept, kept_index, held, held_index, _ in folds(prior.system):
            variances = type(self)(prior.on(kept))
            c = variances.factor.apply(targets[kept_index])
            residuals = targets[held_index] - product_of(prior.function, held.x, kept.points, c)
            found.append((held_index, variances.at(held.x), residuals))
        index, unknown, residuals = map(torch.cat, zip(*found, strict=True))
        return index, unknown, residuals

    def left_out(self) -> tuple[Tensor, Tensor]:
        """All training inputs or a sample, by index (p,), and f's variance (p,) given the rest."""
        unknown = 1 / self.factor.inverse_diagonal() - self.prior.training_noise
        return torch.arange(len(unknown), device=unknown.device), unknown.clamp(min=0)

    def _unknown(self, x: Tensor) -> Tensor:
        cross = matrix_of(self.prior.function, Points(x), self.prior.system.points)
        return self.prior.peaks(x) - self.factor.quadratic(cross.T)


class LocalVariances(Variances):
    """Given the labels of the nearest `neighbours` alone, in time and memory linear in n."""

    def __init__(self, prior: Prior) -> None:
        super().__init__(prior)
        system = prior.system
        self.factor = ConjugateGradients(_CHECK_TOL).factorize(
            system, prior.kernel, Ridge(prior.ridge)
        )
        self._seen = (
            system.points if self._view(system.x) is system.x else Points(self._view(system.x))
        )
        order = Draw().rng("left out").permutation(len(system.x))
        self._order = torch.as_tensor(order, device=system.x.device)
        checked = self._order[:_CHECKED]
        units = system.unit_columns(checked)
        exact = (1 / self.factor.quadratic(units) - prior.training_noise[checked]).clamp(min=0)
        for count in _NEIGHBOURS:
            self.neighbours = min(count, len(system.x) - 1)
            local = self._local(system.x[checked], skip=1)[0]
            if (error := self._error(system.x[checked], local, exact)) <= _GOAL:
                break
        self._exact_share = float((exact / local).nan_to_num(1.0).clamp(0, 1).mean())
        self._warn_of(error, "training inputs")

    def left_out(self) -> tuple[Tensor, Tensor]:
        """The mean excess at the checked inputs is taken out, or the scale would count it again."""
        sample = self._order[: _LEFT_OUT_NEIGHBOURS // self.neighbours]
        blocks = track(self.prior.system.x[sample].split(_ROWS_AT_ONCE), "Leave-one-out")
        unknown = torch.cat([self._local(x, skip=1)[0] for x in blocks])
        return sample, self._exact_share * unknown.clamp(min=0)

    def error_at(self, x: Tensor) -> float | None:
        """The largest share by which the deviation is too large, at a few of the points x (q, D).

        Half of them are spread over the rows. The others are the farthest from the training
        inputs, where neighbours say least.
        """
        if not len(x):
            return None
        prior, system, half = self.prior, self.prior.system, min(_CHECKED // 2, len(x))
        x = evenly_spaced(x, _SEARCHED)
        gaps = nearest(self._view(x), self._seen, 1)[0][:, 0]
        x = torch.cat([evenly_spaced(x, half), x[gaps.topk(half).indices]])
        local, index, shares = self._local(x)
        weights = x.new_zeros(len(system.x), len(x)).scatter_(0, index.T, shares.T)
        # The covariance b of the neighbours' error with the labels. All of them explain bᵀA⁻¹b.
        missed = matrix_of(prior.function, system.points, Points(x)) - self._times_a(weights)
        error = self._error(x, local, local - self.factor.quadratic(missed))
        self._warn_of(error, "of the rows to predict")
        return error

    def _unknown(self, x: Tensor) -> Tensor:
        return self._local(x)[0]

    def _local(self, x: Tensor, skip: int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """f's variance (q,), and the neighbours' indices and weights (q, neighbours).

        `skip` = 1 leaves out the nearest, which for a training input is itself.
        """
        prior, count = self.prior, self.neighbours
        index = nearest(self._view(x), self._seen, count + skip)[1][:, skip:]
        unknown, weights = x.new_empty(len(x)), x.new_empty(index.shape)
        for rows in row_blocks(len(x), count * max(count, x.shape[1]), x.device):
            groups = torch.cat([prior.system.x[index[rows]], x[rows, None]], dim=1)
            matrices = group_matrices(prior.function, groups)
            among, cross = matrices[:, :-1, :-1], matrices[:, :-1, -1:]
            among.diagonal(dim1=1, dim2=2).add_(prior.training_noise[index[rows]])
            lower, failed = torch.linalg.cholesky_ex(among)
            if failed.any():
                raise NumericalError(UNRESOLVED)
            halfway = torch.linalg.solve_triangular(lower, cross, upper=False)
            unknown[rows] = matrices[:, -1, -1] - halfway.square().sum(dim=(1, 2))
            weights[rows] = torch.linalg.solve_triangular(lower.mT, halfway, upper=True)[..., 0]
        return unknown, index, weights

    def _view(self, x: Tensor) -> Tensor:
        """The points as the kernel sees them, so that a column of no weight picks no neighbour."""
        kernel = self.prior.function.terms()[0].kernel
        while type(kernel) is Transformed:
            x, kernel = kernel.transform(x), kernel.kernel
        return x

    def _times_a(self, columns: Tensor) -> Tensor:
        system, is_used = self.prior.system, columns.any(dim=1)
        product = product_of(
            self.prior.kernel, system.x, Points(system.x[is_used]), columns[is_used]
        )
        return product + self.prior.ridge * columns / system.counts[:, None]

    def _error(self, x: Tensor, local: Tensor, exact: Tensor) -> float:
        floor = self.prior.noise(x) / self.prior.mean_weight + ROUNDING * self.prior.peaks(x)
        ratios = (local.clamp(min=0) + floor) / (exact.clamp(min=0) + floor)
        return float((ratios.nan_to_num(1.0).sqrt() - 1).abs().max())

    def _warn_of(self, error: float, where: str) -> None:
        if error > _NOTABLE_ERROR:
            warn(
                f"The predictive deviation from {self.neighbours} neighbours is up to {error:.0%} "
                f"too large at {_CHECKED} {where} that were checked. With solver=dense it is exact."
            )
