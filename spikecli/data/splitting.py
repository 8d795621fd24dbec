"""Splits and subsets of rows. Groups stay together, and classes keep their shares."""

import numpy as np
import pandas as pd

from spikecli.core.errors import InputError, warn
from spikecli.core.seeds import Draw
from spikecli.data.sample import Answers, Rows

# A later repeat of a split by time ends after this share of the rows at least.
_EARLIEST_END = 0.5


def random_order(count: int, answers: Answers | None, rng: np.random.Generator) -> np.ndarray:
    """An order of `count` rows. If the answers are labels, every beginning of it is stratified."""
    if isinstance(answers, np.ndarray):
        return _stratified_order(answers, np.ones(count), rng)
    return rng.permutation(count)


def split(rows: Rows, fraction: float, draw: Draw) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the training rows and of the test rows.

    Whole groups are held out until their share is nearest to `fraction`, and each side gets one at
    least. Rows with `times` are tested on the latest. Their later repeats each end at a random
    earlier time, so that the repeats differ. Other rows are taken in random order, stratified if
    the answers are labels.
    """
    count, rng = len(rows.inputs), draw.rng("test rows")
    if fraction == 0:
        return np.arange(count), np.arange(0)
    groups = rows.groups if rows.times is None else rows.times
    members, sizes = np.arange(count), np.ones(count, dtype=int)
    if groups is not None:
        groups = pd.factorize(groups, sort=rows.times is not None)[0]
        sizes, members = np.bincount(groups), np.empty(groups.max() + 1, dtype=int)
        members[groups] = np.arange(count)
    if len(sizes) < 2:
        raise InputError(
            "All rows have the same inputs, group or time, so they cannot be split into training "
            "and test rows. Use dataset.test_fraction=0, or give test rows of their own."
        )
    if rows.times is not None:
        end = rng.uniform(_EARLIEST_END, 1) if draw.repeat else 1
        order = np.arange(max(2, round(end * len(sizes))))[::-1]
    elif isinstance(rows.y, np.ndarray):
        # Backwards, so that the training side is the one that has every class.
        order = _stratified_order(rows.y[members], sizes, rng)[::-1]
    else:
        order = rng.permutation(len(sizes))
    totals = sizes[order].cumsum()
    wanted = fraction * totals[-1]
    held = 1 + np.abs(totals[:-1] - wanted).argmin()
    if abs(totals[held - 1] - wanted) > max(1, min(wanted, totals[-1] - wanted) / 4):
        warn(
            f"{totals[held - 1]:,} of {totals[-1]:,} rows are test rows, far from "
            f"dataset.test_fraction={fraction:g}, because the rows of a group or a time stay "
            "together."
        )
    sides = np.zeros(len(sizes), dtype=np.int8)
    sides[order[held:]], sides[order[:held]] = 1, 2
    sides = sides if groups is None else sides[groups]
    return np.flatnonzero(sides == 1), np.flatnonzero(sides == 2)


def _stratified_order(
    labels: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One item of each class, then the others, with each class spread evenly over the order."""
    shuffled = rng.permutation(len(labels))
    weights = pd.Series(sizes[shuffled])
    by_class = weights.groupby(pd.factorize(labels)[0][shuffled])
    places = (by_class.cumsum() - weights / 2) / by_class.transform("sum")
    return shuffled[places.where(by_class.cumcount() > 0, 0).to_numpy().argsort(kind="stable")]
