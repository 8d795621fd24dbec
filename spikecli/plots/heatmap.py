"""A summary table as coloured cells, over two of its columns."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from spikecli.core.result import Result
from spikecli.plots.curves import levels
from spikecli.plots.marks import explain_marks
from spikecli.plots.style import in_words, panel_each, plain, spans_decades, ticks
from spikecli.study.summary import SIGNS, Share, shares

_MOST_WRITTEN_CELLS = 120
# In a grid, catastrophic cells would otherwise leave one colour for all the useful ones.
_COLOURED_RANGE = 100


def draw_grid(result: Result) -> Figure:
    """The median error over the spike's height and bandwidth."""
    grid, measure = result.tables["grid"], result.labels["measure"]
    x, y, repeats = "height ρ", "bandwidth γ", grid["repeats"].max()
    grid = grid.rename(columns={"rho": x, "gamma": y}).assign(method=grid["method"].map(plain))
    label = in_words(measure) + f", median of {repeats} draws" * bool(repeats > 1)
    return draw_heatmaps(grid, x, y, "method", f"{measure}_median", label, _COLOURED_RANGE)


def draw_heatmaps(
    table: pd.DataFrame,
    x: str,
    y: str,
    panel: str,
    value: str,
    label: str,
    most_ratio: float = np.inf,
) -> Figure:
    """A map for each value of `panel`, on one scale, which in logarithms spans `most_ratio`."""
    table = table.assign(share=shares(table))
    solved = table.loc[table["share"] != Share.ALL, value].dropna()
    known = (solved if len(solved) else table[value].dropna()).to_numpy(float)
    norm = Normalize(known.min(), known.max())
    if spans_decades(known):
        norm = LogNorm(known.min(), min(known.max(), most_ratio * known.min()))
    maps = list(table.groupby(panel, sort=False))
    figure, axes = panel_each(len(maps), 2.3)
    for ax, (title, rows) in zip(axes, maps, strict=False):
        across, upwards = levels(rows, x), levels(rows, y)
        cells, marks = (
            rows.pivot(index=y, columns=x, values=name)
            .reindex(upwards, columns=across)
            .to_numpy(float)
            for name in (value, "share")
        )
        image = ax.imshow(cells, norm=norm, origin="lower", aspect="auto", cmap="viridis")
        _write_cells(ax, cells, np.nan_to_num(marks), norm)
        ax.set_xticks(range(len(across)), list(ticks(across).values()))
        ax.set_yticks(range(len(upwards)), list(ticks(upwards).values()))
        ax.set(xlabel=plain(x), ylabel=plain(y), title=title if len(maps) > 1 else "")
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    extend = "max" if known.max() > norm.vmax else "neither"
    figure.colorbar(image, ax=list(axes), label=label, extend=extend, pad=0.02)
    explain_marks(figure, table["share"], SIGNS)
    return figure


def _write_cells(ax: Axes, cells: np.ndarray, marks: np.ndarray, norm: Normalize) -> None:
    size = 6.5 if cells.shape[1] <= 4 else 5
    for (row, column), value in np.ndenumerate(cells):
        is_known, share = np.isfinite(value), Share(int(marks[row, column]))
        colour = "white" if is_known and norm(value) < 0.6 else "black"
        if share == Share.ALL:  # Its colour would pass for the estimator's.
            ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, color="0.85", linewidth=0))
            colour = "black"
        number = (_short(value) if is_known else "–") * (cells.size <= _MOST_WRITTEN_CELLS)
        if text := number + SIGNS[share]:
            ax.text(column, row, text, color=colour, ha="center", va="center", fontsize=size)


def _short(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= round(value) < 1e5 else f"{value:.3g}".replace("e+0", "e")
