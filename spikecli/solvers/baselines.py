"""Two local rules that interpolate without solving anything.

Both hold the distinct inputs (n, D) of a `System` as `centres`, and their mean targets, (n,) or
(n, k).
"""

from dataclasses import dataclass

import torch
from scipy.spatial import KDTree
from torch import Tensor

from spikecli.core.checks import Positive
from spikecli.core.memory import row_blocks
from spikecli.core.model import Model, Split
from spikecli.kernels import distances


@dataclass(frozen=True, eq=False)
class NearestNeighbour(Model):
    """The target of the nearest centre."""

    centres: Tensor
    targets: Tensor

    def split(self, x: Tensor) -> Split:
        _, nearest = KDTree(self.centres.cpu().numpy()).query(x.cpu().numpy())
        values = self.targets[torch.as_tensor(nearest)].to(x.device)
        return Split(values, torch.zeros_like(values))


@dataclass(frozen=True, eq=False)
class SingularAverage(Model):
    """f = Σ wᵢ yᵢ rᵢ^(−β) / Σ wᵢ rᵢ^(−β) with w the `counts`, and f = yᵢ where rᵢ = 0."""

    centres: Tensor
    targets: Tensor
    counts: Tensor
    beta: Positive

    def split(self, x: Tensor) -> Split:
        values = x.new_empty(len(x), *self.targets.shape[1:])
        for rows in row_blocks(len(x), len(self.centres), self.centres.device):
            r = distances(x[rows].to(self.centres), self.centres)
            # Relative to the nearest centre's, a weight cannot overflow.
            nearest = r.amin(dim=1, keepdim=True)
            weights = self.counts * torch.where(r == nearest, 1.0, nearest / r) ** self.beta
            values[rows] = (weights / weights.sum(dim=1, keepdim=True) @ self.targets).to(x.device)
        return Split(values, torch.zeros_like(values))
