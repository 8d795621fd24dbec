"""Values that can be read, but do not look like data: totals, row numbers, codes for "missing"."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from spikecli.core.errors import InputError, warn
from spikecli.data.names import listed, option
from spikecli.data.table import Table

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average)\b.*", re.IGNORECASE)
# Runs of nines, the ends of integer types, and the fill values of GRIB and netCDF.
_USUAL_CODE = re.compile(r"-?(99+(\.9+)?|3276[78]|65535|214748364[78]|(1|9\.9+\d*)e\+[23]\d)")
# Fewer different values may be the steps of a design, such as −10, 0 and 5.
_LEAST_VALUES = 5


def refuse_totals(table: Table, numbers: pd.DataFrame) -> None:
    """Refuse a last row that is labelled as a total, or whose numbers are the others' sums."""
    assert table.skipped is not None
    line, array = int(numbers.index[-1]), numbers.to_numpy()
    labels = [
        cell
        for column, cell in enumerate(table.cells.loc[[line]].to_numpy()[0])
        if _TOTAL.fullmatch(str(cell)) and (table.cells[column] == cell).sum() == 1
    ]
    with np.errstate(over="ignore", invalid="ignore"):
        sums = array[:-1].sum(axis=0, where=~np.isnan(array[:-1]))
        known = ~np.isnan(array[-1])
        adds_up = np.allclose(sums[known], array[-1, known], rtol=1e-4, atol=0)
    if labels or (adds_up and len(array) > 3 and array[-1, known].any()):
        reason = f"is labelled {labels[0]!r}" if labels else "is the sum of the rows above it"
        raise InputError(
            f"{table.place(line)} {reason}, so it does not look like data. Leave it out with "
            f"{table.skipped.adding(line)}, or keep it with dataset.check_totals=false."
        )


def require_degrees(table: Table, values: pd.DataFrame) -> None:
    """The first two columns must be a latitude and a longitude."""
    for column, angle, limit in zip(
        map(int, values.columns), ("latitude", "longitude"), (90, 360), strict=False
    ):
        outside = values[column][values[column].abs() > limit]
        if len(outside):
            raise InputError(
                f"{table.place(outside.index[0], column)}: {outside.iloc[0]} is not a {angle} "
                f"from -{limit} to {limit} degrees. dataset.latlon names the latitude first, then "
                "the longitude."
            )


def warn_of_counters(
    table: Table, names: Sequence[str], inputs: np.ndarray, ignored: Sequence[str]
) -> None:
    """Name each column of the inputs (n, columns) that is 0, 1, 2, … or 1, 2, 3, …."""
    if len(names) == 1 or len(inputs) < 10:
        return
    for name, column in zip(names, inputs.T, strict=True):
        if column[0] in (0, 1) and (np.diff(column) == 1).all():
            warn(
                f"The column {name!r} of {table.path} only counts the rows, and is used as "
                f"an input. {option('ignore', [*ignored, name])} leaves it out."
            )


def warn_of_codes(table: Table, numbers: pd.DataFrame) -> None:
    """Name each likely code for a missing value, with all the columns at whose end it lies."""
    lows, highs = numbers.min(), numbers.max()
    codes = {
        float(end)
        for ends in (lows, highs)
        for position, end in ends.items()
        if _is_likely_code(float(end), numbers, position)
    }
    for code in sorted(codes):
        counts = (numbers.loc[:, (lows == code) | (highs == code)] == code).sum()
        found = [f"{counts[i]:,} in {table.names[i]!r}" for i in counts.index]
        override = option("missing_values", [*table.missing_values, *sorted(codes)])
        warn(
            f"{code:.12g} looks like a code for a missing value, and is read as a number. "
            f"{table.path} has {listed(found, str)}. If it is one, set {override} with "
            f"dataset.missing=drop or dataset.missing=impute. If not, "
            f"{option('missing_values', [])} confirms this."
        )


def _is_likely_code(end: float, numbers: pd.DataFrame, position: Hashable) -> bool:
    """Whether a column's least or largest value is a code.

    A code lies apart from all other values, and is a usual one, or a negative whole number that
    repeats below them. Where nothing else is negative, it need not lie as far.
    """
    is_usual = any(_USUAL_CODE.fullmatch(f"{end:.{digits}g}") for digits in (6, 12))
    if not (is_usual or (end < 0 and end.is_integer())):
        return False
    column = numbers[position].dropna()
    others = column[column != end].unique()
    if len(others) < 2:
        return False
    low, high = float(others.min()), float(others.max())
    gap, span = max(low - end, end - high), high - low
    is_far = gap > span or (end < 0 <= low and gap > max(1, span / 10))
    repeats = end < low and (column == end).sum() > 1 and len(others) >= _LEAST_VALUES
    return bool(is_far and (is_usual or repeats))
