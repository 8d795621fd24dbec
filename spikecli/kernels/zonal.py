"""Dot-product kernels, which depend on the angle between two points."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from spikecli.geometry.distances import norms_and_angles
from spikecli.kernels.base import Kernel


class Zonal(Kernel):
    """k(x, z) = (‖x‖‖z‖)^norm_power · profile(θ), with θ the angle between x and z.

    A subclass needs `profile` alone, and may set `norm_power`. The origin has no direction, and the
    kernel is 0 there. θ comes from differences, so it keeps its digits near 0 and π.

    Example:
        >>> class Quadratic(Zonal):
        ...     norm_power = 2
        ...
        ...     def profile(self, angle):
        ...         return angle.cos() ** 2
        >>> x = torch.tensor([[1.0, 2.0], [3.0, 0.0]], dtype=torch.float64)
        >>> Quadratic()(x, x).round().tolist()
        [[25.0, 9.0], [9.0, 81.0]]
    """

    norm_power: ClassVar[float] = 0
    is_isotropic = True

    @abstractmethod
    def profile(self, angle: Tensor) -> Tensor:
        """The kernel's value on the unit sphere.

        Args:
            angle: θ in [0, π], of any shape.

        Returns:
            The values, of the same shape.
        """

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        scale, angle = norms_and_angles(x, z)
        return norm_factors(scale, self.norm_power) * self.profile(angle)


def norm_factors(norms: Tensor, power: float) -> Tensor:
    """norms^power, and 0 at the origin."""
    return norms if power == 1 else torch.where(norms == 0, 0.0, norms**power)
