"""What can be read, but does not look like data: identifiers, and codes for "missing"."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from spikecli.data.labels import FEW, names_rows
from spikecli.data.numerals import matching
from spikecli.data.tables.cells import Cells

# Runs of nines, the ends of integer types, and the fill values of GRIB and netCDF.
_USUAL_CODE = re.compile(r"-?(99+(\.9+)?|3276[78]|65535|214748364[78]|(1|9\.9+\d*)e\+[23]\d)")
# Fewer different values may be the steps of a design, such as −10, 0 and 5.
_LEAST_VALUES = 5
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|key|no|nr)\.?|id[\W_].*|index|idx|row(_?names?|_?number)?|#|serial)"
    r"|.*[a-z](Id|ID|No|Nr)"
)
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1")
_TIME_NAME = re.compile(
    r"(?i)(.*[\W_])?(t|time|timestamp|date|year|yr|month|week|day|hour|step|epoch|period)s?([\W_].*)?"
)
# Fewer rows may be in order, or all differ, by chance.
_LEAST_ROWS = 10


def is_unnamed(name: str) -> bool:
    """Whether a header's cell is that of the row labels of pandas or R."""
    return bool(_UNNAMED.fullmatch(name))


def has_id_name(name: str) -> bool:
    return is_unnamed(name) or bool(_ID_NAME.fullmatch(name))


def has_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(name))


def are_whole(numbers: np.ndarray) -> bool:
    return not any((part % 1 > 0).any() for part in (numbers[:_LEAST_ROWS], numbers))


def is_numbered(name: str, cells: Cells) -> bool:
    """Whether numbers are labels, as of shops: by their name, or as too long for float64."""
    if (numbers := cells.plain("point")) is None or not are_whole(numbers):
        return False
    is_long = np.fmax.reduce(numbers) > 2**53 and not pa.types.is_floating(cells.array.type)
    return has_id_name(name) or bool(
        is_long and not has_time_name(name) and matching(cells.labels, r"\d*").all()
    )


def is_identifier(name: str, cells: Cells) -> bool:
    """Whether a column of text or of whole numbers names rows, and does not describe them.

    Text does if it seldom repeats. Numbers do if they have an identifier's name and seldom repeat,
    or if they lie so close that measurements would coincide, and yet all differ.
    """
    numbers = cells.plain("point")
    if cells.is_categorical and len(cells.counts) <= FEW:
        return False
    if numbers is not None and not are_whole(numbers):
        return False
    if is_unnamed(name):
        return True
    if numbers is not None and not is_numbered(name, cells):
        return not has_time_name(name) and _is_numbering(numbers)
    counts = cells.counts[~cells.marks()]
    levels, rows = len(counts), counts.sum()
    if levels <= FEW:
        levels = len(set(cells.words[~cells.marks()]))
    if has_id_name(name) and levels > max(FEW, rows / FEW):
        return True
    return names_rows(levels, rows) or levels > max(2, 0.9 * rows)


def _is_numbering(numbers: np.ndarray) -> bool:
    numbers = numbers[np.isfinite(numbers)]
    count, steps = len(numbers), np.diff(numbers)
    if count < _LEAST_ROWS or not steps.all():
        return False
    if (steps == steps[0]).all():
        return True
    expected_ties = count**2 / (2 * np.ptp(numbers))
    return bool(expected_ties > _LEAST_ROWS and np.diff(np.sort(numbers)).all())


def likely_codes(numbers: np.ndarray, elsewhere: Collection[float] = ()) -> tuple[float, ...]:
    """Those values at the ends of a column (m,) that seem to stand for a missing value.

    A code lies apart from all other values, and is a usual one, or a negative whole number that
    repeats below them. Where nothing else is negative, it need not lie as far, and one that
    other columns have (`elsewhere`) need not repeat.
    """
    ends = {float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))}
    candidates = [end for end in ends if _is_usual(end) or (end < 0 and end.is_integer())]
    if not candidates:
        return ()
    known = numbers[np.isfinite(numbers)]
    for codes in (candidates, *([end] for end in candidates)):
        others = known[~np.isin(known, codes)]
        if all(
            _lies_apart(end, others, (known == end).sum() + (end in elsewhere)) for end in codes
        ):
            return tuple(sorted([*codes, *filter(_is_usual, likely_codes(others))]))
    return ()


def _is_usual(value: float) -> bool:
    return any(_USUAL_CODE.fullmatch(f"{value:.{digits}g}") for digits in (6, 12))


def _lies_apart(end: float, others: np.ndarray, count: int) -> bool:
    if not len(others) or (low := others.min()) == (high := others.max()):
        return False
    gap, span = max(low - end, end - high), high - low
    if not (gap > span or (end < 0 <= low and gap > max(1, span / 10))):
        return False
    return _is_usual(end) or (end < low and count > 1 and len(np.unique(others)) >= _LEAST_VALUES)
