"""A formula's values from squared distances, in loops that numba vectorises.

`work` is (4, pairs). A radial formula finds r² in work[1]. The others find the squared distances
between the directions, ‖u − v‖² and ‖u + v‖², in work[1] and work[2], and the product of the two
points' first features in work[3]. The values go to work[0].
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
    """A closed radial formula has a row of the table for each term: family, order, a, w, wp₁, …"""
    table = formula.table
    if formula.family < RADIAL_TABLE:
        terms = formula.terms or ((1.0, formula),)
        table = np.zeros((len(terms), 6 + max(term.order for _, term in terms)))
        for row, (weight, term) in zip(table, terms, strict=True):
            # Powers of 2 are quicker than those of e, so z is taken in units of ln 2.
            rate, *polynomial = term.constants
            row[:3] = term.family, term.order, rate / math.log(2)
            powers = math.log(2) ** np.arange(term.order + 1)
            row[3 : 4 + term.order] = weight * powers * [1, *polynomial]
    constants = np.array(formula.constants, dtype=float)
    with np.errstate(over="ignore"):
        constants = constants.astype(np.float32 if is_single else np.float64)
    return formula.family, formula.order, constants, np.ascontiguousarray(table)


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
def _closed_term(term: ndarray, work: ndarray, is_added: bool) -> None:
    """One row of a closed formula's table. It leaves r² as it is, for the next term."""
    use_widest_vectors()
    real, values, squares, distances, higher = work.dtype.type, work[0], work[1], work[2], work[3]
    order, rate, weight, linear = int(term[1]), real(term[2]), real(term[3]), real(term[4])
    zero, leading = real(0), real(term[3 + max(order, 2)])
    if term[0] == GAUSSIAN:
        for j in range(len(values)):
            value = weight * exp2_of_minus(rate * squares[j])
            values[j] = values[j] + value if is_added else value
    elif order == 0:
        for j in range(len(values)):
            value = weight * exp2_of_minus(rate * np.sqrt(squares[j]))
            values[j] = values[j] + value if is_added else value
    else:
        # Horner's rule takes a pass for each power beyond the second.
        for j in range(len(values) if order > 2 else 0):
            distances[j], higher[j] = rate * np.sqrt(squares[j]), leading
        for power in range(order - 1, 1, -1):
            coefficient = real(term[3 + power])
            for j in range(len(values)):
                higher[j] = higher[j] * distances[j] + coefficient
        for j in range(len(values)):
            z, top = rate * np.sqrt(squares[j]), higher[j]
            factor = ((top if order > 2 else leading) * z + linear) * z + weight
            falling = exp2_of_minus(z)
            value = (zero if falling == zero else factor) * falling  # The factor may overflow.
            values[j] = values[j] + value if is_added else value


@compiled(**INLINED)
def _relu(is_ntk: bool, layers: int, bias: float, work: ndarray) -> None:
    """The recursion of `kernels.neural`, on 1 − cos θ and 1 + cos θ, which keep their digits."""
    use_widest_vectors()
    real, values, below, above, norms = work.dtype.type, work[0], work[1], work[2], work[3]
    zero, half, one, over_pi = real(0), real(0.5), real(1), real(1 / math.pi)
    for j in range(len(values)):
        below[j], above[j] = half * below[j], half * above[j]
        values[j] = norms[j] * (one - below[j]) + bias
    for _ in range(layers):
        for j in range(len(values)):
            scale, sine, cosine = norms[j], np.sqrt(below[j] * above[j]), one - below[j]
            theta = angle(sine, cosine)
            gap = max(below[j] - (sine - theta * cosine) * over_pi, zero)
            both_active = one - theta * over_pi if is_ntk & (scale > 0) else zero
            values[j] = values[j] * both_active + scale * (one - gap) + bias
            below[j], above[j] = gap, real(2) - gap


@compiled(fastmath={"contract"}, _nrt=False)
def apply_formula(numbers: Numbers, work: ndarray, is_added: bool) -> None:
    """Put the values into work[0]. Those of a closed radial formula can be added to it instead."""
    use_widest_vectors()
    family, order, constants, table = numbers
    values, squares, rate = work[0], work[1], constants[0]
    if family < RADIAL_TABLE:
        for t in range(len(table)):
            if is_added or t > 0:  # A constant argument keeps this branch out of the loops.
                _closed_term(table[t], work, True)
            else:
                _closed_term(table[t], work, False)
    elif family == RADIAL_TABLE:
        for j in range(len(values)):
            values[j] = look_up(table, 0, len(table), order, np.float64(rate * squares[j]))
    elif family == ZONAL_TABLE:
        pieces = len(table) // 2
        for j in range(len(values)):
            first, s = pieces * (work[2, j] < squares[j]), 0.5 * min(squares[j], work[2, j])
            values[j] = work[3, j] * look_up(table, first, pieces, order, s)
    else:
        _relu(family == NTK, order, rate, work)
