"""Heat maps of the error over the spike's height and bandwidth."""

from matplotlib.figure import Figure

from spikecli.analysis.substitutes import Share, shares
from spikecli.core.result import Result
from spikecli.plots.heatmap import colour_scale, draw_heatmap
from spikecli.plots.marks import TEXT_SIGNS, explain_marks
from spikecli.plots.style import in_words, panels, plain

# Catastrophic cells would otherwise leave one colour for all the useful ones.
_COLOURED_RANGE = 100


def draw_grid(result: Result) -> Figure:
    grid, measure = result.tables["grid"], result.labels["measure"]
    column, repeats = f"{measure}_median", grid["repeats"].max()
    grid = grid.assign(share=shares(grid))
    norm = colour_scale(grid[column], grid["share"], _COLOURED_RANGE)
    methods = list(grid.groupby("method", sort=False))
    columns = min(len(methods), 2)
    figure, axes = panels(-(-len(methods) // columns), columns, height=2.2)
    for ax, (label, rows) in zip(axes, methods, strict=False):
        cells = rows.pivot(index="gamma", columns="rho", values=column)
        cells = cells.rename_axis(index="bandwidth γ", columns="height ρ")
        marks = rows.pivot(index="gamma", columns="rho", values="share")
        image = draw_heatmap(ax, cells, norm, marks, _number)
        for text in ax.texts:
            text.set_fontsize(5)
        ax.set_title(plain(label) if len(methods) > 1 else "")
    for ax in axes[len(methods) :]:
        ax.set_visible(False)
    name = in_words(measure)
    figure.colorbar(
        image,
        ax=list(axes),
        label=f"{name}, median of {repeats} draws" if repeats > 1 else name,
        extend="max" if (grid[column] > norm.vmax)[grid["share"] != Share.ALL].any() else "neither",
        pad=0.02,
    )
    explain_marks(figure, grid["share"], TEXT_SIGNS)
    return figure


def _number(value: float) -> str:
    """Short enough for a cell."""
    return f"{value:.0f}" if 1e3 <= round(value) < 1e5 else f"{value:.3g}".replace("e+0", "e")
