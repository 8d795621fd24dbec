"""The Triton programs behind `cuda`. They follow `formulas` and `profiles`.

Points come as features (F, count), so that neighbouring threads read neighbouring addresses.
Triton passes a Python float as float32, so every inexact number is loaded from an array instead.
"""

import triton
import triton.language as tl

from spikecli.operators.fused import formulas, tables

_EXPONENTIAL = tl.constexpr(formulas.EXPONENTIAL)
_GAUSSIAN = tl.constexpr(formulas.GAUSSIAN)
_NTK = tl.constexpr(formulas.NTK)
_RADIAL_TABLE = tl.constexpr(formulas.RADIAL_TABLE)
_ZONAL_TABLE = tl.constexpr(formulas.ZONAL_TABLE)
_ONE = tl.constexpr(tables.ONE)
_PLACE_BITS = tl.constexpr(tables.PLACE_BITS)
_PLACE_MASK = tl.constexpr(2**tables.PLACE_BITS - 1)
_PLACE_UNIT = tl.constexpr(0.5**tables.PLACE_BITS)


@triton.jit
def _squared_distances(
    x: tl.tensor, z: tl.tensor, m: tl.tensor, n: tl.tensor,
    sign: tl.constexpr, dimensions: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """‖xᵢ − sign·zⱼ‖², from pointers (rows, 1) and (1, columns) to the first coordinate."""
    difference = tl.load(x) - sign * tl.load(z)
    total = difference * difference
    for _ in tl.range(1, dimensions, loop_unroll_factor=min(dimensions, 8)):
        x += m
        z += n
        difference = tl.load(x) - sign * tl.load(z)
        total += difference * difference
    return total


@triton.jit
def _angle(sine: tl.tensor, cosine: tl.tensor, series: tl.tensor, terms: tl.constexpr) -> tl.tensor:
    """θ/π from sin θ and cos θ: fold θ into [0, π/4], halve it, and sum the arctangent's series."""
    tangent = tl.minimum(sine, tl.abs(cosine)) / (1 + tl.maximum(sine, tl.abs(cosine)))
    square = tangent * tangent
    value = tl.load(series) * square + tl.load(series + 1)
    for k in tl.static_range(2, terms):
        value = value * square + tl.load(series + k)
    acute = tl.where(sine > tl.abs(cosine), 0.5 - value * tangent, value * tangent)
    return tl.where(cosine < 0, 1 - acute, acute)


@triton.jit
def _look_up(table: tl.tensor, pieces: tl.tensor, degree: tl.constexpr, s: tl.tensor) -> tl.tensor:
    bits = s.to(tl.float64).to(tl.int64, bitcast=True)
    row = table + (degree + 1) * tl.minimum(tl.maximum(_ONE - (bits >> _PLACE_BITS), 0), pieces - 1)
    t = (bits & _PLACE_MASK).to(s.dtype) * _PLACE_UNIT - 0.5
    value = tl.load(row)
    for k in tl.static_range(1, degree + 1):
        value = value * t + tl.load(row + k)
    return value


@triton.jit
def _tile(
    x: tl.tensor, z: tl.tensor, m: tl.tensor, n: tl.tensor, constants: tl.tensor,
    table: tl.tensor, pieces: tl.tensor,
    family: tl.constexpr, order: tl.constexpr, dimensions: tl.constexpr, terms: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Kernel values (rows, columns). For ReLU, `constants` is β², 1/π and `_angle`'s series."""
    first = tl.load(constants)
    if family == _GAUSSIAN:
        values = tl.exp(-first * _squared_distances(x, z, m, n, 1, dimensions))
    elif family == _EXPONENTIAL:
        scaled = first * tl.sqrt(_squared_distances(x, z, m, n, 1, dimensions))
        values = tl.exp(-scaled)
        if order > 0:
            polynomial = tl.load(constants + order) * scaled
            for k in tl.static_range(1, order):
                polynomial = (polynomial + tl.load(constants + order - k)) * scaled
            values = tl.where(values == 0, values, (polynomial + 1) * values)
    elif family == _RADIAL_TABLE:
        squares = _squared_distances(x, z, m, n, 1, dimensions)
        values = _look_up(table, pieces, order, first * squares)
    elif family == _ZONAL_TABLE:
        below = 0.5 * _squared_distances(x + m, z + n, m, n, 1, dimensions)
        above = 0.5 * _squared_distances(x + m, z + n, m, n, -1, dimensions)
        half = table + tl.where(above < below, pieces // 2 * (order + 1), 0)
        values = _look_up(half, pieces // 2, order, tl.minimum(below, above))
        values *= tl.load(x) * tl.load(z)
    else:
        scale = tl.load(x) * tl.load(z)
        below = 0.5 * _squared_distances(x + m, z + n, m, n, 1, dimensions)
        above = 0.5 * _squared_distances(x + m, z + n, m, n, -1, dimensions)
        values = scale * (1 - below) + first
        for _ in range(order):
            sine, cosine = tl.sqrt(below * above), 1 - below
            share = _angle(sine, cosine, constants + 2, terms)
            below = tl.maximum(below - (sine * tl.load(constants + 1) - share * cosine), 0.0)
            above = 2 - below
            if family == _NTK:
                values = (
                    tl.where(scale > 0, values * (1 - share), 0.0) + scale * (1 - below) + first
                )
            else:
                values = scale * (1 - below)
    return values


@triton.jit
def multiply(
    x: tl.tensor, z: tl.tensor, m: tl.tensor, n: tl.tensor, constants: tl.tensor,
    table: tl.tensor, pieces: tl.tensor,
    coefficients: tl.tensor, out: tl.tensor,
    family: tl.constexpr, order: tl.constexpr, dimensions: tl.constexpr, terms: tl.constexpr,
    height: tl.constexpr, width: tl.constexpr, run: tl.constexpr, runs: tl.constexpr,
) -> None:  # fmt: skip
    """out[share, rows] = k(x[rows], z[share's columns])·c, in float64.

    A share has `runs` runs of `run` tiles. Each thread sums its own entries over a run, in the
    working precision, and only then do the threads meet. The columns fill the shares exactly.
    """
    rows = tl.program_id(0) * height + tl.arange(0, height)
    points = x + tl.minimum(rows, m - 1)[:, None]
    columns = tl.program_id(1) * (runs * run * width) + tl.arange(0, width)[None, :]
    total = tl.zeros((height,), tl.float64)
    for _ in range(runs):
        partial = tl.zeros((height, width), coefficients.dtype.element_ty)
        for _step in range(run):
            values = _tile(
                points, z + columns, m, n, constants, table, pieces,
                family, order, dimensions, terms,
            )  # fmt: skip
            partial += values * tl.load(coefficients + columns)
            columns += width
        total += tl.sum(partial, axis=1).to(tl.float64)
    tl.store(out + tl.program_id(1).to(tl.int64) * m + rows, total, mask=rows < m)


@triton.jit
def add(
    x: tl.tensor, z: tl.tensor, m: tl.tensor, n: tl.tensor, constants: tl.tensor,
    table: tl.tensor, pieces: tl.tensor,
    weight: tl.tensor, out: tl.tensor,
    family: tl.constexpr, order: tl.constexpr, dimensions: tl.constexpr, terms: tl.constexpr,
    height: tl.constexpr, width: tl.constexpr,
) -> None:  # fmt: skip
    """out (m, n) += weight·k(x, z), one tile for each program."""
    across = tl.cdiv(n, width)
    rows = tl.program_id(0) // across * height + tl.arange(0, height)[:, None]
    columns = tl.program_id(0) % across * width + tl.arange(0, width)[None, :]
    points, others = x + tl.minimum(rows, m - 1), z + tl.minimum(columns, n - 1)
    values = _tile(points, others, m, n, constants, table, pieces, family, order, dimensions, terms)
    places, inside = out + rows.to(tl.int64) * n + columns, (rows < m) & (columns < n)
    tl.store(places, tl.load(places, mask=inside) + tl.load(weight) * values, mask=inside)
