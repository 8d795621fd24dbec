"""Which rows have the same inputs. A solver merges them, and a split keeps them together."""

import numpy as np

from spikecli.core.hardware import CPU
from spikecli.core.memory import row_blocks
from spikecli.core.seeds import Draw


def distinct_rows(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs (m,), rising, and each row's place among those (n,)."""
    earliest = np.arange(len(x))
    ordered = np.sort(x[:, 0])
    if (ordered[1:] != ordered[:-1]).all():  # One column sorts far faster than whole rows do.
        return earliest, earliest.copy()
    # Sorting whole rows copies them all, so only those that share a hash are sorted.
    _, hashes, counts = np.unique(_hashes(x), return_inverse=True, return_counts=True)
    if len(shared := np.flatnonzero(counts[hashes] > 1)):
        _, first, alike = np.unique(x[shared], axis=0, return_index=True, return_inverse=True)
        earliest[shared] = shared[first[alike.ravel()]]
    return np.unique(earliest, return_inverse=True)


def _hashes(x: np.ndarray) -> np.ndarray:
    """A number (n,) that equal rows share, and that different rows almost never do."""
    factors = Draw().rng("row hash").integers(2**64, size=x.shape[1], dtype=np.uint64) | 1
    hashes = np.empty(len(x), np.uint64)
    for rows in row_blocks(len(x), x.shape[1], CPU):
        bits = np.add(x[rows], 0.0, dtype=np.float64).view(np.uint64)  # The sum makes 0 of −0.
        hashes[rows] = (bits ^ (bits >> 32)) @ factors  # Round numbers have only high bits.
    return hashes
