"""Encoders for measured data, and the units that training rows define."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.special import cosdg, sindg
from torch import Tensor

from spikecli.core.checks import NonNegative, Positive
from spikecli.core.columns import as_columns
from spikecli.core.devices import CPU
from spikecli.core.errors import InputError
from spikecli.core.memory import row_blocks
from spikecli.data.tables.coding import Coding
from spikecli.data.tasks import Classification, Regression, Task
from spikecli.data.units import Encoder, Identity, Units

# The relative spread that rounding leaves: a few operations, or 15 printed digits, in float64; and
# a few operations in float32.
_ROUNDING, _FLOAT32_ROUNDING = 2.0**-46, 2.0**-22


@dataclass(frozen=True)
class Standardize(Encoder):
    """(x − mean)/scale, column by column, from (m, columns) to (m, columns).

    Args:
        mean: each column's centre.
        scale: each column's unit.
        rounding: for each column, how near its centre a value counts as equal to it; or empty.

    Example:
        >>> Standardize((1.0, 10.0), (1.0, 5.0))(torch.tensor([[2.0, 0.0]])).tolist()
        [[1.0, -2.0]]
    """

    mean: tuple[float, ...]
    scale: tuple[Positive, ...]
    rounding: tuple[NonNegative, ...] = ()

    def __call__(self, inputs: Tensor) -> Tensor:
        centred = inputs - inputs.new_tensor(self.mean)
        if self.rounding:
            centred = centred.masked_fill(centred.abs() < inputs.new_tensor(self.rounding), 0)
        return centred / inputs.new_tensor(self.scale)


@dataclass(frozen=True)
class LatLon(Encoder):
    """Latitude φ and longitude λ, in degrees, become (cos φ cos λ, cos φ sin λ, sin φ) on S².

    They are the first two columns. All names of one place (a pole at any longitude, ±180, 190.1
    and −169.9) give exactly the same point.

    Args:
        rest: the encoder of any further columns.
        place: the encoder of the three coordinates.

    Example:
        >>> LatLon()(torch.tensor([[0.0, 0.0]], dtype=torch.float64)).tolist()
        [[1.0, 0.0, 0.0]]
    """

    rest: Encoder = field(default_factory=Identity)
    place: Encoder = field(default_factory=Identity)

    def __call__(self, inputs: Tensor) -> Tensor:
        latitude, longitude = inputs[:, :2].numpy(force=True).T
        for name, angles, limit in ("latitude", latitude, 90), ("longitude", longitude, 360):
            if len(outside := angles[~(np.abs(angles) <= limit)]):
                raise InputError(f"{outside[0]} is not a {name} from -{limit} to {limit} degrees.")
        # 190.1 − 360 misses −169.9 by a rounding error, which would make two places of one.
        turns = np.round(longitude / 360)
        longitude = np.where(turns == 0, longitude, np.round(longitude - 360 * turns, 12))
        # Unlike sin and cos of radians, these are exact at multiples of 90 degrees.
        radius = cosdg(latitude)
        point = np.stack([radius * cosdg(longitude), radius * sindg(longitude), sindg(latitude)], 1)
        return torch.cat([self.place(inputs.new_tensor(point)), self.rest(inputs[:, 2:])], dim=1)


def fit_units(
    inputs: Tensor,
    y: Tensor,
    input_names: Sequence[str],
    target_name: str | Sequence[str] = "y",
    *,
    standardize: bool = True,
    latlon: bool = False,
    task: Task | None = None,
    weights: Tensor | None = None,
    coding: Coding | None = None,
) -> Units:
    """The units in which each training input and each target has mean 0 and variance 1.

    A column that is constant, or constant but for rounding, is centred and keeps its scale. The
    inputs of one category share a scale, under which their variances sum to 1. So do those of
    an embedding, which weighs as much as all the ordinary columns together. A place beside
    other inputs has one scale too, and weighs as two columns. An indicator of missing values
    weighs as a balanced flag, however rare they are. One-hot targets stay as they are.

    Args:
        inputs: the training inputs, (n, columns).
        y: the training targets, (n,) or (n, k).
        input_names: a name for each column of the inputs.
        target_name: a name for each of k targets, or one name, which is then numbered.
        standardize: if false, nothing is centred or scaled.
        latlon: whether the first two columns go to the unit sphere instead.
        task: a `Classification` with its classes; by default, regression.
        weights: each row's weight (n,) in the means and variances.
        coding: how a table's columns became these inputs.

    Returns:
        The `Units`, for a `Dataset`.

    Example:
        >>> units = fit_units(torch.tensor([[1.0], [3.0]]), torch.tensor([0.0, 8.0]), ["x"])
        >>> units.encoder.mean, units.target_mean, units.target_scale
        ((2.0,), 4.0, 4.0)
    """
    encoder: Encoder = LatLon() if latlon else Identity()
    if standardize and inputs.shape[1] > 2 * latlon:
        rest = _standardizer(inputs, weights, coding, first=2 * latlon)
        encoder = LatLon(rest, _place_scaler(encoder(inputs)[:, :3], weights)) if latlon else rest
    names = [target_name] if isinstance(target_name, str) else list(target_name)
    units = Units(tuple(input_names), ", ".join(names), encoder, coding=coding)
    if isinstance(task, Classification):
        return units.replace(task=task)
    if y.ndim == 2:
        numbered = [f"{names[0]}{column + 1}" for column in range(y.shape[1])]
        units = units.replace(
            task=Regression(tuple(names if len(names) == y.shape[1] else numbered))
        )
    if not standardize:
        return units
    means, scales, _ = _moments(as_columns(y), weights)
    scales[scales == 0] = 1
    mean, scale = (torch.from_numpy(v) if y.ndim == 2 else float(v[0]) for v in (means, scales))
    return units.replace(target_mean=mean, target_scale=scale)


def _standardizer(
    inputs: Tensor, weights: Tensor | None, coding: Coding | None, first: int
) -> Standardize:
    """For the columns from `first` on."""
    means, scales, rounding = _moments(inputs, weights)
    others = max(1, sum(not column.is_embedded for column in coding.columns)) if coding else 1
    for column, span in zip(coding.columns, coding.spans, strict=True) if coding else ():
        if column.is_embedded:
            vector = slice(span.start, span.start + column.width)
            scales[vector] = math.hypot(*scales[vector]) / math.sqrt(others)
        if column.kind == "category":
            scales[span] = math.hypot(*scales[span])
        elif column.indicator:
            scales[span.stop - 1] = 1 / 2
    scales[scales == 0] = 1
    centres, units, reaches = (tuple(each[first:].tolist()) for each in (means, scales, rounding))
    return Standardize(centres, units, reaches if any(reaches) else ())


def _place_scaler(points: Tensor, weights: Tensor | None) -> Standardize:
    means, scales, _ = _moments(points, weights)
    return Standardize(tuple(means.tolist()), (math.hypot(*scales) / math.sqrt(2) or 1,) * 3)


def _moments(columns: Tensor, weights: Tensor | None) -> np.ndarray:
    """Each column's mean, standard deviation (over n), and rounding if it is constant: (3, D)."""
    shares = None if weights is None else weights.numpy(force=True)
    found = np.zeros((3, columns.shape[1]))
    for some in row_blocks(columns.shape[1], len(columns), CPU):
        values = np.array(columns[:, some].numpy(force=True).T, dtype=np.float64, order="C")
        lows, highs = values.min(axis=1), values.max(axis=1)
        sizes = np.maximum(-lows, highs)
        # Dividing by a power of two is exact, and keeps squares from overflowing or vanishing.
        units = np.ldexp(0.5, np.frexp(sizes)[1])
        scaled = values / units[:, None]
        means = np.average(scaled, axis=1, weights=shares)
        scaled -= means[:, None]
        variances = np.average(np.square(scaled, out=scaled), axis=1, weights=shares)
        found[:2, some] = units * means, units * np.sqrt(variances)
        for index in np.flatnonzero(highs / 2 - lows / 2 <= _FLOAT32_ROUNDING * sizes):
            if (rounding := rounding_of(values[index])) is not None:
                found[:, some.start + index] = values[index, 0], 0, rounding
    return found


def rounding_of(values: np.ndarray) -> float | None:
    """How far rounding can move a column (n,) that is constant but for it; None if it varies."""
    low, high = float(values.min()), float(values.max())
    size = max(-low, high)
    if high - low > _FLOAT32_ROUNDING * size:
        return None
    if low < high and size <= 2**53 and not (values % 1).any():
        return None  # Whole numbers are exact.
    with np.errstate(over="ignore"):
        is_float32 = (values.astype(np.float32) == values).all()
    # A short number such as 0.5 is a float32 by chance, so only a spread can tell.
    reach = size * (_FLOAT32_ROUNDING if is_float32 and low < high else _ROUNDING)
    return 2 * reach if high - low <= reach else None
