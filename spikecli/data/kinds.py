"""What each input column of a training file holds: numbers, true/false, dates or categories."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from spikecli.core.errors import InputError, warn
from spikecli.data import dates, numerals
from spikecli.data.coding import Column
from spikecli.data.labels import in_order, names_rows, warn_of_spellings
from spikecli.data.names import listed, option
from spikecli.data.reading import FLAGS, Reader

MOST_LEVELS = 1000
# A column is one of numbers without a closer look if this many cells, spread over it, are numbers.
_CELLS_SAMPLED = 9
_SHORT_YEAR = r"\d{1,2}[-/. ]+\w+[-/. ]+\d\d\b"


def find_columns(
    reader: Reader, positions: Sequence[int], angles: Collection[int], categories: Collection[int]
) -> dict[int, Column]:
    """The `Column` at each position. Those in `angles` and `categories` have that kind.

    A column is what most of it is, so that a typing error among numbers or dates is refused when
    it is read, and does not turn them all into categories.
    """
    table = reader.table
    rows = np.linspace(0, len(table.cells) - 1, _CELLS_SAMPLED).astype(int)
    samples, types = table.cells.iloc[rows].to_numpy(object), table.cells.dtypes
    columns = {}
    for position in positions:
        is_numeric = types[position].kind in "fiu" or all(map(_is_number, samples[:, position]))
        if position in categories:
            columns[position] = _category(reader, position, is_confirmed=True)
        elif position in angles:
            columns[position] = Column(table.names[position], "angle")
        elif is_numeric:
            columns[position] = Column(table.names[position])
        elif kind := {"M": "date", "m": "time"}.get(types[position].kind):
            columns[position] = Column(table.names[position], kind)  # type: ignore[arg-type]
        else:
            columns[position] = _from_text(reader, position)
    return columns


def _is_number(cell: object) -> bool:
    return numerals.is_number(str(cell))


def _from_text(reader: Reader, position: int) -> Column:
    table, name = reader.table, reader.table.names[position]
    if table.is_nested(position):
        return Column(name)  # It is refused when it is read.
    labels = table.words(position)
    counts = labels[~table.is_missing(labels)].value_counts(sort=False)
    distinct = pd.Series(counts.index, dtype=labels.dtype)

    def are_most(chosen: np.ndarray) -> bool:
        return bool(2 * counts[chosen].sum() >= counts.sum() or 2 * chosen.sum() >= len(chosen))

    if are_most(numerals.is_quantity(distinct)):
        return Column(name)
    if distinct.str.lower().isin(list(FLAGS)).all():
        return Column(name, "flag")
    if are_most(~np.isnan(dates.parse_times(distinct))):
        return Column(name, "time")
    if are_most(~np.isnan(next(iter(dates.best_orders(distinct).values())))):
        order = reader.date_order_of(position, "auto")
        if reader.date_order == "auto" and not dates.shows_order(distinct, order):
            order = "auto"  # New rows must then show their own.
        if distinct.str.match(_SHORT_YEAR).any():
            warn(
                f"The column {name!r} of {table.path} has years of two digits, which are read as "
                "1969 to 2068."
            )
        return Column(name, "date", date_order=order)
    return _category(reader, position, is_confirmed=False)


def _category(reader: Reader, position: int, is_confirmed: bool) -> Column:
    table, name = reader.table, reader.table.names[position]
    labels, where = table.words(position), f"column {name!r} of {table.path}"
    labels = labels[~table.is_missing(labels) | _marks_kept(reader, position, labels, is_confirmed)]
    levels = in_order(labels.unique())
    found = (
        f"{len(levels):,} different values in {len(labels):,} rows, such as {listed(levels[:3])}"
    )
    remedies = [f"leave it out with {override}" for override in reader.leave_out([position])]
    if len(levels) > MOST_LEVELS:
        fault = f"has more than the limit of {MOST_LEVELS:,} levels"
    elif not is_confirmed and _is_identifier(len(levels), len(labels)):
        remedies += [f"keep it with {override}" for override in reader.as_categories(position)]
        fault = "looks like an identifier, from which nothing can be learnt"
    else:
        warn_of_spellings(levels, f"The {where}", "level")
        return Column(name, "category", levels)
    advice = ", or ".join(["Group its values", *remedies])
    raise InputError(f"The {where} {fault}: it has {found}. {advice}.")


def _marks_kept(reader: Reader, position: int, labels: pd.Series, is_confirmed: bool) -> np.ndarray:
    """Which labels (m,) are levels although they could mark a missing value, as NA and None do."""
    table, is_mark = reader.table, reader.table.is_word_for_missing(labels)
    marks = in_order(labels[is_mark])
    where = f"In the column {table.names[position]!r} of {table.path}, {listed(marks)} is read as"
    is_kept = is_confirmed or reader.missing == "refuse"
    if marks and is_kept:
        codes = option("missing_values", [*table.missing_values, *marks])
        warn(
            f"{where} a level. If it marks a missing value, set {codes} with dataset.missing=drop "
            "or dataset.missing=impute."
        )
    elif "none" in map(str.lower, marks):  # Often a true level, as in None, Mild and Severe.
        (override,) = reader.as_categories(position)
        warn(f"{where} a missing value. If it is a level, set {override}.")
    return is_mark & is_kept


def _is_identifier(levels: int, rows: int) -> bool:
    return names_rows(levels, rows) or levels > max(2, 0.9 * rows)
