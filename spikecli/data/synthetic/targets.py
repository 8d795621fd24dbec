"""The noiseless functions f* that synthetic labels come from."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from spikecli.core.checks import Positive
from spikecli.core.parts import Part
from spikecli.data.synthetic.domains import Domain


class Target(Part, ABC):
    """A regression function. One that has a `domain` argument is given the run's domain.

    A subclass defines `__call__`, and sets `least_coordinates` if it needs more than one.

    Example:
        >>> class Norm(Target):
        ...     def __call__(self, x):
        ...         return x.norm(dim=1)
        >>> Norm()(torch.tensor([[3.0, 4.0]])).tolist()
        [5.0]
    """

    least_coordinates: ClassVar[int] = 1

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor:
        """f*(x), from (m, D) to (m,)."""


@dataclass(frozen=True)
class Linear(Target):
    """x₁.

    Example:
        >>> Linear()(torch.tensor([[3.0, 4.0]])).tolist()
        [3.0]
    """

    def __call__(self, x: Tensor) -> Tensor:
        return x[:, 0].clone()


@dataclass(frozen=True)
class LinearMix(Target):
    """β·x with equal βᵢ, which is norm·(x₁ + … + x_D)/√D.

    Args:
        norm: ‖β‖.

    Example:
        >>> LinearMix(norm=3.0)(torch.ones(1, 4)).tolist()
        [6.0]
    """

    norm: Positive = 1.0

    def __call__(self, x: Tensor) -> Tensor:
        return self.norm / math.sqrt(x.shape[1]) * x.sum(dim=1)


@dataclass(frozen=True)
class SmoothMix(Target):
    """x₁ + x₂² + sin(x₃) + Πxᵢ.

    Example:
        >>> SmoothMix()(torch.tensor([[-1.0, 2.0, 0.0]])).tolist()
        [3.0]
    """

    least_coordinates = 3

    def __call__(self, x: Tensor) -> Tensor:
        return x[:, 0] + x[:, 1] ** 2 + torch.sin(x[:, 2]) + x.prod(dim=1)


@dataclass(frozen=True)
class RoughMix(Target):
    """|x₁| + x₂² + sin(2πx₃) + Πxᵢ.

    Example:
        >>> RoughMix()(torch.tensor([[-1.0, 2.0, 0.0]])).tolist()
        [5.0]
    """

    least_coordinates = 3

    def __call__(self, x: Tensor) -> Tensor:
        return x[:, 0].abs() + x[:, 1] ** 2 + torch.sin(2 * torch.pi * x[:, 2]) + x.prod(dim=1)


@dataclass(frozen=True)
class Bump(Target):
    """exp(1 − 1/(1 − u²)) for u = ‖x − centre‖/radius < 1, else 0: smooth, of compact support.

    Args:
        domain: the domain whose `centre` the bump sits on.
        radius: the distance from the centre at which it ends.

    Example:
        >>> from spikecli.data import Ball
        >>> Bump(Ball(1))(torch.tensor([[0.0], [0.9]])).tolist()
        [1.0, 0.0]
    """

    domain: Domain
    radius: Positive = 0.8

    def __call__(self, x: Tensor) -> Tensor:
        u_squared = (x - self.domain.centre).square().sum(dim=1) / self.radius**2
        return torch.where(u_squared < 1, torch.exp(1 - 1 / (1 - u_squared)), 0.0)


@dataclass(frozen=True)
class Zero(Target):
    """0, so that the labels are pure noise.

    Example:
        >>> Zero()(torch.tensor([[3.0, 4.0]])).tolist()
        [0.0]
    """

    def __call__(self, x: Tensor) -> Tensor:
        return x.new_zeros(len(x))
