"""The sets that inputs are drawn from, uniformly.

A larger sample from the same stream begins with the smaller one, which pairs draws across n.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from scipy import special
from torch import Tensor

from spikecli.core.checks import Count, Rule
from spikecli.core.errors import InputError
from spikecli.core.parts import Part
from spikecli.data.units import Encoder, Identity

CapHeight = Annotated[float, Rule("a number strictly between -1 and 1", lambda v: -1 < v < 1)]


@dataclass(frozen=True)
class Domain(Part, ABC):
    """A set of dimension d, with a distribution on it."""

    d: Count = 1

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        """n inputs as the user sees them, float64, one in each row."""

    @property
    @abstractmethod
    def centre(self) -> Tensor:
        """A point (D,) well inside the domain, in the coordinates that models and targets see."""

    @property
    def encoder(self) -> Encoder:
        """The map from `sample`'s coordinates to those that models and targets see."""
        return Identity()


@dataclass(frozen=True)
class Sphere(Domain):
    """S^d ⊂ R^(d+1); d = 1 is the circle. Its centre is the south pole."""

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        return _directions(n, self.d + 1, rng)

    @property
    def centre(self) -> Tensor:
        return _south_pole(self.d)


@dataclass(frozen=True)
class Ball(Domain):
    """The unit ball of R^d."""

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        for_directions, for_radii = rng.spawn(2)
        radii = torch.from_numpy(for_radii.random((n, 1))) ** (1 / self.d)
        return radii * _directions(n, self.d, for_directions)

    @property
    def centre(self) -> Tensor:
        return torch.zeros(self.d, dtype=torch.float64)


@dataclass(frozen=True)
class Cap(Domain):
    """{x ∈ S^d : x_(d+1) < v}.

    With `project`, inputs are given as their stereographic images in the unit ball of R^d, and
    models and targets are pulled back from the cap (Lemma E.1).
    """

    v: CapHeight = 0.0
    project: bool = False

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        # (x_(d+1) + 1)/2 ~ Beta(d/2, d/2). Invert its CDF, since rejection stalls on small caps.
        for_directions, for_heights = rng.spawn(2)
        shape = self.d / 2
        mass = special.betainc(shape, shape, (1 + self.v) / 2)
        if mass < 1e-280:
            raise InputError(
                f"The cap with dataset.v={self.v} and d={self.d} is too small a share of the "
                "sphere for float64. Raise dataset.v or lower d."
            )
        level = torch.from_numpy(special.betaincinv(shape, shape, mass * for_heights.random(n)))
        radii = 2 * torch.sqrt(level * (1 - level))
        around = radii[:, None] * _directions(n, self.d, for_directions)
        points = torch.column_stack([around, 2 * level - 1])
        return BallToCap(self.v).inverse(points) if self.project else points

    @property
    def centre(self) -> Tensor:
        return _south_pole(self.d)

    @property
    def encoder(self) -> Encoder:
        return BallToCap(self.v) if self.project else Identity()


@dataclass(frozen=True)
class BallToCap(Encoder):
    """p ↦ (2z, ‖z‖² − 1)/(‖z‖² + 1), with z = p/c and c = √((1 − v)/(1 + v))."""

    v: CapHeight = 0.0

    def __call__(self, inputs: Tensor) -> Tensor:
        z = inputs / self._scale
        square = z.square().sum(dim=1, keepdim=True)
        return torch.cat([2 * z, square - 1], dim=1) / (square + 1)

    def inverse(self, x: Tensor) -> Tensor:
        """x ↦ c·x_(1..d)/(1 − x_(d+1)), from the cap (m, d + 1) to the ball (m, d)."""
        return self._scale * x[:, :-1] / (1 - x[:, -1:])

    @property
    def _scale(self) -> float:
        return math.sqrt((1 - self.v) / (1 + self.v))


def _directions(n: int, coordinates: int, rng: np.random.Generator) -> Tensor:
    normal = torch.from_numpy(rng.standard_normal((n, coordinates)))
    return normal / normal.norm(dim=1, keepdim=True)


def _south_pole(d: int) -> Tensor:
    return torch.tensor([0.0] * d + [-1.0], dtype=torch.float64)
