"""Dates and times as numbers of days. Nothing is guessed from a single cell."""

from typing import Literal, NamedTuple, Self, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spikecli.data.numerals import matching

# The order of day, month and year in dates such as 01/02/03. "auto" reads no such date.
Order = Literal["auto", "dmy", "mdy", "ymd"]

# Two-digit years start here if no data say otherwise, as in POSIX.
FIRST_YEAR = 1969
# A column's two-digit years are put into the last century that ends them by this year.
_LATEST_YEAR = 2040
_MICROSECONDS_A_DAY = 86_400_000_000

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: month for month, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)
} | {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_ZONES = {"": 0.0, "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2}
_ZONES |= {"eet": 2, "eest": 3, "msk": 3, "ist": 5.5, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9}
_ZONES |= {"aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "est": -5, "edt": -4, "cst": -6}
_ZONES |= {"cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_FIELD, _GAP = r"\d{1,4}|[a-z]{3,9}|q\d", r"(?:st|nd|rd|th)?(?:[-/.,]+ *| +)"
_DAY = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<a>{_FIELD}){_GAP}(?P<b>{_FIELD})"
    rf"(?:{_GAP}(?P<c>\d{{1,4}}))?(?:t|,? *)$"
)
_CLOCK = (
    r"^[ t]?(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?"
    r"(?P<half>[ap]m)? ?(?P<zone>[a-z]*)(?:(?P<hours>[+-]\d\d?):?(?P<minutes>\d\d)?)?$"
)


class Written(NamedTuple):
    """Text (m,) taken apart: its distinct days, each row's day among them, and its time.

    `fields` (days, 3) has the numbers in their written order, and `digits` their lengths: 0 for
    an absent field, and −1 for a month's name. `microseconds` (m,) is NaN for a faulty time.
    """

    fields: np.ndarray
    digits: np.ndarray
    rows: np.ndarray
    microseconds: np.ndarray
    has_day: np.ndarray

    @classmethod
    def of(cls, cells: pa.Array) -> Self:
        """Days and clock times repeat far more than whole cells do, so each is read once."""
        days, clocks = map(pc.dictionary_encode, _cut_before_hours(cells))
        text = pc.utf8_lower(days.dictionary)
        for compact, spaced in (
            (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3"),
            (r"(\d)(?:m|(q))(\d)", r"\1-\2\3"),
        ):
            text = pc.replace_substring_regex(text, compact, spaced)
        parts = pc.extract_regex(text, _DAY).flatten()
        months = np.column_stack([_looked_up(part, _MONTHS) for part in parts])
        numbers = np.column_stack([_numbers(part) for part in parts])
        lengths = np.column_stack([pc.utf8_length(part).fill_null(0) for part in parts])
        is_name, rows = ~np.isnan(months), days.indices.to_numpy()
        is_late = matching(clocks.dictionary, r"\D?(2[4-9]|[3-9]\d):.*")  # Fine for a duration.
        times = _microseconds(clocks.dictionary)[clocks.indices.to_numpy()]
        has_day = np.asarray(pc.not_equal(text, ""))[rows]
        times[has_day & is_late[clocks.indices.to_numpy()]] = np.nan
        fields, digits = np.where(is_name, months, numbers), np.where(is_name, -1, lengths)
        return cls(fields, digits, rows, times, has_day)

    def dates(self, order: Order, first_year: int = FIRST_YEAR) -> np.ndarray:
        """Days (m,) since 1970-01-01 00:00 UTC, and NaN where the text is no date.

        Example:
            >>> Written.of(pa.array(["1970-01-02T12:00", "3.1.1970", "soon"])).dates("dmy").tolist()
            [1.5, 2.0, nan]
        """
        year, month, day, is_short = self._calendar(order)
        year = np.where(is_short, first_year + (year - first_year) % 100, year)
        months = np.nan_to_num(12 * (year - 1970) + month - 1).astype(int).astype("datetime64[M]")
        start, end = ((months + step).astype("datetime64[D]").astype(float) for step in (0, 1))
        is_valid = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
        midnights = np.where(is_valid, start + day - 1, np.nan)[self.rows]
        return (midnights * _MICROSECONDS_A_DAY + self.microseconds) / _MICROSECONDS_A_DAY

    def times(self) -> np.ndarray:
        """Times of day (m,) as shares of a day, and NaN where the text is none."""
        return np.where(self.has_day, np.nan, self.microseconds / _MICROSECONDS_A_DAY)

    def best_orders(self) -> dict[Order, np.ndarray]:
        """The orders that read the most cells, each with its `dates`. "auto" wins a tie."""
        read = {order: self.dates(order) for order in get_args(Order)}
        counts = {order: np.isfinite(days).sum() for order, days in read.items()}
        best = [order for order in read if counts[order] == max(counts.values())]
        return {order: read[order] for order in (best[:1] if best[0] == "auto" else best)}

    def first_year(self, order: Order) -> int:
        """Where the century of two-digit years starts: amid the longest run that has no date."""
        year, _, _, is_short = self._calendar(order)
        if not len(years := np.unique(year[is_short & np.isfinite(year)])):
            return FIRST_YEAR
        gaps = np.diff(years, append=years[0] + 100)
        last = _LATEST_YEAR - (_LATEST_YEAR - years[gaps.argmax()]) % 100
        return int(last + gaps.max() // 2 - 99)

    def _calendar(self, order: Order) -> tuple[np.ndarray, ...]:
        """Each distinct day's year, month and day, and whether the year has two digits."""
        first, second, third = self.digits.T
        forms = {
            "ymd": first == 4,
            "my": third == 0,
            "mdy": first == -1,
            "dmy": second == -1,
        }
        choices = [(form, forms[form]) for form in forms] + [(order, first > 0)]
        places = np.select(
            [is_form[:, None] for _, is_form in choices],
            [np.array([form.find(field) for field in "ymd"]) for form, _ in choices],
            default=-1,
        )
        # The place −1 is an absent field.
        (year, month, day), (of_year, of_month, of_day) = (
            np.take_along_axis(np.pad(table, ((0, 0), (0, 1))), places, 1).T
            for table in (self.fields, self.digits)
        )
        is_short = (of_year == 2) & ((of_day > 0) | (of_month == -1))  # 10-12 is a range.
        is_valid = ((of_year == 4) | is_short) & (of_month <= 2) & (of_day >= 0) & (of_day <= 2)
        return np.where(is_valid, year, np.nan), month, np.where(of_day == 0, 1, day), is_short


def days_of(values: pa.Array) -> np.ndarray:
    """Stored durations (m,) in days, or stored moments in days since 1970-01-01 00:00 UTC."""
    if pa.types.is_duration(values.type) or pa.types.is_time(values.type):
        unit = pa.duration("us") if pa.types.is_duration(values.type) else pa.time64("us")
    else:
        unit = pa.timestamp("us", getattr(values.type, "tz", None))
    microseconds = values.cast(unit, safe=False).cast(pa.int64())
    return np.asarray(microseconds.cast(pa.float64(), safe=False)) / _MICROSECONDS_A_DAY


def as_date(days: float) -> str:
    """The day as 2019-01-31."""
    return str(np.datetime64(int(np.floor(days)), "D"))


def _cut_before_hours(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell up to two characters before its first colon, and from there on."""
    cells = cells.cast(pa.large_string())
    _, offsets, text = cells.buffers()
    ends = np.frombuffer(offsets, np.int64, len(cells) + 1, 8 * cells.offset)
    colons = np.asarray(pc.find_substring_regex(cells, r"[ -~]?\d:"))
    cuts = np.where(colons < 0, ends[1:], ends[:-1] + colons)
    # Arrow slices all cells at one place only, so the same bytes get twice as many offsets.
    both = np.append(np.column_stack([ends[:-1], cuts]), ends[-1])
    pieces = pa.LargeStringArray.from_buffers(2 * len(cells), pa.py_buffer(both), text)
    return pieces.take(np.arange(0, len(pieces), 2)), pieces.take(np.arange(1, len(pieces), 2))


def _microseconds(clocks: pa.Array) -> np.ndarray:
    """Times (m,) since midnight in UTC: 0 for an empty cell, and NaN for other text."""
    hour, minute, second, half, zone, hours, minutes = pc.extract_regex(
        pc.utf8_lower(clocks), _CLOCK
    ).flatten()
    written, after_noon = _numbers(hour), _looked_up(half, {"am": 0, "pm": 12})
    of_day = np.where(np.isnan(after_noon), written, written % 12 + after_noon)
    offset = _numbers(hours)
    offset = 60 * (offset + _looked_up(zone, _ZONES)) + np.copysign(_numbers(minutes), offset)
    seconds = 60 * (60 * of_day + _numbers(minute) - offset) + _numbers(second)
    return np.where(pc.equal(clocks, ""), 0, np.round(1e6 * seconds))


def _numbers(fields: pa.Array) -> np.ndarray:
    """Fields (m,) as numbers: 0 for an empty one, and NaN for a word or an absent one."""
    digits = pc.if_else(pc.less(fields, "a"), pc.utf8_lpad(fields, 1, "0"), None)
    return np.asarray(digits.cast(pa.float64()))


def _looked_up(fields: pa.Array, table: dict[str, int] | dict[str, float]) -> np.ndarray:
    rows = pc.index_in(fields, pa.array(list(table), fields.type)).fill_null(-1)
    return np.array([*table.values(), np.nan])[rows.to_numpy()]
