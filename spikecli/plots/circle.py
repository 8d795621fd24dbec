"""Fits over one coordinate: several methods side by side, a fit's parts, and hidden units."""

import math
from itertools import cycle
from string import ascii_lowercase
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spikecli.core.result import Result
from spikecli.plots.curves import draw_curve
from spikecli.plots.history import draw_history
from spikecli.plots.marks import SUBSTITUTE, add_note, explain_marks
from spikecli.plots.style import (
    BLACK,
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    REFERENCE,
    panel_each,
    panels,
    plain,
)
from spikecli.plots.views import draw_training_points
from spikecli.study.summary import SIGNS, Share, shares

_NAMES = {
    "laplace": "Laplace",
    "relu": "ReLU",
    "spiky_kernel": "spiky-smooth",
    "spiky_network": "spiky-smooth",
}
# Green is kept for signal parts.
_METHOD_COLOURS = [colour for colour in COLOURS if colour != GREEN]


def draw_fits(result: Result) -> Figure:
    """Kernels, networks, and the networks' errors. Curves with quantiles get bands."""
    curves, history = result.tables["curves"], result.tables.get("history")
    is_trained = curves["method"].isin([] if history is None else history["method"])
    kinds = {"kernels": curves[~is_trained], "networks": curves[is_trained]}
    kinds = {title: rows for title, rows in kinds.items() if len(rows)}
    summary = result.tables["compare"].set_index("method")
    figure, axes = panels(1, len(kinds) + (history is not None), height=2.3)
    for ax, letter, (title, rows) in zip(axes, ascii_lowercase, kinds.items(), strict=False):
        _draw_methods(ax, rows, shares(summary))
        _label_coordinate(ax, result.labels["u"])
        ax.set_title(f"{letter}. {title}", loc="left")
    if len(kinds) == 2:
        ends = [end for ax in axes[:2] for end in ax.get_ylim()]
        for ax in axes[:2]:
            ax.set_ylim(min(ends), max(ends))
    axes[0].set_ylabel("f(x)")
    if history is not None:
        _draw_errors(axes[-1], history, result.metrics["optimal_rmse"])
        axes[-1].set_title(f"{ascii_lowercase[len(kinds)]}. network training", loc="left")
    explain_marks(figure, shares(summary), SIGNS)
    return figure


def draw_parts(result: Result) -> Figure:
    table = result.tables["parts"]
    figure, (left, right) = panels(1, 2, height=2.3, sharey=True)
    left.plot(table["u"], table["prediction"], color=ORANGE, linewidth=0.6, label="whole fit")
    left.plot(table["u"], table["signal"], color=BLUE, label="signal part")
    left.plot(table["u"], table["truth"], **REFERENCE, label="true function")
    draw_training_points(left, table)
    right.plot(table["u"], table["spike"], color=ORANGE, linewidth=0.6, label="spike part")
    right.axhline(0, **REFERENCE)
    draw_training_points(right, table, "noise")
    right.collections[-1].set_label("label noise, y − f*(x)")
    for ax, title in ((left, "a. signal"), (right, "b. spikes")):
        _label_coordinate(ax, result.labels["u"])
        ax.set_title(title, loc="left")
        _legend_below(ax)
    left.set_ylabel("f(x)")
    if result.metrics.get("substitute"):
        add_note(figure, SUBSTITUTE)
    return figure


def draw_units(result: Result) -> Figure:
    units = list(result.tables["units"].groupby("unit"))
    height = 0.55 + 0.6 / len(units)
    figure, axes = panel_each(len(units), height, sharex=True, sharey=True)
    for ax, (unit, curve) in zip(axes, units, strict=False):
        ax.plot(curve["u"], curve["spike"], color=BLUE, linewidth=0.35)
        ax.set_title(f"unit {unit}", loc="left", fontsize=6, pad=1)
    for ax in axes[-2:]:
        _label_coordinate(ax, result.labels["u"])
    figure.supylabel("contribution to the spike part")
    return figure


def _draw_methods(ax: Axes, curves: pd.DataFrame, share: pd.Series) -> None:
    methods = curves.groupby("method", sort=False)
    for (method, curve), colour in zip(methods, cycle(_METHOD_COLOURS)):
        has_spike = curve["spike"].any()
        name = _NAMES.get(str(method), plain(method)) + SIGNS[Share(share[str(method)])]
        draw_curve(
            ax,
            curve["u"],
            curve,
            "prediction",
            color=colour,
            label=name,
            linewidth=0.6 if has_spike else 0.9,
        )
        if has_spike:
            draw_curve(
                ax, curve["u"], curve, "signal", color=GREEN, label="its signal part", linewidth=0.9
            )
    ax.plot(curve["u"], curve["truth"], **REFERENCE, label="true function")
    if "y" in curve:
        draw_training_points(ax, curve)
    _legend_below(ax)


def _draw_errors(ax: Axes, history: pd.DataFrame, optimum: Any) -> None:
    """The colours are those of the networks' panel, so the legend explains the lines alone."""
    for (_, rows), colour in zip(history.groupby("method", sort=False), cycle(_METHOD_COLOURS)):
        draw_history(ax, rows, colour)
    floor = ax.axhline(optimum, color=BLACK, linestyle=":", linewidth=0.7, label="optimal test")
    train = Line2D([], [], color=GREY, label="train")
    test = Line2D([], [], color=GREY, linestyle="--", label="test")
    _legend_below(ax, handles=[train, test, floor])


def _legend_below(ax: Axes, **options: object) -> None:
    tight = {"columnspacing": 0.7, "handlelength": 1.3, "handletextpad": 0.4, "fontsize": 5.5}
    ax.legend(loc="upper center", bbox_to_anchor=(0.46, -0.24), ncols=2, **tight, **options)


def _label_coordinate(ax: Axes, name: str) -> None:
    ax.set_xlabel(plain(name))
    ax.margins(x=0.01)
    if name == "angle" and math.isclose(ax.dataLim.x1, math.pi):
        ticks = [turn * math.pi / 2 for turn in range(-2, 3)]
        ax.set_xticks(ticks, ["−π", "−π/2", "0", "π/2", "π"])
