"""A table of numbers as coloured cells."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from spikecli.analysis.substitutes import Share
from spikecli.plots.marks import TEXT_SIGNS
from spikecli.plots.style import plain

_MOST_WRITTEN_CELLS = 120


def draw_heatmap(
    ax: Axes,
    cells: pd.DataFrame,
    norm: Normalize | None = None,
    shares: pd.DataFrame | None = None,
    written: Callable[[float], str] = "{:.3g}".format,
) -> AxesImage:
    """Rows run upwards and columns to the right, under the names of the index and the columns.

    `shares` has each cell's share of substitutes, and `written` gives a cell's number as text.
    """
    values = cells.to_numpy(float)
    if norm is None:
        norm = LogNorm() if spans_decades(values[np.isfinite(values)]) else Normalize()
    image = ax.imshow(values, norm=norm, origin="lower", aspect="auto", cmap="viridis")
    ax.set_xticks(range(cells.shape[1]), [tick(value) for value in cells.columns])
    ax.set_yticks(range(cells.shape[0]), [tick(value) for value in cells.index])
    ax.set(xlabel=plain(cells.columns.name), ylabel=plain(cells.index.name))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    marks = np.zeros(values.shape) if shares is None else shares.fillna(0).to_numpy()
    for (row, column), value in np.ndenumerate(values):
        is_known, share = np.isfinite(value), Share(int(marks[row, column]))
        colour = "white" if is_known and norm(value) < 0.6 else "black"
        if share == Share.ALL:  # Its colour would pass for the estimator's.
            ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, color="0.85", linewidth=0))
            colour = "black"
        number = (written(value) if is_known else "–") * (values.size <= _MOST_WRITTEN_CELLS)
        if text := number + TEXT_SIGNS[share]:
            ax.text(column, row, text, color=colour, ha="center", va="center", fontsize=5.5)
    return image


def colour_scale(values: pd.Series, shares: pd.Series, most_ratio: float = np.inf) -> Normalize:
    """One scale for all panels. A logarithmic one ends at `most_ratio` times its start."""
    own = values[shares != Share.ALL].dropna()
    known = (own if len(own) else values.dropna()).to_numpy(float)
    if spans_decades(known):
        return LogNorm(known.min(), min(known.max(), most_ratio * known.min()))
    return Normalize(known.min(), known.max())


def spans_decades(values: np.ndarray) -> bool:
    """Whether these values read better on a logarithmic scale."""
    return bool(values.size and values.min() > 0 and values.max() >= 10 * values.min())


def tick(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else plain(value)
