"""The rows that people put around a table's data: units below the header, a total, footnotes."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spikecli.core.errors import note
from spikecli.data.numerals import is_number
from spikecli.data.tables.table import Table

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average)\b.*", re.IGNORECASE)
_SENTENCE = re.compile(r"[^\W\d]\S* +\S")
_QUANTITY = re.compile(r"\W*\d[\d.,' eE+]*\D*")
_MOST_HEADINGS = 2


def is_sentence(text: str) -> bool:
    return bool(_SENTENCE.search(text))


def without_annotations(table: Table, check_totals: bool) -> Table:
    """The table's data alone. A last row that may or may not be a total is an obstacle."""
    if len(table) < 3 or len(table.cells) < 2 or table.skipped is None:
        return table
    is_text = np.zeros(len(table), dtype=bool)
    is_text[: _headings(table)] = True
    end = len(table)
    while end > 2 and _is_footnote(table, end - 1):
        end -= 1
    is_text[end:] = True
    if is_text.any():
        note(f"Left out as text around the data of {table.path}: {table.lines(is_text)}.")
    table = table.without(is_text)
    return _without_total(table) if check_totals else table


def _headings(table: Table) -> int:
    """How many of the first rows have no number at all, but words where numbers follow."""
    count, least = 0, min(2, len(table.columns) - 1)
    while count <= _MOST_HEADINGS and count < len(table):
        if any(re.match(r"\W*\d", cells.cell(count)) for cells in table.cells):
            break
        count += 1
    if not 0 < count <= min(_MOST_HEADINGS, len(table) - 1):
        return 0
    tops = [cells.take(np.arange(count)) for cells in table.cells if is_number(cells.cell(count))]
    words = np.sum([~top.marks()[top.rows] for top in tops], axis=0)
    return count if np.all(words >= least) else 0


def _is_footnote(table: Table, row: int) -> bool:
    first, *others = table.cells
    is_alone = is_sentence(first.cell(row)) and not any(cells.cell(row) for cells in others)
    return is_alone and (len(others) > 1 or is_number(first.cell(0)))


def _without_total(table: Table) -> Table:
    assert table.skipped is not None
    label, last = _total_label(table), len(table) - 1
    adds_up = _adds_up(table, is_labelled=bool(label))
    # Average may be a grade.
    if not (adds_up or (label and not re.match("(?i)mean|average", label))):
        return table
    rest = table.without(np.arange(len(table)) == last)
    if label and adds_up:
        note(f"Left out as a total: {table.place(last)}.")
        return rest
    reason = f"is labelled {label!r}" if label else "is the sum of the rows above it"
    obstacle = (
        f"{table.place(last)} {reason}, so it does not look like data. Leave it out with "
        f"{table.skipped.adding(table.origins[[last]])}, or keep it with "
        "dataset.check_totals=false."
    )
    return replace(rest, obstacles=(obstacle,))


def _total_label(table: Table) -> str | None:
    """A cell such as "Total" in the last row, if no other row has it."""
    for cells in table.cells:
        if _TOTAL.fullmatch(label := cells.cell(len(table) - 1)):
            is_same = pc.equal(cells.array, pa.scalar(label, cells.array.type))
            if pc.sum(is_same).as_py() == 1:
                return label
    return None


def _adds_up(table: Table, is_labelled: bool) -> bool:
    """Whether the last row's numbers are the others' sums or, beside a label, their means."""
    totals = []
    for cells in table.cells:
        if not _QUANTITY.fullmatch(cells.cell(len(table) - 1)):
            continue
        numbers = cells.numbers(
            "comma" if table.separator == "semicolon" else "point", any_mark=True
        )
        others = numbers[:-1][np.isfinite(numbers[:-1])]
        with np.errstate(over="ignore", invalid="ignore"):
            expected = others.sum() / np.array([1, max(1, len(others))][: 1 + is_labelled])
        if not np.isclose(expected, numbers[-1], rtol=1e-3 if is_labelled else 1e-4, atol=0).any():
            return False
        totals.append(numbers[-1])
    return any(totals) and (is_labelled or len(table) > 3)
