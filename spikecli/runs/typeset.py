"""A `Summary` set as text for the terminal, and as a table for LaTeX. Both show the same cells."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
from rich.cells import cell_len, set_cell_size

from spikecli.core.errors import printable
from spikecli.core.result import Summary
from spikecli.core.words import as_shown, in_words, is_number, number
from spikecli.study.summary import MARKS, SIGNS, shares

_MEANINGS = {
    "interpolates": "whether the fit passes through every training label",
    "train_mse": "mean squared error on the training labels",
    "test_mse": "mean squared error on the test labels",
    "excess_risk": "mean squared distance from the true function",
    "signal_.*": "the same for the signal part, without the spikes",
    "l1_risk": "mean distance from the true function",
    r"l[\d.]+_risk": "mean of that power of the distance from the true function",
    "sup_risk": "largest distance from the true function that was found",
    "membership_auc": "how well errors tell training rows from others; 0.5 is chance",
    "test_r2": "share of the test labels' variance that is explained",
    "train_error": "share of the training labels that are missed",
    "test_error": "share of the test labels that are missed",
    "excess_error": "test error above that of the best possible rule",
    "log_loss": "mean of −ln P(label) on the test rows",
    "wrong_labels": "an estimate of how many training labels are wrong: see suspects.csv",
    "coverage": "share of the test labels within their intervals",
    "interval_width": "their mean width",
    "coverage_95": "share of the test labels within 1.96 std of the fit",
    "test_nll": "mean of −ln density(label), for a normal law of that std",
    "rho": "the spike's height",
    "gamma": "the spike's bandwidth",
    "ridge": "what is added to the kernel matrix's diagonal",
    "support_vectors": "training rows on which the fit rests",
    "margin": "their distance from the boundary, in the kernel's norm",
    "weight_norm": "the size of its weights, which is the least possible",
    "neurons": "hidden units of the network",
    "exponent": "slope of the risk against n, on logarithmic axes",
    "limit": "where the fitted laws of the risk end, as n grows",
}
_SPECIAL = {sign: rf"\{sign}" for sign in "&%$#_{}"} | {sign: f"{{{sign}}}" for sign in "[]*-`"}
_SPECIAL |= {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "†": r"\dag{}",
    "¹": "$^1$",
    "²": "$^2$",
    "−": "$-$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "∞": r"$\infty$",
    "λ": r"$\lambda$",  # Unicode spells it "lamda".
    "Λ": r"$\Lambda$",
}
_SYMBOLS = {"rho": r"$\rho$", "gamma": r"$\gamma$", "n": "$n$", "d": "$d$"}
# About so many characters fit across an article's 345 pt.
_PAGE_WIDTH = 70
_GREEK = re.compile("[α-ξπρσ-ωΓΔΘΞΠΣΦΨΩ]")


def as_text(summary: Summary, width: int, most_rows: int | None = None) -> list[str]:
    """The table's lines. Columns beyond `width` go into a further block, with the keys again."""
    columns = _cells(summary, _one_line, str)
    count, keys = len(summary.table), len(summary.keys)
    if not columns:
        return []
    if not keys:
        values = [cells[0] for cells in columns.values()]
        meanings = [_meaning(name) for name in columns]
        return _aligned([list(map(_one_line, columns)), values, meanings]) + _notes(summary)
    headed = {name: [_one_line(name), *cells[:most_rows]] for name, cells in columns.items()}
    blocks = ([headed[name] for name in names] for names in _blocks(headed, keys, width))
    lines = [line for block in blocks for line in ("", *_aligned(block))][1:]
    if most_rows and count > most_rows:
        lines.append(f"  … and {count - most_rows:,} more rows, which verbose=true prints")
    return lines + _notes(summary)


def as_latex(summary: Summary) -> str:
    """A `tabular` with the rules of booktabs, for `\\input`, or several if a page is too narrow."""
    columns = _cells(summary, _escaped, _mathematics)
    names = {name: _escaped(name if name in summary.keys else in_words(name)) for name in columns}
    headed = {name: [_SYMBOLS.get(words, words), *columns[name]] for name, words in names.items()}
    tables: list[list[Sequence[str]]] = [[["quantity", "value"], *headed.values()]]
    if summary.keys:
        plain = {name: [name, *cells] for name, cells in _cells(summary, _one_line, str).items()}
        blocks = _blocks(plain, len(summary.keys), _PAGE_WIDTH)
        tables = [list(zip(*(headed[name] for name in block), strict=True)) for block in blocks]
    parts = [*(_tabular(rows, []) for rows in tables[:-1]), _tabular(tables[-1], _notes(summary))]
    return "% Needs \\usepackage{booktabs}.\n" + "\\par\\medskip\n".join(parts)


