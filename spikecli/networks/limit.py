"""The kernel of a network of any depth, at infinite width."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from spikecli.activations import Activation, Hermite
from spikecli.core.checks import Count, Depth
from spikecli.core.errors import InputError
from spikecli.kernels import Kernel, Term
from spikecli.networks.duals import Closed, Preactivations
from spikecli.networks.model import Layers, Scaling, is_unit
from spikecli.networks.series import Series

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs

_ORDERS = [2**power for power in range(6, 17)]
_NEGLIGIBLE_MASS = 1e-6
# A later layer's longest pre-activation is sought from this many lengths of the input.
_LENGTHS = 9
# The work of an inner layer for one pair, where a value of the Laplace kernel takes 1.
_RELU_LAYER, _OTHER_LAYER = 6, 30


@dataclass(frozen=True)
class LimitKernel(Kernel):
    """The limit of ⟨∇f(x), ∇f(z)⟩ over the trained layers.

    Let g be the input gain, s the scaling's variance, and β² = 1 if there are biases, else 0. The
    biases start at zero, so with (u, v) centred Gaussians of the covariance Σ_l:

        Σ₁ = g²·x·z                 Θ₁ = Σ₁ + β²
        Σ_(l+1) = s·E[φ(u)φ(v)]     Θ_(l+1) = Σ_(l+1) + β² + Θ_l·s·E[φ′(u)φ′(v)]

    With L layers the kernel is the NTK Θ_L, or Σ_L + β² if the last layer alone is trained. The
    part "signal" is this kernel for the activation's signal part in every layer, and "spike" is the
    rest, with the cross terms. ReLU and the sine have closed forms; any other activation needs the
    `order` of a series, which `of` chooses. Each output of a network has this kernel.

    Args:
        activation: φ.
        scaling: g, s and β.
        trained: the layers that are trained.
        order: the length of the series, where there is no closed form.
        part: the share of the kernel that is computed.
        depth: L, where 2 is one hidden layer.
        spike_layers: the hidden layers whose activation keeps its spike.

    Example:
        >>> from spikecli.activations import ReLU
        >>> x = torch.eye(2, dtype=torch.float64)
        >>> LimitKernel.of(ReLU(), x)(x, x).round(decimals=3).tolist()
        [[4.0, 1.818], [1.818, 4.0]]
        >>> LimitKernel.of(ReLU(), x, depth=3)(x, x).round(decimals=3).tolist()
        [[6.0, 2.59], [2.59, 6.0]]
    """

    activation: Activation
    scaling: Scaling
    trained: Layers = "all"
    order: Count = _ORDERS[0]
    part: Literal["whole", "signal", "spike"] = "whole"
    depth: Depth = 2
    spike_layers: Layers = "all"
    is_isotropic = True

    @classmethod
    def of(
        cls,
        activation: Activation,
        x: Tensor,
        trained: Layers = "all",
        depth: int = 2,
        spike_layers: Layers = "all",
    ) -> Self:
        """The limit of the network that would be trained on the inputs x (n, D)."""
        scaling = Scaling.of(activation, x)
        kernel = cls(activation, scaling, trained, depth=depth, spike_layers=spike_layers)
        if isinstance(activation, Hermite):
            # A pre-activation of the length σ > 1 oscillates σ times as fast as the first layer's.
            degree = activation.degree
            stretch = max([1.0, *kernel.replace(order=degree)._longest(x)[1:]]) ** 2
            return kernel.replace(order=max(degree, math.ceil(min(degree * stretch, _ORDERS[-1]))))
        candidates = [kernel.replace(order=order) for order in _ORDERS]
        exact = (each for each in candidates if each.dropped_mass(x) <= _NEGLIGIBLE_MASS)
        return next(exact, candidates[-1])

    @property
    def has_closed_form(self) -> bool:
        return Closed.of(self.activation, signal_only=False) is not None

    @property
    def is_remainder(self) -> bool:
        return self.part == "spike"

    @property
    def torch_passes(self) -> float:
        inner = self._forms(is_inner=True)
        is_relu = isinstance(inner, Closed) and inner.sine is None
        return 1 + (self.depth - 2) * (_RELU_LAYER if is_relu else _OTHER_LAYER)

    def dropped_mass(self, x: Tensor) -> float:
        """The shares of an expectation that the series misses, summed over the hidden layers.

        Each is taken at the longest pre-activation that the inputs x (n, D) give in that layer.
        """
        if self.has_closed_form:
            return 0.0
        total = 0.0
        for layer, norm in enumerate(self._longest(x), start=2):
            if isinstance(self.activation, Hermite) and is_unit(
                torch.tensor(norm, dtype=torch.float64)
            ):
                continue
            is_inner = layer < self.depth
            shares = self._series(is_inner).dropped_mass(norm)
            # An inner layer's slopes decide how far apart it leaves two close points.
            total += float(shares.max() if self.trained == "all" or is_inner else shares[0])
        return total

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        if not (len(x) and len(z)):
            return x.new_zeros(len(x), len(z))
        if self._is_difference:
            return self.replace(part="whole")(x, z) - self.replace(part="signal")(x, z)
        x, z = self.scaling.input_gain * x, self.scaling.input_gain * z
        inner, last = self._forms(is_inner=True), self._forms(is_inner=False)
        return self._recursion(x @ z.T, Preactivations.of(x, z), inner, last)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        from spikecli.networks.ball_duals import BallForms, BallLayer

        inner, last = self._forms(is_inner=True), self._forms(is_inner=False)
        if not (isinstance(inner, Closed) and isinstance(last, Closed)):
            raise InputError(
                f"solver=precise cannot take the limit kernel of {type(self.activation).__name__}, "
                "which is a series in float64. It takes those of relu and spiky_relu."
            )
        if self._is_difference:
            whole, signal = (self.replace(part=part).enclose(pairs) for part in ("whole", "signal"))
            return whole - signal
        layer = BallLayer.of(pairs, self.scaling.input_gain)
        return self._recursion(layer.dots, layer, BallForms(*inner), BallForms(*last))

    def terms(self) -> list[Term]:
        if self.part != "whole" or type(self.activation).split is Activation.split:
            return super().terms()
        signal, spike = self.replace(part="signal"), self.replace(part="spike")
        return [Term(1.0, signal, is_spike=False), Term(1.0, spike, is_spike=True)]

    @property
    def _is_difference(self) -> bool:
        """Whether this is a spike that begins before the last hidden layer."""
        return self.part == "spike" and self.depth > 2 and self.spike_layers == "all"

    def _recursion(
        self, dots: Any, layer: Any, inner: Closed | Series, last: Closed | Series
    ) -> Any:
        """The kernel from Σ₁ and the first layer's pre-activations, as tensors or as balls."""
        variance, bias = self.scaling.variance, int(self.scaling.has_biases)
        tangent = dots + bias
        for _ in range(self.depth - 2):
            duals, layer = inner.through(layer, variance)
            tangent = duals[0] + bias + tangent * duals[1]
        is_spike = self.part == "spike"  # The last bias belongs to the signal.
        duals = variance * (last.spike_duals(layer) if is_spike else last.duals(layer))
        output = duals[0] if is_spike else duals[0] + bias
        return output if self.trained == "last" else output + tangent * duals[1]

    def _series(self, is_inner: bool) -> Series:
        signal_only = self.part == "signal" or (is_inner and self.spike_layers == "last")
        return Series(self.activation, signal_only, self.order)

    def _forms(self, is_inner: bool) -> Closed | Series:
        """The expectations of the last hidden layer, or of those before it."""
        series = self._series(is_inner)
        return Closed.of(self.activation, series.signal_only) or series

    def _longest(self, x: Tensor) -> list[float]:
        """The largest norm of a pre-activation in each hidden layer, for inputs x (n, D)."""
        least, most = (self.scaling.input_gain * x.norm(dim=1)).aminmax()
        norms = torch.linspace(float(least), float(most), _LENGTHS, dtype=torch.float64)
        longest, inner = [float(most)], self._series(is_inner=True)
        for _ in range(self.depth - 2):
            norms = (self.scaling.variance * inner.mean_squares(norms)).sqrt()
            longest.append(float(norms.max()))
        return longest
