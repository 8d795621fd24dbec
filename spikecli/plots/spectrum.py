"""The matrix's eigenvalues beside the operator's, their decay, and the bound on the variance."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.marks import add_note
from spikecli.plots.path import draw_mean
from spikecli.plots.style import BLUE, GREEN, ORANGE, PURPLE, REFERENCE, panels


def draw_spectrum(result: Result) -> dict[str, Figure]:
    spectrum, bound = result.tables["spectrum"], result.tables["bound"]
    degrees = result.tables.get("degrees")
    figure, axes = panels(1, 2 if degrees is None else 3, height=2.2)
    draw_mean(axes[0], spectrum[spectrum["matrix"] > 0], "index", "matrix", BLUE, "matrix / n")
    if degrees is not None:
        draw_mean(axes[0], spectrum, "index", "operator", ORANGE, "operator")
        _draw_degrees(axes[1], degrees.iloc[1:], result)
    axes[0].set(xscale="log", yscale="log", xlabel="index", ylabel="eigenvalue")
    draw_mean(axes[-1], bound, "ridge", "variance", PURPLE, "variance")
    draw_mean(axes[-1], bound, "ridge", "bound", GREEN, "Proposition 5", linestyle="--")
    unit = "" if result.metrics["noise_variance"] is not None else " / σ²"
    axes[-1].set(xscale="log", xlabel="ridge", ylabel=f"variance{unit}")
    if (bound["variance"] > 0).all():
        axes[-1].set_yscale("log", nonpositive="mask")
    for ax in axes:
        ax.minorticks_off()
        ax.legend(loc="lower left")
    if result.metrics.get("substitute"):
        add_note(figure, "the estimator is beyond float64: the pseudo-inverse drops eigenvalues")
    return {"spectrum": figure}


def _draw_degrees(ax: Axes, degrees: pd.DataFrame, result: Result) -> None:
    dots: dict = {"marker": ".", "markersize": 2, "linestyle": ""}
    ax.plot(degrees["degree"], degrees["eigenvalue"], color=ORANGE, label="operator", **dots)
    if not degrees["smooth"].equals(degrees["eigenvalue"]):
        ax.plot(degrees["degree"], degrees["smooth"], color=GREEN, label="smooth part", **dots)
    if (order := result.metrics["sobolev_order"]) is not None:
        known = degrees.dropna(subset="smooth")
        last = known.iloc[-1]
        line = last["smooth"] * (known["degree"] / last["degree"]) ** (-2 * float(order))
        expected = result.metrics["theory_sobolev_order"]
        label = f"s = {order:.2f}" + ("" if expected is None else f"\ntheory: {expected:g}")
        ax.plot(known["degree"], line, label=label, **REFERENCE)
    ax.set(xscale="log", yscale="log", xlabel="degree", ylabel="eigenvalue")
