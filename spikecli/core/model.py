"""The one kind of fitted model that kernel machines, networks and baselines all return."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor

from spikecli.core.parts import Part


class Split(NamedTuple):
    """A prediction as the sum of its two parts, each of shape (m,)."""

    signal: Tensor
    spike: Tensor

    @property
    def whole(self) -> Tensor:
        return self.signal + self.spike


class Model(Part, ABC):
    """A fitted function f = signal + spike. Where there is no spike, that part is zero.

    Inputs are float64 of shape (m, D), on any device. Outputs are float64 of shape (m,), on the
    inputs' device. Memory stays bounded however large m is.
    """

    @abstractmethod
    def split(self, x: Tensor) -> Split:
        """The signal and spike parts at x."""

    def predict(self, x: Tensor) -> Tensor:
        """f(x)."""
        return self.split(x).whole
