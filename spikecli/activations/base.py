"""What an activation is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal

import torch
from torch import Tensor

from spikecli.activations.quadrature import expand
from spikecli.core.errors import InputError
from spikecli.core.model import Split
from spikecli.core.parts import Part
from spikecli.core.result import Scalar

Limit = Literal["ntk", "nngp"]
Details = dict[str, Scalar]
Elementwise = Callable[[Tensor], Tensor]

_ORDERS = [2**power for power in range(5, 16)]
_NEGLIGIBLE_MASS = 1e-6


class Activation(Part, ABC):
    """An elementwise function φ = signal + spike. A subclass needs `__call__` alone.

    One with a spike also overrides `split`, and `frequency` if float32 cannot resolve it.
    Tensors of any shape go in, and tensors of that shape come out.

    Example:
        >>> class Square(Activation):
        ...     def __call__(self, z):
        ...         return z**2
        >>> Square().split(torch.tensor([3.0]))
        Split(signal=tensor([9.]), spike=tensor([0.]))
    """

    # True asks for Theorem 11's network, which has neither biases nor factors √2.
    bias_free: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, z: Tensor) -> Tensor:
        """φ(z) in differentiable torch operations, with the shape, dtype and device of z."""

    def split(self, z: Tensor) -> Split:
        """The signal and spike parts of φ(z)."""
        values = self(z)
        return Split(values, torch.zeros_like(values))

    def signal(self, z: Tensor) -> Tensor:
        """The signal part alone."""
        return self.split(z).signal

    @property
    def frequency(self) -> float:
        """The angular frequency of φ's fastest oscillation, or 0 if it has none."""
        return 0.0

    def details(self) -> Details:
        """The settings that belong in a run's metrics."""
        return {}

    def coefficients(self) -> Tensor:
        """cᵢ = E[φ(z)·hᵢ(z)] for standard normal z, in float64.

        By default they come from quadrature. The order doubles until they hold all but 1e-6 of
        E[φ²], and stops at 32,768.

        Returns:
            c₀ … c_order, of shape (order + 1,), for the normalised Hermite polynomials hᵢ.
        """
        for order in _ORDERS:
            coefficients, mass = expand(self, torch.ones(1, dtype=torch.float64), order)
            if coefficients.square().sum() >= (1 - _NEGLIGIBLE_MASS) * mass:
                break
        return coefficients[0]

    def for_network(self) -> "Activation":
        """What a network evaluates in place of this activation, millions of times."""
        z = torch.linspace(-3, 3, 8).reshape(2, 4).requires_grad_()
        with torch.enable_grad():
            values = self(z)
        is_alike = isinstance(values, Tensor) and (values.shape, values.dtype) == (z.shape, z.dtype)
        if not (is_alike and values.requires_grad and values.isfinite().all()):
            raise InputError(
                f"The activation {type(self).__name__} must map a tensor to finite values of the "
                "same shape and dtype, by differentiable torch operations."
            )
        return self


def slope_of(function: Elementwise) -> Elementwise:
    """The derivative of an elementwise function, by autograd."""

    def slope(z: Tensor) -> Tensor:
        with torch.enable_grad():
            z = z.detach().requires_grad_()
            values = function(z)
            if not values.requires_grad:
                return torch.zeros_like(z)
            return torch.autograd.grad(values.sum(), z)[0]

    return slope
