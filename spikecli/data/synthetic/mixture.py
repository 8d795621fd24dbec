"""Two Gaussian classes: the inputs of both together, and the odds of the label at each."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import special
from torch import Tensor

from spikecli.core.checks import NonNegative
from spikecli.data.synthetic.high_dimension import Normal
from spikecli.data.synthetic.targets import Target


@dataclass(frozen=True)
class TwoGaussians(Normal):
    """N(y·μ, diag λ) for y = ±1 with equal chances, where μ = (separation/2, 0, …, 0).

    `Synthetic.of_classes` draws its points with their labels y.

    Args:
        d, variance, spectrum, decay, log_decay: give λ, as for `Normal`.
        separation: the distance between the two means.

    Example:
        >>> round(TwoGaussians(d=5, separation=2).bayes_error, 4)
        0.1587
    """

    separation: NonNegative = 2.0

    @property
    def bayes_error(self) -> float:
        """Φ(−‖μ‖/√λ₁), the error of the best rule, which is the sign of x₁."""
        return float(special.ndtr(-self.separation / 2 / math.sqrt(self.eigenvalues[0])))

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        for_classes, for_offsets = rng.spawn(2)
        points = super().sample(n, for_offsets)
        signs = np.where(for_classes.random(n) < 0.5, -1.0, 1.0)
        points[:, 0] += torch.from_numpy(signs) * self.separation / 2
        return points

    def log_density(self, x: Tensor) -> Tensor:
        mean = self.separation / 2 * torch.eye(1, self.d, dtype=x.dtype)
        first, second = super().log_density(x - mean), super().log_density(x + mean)
        return first.logaddexp(second) - math.log(2)


@dataclass(frozen=True)
class LogOdds(Target):
    """ln P(y = 1 | x)/P(y = −1 | x) = separation·x₁/λ₁.

    By Bayes' rule, the sign of this plus standard logistic noise has the law of the class.

    Args:
        domain: the two classes.

    Example:
        >>> LogOdds(TwoGaussians(separation=3))(torch.tensor([[2.0]])).tolist()
        [6.0]
    """

    domain: TwoGaussians

    def __call__(self, x: Tensor) -> Tensor:
        return self.domain.separation / float(self.domain.eigenvalues[0]) * x[:, 0]
