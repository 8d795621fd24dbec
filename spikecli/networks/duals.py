"""What one layer does to the covariance of two pre-activations, in closed form.

u and v are centred Gaussians. Their duals are E[φ(u)φ(v)] and E[φ′(u)φ′(v)]. A deeper layer also
needs E(φ(u) − φ(v))², and a thin spike needs all its digits, so that is never taken as a difference
of the duals.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import special
from torch import Tensor

from spikecli.activations import Activation, ReLU, Sine, SpikyReLU
from spikecli.geometry.distances import distances, norms_and_angles

# From this argument on, so many terms of its asymptotic series give Dawson's integral exactly.
_FAR_PHASE, _ASYMPTOTIC_TERMS = 20, 12
# Enough Gauss–Legendre nodes for an angle across which the sine turns by one radian.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)


class Preactivations(NamedTuple):
    """The law of u at m points and v at n points, as that of w·x and w·z with w ~ N(0, I).

    Attributes:
        x_norms: √E u², of shape (m, 1).
        z_norms: √E v², of shape (1, n).
        angles: the arccosine of their correlation, (m, n).
        distances: √E(u − v)², (m, n).
    """

    x_norms: Tensor
    z_norms: Tensor
    angles: Tensor
    distances: Tensor

    @classmethod
    def of(cls, x: Tensor, z: Tensor) -> Self:
        """Those of the first layer, at points (m, D) and (n, D)."""
        norms = x.norm(dim=1)[:, None], z.norm(dim=1)[None]
        return cls(*norms, norms_and_angles(x, z)[1], distances(x, z))

    @classmethod
    def after(cls, a: Tensor, b: Tensor, gaps: Tensor, across: Tensor) -> Self:
        """From the norms a and b, E(u − v)², and what that has `across` beyond (a − b)²."""
        haversines = across / (4 * a * b).where(a * b > 0, 1.0)
        return cls(a, b, 2 * haversines.clamp(0, 1).sqrt().asin(), gaps.clamp(min=0).sqrt())

    def block(self, rows: slice, columns: slice) -> "Preactivations":
        pairs = self.angles[rows, columns], self.distances[rows, columns]
        return Preactivations(self.x_norms[rows], self.z_norms[:, columns], *pairs)


class Closed(NamedTuple):
    """The expectations for ReLU, for a sine, or for their sum."""

    has_relu: bool
    sine: Sine | None

    @classmethod
    def of(cls, activation: Activation, signal_only: bool) -> Self | None:
        """None for any other activation, and for a subclass, which may change anything."""
        if type(activation) not in (ReLU, Sine, SpikyReLU):
            return None
        wave = activation.sine if isinstance(activation, SpikyReLU) else activation
        sine = wave if isinstance(wave, Sine) and wave.rho and not signal_only else None
        return cls(not isinstance(activation, Sine), sine)

    def duals(self, pairs: Preactivations) -> Tensor:
        """E[φ(u)φ(v)] and E[φ′(u)φ′(v)], stacked as (2, m, n)."""
        spike = self.spike_duals(pairs)
        return _relu_duals(pairs) + spike if self.has_relu else spike

    def spike_duals(self, pairs: Preactivations) -> Tensor:
        """What the sine adds to the duals, with the cross terms."""
        if (sine := self.sine) is None:
            return pairs.angles.new_zeros(2, *pairs.angles.shape)
        a, b, angles, gaps = pairs
        values = sine.amplitude**2 / 2 * torch.exp(gaps.square() / -sine.gamma)
        duals = torch.stack([values, sine.frequency**2 * values])
        for relu_norms, sine_norms in ((a, b), (b, a)) if self.has_relu else ():
            values, slopes = _cross_duals(sine, sine_norms, angles)
            duals += torch.stack([relu_norms * values, (relu_norms > 0) * slopes])
        return duals

    def through(self, pairs: Preactivations, variance: float) -> tuple[Tensor, Preactivations]:
        """The duals times `variance`, and the pre-activations of the next layer.

        ReLU keeps collinear points collinear, and a low sine parts them by a tiny angle. So ReLU's
        share and the sine's are kept apart until nothing is left to cancel.
        """
        x_rest, z_rest, gaps = self._spike_moments(pairs)
        a, b = (self.has_relu / math.sqrt(2) * norms for norms in pairs[:2])
        x_norms, z_norms = (a.square() + x_rest).sqrt(), (b.square() + z_rest).sqrt()
        lift = (x_rest / (x_norms + a)).nan_to_num() - (z_rest / (z_norms + b)).nan_to_num()
        across = gaps - lift * (2 * (a - b) + lift)
        if self.has_relu:
            bend = _bend(pairs.angles) / torch.pi
            across = across + a * b * (4 * (pairs.angles / 2).sin().square() - 2 * bend)
            gaps = gaps + pairs.distances.square() / 2 - 2 * a * b * bend
        norms = math.sqrt(variance) * x_norms, math.sqrt(variance) * z_norms
        following = Preactivations.after(*norms, variance * gaps, variance * across)
        return variance * self.duals(pairs), following

    def _spike_moments(self, pairs: Preactivations) -> tuple[Tensor, Tensor, Tensor]:
        """What the sine adds to E φ(u)² (m, 1), to E φ(v)² (1, n) and to E(φ(u) − φ(v))²."""
        a, b, angles, r = pairs
        if (sine := self.sine) is None:
            return torch.zeros_like(a), torch.zeros_like(b), torch.zeros_like(r)
        power = sine.amplitude**2
        gaps = -power * torch.expm1(r.square() / -sine.gamma)
        if not self.has_relu:
            return torch.full_like(a, power / 2), torch.full_like(b, power / 2), gaps
        at_a, at_b = (_cross_duals(sine, c, torch.zeros_like(c))[0] for c in (a, b))
        turned = a * _cross_drop(sine, b, angles, at_b) + b * _cross_drop(sine, a, angles, at_a)
        gaps += 2 * ((a - b) * (at_a - at_b) + turned)
        return power / 2 + 2 * a * at_a, power / 2 + 2 * b * at_b, gaps


def _relu_duals(pairs: Preactivations) -> Tensor:
    scale, angle = pairs.x_norms * pairs.z_norms, pairs.angles
    both_active = torch.where(scale > 0, 1 - angle / torch.pi, 0.0)
    values = scale * (angle.sin() / torch.pi + angle.cos() * both_active)
    return torch.stack([values, both_active]) / 2


def _bend(angle: Tensor) -> Tensor:
    """sin θ − θ·cos θ, by its power series where that difference cancels."""
    square, series = angle.square(), torch.ones_like(angle)
    for k in range(5, 0, -1):
        series = 1 - series * square / (2 * k * (2 * k + 3))
    return torch.where(angle < 0.2, series * square * angle / 3, angle.sin() - angle * angle.cos())


def _damped_wave(sine: Sine, norms: Tensor, angles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The size, the t and the turn of the sine of v, seen from a standard normal ξ at these angles.

    Write ωv = tξ + independent noise, which damps the wave to its size. The turn is the real less
    the imaginary part of E[1(ξ > 0)·exp(itξ)] = exp(−t²/2)/2 + i·F(t/√2)/√π, with Dawson's F.
    """
    phase_scale = sine.frequency * norms
    t = phase_scale * angles.cos()
    dawson = torch.as_tensor(special.dawsn(t.cpu().numpy() / math.sqrt(2)), device=t.device)
    turn = torch.exp(-t.square() / 2) / 2 - dawson / math.sqrt(math.pi)
    size = sine.amplitude / math.sqrt(2) * torch.exp(-(phase_scale * angles.sin()).square() / 2)
    return size, t, turn


