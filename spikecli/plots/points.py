"""The figure of `experiment=plot`: points with intervals, in curves and panels."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter

from spikecli.analysis.substitutes import Share, shares
from spikecli.core.result import Result
from spikecli.plots.heatmap import spans_decades, tick
from spikecli.plots.marks import add_note, draw_points, explain_marks
from spikecli.plots.style import BAND, BLACK, BLUE, COLOURS, in_words, panels, plain

_LINES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (7, 3)))
_MARKERS = ("o", "s", "^", "D", "v", "P")
# A longer curve has a band in place of bars, and no markers.
_MOST_BARS = 15


def draw_plot(result: Result) -> Figure:
    table, labels = result.tables["plot"], result.labels
    x, y = labels["x"], labels["y"]
    rows, columns = (_levels(table, labels.get(role)) for role in ("row", "col"))
    height = 2.6 if len(rows) == 1 and len(columns) <= 2 else 1.9
    figure, axes = panels(len(rows), len(columns), height, sharex=True, sharey=True)
    hues, styles = (_levels(table, labels.get(role)) for role in ("hue", "style"))
    looks = _looks(table, labels, hues, styles)
    is_numeric, places = _is_numeric(table[x]), _levels(table, x)
    grid = axes.reshape(len(rows), len(columns))
    for (down, across), ax in np.ndenumerate(grid):
        panel = _where(table, labels, row=rows[down], col=columns[across])
        for index, ((hue, style), look) in enumerate(looks.items()):
            curve = _where(panel, labels, hue=hue, style=style)
            if is_numeric:
                _draw_curve(ax, curve[x].to_numpy(float), curve, y, look)
            else:  # Side by side, and with no line, since names have nothing between them.
                shift = 0.5 * ((index + 0.5) / len(looks) - 0.5)
                at = np.array([places.index(value) + shift for value in curve[x]])
                _draw_curve(ax, at, curve, y, look | {"linestyle": ""})
        named = {"row": rows[down], "col": columns[across]}
        titles = [_named(table, labels[role], named[role]) for role in named if role in labels]
        ax.set_title((", " if len(columns) <= 2 else "\n").join(dict.fromkeys(titles)))
    _scale_x(grid, table, labels)
    _scale_y(axes[0], table, labels)
    for ax in grid[-1]:
        ax.set_xlabel(plain(labels.get("xlabel", x)))
    method, dot, measure = y.rpartition(".")
    for ax in grid[:, 0]:
        ax.set_ylabel(plain(labels.get("ylabel", method + dot + in_words(measure))))
    _add_legend(figure, table, labels, looks, is_numeric)
    _add_notes(figure, result)
    return figure


def _looks(
    table: pd.DataFrame, labels: dict[str, str], hues: list[Any], styles: list[Any]
) -> dict[tuple[Any, Any], dict[str, Any]]:
    """The line of each hue and style that occurs. It is the same in every panel."""
    colours: Any = COLOURS if "hue" in labels else [BLUE]
    if len(hues) > len(COLOURS):
        colours = mpl.colormaps["viridis"](np.linspace(0, 0.92, len(hues)))
    return {
        (hue, style): {"color": colour, "linestyle": line, "marker": marker, "markersize": 2.8}
        for hue, colour in zip(hues, colours, strict=False)
        for style, line, marker in zip(styles, _LINES, _MARKERS, strict=False)
        if len(_where(table, labels, hue=hue, style=style))
    }


def _draw_curve(ax: Axes, x: np.ndarray, curve: pd.DataFrame, y: str, look: dict) -> None:
    share = shares(curve, "draws").to_numpy()
    low, high = (curve[f"{y}_{end}"].to_numpy(float) for end in ("low", "high"))
    has_band = np.zeros(len(x), bool)
    if len(x) > _MOST_BARS and look["linestyle"]:
        has_band, look = share != Share.ALL, look | {"markersize": 0}
        ax.fill_between(x, low, high, has_band.tolist(), color=look["color"], **BAND)
    ax.vlines(x[~has_band], low[~has_band], high[~has_band], [look["color"]], linewidth=0.7)
    draw_points(ax, x, curve[y], share, linewidth=1, **look)


def _scale_x(grid: np.ndarray, table: pd.DataFrame, labels: dict[str, str]) -> None:
    values, ax = table[labels["x"]], grid[0, 0]
    levels = _levels(table, labels["x"])
    names = [_text(table, labels["x"], level) for level in levels]
    if not _is_numeric(values):
        is_crowded = len(names) * max(map(len, names)) * grid.shape[1] > 70
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        for own in grid[-1]:
            own.set_xticks(range(len(levels)), names, **slant)
        ax.set_xlim(-0.5, len(levels) - 0.5)
    elif (
        levels[0] == 0 and len(levels) > 1 and _is_logarithmic(values[values > 0], labels["log_x"])
    ):
        # Epochs and radii start at 0, which gets a short linear stretch.
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(levels[1])), linscale=0.5)
        ax.set_xlim(-0.05 * levels[1], 1.1 * levels[-1])
    elif _is_logarithmic(values, labels["log_x"], _is_geometric(levels)):
        ax.set_xscale("log")
        if levels[-1] < 100 * levels[0] and len(levels) * grid.shape[1] <= 16:
            ax.set_xticks(levels, names)  # Hardly a power of ten lies between them.
            ax.xaxis.set_minor_formatter(NullFormatter())
    elif (values % 1 == 0).all():
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _scale_y(ax: Axes, table: pd.DataFrame, labels: dict[str, str]) -> None:
    y = labels["y"]
    values = table[y]
    if _is_logarithmic(values, labels["log_y"]):
        ax.set_yscale("log")
        # With few draws an interval can end at or below 0. It then runs off the axis.
        ends = table[[y, f"{y}_low", f"{y}_high"]].to_numpy(float)
        least, most = max(ends[ends > 0].min(), values.min() / 10), np.nanmax(ends)
        margin = max((most / least) ** 0.05, 1.05)
        ax.set_ylim(least / margin, most * margin)
    elif values.min() > 0 > ax.get_ylim()[0] and y.endswith(("mse", "risk", "error")):
        ax.set_ylim(bottom=0)


def _is_logarithmic(values: pd.Series, choice: str, is_geometric: bool = False) -> bool:
    if choice == "auto":
        return is_geometric or spans_decades(values.to_numpy(float))
    return choice == "true"


def _is_geometric(levels: list[float]) -> bool:
    """Whether they are like 16, 32, 64."""
    if len(levels) < 3 or levels[0] <= 0:
        return False
    ratios = np.divide(levels[1:], levels[:-1])
    return bool(ratios.min() > 1.3 and ratios.max() < 1.05 * ratios.min())


def _add_legend(
    figure: Figure, table: pd.DataFrame, labels: dict[str, str], looks: dict, has_lines: bool
) -> None:
    """An entry for each hue and for each style, and not one for each pair of them."""
    entries: dict[str, Line2D] = {}
    is_one_column = labels.get("hue") == labels.get("style")
    for place, role in enumerate(("hue", "style")):
        for level in _levels(table, labels[role]) if role in labels else ():
            look = next(look for pair, look in looks.items() if pair[place] == level)
            if role == "style" and "hue" in labels and not is_one_column:
                look = look | {"color": BLACK}
            elif role == "hue" and "style" in labels and not is_one_column:
                look = {"color": look["color"], "linewidth": 3}
            has_line = has_lines or "marker" not in look
            line = Line2D(
                [], [], **{"linewidth": 1} | look | ({} if has_line else {"linestyle": ""})
            )
            entries[_named(table, labels[role], level)] = line
    if entries:
        across = max(1, min(len(entries), 100 // (max(map(len, entries)) + 9)))
        figure.set_figheight(figure.get_figheight() + 0.13 * -(-len(entries) // across))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=across)


def _add_notes(figure: Figure, result: Result) -> None:
    table, labels = result.tables["plot"], result.labels
    least, most = table["draws"].min(), table["draws"].max()
    if most > 1:
        count = f"{least} to {most}" if least < most else most
        has_intervals = table[f"{labels['y']}_low"].notna().any()
        intervals = (
            "with 95% intervals" if has_intervals else "too few separate values for intervals"
        )
        add_note(figure, f"{labels['statistic']}s over {count} draws, {intervals}")
    explain_marks(figure, shares(table, "draws"))
    if missing := result.metrics["missing"]:
        add_note(figure, f"missing values, which are left out: {missing}")
    if "title" in labels:
        figure.suptitle(f"{plain(labels['title'])}\n{figure.get_suptitle()}".strip(), fontsize=7)


def _levels(table: pd.DataFrame, column: str | None) -> list[Any]:
    """A column's values: numbers in ascending order, and names as they first occur."""
    if column is None:
        return [None]
    values = table[column].unique().tolist()
    return sorted(values) if _is_numeric(table[column]) else values


def _where(table: pd.DataFrame, labels: dict[str, str], **levels: Any) -> pd.DataFrame:
    for role, level in levels.items():
        if role in labels:
            table = table[table[labels[role]] == level]
    return table


def _named(table: pd.DataFrame, column: str, level: Any) -> str:
    return f"{plain(column)} = {_text(table, column, level)}"


def _text(table: pd.DataFrame, column: str, level: Any) -> str:
    """Short, unless two values would then look alike."""
    levels = _levels(table, column)
    return tick(level) if len(set(map(tick, levels))) == len(levels) else plain(level)


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"
