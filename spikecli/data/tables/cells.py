"""One column's cells, whatever they came from. Text is looked at once for each distinct cell."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spikecli.data import numerals
from spikecli.data.embeddings.base import digest_of
from spikecli.data.labels import as_label, values_of
from spikecli.data.tables.dates import Written

Codes = Sequence[float | str]

_SHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
_MARKS = pa.array(
    [
        "",
        "na",
        "n/a",
        "<na>",
        "nan",
        "nat",
        "null",
        "none",
        "-",
        "?",
        ".",
        "..",
        "--",
        "n.a.",
        "unknown",
        "missing",
        *_SHEET_ERRORS,
    ]
)
_SPELLINGS = pa.concat_arrays([_MARKS, pc.utf8_upper(_MARKS), pc.utf8_title(_MARKS)])
_OF_ONE_TYPE = ("floating", "integer", "mixed-integer-float", "boolean", "string", "empty")
_WHOLE_NUMBER, _THREE_DECIMALS = re.compile(r"^(-?\d+)\.0+$"), re.compile(r"-?\d+\.\d{3}")
# Arrow is slow to fail, so a conversion is tried on so many cells first.
_CELLS_TRIED = 50


class Cells:
    """An Arrow array (m,) of stripped text, or of numbers, flags, dates or times as stored.

    `labels` are the distinct cells as text, and `rows` (m,) says which of them each row has.
    Lists of numbers are in `vectors` (m,), and their text only tells them apart.
    """

    def __init__(
        self,
        array: pa.Array | pa.ChunkedArray,
        is_categorical: bool = False,
        vectors: np.ndarray | None = None,
    ) -> None:
        self.array, self.is_categorical, self.vectors = array, is_categorical, vectors
        self._plain: dict[numerals.Mark, np.ndarray | None] = {}

    @classmethod
    def of(cls, values: pd.Series) -> Self:
        """A column of a DataFrame. Python objects of several types become text."""
        if (vectors := _vectors(values)) is not None:
            names = ["" if row is None else f"list {digest_of(row)[:8].hex()}" for row in vectors]
            return cls(pa.array(names, pa.string()), vectors=vectors)
        is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
        if is_categorical or isinstance(values.dtype, pd.IntervalDtype):
            values = values.astype(object)
        elif isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        is_mixed = values.dtype == object and pd.api.types.infer_dtype(values) not in _OF_ONE_TYPE
        try:
            array = pa.array(values.map(_as_text, na_action="ignore") if is_mixed else values)
        except (OverflowError, pa.ArrowException):
            array = pa.array(values.astype(object).map(_as_text, na_action="ignore"))
        if pa.types.is_dictionary(array.type):
            array, is_categorical = array.cast(array.type.value_type), True
        kind = array.type
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            array = pc.utf8_trim_whitespace(pc.utf8_trim(array.fill_null(""), "\0"))
        elif not pa.types.is_primitive(kind) or pa.types.is_null(kind):
            cells = ["" if cell is None else _as_text(cell) for cell in array.to_pylist()]
            array = pa.array(cells, pa.string())
        return cls(array, is_categorical)

    def __len__(self) -> int:
        return len(self.array)

    def take(self, rows: np.ndarray) -> Self:
        vectors = None if self.vectors is None else self.vectors[rows]
        return type(self)(self.array.take(rows), self.is_categorical, vectors)

    def written(self) -> Self:
        """These cells with any lists spelt out, as the levels of a category are."""
        if self.vectors is None:
            return self
        return type(self)(pa.array(["" if v is None else str(v.tolist()) for v in self.vectors]))

    @cached_property
    def is_text(self) -> bool:
        return not pa.types.is_primitive(self.array.type)

    @cached_property
    def is_stored_number(self) -> bool:
        return bool(pa.types.is_integer(self.array.type) or pa.types.is_floating(self.array.type))

    @property
    def is_temporal(self) -> bool:
        return bool(pa.types.is_temporal(self.array.type))

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        whole = (
            self.array.combine_chunks() if isinstance(self.array, pa.ChunkedArray) else self.array
        )
        return pc.dictionary_encode(whole, null_encoding="encode")

    @cached_property
    def rows(self) -> np.ndarray:
        return np.asarray(self._encoded.indices)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows have each of the `labels`."""
        return np.bincount(self.rows)

    @cached_property
    def labels(self) -> pa.Array:
        distinct = self._encoded.dictionary
        if self.is_text or pa.types.is_integer(distinct.type):
            return distinct.cast(pa.string()).fill_null("")
        values = distinct.to_pandas().to_numpy(None if self.is_stored_number else object)
        return pa.array(["" if pd.isna(v) else as_label(v) for v in values], pa.string())

    @cached_property
    def words(self) -> np.ndarray:
        """`labels` without the differences that saving makes: blanks, Unicode forms, 3.0 for 3."""
        return np.array(list(map(_as_word, self.labels.to_pylist())), dtype=object)

    @property
    def text(self) -> pd.api.extensions.ExtensionArray:
        """Every row's cell (m,), for an output table."""
        return pd.arrays.ArrowStringArray(
            self.array if self.is_text else self.labels.take(self.rows)
        )

    def cell(self, row: int) -> str:
        value = self.array[int(row)].as_py()
        return "" if value is None else as_label(value)

    def marks(self, codes: Codes = ()) -> np.ndarray:
        """Which `labels` are empty, a usual mark of a missing value such as NA, or a code."""
        return self._marks | self.coded(codes) if codes else self._marks

    def coded(self, codes: Codes) -> np.ndarray:
        """Which `labels` are empty or one of the user's codes, by their text or by their value."""
        words = pa.array(["", *(as_label(code).lower() for code in codes)])
        found = np.asarray(pc.is_in(pc.utf8_lower(self.labels), words))
        return found | are_codes(values_of(self.labels), codes) if codes else found

    def plain(self, mark: numerals.Mark) -> np.ndarray | None:
        """The numbers (m,), with NaN for missing ones, if there is nothing else: the quick way."""
        if not self.is_text:
            is_numeric = self.is_stored_number or pa.types.is_boolean(self.array.type)
            return np.asarray(self.array.cast(pa.float64(), safe=False)) if is_numeric else None
        if mark not in self._plain:
            self._plain[mark] = _plain(self.array[:_CELLS_TRIED], mark)
            if self._plain[mark] is not None and len(self) > _CELLS_TRIED:
                self._plain[mark] = _plain(self.array, mark)
        return self._plain[mark]

    def numbers(
        self,
        mark: numerals.Mark,
        unit: str | None = None,
        codes: Codes = (),
        any_mark: bool = False,
    ) -> np.ndarray:
        """The numbers (m,), with NaN for missing ones and infinity for any other cell.

        Args:
            mark: the decimal mark.
            unit: the one unit that may stand beside a number; None allows any.
            codes: the user's codes for a missing value.
            any_mark: whether to read a cell that has the other mark beyond doubt.
        """
        if (numbers := self.plain(mark)) is not None:
            return np.where(np.abs(numbers) > 1, np.inf, numbers) if unit == "%" else numbers
        text, factors, units = self.quantities
        numbers = numerals.parse(text, mark)
        if any_mark and np.isnan(numbers).any():
            numbers = np.where(np.isnan(numbers), values_of(text), numbers)
        with np.errstate(over="ignore"):
            numbers = numbers * factors
        numbers[np.isnan(numbers) | (unit is not None) & (units != "") & (units != unit)] = np.inf
        if unit == "%":  # A bare 15 may mean 15%, or 1,500%.
            numbers[(units == "") & (np.abs(numbers) > 1)] = np.inf
        return np.where(self.marks(codes), np.nan, numbers)[self.rows]

    @property
    def is_plain(self) -> bool:
        return self.plain("point") is not None or self.plain("comma") is not None

    @cached_property
    def quantities(self) -> numerals.Quantities:
        """The `labels` as numbers with units."""
        return numerals.quantities(self.labels)

    @property
    def numerals(self) -> pa.Array:
        """The text of its numbers, without their units."""
        return self.array if self.is_plain else self.quantities.numerals

    @cached_property
    def dates(self) -> Written:
        """The `labels` as dates and times."""
        return Written.of(self.labels)

    @cached_property
    def _marks(self) -> np.ndarray:
        return np.asarray(pc.is_in(pc.utf8_lower(self.labels), _MARKS))


