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


def with_rule(rows: Rows, coding: Coding, split: Split, group: str | None) -> Rows:
    """The rows with the groups and the times that the split, the tuning and `std` all respect."""
    groups, split = _copies(coding, rows.inputs, np.asarray(rows.y)), "group" if group else split
    if groups is not None and (count := len(groups) - groups.max() - 1) > len(groups) / 50:
        note(f"{count:,} rows repeat others, and are held out with them.")
    if split in ("auto", "time") and (found := _times(coding, rows, split == "time")):
        note(f"The rows are in time, by {found[0]}, so tests and tuning use the latest ones.")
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
    """The latest date among the inputs, or else a rising number with a time's name.

    If a split by time was asked for, the order of the rows stands in. A row without a date counts
    as the earliest.
    """
    dates, numbers = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for column, times in zip(coding.columns, rows.inputs.numpy().T, strict=True):
        is_named = column.kind == "number" and oddities.has_time_name(column.name)
        if not (column.kind == "date" or is_named) or not np.fmin.reduce(times) < np.fmax.reduce(
            times
        ):
            continue
        # A lone input is more often the x of a curve than a series to forecast.
        if is_named and not (is_asked or (len(coding.columns) > 1 and (np.diff(times) > 0).all())):
            continue
        found = numbers if is_named else dates
        found[repr(column.name)] = np.where(np.isnan(times), np.nanmin(times), times)
    if dates:
        return max(dates.items(), key=lambda named: np.median(named[1]))
    in_order = ("their order", np.arange(float(len(rows.inputs)))) if is_asked else None
    return next(iter(numbers.items()), in_order)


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
