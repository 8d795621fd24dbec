"""The coordinates in which the grids lie. A patch of the sphere needs two, and not three.

Its stereographic projection has the distance r = ρ·exp(B·(s + s′)), where ρ is that in the plane,
each point has its s in [0, 1], and B is about an eighth of the patch's squared radius. So a few
layers of a plane grid, at even steps of s, give any smooth function of r by interpolation.
"""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from spikecli.geometry.stereographic import frame_at, project
from spikecli.operators.base import Request
from spikecli.operators.flat.layout import Radial

# That of a patch with a radius of 28°. A larger one would need too many layers.
_LARGEST_STRETCH = 2.0**-5


class Chart(NamedTuple):
    """The places `x` (m, D) and `z` (n, D), their `heights` s, B as `stretch`, and the `frame`.

    Points that are not projected have no heights, and a stretch of 0.
    """

    x: ndarray
    z: ndarray
    heights: tuple[ndarray, ndarray] | None = None
    stretch: float = 0.0
    frame: ndarray = np.eye(3)

    @classmethod
    def of(cls, request: Request) -> Self:
        if request.is_symmetric:
            return request.z.derived(("chart",), partial(cls._build, request))
        return cls._build(request)

    @classmethod
    def _build(cls, request: Request) -> Self:
        x, z = request.x, request.z
        plain = cls(x.values.numpy(), z.values.numpy())
        if request.coordinates != 3 or x.extent(z) > 2 or not (x.is_on_sphere and z.is_on_sphere):
            return plain
        frame = frame_at(z.centre)
        (u, x_scales), (v, z_scales) = project(x.values, frame), project(z.values, frame)
        least = min(float(x_scales.min()), float(z_scales.min()), 1 - 1e-15)
        if not least > math.exp(-2 * _LARGEST_STRETCH):
            return plain
        # It is rounded up, so that similar requests share their checks.
        stretch = 2 ** (math.ceil(2 * math.log2(-math.log(least) / 2)) / 2)
        s, t = (1 + scales.log().numpy() / (2 * stretch) for scales in (x_scales, z_scales))
        return cls(
            u.numpy() / math.exp(2 * stretch),
            v.numpy() / math.exp(2 * stretch),
            (s, t),
            stretch,
            frame.numpy(),
        )

    def point_at(self, place: ndarray) -> ndarray:
        """The point that has this place (D,)."""
        if not self.stretch:
            return place
        u = place * math.exp(2 * self.stretch)
        return np.r_[1 - u @ u / 4, u] @ self.frame / (1 + u @ u / 4)

    def layers(self, tolerance: float) -> "Layers":
        """As many as the Gaussian needs for this error. Each level checks its own function."""
        count, error = 1, self.stretch
        while error > tolerance / 2:
            count += 1
            error = (1.3 * self.stretch / (count - 1)) ** count * math.factorial(count - 1)
        return Layers(count, self.stretch)


class Layers(NamedTuple):
    """`size` even steps of s from 0 to 1, for the given B."""

    size: int
    stretch: float

    @property
    def largest_factor(self) -> float:
        """The most that r exceeds ρ by."""
        return math.exp(2 * self.stretch)

    def functions(self, function: Radial) -> list[Radial]:
        """What acts between the layers p and q, as a function of ρ, for each p + q."""
        factors = np.exp(self.stretch * np.linspace(0, 2, 2 * self.size - 1))
        return [partial(lambda factor, rho: function(factor * rho), factor) for factor in factors]

    def weights(self, heights: ndarray) -> ndarray:
        """Lagrange's weights (size, n) on the layers."""
        weights, steps = np.ones((self.size, len(heights))), (self.size - 1) * heights
        for p, q in np.argwhere(~np.eye(self.size, dtype=bool)):
            weights[p] *= (steps - q) / (p - q)
        return weights

    def error(self, function: Radial, rho: ndarray) -> float:
        """The most that interpolation misses the function by, at these distances in the plane."""
        heights, indices = np.linspace(0, 1, 3 * self.size - 1), np.arange(self.size)
        on_layers = np.stack([each(rho) for each in self.functions(function)], axis=1)
        weights = self.weights(heights)
        found = weights.T @ on_layers[:, np.add.outer(indices, indices)] @ weights
        r = rho[:, None, None] * np.exp(self.stretch * np.add.outer(heights, heights))
        return float(np.abs(found - function(r)).max())
