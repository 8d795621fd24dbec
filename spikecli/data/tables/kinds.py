"""What kind of column some cells are: numbers, flags, dates, times, categories or vectors."""

import unicodedata
from collections import Counter
from itertools import compress

import numpy as np
import pyarrow as pa

from spikecli.data import numerals
from spikecli.data.embeddings import Vectors
from spikecli.data.labels import FEW, in_order
from spikecli.data.tables.cells import Cells, Codes
from spikecli.data.tables.coding import Column
from spikecli.data.tables.oddities import are_picture_names, has_id_name, has_time_name

FLAGS = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}

# Text in which none of so many different cells has a digit is no number or date.
_LABELS_TRIED = 200
_LEAST_CODES = 5


def kind_of(name: str, cells: Cells, codes: Codes) -> Column:
    """A column is what most of it is. Its levels and its order of dates are not yet filled in.

    So a typing error among numbers or dates is refused when it is read, and does not turn them all
    into categories. A few levels that all repeat, such as 2, 4 and more, are categories.
    """
    kind = cells.array.type
    if cells.vectors is not None:  # Lists of all lengths, such as of tags, are no vectors.
        lengths = Counter(len(vector) for vector in cells.vectors if vector is not None)
        usual = [length for length, count in lengths.items() if 2 * count > lengths.total()]
        return (
            Column(name, "vector", embedding=Vectors(*usual)) if usual else Column(name, "category")
        )
    if cells.is_categorical:
        return Column(name, "category")
    if pa.types.is_boolean(kind):
        return Column(name, "flag")
    if cells.is_plain:
        return Column(name, "date" if _are_compact_dates(name, cells) else "number")
    if not cells.is_text:
        is_time = pa.types.is_time(kind) or pa.types.is_duration(kind)
        return Column(name, "time" if is_time else "date")
    is_known = ~cells.marks(codes)
    tried = cells.labels.take(np.flatnonzero(is_known)[:_LABELS_TRIED]).to_pylist()
    if not tried:
        return Column(name)
    if all(label.lower() in FLAGS for label in tried):
        has_none = (missing_labels(cells, codes, keep_marks=False) == is_known).any()
        return Column(name, "category" if has_none else "flag")
    if not any(map(str.isdigit, "".join(tried))) or are_picture_names(tried):  # 7.png has no unit.
        return Column(name, "category")
    return _from_digits(name, cells, is_known, Cells(pa.array(tried)))


def levels_of(cells: Cells, codes: Codes, keep_marks: bool) -> tuple[str, ...]:
    """A category's levels, each in its commonest spelling."""
    order = np.argsort(-cells.counts, kind="stable")
    words = cells.words[order[~missing_labels(cells, codes, keep_marks)[order]]]
    return in_order({spelling(word): word for word in words[::-1]}.values())


def spelling(word: str) -> str:
    """What North, NORTH and north share. In a short code, such as Aa, the case may matter."""
    return unicodedata.normalize("NFKC", word).casefold() if len(word) > 3 else word


def missing_labels(cells: Cells, codes: Codes, keep_marks: bool) -> np.ndarray:
    """Which labels of a category or a class are missing values.

    With `keep_marks`, only empty cells and the user's codes are. Otherwise marks such as NA are
    too, but not where they suit the other labels: None beside Mild, NA beside EU, and - beside +.
    """
    is_mark = cells.marks(codes)
    if not is_mark.any():
        return is_mark
    others = cells.words[~is_mark]
    suited = {"none", "unknown"} | ({"-"} if "+" in others else set())
    if len(others) and all(len(word) == 2 and word.isupper() for word in others):
        suited.add("na")
    is_kept = np.array([keep_marks or word.lower() in suited for word in cells.words])
    return is_mark & ~is_kept | cells.coded(codes)


def _from_digits(name: str, cells: Cells, is_known: np.ndarray, tried: Cells) -> Column:
    counts = cells.counts[is_known]
    is_few = len(counts) <= FEW and 2 * len(counts) <= counts.sum()

    def are_enough(is_read: np.ndarray) -> bool:
        if is_few and not is_read.all() and counts[~is_read].sum() > (~is_read).sum():
            return False
        return bool(2 * counts[is_read].sum() >= counts.sum() or 2 * is_read.sum() >= len(counts))

    # The sample spares a long column the readings that cannot succeed.
    if np.isfinite(tried.quantities.factors).any():
        is_read, units = np.isfinite(cells.quantities.factors[is_known]), cells.quantities.units
        found = Counter(units[is_known])
        named = [unit for unit, _ in found.most_common() if unit]
        usual = list(compress(named, numerals.are_usual_units(named)))
        # Any word is a unit if it is the only one. Several usual ones are refused as mixed.
        is_sole = len(named) == 1 and 2 * found[named[0]] > len(counts)
        accepted = named if is_sole else usual
        # Many codes such as C536365 among numbers are no typing errors.
        is_code = numerals.matching(cells.labels, r"(?s).*(\pL.*\d|\d\pL).*")[is_known] & ~is_read
        if is_code.sum() >= (1 if has_id_name(name) else _LEAST_CODES):
            is_read = np.zeros_like(is_read)
        if are_enough(is_read & np.isin(units[is_known], ["", *accepted])):
            return Column(name, unit=accepted[0] if accepted else "")
    if np.isfinite(tried.dates.times()).any() and are_enough(
        np.isfinite(cells.dates.times()[is_known])
    ):
        return Column(name, "time")
    if np.isfinite(_best_dates(tried)).any() and are_enough(
        np.isfinite(_best_dates(cells)[is_known])
    ):
        return Column(name, "date")
    return Column(name, "category")


def _best_dates(cells: Cells) -> np.ndarray:
    return next(iter(cells.dates.best_orders().values()))


def _are_compact_dates(name: str, cells: Cells) -> bool:
    """Whether a column with a time's name holds numbers such as 20190131."""
    if not has_time_name(name) or len(cells.cell(0)) != len("20190131"):
        return False
    is_compact = numerals.matching(cells.labels, r"[12]\d{7}")
    return bool((is_compact & np.isfinite(cells.dates.dates("auto")) | cells.marks()).all())
