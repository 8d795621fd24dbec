"""The figure of `experiment=plot`: points with intervals, in curves and panels."""

from itertools import product
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.curves import Curves, Log, levels
from spikecli.plots.marks import add_note
from spikecli.plots.style import in_words, plain, ticks

_LINES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (7, 3)))
_MARKERS = ("o", "s", "^", "D", "v", "P")
_LOGS: dict[str, Log] = {"auto": "auto", "true": True, "false": False}


def draw_plot(result: Result) -> Figure:
    table, labels = result.tables["plot"], result.labels
    x, y = labels["x"], labels["y"]
    rows, columns, hues, styles = (
        _named(table, labels.get(r)) for r in ("row", "col", "hue", "style")
    )
    shape, height = (len(rows), len(columns)), 2.6 if len(rows) == 1 and len(columns) <= 2 else 1.9
    names = hues if "hue" in labels else None
    plot = Curves(
        table,
        x,
        labels.get("hue"),
        names,
        shape,
        height,
        _LOGS[labels["log_x"]],
        bars=True,
        sharex=True,
        sharey=True,
    )
    ylabel = plain(labels["ylabel"]) if "ylabel" in labels else in_words(y)
    for panel, (row, column) in enumerate(product(rows, columns)):
        for (style, key), line, marker in zip(styles.items(), _LINES, _MARKERS, strict=False):
            shown = table
            for role, level in (("row", row), ("col", column), ("style", style)):
                shown = shown[shown[labels[role]] == level] if role in labels else shown
            key = "" if labels.get("style") == labels.get("hue") else key
            plot.draw(panel, y, shown, key, _LOGS[labels["log_y"]], linestyle=line, marker=marker)
        titles = filter(None, dict.fromkeys([rows[row], columns[column]]))
        plot.axes[panel].set(xlabel=plain(labels.get("xlabel", x)), ylabel=ylabel)
        plot.axes[panel].set_title((", " if len(columns) <= 2 else "\n").join(titles))
    if "title" in labels:
        plot.figure.suptitle(plain(labels["title"]))
    least, most = table["draws"].min(), table["draws"].max()
    if most > 1:
        count = f"{least} to {most}" if least < most else most
        has_intervals = table[f"{y}_low"].notna().any()
        intervals = (
            "with 95% intervals" if has_intervals else "too few separate values for intervals"
        )
        add_note(plot.figure, f"{labels['statistic']}s over {count} draws, {intervals}")
    if missing := result.metrics["missing"]:
        add_note(plot.figure, f"missing values, which are left out: {missing}")
    return plot.finish()


def _named(table: pd.DataFrame, column: str | None) -> dict[Any, str]:
    """Each of a column's values, as `column = value`."""
    texts = ticks(levels(table, column))
    return {level: f"{plain(column)} = {text}" if column else "" for level, text in texts.items()}
