"""A formula's values from squared distances, for one row of a tile, in loops that numba vectorises.

`work` is (3, width). A radial formula finds r² in work[0]. The others find the squared distances
between the directions, ‖u − v‖² and ‖u + v‖², in work[1] and work[2]. The values go to work[0].
"""

import math

import numpy as np
from numpy import ndarray

from spikecli.core.jit import INLINED, compiled
from spikecli.core.vector_math import angle, bits_of, exp2_of_minus, use_widest_vectors
from spikecli.operators.fused.formulas import (
    GAUSSIAN,
    NTK,
    RADIAL_TABLE,
    ZONAL_TABLE,
    Formula,
)
from spikecli.operators.fused.tables import ONE, PLACE_BITS, SINGLE

#: A formula's family, order, constants and table.
Numbers = tuple[int, int, ndarray, ndarray]

_SINGLE_DEGREE = SINGLE[0]


def numbers_of(formula: Formula, is_single: bool) -> Numbers:
    constants = np.array(formula.constants, dtype=float)
    if formula.family < RADIAL_TABLE:
        # Powers of 2 are quicker than those of e, so z is taken in units of ln 2.
        constants *= math.log(2) ** np.r_[-1, 1 : len(constants)]
    with np.errstate(over="ignore"):
        constants = constants.astype(np.float32 if is_single else np.float64)
    return formula.family, formula.order, constants, np.ascontiguousarray(formula.table)


@compiled(**INLINED)
def look_up(table: ndarray, first: int, pieces: int, degree: int, s: float) -> float:
    """The value at s of the table that starts in row `first`."""
    bits = bits_of(s)
    row = np.uint64(first + min(max(ONE - (bits >> PLACE_BITS), 0), pieces - 1))
    t = (bits & (2**PLACE_BITS - 1)) * 0.5**PLACE_BITS - 0.5
    value = (table[row, 0] * t + table[row, 1]) * t + table[row, 2]
    if degree == _SINGLE_DEGREE:
        return value
    return ((value * t + table[row, 3]) * t + table[row, 4]) * t + table[row, 5]


@compiled(**INLINED)
def _matern(order: int, constants: ndarray, values: ndarray, polynomial: ndarray) -> None:
    """Turn squared distances into (1 + p₁z + …)·2^(−z), by Horner's rule."""
    use_widest_vectors()
    real, rate, leading = values.dtype.type, constants[0], constants[order]
    for j in range(len(values)):
        values[j], polynomial[j] = rate * np.sqrt(values[j]), leading
    for power in range(order - 1, 0, -1):
        coefficient = constants[power]
        for j in range(len(values)):
            polynomial[j] = polynomial[j] * values[j] + coefficient
    for j in range(len(values)):
        falling = exp2_of_minus(values[j])
        value = (polynomial[j] * values[j] + real(1)) * falling
        values[j] = real(0) if falling == 0 else value  # The polynomial may have overflowed.


@compiled(**INLINED)
def _relu(
    is_ntk: bool, layers: int, bias: float, norm: float, norms: ndarray, work: ndarray
) -> None:
    """The recursion of `kernels.neural`, on 1 − cos θ and 1 + cos θ, which keep their digits."""
    use_widest_vectors()
    real, values, below, above = work.dtype.type, work[0], work[1], work[2]
    zero, half, one, over_pi = real(0), real(0.5), real(1), real(1 / math.pi)
    for j in range(len(values)):
        below[j], above[j] = half * below[j], half * above[j]
        values[j] = norm * norms[j] * (one - below[j]) + bias
    for _ in range(layers):
        for j in range(len(values)):
            scale, sine, cosine = norm * norms[j], np.sqrt(below[j] * above[j]), one - below[j]
            theta = angle(sine, cosine)
            gap = max(below[j] - (sine - theta * cosine) * over_pi, zero)
            both_active = one - theta * over_pi if is_ntk & (scale > 0) else zero
            values[j] = values[j] * both_active + scale * (one - gap) + bias
            below[j], above[j] = gap, real(2) - gap


@compiled(**INLINED)
def apply_formula(numbers: Numbers, factor: float, factors: ndarray, work: ndarray) -> None:
    """`factor` is the row's first feature, and `factors` (width,) are those of the columns."""
    use_widest_vectors()
    family, order, constants, table = numbers
    values, rate = work[0], constants[0]
    if family == RADIAL_TABLE:
        for j in range(len(values)):
            values[j] = look_up(table, 0, len(table), order, np.float64(rate * values[j]))
    elif family == ZONAL_TABLE:
        pieces = len(table) // 2
        for j in range(len(values)):
            first, s = pieces * (work[2, j] < work[1, j]), 0.5 * min(work[1, j], work[2, j])
            values[j] = factor * factors[j] * look_up(table, first, pieces, order, s)
    elif family > RADIAL_TABLE:
        _relu(family == NTK, order, rate, factor, factors, work)
    elif family == GAUSSIAN:
        for j in range(len(values)):
            values[j] = exp2_of_minus(rate * values[j])
    elif order == 0:
        for j in range(len(values)):
            values[j] = exp2_of_minus(rate * np.sqrt(values[j]))
    else:
        _matern(order, constants, values, work[1])
