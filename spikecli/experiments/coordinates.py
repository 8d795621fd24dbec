"""`experiment=coordinates`: the coordinate test of a parametrisation."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

import pandas as pd
import torch

from spikecli.analysis.intervals import positive_mean_interval
from spikecli.analysis.rates import exponent_interval
from spikecli.config.settings import Settings
from spikecli.core.checks import Count, at_most
from spikecli.core.errors import SettingError, warn
from spikecli.core.progress import track
from spikecli.core.result import Result, Scalar
from spikecli.data import Dataset
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.features import network_of, watched
from spikecli.experiments.tables import intervals_by
from spikecli.experiments.trials import check_trials, variants
from spikecli.methods import NetworkMethod
from spikecli.networks import Adam, Network
from spikecli.networks.movement import probe_rows

_NAME = "experiment=coordinates"
# Weights are of size 1, so a step below one rounding unit leaves them as they are.
_LEAST_ROUNDING_UNITS = 10


@dataclass(frozen=True)
class CoordinateExperiment(Experiment):
    """Trains for a few `epochs` at each of the `widths`, and measures each hidden layer's change.

    The change is the RMS over the units and up to 16 training points of z − z₀, for the
    preactivations z. Its slope against the width, on log scales, is 0 where features are learnt at
    any width, and negative where a wide network is lazy. `methods` maps labels to overrides.
    """

    widths: tuple[Annotated[Count, at_most(10**8)], ...] = (64, 256, 1024)
    epochs: Annotated[Count, at_most(10**8)] = 3
    methods: dict[str, str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.widths)) < 2:
            allowed = "a list of two different widths or more"
            raise SettingError("widths", list(self.widths), allowed)

    def check(self, settings: Settings) -> None:
        for variant in self._variants(settings).values():
            check_trials(variant)

    def run(self, settings: Settings) -> Result:
        varied = self._variants(settings)
        repeats = pd.DataFrame(
            {"method": label, **row} for label, own in varied.items() for row in self._measure(own)
        )
        keys = ["method", "layer"]
        summary = intervals_by(repeats, [*keys, "width"], {"change": positive_mean_interval})
        rows, metrics = [], dict[str, Scalar]()
        for (label, layer), own in repeats.groupby(keys, sort=False):
            changes = own.pivot(index="repeat", columns="width", values="change")
            slope = exponent_interval(changes.columns.to_numpy(), changes.to_numpy()).named("slope")
            theory = theoretical_slope(network_of(varied[str(label)], _NAME))
            rows.append({"method": label, "layer": layer, **slope, "theoretical_slope": theory})
            prefix = f"{label}." if len(varied) > 1 else ""
            metrics[f"{prefix}layer{layer}_slope"] = slope["slope"]
        tables = {"coordinates": summary, "slopes": pd.DataFrame(rows), "repeats": repeats}
        return Result(metrics, tables)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.features import draw_coordinates

        return draw_coordinates(result)

    def _variants(self, settings: Settings) -> dict[str, Settings]:
        """Each with our width and epochs, so that typed ones are reported as idle."""
        varied = variants(settings, self.methods)
        ours = f"estimator.width={self.widths[0]} schedule.epochs={self.epochs}"
        for label, variant in varied.items():
            if "width" in variant.peek("estimator"):
                varied[label] = variant.vary(ours)
            method = network_of(varied[label], _NAME)
            if method.train != "all":
                raise SettingError("estimator.train", "last", f"all for {_NAME}")
            if (goal := method.schedule.until_train_mse) is not None:
                allowed = f"null for {_NAME}, which takes the same steps at every width"
                raise SettingError("schedule.until_train_mse", goal, allowed)
        return varied

    def _measure(self, settings: Settings) -> Iterator[dict[str, Scalar]]:
        method = network_of(settings, _NAME)
        for width in track(sorted(set(self.widths)), "Widths"):
            scores = watched(settings, method.replace(width=width), _changes)
            for draw, (metrics, _) in zip(settings.draws(), scores, strict=True):
                if metrics["is_rounded"]:
                    warn(
                        f"At the width {width:,} a layer's change is near the weights' rounding "
                        "error or below it, so its slope is wrong or missing. Raise schedule.lr "
                        "or experiment.epochs, or lower experiment.widths."
                    )
                shared = {name: metrics[name] for name in ("lr", "interpolates", "substitute")}
                for layer in range(1, method.depth):
                    row = {"layer": layer, "width": width, "repeat": draw.repeat}
                    yield {**row, "change": metrics[f"change_{layer}"], **shared}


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
