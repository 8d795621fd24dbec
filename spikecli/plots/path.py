"""Errors and norm along time or ridge, with the region of condition (O) shaded."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.data.tasks import Regression, measures_with
from spikecli.plots.marks import add_note
from spikecli.plots.style import (
    BAND,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    REFERENCE,
    in_words,
    panels,
    plain,
)

_AXES = {"time": "time t of gradient flow", "steps": "steps of gradient descent", "ridge": "ridge"}


def draw_path(result: Result) -> dict[str, Figure]:
    paths, measure = result.tables["path"].groupby("along", sort=False), result.labels["measure"]
    train = measures_with(measure).train
    shared = {"sharex": "col", "sharey": "row", "height_ratios": (3, 2)}
    figure, axes = panels(2, len(paths), height=1.9, **shared)
    for (along, path), errors, norms in zip(paths, axes, axes[len(paths) :], strict=False):
        draw_mean(errors, path, "value", train, ORANGE, in_words(train))
        draw_mean(errors, path, "value", measure, BLUE, in_words(measure))
        if path["variance"].notna().any():
            draw_mean(errors, path, "value", "bias_squared", GREEN, "bias²", linestyle="-.")
            draw_mean(errors, path, "value", "variance", PURPLE, "variance", linestyle="-.")
        if noise := result.metrics["noise_variance"]:
            errors.axhline(float(noise), label="σ²", **REFERENCE)
        if own := result.metrics["own_value"]:
            errors.axvline(float(own), label="this estimator", **REFERENCE | {"linestyle": ":"})
        has_end = path["norm_ratio"].notna().all()
        draw_mean(norms, path, "value", "norm_ratio" if has_end else "rkhs_norm", RED, "")
        if has_end:
            norms.axhline(1, **REFERENCE)
        if (start := result.metrics[f"{along}.overfits_from"]) is not None:
            for ax in (errors, norms):
                ax.axvspan(
                    float(start), path["value"].iloc[-1], color=GREY, label="(O) holds", **BAND
                )
        norms.set(
            xscale="log",
            xlabel=_AXES.get(str(along), plain(along)),
            xlim=path["value"].iloc[[0, -1]],
        )
        if measure not in Regression.measures:
            norms.set(yscale="log")
        elif (least := float(result.metrics[f"{along}.best_risk"] or 0)) > 0:
            # The train error falls to 0, and would take the whole axis.
            most = path[[train, measure]].to_numpy().max()
            errors.set(yscale="log", ylim=(least / 10, 2 * max(most, float(noise or 0))))
            norms.set(yscale="log")
    for ax in axes:
        ax.minorticks_off()
    axes[0].set_ylabel("mean square" if measure in Regression.measures else "share of wrong labels")
    axes[len(paths)].set_ylabel("RKHS norm /\nthe interpolant's" if has_end else "RKHS norm")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4 if own else 6
    )
    if result.metrics["interpolant_risk"] is None:
        add_note(figure, "the path ends before the interpolant, which is beyond float64")
    return {"path": figure}


def draw_mean(
    ax: Axes, table: pd.DataFrame, x: str, y: str, colour: str, label: str, linestyle: str = "-"
) -> None:
    """The mean of y over repeats at each x, in a band from the least to the largest."""
    values = table.groupby(x)[y].agg(["mean", "min", "max"])
    ax.plot(values["mean"], color=colour, label=label, linestyle=linestyle, linewidth=1)
    ax.fill_between(values.index, values["min"], values["max"], color=colour, **BAND)
