"""The predictive deviation at the test rows, and how well it describes the errors there."""

import math
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.core.errors import SpikeError, warn
from spikecli.core.result import Scalar
from spikecli.data import Predictor, Regression

#: 95% of a normal law lie within this many standard deviations.
Z_95 = NormalDist().inv_cdf(0.975)
CALIBRATION = ("coverage_95", "test_nll")


class Deviation(NamedTuple):
    """`std` in the predictions' shape, or None where float64 cannot give it, and its metrics."""

    std: Tensor | None
    metrics: dict[str, Scalar]


def deviation_of(
    model: Predictor, inputs: Tensor, predictions: Tensor, y: Tensor | None
) -> Deviation:
    """The deviation at inputs (m, columns), scored against the labels y if there are any.

    A fit whose deviation fails stands all the same, with a warning.
    """
    metrics: dict[str, Scalar] = dict.fromkeys(CALIBRATION)
    try:
        std, details = model.deviation(inputs), model.deviation_details(inputs)
    except SpikeError as error:
        warn(f"std is left out. {error}")
        return Deviation(None, metrics)
    if y is not None and len(y):
        assert isinstance(model.units.task, Regression)
        metrics |= model.units.task.by_target(_calibration(y - predictions, std))
    return Deviation(std, {**metrics, **details})


def _calibration(misses: Tensor, std: Tensor) -> dict[str, Tensor]:
    """For each target, the share within ±1.96 std and the mean of −log N(miss | 0, std²)."""
    misses, std = as_columns(misses), as_columns(std)
    if certain := int((std == 0).any(dim=1).sum()):
        warn(
            f"test_nll is left empty, because std is 0 on {certain:,} test rows. That is so for a "
            "constant target, and at a training input where there is no ridge or thin spike."
        )
    nll = (misses / std).square() / 2 + std.log() + math.log(math.tau) / 2
    values = (misses.abs() <= Z_95 * std).double(), torch.where(std > 0, nll, math.nan)
    return {name: each.mean(dim=0) for name, each in zip(CALIBRATION, values, strict=True)}
