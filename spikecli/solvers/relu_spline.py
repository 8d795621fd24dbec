"""The two-layer ReLU network of least weight norm that interpolates on one input.

The network is f(x) = Σ aⱼ·(wⱼx + bⱼ)₊ + a₀x + b₀, and the norm is Σ aⱼ² + wⱼ² + bⱼ². The linear
term is free. A kink at τ that changes the slope by a then costs 2|a|·√(1 + τ²). Without the biases
it would cost 2|a| anywhere, and the linear spline would be one of many minimisers. With them, kinks
of one sign are cheaper merged, and f overshoots between the points.

In the dual problem, point i has an angle βᵢ and the mass mᵢ = |Δᵢ|·√(1 + xᵢ²), where Δᵢ is the
linear spline's change of slope. It minimises Σ mᵢ·(1 − cos βᵢ), under βᵢ + βᵢ₊₁ ≥ ψᵢ wherever Δᵢ
and Δᵢ₊₁ have one sign. ψᵢ is arctan xᵢ₊₁ − arctan xᵢ. Where such a constraint is active, f has a
kink at the angle βᵢ from xᵢ. Dynamic programming solves this chain exactly, in linear time.
"""

import cmath
import math
from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from spikecli.core.columns import as_columns, shaped_like
from spikecli.core.model import Model, Split

