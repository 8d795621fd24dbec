"""Σⱼ cⱼ·correction(r) over the pairs with r = ‖x ∓ z‖ < R, which a k-d tree finds leaf by leaf.

No list of pairs is kept, since it would grow faster than n.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from spikecli.core.hardware import map_threads, task_count
from spikecli.core.jit import INLINED, compiled, scratch
from spikecli.core.vector_math import polynomial, use_widest_vectors
from spikecli.geometry.cells import boxes_of, equal_cells
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import slices
from spikecli.operators.fused.profiles import look_up
from spikecli.operators.near.correction import LARGEST_LEAF, Correction

_BATCH, _VECTOR_STEP = 512, 32
# Float32 can square the distances within a radius from the inverse of this up to this.
_SINGLE_RANGE = 1e10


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
    def of(cls, points: Points) -> Self:
        """The tree of all the points, which they keep."""
        return points.derived(("leaves",), lambda: cls.build(points.values.numpy()))

    @classmethod
    def build(cls, rows: ndarray) -> Self:
        """From (n, D), with zeros for the coordinates that are missing."""
        rows = np.pad(rows, ((0, 0), (0, 3 - rows.shape[1])))
        levels = max(0, math.ceil(math.log2(len(rows) / LARGEST_LEAF)))
        order = equal_cells(rows, levels).ravel()
        points = rows.take(order, axis=0, mode="wrap")
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        boxes = boxes_of(points.reshape(2**levels, -1, 3))
        return cls(rows, points.T.copy(), places[: len(rows)], boxes)

    def centred(self, centre: ndarray) -> Self:
        """With `points` and `boxes` measured from the centre (D,)."""
        centre = np.pad(centre, (0, 3 - len(centre)))
        return self._replace(points=self.points - centre[:, None], boxes=self.boxes - centre)

    def coherent_norms(self, coefficients: Tensor) -> Tensor:
        """For each column of (n, k), the largest norm of its sums over the nodes of one depth.

        A smooth approximation errs alike for neighbours, so their coefficients add before their
        errors do. This is about ‖c‖₂ if the signs are mixed, and ‖c‖₁ if there is only one.
        """
        count = len(self.boxes) // 2
        leaves = torch.from_numpy(self.places // (self.points.shape[1] // count))
        sums = torch.stack([leaves.bincount(column, count) for column in coefficients.T], dim=1)
        norms = torch.maximum(coefficients.norm(dim=0), sums.norm(dim=0))
        while len(sums) > 1:
            sums = sums[::2] + sums[1::2]
            norms = torch.maximum(norms, sums.norm(dim=0))
        return norms


class NearSum:
    """The sum of a correction within a radius. If x is z, each pair is taken once.

    A task takes one subtree of x against one of z, and holds the sums of those points alone.
    """

    def __init__(
        self, correction: Correction, radius: float, dtype: type[np.floating], x: Tree, z: Tree
    ) -> None:
        # What needs a table may be too steep for points that are rounded to float32.
        is_in_range = 1 / _SINGLE_RANGE < radius < _SINGLE_RANGE
        real = dtype if is_in_range and not correction.is_table else np.float64
        numbers = np.ascontiguousarray(correction.coefficients, real)
        formula = (None, numbers) if correction.is_table else (tuple(numbers), None)
        rows = np.asarray(x.points, real), np.asarray(x.boxes, real)
        columns = rows if z is x else (np.asarray(z.points, real), np.asarray(z.boxes, real))
        self._x, self._z, self._dtype = x, z, real
        self._fixed = (*formula, real(2 / radius), real(correction.sign), *rows, *columns)
        self._subtrees = min(2 ** (task_count(len(x.rows)) - 1).bit_length(), len(x.boxes) // 2)
        self._tasks = [(row, 1) for row in range(self._subtrees)]
        if x is z:
            self._tasks = _close_subtrees(x, self._subtrees, correction.sign, radius)

    def __call__(self, coefficients: ndarray) -> ndarray:
        """From (k, n) to (k, m)."""
        x, z, count = self._x, self._z, self._subtrees
        weights = np.zeros((len(coefficients), z.points.shape[1]), self._dtype)
        weights[:, z.places] = coefficients
        sums = np.zeros((len(weights), count, x.points.shape[1] // count))
        leaves, fixed = len(x.boxes) // 2 // count, (*self._fixed, weights, x is z)

        def share(task: tuple[int, int]) -> tuple[ndarray, ndarray]:
            arguments: tuple[Any, ...] = *fixed, task[0] * leaves, (task[0] + 1) * leaves, task[1]
            return _sum_leaves(*arguments)

        # The shares of so many tasks take twice the memory of the sums, whatever the threads.
        for some in slices(len(self._tasks), count):
            tasks = self._tasks[some]
            for (row, root), (direct, mirrored) in zip(
                tasks, map_threads(share, tasks), strict=True
            ):
                sums[:, row] += direct
                if x is z:
                    sums[:, root - count] += mirrored
        return sums.reshape(len(weights), -1).take(x.places, axis=1)


def _close_subtrees(tree: Tree, count: int, sign: int, radius: float) -> list[tuple[int, int]]:
    """Each pair of the `count` subtrees that may hold close points, as an index and a node.

    Those whose centres are closest have the most work, and come first.
    """
    boxes = tree.boxes[count : 2 * count]
    centres, halves = boxes.mean(axis=1), np.ptp(boxes, axis=1) / 2
    rows, columns = np.triu_indices(count)
    apart = np.abs(sign * centres[rows] - centres[columns])
    gaps = np.linalg.norm((apart - halves[rows] - halves[columns]).clip(min=0), axis=1)
    by_work = np.linalg.norm(apart, axis=1).argsort(kind="stable")
    return [(int(rows[i]), count + int(columns[i])) for i in by_work[gaps[by_work] <= radius]]


@compiled(**INLINED)
def _gap(low: float, high: float, other_low: float, other_high: float) -> float:
    """The squared distance between two intervals."""
    gap = max(low - other_high, other_low - high, low - low)  # A plain 0 would make it float64.
    return gap * gap


@compiled(fastmath={"contract", "reassoc"}, _nrt=False)
def _add_batch(
    near: Any, table: Any, rate: float, leaf: ndarray, batch: ndarray, count: int
) -> None:
    """Let a leaf and the first `count` of a batch act on each other.

    `near` is the correction's polynomial, or else `table` is its table, and `rate` is 2/R. Leaf and
    batch have the rows: three coordinates, one to work in, and each column's weight and sum.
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
            square = u * u + v * v + w * w
            if near is not None:
                place = rate * np.sqrt(square) - one
                value = polynomial(near, place)
                value = value if place < one else zero
            if table is not None:
                value = look_up(table, 0, len(table), table.shape[1] - 1, rate * rate / 4 * square)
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
    near: Any,
    table: Any,
    rate: float,
    sign: float,
    x: ndarray,
    x_boxes: ndarray,
    z: ndarray,
    z_boxes: ndarray,
    weights: ndarray,
    is_symmetric: bool,
    first: int,
    stop: int,
    root: int,
) -> tuple[ndarray, ndarray]:
    """What z's node `root` adds to x's leaves from `first` to `stop`, as (k, their points).

    If symmetric, that node has as many leaves, and what they add to it comes second.
    """
    x_leaves, z_leaves = len(x_boxes) // 2, len(z_boxes) // 2
    x_size, z_size, reach = x.shape[1] // x_leaves, z.shape[1] // z_leaves, (2 / rate) ** 2
    k, size = len(weights), (stop - first) * x_size
    sums, mirrored = np.zeros((k, size)), np.zeros((k, size if is_symmetric else 0))
    offset = root * size - z.shape[1]
    leaf, batch = scratch(4 + 2 * k, x_size, x), scratch(4 + 2 * k, _BATCH, x)
    stack, sources = np.empty(64, np.int64), np.empty(_BATCH, np.int64)
    for target in range(first, stop):
        start, box = target * x_size, x_boxes[x_leaves + target]
        low, high = box[int(sign < 0)], box[int(sign > 0)]
        l0, l1, l2 = sign * low[0], sign * low[1], sign * low[2]
        h0, h1, h2 = sign * high[0], sign * high[1], sign * high[2]
        for i in range(x_size):
            for axis in range(3):
                leaf[axis, i] = sign * x[axis, start + i]
            for column in range(k):
                leaf[4 + 2 * column, i] = weights[column, start + i] if is_symmetric else 0
                leaf[5 + 2 * column, i] = 0
        stack[0], depth, count = root, 1, 0
        while depth:
            depth -= 1
            node = stack[depth]
            gap = _gap(l0, h0, z_boxes[node, 0, 0], z_boxes[node, 1, 0])
            gap += _gap(l1, h1, z_boxes[node, 0, 1], z_boxes[node, 1, 1])
            gap += _gap(l2, h2, z_boxes[node, 0, 2], z_boxes[node, 1, 2])
            if gap <= reach and node < z_leaves:
                stack[depth], stack[depth + 1], depth = 2 * node + 1, 2 * node, depth + 2
            elif gap <= reach and not (is_symmetric and node - z_leaves < target):
                # Every point is written, and a far one is then overwritten: that saves a branch.
                # The batch always has room for a whole leaf.
                for j in range((node - z_leaves) * z_size, (node - z_leaves + 1) * z_size):
                    a, b, c = z[0, j], z[1, j], z[2, j]
                    batch[0, count], batch[1, count], batch[2, count] = a, b, c
                    sources[count] = j
                    count += _gap(l0, h0, a, a) + _gap(l1, h1, b, b) + _gap(l2, h2, c, c) <= reach
            if count + z_size > _BATCH or (count and not depth):
                for column in range(k):
                    for j in range(count):
                        batch[4 + 2 * column, j] = weights[column, sources[j]]
                _add_batch(near, table, rate, leaf, batch, count)
                for column in range(k if is_symmetric else 0):
                    for j in range(count):
                        if sources[j] >= start + x_size:  # Within the leaf, both orders have come.
                            mirrored[column, sources[j] - offset] += batch[5 + 2 * column, j]
                count = 0
        for column in range(k):
            for i in range(x_size):
                sums[column, start - first * x_size + i] = leaf[5 + 2 * column, i]
    return sums, mirrored
