"""A function's error when its inputs are moved: at random, and by an adversary."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.data import Dataset, LatLon, Source, Sphere, Synthetic
from spikecli.kernels import distances

Function = Callable[[Tensor], Tensor]
Move = Callable[[Tensor, Tensor], Tensor]

_DIRECTIONS, _ASCENTS = 8, 6
_PROBE_SHARE = 0.01


class Errors(NamedTuple):
    """Squared errors (m,) at one radius: the mean over random moves, and the worst found."""

    random: Tensor
    worst: Tensor


def mover_of(source: Source, data: Dataset) -> Move:
    """`Domain.move` for these data. A file's inputs move freely, but places stay on the globe."""
    if isinstance(source, Synthetic):
        return source.domain.move
    return _move_place if isinstance(data.units.encoder, LatLon) else torch.add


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

    def errors(self, radii: Sequence[float], rng: np.random.Generator) -> Iterator[Errors]:
        """The errors for each of the increasing radii.

        A random move goes the whole radius in a uniform direction, unless the domain ends first.
        The worst case is a lower bound: the largest error at any point that was tried within the
        radius. The highest and the lowest error are each climbed to from the best of the random
        moves, as many shorter ones, all centres in reach, and the last radius's result.
        """
        directions = random_directions(self.origins, rng)
        shares = torch.from_numpy(rng.random((_DIRECTIONS, len(self.origins), 1)))
        at_origins, at_centres = self._error(self.origins[None]), self.function(self.centres)
        peaks = {sign: _Peak(self.origins, sign * at_origins[0]) for sign in (1, -1)}
        for radius in radii:
            if radius == 0:
                yield Errors(at_origins[0].square(), at_origins[0].square())
                continue
            tried = self._moved(self.origins, radius * torch.cat([directions, shares * directions]))
            found = self._error(tried)
            for sign, peak in peaks.items():
                peak = peak.raised(tried, sign * found)
                nearby = self._highest_centre(sign * at_centres, radius)
                peak = peak.raised(nearby.points[None], (nearby.heights - sign * self.labels)[None])
                peaks[sign] = self._climb(peak, sign, radius)
            worst = peaks[1].heights.maximum(peaks[-1].heights)
            yield Errors(found[:_DIRECTIONS].square().mean(dim=0), worst.square())

    def _highest_centre(self, heights: Tensor, radius: float) -> "_Peak":
        """For each origin, the highest centre within the radius. Without one, the height is −∞."""
        blocks = row_blocks(len(self.origins), len(self.centres), self.origins.device)
        in_reach = (distances(self.origins[rows], self.centres) <= radius for rows in blocks)
        best = [torch.where(near, heights, -torch.inf).max(dim=1) for near in in_reach]
        values, indices = map(torch.cat, zip(*best, strict=True))
        return _Peak(self.centres[indices], values)

    def _climb(self, peak: "_Peak", sign: int, radius: float) -> "_Peak":
        """Projected ascent. Slopes come from differences, so that any model can be searched."""
        axes = torch.eye(self.origins.shape[1], dtype=torch.float64)[:, None]
        for ascent in range(_ASCENTS):
            stride = radius / 2**ascent
            # The probes change sides, because the domain's edge may block one.
            probes = self._moved(peak.points, (-1) ** ascent * _PROBE_SHARE * stride * axes)
            rises = sign * self._error(probes) - peak.heights
            slope = rises.T * (probes - peak.points).diagonal(dim1=0, dim2=2)
            uphill = (slope / slope.norm(dim=1, keepdim=True)).nan_to_num(0, 0, 0)
            # The long step finds a peak on the ball's edge, and the short ones a peak inside.
            steps = torch.stack(
                [length * uphill for length in (2 * radius, stride / 2, stride / 8)]
            )
            offsets = self._moved(peak.points, steps) - self.origins
            shrink = (radius / offsets.norm(dim=2, keepdim=True)).clamp(max=1)
            tried = self._moved(self.origins, shrink * offsets)
            peak = peak.raised(tried, sign * self._error(tried))
        return peak

    def _moved(self, x: Tensor, steps: Tensor) -> Tensor:
        """The points x (m, D) after each of k steps, (k, m, D)."""
        x, steps = torch.broadcast_tensors(x, steps)
        return self.move(x.flatten(end_dim=1), steps.flatten(end_dim=1)).reshape(x.shape)

    def _error(self, points: Tensor) -> Tensor:
        """From k points for each origin, (k, m, D), to (k, m)."""
        return self.function(points.flatten(end_dim=1)).reshape(points.shape[:2]) - self.labels


class _Peak(NamedTuple):
    """The highest point (m, D) so far in each neighbourhood, and its height (m,)."""

    points: Tensor
    heights: Tensor

    def raised(self, points: Tensor, heights: Tensor) -> "_Peak":
        """The best of this and of k more points (k, m, D) with their heights (k, m)."""
        best, index = torch.cat([self.heights[None], heights]).max(dim=0)
        return _Peak(torch.cat([self.points[None], points])[index, torch.arange(len(best))], best)


def _move_place(x: Tensor, steps: Tensor) -> Tensor:
    place = Sphere(2).move(x[:, :3], steps[:, :3])
    return torch.cat([place, x[:, 3:] + steps[:, 3:]], dim=1)
