"""Numbers written as text: with a decimal point or a decimal comma, and with a unit."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Mark = Literal["point", "comma"]

_SPACERS = " '’\u00a0\u2009\u202f"
_CELLS_SAMPLED = 500


def _pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACERS}][0-9]{{3}})+"
    in_lakhs = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|" * (thousands == ",")
    digits = f"(?:(?:{in_lakhs}[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"[-+−]?{digits}(?:[eE][-+−]?[0-9]+)?"


_PATTERNS: dict[Mark, str] = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
_NUMBER = re.compile("|".join(_PATTERNS.values()))
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|INR|JPY|CNY|CAD|AUD|Rs\.?|kr\.?|zł"
_FACTORS = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_BLANK = "[ \u00a0\u2009\u202f]?"
_BEFORE = re.compile(rf"(\(?[-+−]?){_BLANK}(.*?){_BLANK}([-+−]?)")
_AFTER = re.compile(rf"{_BLANK}(?:({'|'.join(filter(None, _FACTORS))})\b)?{_BLANK}(.*?)([-)]?)")
_USUAL_UNIT = (
    rf"{_CURRENCY}|[%‰]|°[CF]?|[gtmslLhVWKM]|(?i:[kmµ]g|lbs?|oz|[kcmµn]m|mi|ft|in|yd|[mc]l|gal|[mµn]s"
    r"|sec|min|hrs?|(?:hour|day|week|month|year)s?|[kmgt]b|[kmg]?hz|[km]?wh|[km]w|b?hp|cc|mph|km/h"
    r"|m[2²]|sq ?ft)"
)
# Any word may be a unit, but not the letter of a code such as 12A, nor the ending of 2nd.
_UNIT = rf"{_USUAL_UNIT}|\pL[\pL/²³.]{{1,9}}|sq\. ft\.?"
_ORDINAL = "st|nd|rd|th"


class Quantities(NamedTuple):
    """Cells (m,) as `numerals` times `factors`, in `units`. A factor of NaN marks other text."""

    numerals: pa.Array
    factors: np.ndarray
    units: np.ndarray


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return bool(_NUMBER.fullmatch(text))


def matching(cells: pa.Array | Sequence[str], pattern: str) -> np.ndarray:
    """Which cells (m,) match a regular expression as a whole."""
    text = cells if isinstance(cells, pa.Array | pa.ChunkedArray) else pa.array(cells, pa.string())
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$"), dtype=bool)


def are_usual_units(units: Sequence[str]) -> np.ndarray:
    return matching(units, _USUAL_UNIT)


def quantities(cells: pa.Array) -> Quantities:
    """Split cells (m,) such as 7, 65kg, $2.5K, (1,200) or 14%, which is 0.14.

    Example:
        >>> found = quantities(pa.array(["-$2.5K", "65 kg", "B7"]))
        >>> found.numerals.to_pylist(), found.factors.tolist(), found.units.tolist()
        (['2.5', '65', '7'], [-1000.0, 1.0, nan], ['$', 'kg', ''])
    """
    parts = pc.extract_regex(
        cells, r"(?s)^(?P<before>\D*?)(?P<numeral>[.,]?\d(?:.*\d)?\.?|)(?P<after>\D*)$"
    )
    numerals = parts.field("numeral")
    around = pc.binary_join_element_wise(parts.field("before"), parts.field("after"), "0")
    affixes = pc.dictionary_encode(pc.if_else(matching(numerals, _NUMBER.pattern), around, None))
    # The last entry is for the cells that hold no number.
    read = [*(_affix(*both.split("0")) for both in affixes.dictionary.to_pylist()), (np.nan, "")]
    factors, units = np.array([factor for factor, _ in read]), [unit for _, unit in read]
    is_unit = matching(units, f"|{_UNIT}") & ~matching(units, _ORDINAL)
    is_suffix = np.array([not unit.endswith("\n") for unit in units])
    is_unit |= ~is_suffix & matching(units, f"(?:{_CURRENCY})\n")
    factors[~is_unit] = np.nan
    names = np.where(np.isnan(factors), "", np.array([unit.strip() for unit in units], object))
    rows = affixes.indices.fill_null(-1).to_numpy()
    return Quantities(numerals, factors[rows], names[rows])


def _affix(before: str, after: str) -> tuple[float, str]:
    """The factor and the unit that stand around a number. A unit before it ends in a newline."""
    first, last = _BEFORE.fullmatch(before), _AFTER.fullmatch(after)
    if not (first and last) or ("(" in before) != (")" in after):
        return np.nan, ""
    if first[2] and last[2] and not last[2].startswith("/"):
        return np.nan, ""
    if last[1] and after[0].isspace() and not (first[2] or last[2]):
        return 1, last[1]  # 280 K is a temperature.
    # 1 day and 2 days have one unit.
    unit = f"{first[2]}\n" if first[2] else re.sub(r"(?<=[a-z]{3})s$", "", last[2])
    sign = -1 if re.search("[-−(]", first[1] + first[3] + last[3]) else 1
    return sign * _FACTORS[last[1] or ""] / {"%": 100, "‰": 1000}.get(unit, 1), unit


def parse_plain(cells: pa.Array, mark: Mark) -> np.ndarray | None:
    """The float64 nearest to each cell (m,), or None unless all are bare, ungrouped numbers."""
    if mark == "comma":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def parse(cells: pa.Array, mark: Mark) -> np.ndarray:
    """The float64 nearest to each cell (m,), and NaN where a cell is not a number."""
    digits = pc.if_else(matching(cells, _PATTERNS[mark]), cells, None)
    if not matching(cells, "[-+0-9.,eE]*").all():
        digits = pc.replace_substring_regex(digits, f"[{_SPACERS}]", "")
        digits = pc.replace_substring(digits, "−", "-")
    digits = pc.replace_substring(digits, "," if mark == "point" else ".", "")
    return np.array(pc.replace_substring(digits, ",", ".").cast(pa.float64()))


def shown_mark(columns: Sequence[pa.Array]) -> Mark | None:
    """The decimal mark that most cells prove, as 0,5 and 1,234.5 do, or None if none does."""
    samples = []
    for column in columns:
        for sign in ",.":
            rows = np.flatnonzero(pc.match_substring(column, sign))
            samples += column.take(rows[:: 1 + len(rows) // _CELLS_SAMPLED]).to_pylist()
    point, comma = (matching(samples, pattern) for pattern in _PATTERNS.values())
    if not (point != comma).any():
        return None
    return "comma" if comma.sum() > point.sum() else "point"


def are_ambiguous(cells: pa.Array, signs: str) -> np.ndarray:
    """Which cells (m,) are numbers under both marks, like 1,234, with one of these signs."""
    return matching(cells, f"[-+−]?[1-9][0-9]{{0,2}}[{signs}][0-9]{{3}}")
