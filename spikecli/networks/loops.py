"""The compiled float32 loops of a network with one hidden layer. Import this module late.

A twin's halves form one list of units, with a negated in the second. Units are stored in tiles
that fit the first-level cache. A tile has rows of TILE numbers:

    W₁ … W_D, b, a₁ … a_k | φ, φ′ at the last point | gradient | Adam's mean | Adam's square

where each of the last three is laid out like the first. A point is a tuple, and so are the k zeros
`outputs`, so D and k are known at compile time. Every distance within a tile is then a constant,
and the loops over units vectorise.

The activation is ReLU, plus `sine` = (turns for a unit of z, amplitude) unless that is None, or
else the cubic pieces `table` = (pieces, cells for a unit of z), whose first and last cells are
constant. Each case is compiled on its own.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic

from spikecli.core.jit import compiled
from spikecli.core.vector_math import use_widest_vectors

TILE = 640

Array = np.ndarray
Point = tuple[Any, ...]

f32 = np.float32
# Sums may be reordered, but NaN and infinity keep their meaning, so that divergence shows.
_FAST = {"reassoc", "contract", "nsz"}
_FLAGS = sorted(_FAST)
_inlined = compiled(fastmath=_FAST, forceinline=True)


def _in_squares(function: Any, degree: int) -> tuple[np.float32, ...]:
    """A near-minimax polynomial in t² for an even function of |t| ≤ ½, highest power first."""
    fit = np.polynomial.Chebyshev.interpolate(lambda s: function(np.sqrt(s)), degree, [0, 0.25])
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(f32))


_SINE = _in_squares(lambda t: np.sin(2 * np.pi * t) / t, 5)
_COSINE = _in_squares(lambda t: np.cos(2 * np.pi * t), 5)


@compiled(fastmath={"contract"}, forceinline=True)
def _sine_and_cosine(turns: Any) -> tuple[Any, Any]:
    """sin and cos of 2π·turns, within 1e-6 and 4e-6, from one range reduction."""
    t = turns - np.rint(turns)
    s, (s5, s4, s3, s2, s1, s0), (c5, c4, c3, c2, c1, c0) = t * t, _SINE, _COSINE
    sine = t * (s0 + s * (s1 + s * (s2 + s * (s3 + s * (s4 + s * s5)))))
    return sine, c0 + s * (c1 + s * (c2 + s * (c3 + s * (c4 + s * c5))))


@_inlined
def _activate(z: Any, sine: Any, kink: Any) -> tuple[Any, Any]:
    """φ(z) and φ′(z). ReLU starts at `kink`, which is 0, or infinity to leave the sine alone."""
    value, slope = f32(0) if z < kink else z, f32(1) if z > kink else f32(0)
    if sine is not None:
        turns, amplitude = sine
        wave, wave_slope = _sine_and_cosine(z * turns + f32(0.125))
        return value + amplitude * wave, slope + amplitude * turns * f32(2 * np.pi) * wave_slope
    return value, slope


@_inlined
def _point(x: Array, row: int, like: Point) -> Point:
    for k in range(len(like)):
        like = tuple_setitem(like, k, x[row, k])
    return like


@_inlined
def _size(point: Point, outputs: Point) -> int:
    """The entries that a tile's parameters take. The row of φ starts there."""
    return (len(point) + 1 + len(outputs)) * TILE


@_inlined
def _at(start: int, j: int) -> Any:
    """start + j, unsigned: numba's test for a negative index can keep a loop from vectorising."""
    return np.uint64(start + j)


def _entries(context: Any, builder: Any, tile: Any, arguments: Any) -> Iterator[tuple[Any, Any]]:
    """For the arguments (tile, j, point, …), the address of each Wₖ of unit j, and the point's xₖ.

    The loops over k are written out, since LLVM vectorises over j only then, and unrolls few.
    """
    data = context.make_array(tile)(context, builder, arguments[0]).data
    unit = builder.gep(data, [arguments[1]], inbounds=True)
    for k, coordinate in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
        yield builder.gep(unit, [cgutils.intp_t(k * TILE)], inbounds=True), coordinate


