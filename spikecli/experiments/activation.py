"""`experiment=activation`: an activation's values and Hermite coefficients."""

from dataclasses import dataclass

import pandas as pd
import torch

from spikecli.activations import Activation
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
        if columns["spike"].any() and columns["signal"].any():
            tables["spike"] = self._close_up(activation)
        squared_norm = float(coefficients.square().sum())
        return Result({"squared_norm": squared_norm, **activation.details()}, tables)

    def _close_up(self, activation: Activation) -> pd.DataFrame:
        """The spike over a few periods, on points of its own: those of the whole may alias it."""
        reach = min(self.x_max, 30 / activation.frequency) if activation.frequency else self.x_max
        x = torch.linspace(-reach, reach, 601, dtype=torch.float64)
        return pd.DataFrame({"x": x.numpy(), "spike": activation.split(x).spike.numpy()})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.activation import draw_activation

        return draw_activation(result)
