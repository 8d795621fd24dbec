"""Fits, drawn as suits their data: curves, maps, predicted against true, or their classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.core.words import number
from spikecli.data.tasks import MEASURES, Classification, Regression
from spikecli.plots.classes import draw_classes
from spikecli.plots.deviation import band_label, draw_errors
from spikecli.plots.history import draw_history
from spikecli.plots.importances import draw_importances
from spikecli.plots.marks import SUBSTITUTE, add_note, add_title, explain_marks
from spikecli.plots.style import (
    BLACK,
    PREDICTION,
    REFERENCE,
    SIGNAL,
    in_words,
    panel_each,
    panels,
    plain,
)
from spikecli.plots.views import (
    View,
    add_legend,
    colour_scale,
    draw_dots,
    draw_field,
    draw_fitted_curve,
    draw_regions,
    hold_range,
    map_height,
)
from spikecli.study.summary import SIGNS, Share, is_substitute

_ERRORS = tuple(name for measures in MEASURES for name in measures)
_MOST_ACROSS = 3
_OUTLINED: dict[str, Any] = {"edgecolor": "white", "lw": 0.2}


def draw_fit(result: Result) -> dict[str, Figure]:
    figures = _draw_function(result) | draw_classes(result)
    if "confusion" in figures:
        add_title(figures["confusion"], _errors(_first_fit(result), None))
    if _first_fit(result).get("substitute"):
        for figure in figures.values():
            add_note(figure, SUBSTITUTE)
    if len(result.tables.get("importances", ())) > 1:
        figures["importances"] = draw_importances(result.tables["importances"])
    if "history" in result.tables:
        figures["history"] = _draw_training(result.tables["history"])
    return figures


def draw_methods(result: Result) -> dict[str, Figure]:
    """Each method's first fit over its data, side by side on the same axes."""
    figures = {}
    for suffix, views in _views(result).items():
        first, count = next(iter(views.values())), len(views)
        # Three curves lie above each other, since spikes need the whole width.
        across = 2 if count in (2, 4) else _MOST_ACROSS if first.is_map else 1 + (count > 3)
        across = min(across, count)
        height = map_height(first, across) + 0.3 if first.is_map else 1.6 + 0.8 * (count < 3)
        figure, axes = panel_each(count, height, across, sharex=True, sharey=True)
        fits = result.tables["repeats"].drop_duplicates("method").set_index("method")
        for ax, (method, view) in zip(axes, views.items(), strict=True):
            if not view.is_map:
                draw_fitted_curve(ax, view)
            elif "predicted" in view.table:
                draw_regions(ax, view)
            else:
                colours = colour_scale(views.values())
                drawn = draw_field(ax, view, view.grid["prediction"], **colours)
                draw_dots(ax, view, view.train, view.train["y"], **colours, **_OUTLINED)
            fit = fits.loc[method]
            mark = SIGNS[Share.ALL] * bool(fit["substitute"])
            error = _errors(fit, view, [result.labels["measure"]])
            gap = ": " if across < _MOST_ACROSS else "\n"
            ax.set_title(f"{plain(method)}{mark}{gap}{error}")
            ax.label_outer()
        if first.is_map and "predicted" not in first.table:
            figure.colorbar(drawn, ax=list(axes), shrink=0.8, label=plain(first.labels["target"]))
        else:
            add_legend(figure)
        if result.tables["repeats"]["repeat"].any():
            add_note(figure, "the first draw")
        if not first.is_map:
            fitted = [column for view in views.values() for column in view.fitted]
            hold_range(
                axes[0], [column for view in views.values() for column in view.known], fitted
            )
        explain_marks(figure, is_substitute(fits) * Share.ALL, SIGNS)
        figures[f"fit{suffix}"] = figure
    return _with_notes(figures, result)


def _views(result: Result) -> dict[str, dict[str, View]]:
    """The view of each method, for each target by the suffix of its files: "", `_2`, …."""
    if (table := result.tables.get("fit")) is None:
        return {}
    if table.empty:
        raise ValueError("fit.csv has no rows")
    test = result.tables.get("test_points", table[:0])
    if "sample" in table:
        table, test = (table[table["sample"] == sample] for sample in ("train", "test"))
    defaults = {"target": result.labels["target"], "method": ""}
    keys = [
        pd.DataFrame(defaults, rows.index).assign(**rows.filter(list(defaults)))
        for rows in (table, test)
    ]
    views: dict[str, dict[str, View]] = {}
    for target, method in keys[0].drop_duplicates().itertuples(index=False):
        fit, tested = (
            rows[(key == [target, method]).all(axis=1)]
            for rows, key in zip((table, test), keys, strict=True)
        )
        labels = result.labels | {"target": str(target), "band": band_label(result)}
        views.setdefault(target, {})[method] = View(fit, tested, labels)
    return {f"_{index + 1}" * bool(index): of for index, of in enumerate(views.values())}


def _draw_function(result: Result) -> dict[str, Figure]:
    """`fit`, any `std` and any `scatter`, and for further targets `fit_2`, `std_2`, …."""
    figures, first = {}, _first_fit(result)
    for suffix, views in _views(result).items():
        (view,) = views.values()
        drawn = {"fit": _function(view)}
        if view.labels["view"] == "series" or "held" in view.labels:
            drawn["scatter"] = _scatter(view)
        if view.labels["view"] == "scatter" and view.test.filter(["std"]).notna().any(axis=None):
            drawn["std"], (ax,) = panels()
            draw_errors(ax, view.test, view.labels["target"], view.labels["band"])
        elif view.is_map and "std" in view.table:
            drawn["std"] = _deviation_map(view)
        for name, figure in drawn.items():
            errors = _errors(first, view, ("coverage", "test_nll") if name == "std" else _ERRORS)
            add_title(figure, "first draw: " * ("repeats" in result.tables) + errors)
            figures[name + suffix] = figure
    return _with_notes(figures, result)


