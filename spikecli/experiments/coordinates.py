"""`experiment=coordinates`: the coordinate test of a parametrisation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

import pandas as pd
import torch

from spikecli.analysis.intervals import positive_mean_interval
from spikecli.analysis.rates import exponent_interval
from spikecli.config.cases import Methods, cases_of, of_networks
from spikecli.config.settings import Settings
from spikecli.core.checks import Count, at_most
from spikecli.core.errors import SettingError, warn
from spikecli.core.result import Result, Scalar, Summary
from spikecli.data import Dataset
from spikecli.experiments.base import Figures, StudyExperiment
from spikecli.experiments.features import Watched, last_watched
from spikecli.experiments.requirements import network_of, require_two
from spikecli.methods import NetworkMethod
from spikecli.networks import Adam, Network
from spikecli.networks.movement import probe_rows
from spikecli.runs.summaries import extremes, summary_of
from spikecli.study import Case, Study, summarise

_NAME = "experiment=coordinates"
# Weights are of size 1, so a step below one rounding unit leaves them as they are.
_LEAST_ROUNDING_UNITS = 10


@dataclass(frozen=True)
class CoordinateExperiment(StudyExperiment):
    """Trains for a few `epochs` at each of the `widths`, and measures each hidden layer's change.

    The change is the RMS over the units and up to 16 training points of z − z₀, for the
    preactivations z. Its slope against the width, on log scales, is 0 where features are learnt at
    any width, and negative where a wide network is lazy. `methods` maps labels to overrides.
    """

    widths: tuple[Annotated[Count, at_most(10**8)], ...] = (64, 256, 1024)
    epochs: Annotated[Count, at_most(10**8)] = 3
    methods: Methods = field(default_factory=dict)

    takes_measures = False
    needs_test_rows = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_two("widths", self.widths)

    def cases(self, settings: Settings) -> Sequence[Case]:
        fixed = of_networks(f"estimator.width={self.widths[0]} schedule.epochs={self.epochs}")
        return cases_of(settings, self.methods, fixed=fixed)

    def plan(self, cases: Sequence[Case]) -> Sequence[Case]:
        planned = []
        for case in cases:
            network = network_of(case, _NAME)
            if network.train != "all":
                raise SettingError("estimator.train", "last", f"all for {_NAME}")
            if (goal := network.schedule.until_train_mse) is not None:
                allowed = f"null for {_NAME}, which takes the same steps at every width"
                raise SettingError("schedule.until_train_mse", goal, allowed)
            network = network.replace(schedule=network.schedule.replace(epochs=self.epochs))
            for width in sorted(set(self.widths)):
                method = Watched(network.replace(width=width), _changes)
                planned.append(case.at({"width": width}, method=method))
        return planned

    def analyse(self, study: Study) -> Result:
        fits, metrics = study.run(last_watched).table, dict[str, Scalar]()
        for width in fits.loc[fits["is_rounded"] > 0, "width"].unique():
            warn(
                f"At the width {width:,} a layer's change is near the weights' rounding error or "
                "below it, so its slope is wrong or missing. Raise schedule.lr or "
                "experiment.epochs, or lower experiment.widths."
            )
        networks = {case.name: case.method.arguments()["network"] for case in study.cases}
        repeats = pd.DataFrame(
            {
                "method": row["method"],
                "layer": layer,
                "width": row["width"],
                "repeat": row["repeat"],
            }
            | {"change": row[f"change_{layer}"]}
            | {name: row[name] for name in ("lr", "interpolates", "substitute")}
            for row in fits.to_dict("records")
            for layer in range(1, networks[row["method"]].depth)
        )
        keys, slopes = ["method", "layer"], []
        summary = summarise(repeats, [*keys, "width"], {"change": positive_mean_interval})
        for (label, layer), rows in repeats.groupby(keys, sort=False):
            changes = rows.pivot(index="repeat", columns="width", values="change")
            slope = exponent_interval(changes.columns.to_numpy(), changes.to_numpy()).named("slope")
            theory = theoretical_slope(networks[str(label)])
            slopes.append({"method": label, "layer": layer, **slope, "theoretical_slope": theory})
            metrics[f"{label}." * (len(networks) > 1) + f"layer{layer}_slope"] = slope["slope"]
        tables = {"coordinates": summary, "slopes": pd.DataFrame(slopes), "repeats": repeats}
        return Result(metrics, tables)

    def summarise(self, result: Result) -> Summary:
        table, keys = result.tables["slopes"], ["method", "layer"]
        sentence = (
            f"{extremes(table, 'slope', keys)} A layer's change goes as width^slope: "
            "at 0 features are learnt at any width, and below 0 a wide network is lazy."
        )
        draws = result.tables["repeats"]["repeat"].nunique()
        names, slopes = ["slope", "theoretical_slope"], ["layer1_slope"]
        return summary_of(sentence, table.assign(draws=draws), names, keys, slopes)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.networks import draw_coordinates

        return draw_coordinates(result)


def theoretical_slope(method: NetworkMethod) -> float | None:
    """The slope of every hidden layer, where theory gives the same one for all."""
    if method.parametrization == "mup":
        return 0.0
    is_plain = not (isinstance(method.schedule, Adam) or method.schedule.weight_decay)
    return -0.5 if method.parametrization == "ntk" and is_plain else None


@torch.no_grad()
def _changes(data: Dataset, initial: Network, now: Network) -> dict[str, float]:
    x = probe_rows(data.x_train).to(initial.weights[0])[None]
    pairs = zip(initial.forward(x).outputs[:-1], now.forward(x).outputs, strict=False)
    changes = {
        f"change_{layer}": float((after - before).square().mean().sqrt())
        for layer, (before, after) in enumerate(pairs, start=1)
    }
    least = _LEAST_ROUNDING_UNITS * torch.finfo(x.dtype).eps
    return changes | {"is_rounded": min(changes.values()) < least}
