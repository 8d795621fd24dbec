"""A kernel's trace and a target's energy on S^d over all degrees, gathered in bands.

Quadrature resolves a few hundred degrees. Beyond them the sphere looks flat, and the trace above a
degree l is that above the frequency ω = √(l(l + d − 1)) in the kernel's Fourier transform. Such a
tail is used only where it meets the quadrature. Any other rest is kept as one number.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import scipy  # Its subpackages load on first use.
from scipy import special

from spikecli.analysis.harmonics import OperatorSpectrum, degree_holding, target_energies
from spikecli.data import Sobolev, Target
from spikecli.data.synthetic.sobolev import WAVES_PER_OCTAVE
from spikecli.kernels import (
    Gaussian,
    Kernel,
    Laplace,
    LinearKernel,
    Matern,
    Multiscale,
    Polynomial,
    Spectral,
)
from spikecli.kernels.multiscale import rate_density
from spikecli.kernels.spectral import gegenbauer, multiplicities

#: From degrees (k,) to the trace or the energy beyond each.
Tail = Callable[[np.ndarray], np.ndarray]

#: The bands hold this many harmonics. Later ones act as a ridge for any n up to a millionth of it.
HARMONICS = 1e36
_SINGLE_DEGREES, _INTEGRATED_DEGREES = 2048, 512
# A tail must meet the last resolved degrees to this share.
_JOIN = 0.03
# Eigenvalues near underflow are not known.
_UNDERFLOW, _EPSILON = 1e-250, 2.0**-52
# SciPy's Bessel functions underflow at higher orders.
_BESSEL_DIMENSION, _BESSEL_DEGREE = 64, 256


class Bands(NamedTuple):
    """The first `singles` bands are one degree each. Later ones come in pairs, even and odd.

    Attributes:
        low: where each band starts. The degree l reaches from l − ½ to l + ½.
        high: where it ends.
        counts: the harmonics in it.
    """

    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray
    singles: int

    def within(self, tail: Tail) -> np.ndarray:
        """What each band holds."""
        whole = (tail(self.low.clip(min=0)) - tail(self.high)).clip(min=0)
        return np.r_[whole[: self.singles], whole[self.singles :] / 2]

    @property
    def parities(self) -> np.ndarray:
        return np.r_[np.arange(self.singles), np.arange(len(self.low) - self.singles)] % 2


class BandMasses(NamedTuple):
    """A trace or an energy: its `masses` by band, and the `rest` that has no band.

    Attributes:
        bound: no eigenvalue of the rest is larger.
        rounding: the error of the masses' sum.
    """

    masses: np.ndarray
    rest: float
    bound: float = 0.0
    rounding: float = 0.0

    @classmethod
    def by_degree(cls, values: np.ndarray, count: int) -> "BandMasses":
        """From the values of the degrees 0, 1, …, over `count` bands that start with those."""
        return cls(np.pad(values, (0, count))[:count], float(values[count:].sum()))


@lru_cache(maxsize=16)
def bands_of(d: int) -> Bands:
    last = degree_holding(HARMONICS, d, most=_SINGLE_DEGREES)
    degrees, counts = np.arange(last + 1), multiplicities(d, last)
    # Across a band, the eigenvalues of a usual kernel change by a tenth.
    step, reach = 0.1 / (d + 4), (math.log(HARMONICS) + math.lgamma(d + 1)) / d
    steps = math.ceil((reach - math.log(last)) / step) if counts.sum() < HARMONICS else 0
    edges = (last + 0.5) * np.exp(step * np.arange(max(steps, 0) + 1))
    middles = (edges[1:] + edges[:-1]) / 2
    # N_l = (2l + d − 1)/(l + d − 1)·C(l + d − 1, l)
    each = (1 + middles / (middles + d - 1)) / (middles + d) / special.beta(middles + 1, d)
    return Bands(
        np.r_[degrees - 0.5, edges[:-1].repeat(2)],
        np.r_[degrees + 0.5, edges[1:].repeat(2)],
        np.r_[counts, (each * np.diff(edges) / 2).repeat(2)],
        last + 1,
    )


def kernel_masses(kernel: Kernel, d: int) -> BandMasses:
    """The trace of a kernel that depends on the angle alone."""
    terms = [(weight, _term_masses(part, d)) for weight, part, _ in kernel.terms()]
    masses, *numbers = (sum(weight * term[field] for weight, term in terms) for field in range(4))
    return BandMasses(np.asarray(masses), *map(float, numbers))


def target_masses(target: Target, d: int) -> BandMasses:
    """The squared norm of a target. Where it is measured, `rounding` bounds what lies beyond."""
    bands = bands_of(d)
    if type(target) is Sobolev and d <= _BESSEL_DIMENSION:
        tail = partial(_wave_tail, target, d)
        masses, degree = bands.within(tail), min(bands.singles - 1, _BESSEL_DEGREE)
        masses[: degree + 1] = _wave_energies(target, d, degree)
        return BandMasses(masses, float(tail(bands.high[-1:])[0]))
    energies = target_energies(target, d)
    energies[energies < 1e-13 * energies.sum()] = 0
    # Of a target of smoothness ½ or more, the last octave holds as much as all later ones.
    error_bound = float(energies[len(energies) // 2 :].sum())
    return BandMasses.by_degree(energies, len(bands.low))._replace(rounding=error_bound)


@lru_cache(maxsize=64)
def _term_masses(term: Kernel, d: int) -> BandMasses:
    bands = bands_of(d)
    if type(term) is Spectral and term.d == d and isinstance(term.eigenvalues, tuple):
        return _listed(term, bands)
    spectrum = OperatorSpectrum.of(term, d, min(bands.singles - 1, _INTEGRATED_DEGREES))
    values, rounding, tail = spectrum.values, spectrum.rounding, _known_tail(term, d)
    if type(term) in (LinearKernel, Polynomial):
        degree = term.arguments().get("degree", 1)
        if degree < len(values) and values[degree] > 100 * rounding[degree]:  # It ends there.
            return BandMasses.by_degree(
                (spectrum.multiplicities * values)[: degree + 1], len(bands.low)
            )
    if type(term) is Spectral and term.d == d:
        values = term.by_degree(bands.singles - 1)
        rounding = np.zeros_like(values)
    last = int(np.flatnonzero(values > 100 * rounding).max(initial=1))
    head, factors = (values * bands.counts[: len(values)])[: last + 1], np.ones(2)
    ends = np.array([last - 1, last])
    if tail is None and last > 4 and (order := term.sobolev_order(d) or _usual_order(spectrum)):
        # Only the power is known. Even and odd degrees get their own factors, as ReLU kernels need.
        tail = partial(_power_tail, d - 2 * order, d)
        factors[ends % 2] = head[ends] / bands.within(tail)[ends]
        ends = last // 2 + np.arange(2)
    if tail is not None:
        masses = factors[bands.parities] * bands.within(tail)
        if np.allclose(masses[ends], head[ends], rtol=_JOIN, atol=1e-15 * spectrum.trace):
            masses[: last + 1] = head
            rest = float(factors.mean() * tail(bands.high[-1:])[0])
            return BandMasses(masses, rest, rounding=_UNDERFLOW)
    # The spectrum is taken to go on falling. The last two degrees stand for both parities.
    bound = float((values + rounding)[min(last + 1, len(values) - 2) :].max())
    error_bound = bands.counts[: last + 1] @ rounding[: last + 1] + _EPSILON * spectrum.trace
    rest = max(spectrum.trace - float(head.sum()), 0.0)
    return BandMasses(
        np.pad(head, (0, len(bands.low) - len(head))), rest, bound, float(error_bound)
    )


def _usual_order(spectrum: OperatorSpectrum) -> float | None:
    """The half-integer that the fitted Sobolev order suggests. Any kink gives one."""
    order = round(2 * (spectrum.sobolev_order() or 0)) / 2
    return order if order > spectrum.d / 2 else None


def _listed(kernel: Spectral, bands: Bands) -> BandMasses:
    degree = len(kernel.eigenvalues) - 1
    traces, singles = kernel.traces(), bands.singles
    masses = np.zeros(len(bands.low))
    masses[: min(degree + 1, singles)] = traces[:singles]
    later = kernel.by_degree(degree)[singles:]
    return BandMasses(masses, float(traces[singles:].sum()), float(later.max(initial=0)))


def _known_tail(term: Kernel, d: int) -> Tail | None:
    """A subclass may have changed the formula, so only the exact classes have one."""
    if type(term) is Spectral:
        return term.decay.trace_beyond if term.decay and term.d == d else None
    if type(term) is Laplace or type(term) is Matern:
        above = partial(_matern_above, term.arguments().get("nu", 0.5), d)
    elif type(term) is Gaussian:
        above = partial(_gaussian_above, d)
    elif type(term) is Multiscale:
        above = partial(_multiscale_above, d)
    else:
        return None
    shift = math.log(term.bandwidth) / (2 if type(term) is Gaussian else 1)
    return lambda degrees: above(_log_frequencies(degrees, d) + shift)


def _log_frequencies(degrees: np.ndarray, d: int) -> np.ndarray:
    """Only the lowest band has the edge 0, and quadrature gives its mass."""
    return np.log(degrees.clip(min=0.25) * (degrees.clip(min=0.25) + d - 1)) / 2


def _power_tail(power: float, d: int, degrees: np.ndarray) -> np.ndarray:
    return np.exp(power * _log_frequencies(degrees, d))


def _matern_above(nu: float, d: int, logs: np.ndarray) -> np.ndarray:
    """At bandwidth 1, ω²/(2ν + ω²) has the Beta law of (d/2, ν). Each side keeps its digits."""
    odds = 2 * logs - math.log(2 * nu)
    below = special.betainc(d / 2, nu, special.expit(odds))
    return np.where(odds < 0, 1 - below, special.betainc(nu, d / 2, special.expit(-odds)))


def _gaussian_above(d: int, logs: np.ndarray) -> np.ndarray:
    return special.gammaincc(d / 2, np.exp(2 * logs.clip(max=100)) / 4)


def _multiscale_above(d: int, logs: np.ndarray) -> np.ndarray:
    """The mean of the Laplace kernel's over the rates, from a grid of frequencies."""
    step, margin = 0.125, 320
    first, last = math.floor(logs.min() / step) - 2, math.ceil(logs.max() / step) + 2
    rates = step * np.arange(-margin, max(last, 0) + margin)
    weights = step * rate_density(rates)
    gaps = step * np.arange(first + margin - len(rates) + 1, last + margin + 1)
    below = np.convolve(1 - _matern_above(0.5, d, gaps), weights, "valid")
    return 1 - scipy.interpolate.CubicSpline(step * np.arange(first, last + 1), below)(logs)


