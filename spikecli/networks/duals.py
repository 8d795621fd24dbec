"""E[φ(u)φ(v)] and E[φ′(u)φ′(v)] for centred Gaussian u = w·x and v = w·z, with w ~ N(0, I)."""

import math
from typing import NamedTuple

import torch
from scipy import special
from torch import Tensor

from spikecli.activations import Activation, Hermite, ReLU, Sine
from spikecli.activations.base import Elementwise, slope_of
from spikecli.activations.closed import relu_coefficients
from spikecli.activations.hermite import differentiate
from spikecli.activations.quadrature import expand
from spikecli.core.hardware import map_threads
from spikecli.geometry.distances import norms_and_angles
from spikecli.kernels import distances
from spikecli.networks.model import is_unit

# The coefficients of a block of points take at most this many numbers.
_COEFFICIENTS_AT_ONCE = 2**23
_ROWS_FOR_A_THREAD = 64


def relu_duals(x: Tensor, z: Tensor) -> Tensor:
    """Both expectations for ReLU, stacked as (2, m, n)."""
    scale, angle = norms_and_angles(x, z)
    both_active = torch.where(scale > 0, 1 - angle / torch.pi, 0.0)
    values = scale * (angle.sin() / torch.pi + angle.cos() * both_active)
    return torch.stack([values, both_active]) / 2


def sine_duals(sine: Sine, x: Tensor, z: Tensor) -> Tensor:
    """Both expectations for the sine: A²/2·exp(−ω²‖x − z‖²/2), and ω² times that."""
    values = sine.amplitude**2 / 2 * torch.exp(distances(x, z).square() / -sine.gamma)
    return torch.stack([values, sine.frequency**2 * values])


def cross_duals(sine: Sine, x: Tensor, z: Tensor) -> Tensor:
    """E[ReLU(u)·sine(v)] and E[ReLU′(u)·sine′(v)], stacked as (2, m, n).

    Write u = ‖x‖ξ and ωv = tξ + independent noise, which damps the wave. What remains is
    E[1(ξ > 0)·exp(itξ)] = exp(−t²/2)/2 + i·F(t/√2)/√π, with Dawson's integral F.
    """
    _, angle = norms_and_angles(x, z)
    x_norm, phase_scale = x.norm(dim=1, keepdim=True), sine.frequency * z.norm(dim=1)
    t = phase_scale * angle.cos()
    real = torch.exp(-t.square() / 2) / 2
    dawson = special.dawsn(t.cpu().numpy() / math.sqrt(2))
    imaginary = torch.as_tensor(dawson, device=t.device) / math.sqrt(math.pi)
    size = sine.amplitude / math.sqrt(2) * torch.exp(-(phase_scale * angle.sin()).square() / 2)
    values = x_norm * (1 / math.sqrt(2 * math.pi) + t * (real - imaginary))
    slopes = (x_norm > 0) * sine.frequency * (real - imaginary)
    return size * torch.stack([values, slopes])


class Series(NamedTuple):
    """Both expectations for any activation, by Mehler's formula Σ cᵢ(‖x‖)·cᵢ(‖z‖)·cosⁱθ.

    cᵢ(σ) are the Hermite coefficients of φ(σ·), or of φ′(σ·). A kink at 0 would make the series
    converge like order^(−½), so the tail of that multiple of ReLU is added in closed form.
    """

    activation: Activation
    signal_only: bool
    order: int

    def duals(self, x: Tensor, z: Tensor) -> Tensor:
        """Both expectations, stacked as (2, m, n)."""
        step = max(1, _COEFFICIENTS_AT_ONCE // self.order)
        rows = [
            torch.cat([self._block(left, right) for right in z.cpu().split(step)], dim=2)
            for left in x.cpu().split(step)
        ]
        return torch.cat(rows, dim=1).to(x.device)

    def dropped_mass(self, norm: float) -> Tensor:
        """The shares of E[φ²] and E[φ′²] that the series misses at an input of this norm, (2,)."""
        point = torch.tensor([[norm]], dtype=torch.float64)
        functions = self._function, slope_of(self._function)
        exact = torch.cat([expand(function, point[0], self.order)[1] for function in functions])
        return ((exact - self.duals(point, point).flatten()) / exact).nan_to_num().abs()

    @property
    def _function(self) -> Elementwise:
        source = self.activation.table if isinstance(self.activation, Hermite) else self.activation
        return source.signal if self.signal_only else source

    def _block(self, x: Tensor, z: Tensor) -> Tensor:
        duals = self._mehler(x, z)
        if isinstance(self.activation, Hermite):
            return duals
        left, right = slope_of(self._function)(x.new_tensor([-1e-12, 1e-12]))
        if abs(right - left) > 1e-6 * max(1, abs(left)):
            relu_tail = relu_duals(x, z) - Series(ReLU(), False, self.order)._mehler(x, z)
            duals += (right - left) ** 2 * relu_tail
        return duals

    def _mehler(self, x: Tensor, z: Tensor) -> Tensor:
        from spikecli.activations.sums import mehler_sum

        (left, rows), (right, columns) = self._coefficients(x), self._coefficients(z)
        cosines = norms_and_angles(x, z)[1].cos()

        def block(start: int) -> Tensor:
            some = slice(start, start + _ROWS_FOR_A_THREAD)
            operands = [(left[i], rows[some], right[i], columns, cosines[some]) for i in (0, 1)]
            sums = [mehler_sum(*(array.numpy() for array in arrays)) for arrays in operands]
            return torch.stack([torch.from_numpy(part) for part in sums])

        return torch.cat(map_threads(block, range(0, len(x), _ROWS_FOR_A_THREAD)), dim=1)

    def _coefficients(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients (2, distinct norms, order + 1), and each point's index among them."""
        norms = x.norm(dim=1)
        if isinstance(self.activation, Hermite):
            norms = norms.where(~is_unit(norms), 1.0)
        # Points of a sphere share one expansion, although their norms differ in the last bits.
        distinct, index = norms.round(decimals=13).unique(return_inverse=True)
        return self._expand(tuple(distinct.tolist())), index

    def _expand(self, norms: tuple[float, ...]) -> Tensor:
        scales = torch.tensor(norms, dtype=torch.float64)
        if type(self.activation) is ReLU:
            unit = relu_coefficients(self.order + 1)
            factors = torch.stack([scales, scales.sign()])[..., None]
            return factors * torch.stack([unit, differentiate(unit)])[:, None, :-1]
        both = scales.new_empty(2, len(scales), self.order + 1)
        is_known = torch.zeros(len(scales), dtype=torch.bool)
        if isinstance(hermite := self.activation, Hermite):
            is_known = scales == 1
            unit = hermite.signal_coefficients() if self.signal_only else hermite.coefficients()
            both[:, is_known] = torch.stack([unit, differentiate(unit)])[:, None]
        if not is_known.all():
            for i, function in enumerate([self._function, slope_of(self._function)]):
                both[i, ~is_known] = expand(function, scales[~is_known], self.order)[0]
        return both
