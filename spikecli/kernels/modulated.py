"""A kernel whose height differs from one training input to the next."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from spikecli.core.seeds import Draw
from spikecli.geometry.neighbours import nearest
from spikecli.geometry.points import Points
from spikecli.kernels.base import Kernel, Term

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs


@dataclass(frozen=True, eq=False)
class Modulated(Kernel):
    """a(x)·k(x, z)·a(z), where a(x) is the amplitude of the centre that is nearest to x.

    Args:
        kernel: k, usually a spike.
        centres: distinct points, of shape (n, D).
        amplitudes: a at the centres, of shape (n,).

    Example:
        >>> from spikecli.kernels import Dirac
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> Modulated(Dirac(), x, x.new_tensor([2, 3]))(x + 0.1, x + 0.1).tolist()
        [[4.0, 0.0], [0.0, 9.0]]
    """

    kernel: Kernel
    centres: Tensor
    amplitudes: Tensor

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.amplitudes_at(x)[:, None] * self.kernel(x, z) * self.amplitudes_at(z)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        from spikecli.kernels.balls import as_balls

        left, right = (
            as_balls(self.amplitudes_at(torch.from_numpy(points.astype(np.float64))))
            for points in (pairs.x, pairs.z)
        )
        return left[:, None] * self.kernel.enclose(pairs) * right

    def terms(self) -> list[Term]:
        return self._terms

    def amplitudes_at(self, x: Tensor) -> Tensor:
        """a(x), from (m, D) to (m,)."""
        points, (keys, order) = x.detach().to(self.centres), self._sorted_keys
        # Most points are centres. With many coordinates, sorting finds those far sooner.
        index = order[torch.searchsorted(keys, self._keys(points)).clamp(max=len(keys) - 1)]
        if (is_other := (self.centres[index] != points).any(dim=1)).any():
            index[is_other] = nearest(points[is_other], self._points, 1)[1][:, 0]
        return self.amplitudes[index].to(x.device)

    @cached_property
    def _terms(self) -> list[Term]:
        """Made once, so that each keeps its tree and its keys."""
        if (terms := self.kernel.terms()) == [Term(1.0, self.kernel, is_spike=False)]:
            return super().terms()
        return [term._replace(kernel=self.replace(kernel=term.kernel)) for term in terms]

    @cached_property
    def _points(self) -> Points:
        return Points(self.centres)

    @cached_property
    def _sorted_keys(self) -> tuple[Tensor, Tensor]:
        return self._keys(self.centres).sort()

    def _keys(self, x: Tensor) -> Tensor:
        return (x * x.new_tensor(Draw().rng("keys").normal(size=x.shape[1]))).sum(dim=1)
