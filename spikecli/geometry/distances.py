"""Euclidean distances and angles that keep their digits, however close two points are.

With few coordinates they come from differences. With many, ‖x‖² + ‖z‖² − 2x·z on centred points is
far quicker, but it cancels for close pairs. Those are computed again from their differences.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.geometry.tiles import Tile, slices

# Up to this many coordinates, differences and k-d trees are the quicker way.
FEW_COORDINATES = 16
# A pair is close if r² is below this share of ‖x‖² + ‖z‖². Any other loses 7 bits at most.
CLOSE_SHARE = 2.0**-7
# With fewer points on a side, centring them costs more than the matrix product saves.
_LEAST_POINTS = 8
# A pair that is picked out costs as much as this many in a whole block.
_PICKING_COST = 8
_BLOCK_WIDTH = {"cpu": 512, "cuda": 4096}


def distances(x: Tensor, z: Tensor) -> Tensor:
    """r = ‖xᵢ − zⱼ‖ for all pairs, each to a few roundings of its own size.

    Args:
        x: points of shape (m, D), or a batch of them, (g, m, D).
        z: points of shape (n, D), or (g, n, D).

    Returns:
        The distances, of shape (m, n) or (g, m, n).

    Example:
        >>> x = torch.tensor([[0.0, 0.0], [3.0, 4.0]], dtype=torch.float64)
        >>> distances(x, x[:1]).tolist()
        [[0.0], [5.0]]
    """
    is_small = min(x.shape[-2], z.shape[-2]) < _LEAST_POINTS or x.shape[:-2] != z.shape[:-2]
    if x.shape[-1] <= FEW_COORDINATES or is_small or x.requires_grad or z.requires_grad:
        return _from_differences(x, z)
    centre = z.mean(dim=-2, keepdim=True)
    v = z - centre
    u = v if x is z else x - centre
    sizes = u.norm(dim=-1).square()[..., None] + v.norm(dim=-1).square()[..., None, :]
    squares = (u @ v.mT).mul_(-2).add_(sizes)
    is_close = ~(squares > sizes.mul_(CLOSE_SHARE))  # So is a pair whose squares overflow.
    *batch, rows, columns = is_close.nonzero(as_tuple=True)
    if _PICKING_COST * len(rows) > squares.numel():
        return _from_differences(x, z)
    r = squares.sqrt_()
    r[(*batch, rows, columns)] = paired_distances(x, z, (*batch, rows), (*batch, columns))
    return r


def paired_distances(
    x: Tensor, z: Tensor, rows: tuple[Tensor, ...], columns: tuple[Tensor, ...]
) -> Tensor:
    """‖x[rows] − z[columns]‖ (p,) from differences, for indices (p,) into the leading axes."""
    r = x.new_empty(len(rows[0]))
    for some in row_blocks(len(r), x.shape[-1], x.device):
        left, right = (tuple(index[some] for index in side) for side in (rows, columns))
        r[some] = (x[left] - z[right]).norm(dim=-1)
    return r


def directions(x: Tensor) -> tuple[Tensor, Tensor]:
    """‖x‖ (…, n, 1) and x/‖x‖ (…, n, D), which is 0 at the origin."""
    norms = x.norm(dim=-1, keepdim=True)
    return norms, x / norms.where(norms > 0, 1.0)


def norms_and_angles(x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """‖xᵢ‖‖zⱼ‖ and the angle between xᵢ and zⱼ, each (m, n), accurate near 0 and near π."""
    (x_norm, u), (z_norm, v) = directions(x), directions(z)
    return x_norm * z_norm.mT, 2 * torch.atan2(distances(u, v), distances(u, -v))


def pair_blocks(x: Tensor, z: Tensor) -> Iterator[Tile]:
    """The rows and columns of blocks of bounded size that cover all pairs of x and z.

    With many coordinates a block is not too flat, so that its matrix product is efficient.
    """
    width = len(z)
    if x.shape[1] > FEW_COORDINATES:
        width = min(width, _BLOCK_WIDTH[x.device.type])
    for rows in row_blocks(len(x), width, x.device):
        yield from ((rows, columns) for columns in slices(len(z), max(1, width)))


def evenly_spaced(x: Tensor, count: int) -> Tensor:
    """At most `count` rows, from all over x."""
    return x[:: math.ceil(len(x) / count)]


def _from_differences(x: Tensor, z: Tensor) -> Tensor:
    if x.is_cpu:
        return torch.cdist(x, z, compute_mode="donot_use_mm_for_euclid_dist")
    # On CUDA that call launches a block of threads for each pair.
    batch = math.prod(torch.broadcast_shapes(x.shape[:-2], z.shape[:-2]))
    blocks = list(row_blocks(x.shape[-2], batch * math.prod(z.shape[-2:]), x.device)) or [slice(0)]
    strips = [(x[..., rows, None, :] - z[..., None, :, :]).norm(dim=-1) for rows in blocks]
    return torch.cat(strips, dim=-2) if len(strips) > 1 else strips[0]
