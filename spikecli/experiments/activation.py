"""`experiment=activation`: an activation's values and Hermite coefficients."""

import math
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from spikecli.activations import Activation
from spikecli.config.data import source_of
from spikecli.config.parts import activation_of
from spikecli.config.settings import Settings
from spikecli.core.checks import CurvePoints, Positive
from spikecli.core.errors import warn
from spikecli.core.result import Result, Summary
from spikecli.core.seeds import Draw
from spikecli.core.words import number
from spikecli.experiments.base import Experiment, Figures
from spikecli.experiments.summaries.titles import name_of
from spikecli.methods import TheoryActivation, settled
from spikecli.runs.summaries import summary_of

_MOST_COEFFICIENTS, _FIRST_COEFFICIENTS = 2**18, 2**16


@dataclass(frozen=True)
class ActivationExperiment(Experiment):
    """The values at `points` even points from −x_max to x_max."""

    x_max: Positive = 3.0
    points: CurvePoints = 2001

    def check(self, settings: Settings) -> None:
        _settled_activation(settings)

    def run(self, settings: Settings) -> Result:
        activation = _settled_activation(settings)
        x = torch.linspace(-self.x_max, self.x_max, self.points, dtype=torch.float64)
        columns = {"x": x, "value": activation(x), **activation.split(x)._asdict()}
        coefficients = activation.coefficients()
        degrees = listed_degrees(coefficients)
        series = {"index": degrees.numpy(), "coefficient": coefficients[degrees].numpy()}
        tables = {
            "activation": pd.DataFrame({name: column.numpy() for name, column in columns.items()}),
            "coefficients": pd.DataFrame(series),
        }
        if columns["spike"].any() and columns["signal"].any():
            tables["spike"] = self._close_up(activation)
        squared_norm = float(coefficients.square().sum())
        labels = {"method": f"The {name_of(activation)} activation"}
        return Result({"squared_norm": squared_norm, **activation.details()}, tables, labels)

    def _close_up(self, activation: Activation) -> pd.DataFrame:
        """The spike over a few periods, on points of its own: those of the whole may alias it."""
        reach = min(self.x_max, 30 / activation.frequency) if activation.frequency else self.x_max
        x = torch.linspace(-reach, reach, 601, dtype=torch.float64)
        return pd.DataFrame({"x": x.numpy(), "spike": activation.split(x).spike.numpy()})

    def summarise(self, result: Result) -> Summary:
        metrics, spike = result.metrics, result.tables["activation"]["spike"].abs().max()
        sentence = (
            f"For a standard normal z, the mean of φ(z)² is {number(metrics['squared_norm'])}."
        )
        if spike:
            sentence += (
                f" On |z| ≤ {number(self.x_max)} the spike's part is at most {number(spike)}."
            )
        return summary_of(sentence, metrics, metrics, headlines=["squared_norm"])

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.activation import draw_activation

        return draw_activation(result)


def _settled_activation(settings: Settings) -> Activation:
    """The theory's rho and gamma are those of a two-layer network on the run's data."""
    if isinstance(activation := activation_of(settings), TheoryActivation):
        return settled(activation, source_of(settings).load(Draw(settings.take("seed"))))
    return activation


def listed_degrees(coefficients: Tensor) -> Tensor:
    """The degrees in coefficients.csv: all, unless the series is very long.

    Then they are the first ones, and the largest coefficient's in each run of the others. Evenly
    spaced ones could all be odd degrees, at which many series are 0.
    """
    count, first = len(coefficients), _FIRST_COEFFICIENTS
    if count <= _MOST_COEFFICIENTS:
        return torch.arange(count)
    run = math.ceil((count - first) / first)
    sizes = coefficients[None, first:].abs()
    _, largest = torch.nn.functional.max_pool1d(sizes, run, ceil_mode=True, return_indices=True)
    warn(
        f"Of {count:,} Hermite coefficients, coefficients.csv has the first {first:,}, and then "
        f"the largest of every {run}. In Python, an activation's coefficients() gives them all."
    )
    return torch.cat([torch.arange(first), first + largest[0]])
