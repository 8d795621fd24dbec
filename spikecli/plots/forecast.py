"""Learning curves that are predicted from the spectrum, with their variance and bias²."""

from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spikecli.core.result import Result
from spikecli.plots.style import BLACK, COLOURS, panels, plain

_DOTS: dict = {"marker": "o", "markersize": 2.5, "linewidth": 1}
_HOLLOW = _DOTS | {"markerfacecolor": "white", "linestyle": "-.", "linewidth": 0.7}
_MEDIAN: dict = {"linestyle": ":", "linewidth": 0.9}


def draw_forecast(result: Result) -> dict[str, Figure]:
    table = result.tables["forecast"]
    curves = _curves(table)
    figure, (risk, parts) = panels(1, 2, height=2.5 + 0.04 * len(curves), sharex=True)
    for (label, curve), colour in zip(curves.items(), cycle(COLOURS)):
        risk.plot(curve["n"], curve["predicted_risk"], color=colour, label=label, **_DOTS)
        if "predicted_median" in curve:
            risk.plot(curve["n"], curve["predicted_median"], color=colour, **_MEDIAN)
        parts.plot(curve["n"], curve["variance"], color=colour, **_DOTS)
        parts.plot(curve["n"], curve["bias_squared"], color=colour, **_HOLLOW)
    risk.set(xscale="log", xlabel="n", ylabel="predicted excess risk")
    parts.set(xlabel="n", ylabel="its parts")
    for ax, names in ((risk, ["predicted_risk"]), (parts, ["variance", "bias_squared"])):
        if (table[names].astype(float) > 0).any(axis=None):
            ax.set_yscale("log", nonpositive="mask")
    keys = [Line2D([], [], color=BLACK, **style) for style in (_DOTS, _HOLLOW)]
    parts.legend(keys, ["variance", "bias²"])
    if "predicted_median" in table and table["predicted_median"].notna().any():
        risk.legend([Line2D([], [], color=BLACK, **_MEDIAN)], ["median"])
    if len(curves) > 1:
        figure.legend(loc="outside lower center", ncols=3)
    return {"forecast": figure}


def _curves(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """By label. A method has several if it repeats its sizes, once for each dimension."""
    curves = {}
    for method, own in table.groupby("method", sort=False):
        if not own["n"].duplicated().any():
            curves[plain(method)] = own
            continue
        name = f"{plain(method)}, " if table["method"].nunique() > 1 else ""
        curves |= {f"{name}d = {d}": curve for d, curve in own.groupby("d")}
    return curves
