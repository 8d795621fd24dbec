"""Kernels and targets on the uniform sphere S^d, degree by degree in spherical harmonics.

A kernel κ(θ) of the angle alone has one eigenvalue for each degree l, of multiplicity N_l:

    μ_l = E[κ(θ) P_l(cos θ)]        κ(0) = Σ N_l μ_l

P_l is Gegenbauer's polynomial with P_l(1) = 1, and θ has the density sin^(d−1) θ, normalised.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import scipy  # Its subpackages load on first use.
import torch
from scipy import special
from torch import Tensor

from spikecli.core.devices import CPU
from spikecli.core.errors import InputError
from spikecli.core.memory import row_blocks
from spikecli.core.seeds import Draw
from spikecli.data import Linear, LinearMix, Sphere, Zero
from spikecli.geometry.distances import norms_and_angles
from spikecli.kernels import Kernel
from spikecli.kernels.spectral import gegenbauer, multiplicities

# A panel of 32 Gauss nodes integrates this many degrees' worth of oscillation to rounding.
_NODES_PER_PANEL, _DEGREES_PER_PANEL = 32, 10
# Towards θ = 0 the panels shrink fourfold this many times, past the thinnest spike.
_SHRINKING_PANELS = 26
# A power law's slopes over two successive octaves agree to this share.
_SLOPE_DRIFT = 0.1
_LEAST_DEGREES = 16
_TARGET_DEGREE, _GREAT_CIRCLES = 128, 4096
# A frame costs d³ operations, and a dimension that follows n soon has many more.
_MOST_MEASURED_DIMENSION = 4096


@dataclass(frozen=True, eq=False)
class OperatorSpectrum:
    """μ_l and N_l for l = 0 … L, and the trace κ(0) of the whole operator.

    `rounding` is the quadrature's error at each degree. A μ_l below it is given as 0.
    """

    d: int
    values: np.ndarray
    multiplicities: np.ndarray
    rounding: np.ndarray
    trace: float

    @classmethod
    def of(cls, kernel: Kernel, d: int, degree: int) -> Self:
        """The spectrum up to `degree` of a kernel that `is_zonal`."""
        counts = multiplicities(d, degree)
        values, size = np.zeros(degree + 1), 0.0
        for weight, part, _ in kernel.terms():
            of_part, root_mean_square = _integrate(part, d, degree)
            values, size = values + weight * of_part, size + weight * root_mean_square
        # E P_l² = 1/N_l, and the rounding errors of l steps add up at random.
        rounding = 16 * np.finfo(float).eps * size * np.sqrt(np.arange(1, degree + 2) / counts)
        trace = float(_profile(kernel, d, np.zeros(1))[0])
        return cls(d, np.where(values > rounding, values, 0.0), counts, rounding, trace)

    @property
    def tail(self) -> float:
        """The part of the trace beyond the last degree, where a thin spike has nearly all of it."""
        return max(self.trace - float(self.multiplicities @ self.values), 0.0)

    def largest(self, count: int) -> np.ndarray:
        """The `count` largest eigenvalues, each as often as its multiplicity."""
        order = np.argsort(-self.values, kind="stable")
        places = np.searchsorted(self.multiplicities[order].cumsum(), np.arange(count), "right")
        return self.values[order][places]

    def sobolev_order(self) -> float | None:
        """The s of μ_l ≍ l^(−2s) (Lemma B.1), over the last octave of degrees known to 1%.

        None if a low degree is missing, or if the octave before falls at another rate.
        """
        unknown = np.flatnonzero(self.values <= 100 * self.rounding)
        last = int(unknown.min(initial=len(self.values))) - 1
        if last < _LEAST_DEGREES:
            return None
        before, final = self._slope(last // 4, last // 2), self._slope(last // 2, last)
        return -final / 2 if abs(final - before) < _SLOPE_DRIFT * -final else None

    def _slope(self, first: int, last: int) -> float:
        """Even and odd degrees each get their own constant, which the ReLU kernels need."""
        degrees = np.arange(first, last + 1)
        # The Laplacian's eigenvalue is nearly (l + (d − 1)/2)², so this has no error of order d/l.
        design = np.column_stack([np.log(degrees + (self.d - 1) / 2), degrees % 2, 1 - degrees % 2])
        return float(np.linalg.lstsq(design, np.log(self.values[degrees]), rcond=None)[0][0])


def degree_holding(modes: float, d: int, most: float = math.inf) -> int:
    """The least degree up to which there are this many harmonics, or else `most`."""
    degree, held = 0, 1
    while held < modes and degree < most:
        degree += 1
        held = math.comb(degree + d, d) + math.comb(degree + d - 1, d)
    return degree


def is_zonal(kernel: Kernel, d: int) -> bool:
    """Whether, on a sample of S^d, the kernel depends on the angle alone."""
    x, z = Sphere(d).sample(16, Draw().rng("zonal")).split(8)
    values = kernel(x, z).numpy().ravel()
    by_angle = _profile(kernel, d, norms_and_angles(x, z)[1].numpy().ravel())
    return np.allclose(values, by_angle, rtol=1e-6, atol=1e-9 * np.abs(values).max())


def target_energies(target: Callable[[Tensor], Tensor], d: int) -> np.ndarray:
    """v_l², the squared norm of the target's part of degree l, for l = 0 … 128.

    E[f(x) f(z)] at the angle θ is Σ v_l² P_l(cos θ). It is measured along random great circles,
    and the v_l² ≥ 0 are fitted to it. Each orthonormal frame gives d + 1 circles, which makes
    this exact on the circle and for linear targets, and good to a few percent otherwise.
    """
    if type(target) in (Linear, LinearMix, Zero):  # These are β·x, and need no measuring.
        square = 0 if type(target) is Zero else getattr(target, "norm", 1) ** 2
        return np.eye(_TARGET_DEGREE + 1)[1] * square / (d + 1)
    if d > _MOST_MEASURED_DIMENSION:
        raise InputError(
            f"A prediction measures this target's harmonics up to d={_MOST_MEASURED_DIMENSION:,}, "
            f"and d is {d:,}. Those of target=linear, linear_mix and zero are known for any d."
        )
    rng, count = Draw().rng("great circles"), math.ceil(_GREAT_CIRCLES / (d + 1))
    angles = torch.arange(2 * _TARGET_DEGREE, dtype=torch.float64) * math.pi / _TARGET_DEGREE
    power = np.zeros(_TARGET_DEGREE + 1)
    for rows in row_blocks(count, len(angles) * (d + 1) ** 2, CPU):
        normal = rng.standard_normal((rows.stop - rows.start, d + 1, d + 1))
        frames = torch.linalg.qr(torch.from_numpy(normal)).Q.mT[:, :, None]
        first, second = frames.flatten(0, 1), frames.roll(1, dims=1).flatten(0, 1)
        # In high dimension the circles of a single frame would fill gigabytes.
        for circles in row_blocks(len(first), len(angles) * (d + 1), CPU):
            x = first[circles] * angles.cos()[:, None] + second[circles] * angles.sin()[:, None]
            values = target(x.reshape(-1, d + 1)).reshape(-1, len(angles))
            power += torch.fft.rfft(values).abs().square().sum(dim=0).numpy()
    correlation = np.fft.irfft(power)[: len(power)] / (count * (d + 1) * len(angles))
    basis = np.column_stack(list(_gegenbauer(angles[: len(power)].numpy(), d, _TARGET_DEGREE)))
    return scipy.optimize.nnls(basis, correlation, maxiter=100 * len(power))[0]


@lru_cache(maxsize=64)
def _integrate(kernel: Kernel, d: int, degree: int) -> tuple[np.ndarray, float]:
    """μ_0 … μ_degree, and √E κ²."""
    angles, weights = _quadrature(d, degree)
    profile = _profile(kernel, d, angles)
    if d == 1:
        values = _cosine_sums(angles, weights * profile, degree)
    else:
        weighted = weights * profile
        values = np.array([weighted @ polynomial for polynomial in _gegenbauer(angles, d, degree)])
    return values, math.sqrt(weights @ profile**2)


def _quadrature(d: int, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Angles in (0, π) and their probabilities."""
    edges = np.linspace(0, math.pi, 8 + (degree + d) // _DEGREES_PER_PANEL)
    shrinking = edges[1] * 4.0 ** -np.arange(_SHRINKING_PANELS, 0, -1)
    edges = np.concatenate([[0], shrinking, edges[1:]])
    nodes, weights = special.roots_legendre(_NODES_PER_PANEL)
    widths = np.diff(edges)[:, None]
    angles = (edges[:-1, None] + widths * (1 + nodes) / 2).ravel()
    weights = (widths * weights).ravel() * np.sin(angles) ** (d - 1)
    # In high dimension the density underflows, except near the equator.
    return angles[weights > 0], weights[weights > 0] / weights.sum()


def _profile(kernel: Kernel, d: int, angles: np.ndarray) -> np.ndarray:
    """κ(θ), from the first axis to points turned from it towards the second."""
    values, pole = np.empty(len(angles)), torch.eye(1, d + 1, dtype=torch.float64)
    for rows in row_blocks(len(angles), d + 1, CPU):
        x = np.zeros((rows.stop - rows.start, d + 1))
        x[:, 0], x[:, 1] = np.cos(angles[rows]), np.sin(angles[rows])
        values[rows] = kernel(torch.from_numpy(x), pole)[:, 0].numpy()
    return values


def _gegenbauer(angles: np.ndarray, d: int, degree: int) -> Iterator[np.ndarray]:
    return gegenbauer(2 * np.sin(angles / 2) ** 2, d, degree)


def _cosine_sums(angles: np.ndarray, weights: np.ndarray, degree: int) -> np.ndarray:
    """Σ w·cos(lθ) for l = 0 … degree.

    The circle needs thousands of degrees. With l = a·side + b they are two matrix products.
    """
    side = math.isqrt(degree) + 1
    sums = torch.zeros(side, side, dtype=torch.float64)
    for rows in row_blocks(len(angles), side, CPU):
        fine = torch.outer(torch.from_numpy(angles[rows]), torch.arange(side))
        coarse, weight = side * fine.T, torch.from_numpy(weights[rows])
        sums += (weight * coarse.cos()) @ fine.cos() - (weight * coarse.sin()) @ fine.sin()
    return sums.numpy().ravel()[: degree + 1]
