"""Validation on held-out points, for more points than an inverse can be afforded for.

A `Subspace` scores all ridges. It grows by the preconditioned residual of a ridge near the best one
so far, until that ridge and its neighbours are solved as finely as their comparison needs.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import Tensor

from spikecli.core.memory import largest_order
from spikecli.core.progress import Advance, task
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import kernel_diagonal
from spikecli.operators import Operator, operator_for
from spikecli.solvers.choice import costs
from spikecli.solvers.direct.inverses import CHOLESKY_COPIES, cholesky
from spikecli.solvers.folds import folds
from spikecli.solvers.iterative.cg import Gram
from spikecli.solvers.iterative.preconditioners import Preconditioner
from spikecli.solvers.system import System
from spikecli.solvers.tuning.subspace import Subspace
from spikecli.solvers.tuning.validation import (
    COARSE_TOLERANCE,
    PER_DECADE,
    Score,
    Validation,
)

# The search moves on from a ridge whose residual is within this factor of the tolerance.
_ROUGHLY = 10
# The ridges on either side of the best may miss the tolerance by this factor.
_SIDE_SLACK = 2
# So many products are spent on a preconditioner that was made for a ridge far from the present one,
# and so many before it is made stronger. After the last number, the search gives up on a ridge.
_PATIENCE, _LONG, _MOST_PRODUCTS = 4, 25, 150

Inverse = Callable[[Tensor], Tensor]


class HoldOut(Validation):
    """Fits on about four fifths of the rows, scored on the rest.

    Products are the quickest, and preconditioners are those of cg, until a search finds that too
    coarse or too slow. The next kernels' searches start with what it found.
    """

    method = "hold_out"

    def __init__(self, system: System) -> None:
        super().__init__(system)
        self.folds = folds(system)  # They keep their neighbours from one kernel to the next.
        self.is_quick, self.is_dense = True, False

    def best(self, kernel: Kernel, ridges: Tensor, start: int) -> Score:
        with task("Tuning rho") as advance:
            search = _Search(self, kernel, ridges, start)
            while (score := search.run(advance)) is None:
                if self.is_quick:
                    self.is_quick = False
                elif not search.give_up_ridge():
                    return Score(start, None)
        return score


class _Search:
    """A walk downhill from the place `at` among the ridges. The folds share each product."""

    def __init__(self, validation: HoldOut, kernel: Kernel, ridges: Tensor, at: int) -> None:
        self.validation, self.ridges, self.at = validation, ridges, at
        system = validation.system
        self.gram, self.low = Gram(system, kernel), 0
        self.peak = float(kernel_diagonal(kernel, system.x).mean())
        self.grams = [Gram(fold.kept, kernel) for fold in validation.folds]
        held_rows = sum(fold.held.n for fold in validation.folds)
        self.size = math.sqrt(held_rows * system.targets.shape[1])
        self._prepare()

    def run(self, advance: Advance) -> Score | None:
        """The best ridge from a new subspace, or None if the one at `at` cannot be solved for."""
        validation, gram, products = self.validation, self.gram, 0
        self.spaces = [Subspace(gram.system, fold) for fold in validation.folds]
        vars(self).pop("operator", None)
        self.operator = gram.quick if validation.is_quick else self._exact
        while products < _MOST_PRODUCTS:
            score = self._best_within(0)
            goal = COARSE_TOLERANCE * math.sqrt(score.error)
            if products and not self._rounding() <= goal:
                break
            # The sides of a minimum must be solved too, or their errors might be too high.
            ridges = self.ridges[[self.at, *self._around(PER_DECADE // 2, PER_DECADE)]]
            misfits = [space.misfits(ridges) for space in self.spaces]
            sizes = torch.cat(misfits, dim=2).square().mean(dim=(0, 2)).sqrt()
            sizes[1:] /= _SIDE_SLACK
            is_near = bool(sizes[0] <= _ROUGHLY * goal)
            better = self._best_within(PER_DECADE) if is_near else score
            if better.place != self.at and better.error < score.error:
                self.at = better.place
                continue
            if sizes.max() <= goal:
                return score
            self._review_preconditioners(is_near)
            worst = int(sizes.argmax()) if is_near else 0
            self._extend([misfit[:, worst] for misfit in misfits])
            products += 1
            advance(note=f"error {score.error:.4g} at {float(ridges[0]):.3g}")
        return None

    def give_up_ridge(self) -> bool:
        """Search from a decade above the present ridge on, if there are such ridges."""
        self.low = self.at = self.at + PER_DECADE
        if self.at < len(self.ridges):
            self._prepare()
        return self.at < len(self.ridges)

    @cached_property
    def _exact(self) -> Operator:
        vars(self.gram).pop("quick", None)  # Its memory is needed for this one.
        return operator_for(self.gram.kernel, self.gram.request(_LONG))

    def _around(self, reach: int, stride: int) -> list[int]:
        places = range(self.at - reach, self.at + reach + 1, stride)
        return [place for place in places if self.low <= place < len(self.ridges)]

    def _best_within(self, reach: int) -> Score:
        places = self._around(reach, 1)
        residuals = torch.cat([space.residuals(self.ridges[places]) for space in self.spaces], 2)
        best = int(residuals.square().sum(dim=(0, 2)).nan_to_num(math.inf).argmin())
        return Score(places[best], residuals[:, best] / self.size)

    def _extend(self, misfits: list[Tensor]) -> None:
        vectors = [
            space.orthonormal(invert(misfit.T).T[:, None])
            for space, invert, misfit in zip(self.spaces, self.inverses, misfits, strict=True)
        ]
        products = self.operator.matmul(self._coefficients(vectors)).chunk(len(vectors), dim=1)
        for space, own, product in zip(self.spaces, vectors, products, strict=True):
            space.extend(own, product)
        self.spent += 1

    def _coefficients(self, vectors: list[Tensor]) -> Tensor:
        pairs = zip(self.spaces, vectors, strict=True)
        return torch.cat([space.coefficients(own) for space, own in pairs], dim=1)

    def _rounding(self) -> float:
        """About how much the products err in an entry of the present solution's fit."""
        ridge, is_single = self.ridges[self.at, None], self.operator.is_single
        coefficients = self._coefficients([space.solutions(ridge) for space in self.spaces])
        epsilon = torch.finfo(torch.float32 if is_single else torch.float64).eps
        errors = epsilon * self.peak / 2 * coefficients.norm(dim=0)
        if self.validation.is_quick:  # It may also approximate. The other checks that itself.
            errors = errors.maximum(self.operator.error(coefficients).nan_to_num(0, 0))
        return float(errors.mean())

    def _review_preconditioners(self, is_near: bool) -> None:
        is_astray = abs(self.at - self.anchor) > (PER_DECADE if is_near else PER_DECADE // 2)
        if is_astray and self.spent >= _PATIENCE:
            self._prepare()
        elif self.spent >= _LONG and not self.is_strongest:
            self.validation.is_dense = self._suits_dense
            self._strengthen()

    def _prepare(self) -> None:
        self.anchor, ridge = self.at, float(self.ridges[self.at])
        self.stronger = [
            gram.sketch.preconditioners(ridge / gram.system.counts) for gram in self.grams
        ]
        self._strengthen()

    def _strengthen(self) -> None:
        self.spent, self.is_strongest = 0, False
        self.inverses: list[Inverse] = []  # The old ones' memory is needed.
        self.inverses += map(self._inverse, self.grams, self.stronger)

    def _inverse(self, gram: Gram, stronger: Iterator[Preconditioner]) -> Inverse:
        """About (W^½ K W^½ + ridge·I)⁻¹ on a fold. Where cg is slow, a dense factor is that."""
        part, ridge = gram.system, float(self.ridges[self.anchor])
        if self.validation.is_dense and (inverse := cholesky(part.matrix(gram.kernel), ridge)):
            self.is_strongest = True
            return inverse
        preconditioner, roots = next(stronger), part.root_counts[:, None]
        self.is_strongest |= math.isinf(preconditioner.patience)
        return lambda columns: preconditioner.inverse(columns / roots) / roots

    @cached_property
    def _suits_dense(self) -> bool:
        x, copies = self.gram.system.x, CHOLESKY_COPIES + len(self.grams)
        if len(x) > largest_order(copies, x.device):
            return False
        cost = costs(self.gram)
        return cost.dense <= cost.cg
