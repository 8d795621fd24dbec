"""Label noise, always set by its variance."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import NonNegative, Rule
from spikecli.core.parts import Part

Freedom = Annotated[float, Rule("a number above 2, for a finite variance", lambda df: df > 2)]


@dataclass(frozen=True)
class Noise(Part):
    """ε = √variance_at(x) · z, where z has mean 0 and variance 1. Override either factor."""

    variance: NonNegative = 0.25

    def variance_at(self, x: Tensor) -> Tensor:
        """Var(ε | x), from (m, D) to (m,)."""
        return x.new_full((len(x),), self.variance)

    def standard(self, m: int, rng: np.random.Generator) -> np.ndarray:
        """m draws of z."""
        return rng.standard_normal(m)

    def sample(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        """One ε for each row of x."""
        return self.variance_at(x).sqrt() * torch.from_numpy(self.standard(len(x), rng))


@dataclass(frozen=True)
class GaussianNoise(Noise):
    """N(0, variance)."""


@dataclass(frozen=True)
class HeteroscedasticNoise(Noise):
    """N(0, variance·(1 + x₁/2))."""

    def variance_at(self, x: Tensor) -> Tensor:
        return self.variance * (1 + x[:, 0] / 2)


@dataclass(frozen=True)
class StudentNoise(Noise):
    """Student's t with `df` degrees of freedom, scaled to the variance."""

    df: Freedom = 5.0

    def standard(self, m: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_t(self.df, m) * math.sqrt((self.df - 2) / self.df)
