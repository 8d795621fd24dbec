"""`experiment=width`: how fast a network nears its limit, and when its overfitting is benign."""

import math
from dataclasses import dataclass, field
from typing import Annotated

import pandas as pd
from torch import Tensor

from spikecli.analysis.benign_width import best_ridge_error, expected_error, least_width
from spikecli.analysis.intervals import mean_interval, positive_mean_interval
from spikecli.analysis.lazy_training import train_lazily
from spikecli.analysis.rates import exponent_interval, upper_half
from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.core.checks import Count, Positive, at_most
from spikecli.core.errors import InputError, SettingError
from spikecli.core.progress import track
from spikecli.core.result import Result, Scalar
from spikecli.data import Dataset, File
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.tables import intervals_by
from spikecli.experiments.trials import (
    Trial,
    check_trials,
    draw_groups,
    require_one_target,
    require_test_rows,
    trials_on,
    variants,
)
from spikecli.methods import NetworkMethod
from spikecli.networks import Adam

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
class WidthExperiment(Experiment):
    """Trains the network at each of the `widths`, on the same draws.

    Overfitting counts as benign where the train error is at most `tolerance` times the test error
    of the best ridge regression, and the test error exceeds that by no more. `methods` maps labels
    to overrides, such as other values of n and gamma.
    """

    widths: tuple[Annotated[Count, at_most(10**8)], ...] = (64, 256, 1024, 4096, 16384)
    tolerance: Positive = 0.05
    methods: dict[str, str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.widths)) < 2:
            raise SettingError(
                "widths", list(self.widths), "a list of two different widths or more"
            )

    def check(self, settings: Settings) -> None:
        for variant in self._variants(settings).values():
            require_one_target(variant, "experiment=width")
            check_trials(variant)
            source = source_of(variant)
            if isinstance(source, File) and not (source.test_path or source.test_fraction):
                raise InputError("experiment=width needs test rows: raise dataset.test_fraction.")

    def run(self, settings: Settings) -> Result:
        rows = [
            {"method": label, **row}
            for label, variant in self._variants(settings).items()
            for row in self._measure(variant)
        ]
        repeats = pd.DataFrame(rows)
        risks = _RISK_INTERVALS if repeats["limit_excess_risk"].notna().all() else {}
        summary = intervals_by(repeats, ["method", "width"], {**_INTERVALS, **risks})
        verdicts = {
            str(label): self._verdict(own, summary[summary["method"] == label])
            for label, own in repeats.groupby("method", sort=False)
        }
        metrics: dict[str, Scalar] = {
            f"{label}.{name}" if len(verdicts) > 1 else name: value
            for label, verdict in verdicts.items()
            for name, value in verdict.items()
            if len(verdicts) == 1 or name.startswith(("rate", "benign_width"))
        }
        metrics |= {"theoretical_rate": THEORETICAL_RATE, "tolerance": self.tolerance}
        metrics["substitute"] = False  # No network is one, and no distance to one is given.
        rates = pd.DataFrame([{"method": label, **own} for label, own in verdicts.items()])
        return Result(metrics, {"width": summary, "rates": rates, "repeats": repeats})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.width import draw_width

        return draw_width(result)

    def _variants(self, settings: Settings) -> dict[str, Settings]:
        """Each with a width of ours, so that a typed estimator.width is reported as idle."""
        varied = variants(settings, self.methods)
        for label, variant in varied.items():
            if "width" in variant.peek("estimator"):
                varied[label] = variant.vary(f"estimator.width={self.widths[0]}")
            _network_of(varied[label])
        return varied

    def _measure(self, settings: Settings) -> list[dict[str, Scalar]]:
        source, network = source_of(settings), _network_of(settings)
        rows: dict[int, list[dict[str, Scalar]]] = {width: [] for width in sorted(self.widths)}
        for draws in draw_groups(settings, network):
            datasets = [source.load(draw) for draw in draws]
            references = [_References(network, data) for data in datasets]
            for width in track(list(rows), "Widths"):
                trials = trials_on(datasets, network.replace(width=width, history=False))
                rows[width] += [
                    {"width": width, "repeat": draw.repeat, **own.compare(trial)}
                    for draw, own, trial in zip(draws, references, trials, strict=True)
                ]
        return [row for own in rows.values() for row in own]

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
        means = widest[list(_OF_THE_LIMIT)].mean(skipna=False)
        return verdict | {
            str(name): None if pd.isna(mean) else mean for name, mean in means.items()
        }


class _References:
    """What the networks of one draw are held against: their two limits, and ridge regression."""

    def __init__(self, network: NetworkMethod, data: Dataset) -> None:
        require_test_rows(data, "experiment=width")
        limit = network.limit()
        self._data, self._schedule, self._kernel = data, network.schedule, limit.kernel(data)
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
        fitted, limit = self._limit_at(float(trial.fit.details["lr"] or 0))
        own = (
            "n_train",
            "rho",
            "gamma",
            "lr",
            "interpolates",
            "train_mse",
            "test_mse",
            "excess_risk",
        )
        predictions, truth = trial.predictions.whole, self._data.test.truth
        return {
            **{name: trial.metrics[name] for name in own},
            "distance": _distance(predictions, limit),
            "converged_distance": _distance(predictions, self._converged),
            "limit_gap": _distance(limit, self._converged),
            "limit_substitute": self._is_substitute,
            "ridge_test_error": self._ridge_error,
            **self._overfitting("", trial.fit.fitted, predictions),
            **self._overfitting("limit_", fitted, limit),
            "limit_excess_risk": None if truth is None else _distance(limit, truth) ** 2,
        }

    def _limit_at(self, lr: float) -> tuple[Tensor, Tensor]:
        """The limit at the training and test points. `lr=auto` can differ between widths."""
        if lr not in self._by_rate:
            data = self._data
            model = train_lazily(self._kernel, data, self._schedule, lr)
            self._by_rate[lr] = model.predict(data.train.inputs), model.predict(data.test.inputs)
        return self._by_rate[lr]

    def _overfitting(self, prefix: str, fitted: Tensor, predictions: Tensor) -> dict[str, Scalar]:
        train_error = _distance(fitted, self._data.train.y) ** 2
        test_error = float(expected_error(predictions, self._data.test))
        return {
            f"{prefix}train_share": train_error / self._ridge_error,
            f"{prefix}cost": test_error / self._ridge_error - 1,
        }


def _network_of(settings: Settings) -> NetworkMethod:
    method = method_of(settings)
    if not isinstance(method, NetworkMethod):
        raise InputError(
            "experiment=width trains networks: choose an activation, such as "
            "activation=spiky_relu, and leave the estimator at network."
        )
    if isinstance(method.schedule, Adam):
        allowed = (
            "sgd or gd for experiment=width, since Adam does not tend to the limit kernel's fit"
        )
        raise SettingError("schedule", "adam", allowed)
    settings.read("solver")
    method.limit()
    return method


def _distance(first: Tensor, second: Tensor) -> float:
    return float((first - second).square().mean().sqrt())
