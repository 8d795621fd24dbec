"""Nearest points and close pairs, exactly: by k-d trees, or with many coordinates by blocks."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.core.seeds import Draw
from spikecli.geometry.distances import (
    distances,
    evenly_spaced,
    pair_blocks,
    paired_distances,
)
from spikecli.geometry.points import Points
from spikecli.geometry.tiles import map_tiles, square_tiles, tile_size

_SCREENING_COORDINATES, _SAMPLE = 48, 509
_SCREENING_SETUP = 3e6
# Picking out a pair costs as much as this many pairs of a matrix product.
_PICKING_COST = 64
# Differences beat BLAS up to so many coordinates, and from so many pairs repay loading numba.
_MOST_COMPILED, _COMPILED_FROM = 128, 1e8
# More than float32 can lose where it underflows.
_UNDERFLOW = 1e-30


class Pairs(NamedTuple):
    """x[rows[i]] and z[columns[i]] lie at the distance r[i]. Each is an array (p,)."""

    rows: np.ndarray
    columns: np.ndarray
    r: np.ndarray


def nearest(x: Tensor, z: Points, count: int) -> tuple[Tensor, Tensor]:
    """The distances and indices (m, count) of each row's nearest points in z, nearest first."""
    if z.has_few_coordinates:
        gaps, places = query(z.tree, x.numpy(force=True), count)
        return torch.as_tensor(gaps, device=x.device), torch.as_tensor(places, device=x.device)
    r = x.new_full((len(x), count), math.inf)
    indices = torch.zeros(r.shape, dtype=torch.long, device=x.device)
    for rows, columns in pair_blocks(x, z.values):
        block = distances(x[rows], z.values[columns])
        least, found = block.topk(min(count, block.shape[1]), largest=False)
        r[rows], kept = torch.cat([r[rows], least], dim=1).topk(count, largest=False)
        indices[rows] = torch.cat([indices[rows], found + columns.start], dim=1).gather(1, kept)
    return r, indices


def search_time(x: Points, z: Points, reach: float) -> float:
    """The nominal time of `close_pairs` on the CPU, beyond that for each point and each pair."""
    # Sorting is enough where about one other point is that near in the first coordinate.
    if z.values.shape[1] <= 3 or reach * len(z) < float(z.values[:, 0].std(correction=0)):
        return 0.0
    return min(_tree_time(x, z), _screening_time(x, z))


def _tree_time(x: Points, z: Points) -> float:
    """Each coordinate more than doubles it."""
    return len(x) * 20 * 2.5 ** z.values.shape[1] if z.has_few_coordinates else math.inf


def _screening_time(x: Points, z: Points) -> float:
    pairs = len(x) * len(z) / (2 if x is z else 1)
    return _SCREENING_SETUP + pairs * (0.2 + z.values.shape[1] / 100)


def least_distance(x: Points) -> float:
    """The distance of the closest pair among two or more points."""
    if _tree_time(x, x) < _screening_time(x, x):
        return float(nearest(x.values, x, 2)[0][:, 1].min())
    sample = evenly_spaced(x.values, _SAMPLE)
    least = [float(distances(sample, sample).fill_diagonal_(math.inf).min())]
    for rows, columns, r in _screened_pairs(x, x, lambda: least[-1]):
        least.append(float(r[rows != columns].min(initial=least[-1])))
    return least[-1]


