"""`experiment=activation`: an activation's values and Hermite coefficients."""

from dataclasses import dataclass

import pandas as pd
import torch

from spikecli.config.parts import activation_of
from spikecli.config.settings import Settings
from spikecli.core.checks import Positive, TwoOrMore
from spikecli.core.result import Result
from spikecli.experiments.base import Experiment, Figures


@dataclass(frozen=True)
class ActivationExperiment(Experiment):
    """The values at `points` even points from −x_max to x_max."""

    x_max: Positive = 3.0
    points: TwoOrMore = 2001

    def check(self, settings: Settings) -> None:
        activation_of(settings)

    def run(self, settings: Settings) -> Result:
        activation = activation_of(settings)
        x = torch.linspace(-self.x_max, self.x_max, self.points, dtype=torch.float64)
        columns = {"x": x, "value": activation(x), **activation.split(x)._asdict()}
        coefficients = activation.coefficients()
        series = {"index": range(len(coefficients)), "coefficient": coefficients.numpy()}
        tables = {
            "activation": pd.DataFrame({name: column.numpy() for name, column in columns.items()}),
            "coefficients": pd.DataFrame(series),
        }
        squared_norm = float(coefficients.square().sum())
        return Result({"squared_norm": squared_norm, **activation.details()}, tables)

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.activation import draw_activation

        return draw_activation(result)
