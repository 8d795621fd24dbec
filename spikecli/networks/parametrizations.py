"""How each layer's factor and rate depend on the width m.

Weights are always stored standard normal, with a gain g before them. Training V = g·W at the rate η
is the same as training W at η/g² by gradient steps, or at η/g by Adam. So a parametrisation is the
last layer's gain and a table of factors on the rate:

    parametrisation   last gain   gradient steps         Adam
    ntk               √(2/m)      1                      1
    standard          √(2/m)      1/g², and 1 for b, c   1/g, and 1 for b, c
    mup               √2/m        m, and 1 for c         1, and 1/√m between hidden layers
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

Parametrization = Literal["ntk", "standard", "mup"]


class Rate(NamedTuple):
    """The factors on the schedule's rate for one array of parameters."""

    gradient: float = 1.0
    adam: float = 1.0

    @property
    def epsilon(self) -> float:
        """The factor on Adam's ε, which keeps it in proportion to the gradients at any width."""
        return self.adam / self.gradient


class LayerRates(NamedTuple):
    weights: Rate = Rate()
    biases: Rate = Rate()


def layer_rates(name: Parametrization, gains: Sequence[float], width: int) -> list[LayerRates]:
    """One row of the table above, for layers with these gains."""
    if name == "ntk":
        return [LayerRates() for _ in gains]
    if name == "standard":
        return [LayerRates(Rate(1 / gain**2, 1 / gain)) for gain in gains]
    vector, matrix = Rate(width), Rate(width, 1 / math.sqrt(width))
    hidden = [LayerRates(matrix, vector) for _ in gains[2:]]
    return [LayerRates(vector, vector), *hidden, LayerRates(vector)]
