"""An order of the points from coarse to fine, and each point's nearest predecessors in it."""

import math

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.core.seeds import Draw
from spikecli.geometry.neighbours import leading_directions, query

# Beyond this many coordinates, a k-d tree is slower than comparing all pairs.
_TREE_DIMENSIONS = 8
# Beyond this many, neighbours are sought among the points' projections on this many directions.
_RANKING_COORDINATES = 96
_GROWTH, _FIRST_TREE = 1.4, 512


def ordered_neighbours(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """An order (n,) of the points x (n, D), and `predecessors` (n, count) in that order.

    They serve a preconditioner, where a misjudged neighbour costs no accuracy.
    """
    if x.shape[1] > _RANKING_COORDINATES:
        x = (x - x.mean(dim=0)) @ leading_directions(x, _RANKING_COORDINATES)
    order = coarse_to_fine(x)
    return order, predecessors(x[order], count)


def coarse_to_fine(x: Tensor) -> Tensor:
    """A permutation (n,) close to the maximin order: each leading part is evenly spread.

    Shuffle the points, and give each its distance ℓ to the nearest earlier one. Any two with
    ℓ ≥ t are at least t apart, so sorting by ℓ yields ever finer nets in O(n log n) time.
    """
    order = torch.as_tensor(Draw().rng("coarse to fine").permutation(len(x)), device=x.device)
    shuffled = x[order]
    gaps = (shuffled - shuffled[predecessors(shuffled, 1)[:, 0]]).norm(dim=1)
    gaps[0] = math.inf
    return order[gaps.argsort(descending=True, stable=True)]


def predecessors(x: Tensor, count: int) -> Tensor:
    """The `count` nearest earlier rows of each row of x, (n, count), with −1 where none is left."""
    nearest = torch.full((len(x), count), -1, device=x.device)
    start = len(x) if x.shape[1] > _TREE_DIMENSIONS else min(len(x), max(_FIRST_TREE, 2 * count))
    _compare_all(x[:start], nearest)
    points = x.cpu().numpy()
    while start < len(x):
        stop = min(len(x), math.ceil(_GROWTH * start))
        nearest[start:stop] = torch.from_numpy(_search_tree(points[:stop], start, count))
        start = stop
    return nearest


def _compare_all(x: Tensor, nearest: Tensor) -> None:
    x, index = x - x.mean(dim=0), torch.arange(len(x), device=x.device)
    squares = x.square().sum(dim=1)
    for rows in row_blocks(len(x), len(x) // 8, x.device):
        # ‖x − z‖² − ‖x‖² ranks the z well enough.
        ranks = torch.addmm(squares[: rows.stop], x[rows], x[: rows.stop].T, alpha=-2)
        ranks[:, rows].masked_fill_(index[rows] >= index[rows, None], math.inf)
        best, columns = ranks.topk(min(nearest.shape[1], rows.stop), largest=False)
        nearest[rows, : columns.shape[1]] = columns.where(best.isfinite(), -1)


def _search_tree(points: np.ndarray, start: int, count: int) -> np.ndarray:
    """The nearest predecessors of the rows from `start` on."""
    tree, nearest = KDTree(points), np.empty((len(points) - start, count), dtype=np.int64)
    open_rows, asked = np.arange(start, len(points)), math.ceil(_GROWTH * count) + 1
    while len(open_rows):
        asked = min(asked, len(points))
        _, found = query(tree, points[open_rows], asked)
        is_earlier = found < open_rows[:, None]
        is_done = is_earlier.sum(axis=1) >= count
        is_kept = is_earlier & (is_earlier.cumsum(axis=1) <= count) & is_done[:, None]
        nearest[open_rows[is_done] - start] = found[is_kept].reshape(-1, count)
        open_rows, asked = open_rows[~is_done], 2 * asked
    return nearest
