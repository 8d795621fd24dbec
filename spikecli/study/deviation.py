"""The predictive deviation and the intervals at the test rows, and how well they describe them."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple
from weakref import WeakKeyDictionary

from torch import Tensor

from spikecli.core.checks import Level
from spikecli.core.columns import as_columns
from spikecli.core.errors import SpikeError, warn
from spikecli.core.model import Split
from spikecli.core.result import Scalar
from spikecli.data import Predictor, Regression
from spikecli.data.conformal import DEFAULT_LEVEL
from spikecli.data.sample import Rows
from spikecli.data.tasks import Uncertainty
from spikecli.methods import Fit
from spikecli.study.assessment import assess
from spikecli.study.case import Case, Measure
from spikecli.study.scoring import Trial

#: 95% of a normal law lie within this many standard deviations.
Z_95 = NormalDist().inv_cdf(0.975)
CALIBRATION = ("coverage", "interval_width", "coverage_95", "test_nll")


class Deviation(NamedTuple):
    """`std`, `lower` and `upper`, or none where float64 cannot give them, and their metrics."""

    columns: Uncertainty
    metrics: dict[str, Scalar]


@dataclass(frozen=True)
class Calibration(Measure):
    """What `std=true` measures: how well the deviation and the intervals describe the errors.

    Args:
        level: the share of new labels that an interval should hold.
    """

    level: Level = DEFAULT_LEVEL

    def check(self, case: Case) -> None:
        case.task.require_deviation()
        case.method.require_deviation()

    def __call__(self, trial: Trial, case: Case) -> dict[str, Scalar]:
        return deviation_at_test(trial, self.level).metrics

    def is_result(self, name: str) -> bool:
        return name.endswith(CALIBRATION)


# A deviation can cost more than its fit, and both the measure and predictions.csv need it.
_at_test: WeakKeyDictionary[Fit, dict[float, Deviation]] = WeakKeyDictionary()


def deviation_at_test(trial: Trial, level: float) -> Deviation:
    """The deviation and the intervals at a trial's test rows."""
    if level not in (known := _at_test.setdefault(trial.fit, {})):
        model = assess(trial.fit, trial.data).model
        known[level] = deviation_of(model, trial.data.test.rows, trial.predictions, level)
    return known[level]


def uncertainty_at(model: Predictor, inputs: Tensor, signal: Tensor, level: float) -> Uncertainty:
    """`std`, `lower` and `upper` at inputs with this signal part."""
    lower, upper = model.interval_around(signal, inputs, level)
    return {"std": model.deviation(inputs), "lower": lower, "upper": upper}


def deviation_of(model: Predictor, rows: Rows, parts: Split, level: float) -> Deviation:
    """The deviation and the intervals at these rows, scored on those that have their answers.

    A fit whose deviation fails stands all the same, with a warning.
    """
    metrics: dict[str, Scalar] = dict.fromkeys(CALIBRATION)
    try:
        columns = uncertainty_at(model, rows.inputs, parts.signal, level)
        details = model.deviation_details(rows.inputs)
    except SpikeError as error:
        warn(f"std is left out, and so are lower and upper. {error}")
        return Deviation({}, metrics)
    if isinstance(rows.y, Tensor) and len(rows.y) and (known := rows.is_labelled).any():
        assert isinstance(model.units.task, Regression)
        scored = (as_columns(values[known]) for values in (rows.y, parts.whole, *columns.values()))
        metrics |= model.units.task.by_target(_calibration(*scored))
    method = "conformal" if model.is_conformal(level) else "normal"
    return Deviation(columns, {**metrics, "level": level, "interval_method": method, **details})


def _calibration(
    y: Tensor, predictions: Tensor, std: Tensor, lower: Tensor, upper: Tensor
) -> dict[str, Tensor]:
    """Each target's `CALIBRATION` (k,), from columns (m, k)."""
    if certain := int((std == 0).any(dim=1).sum()):
        warn(
            f"test_nll is left empty, because std is 0 on {certain:,} test rows. That is so for a "
            "constant target, and at a training input where there is no ridge or thin spike."
        )
    misses = y - predictions
    nll = (misses / std).square() / 2 + std.log() + math.log(math.tau) / 2
    is_inside, is_near = (lower <= y) & (y <= upper), misses.abs() <= Z_95 * std
    values = is_inside.double(), upper - lower, is_near.double(), nll.where(std > 0, math.nan)
    return {name: each.mean(dim=0) for name, each in zip(CALIBRATION, values, strict=True)}
