"""One fit, drawn as suits its data: a curve, a map, or predicted against true."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.history import draw_history
from spikecli.plots.style import BLACK, BLUE, ORANGE, REFERENCE, panels, plain


def draw_fit(result: Result) -> dict[str, Figure]:
    draw = {"curve": _curve, "globe": _maps, "disc": _maps, "scatter": _scatter}
    figures = {"fit": draw[result.labels["view"]](result.tables["fit"], result.labels)}
    figures["fit"].suptitle(_title(result))
    if "history" in result.tables:
        figures["history"], (linear, logarithmic) = panels(1, 2, height=2.2)
        draw_history(linear, result.tables["history"])
        linear.legend()
        if (result.tables["history"]["train_mse"] > 0).any():
            logarithmic.set_yscale("log")
        draw_history(logarithmic, result.tables["history"])
    return figures


def draw_training_points(ax: Axes, table: pd.DataFrame, column: str = "y") -> None:
    """Mark the labelled rows of a `survey` table."""
    points = table.dropna(subset="y")
    marker = {"marker": "x", "s": 12, "linewidth": 0.7} if len(points) <= 50 else {"s": 2, "lw": 0}
    ax.scatter(points["u"], points[column], color=BLACK, zorder=3, label="training data", **marker)


def _title(result: Result) -> str:
    names = {"train_mse": "train MSE", "test_mse": "test MSE", "excess_risk": "excess risk"}
    first = result.tables["repeats"].iloc[0] if "repeats" in result.tables else result.metrics
    errors = [f"{text} {first[key]:.3g}" for key, text in names.items() if pd.notna(first.get(key))]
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
    draw_training_points(ax, table)
    ax.set(xlabel=plain(labels["u"]), ylabel=plain(labels["target"]))
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def _maps(table: pd.DataFrame, labels: dict[str, str]) -> Figure:
    figure, axes = panels(2, 2, height=1.75 if labels["view"] == "globe" else 2.3)
    grid, points = table[table["y"].isna()], table.dropna(subset="y")
    extent = table[["u", "v"]].agg(["min", "max"])
    values = Normalize(*np.quantile(points["y"], [0.01, 0.99]))
    fields: list[tuple[str, pd.DataFrame, pd.Series, Normalize | None]]
    fields = [("training labels", points, points["y"], values)]
    own = Normalize(*np.quantile(grid["prediction"].dropna(), [0.01, 0.99]))
    fields.append(("prediction", grid, grid["prediction"], own))
    if table["spike"].any():
        fields.append(("spike part at the training points", points, points["spike"], None))
    else:
        fields.append(("training residual", points, points["y"] - points["prediction"], None))
    if "truth" in table:
        error = grid["prediction"] - grid["truth"]
        fields.append(("prediction − true function", grid, error, None))
    else:
        fields.append(("signal part at the training points", points, points["signal"], own))
    for ax, (title, rows, field, norm) in zip(axes, fields, strict=True):
        colours = {"norm": norm or CenteredNorm(), "cmap": "viridis" if norm else "coolwarm"}
        if rows is grid:
            cells = rows.assign(field=field).pivot(index="v", columns="u", values="field")
            drawn = ax.pcolormesh(cells.columns, cells.index, cells, rasterized=True, **colours)
        else:
            size = np.clip(2000 / len(rows), 2, 14)
            drawn = ax.scatter(rows["u"], rows["v"], size, field, linewidth=0, **colours)
        figure.colorbar(drawn, ax=ax, shrink=0.8, label=plain(labels["target"]))
        ax.set(title=title, aspect="equal", xlim=extent["u"], ylim=extent["v"])
    figure.supxlabel(plain(labels["u"]))
    figure.supylabel(plain(labels["v"]))
    return figure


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
