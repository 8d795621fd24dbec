"""Which rows have the same inputs. A solver merges them, and a split keeps them together."""

import numpy as np


def distinct_rows(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs (m,), rising, and each row's place among those (n,)."""
    if np.diff(np.sort(x[:, 0])).all():  # One column sorts far faster than whole rows do.
        return np.arange(len(x)), np.arange(len(x))
    _, first, sorted_rows = np.unique(x, axis=0, return_index=True, return_inverse=True)
    return np.sort(first), first.argsort().argsort()[sorted_rows.ravel()]
