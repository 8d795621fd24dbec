"""Where each coordinate's piecewise linear warp bends, and the shapes that it starts from."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from spikecli.geometry.distances import evenly_spaced

# Knots are quantiles of a sample of at most this size.
_SAMPLE = 10_000


class Warps(NamedTuple):
    """For D coordinates with q pieces each. A coordinate with fewer repeats its last knot.

    Args:
        knots: of shape (D, q + 1), from each coordinate's least value to its greatest.
        rises: how much each piece rises, (D, q), in three shapes: "values" keeps the coordinate
            as it is, "ranks" makes it uniform, and "scores" makes it normal. Each has variance 1.
    """

    knots: Tensor
    rises: dict[str, Tensor]

    @classmethod
    def of(cls, x: Tensor, pieces: Tensor) -> Self:
        """The warps of the points x (n, D), with at most so many `pieces` (D,)."""
        ends = x.amin(dim=0, keepdim=True), x.amax(dim=0, keepdim=True)
        sample = x if len(x) <= _SAMPLE else torch.cat([evenly_spaced(x, _SAMPLE), *ends])
        ordered = sample.T.contiguous().sort().values
        each = [_knots(*pair) for pair in zip(ordered.numpy(), pieces.tolist(), strict=True)]
        width = max(2, *map(len, each))
        knots = x.new_tensor(np.array([np.pad(k, (0, width - len(k)), "edge") for k in each]))
        below, through = (torch.searchsorted(ordered, knots, right=side) for side in (False, True))
        ranks = (below + through).double() / (2 * len(sample))
        shapes = {"values": knots, "ranks": ranks, "scores": torch.special.ndtri(ranks)}
        rises = {}
        for name, heights in shapes.items():
            warped = map(np.interp, ordered.numpy(), knots.numpy(), heights.numpy())
            spreads = x.new_tensor([values.std() for values in warped])[:, None]
            rises[name] = (heights.diff() / spreads).nan_to_num(0, 0, 0)
        return cls(knots, rises)

    def ramps(self, x: Tensor) -> Tensor:
        """How much of each piece lies below each of the points x (m, D): from 0 to 1, (D, m, q)."""
        widths = self.knots.diff()
        slopes = widths.reciprocal().where(widths > 0, 0.0)
        return (x.T[:, :, None] - self.knots[:, None, :-1]).mul_(slopes[:, None]).clamp_(0, 1)


def _knots(ordered: np.ndarray, pieces: int) -> np.ndarray:
    """Quantiles, closer in the tails. One frequent value, such as 0, does not use them up."""
    values, counts = np.unique(ordered, return_counts=True)
    if len(values) <= pieces + 1:
        return values
    counts = np.minimum(counts, len(ordered) / (2 * pieces))
    ranks = counts.cumsum() - counts / 2
    even = np.linspace(0, 1, pieces + 1)
    wanted = (even + (1 - np.cos(np.pi * even)) / 2) / 2
    places = np.interp(wanted, (ranks - ranks[0]) / np.ptp(ranks), np.arange(len(values)))
    return np.unique(values[places.round().astype(int)])
