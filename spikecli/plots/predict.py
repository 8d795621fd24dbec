"""A saved model's predictions on new rows."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.data.tasks import Classification, Regression
from spikecli.plots.classes import draw_classes
from spikecli.plots.deviation import band_label, draw_errors
from spikecli.plots.marks import SUBSTITUTE, add_note, add_title
from spikecli.plots.style import (
    PREDICTION,
    REFERENCE,
    in_words,
    panel_each,
    panels,
    plain,
    short_label,
)
from spikecli.plots.views import hold_range
from spikecli.study.pictures import MOST_CURVES

_MOST_BARS = 30


def draw_predictions(result: Result) -> dict[str, Figure]:
    figures = _figures(result) | _deviations(result)
    if result.metrics.get("substitute"):
        for figure in figures.values():
            add_note(figure, f"the model is {SUBSTITUTE}")
    return figures


def _figures(result: Result) -> dict[str, Figure]:
    """Predicted against true where the rows have their targets, and else what was predicted."""
    table, target = result.tables["predictions"], result.labels["target"]
    if result.labels.get("measure") in Classification.measures:
        figures, measure = draw_classes(result), result.labels["measure"]
        if figure := figures.get("confusion"):
            add_title(figure, f"{in_words(measure)} {result.metrics[measure]:.3g}")
        return figures or {"predictions": _bars(table["prediction"], target)}
    measure = Regression.measures.test
    if "targets" not in result.tables:
        figure, (ax,) = panels()
        _numbers(ax, table["y"], table["prediction"], target, result.metrics[measure])
        return {"predictions": figure}
    errors = result.tables["targets"].set_index("target")[measure].head(MOST_CURVES)
    figure, axes = panel_each(len(errors), 2.2)
    for ax, (name, error) in zip(axes, errors.items(), strict=True):
        _numbers(ax, table[f"y_{name}"], table[f"prediction_{name}"], str(name), error)
    return {"predictions": figure}


def _deviations(result: Result) -> dict[str, Figure]:
    if not result.metrics.get("std_method"):
        return {}
    table, suffixes = result.tables["predictions"], {result.labels["target"]: ""}
    if "targets" in result.tables:
        names = result.tables["targets"]["target"].head(MOST_CURVES)
        suffixes = {name: f"_{name}" for name in names}
    figure, axes = panel_each(len(suffixes), 2.2)
    for ax, (name, end) in zip(axes, suffixes.items(), strict=True):
        draw_errors(ax, table, name, band_label(result), end)
    return {"std": figure}


def _numbers(ax: Axes, y: pd.Series, prediction: pd.Series, name: str, error: object) -> None:
    target = plain(name)
    if y.isna().all() and len(y) <= _MOST_BARS:  # Too few for a histogram.
        ax.scatter(range(1, len(y) + 1), prediction, 12, PREDICTION)
        ax.set(xlabel="row", ylabel=f"predicted {target}", xlim=(0.5, len(y) + 0.5))
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    elif y.isna().all():
        ax.hist(prediction, bins="sturges", color=PREDICTION, edgecolor="white")
        ax.set(xlabel=f"predicted {target}", ylabel="rows")
        ax.locator_params(axis="y", integer=True)
    else:
        ax.scatter(y, prediction, 5, PREDICTION, linewidth=0, rasterized=True)
        ax.axline((y.mean(),) * 2, slope=1, **REFERENCE)
        ax.set(xlabel=target, ylabel=f"predicted {target}", title=f"MSE {error:.3g}")
        hold_range(ax, [y], [prediction[y.notna()]])


def _bars(prediction: pd.Series, name: str) -> Figure:
    counts = prediction.value_counts().head(_MOST_BARS)
    figure, (ax,) = panels(height=1.0 + 0.12 * len(counts))
    ax.barh(range(len(counts)), counts, color=PREDICTION)
    ax.set_yticks(range(len(counts)), map(short_label, counts.index))
    ax.set(xlabel="rows", ylabel=f"predicted {plain(name)}", ylim=(len(counts) - 0.4, -0.6))
    ax.locator_params(axis="x", integer=True)
    return figure
