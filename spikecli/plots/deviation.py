"""The predictive deviation: as a band around a curve, as a map, or against the errors."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikecli.plots.style import BAND, BLACK, BLUE, REFERENCE, panels, plain
from spikecli.study.deviation import Z_95

_BAND_LABEL = "95% of new labels"


def draw_band(ax: Axes, table: pd.DataFrame) -> None:
    """prediction ± 1.96 std over the grid of a `chart_table` table."""
    grid = table.dropna(subset="std")
    low, high = (grid["prediction"] + sign * Z_95 * grid["std"] for sign in (-1, 1))
    ax.fill_between(grid["u"], low, high, color=BLUE, label=_BAND_LABEL, **BAND)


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


def draw_errors(ax: Axes, misses: pd.Series, std: pd.Series, name: str) -> None:
    """Each row's error against its `std` or, where the rows have no labels, `std` alone."""
    ax.set_xlabel(f"std of {plain(name)}")
    if misses.isna().all():
        ax.hist(std, bins="sturges", color=BLUE)
        ax.set_ylabel("rows")
        return
    ax.scatter(std, misses, 4, BLUE, linewidth=0, rasterized=True)
    ends = std.agg(["min", "max"])
    ax.fill_between(ends, -Z_95 * ends, Z_95 * ends, color=BLUE, label=_BAND_LABEL, **BAND)
    ax.axhline(0, **REFERENCE)
    ax.set_ylabel("label − prediction")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