def are_codes(numbers: np.ndarray, codes: Codes) -> np.ndarray:
    """Which numbers have the value of one of the codes."""
    values = [values_of([code])[0] if isinstance(code, str) else code for code in codes]
    with np.errstate(over="ignore"):  # A column of float32 holds its code in float32.
        return np.isin(numbers, [*values, *np.array(values, np.float32)])


def _vectors(values: pd.Series) -> np.ndarray | None:
    """An array or None for each row (m,), if the column holds nothing but lists of numbers."""
    if isinstance(values.dtype, pd.ArrowDtype):
        has_lists = pa.types.is_nested(values.dtype.pyarrow_dtype)
    else:
        first = next(iter(values.dropna()), None) if values.dtype == object else None
        has_lists = isinstance(first, list | tuple | np.ndarray)
    try:
        lists = pa.array(values, from_pandas=True) if has_lists else None
    except (OverflowError, pa.ArrowException):
        return None
    kind = getattr(getattr(lists, "type", None), "value_type", pa.null())
    if lists is None or not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        return None
    vectors = lists.to_numpy(zero_copy_only=False)
    vectors[np.asarray(pc.list_value_length(lists).fill_null(0)) == 0] = None
    return np.asarray(vectors)


def _plain(cells: pa.Array, mark: numerals.Mark) -> np.ndarray | None:
    if (numbers := numerals.parse_plain(cells, mark)) is not None:
        return numbers
    is_mark = pc.is_in(cells, _SPELLINGS.cast(cells.type))
    has_marks = pc.any(is_mark).as_py()
    return numerals.parse_plain(pc.if_else(is_mark, None, cells), mark) if has_marks else None


def _as_word(label: str) -> str:
    word = " ".join(unicodedata.normalize("NFC", label).split())
    return _WHOLE_NUMBER.sub(r"\1", word) if word.endswith("0") else word


def _as_text(value: object) -> str:
    """A stored 1.234 among text becomes 1.2340, which no decimal mark makes a thousand of."""
    text = as_label(value)
    return text + "0" * (not isinstance(value, str) and bool(_THREE_DECIMALS.fullmatch(text)))
