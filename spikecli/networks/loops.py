"""The compiled float32 loops of a network with one hidden layer. Import this module late.

Both halves form one list of units, with a negated in the second half. Units are stored in tiles
that fit the first-level cache. A tile has rows of TILE numbers:

    W₁ … W_D, b, a | φ, φ′ at the last point | gradient | Adam's mean | Adam's square

where each of the last three is laid out like the first. A point is a tuple, so D is known at
compile time. Every distance within a tile is then a constant, and the loops over units vectorise.
The activation is ReLU, plus `sine` = (turns for a unit of z, amplitude) unless that is None, or
else the cubic pieces `table` = (pieces, cells for a unit of z), whose first and last cells are
constant. Each case is compiled on its own.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from spikecli.core.jit import compiled
from spikecli.kernels.vector_math import use_widest_vectors

TILE = 640

Array = np.ndarray
Point = tuple[Any, ...]

f32 = np.float32
# Sums may be reordered, but NaN and infinity keep their meaning, so that divergence shows.
_FAST = {"reassoc", "contract", "nsz"}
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
def _activate(z: Any, sine: Any) -> tuple[Any, Any]:
    """φ(z) and φ′(z)."""
    value, slope = f32(0) if z < 0 else z, f32(1) if z > 0 else f32(0)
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
def _preactivation(tile: Array, j: int, point: Point) -> Any:
    z = tile[len(point) * TILE + j]
    for k in range(len(point)):
        z += tile[k * TILE + j] * point[k]
    return z


@_inlined
def _look_up(tile: Array, count: int, point: Point, table: Any) -> Any:
    """Σ a·φ over a tile, from the table, leaving φ and φ′ in their rows.

    Only the middle loop reads the table. It stays scalar, which beats vector gathers.
    """
    use_widest_vectors()
    (pieces, density), total = table, f32(0)
    outer, values, slopes = (
        (len(point) + 1) * TILE,
        (len(point) + 2) * TILE,
        (len(point) + 3) * TILE,
    )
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
def _gradient(tile: Array, j: int, point: Point, sine: Any, table: Any) -> tuple[Any, Any]:
    """φ and a·φ′ of unit j at the point that it saw last."""
    d = len(point)
    if sine is None and table is None:  # ReLU is cheaper to recompute than to keep.
        value, slope = _activate(_preactivation(tile, j, point), None)
    else:
        value, slope = tile[(d + 2) * TILE + j], tile[(d + 3) * TILE + j]
    return value, tile[(d + 1) * TILE + j] * slope


@_inlined
def _push(tile: Array, j: int, point: Point, pulls: Point, value: Any, delta: Any) -> None:
    """Add ∇(a·φ) of unit j, times the `pulls` on W, b and a, to the first rows of `tile`."""
    d = len(point)
    for k in range(d):
        tile[k * TILE + j] += delta * (pulls[0] * point[k])
    tile[d * TILE + j] += delta * pulls[1]
    tile[(d + 1) * TILE + j] += value * pulls[2]


@_inlined
def _backward(
    tile: Array, target: Array, count: int, point: Point, pulls: Point, sine: Any, table: Any
) -> None:
    """Push all units of a tile into the rows of `target`."""
    use_widest_vectors()
    for j in range(count):
        value, delta = _gradient(tile, j, point, sine, table)
        _push(target, j, point, pulls, value, delta)


@_inlined
def _sweep(
    tile: Array, count: int, previous: Point, pulls: Any, point: Point, sine: Any, table: Any
) -> Any:
    """Σ a·φ over a tile at `point`, after the step for `previous` unless `pulls` is None."""
    use_widest_vectors()
    outer, total = (len(point) + 1) * TILE, f32(0)
    for j in range(count):
        if pulls is not None:
            value, delta = _gradient(tile, j, previous, sine, table)
            _push(tile, j, previous, pulls, value, delta)
        if table is None:
            value, slope = _activate(_preactivation(tile, j, point), sine)
            if sine is not None:
                tile[outer + TILE + j], tile[outer + 2 * TILE + j] = value, slope
            total += tile[outer + j] * value
    if table is not None:
        return _look_up(tile, count, point, table)
    return total


@_inlined
def _pulls(pull: float, moves: Point) -> Point:
    """`moves` is 1 for a trained parameter and 0 for a fixed one: for W, b and c."""
    return f32(pull) * moves[0], f32(pull) * moves[1], f32(pull)


@_inlined
def _apply(tile: Array, size: int, lr: Any, adam: Any, steps: int) -> None:
    """Spend and clear the gradient of a tile's `size` parameters."""
    use_widest_vectors()
    first = size + 2 * TILE
    if adam is None:
        for i in range(size):
            tile[i] -= lr * tile[first + i]
            tile[first + i] = 0
    else:
        mean_share, square_share, epsilon = adam
        rate = f32(lr / (1 - (1.0 - mean_share) ** steps))
        unbias = f32(1 / (1 - (1.0 - square_share) ** steps))
        for i in range(size):
            gradient, mean, square = (
                tile[first + i],
                tile[first + size + i],
                tile[first + 2 * size + i],
            )
            mean += mean_share * (gradient - mean)
            square += square_share * (gradient * gradient - square)
            # A dead unit's moments would decay into subnormal numbers, which are very slow.
            mean = mean if abs(mean) > f32(1e-30) else f32(0)
            square = square if square > f32(1e-30) else f32(0)
            tile[i] -= rate * mean / (np.sqrt(square * unbias) + epsilon)
            tile[first + i], tile[first + size + i], tile[first + 2 * size + i] = 0, mean, square


