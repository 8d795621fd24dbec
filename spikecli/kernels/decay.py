"""Laws for the eigenvalues on S^d, and the sums of their series over all degrees.

The series of Remark G.4's law converges like 1/log l, so no truncation would do. But both laws are
mixtures of geometric ones, μ_l = E exp(−l·t), whose series is Poisson's kernel:

    Σ N_l·e^(−lt)·P_l(cos θ) = (1 + e^(−t))/(1 − e^(−t))^d · (1 + r²/w²)^(−(d+1)/2)

with r = 2 sin(θ/2) and the width w = 2 sinh(t/2). For (1 + l/c)^(−p), c·t has the Gamma law of the
shape p. The logarithm mixes those in turn: (1 + ln k)^(−β) = E k^(−x), for x of the Gamma law of
the shape β. The trapezoidal rule takes both integrals to rounding, and its weights are positive.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebpts1
from scipy import special
from torch import Tensor

from spikecli.core.devices import CPU
from spikecli.core.memory import row_blocks

LARGEST_DIMENSION = 1000
#: The inverse of the least width. Two roundings of one direction must still count as equal.
LAST_DEGREE = 10**12

# The sum is kept as polynomials in ln r. Below the least r it equals its peak to rounding.
_PIECES_PER_UNIT, _TERMS, _LEAST_DISTANCE = 32, 8, 1e-22


class Decay(NamedTuple):
    """k^(−exponent), or k⁻¹·(1 + ln k)^(−exponent), at k = (1 + l/c)^d."""

    d: int
    law: Literal["log", "power"]
    exponent: float

    @property
    def scale(self) -> float:
        """c, with which k starts as C(l + d, d) does: half or more of the harmonics up to l."""
        return self.d / float(special.digamma(self.d + 1) + np.euler_gamma)

    def eigenvalues(self, degrees: np.ndarray) -> np.ndarray:
        log_index = self.d * np.log1p(degrees / self.scale)
        if self.law == "power":
            return np.exp(-self.exponent * log_index)
        return np.exp(-log_index) * (1 + log_index) ** -self.exponent

    def trace_beyond(self, degrees: np.ndarray) -> np.ndarray:
        """For degrees far above d, at which there are 2·l^d/d! harmonics."""
        log_index, excess = self.d * np.log1p(degrees / self.scale), self.exponent - 1
        harmonics = 2 * math.exp(self.d * math.log(self.scale) - math.lgamma(self.d + 1))
        left = np.exp(-excess * log_index) if self.law == "power" else (1 + log_index) ** -excess
        return harmonics * left / excess


class Summed(NamedTuple):
    """A law's kernel as polynomials in ln r, from r = 2 down: (terms, pieces), highest first.

    `tail_share` of its peak is the spike that stands for all degrees beyond `LAST_DEGREE`.
    """

    coefficients: Tensor
    tail_share: float

    def at(self, r: Tensor) -> Tensor:
        """The kernel at the distances r between unit vectors."""
        place = -_PIECES_PER_UNIT * (r.clamp(min=_LEAST_DISTANCE) / 2).log()
        pieces = place.detach().nan_to_num().long()
        place, values = place - pieces - 0.5, torch.zeros_like(r)
        for row in self.coefficients.to(r.device):
            values = torch.addcmul(row.take(pieces), values, place)
        return values


@lru_cache(maxsize=16)
def summed(decay: Decay) -> Summed:
    widths, heights, tail = _poisson_kernels(decay)
    tail_share = tail / (heights.sum() + tail)
    heights[0] += tail
    nodes = chebpts1(_TERMS) / 2
    count = 1 + int(_PIECES_PER_UNIT * math.log(2 / _LEAST_DISTANCE))
    r = 2 * np.exp(-(np.arange(count) + 0.5 + nodes[:, None]).ravel() / _PIECES_PER_UNIT)
    values = np.empty_like(r)
    for rows in row_blocks(len(r), len(widths), CPU):
        shapes = np.exp(-(decay.d + 1) / 2 * np.log1p((r[rows, None] / widths) ** 2))
        values[rows] = (shapes * heights).sum(axis=1)
    values = values.reshape(_TERMS, count)
    # Without its constant, a piece is so small that the solve's rounding does not count.
    coefficients = np.linalg.solve(np.vander(nodes), values - values[_TERMS // 2])
    coefficients[-1] += values[_TERMS // 2]
    return Summed(torch.from_numpy(coefficients), float(tail_share))


def _poisson_kernels(decay: Decay) -> tuple[np.ndarray, np.ndarray, float]:
    """Their ascending widths and their heights, and the height of all that are narrower."""
    d, scale = decay.d, decay.scale
    # ln(ct) has the deviation 1/√p, and Poisson's kernel is as steep as for p = d.
    step = 0.4 / math.sqrt(d * (2 + decay.exponent) + 8)
    log_excess, log_weights = _powers(decay, step)
    excess = np.exp(log_excess)
    log_weights = log_weights + math.log(step) - special.gammaln(d + excess)
    y = step * np.arange(math.log((2 * (d + excess.max()) + 80) * LAST_DEGREE / scale) / step)
    y += math.log(scale / LAST_DEGREE)
    mixed = [
        special.logsumexp(log_weights + excess * y[rows, None], axis=1)
        for rows in row_blocks(len(y), len(excess), CPU)
    ]
    t = np.exp(y) / scale
    # The factor (ct)^d of the Gamma law meets the peak's (1 − e^(−t))^(−d) before any rounding.
    peaks = np.log1p(np.exp(-t)) + d * np.log(scale / special.exprel(-t))
    heights = np.exp(np.concatenate(mixed) + peaks - scale * t)
    # For still smaller t the heights form a geometric series, at each power.
    series = excess * y[0] - log_excess - np.log(step * special.exprel(excess * step))
    tail = 2 * np.exp(log_weights + series + d * math.log(scale)).sum()
    return 2 * np.sinh(t.clip(max=100) / 2), heights, float(tail)


def _powers(decay: Decay, step: float) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of p − d and of the weights, for the powers (1 + l/c)^(−p) of a law."""
    d, exponent = decay.d, decay.exponent
    if decay.law == "power":
        return np.log([d * (exponent - 1)]), np.zeros(1)
    # The trace has the integrand x^(β − 2). With ln x = v − e^(−v) it ends quickly for any β > 1.
    step = min(step, 0.02)
    first = -math.log(40 / min(exponent - 1, 1))
    v = first + step * np.arange((math.log(2 * exponent + 50) - first) / step)
    log_x = v - np.exp(-v)
    log_density = exponent * log_x - np.exp(log_x) - math.lgamma(exponent)
    return log_x + math.log(d), log_density + np.log(step * (1 + np.exp(-v)))