def _cross_duals(sine: Sine, norms: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    """E[ReLU(ξ)·sine(v)] and E[ReLU′(ξ)·sine′(v)], for standard normal ξ and v with these norms."""
    size, t, turn = _damped_wave(sine, norms, angles)
    values = 1 / math.sqrt(2 * math.pi) + t * turn
    cancels = (t.abs() > _FAR_PHASE) & (size > 0)
    inverse = t[cancels].square().reciprocal()
    series = torch.zeros_like(inverse)
    for k in range(_ASYMPTOTIC_TERMS, 0, -1):
        series = (2 * k - 1) * inverse * (1 + series)
    values[cancels] = -series / math.sqrt(2 * math.pi)
    return size * values, size * (sine.frequency * turn)


def _cross_drop(sine: Sine, norms: Tensor, angles: Tensor, at_zero: Tensor) -> Tensor:
    """By how much E[ReLU(ξ)·sine(v)] falls from its value `at_zero` to that at these angles.

    Its derivative in the covariance is the dual of the slopes (Price's theorem). Across a small
    angle, that is integrated.
    """
    drop = at_zero - _cross_duals(sine, norms, angles)[0]
    is_small = angles * (sine.frequency * norms).clamp(min=1) < 1
    near, half = norms.expand_as(angles)[is_small], angles[is_small] / 2
    between = half[:, None] * half.new_tensor(1 + _NODES)
    size, _, turn = _damped_wave(sine, near[:, None], between)
    slopes = sine.frequency * size * turn
    drop[is_small] = near * half * ((between.sin() * slopes) @ half.new_tensor(_WEIGHTS))
    return drop
