"""Activations over several spike bandwidths γ and rules of signs, and their approximations."""

from string import ascii_lowercase
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.curves import Curves, levels
from spikecli.plots.style import BLACK, BLUE, GREEN, ORANGE, in_rows, panels

_SIGNS = {
    "plus": "all signs +",
    "alternating": "signs + − + −",
    "bialternating": "signs + + − −",
    "random": "random signs",
}
_SINES = {"nngp": "NNGP, against equation (7)", "ntk": "NTK, against equation (8)"}
_APPROXIMATIONS: dict[str, dict[str, Any]] = {
    "difference": {"color": BLUE, "linewidth": 1.6, "key": "spiky-smooth − smooth"},
    "spike": {"color": ORANGE, "linewidth": 0.8, "key": "the spike's own activation"},
    "sine": {"color": GREEN, "linewidth": 0.6, "linestyle": "--", "key": "sine"},
}
_ERRORS: dict[str, dict[str, Any]] = {
    "additive_error": {"color": BLUE, "linewidth": 0.6, "key": "additive decomposition"},
    "sine_error": {"color": ORANGE, "linewidth": 0.6, "key": "sine"},
}
# A coefficient below this share of the largest cannot be told from 0 on a linear axis.
_VISIBLE = 1e-3
_ROUNDING = 1e-12


def draw_sign_rows(result: Result) -> Figure:
    """A row for each rule of signs and a column for each γ.

    The bounded row shares one scale, to show the amplitudes. The others span many decades.
    """
    table = result.tables["activation"]
    shape = table["signs"].nunique(), table["gamma"].nunique()
    figure, axes = panels(*shape, height=1.05 + 0.3 / shape[0], sharex=True)
    rules = table.groupby("signs", sort=False)
    for row, (signs, curves) in zip(axes.reshape(shape), rules, strict=True):
        for ax, (_, draws) in zip(row, curves.groupby("gamma", sort=False), strict=True):
            for _, curve in draws.groupby("draw"):
                ax.plot(curve["x"], curve["value"], linewidth=0.6)
            ax.ticklabel_format(axis="y", scilimits=(-2, 4))
            ax.yaxis.get_offset_text().set_fontsize(5.5)
        for ax in row[1:] if signs == "bialternating" else ():
            ax.sharey(row[0])
            ax.autoscale(axis="y")
        row[0].set_ylabel(_SIGNS[str(signs)])
    for top, bottom, gamma in zip(axes, axes[-shape[1] :], table["gamma"].unique(), strict=False):
        top.set_title(f"γ = {gamma:g}", y=1.12)  # Above a scale factor such as 1e−63.
        bottom.set_xlabel("x")
        bottom.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    figure.align_ylabels()
    return figure


def draw_components(result: Result) -> Figure:
    table, series = result.tables["activation"], result.tables["coefficients"]
    rules = levels(table, "signs")
    plot = Curves(table, "x", "gamma", _gammas(table), (1, len(rules) + 1), 1.9, log_x=False)
    for (signs, _), rows in table.groupby(["signs", "draw"], sort=False):
        plot.draw(rules.index(signs), "value", rows, log=False, linewidth=0.8, marker="")
    plot.draw(len(rules), "size", series, log=False, x="index", linewidth=0.6)
    titles = [*(_SIGNS[signs] for signs in rules), "|Hermite coefficient|"]
    for ax, letter, title in zip(plot.axes, ascii_lowercase, titles, strict=False):
        ax.set_title(f"{letter}. {title}", loc="left")
        ax.set_ylabel(f"{result.labels['limit'].upper()} activation" * (letter == "a"))
    for gamma in levels(series, "gamma"):
        ax.axvline(2 / gamma, color=BLACK, linestyle=":", linewidth=0.5, label="2/γ")
    last = series.loc[series["size"] > _VISIBLE * series["size"].max(), "index"].max()
    ax.set(xlabel="degree", xlim=(0, max(last, 1)), ylim=(0, None))
    return plot.finish()


def draw_decomposition(result: Result, shows_errors: bool) -> Figure:
    """A panel for each γ, with the spike's activation and its approximations, or their errors."""
    table, lines = result.tables["decomposition"], _ERRORS if shows_errors else _APPROXIMATIONS
    gammas = table.groupby("gamma", sort=False)
    shape = in_rows(len(gammas))
    plot = Curves(table, "x", None, None, shape, 1.5, log_x=False, sharex=True, sharey=True)
    for panel, (gamma, rows) in enumerate(gammas):
        for column, line in lines.items():
            plot.draw(panel, column, rows, log=shows_errors, marker="", **line)
        ylabel = "absolute error" if shows_errors else "activation"
        plot.axes[panel].set(title=f"γ = {gamma:g}", ylabel=ylabel)
    return plot.finish()


def draw_sine_errors(result: Result) -> Figure:
    table = result.tables["errors"]
    plot = Curves(table, "x", "gamma", _gammas(table), (1, 2), 2.2, log_x=False)
    for panel, (limit, title) in enumerate(_SINES.items()):
        for _, rows in table[table["limit"] == limit].groupby("gamma"):
            # Rounding errors jump from point to point, and lines would hide one another.
            line = "" if rows["sine_error"].max() < _ROUNDING else "-"
            plot.draw(
                panel, "sine_error", rows, log=True, linestyle=line, linewidth=0.6, markersize=0.5
            )
        plot.axes[panel].set_title(f"{ascii_lowercase[panel]}. {title}", loc="left")
        plot.axes[panel].set_ylabel("absolute error")
    return plot.finish()


def _gammas(table: pd.DataFrame) -> dict[float, str]:
    return {gamma: f"γ = {gamma:g}" for gamma in levels(table, "gamma")}
