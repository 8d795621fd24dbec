"""`experiment=path`: train error, risk and norm along time or ridge, from one decomposition."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from spikecli.analysis.modes import Modes
from spikecli.core.checks import Positive, Rule, TwoOrMore, at_most, one_of
from spikecli.core.errors import InputError, SettingError, warn
from spikecli.core.result import Result, Scalar
from spikecli.data import Classification
from spikecli.data.tasks import measures_with
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import kernel_estimator_of
from spikecli.solvers import (
    Filter,
    GradientDescent,
    GradientFlow,
    Ridge,
    Ridgeless,
)
from spikecli.study import Case, Study
from spikecli.study.summary import over_repeats

_NAME = "experiment=path"
Share = Annotated[float, Rule("a number above 0 and at most 1", lambda value: 0 < value <= 1)]


@dataclass(frozen=True)
class PathExperiment(StudyExperiment):
    """The estimator says which path: its `t`, `steps` or `ridge`, and for ridgeless both limits.

    A user's filter is followed along its ridge. `along` names any other argument of a filter, and
    `ends` are the path's first and last value, from the zero function towards the interpolant.

    Condition (O) of Theorem 1 is train MSE ≤ (1 − `c_fit`)·σ². `noise_variance` is a file's σ².
    For classes, the train error and the share of wrong training labels take their places.
    """

    points: Annotated[TwoOrMore, at_most(100_000)] = 80
    c_fit: Share = 0.25
    noise_variance: Positive | None = None
    along: str | None = None
    ends: tuple[Positive, ...] | None = None

    takes_measures = False

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        self._check_along(kernel_estimator_of(cases, _NAME).filter)
        if self.noise_variance is not None and isinstance(cases[0].task, Classification):
            raise SettingError("experiment.noise_variance", self.noise_variance, "null for classes")
        if self.noise_variance is not None and cases[0].synthetic:
            allowed = "null for synthetic data, whose σ² is noise.variance"
            raise SettingError("experiment.noise_variance", self.noise_variance, allowed)
        return cases

    def analyse(self, study: Study) -> Result:
        method, source = kernel_estimator_of(study.cases, _NAME), study.cases[0].synthetic
        noise = source.noise_variance if source else self.noise_variance
        measures = study.cases[0].task.measures
        measure = measures.headline(source is not None)
        rows, ends, places, wrong_shares = [], [], [], []
        grids: dict[str, np.ndarray] = {}
        for repeat, (_, data) in enumerate(study.datasets()):
            modes = Modes.of(method, data)
            grids = grids or self._grids(modes)
            end = _interpolant(modes)
            ends.append(end)
            if (is_flipped := data.train.is_flipped) is not None:
                wrong_shares.append(is_flipped.mean())
            places.append(_estimators_place(modes, next(iter(grids)), measure))
            for along, values in grids.items():
                for value in values:
                    errors = modes.errors(_moved(modes.problem.estimator, along, value))
                    errors["norm_ratio"] = errors["rkhs_norm"] / (end["rkhs_norm"] or math.nan)
                    rows.append({"along": along, "value": value, "repeat": repeat, **errors})
        path = pd.DataFrame(rows)
        floor = float(np.mean(wrong_shares)) if any(wrong_shares) else noise
        level = None if floor is None else (1 - self.c_fit) * floor
        path["overfits"] = None if level is None else path[measures.train] <= level
        metrics: dict[str, Scalar] = {
            "measure": measure,
            "noise_variance": noise,
            "overfit_level": level,
            "interpolant_risk": _number(pd.DataFrame(ends)[measure].mean(skipna=False)),
            **over_repeats(places),
            "largest_norm_ratio": _number(path["norm_ratio"].max()),
        }
        if any(place["own_risk"] is None for place in places):
            metrics["own_risk"] = None  # The draws that float64 solves are no fair sample.
        for along in grids:
            found = _landmarks(path[path["along"] == along], measure, level)
            metrics |= {f"{along}.{name}": value for name, value in found.items()}
        return Result(metrics, {"path": path}, {"measure": measure})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.spectra import draw_path

        return draw_path(result)

    def _check_along(self, estimator: Filter) -> None:
        if (self.along is None) != (self.ends is None):
            raise InputError("experiment.along and experiment.ends=[first,last] go together.")
        if self.along is None or self.ends is None:
            return
        if self.along not in (names := list(estimator.arguments())):
            allowed = f"{one_of(names)}, an argument of {type(estimator).__name__}"
            raise SettingError("experiment.along", self.along, allowed)
        if len(self.ends) != 2 or self.ends[0] == self.ends[1]:
            raise SettingError("experiment.ends", list(self.ends), "two different numbers")
        for end in self.ends:
            _moved(estimator, self.along, end)

    def _grids(self, modes: Modes) -> dict[str, np.ndarray]:
        """The values along each path, from the zero function towards the interpolant."""
        estimator, n = modes.problem.estimator, modes.problem.system.n
        if self.along and self.ends:
            values = np.geomspace(self.ends[0], self.ends[1], self.points)
            is_whole = type(getattr(estimator, self.along)) is int
            return {self.along: pd.unique(values.round()) if is_whole else values}
        ridges = np.geomspace(*modes.ridge_range()[::-1], self.points)
        times = n / (2 * ridges)  # By then the flow has fitted the eigenvalues above that ridge.
        if isinstance(estimator, GradientDescent):
            rate = estimator.details(modes.spectrum.values + estimator.ridge, n)["lr"]
            return {"steps": np.unique(np.geomspace(1, 1 + times[-1] / rate, self.points).round())}
        if isinstance(estimator, GradientFlow):
            return {"time": times}
        return (
            {"time": times, "ridge": ridges} if type(estimator) is Ridgeless else {"ridge": ridges}
        )


def _moved(estimator: Filter, along: str, value: float) -> Filter:
    """The filter at one point of a path. Only the interpolant is approached by other filters."""
    if type(estimator) is Ridgeless:
        return GradientFlow(t=value) if along == "time" else Ridge(value)
    return estimator.replace(**{_argument(estimator, along): value})


def _argument(estimator: Filter, along: str) -> str:
    return "t" if along == "time" and isinstance(estimator, GradientFlow) else along


def _estimators_place(modes: Modes, along: str, measure: str) -> dict[str, Scalar]:
    """Where on its path the run's estimator stands. The interpolant stands at no finite value."""
    estimator = modes.problem.estimator
    name = _argument(estimator, along)
    value = (estimator.ridge or None) if name == "ridge" else estimator.arguments().get(name)
    risk = None if modes.spectrum.dropped(estimator) else modes.errors(estimator)[measure]
    return {"own_value": value, "own_risk": risk}


def _interpolant(modes: Modes) -> dict[str, float]:
    errors = modes.errors(Ridgeless())
    if not modes.spectrum.dropped(Ridgeless()):
        return errors
    warn(
        "The kernel matrix is too ill-conditioned for float64 to reach the interpolant. The path "
        "ends before it, and the interpolant's risk and norm_ratio are left empty."
    )
    return dict.fromkeys(errors, math.nan)


def _landmarks(path: pd.DataFrame, measure: str, level: float | None) -> dict[str, Scalar]:
    """Of the mean over repeats: the best point, the first with (O), and the least risk with (O)."""
    train = measures_with(measure).train
    mean = path.groupby("value", sort=False)[[train, measure]].mean()
    risk = mean[measure]
    overfitting = risk[mean[train] <= (-1 if level is None else level)]
    return {
        "best_value": float(risk.index[int(risk.argmin())]),
        "best_risk": float(risk.min()),
        "overfits_from": float(overfitting.index[0]) if len(overfitting) else None,
        "least_overfit_risk": _number(overfitting.min()),
    }


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
