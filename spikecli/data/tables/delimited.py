"""Text files of separated cells. The first rows show the separator, and Arrow splits the rest."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from spikecli.core.errors import InputError, note
from spikecli.data.names import listed
from spikecli.data.numerals import is_number, matching
from spikecli.data.tables.annotations import is_sentence
from spikecli.data.tables.cells import Cells
from spikecli.data.tables.layout import Layout, Row, Top
from spikecli.data.tables.table import Table

# In order of precedence: a file of semicolons often holds commas too, and seldom the reverse.
_SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_LONGEST_ROW = 2**23
# A comment among the rows, or a row that is commented out. #ff0000 and #N/A are cells.
_COMMENT, _COMMENTED_NUMBER = r"#(?:\s.*)?", r"|#[-+]?[\d.]+"


def read_delimited(content: bytes, layout: Layout) -> Table:
    """The table in the `content` of a text file, which is UTF-8 with plain line ends."""
    if layout.skipped.lines:
        layout.skipped.require_within(layout.path, content.count(b"\n") + (content[-1:] != b"\n"))
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    separator, top = _find_separator(content, layout)
    if not top.rows:
        raise InputError(f"{layout.path} has no rows of data.")
    how = (
        f" It was read with dataset.separator={separator} and {top.origin}; "
        "dataset.separator and dataset.header change that."
    )
    first = top.rows[0].line
    body, sign = _body(content, layout, first, separator), _SEPARATORS[separator]
    names = (top.header or top.rows[0]).cells
    if top.header and _has_row_labels(top, separator, body):
        names = ["", *names]
    width = max(Row(0, names).extent, mode(len(row.cells) for row in top.rows))
    is_quoted = _is_quoted(body, sign, layout, first)
    columns, lines, uneven = _split(body, sign, width, is_quoted, first)
    columns, lines = _joined(columns, lines, uneven, names, layout, how)
    table = layout.table(top, names, list(map(Cells, columns)), lines)
    return _without_comments(replace(table, separator=separator, layout=how))


def _find_separator(content: bytes, layout: Layout) -> tuple[str, Top]:
    options = [key for key, sign in _SEPARATORS.items() if key == "tab" or sign.encode() in content]
    options = options if layout.separator == "auto" else [layout.separator]
    tops = {key: top for key in options if (top := layout.inspect(_rows(content, layout, key)))}
    if not tops:
        raise layout.absent()
    chosen = max(tops, key=lambda option: tops[option].merit)
    if chosen == "tab" and "space" in tops and _is_mixed(tops["tab"], tops["space"]):
        chosen = "space"
    return chosen, tops[chosen]


def _is_mixed(at_tabs: Top, at_spaces: Top) -> bool:
    """Whether tabs alone leave uneven rows or numbers side by side, and all blanks do not."""
    return _is_even(at_spaces) and at_spaces.merit >= at_tabs.merit and not _is_even(at_tabs)


def _is_even(top: Top) -> bool:
    def has_numbers(cell: str) -> bool:
        words = cell.split()[:2]
        return len(words) == 2 and all(map(is_number, words)) and not is_number(cell)

    rows = [row for row in (top.header, *top.rows) if row and not row.is_comment]
    widths = {len(row.cells) for row in rows}
    return len(widths) == 1 and not any(map(has_numbers, rows[-1].cells))


def _rows(content: bytes, layout: Layout, separator: str) -> Iterator[Row]:
    """The rows from the layout's start on that are neither blank nor skipped, one at a time."""
    lines: Iterator[str] = map(bytes.decode, islice(io.BytesIO(content), layout.start - 1, None))
    if separator == "space":
        lines = (line.replace("\t", " ") for line in lines)
    # A quotation mark in a comment, or in a line that is skipped, opens no cell.
    lines = (
        "" if number in layout.skipped.lines else line.replace('"', "") if line[0] == "#" else line
        for number, line in enumerate(lines, layout.start)
    )
    stripped = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(stripped, delimiter=_SEPARATORS[separator], skipinitialspace=True)
    line = layout.start
    for record in reader:
        if any(cells := list(map(str.strip, record))):
            yield Row(line, cells)
        line = layout.start + reader.line_num


def _body(content: bytes, layout: Layout, first: int, separator: str) -> bytes:
    """The lines from `first` on, the skipped ones empty, and no blanks that Arrow would keep."""
    *_, body = lines = content.split(b"\n", max([first - 1, *layout.skipped.lines]))
    if len(lines) > first:
        for line in layout.skipped.lines:
            lines[line - 1] = b""
        body = b"\n".join(lines[first - 1 :])
    if separator == "space":
        return _replaced(_replaced(body, r"[ \t]{2,}|\t", " "), "(?m)^ | $", "")
    before_quote = rf'(?m)(^|[{_SEPARATORS[separator]}]) +("[^"])'
    return _replaced(body, before_quote, r"\1\2") if b' "' in body else body


def _replaced(text: bytes, pattern: str, replacement: str) -> bytes:
    return bytes(pc.replace_substring_regex(text, pattern, replacement).as_py())


def _has_row_labels(top: Top, separator: str, body: bytes) -> bool:
    """Whether each row starts with a label that has no name, as R's write.table has it."""
    assert top.header is not None
    width, labels = top.header.extent, [row.cells[0] for row in top.rows]
    if max(row.extent for row in top.rows) != width + 1:
        return False
    is_longer = [len(row.cells) > width for row in top.rows]
    has_fractions = any(is_number(label) and not label.isdigit() for label in labels)
    # Decimal commas would also give each row more cells.
    is_safe = separator != "comma" or body.startswith(b'"')
    is_distinct = len(set(labels)) == len(labels) > 1
    return (
        all(is_longer)
        and is_safe
        and is_distinct
        and not has_fractions
        and (2 * sum(row.extent > width for row in top.rows) > len(labels))
    )


