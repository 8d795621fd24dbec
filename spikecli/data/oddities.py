"""Values that can be read, but do not look like data: totals, row numbers, codes for "missing"."""

import re
from collections import defaultdict
from collections.abc import Sequence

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
    line, array = int(numbers.index[-1]), numbers.dropna(axis=1, subset=numbers.index[-1:]).values
    labels = [
        cell
        for column, cell in enumerate(table.cells.loc[[line]].to_numpy()[0])
        if _TOTAL.fullmatch(str(cell)) and (table.cells[column] == cell).sum() == 1
    ]
    with np.errstate(over="ignore", invalid="ignore"):
        adds_up = np.allclose(np.nansum(array[:-1], axis=0), array[-1], rtol=1e-4, atol=0)
    if labels or (adds_up and len(array) > 3 and array[-1].any()):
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
    ends, codes = defaultdict(list), set()
    for position, column in zip(numbers.columns, numbers.to_numpy().T, strict=True):
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        for end, others in ((0, values[1:]), (-1, values[:-1])) if len(values) else ():
            ends[float(values[end])].append((table.names[int(position)], counts[end]))
            if _is_likely_code(float(values[end]), counts[end], others):
                codes.add(float(values[end]))
    for code in sorted(codes):
        found = [f"{count:,} in {name!r}" for name, count in dict(ends[code]).items()]
        override = option("missing_values", [*table.missing_values, *sorted(codes)])
        warn(
            f"{code:.12g} looks like a code for a missing value, and is read as a number. "
            f"{table.path} has {listed(found, str)}. If it is one, set {override} with "
            f"dataset.missing=drop or dataset.missing=impute. If not, "
            f"{option('missing_values', [])} confirms this."
        )


def _is_likely_code(value: float, count: int, others: np.ndarray) -> bool:
    """Whether a column's least or largest value is a code, given its other values in order.

    A code lies apart from them all, and is a usual one, or a negative whole number that repeats.
    Where nothing else is negative, it need not lie as far.
    """
    if len(others) < 2:
        return False
    low, high = float(others[0]), float(others[-1])
    gap, span = max(low - value, value - high), high - low
    is_far = gap > span or (value < 0 <= low and gap > max(1, span / 10))
    if _USUAL_CODE.fullmatch(f"{value:.6g}") or _USUAL_CODE.fullmatch(f"{value:.12g}"):
        return is_far
    is_repeated = count > 1 and len(others) >= _LEAST_VALUES
    return is_far and is_repeated and value < min(low, 0) and value.is_integer()
