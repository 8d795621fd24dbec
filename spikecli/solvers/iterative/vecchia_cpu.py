"""The rows of Vecchia's factor in compiled code, for a kernel whose terms all have formulas.

One group's matrix is too small to fill a vector unit. So a batch of groups is taken in step: each
array has the groups along its last axis, and every innermost loop runs over them. A matrix is kept
as its lower triangle, row after row.
"""

import numpy as np
from numpy import ndarray

from spikecli.core.jit import INLINED, compiled, scratch
from spikecli.core.vector_math import use_widest_vectors
from spikecli.operators.fused.formulas import RADIAL_TABLE, Formula
from spikecli.operators.fused.profiles import Numbers, apply_formula, numbers_of

# A formula is applied to this many entries of all the lanes' matrices at once.
_LANES, _ENTRIES_AT_ONCE = 64, 8


class CompiledRows:
    """For R = Σ weight·formula + diag(added) − LLᵀ.

    Args:
        terms: each weight and formula, with the formula's `padded_features` (n, F) of the points.
        added: of shape (n,).
        floor: the variance (n,) below which a value is rounding noise.
    """

    def __init__(
        self, terms: list[tuple[float, Formula, ndarray]], added: ndarray, floor: ndarray
    ) -> None:
        self._terms = [(weight, numbers_of(formula, False), x) for weight, formula, x in terms]
        self._added, self._floor = added, floor

    def __call__(self, groups: ndarray, low: ndarray) -> ndarray:
        """The rows (g, k) of G for groups (g, k), whose rows of L are `low` (g, k, rank)."""
        count, size = groups.shape
        index = np.arange(-(-count // _LANES) * _LANES).clip(max=count - 1).reshape(-1, _LANES)
        members, (i, j) = groups[index].swapaxes(1, 2).copy(), np.tril_indices(size)
        matrices = np.zeros((len(index), len(i), _LANES))
        if low.size:
            matrices -= (low @ low.swapaxes(1, 2))[:, i, j][index].swapaxes(1, 2)
        for weight, numbers, features in self._terms:
            _add_term(numbers, float(weight), features, members, matrices)
        rows = _last_rows(matrices, members, self._added, self._floor)
        return rows.swapaxes(1, 2).reshape(-1, size)[:count]


@compiled(**INLINED)
def _squared_distances(x: ndarray, z: ndarray, first: int, sign: float, out: ndarray) -> None:
    """‖x − sign·z‖² in each lane of x and z (F, lanes), over the features from `first` on."""
    use_widest_vectors()
    for d in range(first, len(x), 3):
        for lane in range(_LANES):
            u, v = x[d, lane] - sign * z[d, lane], x[d + 1, lane] - sign * z[d + 1, lane]
            w = x[d + 2, lane] - sign * z[d + 2, lane]
            out[lane] = (0.0 if d == first else out[lane]) + u * u + v * v + w * w


@compiled(fastmath={"contract"})
def _add_term(
    numbers: Numbers, weight: float, features: ndarray, members: ndarray, matrices: ndarray
) -> None:
    """Add a term's values among `members` (batches, k, lanes) to `matrices`."""
    use_widest_vectors()
    size, width = members.shape[1], features.shape[1]
    points = np.empty((size, width, _LANES))
    work = scratch(4, _ENTRIES_AT_ONCE * _LANES, features)
    work[:] = 0
    for batch in range(len(members)):
        _gather(features, members[batch], points)
        _add_batch(numbers, weight, points, matrices[batch].ravel(), work, work[3])


@compiled(**INLINED)
def _gather(features: ndarray, members: ndarray, points: ndarray) -> None:
    for i in range(len(members)):
        for lane in range(_LANES):
            for d in range(features.shape[1]):
                points[i, d, lane] = features[members[i, lane], d]


@compiled(**INLINED)
def _add_batch(
    numbers: Numbers,
    weight: float,
    points: ndarray,
    matrix: ndarray,
    work: ndarray,
    scales: ndarray,
) -> None:
    """Add the values among `points` (k, F, lanes) to their flattened `matrix`."""
    use_widest_vectors()
    done = filled = 0
    for i in range(len(points)):
        for j in range(i + 1):
            x, z = points[i], points[j]
            if numbers[0] <= RADIAL_TABLE:
                _squared_distances(x, z, 0, 1.0, work[1, filled:])
            else:
                _squared_distances(x, z, 1, 1.0, work[1, filled:])
                _squared_distances(x, z, 1, -1.0, work[2, filled:])
                for lane in range(_LANES):
                    scales[filled + lane] = x[0, lane] * z[0, lane]
            filled += _LANES
            if filled == len(scales) or done + filled == len(matrix):
                apply_formula(numbers, work, False)
                piece = matrix[done : done + filled]
                for place in range(filled):
                    piece[place] += weight * work[0, place]
                done, filled = done + filled, 0


@compiled(**INLINED)
def _eliminate(lower: ndarray, row: int, other: int, count: int, out: ndarray) -> None:
    """Entry `row + count`, less the dot product of `count` entries from `row` and from `other`."""
    use_widest_vectors()
    for lane in range(_LANES):
        out[lane] = lower[row + count, lane]
    for k in range(0, count - 3, 4):
        a, b = lower[row + k :], lower[other + k :]
        for lane in range(_LANES):
            total = out[lane] - a[0, lane] * b[0, lane] - a[1, lane] * b[1, lane]
            out[lane] = total - a[2, lane] * b[2, lane] - a[3, lane] * b[3, lane]
    for k in range(count - count % 4, count):
        a, b = lower[row + k :], lower[other + k :]
        for lane in range(_LANES):
            out[lane] -= a[0, lane] * b[0, lane]


@compiled(fastmath={"contract"})
def _last_rows(matrices: ndarray, members: ndarray, added: ndarray, floor: ndarray) -> ndarray:
    """The last row (batches, k, lanes) of the inverse of each matrix's Cholesky factor.

    A neighbour that adds only rounding noise to those before it gets the weight 0. A negative
    variance of the point itself is such noise too, and tells its size.
    """
    use_widest_vectors()
    rows, size = np.zeros(members.shape), members.shape[1]
    inverses, rest = np.empty((size, _LANES)), np.empty(_LANES)
    for batch in range(len(members)):
        lower, group, weights = matrices[batch], members[batch], rows[batch]
        for i in range(size):
            row = i * (i + 1) // 2
            for j in range(i):
                _eliminate(lower, row, j * (j + 1) // 2, j, rest)
                for lane in range(_LANES):
                    lower[row + j, lane] = rest[lane] * inverses[j, lane]
            _eliminate(lower, row, row, i, rest)
            for lane in range(_LANES):
                point = group[i, lane]
                variance, least = rest[lane] + added[point], floor[point] / 2
                is_used = i == size - 1 or (variance > least and point != group[-1, lane])
                inverses[i, lane] = is_used / np.sqrt(max(abs(variance), least))
        weights[-1] = 1
        for i in range(size - 1, -1, -1):
            for lane in range(_LANES):
                rest[lane] = weights[i, lane] * inverses[i, lane]
                weights[i, lane] = rest[lane]
            for j in range(i):
                for lane in range(_LANES):
                    weights[j, lane] -= rest[lane] * lower[i * (i + 1) // 2 + j, lane]
    return rows
