"""Figures 1 and I.1 to I.4: kernels and networks that interpolate noisy points on the circle."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch

from spikecli.config.cases import Methods
from spikecli.core.checks import Count
from spikecli.core.errors import InputError, SettingError
from spikecli.core.result import Result, Scalar
from spikecli.data import (
    Dataset,
    GaussianNoise,
    Linear,
    Noise,
    Sample,
    Sphere,
    Synthetic,
)
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.compare import CompareExperiment, compared
from spikecli.experiments.requirements import only_case, require_one_target
from spikecli.methods import NetworkMethod
from spikecli.networks import Network
from spikecli.study import Case, Study, Trial
from spikecli.study.charts import Chart, chart_of
from spikecli.study.pictures import chart_table
from spikecli.study.summary import bands, by_method, of_one_kind

# The training set of Figure 1 in Haas, Holzmüller, von Luxburg and Steinwart (2023).
PAPER_POINTS = Path(__file__).with_name("figure1.csv")


@dataclass(frozen=True)
class OneDraw(StudyExperiment):
    """A figure of one training set.

    `points` is "paper" for the paper's 15 points, and "drawn" for the seed's own. "auto" takes the
    paper's until the seed or a setting of the data changes.
    """

    points: Literal["auto", "paper", "drawn"] = "auto"

    takes_measures = False

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        return [self._on_one_draw(case) for case in cases]

    def _on_one_draw(self, case: Case) -> Case:
        source, draw = _source(case), case.draws[0]
        is_papers = source == Synthetic(Sphere(1), Linear(), GaussianNoise(0.25), 15, source.n_test)
        if self.points == "paper" and not is_papers:
            allowed = "'auto' or 'drawn' once n, dataset, target or noise differ from the paper's"
            raise SettingError("experiment.points", self.points, allowed)
        is_papers &= self.points == "paper" or (self.points == "auto" and not draw.seed)
        transform = partial(_with_paper_points, source) if is_papers else None
        return replace(case, draws=[draw], transform=transform)


@dataclass(frozen=True)
class Fits(OneDraw):
    """Figure 1: the `methods` on one training set, and the networks' errors by epoch."""

    methods: Methods = field(default_factory=dict)

    def analyse(self, study: Study) -> Result:
        result, curves = _compared(study)
        tables = result.tables | {"curves": curves.drop(columns="substitute")}
        return replace(result, metrics=_origin(study) | result.metrics, tables=tables)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.circle import draw_fits

        return {"fits": draw_fits(result)}


@dataclass(frozen=True)
class Parts(OneDraw):
    """Figures I.1 and I.3: a fit's signal part, and its spike part beside the label noise."""

    def analyse(self, study: Study) -> Result:
        case, trial = _only_trial(study)
        curve = _curve(case, trial).assign(noise=lambda curve: curve["y"] - curve["truth"])
        between = curve.loc[curve["y"].isna(), "spike"]
        metrics = _origin(study) | trial.metrics
        metrics["median_spike_between_points"] = float(between.abs().median())
        return Result(metrics, {"parts": curve}, {"u": _chart(case, trial).axes[0]})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.circle import draw_parts

        return {"parts": draw_parts(result)}


@dataclass(frozen=True)
class HiddenUnits(OneDraw):
    """Figure I.2: what `units` random hidden units add to a network's spike part."""

    units: Count = 12

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        if not isinstance(method := cases[0].method, NetworkMethod):
            raise InputError("Only a network has hidden units: choose estimator=network.")
        if self.units > (units := (1 + method.twin) * method.units):
            allowed = f"at most the {units} units that the network's halves have"
            raise SettingError("experiment.units", self.units, allowed)
        return super().plan(cases)

    def analyse(self, study: Study) -> Result:
        case, trial = _only_trial(study)
        data, network, chart = trial.data, trial.fit.model.model, _chart(case, trial)
        assert isinstance(network, Network)
        rng = data.draw.rng("shown units")
        among = network.halves * network.width
        units = sorted(rng.choice(among, self.units, replace=False).tolist())
        spikes = network.unit_outputs(data.units.encoder(chart.to_inputs(chart.grid)), units).spike
        table = pd.DataFrame(spikes.numpy(), pd.Index(chart.grid[:, 0].numpy(), name="u"), units)
        listed = table.melt(var_name="unit", value_name="spike", ignore_index=False).reset_index()
        return Result(_origin(study) | trial.metrics, {"units": listed}, {"u": chart.axes[0]})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.circle import draw_units

        return {"units": draw_units(result)}


@dataclass(frozen=True)
class Bands(CompareExperiment):
    """Figure I.4: `experiment=compare`, and each method's mean curve and band over the draws."""

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        for case in cases:
            _source(case)
        return super().plan(cases)

    def analyse(self, study: Study) -> Result:
        result, curves = _compared(study)
        methods = curves[curves["y"].isna()].groupby("method", sort=False)
        grid, keys = pd.concat(of_one_kind(rows) for _, rows in methods), ["method", "u"]
        band = bands(grid, keys, ["prediction", "signal"], 0.95)
        points = grid.groupby(keys, sort=False)
        medians = points[["prediction", "signal"]].median().add_suffix("_median")
        band = band.join(points[["truth", "spike"]].mean().join(medians), on=keys)
        metrics = result.metrics | by_method(result.tables["compare"], ["excess_risk_median"])
        return replace(result, metrics=metrics, tables=result.tables | {"curves": band})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.circle import draw_fits

        return {"bands": draw_fits(result)}


def _source(case: Case) -> Synthetic:
    require_one_target(case, "This figure")
    if not (source := case.synthetic) or source.dimension != 1:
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


def _chart(case: Case, trial: Trial) -> Chart:
    chart = chart_of(case.source, trial.data)
    if chart is None or chart.view != "curve":
        domain = type(_source(case).domain).__name__
        raise InputError(f"{domain} has no coordinate to draw a curve over.")
    return chart


def _curve(case: Case, trial: Trial) -> pd.DataFrame:
    return chart_table(_chart(case, trial), trial.fit.model, trial.data, _source(case).truth)


def _only_trial(study: Study) -> tuple[Case, Trial]:
    only_case(study.cases, "This figure")
    (found,) = study.trials()
    return found


def _compared(study: Study) -> tuple[Result, pd.DataFrame]:
    """The comparison of the methods, and each fit's curve."""
    curves: dict[str, list[pd.DataFrame]] = {case.name: [] for case in study.cases}
    metrics, labels = dict[str, Scalar](), dict[str, str]()

    def keep(trial: Trial, case: Case) -> None:
        curves[case.name].append(_curve(case, trial).assign(substitute=trial.metrics["substitute"]))
        variances = trial.data.test.noise_variance
        assert variances is not None
        # The test RMSE that the true function has in expectation.
        metrics.setdefault("optimal_rmse", float(variances.mean().sqrt()))
        labels.setdefault("u", _chart(case, trial).axes[0])

    result = compared(study, study.run(keep))
    table = pd.concat({name: pd.concat(each) for name, each in curves.items()}, names=["method"])
    table = table.reset_index("method").reset_index(drop=True)
    return replace(result, metrics=result.metrics | metrics, labels=result.labels | labels), table


def _origin(study: Study) -> dict[str, Scalar]:
    return {"training_points": "paper" if study.cases[0].transform else "drawn"}
