"""`experiment=width`: how fast a network nears its limit, and when its overfitting is benign."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated
from weakref import WeakKeyDictionary

import pandas as pd
from torch import Tensor

from spikecli.analysis.benign_width import best_ridge_error, expected_error, least_width
from spikecli.analysis.intervals import mean_interval, positive_mean_interval
from spikecli.analysis.lazy_training import train_lazily
from spikecli.analysis.rates import exponent_interval, upper_half
from spikecli.config.cases import Methods, cases_of, of_networks
from spikecli.config.settings import Settings
from spikecli.core.checks import Count, Positive, at_most
from spikecli.core.errors import InputError, SettingError
from spikecli.core.result import Result, Scalar, Summary
from spikecli.data import Dataset
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.requirements import network_of, require_one_target, require_two
from spikecli.methods import NetworkMethod
from spikecli.networks import Adam
from spikecli.runs.summaries import extremes, summary_of
from spikecli.study import Case, Study, Trial, summarise
from spikecli.study.summary import by_method

_NAME = "experiment=width"
# The tangent kernel is a mean over independent units, so it errs by width^(−1/2).
THEORETICAL_RATE = -0.5

_INTERVALS = {
    **dict.fromkeys(["distance", "converged_distance", "train_share"], positive_mean_interval),
    "cost": mean_interval,
}
# Where f* is known.
_RISK_INTERVALS = dict.fromkeys(["excess_risk", "limit_excess_risk"], positive_mean_interval)
_OF_THE_LIMIT = ("limit_gap", "limit_train_share", "limit_cost")


@dataclass(frozen=True)
class WidthExperiment(StudyExperiment):
    """Trains the network at each of the `widths`, on the same draws.

    Overfitting counts as benign where the train error is at most `tolerance` times the test error
    of the best ridge regression, and the test error exceeds that by no more. `methods` maps labels
    to overrides, such as other values of n and gamma.
    """

    widths: tuple[Annotated[Count, at_most(10**8)], ...] = (64, 256, 1024, 4096, 16384)
    tolerance: Positive = 0.05
    methods: Methods = field(default_factory=dict)

    takes_measures = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_two("widths", self.widths)

    def cases(self, settings: Settings) -> Sequence[Case]:
        settings.take("solver")  # A network keeps it for its limit alone.
        return cases_of(
            settings, self.methods, fixed=of_networks(f"estimator.width={self.widths[0]}")
        )

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        for case in cases:
            require_one_target(case, _NAME)
            if isinstance(network_of(case, _NAME).schedule, Adam):
                allowed = (
                    f"sgd or gd for {_NAME}, since Adam does not tend to the limit kernel's fit"
                )
                raise SettingError("schedule", "adam", allowed)
            case.method.limit()
        return [
            case.at({"width": width}, method=case.method.replace(width=width, history=False))
            for case in cases
            for width in sorted(set(self.widths))
        ]

    def analyse(self, study: Study) -> Result:
        references = WeakKeyDictionary[Dataset, dict[str, _References]]()

        def columns(trial: Trial, case: Case) -> dict[str, Scalar]:
            of_draw = references.setdefault(trial.data, {})
            if case.name not in of_draw:
                of_draw[case.name] = _References(network_of(case, _NAME), trial.data)
            return of_draw[case.name].compare(trial)

        repeats = study.run(columns).table
        risks = _RISK_INTERVALS if repeats["limit_excess_risk"].notna().all() else {}
        summary = summarise(repeats, ["method", "width"], {**_INTERVALS, **risks})
        rates = pd.DataFrame(
            {"method": label, **self._verdict(rows, summary[summary["method"] == label])}
            for label, rows in repeats.groupby("method", sort=False)
        )
        shown = [name for name in rates.columns if name.startswith(("rate", "benign_width"))]
        metrics = by_method(
            rates, shown if len(rates) > 1 else list(rates.columns)[1:], alone=False
        )
        metrics |= {"theoretical_rate": THEORETICAL_RATE, "tolerance": self.tolerance}
        metrics["substitute"] = False  # No network is one, and no distance to one is given.
        return Result(metrics, {"width": summary, "rates": rates, "repeats": repeats})

    def summarise(self, result: Result) -> Summary:
        table = result.tables["rates"].assign(draws=result.tables["width"]["repeats"].max())
        sentence = (
            f"{extremes(table, 'rate', ['method'])} The distance from the infinitely wide "
            f"network goes as width^rate, and theory has {THEORETICAL_RATE}. "
        )
        if table["benign_width"].notna().any():
            sentence += extremes(table, "benign_width", ["method"])
        else:
            sentence += "None of these widths is shown to overfit benignly."
        names = ["rate", "benign_width"]
        return summary_of(sentence, table, [*names, "limit_gap"], ["method"], names)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.networks import draw_width

        return draw_width(result)

    def _verdict(self, repeats: pd.DataFrame, summary: pd.DataFrame) -> dict[str, Scalar]:
        """One method's rate over the wider half of the widths, and its least benign width."""
        widths = summary["width"]
        distances = repeats.pivot(index="repeat", columns="width", values="distance")
        wide = distances.iloc[:, upper_half(len(widths))]
        widest = repeats[repeats["width"] == widths.max()]
        verdict: dict[str, Scalar] = {"n": int(widest["n_train"].iloc[0])}
        verdict["gamma"] = widest["gamma"].tolist()[0] if widest["rho"].any() else None
        verdict |= exponent_interval(wide.columns.to_numpy(), wide.to_numpy()).named("rate")
        limit = [_INTERVALS[name](widest[f"limit_{name}"]) for name in ("train_share", "cost")]
        for end, *at_limit in zip(("", "_low", "_high"), *limit, strict=True):
            shortfalls = summary[[f"train_share{end}", f"cost{end}"]].max(axis=1)
            least = least_width(widths, shortfalls, self.tolerance)
            # Where the limit is not benign, a finite width that passes has only been lucky.
            verdict[f"benign_width{end}"] = least if max(at_limit) <= self.tolerance else None
        verdict["benign_width_found"] = verdict["benign_width"] is not None
        verdict["limit_substitutes"] = int(widest["limit_substitute"].sum())
        return verdict | {name: widest[name].mean(skipna=False) for name in _OF_THE_LIMIT}


