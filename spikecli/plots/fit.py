"""One fit, drawn as suits its data: a curve, a map, predicted against true, or its classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.data.tasks import MEASURES, Classification, Regression
from spikecli.plots.classes import draw_classes
from spikecli.plots.deviation import band_label, draw_band, draw_errors, draw_map
from spikecli.plots.history import draw_history
from spikecli.plots.importances import draw_importances
from spikecli.plots.marks import SUBSTITUTE, add_note
from spikecli.plots.style import BLACK, BLUE, ORANGE, REFERENCE, in_words, panels, plain

_ERRORS = tuple(name for measures in MEASURES for name in measures)


def draw_fit(result: Result) -> dict[str, Figure]:
    figures = _draw_function(result) | draw_classes(result)
    if "confusion" in figures:
        figures["confusion"].suptitle(_title(result))
    if _first_fit(result).get("substitute"):
        for figure in figures.values():
            add_note(figure, SUBSTITUTE)
    if "importances" in result.tables:
        figures["importances"] = draw_importances(result.tables["importances"])
    if "history" in result.tables:
        figures["history"] = _draw_training(result.tables["history"])
    return figures


def draw_training_points(ax: Axes, table: pd.DataFrame, column: str = "y") -> None:
    """Mark the labelled rows of a `chart_table` table."""
    points = table.dropna(subset="y")
    marker = {"marker": "x", "s": 12, "linewidth": 0.7} if len(points) <= 50 else {"s": 2, "lw": 0}
    ax.scatter(points["u"], points[column], color=BLACK, zorder=3, label="training data", **marker)


def _draw_function(result: Result) -> dict[str, Figure]:
    """`fit` and any `std`, and for further targets `fit_2`, `std_2`, …."""
    if (table := result.tables.get("fit")) is None:
        return {}
    if table.empty:
        raise ValueError("fit.csv has no rows")
    draw = {"curve": _curve, "globe": _maps, "disc": _maps, "scatter": _scatter}
    names = (
        table["target"] if "target" in table else pd.Series(result.labels["target"], table.index)
    )
    figures = {}
    for index, (name, rows) in enumerate(table.groupby(names, sort=False)):
        labels, suffix = result.labels | {"target": str(name)}, f"_{index + 1}" if index else ""
        labels["band"] = band_label(result)
        prefix = f"{name}." if f"{name}.{Regression.measures.train}" in result.metrics else ""
        figure = figures[f"fit{suffix}"] = draw[labels["view"]](rows, labels)
        figure.suptitle(_title(result, prefix))
        if "std" in rows and rows["std"].notna().any() and labels["view"] != "curve":
            figure = figures[f"std{suffix}"] = _deviation(rows, labels)
            figure.suptitle(_title(result, prefix, ("coverage", "test_nll")))
    if "sampled" in result.labels:
        for figure in figures.values():
            add_note(figure, result.labels["sampled"])
    return figures


def _deviation(table: pd.DataFrame, labels: dict[str, str]) -> Figure:
    if labels["view"] != "scatter":
        return draw_map(table, labels)
    figure, (ax,) = panels()
    test = table.dropna(subset="std")
    draw_errors(ax, test, labels["target"], labels["band"])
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


def _title(result: Result, prefix: str = "", names: Sequence[str] = _ERRORS) -> str:
    first = _first_fit(result)
    errors = [
        f"{in_words(name)} {first[prefix + name]:.3g}"
        for name in names
        if pd.notna(first.get(prefix + name))
    ]
    return ("first repeat: " if "repeats" in result.tables else "") + ", ".join(errors)


def _curve(table: pd.DataFrame, labels: dict[str, str]) -> Figure:
    figure, (ax,) = panels()
    if table["spike"].any():
        ax.plot(table["u"], table["prediction"], color=ORANGE, linewidth=0.6, label="prediction")
        ax.plot(table["u"], table["signal"], color=BLUE, linewidth=1.4, label="its signal part")
    else:
        ax.plot(table["u"], table["prediction"], color=BLUE, label="prediction")
    if "truth" in table:
        ax.plot(table["u"], table["truth"], **REFERENCE, label="true function")
    if "std" in table:
        draw_band(ax, table, labels["band"])
    draw_training_points(ax, table)
    ax.set(xlabel=plain(labels["u"]), ylabel=plain(labels["target"]))
    if labels.get("u_kind") == "time":
        ax.set_xlabel(f"{ax.get_xlabel()} (days)")
    if labels.get("u_kind") == "date":  # matplotlib counts days since 1970, too.
        ax.xaxis.set_major_locator(days := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(days))
    figure.legend(loc="outside lower center", ncols=5)
    return figure


def _maps(table: pd.DataFrame, labels: dict[str, str]) -> Figure:
    figure, axes = panels(2, 2, height=1.75 if labels["view"] == "globe" else 2.3)
    grid, points = table[table["y"].isna()], table.dropna(subset="y")
    extent = table[["u", "v"]].agg(["min", "max"])
    fields = [("training labels", points, points["y"], False)]
    fields.append(("prediction", grid, grid["prediction"], False))
    if table["spike"].any():
        fields.append(("spike part at the training points", points, points["spike"], True))
    else:
        fields.append(("training residual", points, points["y"] - points["prediction"], True))
    if "truth" in table:
        error = grid["prediction"] - grid["truth"]
        fields.append(("prediction − true function", grid, error, True))
    else:
        fields.append(("signal part at the training points", points, points["signal"], False))
    # Values of the target share one scale, and so do differences of them.
    scales = {
        kind: _colour_scale([field for *_, field, is_centred in fields if is_centred == kind], kind)
        for kind in (False, True)
    }
    for ax, (title, rows, field, is_difference) in zip(axes, fields, strict=True):
        colours = scales[is_difference]
        if rows is grid:
            cells = rows.assign(field=field).pivot(index="v", columns="u", values="field")
            drawn = ax.pcolormesh(cells.columns, cells.index, cells, rasterized=True, **colours)
        else:
            size = np.clip(2000 / len(rows), 2, 14)
            drawn = ax.scatter(rows["u"], rows["v"], size, field, linewidth=0, **colours)
        figure.colorbar(drawn, ax=ax, shrink=0.8, label=plain(labels["target"]), extend="both")
        ax.set(title=title, aspect="equal", xlim=extent["u"], ylim=extent["v"])
    figure.supxlabel(plain(labels["u"]))
    figure.supylabel(plain(labels["v"]))
    return figure


def _colour_scale(fields: list[pd.Series], is_centred: bool) -> dict[str, Any]:
    """One scale that holds the middle 98% of each field."""
    ends = np.array([np.quantile(field.dropna(), [0.01, 0.99]) for field in fields])
    if is_centred:
        reach = np.abs(ends).max() or 1
        return {"norm": Normalize(-reach, reach), "cmap": "coolwarm"}
    return {"norm": Normalize(ends.min(), ends.max()), "cmap": "viridis"}


def _scatter(table: pd.DataFrame, labels: dict[str, str]) -> Figure:
    samples = {str(name): rows for name, rows in table.groupby("sample", sort=False)}
    figure, axes = panels(1, len(samples), sharex=True, sharey=True)
    for ax, (sample, rows) in zip(axes, samples.items(), strict=True):
        against = "truth" if sample == "test" and "truth" in rows else "y"
        has_parts = sample == "train" and rows["spike"].any()
        colour = ORANGE if table["spike"].any() else BLUE
        ax.scatter(rows[against], rows["prediction"], 4, colour, lw=0, label="prediction")
        if has_parts:
            ax.scatter(rows[against], rows["signal"], 2, BLUE, lw=0, label="its signal part")
        ax.axline((rows[against].mean(),) * 2, slope=1, **REFERENCE)
        name = "true function" if against == "truth" else plain(labels["target"])
        ax.set(xlabel=name, title=f"{sample} points")
    axes[0].set_ylabel(f"predicted {plain(labels['target'])}")
    axes[0].legend(markerscale=2)
    return figure
