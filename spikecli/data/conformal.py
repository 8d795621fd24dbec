"""Intervals from left-out residuals, whose width follows the local noise.

Each residual is divided by a scale σ(x) that was estimated without it. A new label then lies within
q·σ(x) of the signal about as often as these ratios lie below q, whatever the law of the noise.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.core.parts import Part
from spikecli.core.scales import units_of
from spikecli.core.seeds import Draw
from spikecli.geometry.neighbours import nearest
from spikecli.geometry.points import Points

DEFAULT_LEVEL = 0.95

#: So many residuals give a 95% interval's coverage to half a percent.
MOST_ROWS = 2048
# The noise is averaged over so many neighbours, and in bins of so many rows along a few columns.
_NEIGHBOURS, _BIN_ROWS, _MOST_BINS, _TRENDS = (8, 32, 128), 100, 12, 3
# Residuals above this quantile count as that, and distances above it are outside the data.
_USUAL = 0.98
# With fewer rows the scale is constant. It never falls below this share of its mean.
_LEAST_ROWS, _LEAST_SCALE = 50, 0.01
_FAR_MORE = 10


class _Trend(NamedTuple):
    """The mean of √|residual| in bins along one of the inputs or signals."""

    column: int
    centres: np.ndarray
    means: np.ndarray


@dataclass(frozen=True, eq=False)
class Conformal(Part):
    """Left-out residuals, with where they were found. All is in the model's units.

    √σ is the non-negative least-squares fit to √|residual| of: a constant; its mean over 8, 32 and
    128 neighbours; its trends along the three inputs or signals that explain most of it; and the
    fourth root of the distance to the nearest row. The square root keeps heavy tails in check.

    Args:
        inputs: of shape (n, D).
        signal: the left-out signal there, of shape (n, k).
        residuals: the labels less that, for a row of the mean weight, of shape (n, k).
        groups: each row's group (n,). A row's own group says nothing of its scale.

    Example:
        >>> x = torch.arange(1.0, 20, dtype=torch.float64)[:, None]
        >>> conformal = Conformal(x, 0 * x, x, torch.arange(19))
        >>> round(conformal.half_widths(x[:1], x[:1], 0.9)[0].item(), 9)
        18.0
    """

    inputs: Tensor
    signal: Tensor
    residuals: Tensor
    groups: Tensor

    def __post_init__(self) -> None:
        for name, values in self.arguments().items():  # A model may be loaded onto a GPU.
            object.__setattr__(self, name, values.cpu())

    @classmethod
    def of(cls, inputs: Tensor, signal: Tensor, residuals: Tensor, groups: Tensor) -> Self:
        """That of at most `MOST_ROWS` among the rows whose signal is not NaN."""
        known = np.flatnonzero(signal.isfinite().all(dim=1))
        rows = Draw().rng("conformal").permutation(known)[:MOST_ROWS]
        return cls(inputs[rows], signal[rows], residuals[rows], groups[rows])

    def resolves(self, level: float) -> bool:
        """Whether there are enough residuals for an interval of this level to be finite."""
        return self._rank(level) <= len(self.residuals)

    def half_widths(self, x: Tensor, signal: Tensor, level: float) -> tuple[Tensor, Tensor]:
        """q·σ (m, k) at inputs (m, D) with this signal (m, k), and how far outside each is.

        That (m, 1) is 0 up to the usual distance from the nearest row, and 1 from twice that on.
        """
        ratios, reach = self._ratios
        near, gaps = self._neighbourhoods(x, None)
        scales = self._scales(self._features(x, signal, near, gaps))
        outside = (gaps / reach - 1).nan_to_num(0).clamp(0, 1)
        return scales * ratios.kthvalue(self._rank(level), dim=0).values, outside[:, None]

    def training_scales(self, x: Tensor, signal: Tensor, groups: Tensor) -> Tensor:
        """σ (m, k) at the training rows, each without the rows of its own group (m,).

        Where they far outnumber the residuals kept, each takes the neighbours of the nearest one.
        """
        if len(x) <= _FAR_MORE * len(self.inputs):
            return self._scales(self._features(x, signal, *self._neighbourhoods(x, groups)))
        gaps, places = (each[:, 0] for each in nearest(x, Points(self.inputs), 1))
        near, own_gaps = (each[places] for each in self._own_neighbourhoods)
        gaps = gaps.where(self.groups[places] != groups, own_gaps)
        return self._scales(self._features(x, signal, near, gaps))

    def _scales(self, features: Tensor) -> Tensor:
        roots = (features * self._weights).sum(dim=2)
        scales = roots.square().maximum(_LEAST_SCALE * self._roots.mean(dim=0).square())
        return scales * units_of(self.residuals)

    def _rank(self, level: float) -> int:
        return max(math.ceil(round(level * (len(self.residuals) + 1), 9)), 1)

    @cached_property
    def _ratios(self) -> tuple[Tensor, Tensor]:
        """|residual|/σ (n, k), and the usual distance from a row to the nearest other."""
        scales, gaps = self._scales(self._own_features), self._own_neighbourhoods[1]
        return (self.residuals.abs() / scales).nan_to_num(0), gaps.quantile(_USUAL)

    @cached_property
    def _roots(self) -> Tensor:
        """√|residual| (n, k), in units of about the largest. Where most are 0, none is cut."""
        roots = (self.residuals / units_of(self.residuals)).abs().sqrt()
        usual = roots.quantile(_USUAL, dim=0)
        return roots.minimum(usual.where(usual > 0, math.inf))

    @cached_property
    def _own_neighbourhoods(self) -> tuple[Tensor, Tensor]:
        return self._neighbourhoods(self.inputs, self.groups)

    @cached_property
    def _own_features(self) -> Tensor:
        return self._features(self.inputs, self.signal, *self._own_neighbourhoods)

    @cached_property
    def _weights(self) -> Tensor:
        """Those (k, features) of the `_features` in √σ."""
        pairs = zip(self._own_features.unbind(1), self._roots.T, strict=True)
        return torch.stack([torch.from_numpy(nnls(a.numpy(), b.numpy())[0]) for a, b in pairs])

    @cached_property
    def _trends(self) -> list[list[_Trend]]:
        """For each target, those with the greatest variance."""
        if (bins := min(len(self.inputs) // _BIN_ROWS, _MOST_BINS)) < 2:
            return [[] for _ in self._roots.T]
        values, order = torch.cat([self.signal, self.inputs], dim=1).sort(dim=0, stable=True)

        def binned(columns: Tensor) -> Tensor:
            return torch.stack([rows.mean(dim=0) for rows in columns.tensor_split(bins)], dim=1)

        centres = binned(values).numpy()
        return [
            [
                _Trend(column, centres[column], means[column].numpy())
                for column in means.var(dim=1).argsort(descending=True)[:_TRENDS].tolist()
            ]
            for means in (binned(roots[order]) for roots in self._roots.T)
        ]

    def _features(self, x: Tensor, signal: Tensor, near: Tensor, gaps: Tensor) -> Tensor:
        """The estimates (m, k, features) of √|residual|, from the inputs' `_neighbourhoods`."""
        ones = torch.ones_like(signal)[..., None]
        if len(self.inputs) < _LEAST_ROWS:
            return ones
        columns = [*signal.T, *x.T]
        trends = [
            [np.interp(columns[each.column].numpy(), each.centres, each.means) for each in trends]
            for trends in self._trends
        ]
        along = x.new_tensor(np.array(trends)).reshape(len(trends), len(trends[0]), len(x))
        # No residual says that the noise falls at smaller distances, as at a training input itself.
        least = self._own_neighbourhoods[1].quantile(1 - _USUAL)
        remoteness = ones * gaps.maximum(least)[:, None, None] ** (1 / 4)
        return torch.cat([ones, near, along.permute(2, 0, 1), remoteness], dim=2)

    def _neighbourhoods(self, x: Tensor, groups: Tensor | None) -> tuple[Tensor, Tensor]:
        """The means (m, k, 3) of √|residual| over the `_NEIGHBOURS`, and the least distance."""
        means = x.new_empty(len(x), self._roots.shape[1], len(_NEIGHBOURS))
        gaps, most = x.new_empty(len(x)), min(_NEIGHBOURS[-1], len(self.inputs) // 2 + 1)
        for rows in row_blocks(len(x), len(self.inputs) + most * means.shape[1], x.device):
            r = torch.cdist(x[rows] - self.inputs[0], self.inputs - self.inputs[0])
            if groups is not None:
                r[groups[rows, None] == self.groups] = math.inf
            r, index = r.topk(most, largest=False)
            roots, gaps[rows] = self._roots[index], r[:, 0].nan_to_num(posinf=0)
            means[rows] = torch.stack([roots[:, :count].mean(dim=1) for count in _NEIGHBOURS], 2)
        return means, gaps
