"""Encoders for measured data, and the units that training rows define."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.special import cosdg, sindg
from torch import Tensor

from spikecli.core.checks import Positive
from spikecli.data.units import Encoder, Identity, Units


@dataclass(frozen=True)
class Standardize(Encoder):
    """(x − mean)/scale, column by column."""

    mean: tuple[float, ...]
    scale: tuple[Positive, ...]

    def __call__(self, inputs: Tensor) -> Tensor:
        return (inputs - inputs.new_tensor(self.mean)) / inputs.new_tensor(self.scale)


@dataclass(frozen=True)
class LatLon(Encoder):
    """Latitude φ and longitude λ, in degrees, become (cos φ cos λ, cos φ sin λ, sin φ) on S².

    They are the first two columns, and `rest` encodes any others. All names of one place (a pole
    at any longitude, ±180, 190.1 and −169.9) give exactly the same point.
    """

    rest: Encoder = field(default_factory=Identity)

    def __call__(self, inputs: Tensor) -> Tensor:
        latitude, longitude = inputs[:, :2].numpy(force=True).T
        # 190.1 − 360 misses −169.9 by a rounding error, which would make two places of one.
        turns = np.round(longitude / 360)
        longitude = np.where(turns == 0, longitude, np.round(longitude - 360 * turns, 12))
        # Unlike sin and cos of radians, these are exact at multiples of 90 degrees.
        radius = cosdg(latitude)
        point = np.stack([radius * cosdg(longitude), radius * sindg(longitude), sindg(latitude)], 1)
        return torch.cat([inputs.new_tensor(point), self.rest(inputs[:, 2:])], dim=1)


def fit_units(
    inputs: Tensor,
    y: Tensor,
    input_names: Sequence[str],
    target_name: str = "y",
    *,
    standardize: bool = True,
    latlon: bool = False,
) -> Units:
    """The units in which training `inputs` (n, columns) and `y` (n,) have mean 0 and variance 1.

    A constant column or target is centred and keeps its scale. With `latlon`, the first two
    columns go to the unit sphere instead.
    """
    encoder: Encoder = Identity()
    mean, scale = 0.0, 1.0
    if standardize:
        moments = [_moments(column) for column in inputs.T[2 if latlon else 0 :]]
        if moments:
            encoder = Standardize(*zip(*moments, strict=True))
        mean, scale = _moments(y)
    encoder = LatLon(encoder) if latlon else encoder
    return Units(tuple(input_names), target_name, encoder, mean, scale)


def _moments(column: Tensor) -> tuple[float, float]:
    """The mean and the standard deviation (over n, not n − 1), or 1 in place of 0."""
    values = column.double().numpy(force=True)
    if values.min() == values.max():
        return float(values[0]), 1.0
    # Dividing by a power of two is exact, and keeps squares from overflowing or vanishing.
    unit = np.ldexp(0.5, np.frexp(np.abs(values).max())[1])
    return float(unit * (values / unit).mean()), float(unit * (values / unit).std())
