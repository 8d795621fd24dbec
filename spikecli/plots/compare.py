"""Several methods on the same draws."""

from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikecli.analysis.substitutes import Share, is_substitute, shares
from spikecli.core.result import Result
from spikecli.data import Classification
from spikecli.plots.heatmap import spans_decades
from spikecli.plots.history import draw_history
from spikecli.plots.marks import draw_points, explain_marks, mark_points
from spikecli.plots.style import BLUE, COLOURS, GREY, ORANGE, in_words, panels, plain


def draw_comparison(result: Result) -> dict[str, Figure]:
    summary, repeats = result.tables["compare"], result.tables["repeats"]
    measure, methods = result.labels["measure"], list(summary["method"])
    figure, (ax,) = panels(height=1.0 + 0.25 * len(methods))
    places = repeats["method"].map(methods.index)
    draws, marked, share = repeats[measure], is_substitute(repeats), shares(summary)
    ax.plot(draws[~marked], places[~marked] + 0.22, "|", color=GREY, markersize=3, label="one draw")
    mark_points(ax, draws, places + 0.22, marked * Share.ALL, GREY)
    means, rows = summary[measure], range(len(methods))
    ax.hlines(rows, summary[f"{measure}_low"], summary[f"{measure}_high"], BLUE)
    style = {"marker": "o", "linestyle": "", "markersize": 3, "color": BLUE}
    draw_points(ax, means, rows, share, label="mean, with its 95% interval", **style)
    has_classes = measure in Classification.measures
    if has_classes:
        _draw_signal(ax, summary, measure)
    explain_marks(figure, [*share, *marked * Share.ALL])
    ax.set_yticks(range(len(methods)), map(plain, methods))
    counts = [f"{row.interpolating} of {row.repeats}" for row in summary.itertuples()]
    if has_classes:  # A network may repeat every label long before its scores interpolate.
        fitting = repeats[Classification.measures.train].eq(0).groupby(repeats["method"]).sum()
        counts = [f"{own} ({fitting[name]})" for own, name in zip(counts, methods, strict=True)]
    right = ax.secondary_yaxis("right")
    right.set_yticks(range(len(methods)), counts)
    right.set_ylabel("draws that\ninterpolate" + "\n(that fit every label)" * has_classes)
    right.tick_params(length=0)
    right.spines[:].set_visible(False)
    ax.set(xlabel=in_words(measure), ylim=(len(methods) - 0.4, -0.6))
    if spans_decades(repeats[measure].to_numpy(float)):
        ax.set_xscale("log")
    figure.legend(loc="outside lower center", ncols=3)
    figures = {"compare": figure}
    if "history" in result.tables:
        figures["history"], (ax,) = panels()
        histories = result.tables["history"].groupby("method", sort=False)
        for (method, history), colour in zip(histories, cycle(COLOURS)):
            draw_history(ax, history, colour, plain(method))
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figures


def _draw_signal(ax: Axes, summary: pd.DataFrame, measure: str) -> None:
    """The error of the signal part, for the methods in which it is another."""
    if (name := f"signal_{measure}") not in summary:
        return
    own = summary[summary[name] != summary[measure]]
    if len(own):
        means, rows = own[name], own.index - 0.22
        ax.hlines(rows, own[f"{name}_low"], own[f"{name}_high"], ORANGE)
        style = {"marker": "s", "linestyle": "", "markersize": 3, "color": ORANGE}
        draw_points(ax, means, rows, shares(own), label="its signal part", **style)