def _wave_energies(target: Sobolev, d: int, degree: int) -> np.ndarray:
    """v_0² … v_degree², from exp(iω·u·x) = Σ i^l·N_l·Γ(ν + 1)·(2/ω)^ν·J_(l+ν)(ω)·P_l(u·x)."""
    waves, nu = target.waves(d + 1), (d - 1) / 2
    degrees = np.arange(degree + 1)[:, None]
    sizes = waves.amplitudes * math.gamma(nu + 1) * (2 / waves.frequencies) ** nu
    parts = sizes * special.jv(degrees + nu, waves.frequencies)
    parts *= np.cos(waves.phases + degrees * math.pi / 2)
    polynomials = gegenbauer(1 - waves.directions @ waves.directions.T, d, degree)
    forms = [part @ each @ part for part, each in zip(parts, polynomials, strict=True)]
    return multiplicities(d, degree) * np.array(forms).clip(min=0)


def _wave_tail(target: Sobolev, d: int, degrees: np.ndarray) -> np.ndarray:
    """The mean over the phases, of a sum without end. On the sphere a wave slows by sin θ."""
    power = 2 * target.smoothness
    spacing = power * math.log(2) / WAVES_PER_OCTAVE
    slowing = special.beta((d + power) / 2, 0.5) / special.beta(d / 2, 0.5)
    return special.exprel(-spacing) * slowing * _power_tail(-power, d, degrees)