_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class ReluSpline(Model):
    """A piecewise linear function through given points, with at most one kink between two.

    The first and the last piece go on beyond the points. Each target has a network of its own.

    Args:
        points: ascending, of shape (m,), for m ≥ 2.
        values: f there, of shape (m,) or (m, k).
        bends: in each interval, the chord's slope less f's at the left end, and f's at the right
            end less the chord's. They have one sign, and the shape (2, m − 1, k).

    Example:
        >>> x = torch.tensor([1.0, 2.0, 4.0, 5.0], dtype=torch.float64)
        >>> spline = ReluSpline.of(x, x.new_tensor([0, 1, 1, 0]))
        >>> spline.predict(x.new_tensor([[3.0]])).tolist()
        [2.0]
    """

    points: Tensor
    values: Tensor
    bends: Tensor

    @classmethod
    def of(cls, x: Tensor, y: Tensor) -> Self:
        """The interpolant of least norm for distinct inputs (m,) and targets (m,) or (m, k)."""
        if len(x) == 1:
            x, y = torch.cat([x, x + 1 + x.abs()]), torch.cat([y, y])
        points, order = x.sort()
        bends = [_bends(points.numpy(), column) for column in as_columns(y[order]).numpy().T]
        return cls(points, y[order], torch.from_numpy(np.stack(bends, axis=-1)))

    def split(self, x: Tensor) -> Split:
        t, points, values = x[:, 0].to(self.points), self.points, as_columns(self.values)
        at = torch.searchsorted(points[1:-1], t.detach().contiguous(), right=True)
        after, before = (t - points[at])[:, None], (points[at + 1] - t)[:, None]
        chord = values[at].lerp(values[at + 1], after / (points[at + 1] - points[at])[:, None])
        left, right = self.bends[:, at]
        f = chord - left.sign() * torch.minimum(left.abs() * after, right.abs() * before)
        f = shaped_like(f, self.values).to(x.device)
        return Split(f, torch.zeros_like(f))

    def kinks(self, target: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The ascending places (units,) where one target's slope changes, and by how much."""
        x, y = self.points.numpy(force=True), as_columns(self.values)[:, target].numpy(force=True)
        left, right = self.bends[..., target].numpy(force=True)
        sizes, changes = left + right, _slope_changes(x, y)
        is_alone = (changes != 0) & (np.r_[0, right] == 0) & (np.r_[left, 0] == 0)
        at = np.flatnonzero(sizes)
        places = np.r_[x[is_alone], x[at] + np.diff(x)[at] * right[at] / sizes[at]]
        order = places.argsort()
        return places[order], np.r_[changes[is_alone], sizes[at]][order]


def _slope_changes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Δ (m,). It is 0 at both ends, and where three points are collinear up to their rounding."""
    slopes = np.diff(y) / np.diff(x)
    errors = _ROUNDING * (np.abs(y[1:]) + np.abs(y[:-1]) + np.abs(slopes * x[1:])) / np.diff(x)
    changes = np.diff(slopes)
    return np.pad(np.where(np.abs(changes) > errors[1:] + errors[:-1], changes, 0.0), 1)


def _bends(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One target's `ReluSpline.bends`, of shape (2, m − 1)."""
    angles = np.arctan2(np.diff(x), 1 + x[:-1] * x[1:])
    # An end point has β = π/2, which binds its neighbour only if their interval spans more than
    # that. At most one does, and the recursion wants it last.
    if angles[0] > math.pi / 2 and len(x) > 2:
        return _bends(-x[::-1], y[::-1])[::-1, ::-1]
    changes, lengths = _slope_changes(x, y), np.hypot(1, x)
    signs, masses = np.sign(changes), np.abs(changes) * lengths
    is_linked = signs[:-1] * signs[1:] > 0
    betas = np.r_[_best_angles(masses, angles, is_linked)[:-1], math.pi / 2].tolist()
    is_linked[-1] = signs[-2] != 0
    active = []
    for i in np.flatnonzero(is_linked)[::-1].tolist():
        if angles[i] - betas[i + 1] > betas[i]:
            betas[i] = angles[i] - betas[i + 1]
            active.append(i)
    # The multipliers of the constraints on both sides of point i sum to mᵢ·sin βᵢ, and share Δᵢ
    # between the kinks there. So f interpolates whatever their rounding.
    forces, multipliers = (masses * np.sin(betas)).tolist(), [0.0] * (len(x) + 1)
    for i in active[::-1]:
        multipliers[i + 1] = max(forces[i] - multipliers[i], 0.0)
    before, after = np.array(multipliers[:-1]), np.array(multipliers[1:])
    shares = changes / np.where(before + after > 0, before + after, 1.0)
    shares[-1] = signs[-2] / lengths[-1]
    return np.stack([(shares * after)[:-1], (shares * before)[1:]])


def _best_angles(masses: np.ndarray, angles: np.ndarray, is_linked: np.ndarray) -> np.ndarray:
    """Each point's best β (m,), if there were no points to its right.

    The cost of the points so far, as a function of the last one's β, has the derivative
    Im(A·exp(iβ)), where A is piecewise constant. The next point drops the pieces below the root,
    mirrors the others by β → ψ − β, and adds its mass to all. The pieces are kept in a frame
    t = offset + sign·β that takes the mirroring, as the points where A jumps and by how much.
    """
    roots, previous = np.zeros(len(masses)), -2
    for i in np.flatnonzero(is_linked).tolist():
        if i != previous + 1:
            jumps, offset, sign, root = deque[tuple[float, complex]](), 0.0, 1, 0.0
            at_root = last = complex(masses[i])
        previous = i
        (jumps.appendleft if sign > 0 else jumps.append)((root, sign * at_root))
        offset, sign = offset + sign * float(angles[i]), -sign
        term = float(masses[i + 1]) * cmath.exp(-1j * offset)
        at_root, last = last + term, term
        end, pop = (0, jumps.popleft) if sign > 0 else (-1, jumps.pop)
        while jumps:
            t, jump = jumps[end]
            if sign * (t - offset) > 0 and sign * (at_root * cmath.exp(1j * t)).imag >= 0:
                break
            at_root += sign * jump
            pop()
        # The last piece has the new point alone, whose best β is 0.
        at_root = at_root if jumps else term
        roots[i + 1] = max(0.0, -sign * cmath.phase(at_root * cmath.exp(1j * offset)))
        root = offset + sign * roots[i + 1]
    return roots