def _is_quoted(body: bytes, sign: str, layout: Layout, first: int) -> bool:
    """Whether quotation marks enclose cells. One that is not closed would swallow rows."""
    if b'"' not in body:
        return False
    rest, enclosed = rf"[^{sign}\n]*", '"(?:[^"]|"")*" *'
    # Between tabs, most programs write a quotation mark as any other character.
    glued = rf'|"[^"\n]*"[^"{sign}\n]{rest}' * (sign != "\t")
    cell = rf'(?:{enclosed}{glued}|[^"{sign}\n]{rest})?'
    cells = rf"(?:{cell}[{sign}\n])*"
    if pc.match_substring_regex(body, f"^{cells}{cell}$").as_py():
        return True
    if sign == "\t":
        return False
    sound = pc.extract_regex(body, f"^(?P<sound>{cells})").as_py()["sound"]
    line = first + sound.count(b"\n")
    raise InputError(
        f"{layout.path}, line {line} has a quotation mark that is not closed. Correct the file, "
        f"or leave the line out with {layout.skipped.adding([line])}."
    )


def _split(
    body: bytes, sign: str, width: int, is_quoted: bool, first: int
) -> tuple[list[pa.ChunkedArray], np.ndarray, list[Row]]:
    """The columns and the lines of the rows that have `width` cells, and the other rows."""
    texts: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        texts[row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(width)))
    columns = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        # With threads, a row that is set aside has no number.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_LONGEST_ROW),
        pyarrow.csv.ParseOptions(
            delimiter=sign,
            quote_char='"' if is_quoted else False,
            newlines_in_values=is_quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ).columns
    heights = np.ones(len(columns[0]) + len(texts), dtype=np.int32)
    is_even = np.ones(len(heights), dtype=bool)
    is_even[list(texts)] = False
    if is_quoted and body.count(b"\n") + (body[-1:] != b"\n") > len(heights):
        heights[list(texts)] += np.array([text.count("\n") for text in texts.values()], np.int32)
        heights[is_even] += sum(np.asarray(pc.count_substring(c, "\n")) for c in columns)
    lines = first + heights.cumsum() - heights
    records = csv.reader(texts.values(), delimiter=sign, quotechar='"' if is_quoted else None)
    uneven = [
        Row(int(lines[row]), list(map(str.strip, record)))
        for row, record in zip(texts, records, strict=True)
    ]
    if is_quoted or not body.isascii() or any(blank in body for blank in {b" ", b"\t", b"\0"}):
        columns = [pc.utf8_trim_whitespace(pc.utf8_trim(column, "\0")) for column in columns]
    return columns, lines[is_even], [row for row in uneven if row.extent and not row.is_comment]


def _joined(
    columns: list[pa.ChunkedArray],
    lines: np.ndarray,
    uneven: list[Row],
    names: list[str],
    layout: Layout,
    how: str,
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """With the uneven rows that differ by empty cells at their ends alone. Others are refused."""
    least, most = Row(0, names).extent, len(names)
    last = lines[np.asarray(pc.not_equal(columns[0], ""))].max(initial=0)
    if footnotes := [row for row in uneven if row.line > last > 0 and _is_prose(row, least)]:
        note(f"The text from line {footnotes[0].line} of {layout.path} is left out as a footnote.")
        uneven = [row for row in uneven if row not in footnotes]
    faulty = {row.line: len(row.cells) for row in uneven if len(row.cells) < least}
    faulty |= {row.line: row.extent for row in uneven if row.extent > most}
    for count, column in enumerate(columns[most:], most + 1):
        faulty |= dict.fromkeys(lines[np.asarray(pc.not_equal(column, ""))].tolist(), count)
    if faulty:
        line, count = min(faulty.items())
        others = f" In all, {len(faulty):,} rows differ from it." * (len(faulty) > 1)
        advice = f"or leave out with {layout.skipped.adding(faulty)}"
        if len(faulty) > 30 or 1 < len(faulty) == len(lines) + len(uneven):
            advice = "and use semicolons if commas are both the separator and the decimal mark"
        raise InputError(
            f"{layout.path}, line {line} has {count} cell{'s' * (count > 1)}, and the table has "
            f"{most} columns.{others} Correct the file, {advice}.{how}"
        )
    if not uneven:
        return columns, lines
    lines = np.append(lines, [row.line for row in uneven])
    padded = zip(*([*row.cells, *[""] * len(columns)] for row in uneven), strict=False)
    order = lines.argsort(kind="stable")
    return [
        pa.chunked_array([*column.chunks, pa.array(further)]).take(order)
        for column, further in zip(columns, padded, strict=False)
    ], lines[order]


def _is_prose(row: Row, width: int) -> bool:
    """Whether a short row is a sentence, and not the start of a row that was cut off."""
    return len(row.cells) < width and is_sentence(row.cells[0])


def _without_comments(table: Table) -> Table:
    """Without rows that start like comments, unless that is how the first column looks."""
    first = table.cells[0].array
    if not pc.any(pc.starts_with(first, "#")).as_py():
        return table
    has_numbers = 2 * matching(first, r"[-+]?[\d.]+").sum() > len(table)
    is_comment = matching(first, _COMMENT + _COMMENTED_NUMBER * bool(has_numbers))
    if not is_comment.any() or 2 * matching(first, "#.*").sum() > len(table):
        return table
    note(
        f"Left out as comments in {table.path}: line {listed(table.origins[is_comment].tolist())}."
    )
    return table.without(is_comment)