@compiled(fastmath=_FAST)
def evaluate(tiles: Array, units: int, x: Array, like: Point, sine: Any, table: Any) -> Array:
    """Σ a·φ(W·x + b) at each row of x (m, D)."""
    use_widest_vectors()
    sums = np.zeros(len(x))
    for start in range(0, units, TILE):
        # Threads share the tiles, and a look-up writes to its own.
        tile, count = tiles[start // TILE], min(TILE, units - start)
        if table is not None:
            tile = tile.copy()
        for row in range(len(x)):
            point, total = _point(x, row, like), f32(0)
            if table is not None:
                total = _look_up(tile, count, point, table)
            else:
                for j in range(count):
                    value, _ = _activate(_preactivation(tile, j, point), sine)
                    total += tile[(len(like) + 1) * TILE + j] * value
            sums[row] += total
    return sums


@compiled(fastmath=_FAST)
def descend_singly(
    tiles: Array, units: int, x: Array, y: Array, order: Array, like: Point,
    sine: Any, table: Any, gain: float, moves: Point, lr: float,
) -> float:  # fmt: skip
    """SGD with batch 1 on the rows in `order`. Returns the largest |f − y|.

    A tile takes one point's step and at once evaluates the next, so it is fetched once a step.
    The last tile holds c alone.
    """
    use_widest_vectors()
    offset, previous, pulls, peak = tiles[-1], like, _pulls(0.0, moves), 0.0
    for row in order:
        point, total = _point(x, row, like), 0.0
        for start in range(0, units, TILE):
            tile, count = tiles[start // TILE], min(TILE, units - start)
            total += _sweep(tile, count, previous, pulls, point, sine, table)
        residual = gain * total + np.sqrt(2) * offset[0] - y[row]
        offset[0] -= lr * np.sqrt(2) * residual * moves[2]
        previous, pulls = point, _pulls(-2 * lr * gain * residual, moves)
        peak = np.maximum(peak, abs(residual))
    for start in range(0, units, TILE):
        tile, count = tiles[start // TILE], min(TILE, units - start)
        _sweep(tile, count, previous, pulls, like, sine, table)
    return peak


@compiled(fastmath=_FAST)
def descend_in_batches(
    tiles: Array, units: int, x: Array, y: Array, orders: Array, like: Point,
    sine: Any, table: Any, gain: float, moves: Point, lr: float,
    batch: int, adam: Any, steps: int,
) -> float:  # fmt: skip
    """Epochs `orders` (epochs, n) of SGD, or of Adam with `steps` steps behind it."""
    use_widest_vectors()
    offset, gradient, peak = tiles[-1], (len(like) + 4) * TILE, 0.0
    for order in orders:
        for first in range(0, len(order), batch):
            rows, previous, pulls = order[first : first + batch], like, _pulls(0.0, moves)
            for row in rows:
                point, total = _point(x, row, like), 0.0
                for start in range(0, units, TILE):
                    tile, count = tiles[start // TILE], min(TILE, units - start)
                    _backward(tile, tile[gradient:], count, previous, pulls, sine, table)
                    total += _sweep(tile, count, previous, None, point, sine, table)
                residual = gain * total + np.sqrt(2) * offset[0] - y[row]
                offset[gradient] += np.sqrt(2) * residual * moves[2] / len(rows)
                previous, pulls = point, _pulls(2 * gain * residual / len(rows), moves)
                peak = np.maximum(peak, abs(residual))
            steps += 1
            for index in range(len(tiles)):
                tile, count = tiles[index], min(TILE, units - index * TILE)
                _backward(tile, tile[gradient:], count, previous, pulls, sine, table)
                _apply(tile, (len(like) + 2) * TILE, f32(lr), adam, steps)
    return peak
