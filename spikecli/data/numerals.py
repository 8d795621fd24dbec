"""Numbers written as text, with a decimal point or a decimal comma."""

import re
from typing import Literal

import numpy as np
import pandas as pd

Mark = Literal["point", "comma"]

_SPACERS = " '’\u00a0\u2009\u202f"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACERS}][0-9]{{3}})+"
    digits = f"(?:(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"[-+−]?{digits}(?:[eE][-+−]?[0-9]+)?"


_PATTERNS: dict[Mark, str] = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
_AFTER_A_NUMBER = f"[-)%‰°$€£¥*{_SPACERS}]*|[°{_SPACERS}]+[^ 0-9]+"
_QUANTITY = f"[-<>≤≥~($€£¥ ]*(?:[Ii]nf|{'|'.join(_PATTERNS.values())})(?:{_AFTER_A_NUMBER})"


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return any(re.fullmatch(pattern, text) for pattern in _PATTERNS.values())


def is_quantity(cells: pd.Series) -> np.ndarray:
    """Which cells (m,) are numbers, bare or with a sign or a unit: 7, <0.1, $5, 12% or 3 kg."""
    return cells.str.fullmatch(_QUANTITY).to_numpy(bool)


def parse(cells: pd.Series, mark: Mark) -> np.ndarray:
    """The float64 nearest to each cell, and NaN where a cell is not a number."""
    valid = cells.str.fullmatch(_PATTERNS[mark])
    digits = cells.where(valid, "nan").str.replace("−", "-")
    digits = digits.str.replace(f"[{',' if mark == 'point' else '.'}{_SPACERS}]", "", regex=True)
    # pandas' own conversion can be one unit off in the last place; NumPy's is exact.
    return digits.str.replace(",", ".").to_numpy(object).astype(np.float64)


def find_mark(cells: pd.Series, trust_points: bool) -> tuple[Mark, int | None]:
    """The decimal mark that the cells show, and the position of a cell that stays in doubt.

    1,234 is a number under both marks. It is in doubt unless a cell such as 0,5 or 1,234.5
    shows what a comma means. The same goes for 1.234, unless `trust_points` is set.
    """
    commas = cells.str.contains(",", regex=False)
    if trust_points and not commas.any():
        return "point", None
    point, comma = (cells.str.fullmatch(pattern) for pattern in _PATTERNS.values())
    mark: Mark = "comma" if (comma & ~point).sum() > (point & ~comma).sum() else "point"
    proofs = point & ~comma if mark == "point" else comma & ~point
    signs = [commas]
    if mark == "comma" or not trust_points:
        signs.append(cells.str.contains(".", regex=False))
    for has_sign in signs:
        doubtful = point & comma & has_sign
        if doubtful.any() and not (proofs & has_sign).any():
            return mark, int(doubtful.argmax())
    return mark, None
