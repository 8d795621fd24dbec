"""Several methods on the same draws."""

from itertools import cycle, product

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from spikecli.core.result import Result
from spikecli.data import Classification
from spikecli.plots.curves import Curves, draw_measured, levels
from spikecli.plots.fit import draw_methods
from spikecli.plots.history import draw_history
from spikecli.plots.marks import add_note, draw_points, explain_marks, mark_points
from spikecli.plots.style import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    REFERENCE,
    in_words,
    panels,
    plain,
    spans_decades,
)
from spikecli.study.summary import Share, is_substitute, shares

_MOVES = {"random": "random moves from", "worst": "worst case found near"}
_ORIGINS = {"train": "training points", "test": "test points"}
_ERRORS = {"truth": "(prediction − true function)²", "label": "(prediction − the point's label)²"}


def draw_comparison(result: Result) -> dict[str, Figure]:
    summary, repeats = result.tables["compare"], result.tables["repeats"]
    measure, methods = result.labels["measure"], list(summary["method"])
    figure, (ax,) = panels(height=1.0 + 0.25 * len(methods))
    places = repeats["method"].map(methods.index)
    draws, marked, share = repeats[measure], is_substitute(repeats), shares(summary)
    if has_repeats := summary["repeats"].max() > 1:
        ticks = {"color": GREY, "markersize": 3, "label": "one draw"}
        ax.plot(draws[~marked], places[~marked] + 0.22, "|", **ticks)
        mark_points(ax, draws, places + 0.22, marked * Share.ALL, GREY)
    label = "mean, with its 95% interval" if has_repeats else "the fit"
    _draw_means(ax, summary, measure, 0, label=label, color=BLUE, marker="o")
    has_classes = Classification.measures.train in repeats
    signal = f"signal_{measure}"
    apart = summary[summary.get(signal, summary[measure]) != summary[measure]]
    if has_classes and len(apart):
        _draw_means(ax, apart, signal, -0.22, label="its signal part", color=ORANGE, marker="s")
    explain_marks(figure, [*share, *marked * Share.ALL])
    ax.set_yticks(range(len(methods)), map(plain, methods))
    counts = [f"{row.interpolating} of {row.repeats}" for row in summary.itertuples()]
    if has_classes:  # A network may repeat every label long before its scores interpolate.
        fitting = repeats[Classification.measures.train].eq(0).groupby(repeats["method"]).sum()
        counts = [f"{count} ({fitting[name]})" for count, name in zip(counts, methods, strict=True)]
    right = ax.secondary_yaxis("right")
    right.set_yticks(range(len(methods)), counts)
    right.set_ylabel("draws that\ninterpolate" + "\n(that fit every label)" * has_classes)
    right.tick_params(length=0)
    right.spines[:].set_visible(False)
    ax.set(xlabel=in_words(measure), ylim=(len(methods) - 0.4, -0.6))
    if spans_decades(repeats[measure].to_numpy(float)):
        ax.set_xscale("log")
    elif draws.min() >= 0 < draws.max():  # Or a difference of 1% would fill the figure.
        ax.set_xlim(-0.02 * ax.get_xlim()[1], 1.03 * ax.get_xlim()[1])
    if len(ax.get_legend_handles_labels()[1]) > 1:
        figure.legend(loc="outside lower center", ncols=3)
    figures = {"compare": figure} | draw_methods(result)
    figures |= draw_measured(result, summary, "method", None)
    if "history" in result.tables:
        figures["history"], (ax,) = panels()
        histories = result.tables["history"].groupby("method", sort=False)
        for (method, history), colour in zip(histories, cycle(COLOURS)):
            draw_history(ax, history, colour, plain(method))
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figures


def draw_noise_profile(result: Result) -> dict[str, Figure]:
    profile, measure = result.tables["noise_profile"], result.labels["measure"]
    methods = profile.groupby("method", sort=False)
    names = {
        method: f"{plain(method)}: {row.interpolating} of {row.repeats} fits interpolate"
        for method, row in methods[["interpolating", "repeats"]].sum().iterrows()
    }
    plot = Curves(profile, "rate", names=names, log_x=False)
    plot.draw(0, measure, log=False)
    (ax,), ends, repeats = plot.axes, profile["rate"].agg(["min", "max"]), profile["repeats"].max()
    ax.plot(ends, ends, label="y = x: memorising", **REFERENCE)
    band = f"\nmean of {repeats} draws, with its 95% band" * bool(repeats > 1)
    ax.set(xlabel="training labels flipped", ylabel=in_words(measure) + band, ylim=(0, None))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return {"noise_profile": plot.finish()} | draw_measured(result, profile, "rate", "method")


def draw_robustness(result: Result) -> dict[str, Figure]:
    table, reference = result.tables["robustness"], result.labels["reference"]
    origins, is_log = levels(table, "origin"), reference == "truth"
    plot = Curves(
        table, "radius", shape=(len(origins), 2), height=2.0, log_x=True, sharex=True, sharey=True
    )
    for panel, (origin, move) in enumerate(product(origins, _MOVES)):
        for part, key, line in (("whole", "", "-"), ("signal", "its signal part", "--")):
            rows = table[(table["origin"] == origin) & (table["part"] == part)]
            plot.draw(panel, move, rows, key, is_log, linestyle=line, markersize=1.8)
        plot.axes[panel].set(title=f"{_MOVES[move]} {_ORIGINS[origin]}", ylabel="")
    plot.figure.supylabel(f"mean of {_ERRORS[reference]}")
    if result.metrics.get("substitute") and not shares(table).any():
        add_note(
            plot.figure, "some fits are the pseudo-inverse's, and the table does not say which"
        )
    return {"robustness": plot.finish()}


def _draw_means(ax: Axes, summary: pd.DataFrame, name: str, shift: float, **look: str) -> None:
    rows = summary.index + shift
    ax.hlines(rows, summary[f"{name}_low"], summary[f"{name}_high"], look["color"])
    draw_points(ax, summary[name], rows, shares(summary), linestyle="", markersize=3, **look)
