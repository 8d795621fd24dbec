"""Which rows have the same inputs. A solver merges them, and a split keeps them together."""

import numpy as np
import pandas as pd

from spikecli.core.devices import CPU
from spikecli.core.memory import row_blocks
from spikecli.core.seeds import Draw


def distinct_rows(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs (m,), rising, and each row's place among those (n,)."""
    earliest = np.arange(len(x))
    # Sorting one column, or the hashes, is far quicker than numbering the rows.
    if _are_distinct(x[:, 0]) or _are_distinct(hashes := _hashes(x)):
        return earliest, earliest.copy()
    places = pd.factorize(hashes)[0]
    first = np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))
    later = np.flatnonzero(first[places] != earliest)
    blocks = (later[rows] for rows in row_blocks(len(later), x.shape[1], CPU))
    if all(np.array_equal(x[rows], x[first[places[rows]]], equal_nan=True) for rows in blocks):
        return first, places
    # Different rows share a hash. Sorting whole rows is far slower, and copies them all.
    _, first, places = np.unique(x, axis=0, return_index=True, return_inverse=True)
    return np.unique(first[places.ravel()], return_inverse=True)


def _are_distinct(values: np.ndarray) -> bool:
    ordered = np.sort(values)
    return bool((ordered[1:] != ordered[:-1]).all())


def _hashes(x: np.ndarray) -> np.ndarray:
    """A number (n,) that equal rows share, and that different rows almost never do."""
    factors = Draw().rng("row hash").integers(2**64, size=x.shape[1], dtype=np.uint64) | 1
    hashes = np.empty(len(x), np.uint64)
    for rows in row_blocks(len(x), x.shape[1], CPU):
        bits = np.add(x[rows], 0.0, dtype=np.float64).view(np.uint64)  # The sum makes 0 of −0.
        hashes[rows] = (bits ^ (bits >> 32)) @ factors  # Round numbers have only high bits.
    return hashes
