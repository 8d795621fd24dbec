"""Which rows are copies of one another, and so must not lie on both sides of a split.

Equal inputs need not be copies. The runs of a design repeat their inputs, and so will new rows:
they are replicates, and are held out one by one. Rows are copies if they agree beyond chance.
"""

import numpy as np
import pandas as pd
import scipy  # Its subpackages load on first use.

from spikecli.core.seeds import Draw
from spikecli.data.duplicates import distinct_rows

# A row is a replicate if independent columns would give it so many equals on average,
_BY_CHANCE = 0.05
# or if so many different targets were measured at its inputs.
_MEASUREMENTS = 5
# Near copies are sought in so many random directions, first among so many neighbouring rows,
_DIRECTIONS, _ROWS_SAMPLED = 6, 4000
# and at these distances, in units of the columns' spread.
_RADII = 10.0 ** -np.arange(1, 9)


def copy_groups(x: np.ndarray, y: np.ndarray, is_category: np.ndarray) -> np.ndarray | None:
    """A number (n,) that copies share, or None if there are none.

    Args:
        x: the inputs (n, columns), with NaN for a missing value.
        y: the targets (n, k), as numbers.
        is_category: which columns of x hold levels.
    """
    both = np.hstack([x, y])
    both[np.isnan(both)] = np.inf
    first, cells = distinct_rows(both[:, : x.shape[1]])
    if len(first) == len(x):
        return joined(len(x), _near_pairs(both))
    # So few ties are no design, and can stay together whatever they are.
    if len(x) - len(first) < len(x) / 1000:
        return joined(len(x), np.vstack([_near_pairs(both), _links(first[cells])]))
    distinct, rows = distinct_rows(both)
    codes, levels = zip(*map(pd.factorize, both.T), strict=True)
    counts = np.array(list(map(len, levels)))
    is_coarse = (counts**2 <= 4 * len(distinct)) & (2 * counts <= len(distinct))
    is_coarse[: x.shape[1]] |= is_category
    columns = list(zip(codes, is_coarse, strict=True))
    is_measured = (np.bincount(cells[distinct]) >= _MEASUREMENTS)[cells]
    # At equal inputs, targets that are merely close are precise measurements.
    near = distinct[_near_pairs(both[distinct])]
    is_rounded = np.isclose(y[near[:, 0]], y[near[:, 1]], rtol=1e-4, atol=0).all(axis=1)
    links = [
        _links(first[cells], _beyond_chance(columns[: x.shape[1]], cells) & ~is_measured),
        _links(distinct[rows], _beyond_chance(columns, rows)),
        near[is_rounded | (cells[near[:, 0]] != cells[near[:, 1]])],
    ]
    return joined(len(x), np.vstack(links))


def _links(earliest: np.ndarray, is_linked: np.ndarray | bool = True) -> np.ndarray:
    """Pairs (p, 2) of a row and the earliest (n,) of its equals."""
    rows = np.flatnonzero(is_linked & (earliest != np.arange(len(earliest))))
    return np.column_stack([rows, earliest[rows]])


def joined(count: int, pairs: np.ndarray) -> np.ndarray | None:
    """The connected groups (count,) of rows that `pairs` (p, 2) link, or None without a link."""
    if not len(pairs):
        return None
    graph = scipy.sparse.coo_array((np.ones(len(pairs), dtype=bool), tuple(pairs.T)), (count,) * 2)
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])


def _beyond_chance(columns: list[tuple[np.ndarray, bool]], equal: np.ndarray) -> np.ndarray:
    """Which rows (n,) would hardly have an equal if the columns were independent.

    `equal` (n,) numbers the distinct rows. Each column numbers its values, and says whether they
    are few. Where they are many, a row's equals do not count towards its value's frequency.
    """
    count, sizes = len(equal), np.bincount(equal)[equal]
    tied = np.flatnonzero((sizes > 1) & (sizes**2 < count) | (sizes == 2))
    expected = np.full(len(tied), float(count))
    for codes, is_coarse in columns:
        expected *= (np.bincount(codes)[codes[tied]] - sizes[tied] * (not is_coarse)) / count
        if not (expected >= _BY_CHANCE).any():
            break
    found = np.zeros(count, dtype=bool)
    found[tied] = expected < _BY_CHANCE
    return found


def _near_pairs(rows: np.ndarray) -> np.ndarray:
    """Pairs (p, 2) of distinct rows (n, columns) that differ by rounding alone.

    Chance gives ten times as many pairs, at least, within ten times the distance. Copies give a
    distance at which that count stalls.
    """
    sample = rows[:: 1 + len(rows) // _ROWS_SAMPLED]
    sample = np.sort(np.where(np.isinf(sample), np.nan, sample), axis=0)
    known = np.isfinite(sample).sum(axis=0) - 1
    least, low, high, most = (
        np.nan_to_num(np.take_along_axis(sample, (share * known).astype(int)[None], 0)[0])
        for share in (0, 0.1, 0.9, 1)
    )
    spreads = np.where(high > low, high / 2 - low / 2, most / 2 - least / 2)
    # A column that is constant but for rounding says nothing.
    varies = spreads > 1e-14 * np.abs(high)
    directions = Draw().rng("copies").normal(size=(rows.shape[1], _DIRECTIONS))
    directions *= varies[:, None] / np.sqrt(directions.size)
    with np.errstate(over="ignore"):
        scaled = rows - low
        scaled /= np.where(varies, spreads, 1)
    np.clip(scaled, -1e6, 1e6, out=scaled)
    along = scaled @ directions[:, 0]
    middle = max(0, (len(rows) - _ROWS_SAMPLED) // 2)
    ends = [middle, min(len(rows), middle + _ROWS_SAMPLED) - 1]
    slab = np.argpartition(along, ends)[ends[0] : ends[1] + 1]
    tree = scipy.spatial.KDTree(scaled[slab] @ directions)
    pairs = (np.asarray(tree.count_neighbors(tree, _RADII)) - len(slab)) // 2
    stalls = (pairs[1:] > 0) & (pairs[:-1] < 2 * pairs[1:]) & (pairs[1:] <= 10 * len(slab))
    # A few pairs may stall by chance, and are too few to matter.
    stalls &= pairs[1:] >= max(3, len(slab) / 400)
    if not stalls.any():
        return np.empty((0, 2), dtype=int)
    tree = scipy.spatial.KDTree(scaled @ directions, balanced_tree=False)
    return np.asarray(tree.query_pairs(_RADII[1:][stalls.argmax()], output_type="ndarray"))
