"""Class labels. They are the user's text, so 007 and 7 are two classes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from spikecli.core.errors import InputError, warn
from spikecli.data import numerals
from spikecli.data.names import listed, loose

MOST_CLASSES = 1000
# Up to this many different labels pass for classes, as long as they repeat.
FEW = 20


def as_labels(values: ArrayLike | pd.Series) -> np.ndarray:
    """Values (m,) of any type as text. A stored 3.0 is "3", and a missing value is ""."""
    codes, distinct = pd.factorize(pd.Series(values))
    return np.array([*map(as_label, distinct.to_numpy()), ""], dtype=object)[codes]


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """The distinct labels, by value if all are numbers, and otherwise alphabetically."""
    distinct = sorted(set(labels), key=lambda label: (label.casefold(), label))
    if not all(map(numerals.is_number, distinct)):
        return tuple(distinct)
    return tuple(distinct[index] for index in values_of(distinct).argsort(kind="stable"))


def require_class_count(classes: Sequence[str], what: str) -> None:
    if len(classes) < 2:
        raise InputError(f"{what} has one class, {listed(classes)}. Classification needs two.")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"{what} has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}.")


def check_classes(labels: np.ndarray, what: str) -> None:
    """Refuse labels (n,) that are measurements or names of rows, and warn of double spellings."""
    counts = pd.Series(labels).value_counts(sort=False)
    distinct, values = counts.index.tolist(), values_of(counts.index.tolist())
    found = (
        f"{len(counts):,} different values in {len(labels):,} rows, such as {listed(distinct[:3])}"
    )
    is_many, seldom_repeat = len(counts) > FEW, 2 * len(counts) > max(len(labels), 4)
    if np.isfinite(values).all():
        has_fractions, has_many_single = (values % 1).any(), (counts == 1).mean() > 1 / 4
        if (is_many or seldom_repeat) if has_fractions else (is_many and has_many_single):
            raise InputError(
                f"{what} looks continuous: it has {found}. Predict it with task=regress, or "
                "group its values into named classes."
            )
    if names_rows(len(counts), len(labels)):
        raise InputError(f"{what} names rows and not classes: it has {found}.")
    require_class_count(distinct, what)
    _warn_of_spellings(distinct, what)


def names_rows(distinct: int, rows: int) -> bool:
    """Whether this many different labels are too many to be groups of these rows."""
    return distinct > FEW and 2 * distinct > rows


def _warn_of_spellings(distinct: Sequence[str], what: str) -> None:
    """Name labels such as cat and Cat, or 1 and 1.0, each of which makes a class."""
    spellings = defaultdict(list)
    for label, value in zip(distinct, values_of(distinct), strict=True):
        # Long codes differ beyond float64's digits.
        spellings[value if abs(value) < 2**53 else loose(label)].append(label)
    if alike := [label for same in spellings.values() if len(same) > 1 for label in same]:
        warn(
            f"{what} has the labels {listed(alike)}. Labels are compared as text, so each is a "
            "class of its own. If some mean the same, spell them alike."
        )


def as_label(value: object) -> str:
    """One value of any type as text."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).replace("\0", "").strip()  # Fixed-width exports pad with zero bytes.


def values_of(labels: Sequence[str] | pa.Array) -> np.ndarray:
    """Each label (m,) as a number with either decimal mark, or NaN."""
    cells = pa.array(labels, pa.string())
    with_point = numerals.parse(cells, "point")
    return np.where(np.isnan(with_point), numerals.parse(cells, "comma"), with_point)
