"""One panel of a fitted function over its data: a curve, a series, a field, or classes."""

import json
from collections.abc import Iterable
from itertools import cycle
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from spikecli.core.words import number
from spikecli.data.labels import in_order
from spikecli.plots.deviation import draw_band
from spikecli.plots.marks import add_note
from spikecli.plots.style import (
    BLACK,
    GREY,
    PAGE_WIDTH,
    PREDICTION,
    RED,
    REFERENCE,
    SIGNAL,
    colours_for,
    plain,
    short_label,
)

_MOST_CROSSES, _MOST_NAMED_CLASSES = 50, 12


class View(NamedTuple):
    """One target of one fit, as `study.pictures` tabulates it.

    Args:
        table: the rows of the grid and of the training points.
        test: those of the test points, of which there may be none.
        labels: the result's, with this `target` and the words for its `band`.
    """

    table: pd.DataFrame
    test: pd.DataFrame
    labels: dict[str, str]

    @property
    def train(self) -> pd.DataFrame:
        return self.table.dropna(subset="y")

    @property
    def grid(self) -> pd.DataFrame:
        return self.table[self.table["y"].isna()]

    @property
    def is_map(self) -> bool:
        return "v" in self.table

    @property
    def known(self) -> list[pd.Series]:
        """The values that a plot must show in full."""
        return [rows[name] for rows in self[:2] for name in ("y", "truth") if name in rows]

    @property
    def fitted(self) -> list[pd.Series]:
        names = ("prediction", "signal", "lower", "upper")
        return [rows[name] for rows in self[:2] for name in names if name in rows]


def _shown_range(known: Iterable[pd.Series], fitted: Iterable[pd.Series]) -> tuple[float, float]:
    """The range of both, but a wild fit gets no more than the data's own span on each side."""
    data, fits = (pd.concat(list(columns)).astype(float) for columns in (known, fitted))
    low, high = data.min(), data.max()
    reach = high - low if high > low else np.inf
    least, most = np.nanmin([low, fits.min()]), np.nanmax([high, fits.max()])
    return float(np.fmax(least, low - reach)), float(np.fmin(most, high + reach))


def hold_range(ax: Axes, known: list[pd.Series], fitted: list[pd.Series]) -> None:
    """Limit the y axis to `_shown_range`, and say how far beyond it the fit goes."""
    (low, high), fits = _shown_range(known, fitted), pd.concat(fitted).astype(float)
    if beyond := [number(end, 2) for end in (fits.min(), fits.max()) if not low <= end <= high]:
        ax.set_ylim(low, high)
        add_note(cast(Figure, ax.figure), f"the fit runs off the plot, to {' and '.join(beyond)}")


def draw_fitted_curve(ax: Axes, view: View) -> None:
    """The function over one input or, for a series with more inputs, its values at the rows."""
    table, test, labels = view
    if labels["view"] == "series":
        table = pd.concat([table, test]).sort_values("u", kind="stable")
    # Where rows share a time, as those of several shops do, a line would zigzag between them.
    is_panel = labels["view"] == "series" and table["u"].duplicated().mean() > 0.5
    line: dict[str, Any] = {"linestyle": "", "marker": ".", "markersize": 1.5} if is_panel else {}
    width, has_spike = 0.6 if "series" in labels else 1.1, table["spike"].any()
    whole: dict[str, Any] = {
        "color": PREDICTION,
        "lw": 0.5 if has_spike else width,
        "label": "prediction",
    }
    ax.plot(table["u"], table["prediction"], **whole | line)
    if has_spike:
        ax.plot(
            table["u"], table["signal"], color=SIGNAL, lw=width, label="its signal part", **line
        )
    if "truth" in table:
        ax.plot(table["u"], table["truth"], **REFERENCE, label="true function", zorder=2.5)
    if "std" in table and table["std"].notna().any():
        draw_band(ax, table, labels["band"], is_panel)
    draw_training_points(ax, view.table)
    if len(labelled := test.dropna(subset="y")):
        ax.scatter(labelled["u"], labelled["y"], label="test data", **_marker(view.train, RED))
    if "series" in labels and len(test) and test["u"].min() >= (end := view.train["u"].max()):
        ax.axvline(end, color=GREY, linewidth=0.6, linestyle=":")
    _label_axis(ax, "u", labels)
    ax.set_ylabel(plain(labels["target"]))


def draw_training_points(ax: Axes, table: pd.DataFrame, column: str = "y") -> None:
    """Mark the labelled rows of a `chart_table` table."""
    points = table.dropna(subset="y")
    ax.scatter(points["u"], points[column], label="training data", **_marker(points, BLACK))


def draw_field(ax: Axes, view: View, values: pd.Series, **colours: Any) -> ScalarMappable:
    """Values of the grid's rows as cells, with the map's axes."""
    cells = _cells(view, values)
    _frame(ax, view)
    return ax.pcolormesh(cells.columns, cells.index, cells, rasterized=True, **colours)


def draw_dots(
    ax: Axes, view: View, rows: pd.DataFrame, values: pd.Series, **colours: Any
) -> ScalarMappable:
    """Values of single rows as dots, with the map's axes."""
    _frame(ax, view)
    colours.setdefault("lw", 0)
    return ax.scatter(rows["u"], rows["v"], _dot_size(rows), values, **colours)


