"""The predictive deviation at the test rows, and how well it describes the errors there."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from spikecli.core.columns import as_columns
from spikecli.core.errors import SpikeError, warn
from spikecli.core.result import Scalar
from spikecli.data import Predictor, Regression
from spikecli.data.sample import Rows
from spikecli.methods import Fit
from spikecli.study.case import Case, Measure
from spikecli.study.scoring import Trial

#: 95% of a normal law lie within this many standard deviations.
Z_95 = NormalDist().inv_cdf(0.975)
CALIBRATION = ("coverage_95", "test_nll")


class Deviation(NamedTuple):
    """`std` in the predictions' shape, or None where float64 cannot give it, and its metrics."""

    std: Tensor | None
    metrics: dict[str, Scalar]


@dataclass(frozen=True)
class Calibration(Measure):
    """`coverage_95` and `test_nll` of the predictive deviation, which `std=true` asks for."""

    def check(self, case: Case) -> None:
        case.task.require_deviation()
        case.method.require_deviation()

    def __call__(self, trial: Trial, case: Case) -> dict[str, Scalar]:
        return deviation_at_test(trial).metrics

    def is_result(self, name: str) -> bool:
        return name.endswith(CALIBRATION)


# A deviation can cost more than its fit, and both the measure and predictions.csv need it.
_at_test: WeakKeyDictionary[Fit, Deviation] = WeakKeyDictionary()


def deviation_at_test(trial: Trial) -> Deviation:
    """The deviation at a trial's test rows."""
    fit, test = trial.fit, trial.data.test
    if fit not in _at_test:
        _at_test[fit] = deviation_of(fit.model, test.rows, trial.predictions.whole)
    return _at_test[fit]


def deviation_of(model: Predictor, rows: Rows, predictions: Tensor) -> Deviation:
    """The deviation at these rows, scored on those that have their answers.

    A fit whose deviation fails stands all the same, with a warning.
    """
    metrics: dict[str, Scalar] = dict.fromkeys(CALIBRATION)
    try:
        std, details = model.deviation(rows.inputs), model.deviation_details(rows.inputs)
    except SpikeError as error:
        warn(f"std is left out. {error}")
        return Deviation(None, metrics)
    if isinstance(rows.y, Tensor) and len(rows.y) and (known := rows.is_labelled).any():
        assert isinstance(model.units.task, Regression)
        metrics |= model.units.task.by_target(
            _calibration((rows.y - predictions)[known], std[known])
        )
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
