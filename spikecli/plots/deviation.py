"""How sure a fit is: as a band around a curve, or against the errors."""

import pandas as pd
from matplotlib.axes import Axes

from spikecli.core.result import Result
from spikecli.data.conformal import DEFAULT_LEVEL
from spikecli.plots.style import BAND, PREDICTION, REFERENCE, plain
from spikecli.study.deviation import Z_95


def band_label(result: Result) -> str:
    return f"{100 * float(result.metrics.get('level') or DEFAULT_LEVEL):g}% of new labels"


def _bounds(table: pd.DataFrame, suffix: str = "") -> tuple[pd.Series, pd.Series]:
    """`lower` and `upper`, or for a table with `std` alone, the normal law's at 95%."""
    if f"lower{suffix}" in table:
        return table[f"lower{suffix}"], table[f"upper{suffix}"]
    prediction, half = table[f"prediction{suffix}"], Z_95 * table[f"std{suffix}"]
    return prediction - half, prediction + half


def draw_band(ax: Axes, table: pd.DataFrame, label: str, as_bars: bool = False) -> None:
    """The interval of each row that has one, against `u`."""
    rows = table.dropna(subset="std")
    if as_bars:
        ax.vlines(rows["u"], *_bounds(rows), PREDICTION, label=label, alpha=0.1, linewidth=0.8)
    else:
        ax.fill_between(rows["u"], *_bounds(rows), color=PREDICTION, label=label, **BAND)


def draw_errors(ax: Axes, table: pd.DataFrame, name: str, label: str, suffix: str = "") -> None:
    """Each row's label against the width of its interval or, without labels, the widths alone."""
    y, (lower, upper) = table[f"y{suffix}"].astype(float), _bounds(table, suffix)
    half = (upper - lower) / 2
    ax.set_xlabel(f"half-width of the interval of {plain(name)}")
    if y.isna().all():
        ax.hist(half, bins="sturges", color=PREDICTION)
        ax.set_ylabel("rows")
        return
    ax.scatter(half, y - lower - half, 4, PREDICTION, linewidth=0, rasterized=True)
    ends = half.agg(["min", "max"])
    ax.fill_between(ends, -ends, ends, color=PREDICTION, label=label, **BAND)
    ax.axhline(0, **REFERENCE)
    ax.set_ylabel("label − the interval's centre")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
