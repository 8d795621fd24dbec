"""Vecchia's factor for many coordinates, where a point needs hundreds of neighbours.

The points of a cell share theirs: the cell's own earlier points, and a border of the nearest points
in earlier cells. One Cholesky factor then gives all the cell's rows of G, by matrix products.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy import ndarray
from scipy.sparse import csr_array
from torch import Tensor

from spikecli.core.progress import track
from spikecli.geometry.cells import equal_cells
from spikecli.geometry.neighbours import leading_directions
from spikecli.geometry.points import Points
from spikecli.kernels import Kernel
from spikecli.operators import Request, operator_for
from spikecli.solvers.iterative.nystrom import empty

# Beyond this many coordinates, nearness is judged along as many leading directions.
_COORDINATES = 48
# A border has so many times its cell's points. It is chosen among the second number of times as
# many, which are the nearest to the cell's mean.
_BORDER, _CANDIDATES = 2, 24


@dataclass(frozen=True, eq=False)
class CellRows:
    """G (c·b, n), or its transpose, with as much of a sparse array's behaviour as is needed.

    Args:
        weights: the b rows of each of c cells on its g points, (c, b, g). Spare ones are 0.
        groups: the matrix (c·g, n) that picks out those points.
        is_transposed: whether this stands for Gᵀ.
    """

    weights: ndarray
    groups: csr_array
    is_transposed: bool = False

    @property
    def T(self) -> Self:  # noqa: N802
        return replace(self, is_transposed=not self.is_transposed)

    def __mul__(self, other: Self) -> Self:
        """Entry by entry, with another on the same groups."""
        return replace(self, weights=self.weights * other.weights)

    def __matmul__(self, columns: ndarray) -> ndarray:
        cells, k = len(self.weights), columns.shape[1]
        if self.is_transposed:
            shares = self.weights.swapaxes(1, 2) @ columns.reshape(cells, -1, k)
            return self.groups.T @ shares.reshape(-1, k)
        return (self.weights @ (self.groups @ columns).reshape(cells, -1, k)).reshape(-1, k)


def bordered_cells(x: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    """The rows of x (n, D) in cells of about this size: each one's border, and its own rows."""
    x = x - x.mean(dim=0)
    if x.shape[1] > _COORDINATES:
        x = x @ leading_directions(x, _COORDINATES)
    levels = max(0, round(math.log2(len(x) / size)))
    cells = torch.as_tensor(equal_cells(x.numpy(force=True), levels), device=x.device)
    is_real = cells < len(x)
    order = cells[is_real]
    x = (x[order] / x.abs().max().clamp(min=1e-300)).float()
    found, start, squares = [], 0, x.square().sum(dim=1)
    for stop in is_real.sum(dim=1).cumsum(0).tolist():
        cell = x[start:stop]
        gaps = torch.addmv(squares[:start], x[:start], cell.mean(dim=0), alpha=-2)
        near = gaps.topk(min(start, _CANDIDATES * _BORDER * size), largest=False).indices
        gaps = torch.addmm(squares[near, None], x[near], cell.T, alpha=-2)
        # Each point's own nearest come first, or the crowded points would fill the border.
        gaps = (gaps - gaps.amin(dim=0)).amin(dim=1) if start else squares[:0]
        border = gaps.topk(min(start, _BORDER * size), largest=False).indices
        found.append((order[near[border]], order[start:stop]))
        start = stop
    return found


def cell_vecchia(
    kernel: Kernel,
    points: Points,
    cells: list[tuple[Tensor, Tensor]],
    ridges: Tensor,
    floor: Tensor,
    factor: Tensor,
) -> tuple[CellRows, Tensor]:
    """As `vecchia`, with `bordered_cells` in the place of its groups. G's rows go cell by cell."""
    size = max(len(cell) for _, cell in cells)
    index = np.zeros((len(cells), size + len(cells[-1][0])), int)
    weights = np.zeros((len(cells), size, index.shape[1]))
    whitened = empty(len(cells) * size, factor.shape[1], factor.dtype, factor.device).zero_()
    matrix = operator_for(kernel, Request(points, points, columns=0))
    for c, (border, cell) in enumerate(track(cells, "Vecchia factor")):
        group = torch.cat([border, cell])
        low = factor[group].double()
        local = matrix.groups(group[None])[0].addmm_(low, low.T, alpha=-1)
        local.diagonal().add_(ridges[group] + floor[group])
        lower, failed = torch.linalg.cholesky_ex(local)
        if failed:
            lower = local.diagonal().maximum(floor[group]).sqrt().diag()
        last = torch.eye(len(group)).to(local)[len(border) :]
        rows = torch.linalg.solve_triangular(lower, last, upper=False, left=False)
        whitened[c * size :][: len(cell)] = rows @ low
        weights[c, : len(cell), : len(group)] = rows.numpy(force=True)
        index[c, : len(group)] = group.numpy(force=True)
    picks = np.ones(index.size), index.ravel(), np.arange(index.size + 1)
    return CellRows(weights, csr_array(picks, shape=(index.size, len(points)))), whitened
