"""K ≈ W·K_z·Wᵀ on m landmarks z, with a sparse W (n, m): a low rank that costs O(n) to apply.

The points are cut into m equal cells, each with a landmark near its middle. A row of W holds the
weights of the point's best prediction from the few landmarks that are nearest to its cell.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.geometry.cells import equal_cells
from spikecli.geometry.distances import distances
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.kernels.evaluation import group_matrices
from spikecli.operators import matrix_of
from spikecli.operators.sparse import sparse_product

#: The number of landmarks that a point is predicted from.
SUPPORT = 16
# A share of each landmark's variance that counts as noise, which keeps the weights moderate.
_SLACK = 1e-10


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Nothing here depends on the ridge.

    Args:
        cells: the rows (m, size) of each cell's points.
        places: where each point is in `cells`, flattened, of shape (n,).
        support: the q landmarks (m, q) that each cell is predicted from.
        weights: the entries (m, q, size) of W. They are 0 for a cell's spare copies.
        matrix: K_z, of shape (m, m).
        missed: the variance (n,) that each point's prediction leaves.
    """

    cells: Tensor
    places: Tensor
    support: Tensor
    weights: Tensor
    matrix: Tensor
    missed: Tensor

    @classmethod
    def build(cls, kernel: Kernel, x: Tensor, seen: Points, diagonal: Tensor, levels: int) -> Self:
        """2^levels landmarks.

        Args:
            kernel: k.
            x: the points, of shape (n, D).
            seen: the same points in the coordinates that tell which are near.
            diagonal: k(xᵢ, xᵢ), of shape (n,).
            levels: how often the points are halved.
        """
        order = torch.as_tensor(equal_cells(seen.values.numpy(force=True), levels), device=x.device)
        cells, (count, size) = order % len(x), order.shape
        chosen, near = _choose(seen.values, cells)
        z = Points(x[chosen])
        matrix = matrix_of(kernel, z, z)
        local = matrix[near[:, :, None], near[:, None]]
        variances = local.diagonal(dim1=1, dim2=2)
        variances.copy_((variances * (1 + _SLACK)).where(variances > 0, 1.0))
        inverse = torch.linalg.inv_ex(local).inverse
        weights, explained = x.new_empty(count, SUPPORT, size), x.new_empty(count, size)
        for some in row_blocks(count, SUPPORT * size, x.device):
            values = group_matrices(kernel, z.values[near[some]], x[cells[some]])
            weights[some] = (inverse[some] @ values).mul_(order[some, None] < len(x))
            explained[some] = values.mul_(weights[some]).sum(dim=1)
        places = torch.empty_like(order.ravel())
        places[order.ravel()] = torch.arange(count * size, device=x.device)
        places = places[: len(x)]
        missed = (diagonal - explained.ravel()[places]).clamp_(min=0)
        return cls(cells, places, near, weights, matrix, missed)


def _choose(x: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """The row (m,) of each cell's landmark, and the cell's support (m, q)."""
    (count, size), tiny = cells.shape, torch.finfo(x.dtype).tiny ** 0.5
    chosen, radii, support = cells.new_empty(count), x.new_empty(count), []
    for some in row_blocks(count, size, x.device):
        members = x[cells[some]]
        gaps = (members - members.mean(dim=1, keepdim=True)).norm(dim=2)
        chosen[some] = cells[some].gather(1, gaps.argmin(dim=1, keepdim=True))[:, 0]
        radii[some] = gaps.amax(dim=1).clamp(min=tiny)
    # In units of their own cells, or a cluster's edge would be predicted from its inside alone.
    for some in row_blocks(count, count, x.device):
        gaps = distances(x[chosen[some]], x[chosen]).div_(radii)
        support.append(gaps.topk(SUPPORT, largest=False).indices)
    return chosen, torch.cat(support)


class LandmarkInverse:
    """(D + W·K_z·Wᵀ)⁻¹ = D⁻¹ − D⁻¹W (I + K_z·WᵀD⁻¹W)⁻¹ K_z·WᵀD⁻¹, for a diagonal D (n,)."""

    def __init__(self, landmarks: Landmarks, diagonal: Tensor) -> None:
        self._landmarks, self._diagonal = landmarks, diagonal[:, None]
        weights, support = landmarks.weights, landmarks.support.cpu().numpy()
        count, q, size = weights.shape
        local = weights.new_empty(count, q, q)
        for some in row_blocks(count, q * size, weights.device):
            local[some] = weights[some] / diagonal[landmarks.cells[some, None]] @ weights[some].mT
        pairs = support.repeat(q, axis=1).ravel(), np.tile(support, q).ravel()
        mass = csr_array((local.cpu().numpy().ravel(), pairs), shape=(count, count))
        core = sparse_product(mass, landmarks.matrix).T
        core.diagonal().add_(1)
        self._lu, self._pivots, _ = torch.linalg.lu_factor_ex(core)
        self._collect = csr_array(
            (np.ones(count * q), (support.ravel(), np.arange(count * q))), shape=(count, count * q)
        )

    def __call__(self, columns: Tensor) -> Tensor:
        """From (n, k) to (n, k)."""
        landmarks, scaled = self._landmarks, columns / self._diagonal
        shares = (landmarks.weights @ scaled[landmarks.cells]).flatten(0, 1)
        right = landmarks.matrix @ sparse_product(self._collect, shares)
        values = torch.linalg.lu_solve(self._lu, self._pivots, right)
        smooth = (values[landmarks.support].mT @ landmarks.weights).mT.flatten(0, 1)
        return scaled.addcdiv_(smooth[landmarks.places], self._diagonal, value=-1)

    def diagonal(self) -> Tensor:
        """Its diagonal (n,)."""
        landmarks, inverse = self._landmarks, 1 / self._diagonal[:, 0]
        core = torch.linalg.lu_solve(self._lu, self._pivots, landmarks.matrix)
        local = core[landmarks.support[:, :, None], landmarks.support[:, None]]
        forms = (local @ landmarks.weights).mul_(landmarks.weights).sum(dim=1)
        return inverse - inverse.square() * forms.ravel()[landmarks.places]
