"""The signs sᵢ of Hermite coefficients, which Theorem 11 leaves free."""

from typing import Literal

import numpy as np

from spikecli.core.seeds import Draw

Signs = Literal["bialternating", "plus", "alternating", "random"]

_PERIODS = {"plus": [1.0], "alternating": [1.0, -1.0], "bialternating": [1.0, 1.0, -1.0, -1.0]}


def sign_sequence(rule: Signs, order: int, seed: int = 0) -> np.ndarray:
    """s₀ … s_order. A higher order continues the same sequence."""
    if rule == "random":
        return np.where(Draw(seed).rng("hermite signs").random(order + 1) < 0.5, 1.0, -1.0)
    return np.resize(_PERIODS[rule], order + 1)
