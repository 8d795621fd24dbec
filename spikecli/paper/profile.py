"""Figure 2: a spiky-smooth kernel near its peak."""

from dataclasses import dataclass
from typing import Annotated

import pandas as pd
import torch

from spikecli.config.parts import kernel_parts_of
from spikecli.config.settings import Settings
from spikecli.core.checks import CurvePoints, Positive, Rule, conform
from spikecli.core.errors import InputError
from spikecli.core.result import Result, Scalar
from spikecli.experiments.base import Experiment, Figures
from spikecli.kernels import Kernel
from spikecli.methods.kernel import has_bandwidth, spiky_smooth
from spikecli.study.charts import circle

Chord = Annotated[float, Rule("a positive number up to 2", lambda r: 0 < r <= 2)]


@dataclass(frozen=True)
class Profile(Experiment):
    """k(x, z) for z up to `x_max` away on either side, on the circle, where every kernel lives."""

    x_max: Chord = 0.15
    points: CurvePoints = 1201

    def check(self, settings: Settings) -> None:
        _kernels(settings)

    def run(self, settings: Settings) -> Result:
        smooth, whole, metrics = _kernels(settings)
        even = torch.linspace(-self.x_max, self.x_max, self.points, dtype=torch.float64)
        offsets = torch.cat([even, even.new_zeros(1)]).unique()  # A thin spike shows at 0 alone.
        x, z = (circle().to_inputs(2 * (r[:, None] / 2).asin()) for r in (even[:1] * 0, offsets))
        columns = {"offset": offsets, "smooth": smooth(x, z)[0], "spiky_smooth": whole(x, z)[0]}
        table = pd.DataFrame({name: column.numpy() for name, column in columns.items()})
        return Result(metrics | {"peak": float(whole(x, x))}, {"profile": table})

    def draw(self, result: Result) -> Figures:
        from spikecli.plots.profile import draw_profile

        return {"profile": draw_profile(result)}


def _kernels(settings: Settings) -> tuple[Kernel, Kernel, dict[str, Scalar]]:
    """The smooth part, the whole kernel, and its ρ and γ. Without data, nothing can be `auto`."""
    smooth, spike, bandwidth_rule = kernel_parts_of(settings)
    if spike is None or bandwidth_rule:
        raise InputError("This figure needs a kernel with a spike and a number for its bandwidth.")
    rho = conform("rho", settings.take("rho"), Positive)
    gamma = conform("gamma", settings.take("gamma"), Positive) if has_bandwidth(spike) else None
    return smooth, spiky_smooth(smooth, spike, rho, gamma), {"rho": rho, "gamma": gamma}
