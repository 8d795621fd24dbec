"""Which rows of a table depend on one another: copies, rows of one subject, and rows in time."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.errors import note
from spikecli.data.copies import copy_groups, joined
from spikecli.data.encoders import LatLon, rounding_of
from spikecli.data.names import loose
from spikecli.data.sample import Rows
from spikecli.data.tables import oddities
from spikecli.data.tables.cells import Cells
from spikecli.data.tables.coding import Coding

Split = Literal["auto", "random", "time", "group"]

_YEAR_NAMES = {"year", "jahr", "année", "año"}
# Fewer different times are no series.
_LEAST_TIMES = 5


def with_rule(rows: Rows, coding: Coding, split: Split, group: str | None) -> Rows:
    """The rows with the groups and the times that the split, the tuning and `std` all respect."""
    groups, split = _copies(coding, rows.inputs, np.asarray(rows.y)), "group" if group else split
    if groups is not None and (count := len(groups) - groups.max() - 1) > len(groups) / 50:
        note(f"{count:,} rows repeat others. No split separates a row from its copies.")
    if split in ("auto", "time") and (found := _times(coding, rows, split == "time")):
        other = " dataset.split=random takes any rows instead." * (split == "auto")
        note(f"Validation and tests are on the latest rows, by {found[0]}.{other}")
        return replace(rows, groups=groups, times=found[1])
    for name in coding.identifiers if split != "random" else ():
        is_id = oddities.has_id_name(name) and not oddities.is_unnamed(name)
        if not (loose(name) == loose(group) if group else is_id):
            continue
        assert rows.identifiers is not None
        cells = Cells.of(rows.identifiers[name])
        is_known = ~cells.marks(coding.missing_values)
        if cells.counts[is_known].max(initial=0) > 1:
            note(f"Rows with one {name!r} are held out together.")
            subjects = np.where(is_known[cells.rows], cells.rows, -1)
            return replace(rows, groups=_merged(groups, subjects))
    return replace(rows, groups=groups)


def _copies(coding: Coding, x: Tensor, y: np.ndarray) -> np.ndarray | None:
    is_category = [column.kind == "category" for column in coding.columns]
    if coding.columns[0].kind == "angle":
        x, is_category = LatLon()(x), [False, *is_category]
    y = pd.factorize(y)[0] if y.dtype == object else y
    # A column that is constant but for rounding sets no rows apart.
    if any(is_constant := [rounding_of(column) is not None for column in x.numpy().T]):
        x = x.masked_fill(torch.tensor(is_constant), 0)
    return copy_groups(x.numpy(), y.reshape(len(x), -1), np.array(is_category))


def _times(coding: Coding, rows: Rows, is_asked: bool) -> tuple[str, np.ndarray] | None:
    """The rows' times and their source: the latest date, a year, or a number with a time's name.

    A number counts only if the table runs along it, unless a split by time was asked for. The
    order of the rows then stands in last. A row without a time counts as the earliest.
    """
    columns = dict(zip(coding.columns, rows.inputs.numpy().T, strict=True))
    numbers = {loose(c.name): times for c, times in columns.items() if c.kind == "number"}
    dates = [(column.name, times) for column, times in columns.items() if column.kind == "date"]
    found = sorted(dates, key=lambda named: -np.nanmedian(named[1]))
    for name in _YEAR_NAMES & numbers.keys():
        # A series or a panel moves on by a year at most, but where its next country begins.
        if is_asked or (np.abs(np.diff(numbers[name])) <= 1).mean() > 3 / 4:
            within = 32 * np.nan_to_num(numbers.get("month", 0)) + np.nan_to_num(
                numbers.get("day", 0)
            )
            found.append((name, 1000 * numbers[name] + within))
    for column, times in columns.items():
        # A lone input is more often the x of a curve than a series to forecast.
        if column.kind == "number" and oddities.has_time_name(column.name):
            steps = np.sign(np.diff(times))
            is_series = len(columns) > 1 and abs(steps.sum()) == len(steps)
            if is_series or (is_asked and loose(column.name) in ("t", "time", "timestamp")):
                found.append((column.name, times))
    for name, times in found:
        if len(pd.unique(times[:: 1 + len(times) // 10_000])) >= (2 if is_asked else _LEAST_TIMES):
            return repr(name), np.where(np.isnan(times), np.nanmin(times), times)
    return ("their order", np.arange(float(len(rows.inputs)))) if is_asked else None


def _merged(groups: np.ndarray | None, subjects: np.ndarray) -> np.ndarray | None:
    """The finest groups (n,) that keep both together. The subject −1 is unknown."""
    pairs, rows = [], np.arange(len(subjects))
    for labels in (subjects, rows if groups is None else groups):
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        pairs.append(np.column_stack([rows, first[inverse]])[labels >= 0])
    return joined(len(rows), np.vstack(pairs))


def shared_groups(coding: Coding, train: Rows, test: Rows) -> np.ndarray | None:
    """The copies among the training rows and then the test rows, taken together."""
    y = np.concatenate([np.asarray(train.y), np.asarray(test.y)])
    return _copies(coding, torch.cat([train.inputs, test.inputs]), y)
