"""What one eigendecomposition shows: errors along a path, eigenvalues, and the variance's bound."""

import pandas as pd
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.data.tasks import Regression, measures_with
from spikecli.plots.curves import DASHED, DOTTED, Curves, levels
from spikecli.plots.marks import add_note
from spikecli.plots.style import (
    BAND,
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    in_words,
    plain,
)
from spikecli.study.summary import bands

_AXES = {"time": "time t of gradient flow", "steps": "steps of gradient descent", "ridge": "ridge"}


def draw_path(result: Result) -> dict[str, Figure]:
    """Means in a band from the least to the largest repeat, with condition (O)'s region shaded."""
    path, measure, metrics = result.tables["path"], result.labels["measure"], result.metrics
    train, is_squared = measures_with(measure).train, measure in Regression.measures
    norm = "norm_ratio" if path["norm_ratio"].notna().all() else "rkhs_norm"
    lines = {train: ORANGE, measure: BLUE, "bias_squared": GREEN, "variance": PURPLE}
    table, paths = bands(path, ["along", "value"], [*lines, norm], 1), levels(path, "along")
    shared: dict = {"sharex": "col", "sharey": "row", "height_ratios": (3, 2)}
    plot = Curves(table, "value", None, None, (2, len(paths)), 1.9, log_x=True, **shared)
    for panel, along in enumerate(paths):
        rows, (errors, norms) = table[table["along"] == along], plot.axes[panel :: len(paths)]
        for name, colour in lines.items():
            key, line = (
                in_words(name).replace(" squared", "²"),
                "-" if name in (train, measure) else "-.",
            )
            plot.draw(panel, name, rows, key, is_squared, color=colour, linestyle=line, marker="")
        plot.draw(panel + len(paths), norm, rows, log=True, color=RED, marker="")
        if noise := metrics["noise_variance"]:
            plot.draw_level(panel, noise, "σ²")
        if place := metrics["own_value"]:
            errors.axvline(place, color=BLACK, label="this estimator", **DOTTED)
        if norm == "norm_ratio":
            plot.draw_level(panel + len(paths), 1)
        for ax in (
            (errors, norms) if (start := metrics[f"{along}.overfits_from"]) is not None else ()
        ):
            ax.axvspan(start, rows["value"].iloc[-1], color=GREY, label="overfits", **BAND)
        errors.set_ylabel("mean square" if is_squared else "share of wrong labels")
        norms.set_ylabel("RKHS norm" + " /\nthe interpolant's" * (norm == "norm_ratio"))
        norms.set(xlabel=_AXES.get(along, plain(along)), xlim=rows["value"].iloc[[0, -1]])
    if metrics["interpolant_risk"] is None:
        add_note(plot.figure, "the path ends before the interpolant, which is beyond float64")
    figure = plot.finish()
    least, most = table[measure].min(), max(*path[[train, measure]].max(), noise or 0)
    if is_squared and least > 0:
        plot.axes[0].set_ylim(least / 10, 2 * most)  # The train error falls to 0.
    return {"path": figure}


def draw_spectrum(result: Result) -> dict[str, Figure]:
    metrics, degrees, spectrum = (
        result.metrics,
        result.tables.get("degrees"),
        result.tables["spectrum"],
    )
    spectrum = spectrum.assign(matrix=spectrum["matrix"].where(spectrum["matrix"] > 0))
    table = bands(spectrum, ["index"], ["matrix", "operator"], 1)
    last = 1 if degrees is None else 2
    plot = Curves(table, "index", None, shape=(1, last + 1), height=2.2, log_x=True)
    plot.draw(0, "matrix", key="matrix / n", log=True, color=BLUE, marker="")
    plot.draw(0, "operator", key="operator", color=ORANGE, marker="")
    if degrees is not None:
        _draw_degrees(plot, degrees.iloc[1:], result)
    bound = bands(result.tables["bound"], ["ridge"], ["variance", "bound"], 1)
    plot.draw(last, "variance", bound, "variance", True, "ridge", color=PURPLE)
    plot.draw(last, "bound", bound, "Proposition 5", x="ridge", color=GREEN, **DASHED)
    for ax in plot.axes[:last]:
        ax.set_ylabel("eigenvalue")
    plot.axes[last].set_ylabel("variance" + " / σ²" * (metrics["noise_variance"] is None))
    if metrics.get("substitute"):
        add_note(
            plot.figure, "the estimator is beyond float64: the pseudo-inverse drops eigenvalues"
        )
    return {"spectrum": plot.finish()}


def _draw_degrees(plot: Curves, degrees: pd.DataFrame, result: Result) -> None:
    dots: dict = {"marker": ".", "markersize": 2, "linestyle": "", "x": "degree"}
    plot.draw(1, "eigenvalue", degrees, log=True, color=ORANGE, **dots)
    if not degrees["smooth"].equals(degrees["eigenvalue"]):
        plot.draw(1, "smooth", degrees, "smooth part", color=GREEN, **dots)
    if (order := result.metrics["sobolev_order"]) is not None:
        known = degrees.dropna(subset="smooth")
        last, expected = known.iloc[-1], result.metrics["theory_sobolev_order"]
        line = last["smooth"] * (known["degree"] / last["degree"]) ** (-2 * float(order))
        key = f"s = {order:.2f}" + ("" if expected is None else f" (theory: {expected:g})")
        plot.draw(1, "line", known.assign(line=line), key, x="degree", color=BLACK, **DASHED)
