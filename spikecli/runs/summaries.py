"""The pieces that experiments and sweeps make their `Summary` of."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from spikecli.core.result import Result, Scalar, Summary
from spikecli.core.words import as_shown, in_words, split_metric
from spikecli.runs.typeset import as_key
from spikecli.study.summary import of_one_kind


def summary_of(
    sentence: str,
    rows: pd.DataFrame | Mapping[str, Scalar],
    names: Iterable[str],
    keys: Sequence[str] = (),
    headlines: Sequence[str] = (),
) -> Summary:
    """A summary of some columns of a table, or of some metrics, with their intervals and counts.

    Args:
        sentence: what the numbers say.
        rows: a table with a row for each value of the keys, or metrics as one row.
        names: the columns to show. One that is absent or empty is left out.
        keys: the columns that tell the rows apart. A lone row needs none.
        headlines: as in `Summary`.
    """
    table = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame([rows])
    table = table if "draws" in table else table.rename(columns={"repeats": "draws"})
    keys = _varying(table, keys)
    filled = [name for name in table if table[name].notna().any()]
    wanted = [name + end for name in names if name in filled for end in ("", "_low", "_high")]
    wanted += ["draws", "substitutes"] * ("draws" in filled)
    known = [name for name in wanted if name in filled]
    shown = table[list(dict.fromkeys([*keys, *known]))].reset_index(drop=True)
    return Summary(sentence, shown, tuple(keys), tuple(headlines))


def every_metric(result: Result) -> Summary:
    """All the metrics that have a value, a row each."""
    known = [pair for pair in result.metrics.items() if pd.notna(pair[1])]
    return Summary("", pd.DataFrame(known, columns=["metric", "value"], dtype=object), ("metric",))


def by_prefix(metrics: Mapping[str, Any], name: str, key: str = "method") -> pd.DataFrame:
    """A row for each `<prefix>.<name>` among the metrics, with all that have this prefix.

    Example:
        >>> by_prefix({"a.risk": 1, "a.n": 5, "b.risk": 2, "b.n": 6}, "risk").values.tolist()
        [['a', 1, 5], ['b', 2, 6]]
    """
    split = {metric: split_metric(metric) for metric in metrics}
    rows = {prefix: {key: prefix} for prefix, last in split.values() if prefix and last == name}
    for metric, (prefix, last) in split.items():
        rows.get(prefix, {})[last] = metrics[metric]
    return pd.DataFrame(rows.values())


def extremes(table: pd.DataFrame, name: str, keys: Sequence[str], subject: str = "The") -> str:
    """A sentence on a column's least and largest value, and on the rows that have them."""
    known = table.dropna(subset=name) if name in table else table[:0]
    if known.empty:
        return f"{subject} {in_words(name)} is not known."
    draws = known.get("draws", known.get("repeats", 1))
    marked = known.assign(substitute=known.get("substitutes", 0) >= draws)
    rows = of_one_kind(marked).to_dict("records")
    least, most = (end(rows, key=lambda row: row[name]) for end in (min, max))
    keys = _varying(table, keys)

    def place(row: Mapping[Any, Any]) -> str:
        words = [f"{key}=" * (key != "method") + as_key(row[key]) for key in keys]
        return as_shown(row, name)[0] + f" ({', '.join(words)})" * bool(words)

    span = f"runs from {place(least)} to {place(most)}"
    if len(rows) == 1:
        span = f"is {place(least)}"
    elif (value := as_shown(least, name)[0]) == as_shown(most, name)[0]:
        span = f"is {value} throughout"
    rest = ", without the rows of the pseudo-inverse" * (len(rows) < len(known))
    return f"{subject} {in_words(name)} {span}{rest}."


def _varying(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    return [key for key in keys if key in table and table[key].nunique(dropna=False) > 1]
