"""Σⱼ cⱼ·near(2r/R − 1) over the pairs closer than R, which a k-d tree finds leaf by leaf.

No list of pairs is kept, since it would grow faster than n.
"""

import math
import operator
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray

from spikecli.core.hardware import map_threads, task_count
from spikecli.core.jit import INLINED, compiled, scratch
from spikecli.core.vector_math import polynomial, use_widest_vectors
from spikecli.operators.sphere.expansion import Expansion
from spikecli.operators.sphere.plan import LARGEST_LEAF

_BATCH, _VECTOR_STEP = 512, 32
# This many of a node's points tell along which axis it is widest.
_SAMPLE = 24


class Tree(NamedTuple):
    """A balanced k-d tree, in which node i has the children 2i and 2i + 1, and 1 is the root.

    `points` (3, N) lists the leaves in turn. Row i of `rows` (n, 3) is its column `places[i]`, and
    a few spare copies make the leaves equal. `boxes` (nodes, 2, 3) has each node's two corners.
    """

    rows: ndarray
    points: ndarray
    places: ndarray
    boxes: ndarray

    @classmethod
    def build(cls, rows: ndarray) -> Self:
        levels = max(0, math.ceil(math.log2(len(rows) / LARGEST_LEAF)))
        order = np.arange(math.ceil(len(rows) / 2**levels) * 2**levels)
        points = rows.T.take(order, axis=1, mode="wrap")
        for level in range(levels):
            nodes = points.reshape(3, 2**level, -1)
            index, size = np.arange(2**level), nodes.shape[2]
            sample = np.moveaxis(nodes[..., :: math.ceil(size / _SAMPLE)], 2, 0).copy()
            widest = nodes[np.ptp(sample, axis=0).argmax(axis=0), index]
            halves = (widest.argpartition(size // 2) + size * index[:, None]).ravel()
            points, order = points.take(halves, axis=1), order[halves]
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return cls(rows, points, places[: len(rows)], _boxes(points.reshape(3, 2**levels, -1).T))


def _boxes(leaves: ndarray) -> ndarray:
    """From (leaf size, leaves, 3) to the low and high corners of every node."""
    count = leaves.shape[1]
    low, high = np.zeros((2, 2 * count, 3))
    low[count:], high[count:] = leaves.min(axis=0), leaves.max(axis=0)
    while count := count // 2:
        left, right = slice(2 * count, 4 * count, 2), slice(2 * count + 1, 4 * count, 2)
        low[count : 2 * count] = np.minimum(low[left], low[right])
        high[count : 2 * count] = np.maximum(high[left], high[right])
    return np.stack([low, high], axis=1)


class NearSum:
    """The sum for an expansion's correction. If x is z, each pair is taken once."""

    def __init__(self, expansion: Expansion, x: Tree, z: Tree) -> None:
        real = expansion.precision.dtype
        formula = (tuple(map(real, expansion.near)), real(2 / expansion.radius))
        rows = (x.points.astype(real), x.boxes.astype(real))
        columns = rows if z is x else (z.points.astype(real), z.boxes.astype(real))
        self._x, self._z, self._dtype = x, z, real
        self._fixed = (*formula, *rows, *columns)

    def __call__(self, coefficients: ndarray) -> ndarray:
        """From (k, n) to (k, m)."""
        x, z, leaves = self._x, self._z, len(self._x.boxes) // 2
        weights = np.zeros((len(coefficients), z.points.shape[1]), self._dtype)
        weights[:, z.places] = coefficients
        step = math.ceil(leaves / task_count(len(x.rows)))
        tasks: list[tuple[Any, ...]] = [
            (*self._fixed, weights, x is z, at, min(at + step, leaves))
            for at in range(0, leaves, step)
        ]
        shares = map_threads(lambda task: _sum_leaves(*task), tasks)
        return reduce(operator.iadd, shares)[:, x.places]


@compiled(**INLINED)
def _gap(low: float, high: float, other_low: float, other_high: float) -> float:
    """The squared distance between two intervals."""
    gap = max(low - other_high, other_low - high, low - low)  # A plain 0 would make it float64.
    return gap * gap


@compiled(fastmath={"contract", "reassoc"}, _nrt=False)
def _add_batch(
    near: tuple[float, ...], rate: float, leaf: ndarray, batch: ndarray, count: int
) -> None:
    """Let a leaf and the first `count` of a batch act on each other.

    Both have the rows: three coordinates, one to work in, and each column's weight and sum.
    """
    use_widest_vectors()
    real, width = leaf.dtype.type, -(-count // _VECTOR_STEP) * _VECTOR_STEP
    zero, one = real(0), real(1)
    batch[:, count:width] = 0
    batch[5::2, :width] = 0
    for i in range(leaf.shape[1]):
        a, b, c, weight, total = leaf[0, i], leaf[1, i], leaf[2, i], leaf[4, i], zero
        for j in range(width):
            u, v, w = a - batch[0, j], b - batch[1, j], c - batch[2, j]
            place = rate * np.sqrt(u * u + v * v + w * w) - one
            value = polynomial(near, place)
            value = value if place < one else zero
            total += value * batch[4, j]
            batch[3, j], batch[5, j] = value, batch[5, j] + value * weight
        leaf[5, i] += total
        for row in range(6, len(leaf), 2):
            values, weights, sums = batch[3], batch[row], batch[row + 1]
            weight, total = leaf[row, i], zero
            for j in range(width):
                total += values[j] * weights[j]
                sums[j] += values[j] * weight
            leaf[row + 1, i] += total


@compiled(fastmath={"contract"})
def _sum_leaves(
    near: tuple[float, ...],
    rate: float,
    x: ndarray,
    x_boxes: ndarray,
    z: ndarray,
    z_boxes: ndarray,
    weights: ndarray,
    is_symmetric: bool,
    first: int,
    stop: int,
) -> ndarray:
    """The share (k, N) of x's leaves from `first` to `stop`, and if symmetric its mirror image."""
    x_leaves, z_leaves = len(x_boxes) // 2, len(z_boxes) // 2
    x_size, z_size, reach = x.shape[1] // x_leaves, z.shape[1] // z_leaves, (2 / rate) ** 2
    k, sums = len(weights), np.zeros((len(weights), x.shape[1]))
    leaf, batch = scratch(4 + 2 * k, x_size, x), scratch(4 + 2 * k, _BATCH, x)
    stack, sources = np.empty(64, np.int64), np.empty(_BATCH, np.int64)
    for own in range(first, stop):
        start, box = own * x_size, x_boxes[x_leaves + own]
        (l0, l1, l2), (h0, h1, h2) = box[0], box[1]
        for i in range(x_size):
            leaf[0, i], leaf[1, i], leaf[2, i] = x[0, start + i], x[1, start + i], x[2, start + i]
            for column in range(k):
                leaf[4 + 2 * column, i] = weights[column, start + i] if is_symmetric else 0
                leaf[5 + 2 * column, i] = 0
        stack[0], depth, count = 1, 1, 0
        while depth:
            depth -= 1
            node = stack[depth]
            gap = _gap(l0, h0, z_boxes[node, 0, 0], z_boxes[node, 1, 0])
            gap += _gap(l1, h1, z_boxes[node, 0, 1], z_boxes[node, 1, 1])
            gap += _gap(l2, h2, z_boxes[node, 0, 2], z_boxes[node, 1, 2])
            if gap <= reach and node < z_leaves:
                stack[depth], stack[depth + 1], depth = 2 * node + 1, 2 * node, depth + 2
            elif gap <= reach and not (is_symmetric and node - z_leaves < own):
                # Every point is written, and a far one is then overwritten: that saves a branch.
                # The batch always has room for a whole leaf.
                for j in range((node - z_leaves) * z_size, (node - z_leaves + 1) * z_size):
                    a, b, c = z[0, j], z[1, j], z[2, j]
                    batch[0, count], batch[1, count], batch[2, count] = a, b, c
                    sources[count] = j
                    count += _gap(l0, h0, a, a) + _gap(l1, h1, b, b) + _gap(l2, h2, c, c) <= reach
            if count + z_size > _BATCH or not depth:
                for column in range(k):
                    for j in range(count):
                        batch[4 + 2 * column, j] = weights[column, sources[j]]
                _add_batch(near, rate, leaf, batch, count)
                for column in range(k if is_symmetric else 0):
                    for j in range(count):
                        if sources[j] >= start + x_size:  # Within the leaf, both orders have come.
                            sums[column, sources[j]] += batch[5 + 2 * column, j]
                count = 0
        for column in range(k):
            for i in range(x_size):
                sums[column, start + i] += leaf[5 + 2 * column, i]
    return sums
