"""M_ν(z) = 2^(1−ν)/Γ(ν) · z^ν K_ν(z) in ball arithmetic, for any ν > 0.

Arb's own K_ν turns to numerical integration at middling z, and then takes milliseconds to seconds
for one value. The series here have their coefficients made once. Each last coefficient is a ball
around 0 that covers the whole remainder.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from flint import arb, arb_poly, ctx

from spikecli.kernels.balls import each, root, working_bits

# For ν next to a whole number, the two power series cancel in up to 53 bits.
_GUARD_BITS = 64


def matern(nu: float, bandwidth: float, squared_distances: np.ndarray) -> np.ndarray:
    """The Matérn kernel's values, from an array of balls r²."""
    bits, factor = ctx.prec, arb(nu) / 2 / bandwidth / bandwidth
    quarter_squares = squared_distances * factor
    if nu % 1 == 0.5:
        polynomial = _half_integer_polynomial(int(nu))
        z = 2 * each(root, quarter_squares)
        return each(polynomial, z) * np.exp(-z)

    def value(t: arb) -> arb:
        if not t > 0:
            return arb(1) if t.is_zero() else value(t.upper()).union(arb(1))
        z = 2 * math.sqrt(min(float(t.upper()), 1e300))
        octave = max(math.frexp(z * (1 + 1e-9))[1], -8)  # So z < 2^octave.
        is_far = 2.0**octave > bits
        return (_far if is_far else _near)(nu, octave, bits)(t)

    return each(value, quarter_squares)


def _half_integer_polynomial(degree: int) -> arb_poly:
    """e^z·M_ν(z) for ν = degree + ½."""
    terms = [arb(1)]
    for k in range(degree):
        terms.append(terms[-1] * (2 * (degree - k)) / ((2 * degree - k) * (k + 1)))
    return arb_poly(terms)


@lru_cache(maxsize=256)
def _near(nu: float, octave: int, bits: int) -> Callable[[arb], arb]:
    """M_ν from t = z²/4 for z < 2^octave, as P(t) + t^ν·Q(t), or P(t) + log t·Q(t) for a whole ν.

    The terms grow to e^z before they cancel, which costs that many more bits.
    """
    wide, largest = bits + _GUARD_BITS + math.ceil(1.5 * 2**octave), arb(4) ** (octave - 1)
    is_whole, order = nu % 1 == 0, arb(nu)
    with working_bits(wide):
        if is_whole:
            plain, singular = _logarithmic_series(int(nu), largest, wide)
        else:
            weight = -(1 - order).gamma() / (1 + order).gamma()
            plain = _bounded(_hypergeometric(1 - order, largest, wide))
            singular = _bounded([weight * a for a in _hypergeometric(1 + order, largest, wide)])

    def value(t: arb) -> arb:
        # M_ν = E exp(−t/G) for G ~ Gamma(ν), so its slope in t is below 1/t.
        middle, error = t.mid(), arb(0, t.rad() / t.lower())
        ctx.prec = wide  # A context manager would take as long as the series.
        try:
            factor = middle.log() if is_whole else middle**order
            found = plain(middle) + factor * singular(middle)
        finally:
            ctx.prec = bits
        return found + error

    return value


def _hypergeometric(b: arb, largest: arb, bits: int) -> list[arb]:
    """1/(k!·(b)ₖ), until the terms at t ≤ largest are negligible and fall fourfold in each step."""
    terms, small = [arb(1)], arb(2) ** -bits
    while True:
        k = len(terms)
        terms.append(terms[-1] / (k * (b + (k - 1))))
        if (k + 1) * (b + k) > 4 * largest and abs(terms[-1]) * largest**k < small:
            return terms


def _bounded(terms: list[arb]) -> arb_poly:
    """The series whose remainder, from its last term on, is at most twice that term."""
    return arb_poly([*terms[:-1], arb(0, 2 * terms[-1].abs_upper())])


def _logarithmic_series(nu: int, largest: arb, bits: int) -> tuple[arb_poly, arb_poly]:
    """P and Q for a whole ν, from the power series of K_ν."""
    head = [arb(1)]
    for k in range(1, nu):
        head.append(head[-1] / (k * (k - nu)))
    weight = (-1) ** nu / (arb.fac_ui(nu - 1) * arb.fac_ui(nu))
    terms = [weight * a for a in _hypergeometric(arb(nu + 1), largest, bits)]
    # From k = 1 on, these sums of digammas less than double in a step.
    tail = [a * (arb(k + 1).digamma() + arb(nu + k + 1).digamma()) for k, a in enumerate(terms)]
    return _bounded(head + tail), _bounded([arb(0)] * nu + [-a for a in terms])


@lru_cache(maxsize=256)
def _far(nu: float, octave: int, bits: int) -> Callable[[arb], arb]:
    """M_ν from t = z²/4 for z near 2^octave, by K_ν(z) = √(π/2z)·e^(−z)·Σ aₖ/zᵏ.

    After ν − ½ terms or more, the remainder is smaller than the first term that is left out.
    """
    order, least = arb(nu), arb(2) ** (octave - 1)
    terms, small = [arb(1)], arb(2) ** -bits
    for k in range(1, math.ceil(nu) + 2 * bits):
        terms.append(terms[-1] * (4 * order * order - (2 * k - 1) ** 2) / (8 * k))
        if k > nu and abs(terms[-1]) < small * least**k:
            break
    series, power = _bounded(terms), order - 0.5
    weight = arb(2) ** -power * arb.pi().sqrt() / order.gamma()

    def value(t: arb) -> arb:
        z = 2 * t.sqrt()
        return weight * (power * z.log() - z).exp() * series(1 / z)

    return value
