"""An order of the points from coarse to fine, and each point's nearest predecessors in it."""

import math

import torch
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.core.seeds import Draw

# Fewer points are compared in less time than it takes to load compiled code.
_LEAST_FOR_TREE = 2048


def ordered_neighbours(x: Tensor, count: int) -> Tensor:
    """For each row of x (n, D), its `count` nearest predecessors from coarse to fine, and itself.

    They serve a preconditioner in a few coordinates, where a k-d tree is quick.

    Returns:
        Rows of x, as int32 of shape (n, count + 1). A point that has too few predecessors stands
        in for the missing ones.
    """
    order = coarse_to_fine(x)
    earlier = predecessors(x[order], count)
    groups = earlier.new_empty(len(x), count + 1)
    for rows in row_blocks(len(x), count, x.device):
        itself = order[rows, None]
        found = order[earlier[rows]].where(earlier[rows] >= 0, itself)
        groups[order[rows]] = torch.cat([found, itself], dim=1).int()
    return groups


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
    if len(x) < _LEAST_FOR_TREE or not count:
        return _compare_all(x, count)
    from spikecli.geometry.ranked_tree import search_predecessors  # It imports numba.

    return torch.as_tensor(search_predecessors(x.numpy(force=True), count), device=x.device)


def _compare_all(x: Tensor, count: int) -> Tensor:
    nearest = torch.full((len(x), count), -1, dtype=torch.int32, device=x.device)
    x, index = x - x.mean(dim=0), torch.arange(len(x), device=x.device)
    squares = x.square().sum(dim=1)
    for rows in row_blocks(len(x), len(x) // 8, x.device):
        # ‖x − z‖² − ‖x‖² ranks the z well enough.
        ranks = torch.addmm(squares[: rows.stop], x[rows], x[: rows.stop].T, alpha=-2)
        ranks[:, rows].masked_fill_(index[rows] >= index[rows, None], math.inf)
        best, columns = ranks.topk(min(count, rows.stop), largest=False)
        nearest[rows, : columns.shape[1]] = columns.where(best.isfinite(), -1)
    return nearest
