"""Dates and times as numbers of days. pandas reads them; this file keeps it from guessing."""

from typing import Literal, get_args

import numpy as np
import pandas as pd

# The order of day, month and year in dates such as 01/02/03. "auto" reads no such date.
Order = Literal["auto", "dmy", "mdy", "ymd"]
ORDERS: tuple[Order, ...] = get_args(Order)[1:]

_EPOCH, _DAY = pd.Timestamp(0, unit="us", tz="UTC"), pd.Timedelta(days=1).as_unit("us")
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_CLOCK = (
    r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|GMT|[+-]\d\d:?(?:\d\d)?))?"
)
_DAY_AND_CLOCK = rf"^(.*?)(?:(?:T|,? +)({_CLOCK}))?$"
_FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?"}
_FIELDS |= {"%b": "[A-Za-z]{3}", "%B": "[A-Za-z]{4,9}"}
_WITH_MONTH_NAMES = ("%d-{}-%Y", "{}-%d-%Y", "%Y-{}-%d", "{}-%Y", "%d-{}-%y")
_FORMATS: dict[Order, list[str]] = {
    "auto": ["%Y-%m-%d", "%Y-%m", "%m-%Y"]
    + [form.format(month) for form in _WITH_MONTH_NAMES for month in ("%b", "%B")],
    "dmy": ["%d-%m-%Y", "%d-%m-%y"],
    "mdy": ["%m-%d-%Y", "%m-%d-%y"],
    "ymd": ["%y-%m-%d"],
}


def days_of(values: pd.Series) -> np.ndarray:
    """Stored durations (m,) in days, or stored moments in days since 1970-01-01 00:00 UTC."""
    if values.dtype.kind == "M":
        values = pd.to_datetime(values, utc=True).dt.as_unit("us") - _EPOCH
    return (values.dt.as_unit("us") / _DAY).to_numpy(np.float64, na_value=np.nan)


def parse_dates(cells: pd.Series, order: Order) -> np.ndarray:
    """Text (m,) as days since 1970-01-01 00:00 UTC, and NaN where it is no date.

    A date may have a time of day, which is taken as UTC unless it has an offset.

    Example:
        >>> parse_dates(pd.Series(["1970-01-02T12:00", "3.1.1970", "soon"]), "dmy").tolist()
        [1.5, 2.0, nan]
    """
    cells = cells.str.replace(_WEEKDAY, "", regex=True)
    day, clock = (cells.str.replace(_DAY_AND_CLOCK, part, regex=True) for part in (r"\1", r"\2"))
    return days_of(_midnights(day, order) + _since_midnight(clock.replace("", "0:00")))


def parse_times(cells: pd.Series) -> np.ndarray:
    """Times of day (m,) as shares of a day, and NaN where the text is none."""
    return days_of(_since_midnight(cells.where(cells.str.fullmatch(_CLOCK), "")))


def best_orders(cells: pd.Series) -> dict[Order, np.ndarray]:
    """The orders that read the most of these cells (m,), each with its days. They all differ."""
    plain = parse_dates(cells, "auto")
    others = np.isnan(plain)
    best: dict[Order, np.ndarray] = {"auto": plain}
    fewest = others.sum()
    for order in ORDERS if others.any() else ():
        days = plain.copy()
        days[others] = parse_dates(cells[others], order)
        if (unread := np.isnan(days).sum()) < fewest:
            best, fewest = {}, unread
        is_new = not any(np.array_equal(days, seen, equal_nan=True) for seen in best.values())
        if unread == fewest and is_new:
            best[order] = days
    return best


def shows_order(cells: pd.Series, order: Order) -> bool:
    """Whether no other order reads these cells (m,) alike, as two do for 01/01/2019."""
    if order == "auto":
        return False
    days = parse_dates(cells, order)
    others = (parse_dates(cells, other) for other in ORDERS if other != order)
    return not any(np.array_equal(days, own, equal_nan=True) for own in others)


def as_date(days: float) -> str:
    """The day as 2019-01-31."""
    return f"{_EPOCH + _DAY * int(np.floor(days)):%Y-%m-%d}"


def _midnights(days: pd.Series, order: Order) -> pd.Series:
    codes, distinct = pd.factorize(days.str.replace(r"[-/.,] *| +", "-", regex=True))
    found = pd.Series(pd.NaT, range(len(distinct)), "datetime64[us]")
    for form in _FORMATS["auto"] + _FORMATS[order] * (order != "auto"):
        # pandas is slow to reject text, and reads the words "now" and "today" under any format.
        shape = "-".join(_FIELDS[field] for field in form.split("-"))
        if (unread := found.isna().to_numpy() & distinct.str.fullmatch(shape)).any():
            found[unread] = pd.to_datetime(distinct[unread], format=form, errors="coerce")
    return pd.Series(found.to_numpy()[codes])


def _since_midnight(clocks: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(clocks)
    written = ("1970-01-01 " + distinct).where(distinct != "")
    moments = pd.to_datetime(written, format="mixed", utc=True, errors="coerce")
    return pd.Series((moments.as_unit("us") - _EPOCH)[codes])
