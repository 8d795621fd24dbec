"""Vecchia's sparse G with GᵀG ≈ R⁻¹, for R = K + diag(ridges) − LLᵀ.

A row of G takes a point's value less its best prediction from the nearest earlier points, scaled
to variance 1. That is the last row of the inverse Cholesky factor of R on this group of points.
"""

import math

import numpy as np
import torch
from numpy import ndarray
from scipy.sparse import csr_array
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.core.progress import Advance, task
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import map_tiles, slices
from spikecli.kernels import Dirac, Kernel
from spikecli.kernels.evaluation import group_matrices
from spikecli.operators import Request
from spikecli.operators.choice import untransformed
from spikecli.operators.fused.formulas import Formula, formula_for
from spikecli.operators.rates import RATES, STARTUP

# A task's matrices have about this many entries, and so stay in the cache.
_ENTRIES_PER_TASK, _LEAST_GROUPS = 2**18, 64

Terms = list[tuple[float, Formula, ndarray]]


def vecchia(
    kernel: Kernel, points: Points, groups: Tensor, ridges: Tensor, floor: Tensor, factor: Tensor
) -> tuple[csr_array, Tensor]:
    """G (n, n), and GL (n, rank).

    Args:
        kernel: k.
        points: the n distinct points.
        groups: each point's predecessors and then itself, (n, k), from `ordered_neighbours`.
        ridges: of shape (n,).
        floor: the variance (n,) below which a value is rounding noise. It is added to the ridges.
        factor: L, of shape (n, rank).
    """
    (n, size), x = groups.shape, points.values
    weights, whitened = x.new_empty(n, size), x.new_empty(factor.shape)
    with task("Vecchia factor", n) as advance:
        if (compiled := _formulas(kernel, points, size)) is None:
            arguments = (groups, ridges + floor, floor, factor, weights, whitened)
            _fill_by_torch(kernel, x, *arguments, advance)
        else:
            terms, height = compiled
            arguments = (groups, ridges + floor + height, floor, factor, weights, whitened)
            _fill_compiled(terms, *(tensor.numpy() for tensor in arguments), advance=advance)
    starts = np.arange(0, n * size + 1, size, dtype=np.int32 if n * size < 2**31 else np.int64)
    arrays = (weights.cpu().numpy().ravel(), groups.cpu().numpy().ravel(), starts)
    return csr_array(arrays, shape=(n, n)), whitened


def _formulas(kernel: Kernel, points: Points, size: int) -> tuple[Terms, float] | None:
    """The terms as compiled code takes them, and the Dirac terms' height, if that code serves."""
    is_worth_loading = len(points) * size**2 * RATES["cpu"].torch_value > STARTUP["cpu"]
    if not (points.values.is_cpu and points.has_few_coordinates and is_worth_loading):
        return None
    terms, height = [], 0.0
    for weight, part, _ in kernel.terms():
        if type(part) is Dirac:
            height += weight
            continue
        term, request = untransformed(part, Request(points, points, columns=0))
        if not request.is_plain or (formula := formula_for(term, request)) is None:
            return None
        terms.append((weight, formula, formula.padded_features(request.z.values)))
    return terms, height


def _fill_compiled(
    terms: Terms,
    groups: ndarray,
    added: ndarray,
    floor: ndarray,
    factor: ndarray,
    weights: ndarray,
    whitened: ndarray,
    *,
    advance: Advance,
) -> None:
    from spikecli.solvers.iterative.vecchia_cpu import CompiledRows  # It imports numba.

    rows_of, (n, size) = CompiledRows(terms, added, floor), groups.shape

    def fill(rows: slice, _: slice) -> int:
        low = factor[groups[rows]].astype(float, copy=False)
        weights[rows] = rows_of(groups[rows], low)
        whitened[rows] = (weights[rows, None] @ low)[:, 0]
        return len(low)

    step = _LEAST_GROUPS * math.ceil(
        _ENTRIES_PER_TASK / size / (size + factor.shape[1]) / _LEAST_GROUPS
    )
    for done in map_tiles(fill, [(rows, slice(size)) for rows in slices(n, step)], True):
        advance(done)


def _fill_by_torch(
    kernel: Kernel,
    x: Tensor,
    groups: Tensor,
    added: Tensor,
    floor: Tensor,
    factor: Tensor,
    weights: Tensor,
    whitened: Tensor,
    advance: Advance,
) -> None:
    size = groups.shape[1]
    last = x.new_zeros(size, 1)
    last[-1] = 1
    for rows in row_blocks(
        len(x), size * max(factor.shape[1] // 4, x.shape[1] // 4, size), x.device
    ):
        group = groups[rows].long()
        absent = (group == group[:, -1:]) & (last.T == 0)
        low = factor.index_select(0, group.ravel()).unflatten(0, group.shape).double()
        local = group_matrices(kernel, x[group]).baddbmm_(low, low.mT, alpha=-1)
        if absent.any():
            local.masked_fill_(absent[:, None] | absent[:, :, None], 0)
        local.diagonal(dim1=1, dim2=2).add_(added[group].masked_fill(absent, 1))
        lower, failed = torch.linalg.cholesky_ex(local)
        row = torch.linalg.solve_triangular(lower.mT, last, upper=True)[..., 0]
        alone = last.T * local[:, -1, -1:].maximum(floor[rows, None]).rsqrt()
        weights[rows] = row.where(failed[:, None] == 0, alone)
        whitened[rows] = torch.bmm(weights[rows, None], low)[:, 0]
        advance(len(group))
