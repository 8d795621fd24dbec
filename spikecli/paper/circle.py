"""Figures 1 and I.1 to I.4: kernels and networks that interpolate noisy points on the circle."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch

from spikecli.analysis.charts import Chart, chart_of, survey
from spikecli.analysis.risk import score
from spikecli.analysis.substitutes import own_or_all
from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.core.checks import Count
from spikecli.core.errors import InputError, SettingError
from spikecli.core.result import Result, Scalar
from spikecli.core.seeds import Draw
from spikecli.data import (
    Dataset,
    GaussianNoise,
    Linear,
    Noise,
    Regression,
    Sample,
    Sphere,
    Synthetic,
)
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.compare import CompareExperiment, compare
from spikecli.experiments.tables import trial_tables
from spikecli.experiments.trials import (
    Trial,
    check_trials,
    require_one_target,
    run_trials,
    variants,
)
from spikecli.methods import NetworkMethod
from spikecli.networks import Network
from spikecli.paper.sharing import shared

# The training set of Figure 1 in Haas, Holzmüller, von Luxburg and Steinwart (2023).
PAPER_POINTS = Path(__file__).with_name("figure1.csv")


class Shown(NamedTuple):
    """One trial, the chart that it is drawn on, and its `survey` there."""

    trial: Trial
    chart: Chart
    curve: pd.DataFrame


@dataclass(frozen=True)
class OneDraw(Experiment):
    """A figure of one training set.

    `points` is "paper" for the paper's 15 points, and "drawn" for the seed's own. "auto" takes the
    paper's until the seed or a setting of the data changes.
    """

    points: Literal["auto", "paper", "drawn"] = "auto"

    def check(self, settings: Settings) -> None:
        check_trials(settings)
        self._has_paper_points(settings)

    def show(self, settings: Settings) -> Shown:
        """Fit the settings' method."""
        source, method, draw = _source(settings), method_of(settings), Draw(settings.seed)
        has_paper_points = self._has_paper_points(settings)

        def fit() -> Trial:
            data = source.load(draw)
            data = _with_paper_points(source, data) if has_paper_points else data
            fitted = method.fit(data)
            return Trial(data, fitted, *score(fitted, data))

        return _shown(source, shared((source, method, draw, has_paper_points), fit))

    def origin(self, settings: Settings) -> dict[str, Scalar]:
        return {"training_points": "paper" if self._has_paper_points(settings) else "drawn"}

    def _has_paper_points(self, settings: Settings) -> bool:
        source = _source(settings)
        is_papers = source == Synthetic(Sphere(1), Linear(), GaussianNoise(0.25), 15, source.n_test)
        if self.points == "paper" and not is_papers:
            allowed = "'auto' or 'drawn' once n, dataset, target or noise differ from the paper's"
            raise SettingError("experiment.points", self.points, allowed)
        return self.points == "paper" or (self.points == "auto" and is_papers and not settings.seed)


@dataclass(frozen=True)
class Fits(OneDraw):
    """Figure 1: the `methods` on one training set, and the networks' errors by epoch."""

    methods: dict[str, str | None] = field(default_factory=dict)

    def check(self, settings: Settings) -> None:
        for variant in variants(settings, self.methods).values():
            super().check(variant)

    def run(self, settings: Settings) -> Result:
        varied = variants(settings, self.methods)
        shown = {label: self.show(variant) for label, variant in varied.items()}
        each = {label: trial_tables([own.trial]) for label, own in shown.items()}
        compared = compare(each, Regression.measures)
        curves = _by_method({label: own.curve for label, own in shown.items()})
        first = next(iter(shown.values()))
        tables = compared.tables | {"curves": curves}
        return Result(
            self.origin(settings) | compared.metrics | _floor(first), tables, _axis(first)
        )

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.circle import draw_fits

        return {"fits": draw_fits(result)}


@dataclass(frozen=True)
class Parts(OneDraw):
    """Figures I.1 and I.3: a fit's signal part, and its spike part beside the label noise."""

    def run(self, settings: Settings) -> Result:
        shown = self.show(settings)
        curve = shown.curve.assign(noise=shown.curve["y"] - shown.curve["truth"])
        between = curve.loc[curve["y"].isna(), "spike"]
        metrics = self.origin(settings) | shown.trial.metrics
        metrics["median_spike_between_points"] = float(between.abs().median())
        return Result(metrics, {"parts": curve}, _axis(shown))

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.circle import draw_parts

        return {"parts": draw_parts(result)}


