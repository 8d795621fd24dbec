"""Activations over several spike bandwidths γ and rules of signs, and their approximations."""

from collections.abc import Iterator
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.style import BLACK, BLUE, GREEN, ORANGE, panels

_SIGNS = {
    "plus": "all signs +",
    "alternating": "signs + − + −",
    "bialternating": "signs + + − −",
    "random": "random signs",
}
_SINES = {"nngp": "NNGP, against equation (7)", "ntk": "NTK, against equation (8)"}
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
    rules = list(table.groupby("signs", sort=False))
    figure, axes = panels(1, len(rules) + 1, height=1.9)
    for ax, letter, (signs, curves) in zip(axes, ascii_lowercase, rules, strict=False):
        for draws, shade in _shaded(curves):
            for _, curve in draws.groupby("draw"):
                ax.plot(curve["x"], curve["value"], color=shade["color"], linewidth=0.8)
        ax.set_title(f"{letter}. {_SIGNS[str(signs)]}", loc="left")
        ax.set_xlabel("x")
    axes[0].set_ylabel(f"{result.labels['limit'].upper()} activation")
    for sizes, shade in _shaded(series):
        axes[-1].plot(sizes["index"], sizes["size"], ".-", markersize=2, linewidth=0.5, **shade)
        peak = axes[-1].axvline(2 / sizes["gamma"].iloc[0], color=BLACK, ls=":", linewidth=0.5)
    peak.set_label("2/γ")
    last = series.loc[series["size"] > _VISIBLE * series["size"].max(), "index"].max()
    axes[-1].set(xlabel="degree", xlim=(0, max(last, 1)), ylim=(0, None))
    axes[-1].set_title(f"{ascii_lowercase[len(rules)]}. |Hermite coefficient|", loc="left")
    figure.legend(loc="outside lower center", ncols=6)
    return figure


def draw_decomposition(result: Result) -> Figure:
    lines = {
        "difference": {"color": BLUE, "linewidth": 1.6, "label": "spiky-smooth − smooth"},
        "spike": {"color": ORANGE, "linewidth": 0.8, "label": "the spike's own activation"},
        "sine": {"color": GREEN, "linewidth": 0.6, "linestyle": "--", "label": "sine"},
    }
    figure, _ = _by_gamma(result.tables["decomposition"], lines)
    figure.supylabel("activation")
    return figure


def draw_its_errors(result: Result) -> Figure:
    lines = {
        "additive_error": {"color": BLUE, "linewidth": 0.6, "label": "additive decomposition"},
        "sine_error": {"color": ORANGE, "linewidth": 0.6, "label": "sine"},
    }
    table = result.tables["decomposition"]
    figure, axes = _by_gamma(table.replace(dict.fromkeys(lines, 0.0), np.nan), lines)
    axes[0].set_yscale("log")
    figure.supylabel("absolute error")
    return figure


def draw_sine_errors(result: Result) -> Figure:
    figure, axes = panels(1, 2, height=2.2)
    limits = result.tables["errors"].groupby("limit", sort=False)
    for ax, letter, (limit, curves) in zip(axes, ascii_lowercase, limits, strict=False):
        for curve, shade in _shaded(curves):
            errors = curve["sine_error"]
            # Rounding errors jump from point to point, and lines would hide one another.
            marks = "." if errors.max() < _ROUNDING else "-"
            ax.plot(curve["x"], errors.where(errors > 0), marks, lw=0.6, ms=1.2, **shade)
        ax.set(xlabel="x", yscale="log")
        ax.set_title(f"{letter}. {_SINES[str(limit)]}", loc="left")
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.22), "ncols": 3}
        ax.legend(**below, columnspacing=1, handlelength=1.2, handletextpad=0.4, markerscale=4)
    axes[0].set_ylabel("absolute error")
    return figure


def _shaded(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Each γ's rows with a colour and a label. The smaller γ, the darker."""
    groups = list(table.groupby("gamma"))
    shades = colormaps["viridis"](np.linspace(0.05, 0.8, len(groups)))
    for (gamma, rows), shade in reversed(list(zip(groups, shades, strict=True))):
        yield rows, {"color": shade, "label": f"γ = {gamma:g}"}


def _by_gamma(table: pd.DataFrame, lines: dict[str, Any]) -> tuple[Figure, list[Axes]]:
    """A panel for each γ, with the columns that `lines` gives styles for."""
    groups = list(table.groupby("gamma", sort=False))
    columns = min(len(groups), 2)
    rows = -(-len(groups) // columns)
    figure, axes = panels(rows, columns, height=1.3 + 0.5 / rows, sharex=True, sharey=True)
    for ax, (gamma, curve) in zip(axes, groups, strict=False):
        for column, style in lines.items():
            ax.plot(curve["x"], curve[column], **style)
        ax.set_title(f"γ = {gamma:g}")
    for ax in axes[len(groups) :]:
        ax.set_visible(False)
    for ax in axes[-columns:]:
        ax.set_xlabel("x")
    figure.legend(handles=axes[0].get_lines(), loc="outside lower center", ncols=len(lines))
    return figure, list(axes)
