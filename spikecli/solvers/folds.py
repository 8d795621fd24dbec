"""Which rows validation leaves out together. Tuning and the predictive deviation share this rule.

With `times`, the latest rows are forecast. Otherwise each of the `groups` is left out whole, and
without groups each row alone, even where other rows have its inputs.
"""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.solvers.system import System, weighted_means

# A fifth is held out, and further fifths in turn until there are this many points to score.
_FOLDS, _LEAST_HELD_OUT = 5, 800
# Forecasts start after these shares of the rows. From a single origin, luck would choose the ridge.
_ORIGINS = (0.7, 0.8, 0.9)
# Leave-one-out divides by the ridge, and has a limit at 0.
_LEAST_RIDGE = 1e-100


class Fold(NamedTuple):
    """The rows that are fitted and those that are scored, and where their inputs are among all m.

    An input with replicates can be on both sides. `is_held` (n,) marks the original rows.
    """

    kept: System
    kept_index: Tensor
    held: System
    held_index: Tensor
    is_held: Tensor


def folds(system: System, every_row: bool = False) -> list[Fold]:
    """The latest tenths of the rows, each after all earlier rows, or else fifths of the groups.

    Args:
        system: the training rows.
        every_row: whether to hold out each row once, whatever its time.
    """
    if system.times is not None and not every_row:
        times, ordered = system.times, system.times.sort().values
        origins = ordered[[int(share * len(times)) for share in _ORIGINS]]
        origins = origins.maximum(ordered[ordered > ordered[0]][0]).unique().tolist()
        windows = pairwise([*origins, int(ordered[-1]) + 1])
        masks = [(times < start, (times >= start) & (times < end)) for start, end in windows]
    else:
        groups = system.row_groups
        if (count := int(groups.max()) + 1) < 2:
            raise InputError("All training rows are of one group, so none is left to validate on.")
        wanted = math.ceil(_LEAST_HELD_OUT * _FOLDS / min(count, len(system.x)))
        fold = _shuffled(count, groups.device)[groups] % _FOLDS
        used = min(_FOLDS, count, _FOLDS if every_row else wanted)
        masks = [(fold != k, fold == k) for k in range(used)]
    return [Fold(*system.take(kept), *system.take(held), held) for kept, held in masks]


def needs_folds(system: System) -> bool:
    """Whether several inputs are left out at once, which leave-one-out's formula cannot do."""
    if system.times is not None or system.groups is None:
        return system.times is not None
    return len(Replicates.of(system).inputs) > int(system.groups.max()) + 1


def subsample(system: System, size: int) -> System:
    """The rows at a fixed random choice of `size` distinct inputs, or all of them."""
    is_chosen = (_shuffled(len(system.x), system.x.device) < size)[system.rows]
    if not system.row_groups[is_chosen].diff().any():  # One group has nearly all the rows.
        is_chosen[(system.row_groups != system.row_groups[is_chosen][0]).long().argmax()] = True
    return system.take(is_chosen)[0]


def _shuffled(count: int, device: torch.device) -> Tensor:
    return torch.as_tensor(Draw().rng("validation").permutation(count), device=device)


class Replicates(NamedTuple):
    """The p replicates of a system: at each input, the rows of one group are one replicate.

    Args:
        inputs: each one's input, of shape (p,).
        weights: its rows' total weight w, of shape (p, 1).
        shares: s = w/W, where W is the weight of all rows at its input, of shape (p, 1).
        offsets: d, its mean targets less those of all rows at its input, of shape (p, k).
        rows: the replicate that each original row is in, of shape (n,).
    """

    inputs: Tensor
    weights: Tensor
    shares: Tensor
    offsets: Tensor
    rows: Tensor

    @classmethod
    def of(cls, system: System) -> Self:
        m = len(system.x)
        keys, rows = (system.row_groups * m + system.rows).unique(return_inverse=True)
        index = keys % m
        weights, means = weighted_means(rows, system.row_targets, system.row_weights)
        is_alone = (index.bincount()[index] == 1)[:, None]
        shares = (weights / system.counts[index])[:, None].clamp(max=1 - np.finfo(float).eps)
        offsets = (means - system.targets[index]).where(~is_alone, 0.0)
        return cls(index, weights[:, None], shares.where(~is_alone, 1.0), offsets, rows)

    def residuals(
        self, coefficients: Tensor, diagonal: Tensor, ridges: Tensor, targets: slice = slice(None)
    ) -> Tensor:
        """√w times each replicate's residual, when ridge regression is fitted without it.

        With B = (W^½ K W^½ + ρ·I)⁻¹ and u = BW^½y, that is (√w·d/ρ + √s·u)/((1 − s)/ρ + s·Bᵢᵢ).
        For the only replicate at an input it is uᵢ/Bᵢᵢ.

        Args:
            coefficients: u, with a column for each target or for each ridge, (m, k) or (m, q).
            diagonal: that of B, of shape (m, 1) or (m, q).
            ridges: ρ, of shape () or (q,).
            targets: the columns of the targets that u is for.

        Returns:
            The residuals, of shape (p, k) or (p, q).
        """
        if len(self.inputs) == len(coefficients):
            return (coefficients / diagonal)[self.inputs]
        pull, rest = self._over(ridges, targets)
        numerator = pull + self.shares.sqrt() * coefficients[self.inputs]
        return numerator / (rest + self.shares * diagonal[self.inputs])

    def slopes(
        self, residuals: Tensor, diagonal: Tensor, ridge: Tensor, solved: Tensor, squares: Tensor
    ) -> Tensor:
        """The `residuals`' slopes (p, k) in ln ρ, from Bu (m, k) and the diagonal (m, 1) of B²."""
        (pull, rest), shares = self._over(ridge, slice(None)), self.shares
        change = residuals * (rest + ridge * shares * squares[self.inputs])
        change -= pull + ridge * shares.sqrt() * solved[self.inputs]
        return change / (rest + shares * diagonal[self.inputs])

    def _over(self, ridges: Tensor, targets: slice) -> tuple[Tensor, Tensor]:
        """√w·d/ρ and (1 − s)/ρ."""
        ridges = ridges.clamp(min=_LEAST_RIDGE)
        return self.weights.sqrt() * self.offsets[:, targets] / ridges, (1 - self.shares) / ridges