@intrinsic
def _dot(_: Any, tile: Any, j: Any, point: Any) -> Any:
    """W·x of unit j."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = _entries(context, builder, tile, arguments)
        terms = (builder.fmul(builder.load(weight), x, flags=_FLAGS) for weight, x in entries)
        return reduce(lambda total, term: builder.fadd(total, term, flags=_FLAGS), terms)

    return types.float32(tile, types.intp, point), generate


@intrinsic
def _add_multiple(_: Any, tile: Any, j: Any, point: Any, factor: Any) -> Any:
    """Add factor·x to the W of unit j."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for weight, x in _entries(context, builder, tile, arguments):
            change = builder.fmul(arguments[3], x, flags=_FLAGS)
            builder.store(builder.fadd(builder.load(weight), change, flags=_FLAGS), weight)
        return context.get_dummy_value()

    return types.none(tile, types.intp, point, types.float32), generate


@_inlined
def _preactivation(tile: Array, j: int, point: Point) -> Any:
    return tile[len(point) * TILE + j] + _dot(tile, j, point)


@_inlined
def _look_up(tile: Array, count: int, point: Point, outputs: Point, table: Any) -> Any:
    """Σ a₁·φ over a tile, from the table, leaving φ and φ′ in their rows.

    Only the middle loop reads the table. It stays scalar, which beats vector gathers.
    """
    use_widest_vectors()
    (pieces, density), total = table, f32(0)
    outer, values = (len(point) + 1) * TILE, _size(point, outputs)
    slopes = values + TILE
    half = f32(len(pieces) // 8)
    for j in range(count):
        position = density * _preactivation(tile, j, point)
        position = position if position > -half else -half  # NaN too must land inside the table.
        position = position if position < half - f32(1) else half - f32(1)
        cell = np.floor(position)
        tile[values + j], tile[slopes + j] = position - cell, cell + half
    for j in range(count):
        t, row = tile[values + j], np.uint64(np.int32(tile[slopes + j])) * np.uint64(4)
        c0, c1 = pieces[row], pieces[row + np.uint64(1)]
        c2, c3 = pieces[row + np.uint64(2)], pieces[row + np.uint64(3)]
        quadratic = c2 + t * c3
        linear = c1 + t * quadratic
        tile[values + j], tile[slopes + j] = c0 + t * linear, linear + t * (quadratic + t * c3)
    for j in range(count):
        tile[slopes + j] *= density
        total += tile[outer + j] * tile[values + j]
    return total


@_inlined
def _add_sums(
    sums: Array, first: Any, tile: Array, count: int, point: Point, outputs: Point
) -> None:
    """Add each Σ a·φ of a tile to `sums`. The `first` is given, and the others use the row of φ."""
    use_widest_vectors()
    sums[0] += first
    values = _size(point, outputs)
    for output in range(1, len(outputs)):
        total = f32(0)
        for j in range(count):
            total += tile[_at((len(point) + 1 + output) * TILE, j)] * tile[values + j]
        sums[output] += total


@_inlined
def _gradient(
    tile: Array, j: int, point: Point, factors: Point, sine: Any, table: Any
) -> tuple[Any, Any]:
    """φ and a·φ′ of unit j at the point that it saw last. Several a are weighted by `factors`."""
    outer, values = (len(point) + 1) * TILE, _size(point, factors[2])
    if sine is None and table is None:  # ReLU is cheaper to recompute than to keep.
        value, slope = _activate(_preactivation(tile, j, point), None, f32(0))
    else:
        value, slope = tile[_at(values, j)], tile[_at(values + TILE, j)]
    if len(factors[2]) == 1:
        return value, tile[outer + j] * slope
    weight = f32(0)
    for output in range(len(factors[2])):
        weight += tile[_at((len(point) + 1 + output) * TILE, j)] * factors[2][output]
    return value, weight * slope


@_inlined
def _accumulate(tile: Array, j: int, point: Point, factors: Point, value: Any, delta: Any) -> None:
    """Add ∇(a·φ) of unit j, times the `factors` on W, b and each a, to the first rows of `tile`."""
    _add_multiple(tile, j, point, delta * factors[0])
    tile[len(point) * TILE + j] += delta * factors[1]
    for output in range(len(factors[2])):
        tile[_at((len(point) + 1 + output) * TILE, j)] += value * factors[2][output]


@_inlined
def _backward(
    tile: Array, target: Array, count: int, point: Point, factors: Point, sine: Any, table: Any
) -> None:
    """Accumulate the gradients of a tile's units in the rows of `target`."""
    use_widest_vectors()
    for j in range(count):
        value, delta = _gradient(tile, j, point, factors, sine, table)
        _accumulate(target, j, point, factors, value, delta)


@_inlined
def _sweep(
    tile: Array, count: int, previous: Point, factors: Any, point: Point, outputs: Point,
    sine: Any, table: Any,
) -> Any:  # fmt: skip
    """Σ a₁·φ over a tile at `point`, after the step for `previous` unless `factors` is None."""
    use_widest_vectors()
    outer, values, total = (len(point) + 1) * TILE, _size(point, outputs), f32(0)
    for j in range(count):
        if factors is not None:
            value, delta = _gradient(tile, j, previous, factors, sine, table)
            _accumulate(tile, j, previous, factors, value, delta)
        if table is None:
            value, slope = _activate(_preactivation(tile, j, point), sine, f32(0))
            if sine is not None:
                tile[_at(values, j)], tile[_at(values + TILE, j)] = value, slope
            elif len(outputs) > 1:
                tile[_at(values, j)] = value
            total += tile[outer + j] * value
    if table is not None:
        return _look_up(tile, count, point, outputs, table)
    return total


@_inlined
def _step_factors(scaled_residuals: Array, outputs: Point, ratios: Point) -> Point:
    """The factors of a step on W, on b and, as a tuple, on each a.

    `ratios` has the rates of W, b and c as multiples of a's, and 0 for a fixed one. A lone residual
    goes into the first two factors, which saves `_gradient` a product for each unit.
    """
    for output in range(len(outputs)):
        outputs = tuple_setitem(outputs, output, f32(scaled_residuals[output]))
    shared = outputs[0] if len(outputs) == 1 else f32(1)
    return shared * ratios[0], shared * ratios[1], outputs


@_inlined
def _update(tile: Array, size: int, count: int, rule: Point, adam: Any, steps: int) -> None:
    """Apply and clear the gradient of the first `count` of a tile's `size` parameters.

    `rule` has the rate, Adam's ε, and the share that weight decay leaves.
    """
    use_widest_vectors()
    (lr, epsilon, kept), first = rule, size + 2 * TILE
    for i in range(count if kept < 1 else 0):
        # A dead unit's weights and moments would decay into subnormal numbers, which are very slow.
        tile[i] = kept * tile[i] if abs(tile[i]) > f32(1e-15) else f32(0)
    if adam is None:
        for i in range(count):
            tile[i] -= lr * tile[first + i]
            tile[first + i] = 0
    else:
        mean_share, square_share = adam
        rate = f32(lr / (1 - (1.0 - mean_share) ** steps))
        unbias = f32(1 / (1 - (1.0 - square_share) ** steps))
        for i in range(count):
            gradient = tile[first + i]
            mean, square = tile[first + size + i], tile[first + 2 * size + i]
            mean += mean_share * (gradient - mean)
            square += square_share * (gradient * gradient - square)
            mean = mean if abs(mean) > f32(1e-30) else f32(0)
            square = square if square > f32(1e-30) else f32(0)
            tile[i] -= rate * mean / (np.sqrt(square * unbias) + epsilon)
            tile[first + i], tile[first + size + i], tile[first + 2 * size + i] = 0, mean, square


@_inlined
def _softmax(scores: Array) -> None:
    largest, total = scores.max(), 0.0
    for output in range(len(scores)):
        scores[output] = np.exp(scores[output] - largest)
        total += scores[output]
    for output in range(len(scores)):
        # A probability that is lost beside 1 would only make subnormal gradients.
        scores[output] = 0.0 if scores[output] < 1e-16 else scores[output] / total


@compiled(fastmath=_FAST)
def evaluate(
    tiles: Array, units: int, x: Array, like: Point, outputs: Point,
    sine: Any, table: Any, kink: Any,
) -> Array:  # fmt: skip
    """Σ a·φ(W·x + b) at each row of x (m, D), as (m, k). `kink` is that of `_activate`."""
    use_widest_vectors()
    sums, values = np.zeros((len(x), len(outputs))), _size(like, outputs)
    if sine is None:
        kink = f32(0)
    for start in range(0, units, TILE):
        # Threads share the tiles, so one that writes the row of φ needs a copy.
        tile, count = tiles[start // TILE], min(TILE, units - start)
        if table is not None or len(outputs) > 1:
            tile = tile.copy()
        for row in range(len(x)):
            point, total = _point(x, row, like), f32(0)
            if table is not None:
                total = _look_up(tile, count, point, outputs, table)
            else:
                for j in range(count):
                    value, _ = _activate(_preactivation(tile, j, point), sine, kink)
                    if len(outputs) > 1:
                        tile[_at(values, j)] = value
                    total += tile[(len(like) + 1) * TILE + j] * value
            _add_sums(sums[row], total, tile, count, point, outputs)
    return sums


@compiled(fastmath=_FAST)
def descend_singly(
    tiles: Array, units: int, x: Array, y: Array, order: Array, like: Point, outputs: Point,
    sine: Any, table: Any, gain: float, ratios: Point, lr: float,
) -> float:  # fmt: skip
    """SGD with batch 1 on the rows in `order` of x (n, D) and y (n, k). Returns max |f − y|.

    A tile takes one point's step and at once evaluates the next, so it is fetched once a step.
    The last tile holds c alone.
    """
    use_widest_vectors()
    offset, previous, peak = tiles[-1], like, 0.0
    sums, scaled = np.zeros(len(outputs)), np.zeros(len(outputs))
    factors = _step_factors(scaled, outputs, ratios)
    for row in order:
        point = _point(x, row, like)
        for start in range(0, units, TILE):
            tile, count = tiles[start // TILE], min(TILE, units - start)
            first = _sweep(tile, count, previous, factors, point, outputs, sine, table)
            _add_sums(sums, first, tile, count, point, outputs)
        for output in range(len(outputs)):
            residual = gain * sums[output] + offset[output] - y[row, output]
            offset[output] -= 2 * lr * residual * ratios[2]
            sums[output], scaled[output] = 0.0, -2 * lr * gain * residual
            peak = np.maximum(peak, abs(residual))
        previous, factors = point, _step_factors(scaled, outputs, ratios)
    for start in range(0, units, TILE):
        tile, count = tiles[start // TILE], min(TILE, units - start)
        _sweep(tile, count, previous, factors, like, outputs, sine, table)
    return peak


@compiled(fastmath=_FAST)
def descend_in_batches(
    tiles: Array, units: int, x: Array, y: Array, orders: Array, like: Point, outputs: Point,
    sine: Any, table: Any, gain: float, batch: int, rules: Any, adam: Any, steps: int,
    are_logits: bool,
) -> float:  # fmt: skip
    """Epochs `orders` (epochs, n) of SGD, or of Adam with `steps` steps behind it.

    `rules` are those of `_update` for W, b, a and c. The loss of logits is the cross-entropy.
    """
    use_widest_vectors()
    size, inner, ratios = _size(like, outputs), len(like) * TILE, (f32(1), f32(1))
    offset, gradient, peak = tiles[-1], size + 2 * TILE, 0.0
    sums, scaled = np.zeros(len(outputs)), np.zeros(len(outputs))
    no_factors, factor = _step_factors(scaled, outputs, ratios), 1.0 if are_logits else 2.0
    for order in orders:
        for first in range(0, len(order), batch):
            rows, previous, factors = order[first : first + batch], like, no_factors
            for row in rows:
                point = _point(x, row, like)
                for start in range(0, units, TILE):
                    tile, count = tiles[start // TILE], min(TILE, units - start)
                    _backward(tile, tile[gradient:], count, previous, factors, sine, table)
                    total = _sweep(tile, count, previous, None, point, outputs, sine, table)
                    _add_sums(sums, total, tile, count, point, outputs)
                for output in range(len(outputs)):
                    sums[output] = gain * sums[output] + offset[output]
                if are_logits:
                    _softmax(sums)
                for output in range(len(outputs)):
                    residual = sums[output] - y[row, output]
                    offset[gradient + output] += factor * residual / len(rows)
                    sums[output], scaled[output] = 0.0, factor * gain * residual / len(rows)
                    peak = np.maximum(peak, abs(residual))
                previous, factors = point, _step_factors(scaled, outputs, ratios)
            steps += 1
            for start in range(0, units, TILE):
                tile, count = tiles[start // TILE], min(TILE, units - start)
                _backward(tile, tile[gradient:], count, previous, factors, sine, table)
                _update(tile, size, inner, rules[0], adam, steps)
                _update(tile[inner:], size, TILE, rules[1], adam, steps)
                _update(tile[inner + TILE :], size, len(outputs) * TILE, rules[2], adam, steps)
            _update(offset, size, len(outputs), rules[3], adam, steps)
    return peak