def draw_regions(ax: Axes, view: View) -> None:
    """Where each class is predicted, under the training points. Two have their boundary."""
    grid, train = view.grid, view.train
    classes = list(in_order([*train["label"], *grid["predicted"]]))
    colours = colours_for(len(classes))
    regions = {"cmap": ListedColormap(colours), "norm": Normalize(-0.5, len(classes) - 0.5)}
    draw_field(ax, view, grid["predicted"].map(classes.index), alpha=0.2, **regions)
    for label, colour, marker in zip(classes, colours, cycle("os^Dv"), strict=False):
        rows = train[train["label"] == label]
        name = short_label(label) if len(classes) <= _MOST_NAMED_CLASSES else None
        look = {"color": colour, "marker": marker, "linewidth": 0, "label": name}
        ax.scatter(rows["u"], rows["v"], _dot_size(train), **look)
    if len(missed := train[train["label"] != train["predicted"]]):
        rings: dict[str, Any] = {"facecolor": "none", "edgecolor": BLACK, "linewidth": 0.4}
        size = 2.5 * _dot_size(train)
        ax.scatter(missed["u"], missed["v"], size, label="training label missed", **rings)
    boundaries = {"prediction": ("boundary", "-"), "truth": ("best possible boundary", "--")}
    for column, (name, style) in boundaries.items() if "target" in grid else ():
        if column in grid and grid[column].min() < 0 < grid[column].max():
            cells, look = _cells(view, grid[column]), {"linewidths": 0.8, "linestyles": style}
            ax.contour(cells.columns, cells.index, cells, [0], colors=BLACK, **look)
            ax.plot([], [], style, color=BLACK, linewidth=0.8, label=name)


def colour_scale(views: Iterable[View]) -> dict[str, Any]:
    """One scale for the target's values, which holds the middle 98% of labels and predictions."""
    known, fitted = (
        [column.quantile([0.01, 0.99]) for column in columns]
        for columns in zip(*((v.train["y"], v.grid["prediction"]) for v in views), strict=True)
    )
    return {"norm": Normalize(*_shown_range(known, fitted)), "cmap": "viridis"}


def map_height(view: View, across: int) -> float:
    """The height in inches of a row of so many maps."""
    spans = view.grid[["u", "v"]].agg(np.ptp)
    aspect = _aspect(view)
    shape = (
        (0.75 if across < 3 else 1.3)
        if aspect is None
        else np.clip(aspect * spans["v"] / spans["u"], 0.3, 1.1)
    )
    return min(float(shape) * (PAGE_WIDTH / across - 0.9) + 0.55, 3.6)


def add_legend(figure: Figure) -> None:
    """One legend below all panels, with each entry once."""
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    names = sorted(entries, key=lambda name: name not in ("prediction", "its signal part"))
    entries = {name: entries[name] for name in names}
    across = min(len(entries), 4 if len(entries) > 5 else 5)
    figure.set_figheight(figure.get_figheight() + 0.2)
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=across, markerscale=1.5
    )


def _cells(view: View, values: pd.Series) -> pd.DataFrame:
    return view.grid.assign(values=values).pivot(index="v", columns="u", values="values")


def _aspect(view: View) -> float | None:
    """A degree of longitude is shorter than one of latitude. Two plain columns have no ratio."""
    middle = view.grid["v"].agg(["min", "max"]).mean()
    return {"disc": 1, "globe": 1 / np.cos(np.radians(middle))}.get(view.labels["view"])


def _frame(ax: Axes, view: View) -> None:
    for axis, limit in (("u", ax.set_xlim), ("v", ax.set_ylim)):
        steps = np.unique(view.grid[axis])
        half = (steps[1] - steps[0]) / 2
        limit(steps[0] - half, steps[-1] + half)
        _label_axis(ax, axis, view.labels)
    ax.set_aspect(_aspect(view) or "auto")


def _label_axis(ax: Axes, name: str, labels: dict[str, str]) -> None:
    axis, kind = ax.xaxis if name == "u" else ax.yaxis, labels.get(f"{name}_kind")
    axis.set_label_text(plain(labels[name]) + " (days)" * (kind == "time"))
    if kind == "date":  # matplotlib counts days since 1970, too.
        axis.set_major_locator(days := AutoDateLocator(minticks=3, maxticks=8))
        axis.set_major_formatter(ConciseDateFormatter(days))
    elif levels := json.loads(labels.get(f"{name}_levels", "[]")):
        axis.set_ticks(range(len(levels)), [short_label(level, 15) for level in levels])
    elif kind == "angle":
        axis.set_major_formatter("{x:.8g}°")
        axis.get_major_locator().set_params(nbins=4)  # type: ignore[call-arg]


def _marker(rows: pd.DataFrame, colour: str) -> dict[str, Any]:
    shape = {"marker": "x", "s": 9, "lw": 0.6} if len(rows) <= _MOST_CROSSES else {"s": 2, "lw": 0}
    return {"color": colour, "zorder": 3, **shape}


def _dot_size(rows: pd.DataFrame) -> float:
    return float(np.clip(2000 / max(len(rows), 1), 2, 10))
