"""`experiment=path`: train error, risk and norm along time or ridge, with shared work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from spikecli.analysis.modes import Modes
from spikecli.analysis.solved_paths import SolvedPaths
from spikecli.core.checks import Positive, Rule, TwoOrMore, at_most, one_of
from spikecli.core.errors import InputError, NumericalError, SettingError, note, warn
from spikecli.core.result import Result, Scalar, Summary
from spikecli.core.words import in_words, number
from spikecli.data import Classification, Dataset, Regression
from spikecli.data.tasks import measures_with
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import kernel_estimator_of
from spikecli.methods import KernelEstimator
from spikecli.runs.summaries import by_prefix, summary_of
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
        self._check_along(kernel_estimator_of(cases, _NAME, iterates=True).filter)
        if self.noise_variance is not None and isinstance(cases[0].task, Classification):
            raise SettingError("experiment.noise_variance", self.noise_variance, "null for classes")
        if self.noise_variance is not None and cases[0].synthetic:
            allowed = "null for synthetic data, whose σ² is noise.variance"
            raise SettingError("experiment.noise_variance", self.noise_variance, allowed)
        return cases

    def analyse(self, study: Study) -> Result:
        method = kernel_estimator_of(study.cases, _NAME, iterates=True)
        source = study.cases[0].synthetic
        noise = source.noise_variance if source else self.noise_variance
        measures = study.cases[0].task.measures
        measure = measures.headline(source is not None)
        rows, ends, places, wrong_shares = [], [], [], []
        grids: dict[str, np.ndarray] = {}
        for repeat, (_, data) in enumerate(study.datasets()):
            modes = _modes_of(method, data)
            grids, estimator = grids or self._grids(modes), modes.problem.estimator
            points = [(along, value) for along, values in grids.items() for value in values]
            filters = (_moved(estimator, *point) for point in points)
            end, own, *found = modes.along([Ridgeless(), estimator, *filters])
            if math.isnan(end[measure]):
                warn(
                    "The kernel matrix is too ill-conditioned for float64 to reach the "
                    "interpolant. The path ends before it, and the interpolant's risk and "
                    "norm_ratio are left empty."
                )
            ends.append(end)
            if (is_flipped := data.train.is_flipped) is not None:
                wrong_shares.append(is_flipped.mean())
            place = _place_of(estimator, next(iter(grids)))
            places.append({"own_value": place, "own_risk": _number(own[measure])})
            for (along, value), errors in zip(points, found, strict=True):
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
            landmarks = _landmarks(path[path["along"] == along], measure, level)
            metrics |= {f"{along}.{name}": value for name, value in landmarks.items()}
        return Result(metrics, {"path": path}, {"measure": measure})

    def summarise(self, result: Result) -> Summary:
        metrics, measure = result.metrics, in_words(result.labels["measure"])
        table = by_prefix(metrics, "best_risk", "along")
        best = table.sort_values("best_risk").iloc[0]
        sentence = (
            f"The least {measure} on the path is {number(best['best_risk'])}, at "
            f"{best['along']} {number(best['best_value'])}."
        )
        if (least := table["least_overfit_risk"].dropna()).size:
            sentence += f" Where the fit overfits, it is at least {number(least.min())}."
        if (end := metrics.get("interpolant_risk")) is not None:
            sentence += f" The interpolant has {number(end)}."
        names = ["best_risk", "best_value", "overfits_from", "least_overfit_risk"]
        return summary_of(sentence, table, names, ["along"], names[:2])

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

    def _grids(self, modes: Modes | SolvedPaths) -> dict[str, np.ndarray]:
        """The values along each path, from the zero function towards the interpolant."""
        estimator, n = modes.problem.estimator, modes.problem.system.n
        if self.along and self.ends:
            values = np.geomspace(self.ends[0], self.ends[1], self.points)
            is_whole = type(getattr(estimator, self.along)) is int
            return {self.along: pd.unique(values.round()) if is_whole else values}
        ridges = np.geomspace(*modes.ridge_range()[::-1], self.points)
        times = n / (2 * ridges)  # By then the flow has fitted the eigenvalues above that ridge.
        if isinstance(estimator, GradientDescent):
            largest = modes.problem.system.x.new_tensor([modes.largest + estimator.ridge])
            rate = estimator.details(largest, n)["lr"]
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


def _place_of(estimator: Filter, along: str) -> Scalar:
    """Where on its path the run's estimator stands. The interpolant stands at no finite value."""
    name = _argument(estimator, along)
    return (estimator.ridge or None) if name == "ridge" else estimator.arguments().get(name)


def _modes_of(method: KernelEstimator, data: Dataset) -> Modes | SolvedPaths:
    if method.factorises(len(data.train)) or not method.filter.is_smooth:
        return Modes.of(method, data)
    if data.test.truth is not None and data.task == Regression():
        note("The path's variance is that of each draw's own noise. solver=dense gives it exactly.")
    return SolvedPaths.of(method, data)


def _landmarks(path: pd.DataFrame, measure: str, level: float | None) -> dict[str, Scalar]:
    """Of the mean over repeats: the best point, the first with (O), and the least risk with (O)."""
    train = measures_with(measure).train
    mean = path.groupby("value", sort=False)[[train, measure]].mean()
    if (risk := mean[measure]).isna().all():
        raise NumericalError("Float64 reaches no point of this path: move experiment.ends.")
    overfitting = risk[mean[train] <= (-1 if level is None else level)]
    return {
        "best_value": float(risk.index[int(risk.argmin())]),
        "best_risk": float(risk.min()),
        "overfits_from": float(overfitting.index[0]) if len(overfitting) else None,
        "least_overfit_risk": _number(overfitting.min()),
    }


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
