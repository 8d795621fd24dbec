"""Validation on held-out points, for groups, for times, and where an inverse would cost too much.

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
from spikecli.operators import Operator, matrix_of, operator_for
from spikecli.solvers.choice import costs
from spikecli.solvers.direct.dense import CholeskyFactor
from spikecli.solvers.direct.inverses import CHOLESKY_COPIES, Spectrum
from spikecli.solvers.folds import Fold, folds
from spikecli.solvers.iterative.cg import Gram
from spikecli.solvers.iterative.preconditioners import Preconditioner
from spikecli.solvers.system import System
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
# A held-out point has this many times the kernel's diagonal as noise, so its label says nothing.
_DROWNING = 1e12

Inverse = Callable[[Tensor], Tensor]


class HoldOut(Validation):
    """Fits on about four fifths of the rows, scored on the rest.

    Products are the quickest, and preconditioners are those of cg, until a search finds that too
    coarse or too slow. The next kernels' searches start with what it found.
    """

    method = "hold_out"

    def __init__(self, system: System) -> None:
        super().__init__(system)
        self.folds = folds(system)
        self.size = math.sqrt(sum(fold.held.n for fold in self.folds) * system.targets.shape[1])
        # A forecast rests on the last few rows, so the residual must be small at each single one.
        self.tolerance = COARSE_TOLERANCE / (1 if system.times is None else len(system.x) ** 0.5)
        self.is_quick, self.is_dense = True, False

    def errors(self, kernel: Kernel, ridges: Tensor) -> Tensor:
        errors = torch.zeros_like(ridges)
        for kept, _, held, *_ in self.folds:
            spectrum = Spectrum.of(kept, kernel)
            cross = matrix_of(kernel, held.points, kept.points) * kept.root_counts
            for known, unknown in zip(kept.targets.T, held.targets.T, strict=True):
                (path,) = spectrum.ridge_path((kept.root_counts * known)[:, None], ridges)
                errors += held.counts @ (unknown[:, None] - cross @ path).square()
        return errors / self.size**2

    def best(self, kernel: Kernel, ridges: Tensor, start: int) -> Score:
        with task("Tuning rho") as advance:
            search = _Search(self, kernel, ridges, start)
            while (score := search.run(advance)) is None:
                if self.is_quick:
                    self.is_quick = False
                elif not search.give_up_ridge():
                    return Score(start, None)
        self.prepared = [search.gram]
        return score


class _Search:
    """A descent from the place `at` among the ridges. The folds share each product."""

    def __init__(self, validation: HoldOut, kernel: Kernel, ridges: Tensor, at: int) -> None:
        self.validation, self.ridges, self.at = validation, ridges, at
        system = validation.system
        self.gram, self.low = Gram(system, kernel), 0
        self.peak = float(kernel_diagonal(kernel, system.x).mean())
        self._prepare()

    def run(self, advance: Advance) -> Score | None:
        """The best ridge from a new subspace, or None if the one at `at` cannot be solved for."""
        validation, gram, products = self.validation, self.gram, 0
        self.spaces = [Subspace(gram.system, fold) for fold in validation.folds]
        vars(self).pop("operator", None)
        self.operator = gram.quick if validation.is_quick else self._exact
        while products < _MOST_PRODUCTS:
            score = self._best_within(0)
            goal = validation.tolerance * math.sqrt(score.error)
            if products and not self._rounding() <= goal:
                break
            # The sides of a minimum must be solved too, or their errors might be too high.
            ridges = self.ridges[[self.at, *self._around(PER_DECADE // 2, PER_DECADE)]]
            unsolved = [space.unsolved(ridges) for space in self.spaces]
            sizes = torch.cat(unsolved, dim=2).square().mean(dim=(0, 2)).sqrt()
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
            self._extend([rest[:, worst] for rest in unsolved])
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
        return Score(places[best], residuals[:, best] / self.validation.size)

    def _extend(self, unsolved: list[Tensor]) -> None:
        vectors = [
            space.orthonormal(invert(rest.T).T[:, None])
            for space, invert, rest in zip(self.spaces, self.inverses, unsolved, strict=True)
        ]
        products = self.operator.matmul(self._coefficients(vectors)).chunk(len(vectors), dim=1)
        for space, vector, product in zip(self.spaces, vectors, products, strict=True):
            space.extend(vector, product)
        self.spent += 1

    def _coefficients(self, vectors: list[Tensor]) -> Tensor:
        pairs = zip(self.spaces, vectors, strict=True)
        return torch.cat([space.coefficients(vector) for space, vector in pairs], dim=1)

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
        ends = self.ridges[[self.at, self.anchor]] + self.gram.sketch.least_ridge
        is_astray = float(ends.max() / ends.min()) > 1.01 * (10 if is_near else math.sqrt(10))
        if is_astray and self.spent >= _PATIENCE:
            self._prepare()
        elif self.spent >= self.patience and not self.is_strongest:
            self.validation.is_dense = self._suits_dense
            self._strengthen()

    def _prepare(self) -> None:
        self.anchor, self.stronger = self.at, []
        ridge, counts = float(self.ridges[self.at]), self.gram.system.counts
        for fold in self.validation.folds:
            ridges = torch.full_like(counts, _DROWNING * (self.peak + ridge))
            ridges[fold.kept_index] = ridge / fold.kept.counts
            self.stronger.append(self.gram.sketch.preconditioners(ridges, is_rough=True))
        self._strengthen()

    def _strengthen(self) -> None:
        self.spent, self.patience, self.is_strongest = 0, float(_LONG), False
        self.inverses: list[Inverse] = []  # The old ones' memory is needed.
        self.inverses += map(self._inverse, self.validation.folds, self.stronger)

    def _inverse(self, fold: Fold, stronger: Iterator[Preconditioner]) -> Inverse:
        """About (W^½ K W^½ + ridge·I)⁻¹ on a fold. Where cg is slow, a dense factor is that."""
        part, ridge = fold.kept, float(self.ridges[self.anchor])
        if self.validation.is_dense and (
            dense := CholeskyFactor.of(part, part.matrix(self.gram.kernel), ridge)
        ):
            self.is_strongest = True
            return dense.inverse
        preconditioner, roots = next(stronger), part.root_counts[:, None]
        self.is_strongest |= math.isinf(preconditioner.patience)
        self.patience = max(self.patience, preconditioner.patience / 2)
        points = len(self.gram.system.x)

        def inverse(columns: Tensor) -> Tensor:
            padded = columns.new_zeros(points, columns.shape[1])
            padded[fold.kept_index] = columns / roots
            return preconditioner.inverse(padded)[fold.kept_index] / roots

        return inverse

    @cached_property
    def _suits_dense(self) -> bool:
        x, copies = self.gram.system.x, CHOLESKY_COPIES + len(self.validation.folds)
        if len(x) > largest_order(copies, x.device):
            return False
        cost = costs(self.gram)
        return cost.dense <= cost.cg


class Subspace:
    """A basis of p vectors for each of k targets. Vectors lie along the last axis, times W^½.

    With M = W^½ K W^½ on the kept points and an orthonormal basis V, the Galerkin solution for the
    ridge ρ is V (VᵀMV + ρ·I)⁻¹ Vᵀy. Given the kernel's product with V, it costs no further product,
    and neither do its predictions at the held-out points.

    Args:
        system: all m points.
        fold: the rows that are fitted, and those that are held out.
    """

    def __init__(self, system: System, fold: Fold) -> None:
        self._fold, self._points = fold, len(system.x)
        self._targets, self._held_targets = self._sides(fold.kept.targets, fold.held.targets)
        self._basis = self._images = self._targets[:, :0]
        self._held_images = self._held_targets[:, :0]
        self._values = self._shares = self._targets[..., :0]
        self._vectors = self._values[:, :0]

    def orthonormal(self, vectors: Tensor) -> Tensor:
        """What `vectors` (k, 1, kept) add to the space, at the length 1, or 0 if nothing."""
        for _ in range(2):  # Once is not enough for a vector that nearly lies in the space.
            vectors = vectors - vectors @ self._basis.mT @ self._basis
            vectors = (vectors / vectors.norm(dim=2, keepdim=True)).nan_to_num(0, 0, 0)
        return vectors

    def coefficients(self, vectors: Tensor) -> Tensor:
        """Vectors (k, 1, kept) as coefficients (m, k) of the kernel at all the points."""
        columns = vectors.new_zeros(self._points, len(vectors))
        columns[self._fold.kept_index] = (self._fold.kept.root_counts * vectors[:, 0]).T
        return columns

    def extend(self, vectors: Tensor, product: Tensor) -> None:
        """Add `orthonormal` vectors, given K times their `coefficients`, (m, k)."""
        kept, held = self._sides(product[self._fold.kept_index], product[self._fold.held_index])
        self._basis = torch.cat([self._basis, vectors], dim=1)
        self._images = torch.cat([self._images, kept], dim=1)
        self._held_images = torch.cat([self._held_images, held], dim=1)
        projected = (self._basis @ self._images.mT).nan_to_num(0, 0, 0)
        values, self._vectors = torch.linalg.eigh((projected + projected.mT) / 2)
        self._values = values[:, None]
        self._shares = self._targets @ self._basis.mT @ self._vectors

    def solutions(self, ridges: Tensor) -> Tensor:
        """The solutions (k, q, kept) for ridges (q,)."""
        return self._weights(ridges) @ self._basis

    def unsolved(self, ridges: Tensor) -> Tensor:
        """The residuals (k, q, kept) of the linear systems."""
        fitted = self._weights(ridges) @ self._images
        return self._targets - fitted - ridges[:, None] * self.solutions(ridges)

    def residuals(self, ridges: Tensor) -> Tensor:
        """The residuals (k, q, held) of the predictions."""
        return self._held_targets - self._weights(ridges) @ self._held_images

    def _weights(self, ridges: Tensor) -> Tensor:
        return (self._shares / (self._values + ridges[:, None])).nan_to_num(0) @ self._vectors.mT

    def _sides(self, kept: Tensor, held: Tensor) -> tuple[Tensor, Tensor]:
        kept_roots, held_roots = self._fold.kept.root_counts, self._fold.held.root_counts
        return (kept_roots * kept.T)[:, None], (held_roots * held.T)[:, None]
