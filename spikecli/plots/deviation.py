"""How sure a fit is: as a band around a curve, as a map, or against the errors."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.data.conformal import DEFAULT_LEVEL
from spikecli.plots.style import BAND, BLACK, BLUE, REFERENCE, panels, plain
from spikecli.study.deviation import Z_95


def band_label(result: Result) -> str:
    return f"{100 * float(result.metrics.get('level') or DEFAULT_LEVEL):g}% of new labels"


def _bounds(table: pd.DataFrame, suffix: str = "") -> tuple[pd.Series, pd.Series]:
    """`lower` and `upper`, or for a table with `std` alone, the normal law's at 95%."""
    if f"lower{suffix}" in table:
        return table[f"lower{suffix}"], table[f"upper{suffix}"]
    prediction, half = table[f"prediction{suffix}"], Z_95 * table[f"std{suffix}"]
    return prediction - half, prediction + half


def draw_band(ax: Axes, table: pd.DataFrame, label: str) -> None:
    """The interval over the grid of a `chart_table` table."""
    grid = table.dropna(subset="std")
    ax.fill_between(grid["u"], *_bounds(grid), color=BLUE, label=label, **BAND)


def draw_map(table: pd.DataFrame, labels: dict[str, str]) -> Figure:
    """`std` over the grid of a `chart_table` table, under its training points."""
    figure, (ax,) = panels(height=3.0)
    cells = table.dropna(subset="std").pivot(index="v", columns="u", values="std")
    drawn = ax.pcolormesh(cells.columns, cells.index, cells, cmap="YlOrBr", rasterized=True)
    points = table.dropna(subset="y")
    ax.scatter(points["u"], points["v"], 1.5, BLACK, linewidth=0, label="training data")
    figure.colorbar(drawn, ax=ax, shrink=0.8, label=f"std of {plain(labels['target'])}")
    ax.set(xlabel=plain(labels["u"]), ylabel=plain(labels["v"]), aspect="equal")
    figure.legend(loc="outside lower center", markerscale=2)
    return figure


def draw_errors(ax: Axes, table: pd.DataFrame, name: str, label: str, suffix: str = "") -> None:
    """Each row's label against the width of its interval or, without labels, the widths alone."""
    y, (lower, upper) = table[f"y{suffix}"].astype(float), _bounds(table, suffix)
    half = (upper - lower) / 2
    ax.set_xlabel(f"half-width of the interval of {plain(name)}")
    if y.isna().all():
        ax.hist(half, bins="sturges", color=BLUE)
        ax.set_ylabel("rows")
        return
    ax.scatter(half, y - lower - half, 4, BLUE, linewidth=0, rasterized=True)
    ends = half.agg(["min", "max"])
    ax.fill_between(ends, -ends, ends, color=BLUE, label=label, **BAND)
    ax.axhline(0, **REFERENCE)
    ax.set_ylabel("label − the interval's centre")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
