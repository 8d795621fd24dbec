"""The training inputs as the learner takes them, and the batches that it draws from them."""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from spikecli.core.scales import units_of
from spikecli.core.seeds import Draw
from spikecli.solvers import System
from spikecli.solvers.folds import needs_folds

# This share of a batch are one point's neighbours, and the others come from anywhere.
_NEIGHBOURS = 0.6
# Neighbours are sought among at least so many points, and in at most so many values.
_LEAST_POOL, _MOST_VALUES = 1500, 2**21
# With times, this share of a batch is forecast.
_LATEST = 0.2


class Examples(NamedTuple):
    """The n distinct inputs of a system, on the CPU, in an order that ignores that of the rows.

    Equal inputs stay merged: the spike answers for those, and the smooth kernel for new ones.

    Args:
        x: the inputs, of shape (n, D).
        y: their mean targets (n, k), over their largest size unless they are classes.
        weights: their rows' total weights (n,), with the mean 1.
        groups: each one's group (n,), if validation leaves out several at once.
        times: the rank (n,) of each one's first time, if validation holds out the latest.
        has_classes: whether the targets are the shares of k classes.
    """

    x: Tensor
    y: Tensor
    weights: Tensor
    groups: Tensor | None
    times: Tensor | None
    has_classes: bool

    @classmethod
    def of(cls, system: System, has_classes: bool) -> Self:
        x, y, counts = (part.detach().cpu() for part in (system.x, system.targets, system.counts))
        direction = x.new_tensor(Draw().rng("order").normal(size=x.shape[1]))
        order = (x / units_of(x) @ direction).argsort(stable=True)

        def least(keys: Tensor | None) -> Tensor | None:
            return None if keys is None else system.least(keys).cpu()[order]

        has_groups = system.times is None and needs_folds(system)
        return cls(
            x[order],
            rounded(y if has_classes else y / (float(y.abs().max()) or 1))[order],
            rounded(counts / counts.mean())[order],
            least(system.groups if has_groups else None),
            least(system.times),
            has_classes,
        )

    def left_out_sets(self, index: Tensor) -> Tensor | None:
        """Whether each two of a batch (m,) are left out together, (m, m). None: each is alone.

        A point that is not even with itself is never left out.
        """
        if self.times is not None:
            times = self.times[index]
            is_late = times >= times.double().quantile(1 - _LATEST)
            return is_late[:, None] & is_late
        return None if self.groups is None else self.groups[index][:, None] == self.groups[index]


def rounded(values: Tensor) -> Tensor:
    """To float32's digits. Descent would magnify the last ones, which depend on the rows' order."""
    return values.float().double()


class Selection(NamedTuple):
    """A batch's `positions` (m,) among the examples. The first `near` are neighbours."""

    positions: Tensor
    near: int


def random_batch(count: int, size: int, rng: np.random.Generator) -> Selection:
    """Any `size` of `count` points, which all count as near."""
    return Selection(torch.from_numpy(rng.choice(count, size, replace=False)), size)


def neighbour_batch(
    points: Tensor, metric: Tensor, size: int, rng: np.random.Generator
) -> Selection:
    """A random point's neighbours, and some others. A random batch cannot see short ranges.

    The neighbours are sought in a random pool, whose size is uniform in its logarithm, so the
    batches see every range between the points' spacing and their extent.

    Args:
        points: the points, of shape (n, D).
        metric: the factor (D,) on each coordinate's squared difference.
        size: the batch's size. With all n points, the batch is those.
        rng: the source of the pool.
    """
    n, coordinates = points.shape
    if size == n:
        return random_batch(n, size, rng)
    least, near = min(n, max(_LEAST_POOL, size)), round(_NEIGHBOURS * size)
    most = max(least, min(n, _MOST_VALUES // coordinates))
    pool, _ = random_batch(n, round(math.exp(rng.uniform(math.log(least), math.log(most)))), rng)
    gaps = (points[pool] - points[pool[0]]).square_() @ metric
    is_near = torch.zeros(len(pool), dtype=torch.bool)
    is_near[gaps.topk(near, largest=False).indices] = True
    return Selection(torch.cat([pool[is_near], pool[~is_near]])[:size], near)