class _References:
    """What the networks of one draw are held against: their two limits, and ridge regression."""

    def __init__(self, network: NetworkMethod, data: Dataset) -> None:
        limit = network.limit()
        self._schedule, self._kernel = network.schedule, limit.kernel(data)
        converged = limit.fit(data)
        self._is_substitute = bool(converged.details.get("substitute"))
        self._converged = converged.model.predict(data.test.inputs)
        if self._is_substitute:  # Training does not end there, so no distance to it is given.
            self._converged = self._converged * math.nan
        self._ridge_error = best_ridge_error(self._kernel.smooth_part() or self._kernel, data)
        if not self._ridge_error:
            raise InputError("Ridge regression makes no error on these data, so nothing overfits.")
        self._by_rate: dict[float, tuple[Tensor, Tensor]] = {}

    def compare(self, trial: Trial) -> dict[str, Scalar]:
        data, lr = trial.data, float(trial.fit.details["lr"] or 0)
        if lr not in self._by_rate:  # `lr=auto` can differ between widths.
            model = train_lazily(self._kernel, data, self._schedule, lr)
            self._by_rate[lr] = model.predict(data.train.inputs), model.predict(data.test.inputs)
        fitted, limit = self._by_rate[lr]
        predictions, truth = trial.predictions.whole, data.test.truth
        return {
            "distance": _distance(predictions, limit),
            "converged_distance": _distance(predictions, self._converged),
            "limit_gap": _distance(limit, self._converged),
            "limit_substitute": self._is_substitute,
            "ridge_test_error": self._ridge_error,
            **self._overfitting("", data, trial.fit.fitted, predictions),
            **self._overfitting("limit_", data, fitted, limit),
            "limit_excess_risk": None if truth is None else _distance(limit, truth) ** 2,
        }

    def _overfitting(
        self, prefix: str, data: Dataset, fitted: Tensor, predictions: Tensor
    ) -> dict[str, Scalar]:
        train_error = _distance(fitted, data.train.y) ** 2
        test_error = float(expected_error(predictions, data.test))
        return {
            f"{prefix}train_share": train_error / self._ridge_error,
            f"{prefix}cost": test_error / self._ridge_error - 1,
        }


def _distance(first: Tensor, second: Tensor) -> float:
    return float((first - second).square().mean().sqrt())
