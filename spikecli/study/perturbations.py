"""A function's error when its inputs are moved: at random, and by an adversary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spikecli.core.devices import CPU
from spikecli.core.memory import row_blocks
from spikecli.data import Dataset, LatLon, Source, Sphere, Synthetic
from spikecli.kernels import distances

Function = Callable[[Tensor], Tensor]
Move = Callable[[Tensor, Tensor], Tensor]

_DIRECTIONS, _ASCENTS = 8, 6
_PROBE_SHARE = 0.01
_SIGNS = torch.tensor([1.0, -1.0], dtype=torch.float64)[:, None, None]


class Errors(NamedTuple):
    """Squared errors (radii, m): the mean over random moves, and the worst found."""

    random: Tensor
    worst: Tensor


def mover_of(source: Source, data: Dataset) -> Move:
    """`Domain.move` for these data. A file's inputs move freely, but places stay on the globe."""
    if isinstance(source, Synthetic):
        return source.domain.move
    if not isinstance(encoder := data.units.encoder, LatLon):
        return torch.add
    # Beside other columns, the globe is shifted and scaled.
    centre, pole = encoder.place(torch.tensor([[0, 0, 0], [0, 0, 1]], dtype=torch.float64))
    return partial(_move_place, centre, float((pole - centre).norm()))


def random_directions(x: Tensor, rng: np.random.Generator, count: int = _DIRECTIONS) -> Tensor:
    """Uniform unit vectors (count, m, D), for the points x (m, D)."""
    normal = torch.from_numpy(rng.standard_normal((count, *x.shape)))
    return normal / normal.norm(dim=2, keepdim=True)


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """The error function(z) − labels[i] at the points z of a domain that are near origins[i].

    `function` maps (m, D) to (m,). `centres` (n, D) are where it may have spikes too thin for any
    search to hit: the training points.
    """

    function: Function
    origins: Tensor
    labels: Tensor
    centres: Tensor
    move: Move

    def errors(self, radii: Sequence[float], rng: np.random.Generator) -> Errors:
        """The errors for each of the increasing radii.

        A random move goes the whole radius in a uniform direction, unless the domain ends first.
        The worst case is a lower bound: the largest error at any point that was tried within the
        radius. The highest and the lowest error are each climbed to from the best of the random
        moves, as many shorter ones, and all centres in reach.
        """
        directions = random_directions(self.origins, rng)
        shares = torch.from_numpy(rng.random((_DIRECTIONS, len(self.origins), 1)))
        steps = torch.cat([directions, shares * directions, 0 * directions[:1]])
        at_centres, (m, columns) = self.function(self.centres), self.origins.shape
        # All radii go in one call of the function, which a fused kernel repays many times over.
        reach, size = self.origins.new_tensor(radii)[:, None], max(len(steps), 2 * columns)
        blocks = [
            replace(self, origins=self.origins[rows], labels=self.labels[rows])._search(
                reach, steps[:, rows], at_centres
            )
            for rows in row_blocks(m, len(radii) * size * columns, CPU)
        ]
        random, worst = (torch.cat(pieces, dim=1) for pieces in zip(*blocks, strict=True))
        # The mean of equal errors, as at the radius 0, can round to above them.
        return Errors(random.minimum(worst), worst.cummax(dim=0).values)

    def _search(self, radii: Tensor, steps: Tensor, at_centres: Tensor) -> Errors:
        """From radii (r, 1), and the first steps (k, m, D) for the radius 1."""
        tried = self._moved(self.origins, radii[..., None] * steps[:, None])
        found = self._error(tried)
        peak = _Peak.among(tried[:, None].expand(-1, 2, -1, -1, -1), _SIGNS * found[:, None])
        gaps = distances(self.origins, self.centres)
        in_reach = (gaps <= radius for radius in radii)
        best = [torch.where(near, _SIGNS * at_centres, -torch.inf).max(dim=2) for near in in_reach]
        heights, indices = (torch.stack(pieces, dim=1) for pieces in zip(*best, strict=True))
        peak = peak.raised(self.centres[indices][None], (heights - _SIGNS * self.labels)[None])
        for ascent in range(_ASCENTS):
            peak = self._climb(peak, radii[..., None], ascent)
        return Errors(found[:_DIRECTIONS].square().mean(dim=0), peak.heights.amax(dim=0).square())

    def _climb(self, peak: "_Peak", radii: Tensor, ascent: int) -> "_Peak":
        """One step of projected ascent. Slopes come from differences, so any model will do."""
        axes = torch.eye(self.origins.shape[1], dtype=torch.float64)[:, None, None, None]
        stride = radii / 2**ascent
        # The probes change sides, because the domain's edge may block one.
        probes = self._moved(peak.points, (-1) ** ascent * _PROBE_SHARE * stride * axes)
        rises = _SIGNS * self._error(probes) - peak.heights
        slope = rises.movedim(0, -1) * (probes - peak.points).diagonal(dim1=0, dim2=-1)
        direction = (slope / slope.norm(dim=-1, keepdim=True)).nan_to_num(0, 0, 0)
        # The long step finds a peak on the ball's edge, and the short ones a peak inside.
        steps = torch.stack([length * direction for length in (2 * radii, stride / 2, stride / 8)])
        offsets = self._moved(peak.points, steps) - self.origins
        shrink = (radii / offsets.norm(dim=-1, keepdim=True)).nan_to_num(0).clamp(max=1)
        tried = self._moved(self.origins, shrink * offsets)
        return peak.raised(tried, _SIGNS * self._error(tried))

    def _moved(self, x: Tensor, steps: Tensor) -> Tensor:
        x, steps = torch.broadcast_tensors(x, steps)
        return self.move(x.flatten(end_dim=-2), steps.flatten(end_dim=-2)).reshape(x.shape)

    def _error(self, points: Tensor) -> Tensor:
        """From points near each origin, (…, m, D), to (…, m)."""
        return self.function(points.flatten(end_dim=-2)).reshape(points.shape[:-1]) - self.labels


class _Peak(NamedTuple):
    """For each sign, radius and origin: the best point (2, r, m, D), and sign·error there."""

    points: Tensor
    heights: Tensor

    @classmethod
    def among(cls, points: Tensor, heights: Tensor) -> "_Peak":
        """The best of k candidates, which lie along the first axis."""
        best, index = heights.max(dim=0)
        return cls(points.take_along_dim(index[None, ..., None], dim=0)[0], best)

    def raised(self, points: Tensor, heights: Tensor) -> "_Peak":
        points = torch.cat([self.points[None], points])
        return self.among(points, torch.cat([self.heights[None], heights]))


def _move_place(centre: Tensor, radius: float, x: Tensor, steps: Tensor) -> Tensor:
    place = centre + radius * Sphere(2).move((x[:, :3] - centre) / radius, steps[:, :3] / radius)
    return torch.cat([place, x[:, 3:] + steps[:, 3:]], dim=1)
