"""Pairs of points in ball arithmetic, from which `Kernel.enclose` computes a kernel's values.

A ball is a midpoint with a radius, and contains the exact result of whatever produced it. Arrays
here hold python-flint's `arb` balls, on which NumPy's operators, `exp`, `sin` and `cos` work.
python-flint is optional, so this module is imported only where it is used.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from flint import arb, arb_mat, ctx
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.data import Encoder, Standardize
from spikecli.data.encoders import LatLon
from spikecli.data.synthetic.domains import BallToCap
from spikecli.data.units import Identity, Pixels
from spikecli.kernels.views import Cycles, Warp

# This many bits hold r² of most float64 points exactly.
_LEAST_GEOMETRY_BITS = 384
# python-flint keeps one precision for all threads.
_PRECISION = threading.RLock()


@contextmanager
def working_bits(bits: int) -> Iterator[None]:
    """Within this context, midpoints are rounded to this many bits."""
    with _PRECISION, ctx.workprec(bits):
        yield


def each(function: Callable[..., arb], *arrays: np.ndarray) -> np.ndarray:
    """A function of balls, entry by entry."""
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def as_balls(values: Tensor) -> np.ndarray:
    """Float64 values as balls of radius 0."""
    return each(arb, values.numpy(force=True))


def as_matrix(balls: np.ndarray) -> arb_mat:
    rows, columns = balls.shape
    return arb_mat(rows, columns, balls.ravel().tolist())


def as_array(matrix: arb_mat) -> np.ndarray:
    shape = matrix.nrows(), matrix.ncols()
    return np.fromiter(matrix.entries(), object, shape[0] * shape[1]).reshape(shape)


def root(square: arb) -> arb:
    """The root of a number that is known to be 0 or more, although its ball may reach below."""
    return square.nonnegative_part().sqrt()


@dataclass(frozen=True, eq=False)
class Pairs:
    """All pairs of m points x and n points z. Each property is an array (m, n) of balls.

    Args:
        x: balls of shape (m, D).
        z: balls of shape (n, D).
        is_same: (m, n), true where the two are known to be one point.
    """

    x: np.ndarray
    z: np.ndarray
    is_same: np.ndarray

    @classmethod
    def of(cls, x: Tensor, z: Tensor) -> Self:
        """The pairs of float64 points (m, D) and (n, D), which are taken as exact."""
        is_same = np.stack([(z == point).all(dim=1).numpy(force=True) for point in x])
        return cls(as_balls(x), as_balls(z), is_same)

    def transformed(self, transform: Encoder) -> "Pairs":
        with _geometry_bits():
            return Pairs(_encode(transform, self.x), _encode(transform, self.z), self.is_same)

    @cached_property
    def dots(self) -> np.ndarray:
        with _geometry_bits():
            return as_array(as_matrix(self.x) * as_matrix(self.z.T))

    @cached_property
    def squared_distances(self) -> np.ndarray:
        with _geometry_bits():
            left = np.column_stack([self.x, _squares(self.x), np.ones(len(self.x))])
            right = np.column_stack([-2 * self.z, np.ones(len(self.z)), _squares(self.z)])
            squares = as_array(as_matrix(left) * as_matrix(right.T))
        squares[self.is_same] = arb(0)
        return squares

    @cached_property
    def distances(self) -> np.ndarray:
        return each(root, self.squared_distances)

    @cached_property
    def norms(self) -> tuple[np.ndarray, np.ndarray]:
        """‖x‖ (m, 1) and ‖z‖ (1, n)."""
        return each(root, _squares(self.x))[:, None], each(root, _squares(self.z))[None]

    @cached_property
    def scales(self) -> np.ndarray:
        """‖x‖‖z‖."""
        return np.multiply(*self.norms)

    @cached_property
    def angles(self) -> np.ndarray:
        """The angle between x and z. At the origin it is π, so that no ReLU unit is active."""
        with _geometry_bits():
            crosses = np.multiply.outer(_squares(self.x), _squares(self.z)) - self.dots * self.dots
        pi = arb.pi()

        def angle(dot: arb, cross: arb) -> arb:
            is_origin = dot.is_zero() and cross.is_zero()
            return pi if is_origin else pi / 2 - arb.atan2(dot, root(cross))

        return each(angle, self.dots, crosses)

    @property
    def coincide(self) -> np.ndarray:
        """1 where x = z and 0 elsewhere, or a ball around both where these bits cannot tell."""
        one, zero = arb(1), arb(0)
        return each(
            lambda square: zero if square > 0 else one if square.is_zero() else zero.union(one),
            self.squared_distances,
        )


def both_active(angles: np.ndarray) -> np.ndarray:
    """κ₀(cos θ) = 1 − θ/π."""
    return 1 - np.divide(angles, arb.pi())


def next_angles(angles: np.ndarray) -> np.ndarray:
    """arccos κ₁(cos θ), the angle after one more ReLU layer."""
    pi = arb.pi()

    def after(angle: arb) -> arb:
        if not angle > 0:  # The result lies in [0, θ], and a root would lose half the bits here.
            return angle.union(arb(0))
        # The slope is at most 1. Through the formula, the radius would grow by 1/θ in each layer.
        middle, error = angle.mid(), arb(0, angle.rad())
        sine, cosine = middle.sin_cos()
        return 2 * root((1 - (sine + (pi - middle) * cosine) / pi) / 2).asin() + error

    return each(after, angles)


@contextmanager
def _geometry_bits() -> Iterator[None]:
    """Twice the working bits, since a root of a square that cancels keeps only half."""
    with working_bits(max(2 * ctx.prec, _LEAST_GEOMETRY_BITS)):
        yield


def _squares(points: np.ndarray) -> np.ndarray:
    return (points * points).sum(axis=1)


def _encode(encoder: Encoder, x: np.ndarray) -> np.ndarray:
    if type(encoder) is Identity:
        return x
    if type(encoder) is Pixels:
        return x / encoder.scale
    if type(encoder) is Standardize:
        return (x - np.array(encoder.mean, object)) / np.array(encoder.scale, object)
    if type(encoder) is Cycles:
        turns = 2 * x[:, list(encoder.coordinates)] / np.array(encoder.periods, object)
        waves = np.stack([each(wave, turns) for wave in (arb.cos_pi, arb.sin_pi)], axis=2)
        return np.column_stack([x, waves.reshape(len(x), -1)])
    if type(encoder) is Warp:
        knots, values, mixing = map(as_balls, (encoder.knots, encoder.values, encoder.mixing))
        seen, u = x[:, encoder.coordinates.tolist()], values[:, 0]
        for low, high, rise in zip(knots.T, knots.T[1:], np.diff(values).T, strict=False):
            width = np.where(high > low, high - low, arb(1))
            u = u + rise * each(lambda share: share.max(0).min(1), (seen - low) / width)
        return u + u @ mixing @ mixing.T if mixing.size else u
    if type(encoder) is BallToCap:
        z = x * ((1 + arb(encoder.v)) / (1 - arb(encoder.v))).sqrt()
        squares = _squares(z)[:, None]
        return np.column_stack([2 * z, squares - 1]) / (squares + 1)
    if type(encoder) is LatLon:
        sines, cosines = (each(wave, x[:, :2].T / 180) for wave in (arb.sin_pi, arb.cos_pi))
        place = [cosines[0] * cosines[1], cosines[0] * sines[1], sines[0]]
        return np.column_stack([*place, _encode(encoder.rest, x[:, 2:])])
    raise InputError(
        f"solver=precise cannot take the transform {type(encoder).__name__}, which is known in "
        "float64 only. Apply it to the inputs beforehand."
    )
