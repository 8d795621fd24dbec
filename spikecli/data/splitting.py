"""Random splits and subsets of rows. Equal inputs stay together, and classes keep their shares."""

import numpy as np
import pandas as pd

from spikecli.core.errors import InputError, warn
from spikecli.data.sample import Answers


def random_order(count: int, answers: Answers | None, rng: np.random.Generator) -> np.ndarray:
    """An order of `count` rows. If the answers are labels, every beginning of it is stratified."""
    if isinstance(answers, np.ndarray):
        return _stratified_order(answers, np.ones(count), rng)
    return rng.permutation(count)


def choose_test_rows(
    groups: np.ndarray, fraction: float, rng: np.random.Generator, answers: Answers | None = None
) -> np.ndarray:
    """A mask of whole groups, taken in random order until they are nearest to `fraction`.

    Unless `fraction` is 0, each side gets one group at least. If the answers are labels, the
    split is stratified, and a group counts for the class of its first row.
    """
    if fraction == 0:
        return np.zeros(len(groups), dtype=bool)
    _, first_rows, sizes = np.unique(groups, return_index=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError(
            "All rows have the same inputs, so they cannot be split into training and test rows. "
            "Use dataset.test_fraction=0, or give test rows of their own."
        )
    if isinstance(answers, np.ndarray):
        # Backwards, so that the training side is the one that has every class.
        order = _stratified_order(answers[first_rows], sizes, rng)[::-1]
    else:
        order = rng.permutation(len(sizes))
    wanted = fraction * len(groups)
    count = 1 + np.abs(sizes[order[:-1]].cumsum() - wanted).argmin()
    is_test = np.isin(groups, order[:count])
    if abs(is_test.sum() - wanted) > max(1, min(wanted, len(groups) - wanted) / 4):
        warn(
            f"{is_test.sum():,} of {len(groups):,} rows are test rows, far from "
            f"dataset.test_fraction={fraction:g}, because rows with equal inputs stay together."
        )
    return is_test


def _stratified_order(
    labels: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One item of each class, then the others, with each class spread evenly over the order."""
    shuffled = rng.permutation(len(labels))
    own = pd.Series(sizes[shuffled])
    by_class = own.groupby(pd.factorize(labels)[0][shuffled])
    places = (by_class.cumsum() - own / 2) / by_class.transform("sum")
    return shuffled[places.where(by_class.cumcount() > 0, 0).to_numpy().argsort(kind="stable")]
