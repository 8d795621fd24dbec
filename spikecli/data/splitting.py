"""A random split of rows in which equal inputs stay on one side."""

import numpy as np

from spikecli.core.errors import InputError, warn


def choose_test_rows(groups: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of whole groups, taken in random order until they are nearest to `fraction`.

    Unless `fraction` is 0, each side gets one group at least.
    """
    if fraction == 0:
        return np.zeros(len(groups), dtype=bool)
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise InputError(
            "All rows have the same inputs, so they cannot be split into training and test rows. "
            "Use dataset.test_fraction=0 or dataset.test_path."
        )
    order, wanted = rng.permutation(len(sizes)), fraction * len(groups)
    count = 1 + np.abs(sizes[order[:-1]].cumsum() - wanted).argmin()
    is_test = np.isin(groups, order[:count])
    if abs(is_test.sum() - wanted) > max(1, min(wanted, len(groups) - wanted) / 4):
        warn(
            f"{is_test.sum():,} of {len(groups):,} rows are test rows, far from "
            f"dataset.test_fraction={fraction:g}, because rows with equal inputs stay together."
        )
    return is_test
