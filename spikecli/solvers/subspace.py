"""One subspace in which ridge regression is solved for all ridges at once.

With M = W^½ K W^½ on the kept points and an orthonormal basis V, the Galerkin solution for the
ridge ρ is V (VᵀMV + ρ·I)⁻¹ Vᵀy. Given the kernel's product with V, it costs no further product, and
neither do its predictions at the held-out points.
"""

import torch
from torch import Tensor

from spikecli.solvers.system import System


class Subspace:
    """A basis of p vectors for each of k targets. Vectors lie along the last axis, times W^½.

    Args:
        system: all m points.
        is_kept: which of them are fitted, of shape (m,). The others are held out.
    """

    def __init__(self, system: System, is_kept: Tensor) -> None:
        self._is_kept, self._roots = is_kept, system.root_counts[:, None]
        self._targets, self._held_targets = self._sides(system.targets)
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
        columns = vectors.new_zeros(len(self._roots), len(vectors))
        columns[self._is_kept] = vectors[:, 0].T
        return self._roots * columns

    def extend(self, vectors: Tensor, product: Tensor) -> None:
        """Add `orthonormal` vectors, given K times their `coefficients`, (m, k)."""
        kept, held = self._sides(product)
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

    def _sides(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        weighted = self._roots * columns
        return weighted[self._is_kept].T[:, None], weighted[~self._is_kept].T[:, None]
