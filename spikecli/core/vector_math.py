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
from numpy.polynomial import Chebyshev, Polynomial

from spikecli.core.series import arctangent_series

# Fused multiply-adds alone: reordering would undo the rounding tricks below.
_INLINED: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}


def exp2_of_minus(t: Any) -> Any:
    """2^(−t) for t ≥ 0. It is 0 a little before it would turn subnormal, which is slow."""
    return 2.0**-t


def angle(sine: Any, cosine: Any) -> Any:
    """θ in [0, π], from sin θ and cos θ."""
    return math.atan2(sine, cosine)


@overload(exp2_of_minus, jit_options=_INLINED)
def _exp2_of_minus(t: Any) -> Any:
    is_double = t.bitwidth == 64
    real = np.float64 if is_double else np.float32
    degree, limit = (11, real(940)) if is_double else (5, real(86))
    series = tuple(map(real, _exp2_series(degree)))
    # Less t, this rounds to a whole −k, and leaves the exponent field of 2^(−k) in the low bits.
    rounder = real(1.5 * 2 ** np.finfo(real).nmant + np.finfo(real).maxexp - 1)
    zero, one = real(0), real(1)

    def implementation(t: Any) -> Any:
        rounded = rounder - t
        rest = t + (rounded - rounder)
        value = (one + rest * polynomial(series, rest)) * _low_bits_as_exponent(rounded)
        return zero if t > limit else value

    return implementation


def _exp2_series(degree: int) -> np.ndarray:
    """p in 2^(−u) = 1 + u·p(u) on [−½, ½], highest first: Taylor's, with its tail economised."""
    taylor = np.array([(-math.log(2)) ** k / math.factorial(k) for k in range(1, 21)])
    tail = Polynomial(np.where(np.arange(20) > degree, taylor, 0))
    short = tail.convert(domain=[-0.5, 0.5], kind=Chebyshev).cutdeg(degree).convert(kind=Polynomial)
    return (taylor[: degree + 1] + short.coef)[::-1]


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
        folded = tangent * polynomial(series, tangent * tangent)
        acute = right - folded if is_steep else folded
        return straight - acute if cosine < 0 else acute

    return implementation


@intrinsic
def polynomial(_: Any, series: Any, number: Any) -> Any:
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
def bits_of(_: Any, number: Any) -> Any:
    """The bits of a float64, as an int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.int64(types.float64), generate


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
