"""One subspace in which ridge regression is solved for all ridges at once.

With M = W^½ K W^½ on the kept points and an orthonormal basis V, the Galerkin solution for the
ridge ρ is V (VᵀMV + ρ·I)⁻¹ Vᵀy. Given the kernel's product with V, it costs no further product, and
neither do its predictions at the held-out points.
"""

import torch
from torch import Tensor

from spikecli.solvers.folds import Fold
from spikecli.solvers.system import System


class Subspace:
    """A basis of p vectors for each of k targets. Vectors lie along the last axis, times W^½.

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

    def misfits(self, ridges: Tensor) -> Tensor:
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
