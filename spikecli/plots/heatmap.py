"""A table of numbers as coloured cells."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.image import AxesImage

from spikecli.plots.style import plain

_MOST_WRITTEN_CELLS = 120


def draw_heatmap(ax: Axes, cells: pd.DataFrame, norm: Normalize | None = None) -> AxesImage:
    """Rows run upwards and columns to the right, under the names of the index and the columns."""
    values = cells.to_numpy(float)
    if norm is None:
        norm = LogNorm() if spans_decades(values[np.isfinite(values)]) else Normalize()
    image = ax.imshow(values, norm=norm, origin="lower", aspect="auto", cmap="viridis")
    ax.set_xticks(range(cells.shape[1]), [tick(value) for value in cells.columns])
    ax.set_yticks(range(cells.shape[0]), [tick(value) for value in cells.index])
    ax.set(xlabel=plain(cells.columns.name), ylabel=plain(cells.index.name))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if values.size <= _MOST_WRITTEN_CELLS:
        for (row, column), value in np.ndenumerate(values):
            is_known = np.isfinite(value)
            colour = "white" if is_known and norm(value) < 0.6 else "black"
            text = f"{value:.3g}" if is_known else "–"
            ax.text(column, row, text, color=colour, ha="center", va="center", fontsize=5.5)
    return image


def spans_decades(values: np.ndarray) -> bool:
    """Whether these values read better on a logarithmic scale."""
    return bool(values.size and values.min() > 0 and values.max() >= 10 * values.min())


def tick(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else plain(value)
