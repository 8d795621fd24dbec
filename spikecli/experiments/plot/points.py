"""From single values to the points of a figure, which average over seeds and repeats alone."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from spikecli.analysis.intervals import Interval
from spikecli.config.groups import GROUPS
from spikecli.core.errors import InputError, warn
from spikecli.core.words import is_number
from spikecli.data.names import listed
from spikecli.experiments.plot.conditions import as_text
from spikecli.experiments.plot.sources import Row
from spikecli.study.summary import pooled


def point_tables(
    rows: Sequence[Row], x: str, apart: Sequence[str], y: str, interval: Callable[[Any], Interval]
) -> dict[str, pd.DataFrame]:
    """`plot`, with a row for each point, and `values`, with the single values behind them.

    Args:
        rows: each with a value.
        x: the column along a curve.
        apart: the columns that tell curves and panels apart.
        y: the name of the values.
        interval: a point's estimate and interval, from independent values.

    Raises:
        InputError: if a point would average over anything but seeds and repeats.
    """
    shown = list(dict.fromkeys([*apart, x]))
    groups = _grouped(rows, shown)
    for group in groups:
        if hidden := _varying(group, shown):
            raise _hidden_key_error(group, hidden, "one point would average over")
    # Whether a column is numeric is decided by all its values, so that it reads back as it is.
    is_numeric = {name: all(is_number(row.cells.get(name)) for row in rows) for name in shown}
    if is_numeric[x]:
        _check_curves(rows, x, apart)
    points, values = [], []
    for group in _without_duplicates(groups):
        cells = {name: group[0].cells.get(name) for name in shown}
        place = {name: cell if is_numeric[name] else as_text(cell) for name, cell in cells.items()}
        counts = {
            "seeds": len({row.cells["seed"] for row in group}),
            "draws": sum(row.draws for row in group),
            "substitutes": sum(row.substitutes for row in group),
        }
        points.append(place | counts | pooled(group, interval).named(y))
        for row in group:
            origin = {name: row.cells[name] for name in ("source", "seed", "repeat", "substitute")}
            values.append(place | origin | place | {y: row.value})
    table = pd.DataFrame(points)
    order = [table[name] if is_numeric[name] else table[name].factorize()[0] for name in shown]
    ranks = pd.DataFrame(dict(zip(shown, order, strict=True))).sort_values(shown)
    return {"plot": table.loc[ranks.index].reset_index(drop=True), "values": pd.DataFrame(values)}


def _grouped(rows: Iterable[Row], columns: Sequence[str]) -> list[list[Row]]:
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(as_text(row.cells.get(name)) for name in columns), []).append(row)
    return list(groups.values())


def _levels(rows: Sequence[Row], key: str) -> list[str]:
    return list(dict.fromkeys(as_text(row.cells.get(key)) for row in rows))


def _varying(rows: Sequence[Row], shown: Sequence[str]) -> list[str]:
    """The keys in which these rows differ, by the names that the user knows them by."""

    def differing(keys: Iterable[str]) -> list[str]:
        first = rows[0].cells
        unequal = (key for key in keys if any(row.cells.get(key) != first.get(key) for row in rows))
        return sorted(key for key in unequal if key not in shown and len(_levels(rows, key)) > 1)

    if named := differing(frozenset.intersection(*{row.named_keys for row in rows})):
        return named
    keys = differing(frozenset().union(*{row.keys for row in rows}))
    groups = differing({key.partition(".")[0] for key in keys} & set(GROUPS))
    return groups + [key for key in keys if key.partition(".")[0] not in groups]


def _hidden_key_error(rows: Sequence[Row], hidden: Sequence[str], effect: str) -> InputError:
    keys = " and ".join(f"{key} ({listed(_levels(rows, key))})" for key in hidden)
    first = hidden[0]
    return InputError(
        f"The figure does not show {keys}, so {effect} different settings. Give {first} as "
        "experiment.hue, style, row or col, or keep one value, as with "
        f"experiment.filter={first}={_levels(rows, first)[0]}."
    )


def _check_curves(rows: Sequence[Row], x: str, apart: Sequence[str]) -> None:
    """A hidden key can also differ between the points that one line joins.

    That may be meant, as when rho was chosen for each n. It cannot be where it takes turns.
    """
    noted: dict[str, None] = {}
    for curve in _grouped(rows, apart):
        hidden = _varying(curve, [*apart, x])
        for key in hidden:
            along = [as_text(row.cells.get(key)) for row in sorted(curve, key=lambda r: r.cells[x])]
            changes = sum(map(str.__ne__, along, along[1:]))
            if changes >= len(set(along)):
                raise _hidden_key_error(curve, [key], "one line would go to and fro between")
        if x in curve[0].keys:  # A measured x, such as n_train, follows from some key.
            noted |= dict.fromkeys(hidden)
    if noted:
        warn(f"Along a line, {', '.join(noted)} changes with {x}, and the figure does not show it.")


def _without_duplicates(groups: Iterable[list[Row]]) -> list[list[Row]]:
    """A draw that two jobs share counts once, or the interval would be too narrow."""
    distinct, disagreeing = [], 0
    for rows in groups:
        draws = _grouped(rows, ["seed", "repeat"])
        distinct.append([first for first, *_ in draws])
        for first, *others in draws:
            disagreeing += any(not math.isclose(first.value, r.value, rel_tol=1e-6) for r in others)
    if disagreeing:
        warn(
            f"{disagreeing} draws were run more than once with the same settings, and their "
            "values differ. The first of each is taken. experiment.style=source shows them all."
        )
    return distinct
