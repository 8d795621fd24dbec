"""The confusion matrix, the reliability of probabilities, and the labels that look wrong."""

from pathlib import PurePath

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.style import BLACK, BLUE, GREY, RED, REFERENCE, panels, short_label

_MOST_COUNTED_CLASSES, _MOST_NAMED_CLASSES = 20, 50
_IMAGES_IN_A_ROW = 8


def draw_classes(result: Result) -> dict[str, Figure]:
    """A figure for each of the tables about labels that this result has."""
    draw = {"confusion": _confusion, "reliability": _reliability}
    draw |= {"suspects": _suspicion, "suspect_images": _images}
    return {name: draw[name](result.tables[name]) for name in draw if name in result.tables}


def _confusion(table: pd.DataFrame) -> Figure:
    counts = table.drop(columns="label").to_numpy()
    predicted = [name.removeprefix("predicted_") for name in table.columns[1:]]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    figure, (ax,) = panels(height=min(2.2 + 0.13 * len(table), 4.6))
    margin = 0.04 * table["label"].map(short_label).str.len().max()
    figure.set_size_inches(figure.get_figheight() + margin + np.array([0.8, 0]))  # Square cells.
    image = ax.imshow(shares, vmin=0, vmax=1, cmap="Blues", interpolation="nearest")
    figure.colorbar(image, ax=ax, label="share of the label's rows", shrink=0.8)
    step = -(-len(table) // _MOST_NAMED_CLASSES)
    slant: dict = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    if len(table) > _MOST_COUNTED_CLASSES:
        slant = {"rotation": 90}
    is_short = max(map(len, predicted)) * len(predicted) < 40
    for axis, names, style in (
        (ax.xaxis, predicted, {} if is_short else slant),
        (ax.yaxis, list(table["label"]), {}),
    ):
        axis.set_ticks(range(0, len(names), step), map(short_label, names[::step]), **style)
    if len(table) <= _MOST_COUNTED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else BLACK if count else GREY
            size = min(6, 70 / len(table))
            ax.text(column, row, count, color=colour, ha="center", va="center", fontsize=size)
    ax.set(xlabel="prediction", ylabel="label")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return figure


def _reliability(table: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(height=2.6)
    ax.axline((0, 0), slope=1, **REFERENCE, label="calibrated")
    ax.vlines(table["probability"], table["share_low"], table["share_high"], [BLUE], linewidth=0.7)
    label = "bins of all classes, with 95% intervals"
    ax.plot(table["probability"], table["share"], "o-", color=BLUE, markersize=3, label=label)
    ax.set(xlabel="probability given to a class", ylabel="share of rows with that label")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _suspicion(table: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(height=2.2)
    bins = np.histogram_bin_edges(table["suspicion"], min(50, 5 + len(table) // 8)).tolist()
    groups = {"all labels": (table, BLUE)}
    if "flipped" in table and table["flipped"].any():
        groups = {
            "clean labels": (table[~table["flipped"]], BLUE),
            "flipped labels": (table[table["flipped"]], RED),
        }
    for name, (rows, colour) in groups.items():
        ax.hist(rows["suspicion"], bins, color=colour, alpha=0.6, label=name, log=True)
    if "likely_wrong" in table and len(marked := table["suspicion"][table["likely_wrong"]]):
        ax.axvline(marked.min(), **REFERENCE, label=f"{len(marked):,} likely wrong, from here on")
    ax.set(xlabel="suspicion", ylabel="training rows")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _images(table: pd.DataFrame) -> Figure:
    figure, axes = panels(-(-len(table) // _IMAGES_IN_A_ROW), _IMAGES_IN_A_ROW, height=0.95)
    for ax in axes:
        ax.set_axis_off()
    for ax, row in zip(axes, table.to_dict("records"), strict=False):
        levels = np.frombuffer(bytes.fromhex(row["pixels"]), np.uint8)
        image = levels.reshape(row["height"], row["width"], -1)
        ax.imshow(image, cmap="gray_r", vmin=0, vmax=255, interpolation="nearest")
        change = f"{short_label(row['label'], 11)} → {short_label(row['suggested'], 11)}"
        change = change.replace(" → ", "\n→ ") if len(change) > 14 else change
        colour = RED if row.get("flipped") else BLACK
        first = row[table.columns[0]]  # The file, or else the row's number.
        name = short_label(PurePath(first).name, 15) if isinstance(first, str) else f"no. {first}"
        ax.set_title(f"{name}\n{change}", fontsize=5.5, color=colour, pad=2)
    has_flips = "flipped" in table and table["flipped"].any()
    note = "; flipped ones in red" if has_flips else ""
    figure.supxlabel(f"The most suspect training images: label → suggested label{note}")
    return figure
