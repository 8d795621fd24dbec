"""What can be read, but does not look like data: identifiers, and codes for "missing"."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from spikecli.core.suffixes import PICTURE_SUFFIXES
from spikecli.data.labels import FEW, names_rows
from spikecli.data.numerals import matching
from spikecli.data.tables.cells import Cells

# Runs of nines, the ends of integer types, and the fill values of GRIB and netCDF.
_USUAL_CODE = re.compile(r"-?(99+(\.9+)?|3276[78]|65535|214748364[78]|(1|9\.9+\d*)e\+[23]\d)")
# Fewer different values may be the steps of a design, such as −10, 0 and 5.
_LEAST_VALUES = 15
# Fewer rows may be in order, or all differ, by chance. Fewer subjects are a category.
_LEAST_ROWS, _LEAST_SUBJECTS = 10, 5

_SUBJECT = "subject|patient|participant|respondent|person|speaker|user|customer|client"
_ITEM = "sample|record|order|case|invoice|ticket|row|serial|item|obs|observation|entry"
_SUBJECT_NAME = re.compile(rf"(?i)({_SUBJECT})[\W_]?(id|no|nr|number|code)?")
_ID_NAME = re.compile(
    rf"(?i:({_SUBJECT}|{_ITEM})[\W_]?(id|no|nr|number|code|names?)?|.*[\W_](id|uuid|key|no|nr)\.?"
    r"|id([\W_].*)?|[gu]?uid|key|index|idx|#|sku)|.*[a-z](Id|ID|No|Nr)"
)
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1")
_TIME = "t|time|timestamp|date|year|yr|jahr|année|año|month|week|day|hour|step|epoch|period"
_TIME_NAME = re.compile(rf"(?i)(.*[\W_])?({_TIME})s?([\W_].*)?")
# What is often measured, or set, in steps of one.
_MEASURE = "x\\d?|n|k|age|dose|temp|temperature|size|length|depth|height|weight|wavelength|distance"
_MEASURE_NAME = re.compile(rf"(?i)(.*[\W_])?({_MEASURE}|{_TIME})s?([\W_].*)?")


def is_unnamed(name: str) -> bool:
    """Whether a header's cell is that of the row labels of pandas or R."""
    return bool(_UNNAMED.fullmatch(name))


def has_id_name(name: str) -> bool:
    return is_unnamed(name) or bool(_ID_NAME.fullmatch(name))


def has_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(name))


def are_picture_names(texts: Collection[str]) -> bool:
    return 2 * sum(text.lower().endswith(PICTURE_SUFFIXES) for text in texts) > len(texts)


def are_whole(numbers: np.ndarray) -> bool:
    return not any((part > np.floor(part)).any() for part in (numbers[:_LEAST_ROWS], numbers))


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

    Text does if it seldom repeats, and so do numbers under an identifier's name. Other numbers do
    if they count the rows. The codes of subjects do, however often they repeat.
    """
    numbers = cells.plain("point")
    if cells.is_categorical and len(cells.counts) <= FEW:
        return False
    if numbers is not None and not are_whole(numbers):
        return False
    if is_unnamed(name):
        return True
    if numbers is not None and not is_numbered(name, cells):
        return not _MEASURE_NAME.fullmatch(name) and _is_numbering(numbers)
    counts = cells.counts[~cells.marks()]
    levels, rows = len(counts), counts.sum()
    if levels <= FEW:
        levels = len(set(cells.words[~cells.marks()]))
    if _SUBJECT_NAME.fullmatch(name) and levels >= _LEAST_SUBJECTS:
        return bool(matching(cells.labels, r".*\d.*").any()) or names_rows(levels, rows)
    if has_id_name(name) and levels > max(FEW, rows / FEW):
        return True
    return names_rows(levels, rows) or levels > max(2, 0.9 * rows)


def _is_numbering(numbers: np.ndarray) -> bool:
    """Whether whole numbers (m,) nearly all differ, though so close that measurements would not."""
    known = np.sort(numbers[np.isfinite(numbers)])
    count, steps = len(known), np.diff(known)
    if count < max(_LEAST_ROWS, 0.95 * len(numbers)) or (steps == 0).mean() > 0.02:
        return False
    if (steps == steps[0]).all():  # Wider equal steps are those of a design.
        return bool(steps[0] == 1)
    expected_ties = count**2 / (2 * np.ptp(known))
    return bool(expected_ties > max(_LEAST_ROWS, 10 * (steps == 0).sum()))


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
    if not (gap > (3 if end > high else 1) * span or (end < 0 <= low and gap > max(1, span / 10))):
        return False
    return _is_usual(end) or (end < low and count > 1 and len(np.unique(others)) >= _LEAST_VALUES)
