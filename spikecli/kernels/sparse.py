"""Thin spikes as sparse matrices, whose entries are found by sorting or with a k-d tree."""

import math

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array
from scipy.spatial import KDTree
from torch import Tensor

from spikecli.kernels.base import Kernel
from spikecli.kernels.radial import Dirac, Gaussian, Laplace, Matern, Radial, distances

# Entries below this share of the spike's height are left out: 10,000 of them make one rounding.
NEGLIGIBLE = 1e-20
# An entry from the tree costs as much as a hundred or so fused evaluations.
_LARGEST_DENSITY = 1 / 200
# This keeps memory linear in the number of points.
_ENTRIES_PER_POINT = 32
# The tree compares squared distances, strictly.
_LEAST_REACH = 1e-150


def sparse_matrix(kernel: Kernel, x: Tensor, z: Tensor) -> csr_array | None:
    """k(x, z) (m, n) for one term, or None unless it is a built-in radial kernel and thin here."""
    if not (isinstance(kernel, Radial) and looks_thin(kernel, x, z)):
        return None
    if not (x.sum() + z.sum()).isfinite():
        return None
    search = (_reach(kernel), x.cpu().numpy(), z.cpu().numpy())
    pairs = _pairs_by_sorting(*search) or _pairs_by_tree(*search)
    if pairs is None:
        return None
    rows, columns, r = pairs
    values = kernel.profile(torch.from_numpy(r)).numpy()
    return csr_array((values, (rows, columns)), shape=(len(x), len(z)))


def looks_thin(kernel: Kernel, x: Tensor, z: Tensor) -> bool:
    """Whether a sample of the pairs suggests that `sparse_matrix` will succeed."""
    if not isinstance(kernel, Radial) or type(kernel) not in (Dirac, Laplace, Gaussian, Matern):
        return False
    gaps = distances(evenly_spaced(x, 61), evenly_spaced(z, 509))
    return float(((gaps > 0) & (gaps < _reach(kernel))).double().mean()) <= _LARGEST_DENSITY


def sparse_product(matrix: csr_array | csc_array, columns: Tensor) -> Tensor:
    """matrix·columns, on the device of `columns`. SciPy adds in a fixed order; CUDA would not."""
    return torch.from_numpy(matrix @ columns.cpu().numpy()).to(columns.device)


def nearest_in(
    tree: KDTree, x: np.ndarray, count: int, reach: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices (m, count ≥ 2) of each row's nearest points; ∞ beyond `reach`."""
    r, indices = tree.query(x, count, distance_upper_bound=reach, workers=torch.get_num_threads())
    return np.asarray(r), np.asarray(indices)


def evenly_spaced(x: Tensor, count: int) -> Tensor:
    """At most `count` rows, from all over x."""
    return x[:: math.ceil(len(x) / count)]


def _reach(kernel: Radial) -> float:
    """A distance beyond which the kernel is negligible."""
    if isinstance(kernel, Dirac):
        return _LEAST_REACH
    length = kernel.arguments()["bandwidth"] ** (0.5 if isinstance(kernel, Gaussian) else 1)
    radii = length * torch.logspace(0, 4, 65, dtype=torch.float64)
    beyond = radii[kernel.profile(radii) < NEGLIGIBLE]
    return max(float(beyond[0]), _LEAST_REACH) if len(beyond) else math.inf


def _pairs_by_sorting(reach: float, x: np.ndarray, z: np.ndarray) -> list[np.ndarray] | None:
    """As `_pairs_by_tree`, but only where the first coordinate alone rules out nearly all pairs."""
    x_order, order = x[:, 0].argsort(), z[:, 0].argsort()
    sought, line = x[x_order, 0], z[order, 0]  # A search is far quicker for values in order.
    starts = line.searchsorted(sought - reach)
    counts = line.searchsorted(sought + reach, "right") - starts
    if counts.sum() > 2 * len(x):
        return None
    rows = x_order.repeat(counts)
    columns = order[np.arange(len(rows)) + (starts + counts - counts.cumsum()).repeat(counts)]
    r = np.linalg.norm(x.take(rows, axis=0) - z.take(columns, axis=0), axis=1)
    return [values[r < reach] for values in (rows, columns, r)]


def _pairs_by_tree(reach: float, x: np.ndarray, z: np.ndarray) -> list[np.ndarray] | None:
    """The rows, columns and distances of the close pairs, or None if there are too many."""
    tree, budget = KDTree(z, balanced_tree=False), _ENTRIES_PER_POINT * (len(x) + len(z))
    open_rows, count, found = np.arange(len(x)), 2, []
    while len(open_rows):
        if len(open_rows) * count > budget:
            return None
        r, columns = nearest_in(tree, x[open_rows], count, reach)
        is_full = np.isfinite(r[:, -1])  # Such a row may have more neighbours: ask again.
        row, place = np.nonzero(np.isfinite(r) & ~is_full[:, None])
        found.append((open_rows[row], columns[row, place], r[row, place]))
        open_rows, count, budget = open_rows[is_full], 4 * count, budget - len(row)
    return [np.concatenate(pieces) for pieces in zip(*found, strict=True)]