@dataclass(frozen=True)
class HiddenUnits(OneDraw):
    """Figure I.2: what `units` random hidden units add to a network's spike part."""

    units: Count = 12

    def check(self, settings: Settings) -> None:
        super().check(settings)
        method = method_of(settings)
        if not isinstance(method, NetworkMethod):
            raise InputError("Only a network has hidden units: choose estimator=network.")
        if self.units > (units := (1 + method.twin) * method.units):
            allowed = f"at most the {units} units that the network's halves have"
            raise SettingError("experiment.units", self.units, allowed)

    def run(self, settings: Settings) -> Result:
        shown = self.show(settings)
        data, network, grid = shown.trial.data, shown.trial.fit.model.model, shown.chart.grid
        assert isinstance(network, Network)
        rng = data.draw.rng("shown units")
        among = network.halves * network.width
        units = sorted(rng.choice(among, self.units, replace=False).tolist())
        spikes = network.unit_outputs(data.units.encoder(shown.chart.to_inputs(grid)), units).spike
        table = pd.DataFrame(spikes.numpy(), pd.Index(grid[:, 0].numpy(), name="u"), units)
        listed = table.melt(var_name="unit", value_name="spike", ignore_index=False).reset_index()
        return Result(self.origin(settings) | shown.trial.metrics, {"units": listed}, _axis(shown))

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.circle import draw_units

        return {"units": draw_units(result)}


@dataclass(frozen=True)
class Bands(CompareExperiment):
    """Figure I.4: `experiment=compare`, and each method's mean curve and band over the draws."""

    def check(self, settings: Settings) -> None:
        super().check(settings)
        for variant in variants(settings, self.methods).values():
            _source(variant)

    def run(self, settings: Settings) -> Result:
        shown = {
            label: [_shown(_source(variant), trial) for trial in run_trials(variant)]
            for label, variant in variants(settings, self.methods).items()
        }
        each = {label: trial_tables([one.trial for one in own]) for label, own in shown.items()}
        compared = compare(each, Regression.measures)
        curves = _by_method({label: _band(own) for label, own in shown.items()})
        first = next(iter(shown.values()))[0]
        medians = compared.tables["compare"].set_index("method")["excess_risk_median"]
        metrics = compared.metrics | {f"{label}.{medians.name}": medians[label] for label in shown}
        return Result(metrics | _floor(first), compared.tables | {"curves": curves}, _axis(first))

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.circle import draw_fits

        return {"bands": draw_fits(result)}


def _source(settings: Settings) -> Synthetic:
    require_one_target(settings, "This figure")
    source = source_of(settings)
    if not isinstance(source, Synthetic) or source.dimension != 1:
        raise InputError(
            "This figure draws curves beside the true function, so it needs d=1 and "
            "dataset=sphere, ball or cap. For other data, use experiment=fit or compare."
        )
    return source


def _with_paper_points(source: Synthetic, data: Dataset) -> Dataset:
    points = torch.from_numpy(np.loadtxt(PAPER_POINTS, delimiter=",", skiprows=1))
    x, y = points[:, :2].contiguous(), points[:, 2].contiguous()
    assert isinstance(source.noise, Noise)
    return replace(data, train=Sample(x, y, source.truth(x), source.noise.variance_at(x)))


def _shown(source: Synthetic, trial: Trial) -> Shown:
    chart = chart_of(source, trial.data)
    if chart is None or chart.view != "curve":
        raise InputError(f"{type(source.domain).__name__} has no coordinate to draw a curve over.")
    return Shown(trial, chart, survey(chart, trial.fit.model, trial.data, source.truth))


def _band(draws: list[Shown]) -> pd.DataFrame:
    """At each grid point the mean, and the quantiles at 2.5% (`_low`) and 97.5% (`_high`)."""
    draws = own_or_all(draws, lambda one: one.trial.metrics["substitute"])
    by_point = pd.concat(one.curve[one.curve["y"].isna()] for one in draws).groupby("u")
    spread = by_point[["prediction", "signal"]]
    columns = [
        by_point[["truth", "prediction", "signal", "spike"]].mean(),
        spread.median().add_suffix("_median"),
        spread.quantile(0.025).add_suffix("_low"),
        spread.quantile(0.975).add_suffix("_high"),
    ]
    return pd.concat(columns, axis=1).reset_index()


def _by_method(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["method"]).reset_index("method").reset_index(drop=True)


def _floor(shown: Shown) -> dict[str, Scalar]:
    """The test RMSE that the true function has in expectation."""
    variances = shown.trial.data.test.noise_variance
    assert variances is not None
    return {"optimal_rmse": float(variances.mean().sqrt())}


def _axis(shown: Shown) -> dict[str, str]:
    return {"u": shown.chart.axes[0]}