def close_pairs(x: Points, z: Points, reach: float, most: int) -> Pairs | None:
    """Every pair closer than `reach`, or None if there are more than about `most`."""
    if (pairs := _pairs_by_sorting(x, z, reach)) is not None:
        return pairs
    if _tree_time(x, z) < _screening_time(x, z):
        return _pairs_by_tree(x.values.cpu().numpy(), z.tree, reach, most)
    found = [Pairs(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for pairs in _screened_pairs(x, z, lambda: reach):
        found.append(pairs)
        if (most := most - len(pairs.r)) < 0:
            return None
    return _joined(found)


def query(
    tree: KDTree, x: np.ndarray, count: int, reach: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices (m, count) of each row's nearest points; ∞ beyond `reach`."""
    r, indices = tree.query(x, count, distance_upper_bound=reach, workers=torch.get_num_threads())
    return np.reshape(r, (len(x), count)), np.reshape(indices, (len(x), count))


def leading_directions(x: Tensor, count: int) -> Tensor:
    """Orthonormal columns (D, count or fewer) along which the points x (n, D) vary about most."""
    sample = evenly_spaced(x, _SAMPLE)
    sample = sample - sample.mean(dim=0)
    basis = torch.as_tensor(Draw().rng("directions").normal(size=(x.shape[1], count))).to(x)
    for _ in range(2):
        basis = torch.linalg.qr(sample.T @ (sample @ basis)).Q
    return basis


def _pairs_by_sorting(x: Points, z: Points, reach: float) -> Pairs | None:
    """The close pairs, but only where the first coordinate alone rules out nearly all others."""
    (x_order, sought), (order, line) = x.line, z.line  # A search is far quicker for sorted values.
    starts = line.searchsorted(sought - reach)
    counts = line.searchsorted(sought + reach, "right") - starts
    if counts.sum() > 2 * len(x):
        return None
    rows = x_order.repeat(counts)
    columns = order[np.arange(len(rows)) + (starts + counts - counts.cumsum()).repeat(counts)]
    left, right = (torch.as_tensor(index, device=x.values.device) for index in (rows, columns))
    r = paired_distances(x.values, z.values, (left,), (right,)).cpu().numpy()
    return Pairs(*(values[r < reach] for values in (rows, columns, r)))


def _pairs_by_tree(x: np.ndarray, tree: KDTree, reach: float, most: int) -> Pairs | None:
    open_rows, count, found = np.arange(len(x)), 2, []
    while len(open_rows):
        if len(open_rows) * count > most:
            return None
        r, columns = query(tree, x[open_rows], count, reach)
        is_full = np.isfinite(r[:, -1])  # Such a row may have more neighbours: ask again.
        row, place = np.nonzero(np.isfinite(r) & ~is_full[:, None])
        found.append(Pairs(open_rows[row], columns[row, place], r[row, place]))
        open_rows, count, most = open_rows[is_full], 4 * count, most - len(row)
    return _joined(found)


def _screened_pairs(x: Points, z: Points, reach: Callable[[], float]) -> Iterator[Pairs]:
    """The pairs closer than `reach()`, tile by tile. The reach may shrink along the way.

    Float32 gives a lower bound on each distance, and only the pairs that it cannot rule out are
    measured.
    """
    u, v, unit = _screening_features(x, z, reach())
    left, right = (u.numpy(), v.numpy()) if u.is_cpu else (u, v)
    is_compiled = u.is_cpu and u.shape[1] <= _MOST_COMPILED and len(x) * len(z) >= _COMPILED_FROM

    def screen(rows: slice, columns: slice) -> Tensor:
        is_open: Any
        if is_compiled:
            is_open = _by_differences(left[rows, :-2], right[columns, :-2] / -2, reach() / unit)
        else:
            is_open = left[rows] @ right[columns].T <= (reach() / unit) ** 2
        is_open = is_open.reshape(-1)
        return torch.from_numpy(np.flatnonzero(is_open)) if u.is_cpu else torch.argwhere(is_open)

    size = tile_size(len(x), len(z), u.device) * (2 if is_compiled else 1)
    tiles = square_tiles(len(x), len(z), size, x is z)
    for (rows, columns), places in zip(tiles, map_tiles(screen, tiles, u.is_cpu), strict=True):
        if not len(places):
            continue
        ours, theirs = x.values[rows], z.values[columns]
        i, j = places.ravel() // len(theirs), places.ravel() % len(theirs)
        if _PICKING_COST * len(i) > len(ours) * len(theirs):
            r = distances(ours, theirs)[i, j]
        else:
            r = paired_distances(ours, theirs, (i,), (j,))
        found = (i + rows.start, j + columns.start, r)
        pairs = Pairs(*(values[r < reach()].cpu().numpy() for values in found))
        yield pairs
        if x is z and rows != columns:
            yield Pairs(pairs.columns, pairs.rows, pairs.r)


def _by_differences(x: Any, z: Any, reach: float) -> np.ndarray:
    """Which pairs (m, n) may have been within `reach` before their norms ≤ 1 were rounded."""
    from spikecli.geometry.differences import are_within, tiled  # It imports numba.

    eps = float(np.finfo(x.dtype).eps)
    limit = (reach + 2 * eps) ** 2 * (1 + (x.shape[1] + 8) * eps)
    return are_within(np.ascontiguousarray(x), tiled(z), len(z), limit)


def _screening_features(x: Points, z: Points, reach: float) -> tuple[Tensor, Tensor, float]:
    """u and v with uᵢ·vⱼ ≤ (‖xᵢ − zⱼ‖/unit)² in spite of rounding, and that unit.

    A projection shortens every distance, so it loses no close pair. Measured data such as images
    vary along few directions. Where those rule out nearly all pairs of a sample, they are enough.
    """
    basis, unit = None, x.extent(z) or 1.0
    if z.values.shape[1] > 2 * _SCREENING_COORDINATES:
        basis = leading_directions(z.values, _SCREENING_COORDINATES)
        samples = evenly_spaced(x.values, 61), evenly_spaced(z.values, _SAMPLE)
        gaps = distances(*((sample - z.centre) @ basis for sample in samples))
        if 2 * _PICKING_COST * float((gaps < reach).double().mean()) > 1:
            basis = None
    # A GPU may be set to multiply float32 with fewer digits.
    dtype = torch.float32 if z.values.is_cpu else torch.float64

    def features(points: Tensor) -> Tensor:
        """The coordinates, a little less than their squared norm, and 1."""
        centred = (points - z.centre).div_(unit)
        kept = centred if basis is None else centred @ basis
        slack = 4 * (points.shape[1] + 8) * torch.finfo(dtype).eps
        square = kept.norm(dim=1).square() - slack * centred.norm(dim=1).square() - _UNDERFLOW
        return torch.column_stack(
            [kept.to(dtype), square.to(dtype), torch.ones_like(square).to(dtype)]
        )

    def by_blocks(points: Tensor) -> Tensor:
        return torch.cat(
            [
                features(points[rows])
                for rows in row_blocks(len(points), points.shape[1], points.device)
            ]
        )

    u = by_blocks(x.values)
    v = u.clone() if x is z else by_blocks(z.values)
    v[:, :-2] *= -2
    v[:, -2:] = v[:, -2:].flip(1)
    return u, v, unit


def _joined(found: list[Pairs]) -> Pairs:
    return Pairs(*(np.concatenate(pieces) for pieces in zip(*found, strict=True)))
