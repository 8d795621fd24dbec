"""The one curve plot: a line for each method, with its band and its marked substitutes."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from spikecli.analysis.intervals import range_of
from spikecli.core.result import Result
from spikecli.plots.marks import draw_points, explain_marks
from spikecli.plots.style import (
    BAND,
    BLACK,
    GREY,
    colours_for,
    in_rows,
    in_words,
    panels,
    plain,
    spans_decades,
    ticks,
)
from spikecli.study.summary import Share, shares

Log = bool | Literal["auto"]

#: For what theory gives, beside what was measured.
DASHED: dict[str, Any] = {"linestyle": "--", "linewidth": 0.8, "marker": ""}
DOTTED: dict[str, Any] = DASHED | {"linestyle": ":"}
GUIDE: dict[str, Any] = DASHED | {"color": BLACK}
# A longer curve has no markers, and a band in place of bars.
_MOST_MARKERS, _MOST_PANELS = 15, 6
_WIDEST_BAND = 3


class Curves:
    """A figure of curves from a summary table, with a colour for each value of `hue`.

    Args:
        table: a row for each point. A column with `_low` and `_high` beside it gets a band.
        x: the column along the curves. Names stand side by side, with no line between them.
        hue: the column that tells the curves apart, if any does.
        names: the legend's words for each of its values. By default a lone curve has none.
        shape: the rows and columns of panels.
        height: that of a row, in inches.
        log_x: "auto" is where the values span a factor of 10, or are like 16, 32, 64.
        bars: whether a short curve has bars in place of a band.
        sharing: the options of `Figure.subplots`.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        x: str,
        hue: str | None = "method",
        names: Mapping[Any, str] | None = None,
        shape: tuple[int, int] = (1, 1),
        height: float = 2.5,
        log_x: Log = "auto",
        bars: bool = False,
        **sharing: Any,
    ) -> None:
        self.table, self.x, self.hue, self.log_x, self.bars = table, x, hue, log_x, bars
        self.figure, self.axes = panels(*shape, height, **sharing)
        hues = levels(table, hue)
        self.colours: dict[Any, Any] = dict(zip(hues, colours_for(len(hues)), strict=True))
        self.names = {level: plain(level) for level in hues if hues[1:]} if names is None else names
        self._legend: dict[str, Any] = {
            name: Line2D([], [], color=self.colours[level], linewidth=2.5)
            for level, name in self.names.items()
        }
        self._xs, self._ys = defaultdict[Axes, list](list), defaultdict[Axes, list](list)
        self._logs: dict[Axes, Log] = {}
        self._shares: set[int] = set()
        #: The largest value that each panel's quantity can take.
        self.ceilings: dict[Axes, float] = {}

    def draw(
        self,
        panel: int,
        y: str,
        rows: pd.DataFrame | None = None,
        key: str = "",
        log: Log = "auto",
        x: str | None = None,
        **line: Any,
    ) -> None:
        """A column's curves in a panel, unless it is empty. The first one names the panel's axes.

        Args:
            panel: its number, row by row.
            y: the column.
            rows: those of the table to draw, if not all.
            key: the legend's words for this kind of line.
            log: whether the panel's y axis is logarithmic.
            x: the column along these curves, if not the figure's.
            line: the options of `Axes.plot`.
        """
        ax, x, rows = self.axes[panel], x or self.x, self.table if rows is None else rows
        if ax not in self._logs:
            self._logs[ax], self.ceilings[ax] = log, range_of(y)[1]
            ax.set(xlabel=in_words(x), ylabel=in_words(y))
        if y not in rows or rows[y].isna().all():
            return
        if self._logs[ax] is True and (rows[y] > 0).any():
            rows = rows.assign(**{y: rows[y].where(rows[y] > 0)})
        line = {"marker": "o", "markersize": 2.5, "linewidth": 1, **line}
        for index, (level, colour) in enumerate(self.colours.items()):
            curve = rows if self.hue is None else rows[rows[self.hue] == level]
            places, look = curve[x], {"color": colour, "label": self.names.get(level)} | line
            if self._is_covered(rows, level, y) and is_numeric(rows[x]):
                look |= {
                    "linewidth": 2.6 * line["linewidth"],
                    "markersize": 1.8 * line["markersize"],
                }
            if not is_numeric(rows[x]):
                shift = 0.5 * ((index + 0.5) / len(self.colours) - 0.5)
                places, look["linestyle"] = places.map(levels(self.table, x).index) + shift, ""
            if len(curve):
                draw_curve(ax, places, curve, y, self.bars or look.get("linestyle") == "", **look)
        if key:
            self._legend[key] = Line2D([], [], **_line_for(curve, {"color": BLACK} | line))
        self._xs[ax].append(rows[x] if is_numeric(rows[x]) else self.table[x])
        self._ys[ax].append(rows.reindex(columns=[y, f"{y}_low", f"{y}_high"]).to_numpy(float))
        self._shares |= set(shares(rows))

    def _is_covered(self, rows: pd.DataFrame, level: Any, y: str) -> bool:
        """Whether a later curve would hide this one, as the spiky interpolant's hides ridge's."""
        if self.hue is None:
            return False
        curves = [rows.loc[rows[self.hue] == each, y].to_numpy(float) for each in self.colours]
        this, *later = curves[list(self.colours).index(level) :]
        return any(len(this) == len(other) and np.allclose(this, other, 0.05, 0) for other in later)

    def draw_level(self, panel: int, value: Any, key: str = "") -> None:
        """A horizontal line to hold the curves against, such as the noise's variance."""
        self.axes[panel].axhline(value, color=GREY, linewidth=0.7, label=key)
        self._ys[self.axes[panel]].append(np.full((1, 3), value, float))

    def finish(self, least_span: float = 1) -> Figure:
        """Scale the axes, and add the legend and the meaning of any marks.

        A logarithmic y axis spans at least this factor, lest noise look like a trend.
        """
        for ax in self.axes:
            place = ax.get_subplotspec()
            with_x = ax.get_shared_x_axes().get_siblings(ax)
            with_y = ax.get_shared_y_axes().get_siblings(ax)
            if xs := [values for other in with_x for values in self._xs[other]]:
                _scale_x(ax, pd.concat(xs), self.log_x, place.get_gridspec().ncols)
            if ys := [values for other in with_y for values in self._ys[other]]:
                _scale_y(ax, np.concatenate(ys), self._logs.get(ax, "auto"), least_span)
            (bottom, top), most = ax.get_ylim(), max(self.ceilings.get(a, np.inf) for a in with_y)
            if top > most > bottom and ax.get_yscale() == "linear":
                ax.set_ylim(top=min(top, most + (most - bottom) / 50))
            ax.xaxis.label.set_visible(len(with_x) == 1 or place.is_last_row())
            ax.yaxis.label.set_visible(len(with_y) == 1 or place.is_first_col())
            ax.set_visible(ax in self._logs)
            for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
                self._legend.setdefault(label, handle)
        if entries := self._legend:
            across = _legend_columns([len(label) for label in entries], self.figure.get_figwidth())
            self.figure.set_figheight(
                self.figure.get_figheight() + 0.13 * -(-len(entries) // across)
            )
            self.figure.legend(entries.values(), entries, loc="outside lower center", ncols=across)
        explain_marks(self.figure, self._shares)
        return self.figure


def draw_curve(
    ax: Axes, x: pd.Series, rows: pd.DataFrame, y: str, bars: bool = False, **line: Any
) -> None:
    """One line, with its interval as a band or as bars. `line` has its `color`."""
    places, share = x.to_numpy(float), shares(rows).to_numpy()
    line = _line_for(rows, line)
    if f"{y}_low" in rows:
        low, high = (rows[f"{y}_{end}"].to_numpy(float) for end in ("low", "high"))
        if bars and line["marker"]:
            ax.vlines(places, low, high, [line["color"]], linewidth=0.7)
        else:
            ax.fill_between(
                places, low, high, (share != Share.ALL).tolist(), color=line["color"], **BAND
            )
    draw_points(ax, places, rows[y], share, **line)


def _line_for(rows: pd.DataFrame, line: dict[str, Any]) -> dict[str, Any]:
    is_long = len(rows) > _MOST_MARKERS and line.get("linestyle") != ""
    return line | {"marker": "" if is_long else line.get("marker", "")}


def draw_measured(
    result: Result, table: pd.DataFrame, x: str, hue: str | None
) -> dict[str, Figure]:
    """`measures`, with a panel for each of the first results of the run's measures."""
    if not (names := result.measured[:_MOST_PANELS]):
        return {}
    across = 2 if len(names) == 4 else 3
    plot = Curves(table, x, hue, shape=in_rows(len(names), across), height=2.1)
    for panel, name in enumerate(names):
        plot.draw(panel, name, log=False if is_share(name) else "auto")
        if (signal := f"signal_{name}") in table:
            apart = table[~np.isclose(table[signal].astype(float), table[name].astype(float), 0.01)]
            hollow: dict[str, Any] = {"marker": "s", "markersize": 3.5, "fillstyle": "none"}
            plot.draw(panel, signal, apart, "the signal part", linestyle="--", **hollow)
    return {"measures": plot.finish()}


def is_share(measure: str) -> bool:
    """Whether it lies from 0 to 1 and is no error, so that its logarithm would tell nothing."""
    return measure.endswith(("_share", "_auc")) or "coverage" in measure


def levels(table: pd.DataFrame, column: str | None) -> list[Any]:
    """A column's values: numbers in ascending order, and names as they first occur."""
    if column is None:
        return [None]
    values = table[column].unique().tolist()
    return sorted(values) if is_numeric(table[column]) else values


def is_numeric(column: pd.Series) -> bool:
    return column.infer_objects().dtype.kind in "iuf"


def _legend_columns(lengths: list[int], inches: float) -> int:
    """The most columns in which labels of these lengths fit across a figure."""
    for count in range(len(lengths), 1, -1):
        if sum(column.max() + 9 for column in np.array_split(lengths, count)) <= 20 * inches:
            return count
    return 1


def _scale_x(ax: Axes, values: pd.Series, log: Log, across: int) -> None:
    """`across` panels share the page's width."""
    found = levels(values.dropna().to_frame("x"), "x")
    if not is_numeric(values):
        names = list(ticks(found).values())
        is_crowded = len(names) * max(map(len, names)) * across > 70
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(names)), names, **slant if is_crowded else {})
        ax.set_xlim(-0.5, len(names) - 0.5)
        return
    positive = np.array([value for value in found if value > 0], float)
    ratios = positive[1:] / positive[:-1]
    is_geometric = len(ratios) > 1 and ratios.min() > 1.3 and ratios.max() < 1.05 * ratios.min()
    if log == "auto":
        log = spans_decades(positive) or (is_geometric and found[0] > 0)
    if not (log and len(positive) and found[0] >= 0):
        if all(value % 1 == 0 for value in found):
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    elif found[0] == 0:  # Epochs and radii start at 0, which gets a short linear stretch.
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])), linscale=0.5)
        ax.locator_params(axis="x", numticks=14 // across)
        ax.set_xlim(-0.05 * positive[0], 1.1 * positive[-1])
    else:
        ax.set_xscale("log")
        ax.xaxis.set_minor_formatter(NullFormatter())
        if (span := positive[-1] / positive[0]) < 100 and len(found) > _MOST_MARKERS:
            ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        elif span < 100:  # Hardly a power of ten lies between them.
            shown = found[:1]
            for value in found[1:]:
                shown += [value] * bool(value >= shown[-1] * span ** (across / 14))
            ax.set_xticks(shown, list(ticks(shown).values()))
            ax.set_xticks([], minor=True)


def _scale_y(ax: Axes, points: np.ndarray, log: Log, least_span: float) -> None:
    """From each point's value and its interval's ends, (k, 3)."""
    values = points[np.isfinite(points[:, 0]), 0]
    if not ((spans_decades(values) if log == "auto" else log) and (values > 0).any()):
        # The wide intervals of a few draws run off the axis, lest they flatten the curves.
        if reach := _WIDEST_BAND * np.abs(values).max(initial=0):
            bottom, top = ax.get_ylim()
            if bottom < values.min() - reach or top > values.max() + reach:
                least = max(np.nanmin(points), values.min() - reach)
                ax.set_ylim(least, min(np.nanmax(points), values.max() + reach))
        return
    # An interval that ends at 0, or near it, runs off the axis.
    ends = points[np.isfinite(points) & (points > 0)]
    least = max(ends.min(), values[values > 0].min() / 10)
    most = min(ends.max(), 10 * values.max())
    margin = max((most / least) ** 0.05, 1.05, (least_span * least / most) ** 0.5)
    ax.set(yscale="log", ylim=(least / margin, most * margin))
    if 5 < margin**2 * most / least < 300:
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        ax.yaxis.set_minor_formatter(NullFormatter())
