"""Elementary functions for numba, in plain arithmetic so that the loops around them vectorise.

A call to the C library's exp or atan2 would keep a loop scalar, and ten times slower. Each
function here works in the precision of its argument, float32 or float64, to a few roundings.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from spikecli.kernels.formulas import arctangent_series

# Fused multiply-adds alone: reordering would undo the rounding tricks below.
_INLINED: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}


def decay(t: Any) -> Any:
    """exp(−t) for t ≥ 0. It is 0 a little before it would turn subnormal, which is slow."""
    return math.exp(-t)


def angle(sine: Any, cosine: Any) -> Any:
    """θ in [0, π], from sin θ and cos θ."""
    return math.atan2(sine, cosine)


@overload(decay, jit_options=_INLINED)
def _decay(t: Any) -> Any:
    is_double = t.bitwidth == 64
    real = np.float64 if is_double else np.float32
    degree, limit = (13, real(650)) if is_double else (7, real(60))
    series = tuple(real(1 / math.factorial(k)) for k in reversed(range(degree + 1)))
    # Adding this rounds to a whole number k, and leaves the exponent field of 2^k in the low bits.
    rounder = real(1.5 * 2 ** np.finfo(real).nmant + np.finfo(real).maxexp - 1)
    # ln 2 in two parts, of which the first has exact multiples.
    ln2_high, ln2_low = real(0.693359375), real(-2.1219444005469058e-4)
    log2_e, zero = real(1 / math.log(2)), real(0)

    def implementation(t: Any) -> Any:
        rounded = rounder - t * log2_e
        k = rounded - rounder
        rest = (-t - k * ln2_high) - k * ln2_low
        return zero if t > limit else _polynomial(series, rest) * _low_bits_as_exponent(rounded)

    return implementation


@overload(angle, jit_options=_INLINED)
def _angle(sine: Any, cosine: Any) -> Any:
    real = np.float64 if sine.bitwidth == 64 else np.float32
    series = tuple(real(2 * coefficient) for coefficient in arctangent_series(sine.bitwidth))
    one, right, straight = real(1), real(math.pi / 2), real(math.pi)

    def implementation(sine: Any, cosine: Any) -> Any:
        # Fold θ into [0, π/4], and halve it.
        is_steep = sine > abs(cosine)
        low, high = (abs(cosine), sine) if is_steep else (sine, abs(cosine))
        tangent = low / (one + high)
        folded = tangent * _polynomial(series, tangent * tangent)
        acute = right - folded if is_steep else folded
        return straight - acute if cosine < 0 else acute

    return implementation


@intrinsic
def _polynomial(_: Any, series: Any, number: Any) -> Any:
    """Horner's rule in the square, written out, on an even count of coefficients, highest first."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

        terms, x = cgutils.unpack_tuple(builder, arguments[0]), arguments[1]
        pairs = [multiply_add(a, x, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
        square = builder.fmul(x, x)
        return reduce(lambda value, pair: multiply_add(value, square, pair), pairs)

    return number(series, number), generate


@intrinsic
def _low_bits_as_exponent(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = ir.IntType(number.bitwidth)
        shift = integer(52 if number.bitwidth == 64 else 23)
        bits = builder.shl(builder.bitcast(arguments[0], integer), shift)
        return builder.bitcast(bits, arguments[0].type)

    return number(number), generate


@intrinsic
def use_widest_vectors(_: Any) -> Any:
    """Let the calling function use AVX-512, where LLVM by default stops at 256 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own `add` knows only the attributes that have no value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate
