"""The figure of `experiment=plot`: points with intervals, in curves and panels."""

import json
from itertools import product
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter

from spikecli.core.checks import whole_as_int
from spikecli.core.result import Result
from spikecli.plots.curves import Curves, Log, is_numeric, levels
from spikecli.plots.marks import add_note
from spikecli.plots.style import in_words, plain, ticks

_LINES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (7, 3)))
_MARKERS = ("o", "s", "^", "D", "v", "P")
_LOGS: dict[str, Log] = {"auto": "auto", "true": True, "false": False}


def draw_plot(result: Result) -> Figure:
    """The label `typed` has the user's own words, which alone may be mathematics, and limits."""
    table, labels = result.tables["plot"], result.labels
    typed: dict[str, Any] = {
        k: plain(labels[k]) for k in ("title", "xlabel", "ylabel") if k in labels
    }
    typed |= json.loads(labels.get("typed", "{}"))
    x, y, names = labels["x"], labels["y"], typed.get("names", {})
    rows, columns, hues, styles = (
        _named(table, labels.get(role), names) for role in ("row", "col", "hue", "style")
    )
    shape, height = (len(rows), len(columns)), 2.6 if len(rows) == 1 and len(columns) <= 2 else 1.9
    # Panels of different quantities have scales of their own.
    by_panel = next((role for role in ("row", "col") if labels.get(role) == "quantity"), None)
    sharing = {"sharex": True, "sharey": by_panel or True}
    log_x, log_y = (_log(labels[f"log_{axis}"], typed.get(f"{axis}lim")) for axis in "xy")
    legend = hues if "hue" in labels else None
    plot = Curves(table, x, labels.get("hue"), legend, shape, height, log_x, bars=True, **sharing)
    plot.figure.set_size_inches(typed.get("size", plot.figure.get_size_inches()))
    ylabel = "" if y == "estimate" else in_words(y)
    for panel, (row, column) in enumerate(product(rows, columns)):
        for (style, key), line, marker in zip(styles.items(), _LINES, _MARKERS, strict=False):
            shown = table
            for role, level in (("row", row), ("col", column), ("style", style)):
                shown = shown[shown[labels[role]] == level] if role in labels else shown
            key = "" if labels.get("style") == labels.get("hue") else key
            plot.draw(panel, y, shown, key, log_y, linestyle=line, marker=marker)
        titles = filter(None, dict.fromkeys([rows[row], columns[column]]))
        plot.axes[panel].set(
            xlabel=typed.get("xlabel", names.get(x, plain(x))),
            ylabel=typed.get("ylabel", names.get(y, ylabel)),
            title=(", " if len(columns) <= 2 else "\n").join(titles),
        )
    if typed.get("title"):
        plot.figure.suptitle(typed["title"])
    if typed.get("title") != "" and table["draws"].max() > 1:  # Or a caption will say it.
        add_note(plot.figure, _basis(table, y, labels["statistic"]))
    if missing := result.metrics["missing"]:
        add_note(plot.figure, f"missing values, which are left out: {missing}")
    figure = plot.finish()
    for ax in plot.axes:
        ax.set(**{key: typed[key] for key in ("xlim", "ylim") if key in typed})
        if not is_numeric(table[x]):
            found = _named(table, x, names, alone=True)
            ax.xaxis.set_major_formatter(FixedFormatter(list(found.values())))
    figure.set_size_inches(typed.get("size", figure.get_size_inches()))
    return figure


def _log(choice: str, ends: list[float | None] | None) -> Log:
    """An axis that is to reach 0 is linear."""
    return _LOGS[choice] if all(end is None or end > 0 for end in ends or ()) else False


def _basis(table: pd.DataFrame, y: str, statistic: str) -> str:
    least, most = table["draws"].min(), table["draws"].max()
    count = f"{least} to {most}" if least < most else most
    if table[f"{y}_low"].notna().any():
        return f"{statistic}s over {count} draws, with 95% intervals"
    return f"{statistic}s over {count} draws, too few separate values for intervals"


def _named(
    table: pd.DataFrame, column: str | None, names: dict[str, str], alone: bool = False
) -> dict[Any, str]:
    """The words for each of a column's values: the user's, or else `column = value`."""
    found = {}
    for level, text in ticks(levels(table, column)).items():
        if column == "quantity":
            text = in_words(str(level))
        elif not alone:
            text = f"{names.get(column, plain(column))} = {text}" if column else ""
        found[level] = names.get(str(whole_as_int(level)), text)
    return found