def _with_notes(figures: dict[str, Figure], result: Result) -> dict[str, Figure]:
    for name, figure in figures.items():
        notes = ("sampled", "gaps") if name.startswith("scatter") else ("sampled", "gaps", "held")
        for note in filter(None, map(result.labels.get, notes)):
            add_note(figure, plain(note))
    return figures


def _function(view: View) -> Figure:
    if view.labels["view"] == "scatter":
        return _scatter(view)
    if view.is_map and "predicted" not in view.table:
        return _maps(view)
    figure, (ax,) = panels(height=map_height(view, 1) if view.is_map else 2.6)
    if view.is_map:
        draw_regions(ax, view)
    else:
        draw_fitted_curve(ax, view)
        hold_range(ax, view.known, view.fitted)
        if {"series", "sampled"} <= view.labels.keys() and "std" not in view.table:
            add_note(figure, "a long series has its band only with std=true")
    add_legend(figure)
    return figure


def _draw_training(history: pd.DataFrame) -> Figure:
    """A mean square is drawn a second time, on a logarithmic scale."""
    is_regression = Classification.measures.train not in history
    figure, (linear, *others) = panels(1, 1 + is_regression, height=2.2)
    draw_history(linear, history)
    linear.legend()
    for logarithmic in others:
        if (history[Regression.measures.train] > 0).any():
            logarithmic.set_yscale("log")
        draw_history(logarithmic, history)
    return figure


def _first_fit(result: Result) -> Any:
    """The metrics of the fit that is drawn."""
    return result.tables["repeats"].iloc[0] if "repeats" in result.tables else result.metrics


def _errors(fit: Any, view: View | None, names: Sequence[str] = _ERRORS) -> str:
    """These metrics of a fit in words. With several targets, they are those of the view's."""
    prefix = f"{view.labels['target']}." if view else ""
    values = {name: fit.get(prefix + name, fit.get(name)) for name in names}
    words = {n: f"{in_words(n)} {number(v)}" for n, v in values.items() if pd.notna(v)}
    if fit.get("interpolates") and Regression.measures.train in words:
        words[Regression.measures.train] = "interpolates"
    return ", ".join(words.values())


def _maps(view: View) -> Figure:
    """The labels and the prediction on one scale, and below them two differences on another."""
    figure, axes = panels(2, 2, map_height(view, 2), sharex=True, sharey=True)
    train, grid, test = view.train, view.grid, view.test.dropna(subset="y")
    differences = {"training label − prediction": (train, train["y"] - train["prediction"])}
    if train["spike"].any():
        differences = {"spike part at the training points": (train, train["spike"])}
    if "truth" in grid:
        differences["prediction − true function"] = grid, grid["prediction"] - grid["truth"]
    elif len(test):
        differences["test label − prediction"] = test, test["y"] - test["prediction"]
    reach = max(float(values.abs().quantile(0.99)) for _, values in differences.values())
    reach = min(reach, float(np.ptp(train["y"])) or reach) or 1
    rows = [
        {"training labels": (train, train["y"]), "prediction": (grid, grid["prediction"])},
        differences,
    ]
    scales = colour_scale([view]), {"norm": Normalize(-reach, reach), "cmap": "coolwarm"}
    for pair, fields, colours in zip(axes.reshape(2, 2), rows, scales, strict=True):
        for ax, (title, (points, values)) in zip(pair, fields.items(), strict=False):
            if points is grid:
                drawn = draw_field(ax, view, values, **colours)
            else:
                drawn = draw_dots(ax, view, points, values, **colours)
            ax.set_title(title)
            ax.label_outer()
        pair[1].set_visible(len(fields) > 1)
        target = plain(view.labels["target"])
        figure.colorbar(drawn, ax=list(pair), shrink=0.9, label=target, extend="both")
    return figure


def _deviation_map(view: View) -> Figure:
    figure, (ax,) = panels(height=map_height(view, 1))
    drawn = draw_field(ax, view, view.grid["std"], cmap="YlOrBr")
    ax.scatter(view.train["u"], view.train["v"], 1.5, BLACK, linewidth=0, label="training data")
    figure.colorbar(drawn, ax=ax, shrink=0.8, label=f"std of {plain(view.labels['target'])}")
    add_legend(figure)
    return figure


def _scatter(view: View) -> Figure:
    samples = {"training": view.train, "test": view.test.dropna(subset="y")}
    samples = {name: rows for name, rows in samples.items() if len(rows)}
    figure, axes = panels(1, len(samples), sharex=True, sharey=True)
    target, has_spike = plain(view.labels["target"]), view.train["spike"].any()
    for ax, (sample, rows) in zip(axes, samples.items(), strict=True):
        against = "truth" if sample == "test" and "truth" in rows else "y"
        ax.scatter(rows[against], rows["prediction"], 4, PREDICTION, lw=0, label="prediction")
        if sample == "training" and has_spike:
            ax.scatter(rows[against], rows["signal"], 2, SIGNAL, lw=0, label="its signal part")
        ax.axline((rows[against].mean(),) * 2, slope=1, **REFERENCE)
        ax.set(xlabel="true function" if against == "truth" else target, title=f"{sample} points")
    axes[0].set_ylabel(f"predicted {target}")
    axes[0].legend(markerscale=2)
    fitted = [view.train["signal"], *(rows["prediction"] for rows in samples.values())]
    hold_range(axes[0], view.known, fitted)
    return figure
