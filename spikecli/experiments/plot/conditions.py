"""`experiment.filter`: conditions such as `kernel=laplace,gaussian n>=100`, and values as text."""

import math
import operator
import re
import shlex
from collections.abc import Iterable
from typing import Any, NamedTuple

from spikecli.core.checks import whole_as_int
from spikecli.core.errors import InputError, SettingError
from spikecli.core.words import is_number
from spikecli.data.names import listed

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_RELATION = "<=|>=|!=|=|<|>"
_FORM = "conditions with spaces between, such as 'kernel=laplace,gaussian rho!=auto n>=100'"


class Condition(NamedTuple):
    column: str
    relation: str
    values: tuple[str, ...]

    def holds(self, cell: Any) -> bool:
        if self.relation in _ORDERS:
            return is_number(cell) and _ORDERS[self.relation](cell, float(self.values[0]))
        return any(_is_equal(cell, value) for value in self.values) == (self.relation == "=")

    def require_known_values(self, cells: Iterable[Any]) -> None:
        """A value that never occurs is a slip, which would select nothing or drop nothing."""
        distinct = {as_text(cell): cell for cell in cells}
        for value in () if self.relation in _ORDERS else self.values:
            if not any(_is_equal(cell, value) for cell in distinct.values()):
                raise InputError(
                    f"In experiment.filter, {self.column} is never {value!r}. "
                    f"Its values are {listed(list(distinct))}."
                )


def conditions_of(text: str | None) -> list[Condition]:
    """The conditions that a filter lists. A row must meet all of them.

    Example:
        >>> [tuple(condition) for condition in conditions_of("rho=1,auto n >= 100")]
        [('rho', '=', ('1', 'auto')), ('n', '>=', ('100',))]
    """
    refusal = SettingError("filter", text, _FORM)
    # Spaces around a relation go, but not those within quotes.
    tight = re.sub(rf"""("[^"]*"|'[^']*')|\s*({_RELATION}|,)\s*""", r"\1\2", text or "")
    try:
        terms = shlex.split(tight)
    except ValueError:
        raise refusal from None
    conditions = []
    for term in terms:
        if not (parts := re.fullmatch(rf"([^<>=!]+)({_RELATION})=?(.+)", term)):
            raise refusal
        if parts[2] in _ORDERS and math.isnan(_number(parts[3])):
            raise refusal
        # A list, such as [64,128], is one value.
        values = re.findall(r"\[.*?\]|[^,]+", parts[3])
        conditions.append(Condition(parts[1], parts[2], tuple(values)))
    return conditions


def as_text(cell: Any) -> str:
    """A setting as it is typed. Equal numbers give equal text, and text stays as it is."""
    if isinstance(cell, list):
        return f"[{','.join(map(as_text, cell))}]"
    if cell is None or isinstance(cell, bool):
        return "null" if cell is None else str(cell).lower()
    return str(whole_as_int(cell) if is_number(cell) and abs(cell) < 1e16 else cell)


def _is_equal(cell: Any, value: str) -> bool:
    # log: ranges are typed with 12 digits.
    is_close = is_number(cell) and math.isclose(cell, _number(value), rel_tol=1e-12)
    return is_close or as_text(cell) == value


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
