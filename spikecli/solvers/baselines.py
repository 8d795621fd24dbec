"""Two local rules that interpolate without solving anything."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from spikecli.core.checks import Positive
from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.model import Model, Split
from spikecli.geometry.distances import distances, pair_blocks
from spikecli.geometry.neighbours import nearest
from spikecli.geometry.points import Points


class LocalAverage(Model):
    """f(x) = w(x)·targets."""

    @abstractmethod
    def weights(self, x: Tensor) -> Tensor:
        """w(x), from (m, D) to (m, n)."""


@dataclass(frozen=True, eq=False)
class NearestNeighbour(LocalAverage):
    """The target of the nearest centre.

    Args:
        centres: the distinct training inputs, of shape (n, D).
        targets: their mean targets, of shape (n,) or (n, k).

    Example:
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> NearestNeighbour(x, x.new_tensor([5, 7])).predict(x + 0.4).tolist()
        [5.0, 7.0]
    """

    centres: Tensor
    targets: Tensor

    def split(self, x: Tensor) -> Split:
        values = self.targets[self._nearest(x)].to(x.device)
        return Split(values, torch.zeros_like(values))

    def weights(self, x: Tensor) -> Tensor:
        return torch.nn.functional.one_hot(self._nearest(x), len(self.centres)).to(x)

    def _nearest(self, x: Tensor) -> Tensor:
        return nearest(x.detach().to(self.centres), self._points, 1)[1][:, 0]

    @cached_property
    def _points(self) -> Points:
        return Points(self.centres)


@dataclass(frozen=True, eq=False)
class SingularAverage(LocalAverage):
    """f = Σ wᵢ yᵢ rᵢ^(−β) / Σ wᵢ rᵢ^(−β), and f = yᵢ where rᵢ = 0.

    Args:
        centres: the distinct training inputs, of shape (n, D).
        targets: their mean targets y, of shape (n,) or (n, k).
        counts: how often each occurs, w, of shape (n,).
        beta: the power β.

    Example:
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> SingularAverage(x, x.new_tensor([5, 7]), x.new_ones(2), 1.0).predict(x / 2).tolist()
        [5.0, 6.0]
    """

    centres: Tensor
    targets: Tensor
    counts: Tensor
    beta: Positive

    def split(self, x: Tensor) -> Split:
        points, targets = x.to(self.centres), as_columns(self.targets)
        # The last column sums the weights.
        terms = self.counts[:, None] * torch.nn.functional.pad(targets, (0, 1), value=1)
        sums, least = (
            points.new_zeros(len(x), terms.shape[1]),
            points.new_full((len(x), 1), torch.inf),
        )
        for rows, columns in pair_blocks(points, self.centres):
            r = distances(points[rows], self.centres[columns])
            r = torch.cat([least[rows], r], dim=1)
            least[rows], weights = r.amin(dim=1, keepdim=True), self._relative(r)
            sums[rows] = weights[:, :1] * sums[rows].clone() + weights[:, 1:] @ terms[columns]
        values = shaped_like(sums[:, :-1] / sums[:, -1:], self.targets).to(x.device)
        return Split(values, torch.zeros_like(values))

    def weights(self, x: Tensor) -> Tensor:
        shares = self.counts * self._relative(distances(x.to(self.centres), self.centres))
        return (shares / shares.sum(dim=1, keepdim=True)).to(x.device)

    def _relative(self, r: Tensor) -> Tensor:
        """r^(−β) over its largest value in each row, which cannot overflow."""
        closest = r.amin(dim=1, keepdim=True)
        return torch.where(r == closest, 1.0, closest / r) ** self.beta
