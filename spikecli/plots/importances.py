"""Each column's share of a learned signal."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from spikecli.plots.style import BLUE, GREY, panels, short_label

_MOST_BARS, _LONGEST_NAME = 20, 40


def draw_importances(table: pd.DataFrame) -> Figure:
    """A bar for each of the leading columns, and one for all the others."""
    count = len(table) if len(table) <= _MOST_BARS else _MOST_BARS - 1
    names = [short_label(name, _LONGEST_NAME) for name in table["column"][:count]]
    shares, colours = list(table["share"][:count]), [BLUE] * count
    if others := len(table) - count:
        names.append(f"{others:,} other columns")
        shares.append(table["share"][count:].sum())
        colours.append(GREY)
    figure, (ax,) = panels(height=0.6 + 0.16 * len(names))
    bars = ax.barh(range(len(names)), shares, color=colours)
    ax.bar_label(bars, [f"{share:.1%}" for share in shares], padding=2, fontsize=6)
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="share of the signal's variation", ylim=(len(names) - 0.4, -0.6), xlim=(0, None))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params(axis="y", length=0)
    return figure
