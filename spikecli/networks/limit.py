"""The kernel of a network with one hidden layer, at infinite width."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import torch
from torch import Tensor

from spikecli.activations import Activation, Hermite, ReLU, Sine, SpikyReLU
from spikecli.core.checks import Count
from spikecli.core.errors import InputError
from spikecli.kernels import Kernel, Term
from spikecli.networks.duals import Series, cross_duals, relu_duals, sine_duals
from spikecli.networks.model import Layers, Scaling, is_unit

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs

_ORDERS = [2**power for power in range(6, 17)]
_NEGLIGIBLE_MASS = 1e-6


@dataclass(frozen=True)
class LimitKernel(Kernel):
    """The limit of ⟨∇f(x), ∇f(z)⟩ over the trained layers.

    With u = g·w·x and v = g·w·z, g the input gain, s the scaling's variance and β² = 1 if there
    are biases, else 0:

        last:  s·E[φ(u)φ(v)] + β²                         the NNGP kernel, and β² for c
        all:   that, plus s·(g²x·z + β²)·E[φ′(u)φ′(v)]    the NTK

    The part "signal" is this kernel for the activation's signal part, and "spike" is the rest,
    with the cross terms. ReLU and the sine have closed forms; any other activation needs the
    `order` of a series, which `of` chooses. Each output of a network has this kernel.

    Args:
        activation: φ.
        scaling: g, s and β.
        trained: the layers that are trained.
        order: the length of the series, where there is no closed form.
        part: the share of the kernel that is computed.

    Example:
        >>> x = torch.eye(2, dtype=torch.float64)
        >>> LimitKernel.of(ReLU(), x)(x, x).round(decimals=3).tolist()
        [[4.0, 1.818], [1.818, 4.0]]
    """

    activation: Activation
    scaling: Scaling
    trained: Layers = "all"
    order: Count = _ORDERS[0]
    part: Literal["whole", "signal", "spike"] = "whole"
    is_isotropic = True

    @classmethod
    def of(cls, activation: Activation, x: Tensor, trained: Layers = "all") -> Self:
        """The limit of the network that would be trained on the inputs x (n, D)."""
        kernel = cls(activation, Scaling.of(activation, x), trained)
        if isinstance(activation, Hermite):
            return kernel.replace(order=activation.degree)
        candidates = [kernel.replace(order=order) for order in _ORDERS]
        exact = (each for each in candidates if each.dropped_mass(x) <= _NEGLIGIBLE_MASS)
        return next(exact, candidates[-1])

    @property
    def has_closed_form(self) -> bool:
        return type(self.activation) in (ReLU, Sine, SpikyReLU)

    def dropped_mass(self, x: Tensor) -> float:
        """The share of an expectation that the series misses at the longest of the inputs x."""
        norm = self.scaling.input_gain * x.norm(dim=1).max()
        if self.has_closed_form or (isinstance(self.activation, Hermite) and is_unit(norm)):
            return 0.0
        shares = Series(self.activation, False, self.order).dropped_mass(float(norm))
        return float(shares.max() if self.trained == "all" else shares[0])

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        x, z = self.scaling.input_gain * x, self.scaling.input_gain * z
        values, slopes = self.scaling.variance * self._duals(x, z)
        bias = float(self.scaling.has_biases)
        last = values if self.part == "spike" else values + bias
        return last if self.trained == "last" else last + (x @ z.T + bias) * slopes

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        from spikecli.kernels.balls import arb
        from spikecli.networks import ball_duals

        activation, gain = self.activation, arb(self.scaling.input_gain)
        if not self.has_closed_form:
            raise InputError(
                f"solver=precise cannot take the limit kernel of {type(activation).__name__}, "
                "which is a series in float64. It takes those of relu and spiky_relu."
            )
        duals = np.full((2, *pairs.is_same.shape), arb(0))
        if self.part != "spike" and not isinstance(activation, Sine):
            duals += ball_duals.relu_duals(pairs, gain)
        if self.part != "signal" and isinstance(activation, Sine):
            duals += ball_duals.sine_duals(activation, pairs, gain)
        if self.part != "signal" and isinstance(activation, SpikyReLU):
            duals += ball_duals.sine_duals(activation.sine, pairs, gain)
            duals += ball_duals.cross_duals(activation.sine, pairs, gain)
        values, slopes = self.scaling.variance * duals
        bias = int(self.scaling.has_biases)
        last = values if self.part == "spike" else values + bias
        return last if self.trained == "last" else last + (pairs.dots * gain**2 + bias) * slopes

    def terms(self) -> list[Term]:
        if self.part != "whole" or type(self.activation).split is Activation.split:
            return super().terms()
        signal, spike = self.replace(part="signal"), self.replace(part="spike")
        return [Term(1.0, signal, is_spike=False), Term(1.0, spike, is_spike=True)]

    def _duals(self, x: Tensor, z: Tensor) -> Tensor:
        if not self.has_closed_form:
            whole, signal = (Series(self.activation, only, self.order) for only in (False, True))
            if self.part == "spike":
                return whole.duals(x, z) - signal.duals(x, z)
            return (whole if self.part == "whole" else signal).duals(x, z)
        activation, duals = self.activation, torch.zeros(2, len(x), len(z)).to(x)
        if self.part != "spike" and not isinstance(activation, Sine):
            duals += relu_duals(x, z)
        if self.part != "signal" and isinstance(activation, Sine):
            duals += sine_duals(activation, x, z)
        if self.part != "signal" and isinstance(activation, SpikyReLU):
            sine = activation.sine
            duals += sine_duals(sine, x, z) + cross_duals(sine, x, z) + cross_duals(sine, z, x).mT
        return duals
