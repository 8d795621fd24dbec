"""The maps that a learned kernel sees its inputs through."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from spikecli.data import Encoder
from spikecli.geometry.points import Points
from spikecli.geometry.stereographic import frame_at, project
from spikecli.geometry.tiles import slices

_VALUES_AT_ONCE = 2**20
# A patch lies within 30° of its centre. Its map then changes no length by more than 4%.
_LEAST_COSINE = 0.866


@dataclass(frozen=True, eq=False)
class Warp(Encoder):
    """u + u·V·Vᵀ, where each uⱼ is a piecewise linear function of one coordinate.

    It maps (m, D) to (m, p). Beyond its outer knots a function is constant.

    Args:
        coordinates: the coordinate that each uⱼ reads, of shape (p,).
        knots: each function's knots, of shape (p, q). They rise, and may repeat.
        values: its values there, of shape (p, q).
        mixing: V, of shape (p, rank).

    Example:
        >>> knots, values = torch.tensor([[[0.0, 1.0, 9.0]], [[0.0, 1.0, 2.0]]])
        >>> warp = Warp(torch.tensor([0]), knots, values, torch.zeros(1, 0))
        >>> warp(torch.tensor([[0.5], [5.0], [99.0]])).tolist()
        [[0.5], [1.5], [2.0]]
    """

    coordinates: Tensor
    knots: Tensor
    values: Tensor
    mixing: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        knots, values, mixing = (part.to(inputs) for part in (self.knots, self.values, self.mixing))
        widths = knots.diff()
        slopes = values.diff() / widths.where(widths > 0, 1.0)
        inner = knots[:, 1:-1].contiguous()
        points = inputs.new_empty(len(inputs), len(knots))
        for rows in slices(len(inputs), max(1, _VALUES_AT_ONCE // len(knots))):
            x = inputs[rows].T[self.coordinates.to(inputs.device)].contiguous()
            x = x.clamp(knots[:, :1], knots[:, -1:])
            piece = torch.searchsorted(inner, x.detach(), right=True)
            u = (values.gather(1, piece) + slopes.gather(1, piece) * (x - knots.gather(1, piece))).T
            points[rows] = u + u @ mixing @ mixing.T
        return points


@dataclass(frozen=True)
class Cycles(Encoder):
    """The inputs, and after them cos(2πt/T) and sin(2πt/T) for each cycle.

    Args:
        coordinates: for each cycle, the coordinate that is its t.
        periods: for each cycle, its T.

    Example:
        >>> Cycles((0,), (7.0,))(torch.tensor([[0.0]])).tolist()
        [[0.0, 1.0, 0.0]]
    """

    coordinates: tuple[int, ...]
    periods: tuple[float, ...]

    def __call__(self, inputs: Tensor) -> Tensor:
        turns = inputs[:, list(self.coordinates)] / inputs.new_tensor(self.periods)
        angles = 2 * torch.pi * turns
        return torch.cat([inputs, torch.stack([angles.cos(), angles.sin()], dim=2).flatten(1)], 1)


@dataclass(frozen=True, eq=False)
class EqualArea(Encoder):
    """Lambert's azimuthal map of the unit sphere, from (m, 3) to a disc (m, 2) of radius 2.

    Args:
        frame: orthonormal rows (3, 3): the point at the disc's centre, and the two axes there.

    Example:
        >>> EqualArea(torch.eye(3))(torch.tensor([[1.0, 0, 0], [-1, 0, 0]])).tolist()
        [[0.0, 0.0], [2.0, 0.0]]
    """

    frame: Tensor

    @classmethod
    def of_patch(cls, x: Tensor) -> Self | None:
        """The map about the centre of the points (n, D), if they are a small patch of S²."""
        if x.shape[1] != 3 or not Points(x).is_on_sphere:
            return None
        frame = frame_at(x.mean(dim=0))
        return cls(frame) if (x @ frame[0]).min() >= _LEAST_COSINE else None

    def __call__(self, inputs: Tensor) -> Tensor:
        places, scales = project(inputs, self.frame.to(inputs))
        # The antipode has no direction, and is given one.
        return (places * scales.sqrt()[:, None]).where(
            scales[:, None] > 1e-14, inputs.new_tensor([2, 0])
        )