def _tabular(rows: list[Sequence[str]], notes: list[str]) -> str:
    (head, *body), count = (" & ".join(row) + r" \\" for row in rows), len(rows[0])
    below = [rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {_escaped(n)}}} \\" for n in notes]
    lines = [rf"\begin{{tabular}}{{{'l' * count}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", *below, r"\end{tabular}"]) + "\n"


def _blocks(columns: dict[str, list[str]], keys: int, width: int) -> list[list[str]]:
    """The columns' names, in blocks of at most `width` characters that each start with the keys."""
    names = list(columns)
    blocks = [names[: keys + 1]]
    for name in names[keys + 1 :]:
        if max(map(cell_len, _aligned([columns[each] for each in (*blocks[-1], name)]))) > width:
            blocks.append(names[:keys])
        blocks[-1].append(name)
    return blocks


def _notes(summary: Summary) -> list[str]:
    """What the brackets and the marks in the table mean."""
    table, found = summary.table, []
    draws = table["draws"].dropna() if "draws" in table else pd.Series([1])
    ends = dict.fromkeys(number(int(end)) for end in (draws.min(), draws.max()) if pd.notna(end))
    basis = f"From {' to '.join(ends)} draws." if draws.max() > 1 else ""
    lows = table.filter(regex="_low$")
    if any((lows[name] < table[f"{name[:-4]}_high"]).any() for name in lows.columns):
        basis += " Brackets are 95% intervals."
    found += [basis.strip()] if basis else []
    present = set(shares(table))
    return found + [f"{SIGNS[share]} {text}" for share, text in MARKS.items() if share in present]


def _cells(
    summary: Summary, text: Callable[[str], str], numeral: Callable[[str], str]
) -> dict[str, list[str]]:
    """The cells of each column that is shown. Its numbers have their row's mark for substitutes."""
    table = summary.table
    hidden = {
        "draws",
        "substitutes",
        *(name + end for name in table.columns for end in ("_low", "_high")),
    }

    def cells(row: dict[Any, Any], mark: str) -> Iterator[str]:
        for name in names:
            value = row[name]
            if name in summary.keys:
                yield (numeral if is_number(value) else text)(as_key(value))
            elif pd.isna(value):
                yield ""
            elif not is_number(value):
                yield text(as_key(value))
            else:
                estimate, *interval = map(numeral, as_shown(row, name))
                yield estimate + text(mark) + f" [{', '.join(interval)}]" * bool(interval)

    names = [str(name) for name in table if name in summary.keys or name not in hidden]
    marks = shares(table).map(SIGNS)
    rows = [list(cells(*pair)) for pair in zip(table.to_dict("records"), marks, strict=True)]
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=False))


def as_key(value: Any) -> str:
    """A setting or a label as it is typed."""
    if pd.isna(value) or isinstance(value, bool):
        return "null" if pd.isna(value) else str(value).lower()
    return number(value, 6) if is_number(value) else str(value)


def _meaning(name: str) -> str:
    return next((words for form, words in _MEANINGS.items() if re.fullmatch(form, name)), "")


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _aligned(columns: list[list[str]]) -> list[str]:
    widths = [max(map(cell_len, column)) for column in columns]
    rows = zip(*columns, strict=True)
    return ["  " + "  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows]


def _escaped(text: str) -> str:
    """Text in which LaTeX finds no command. Greek letters become those of its mathematics."""

    def letter(found: re.Match[str]) -> str:
        name = unicodedata.name(found[0]).split()[-1]
        return f"$\\{name.lower() if found[0].islower() else name.title()}$"

    return _GREEK.sub(letter, _one_line(text).translate(str.maketrans(_SPECIAL)))


def _mathematics(numeral: str) -> str:
    power = re.sub(r"e(-?\d+)", r"\\times10^{\1}", numeral).replace(",", "{,}")
    return "$" + power.replace("inf", r"\infty") + "$"
