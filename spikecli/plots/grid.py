"""Heat maps of the error over the spike's height and bandwidth."""

from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.heatmap import draw_heatmap, spans_decades
from spikecli.plots.style import in_words, panels, plain

# Catastrophic cells would otherwise leave one colour for all the useful ones.
_COLOURED_RANGE = 100


def draw_grid(result: Result) -> Figure:
    grid, measure = result.tables["grid"], result.labels["measure"]
    column, repeats = f"{measure}_median", grid["repeats"].max()
    least, most = grid[column].min(), grid[column].max()
    if spans_decades(grid[column].to_numpy(float)):
        norm: Normalize = LogNorm(least, min(most, _COLOURED_RANGE * least))
    else:
        norm = Normalize(least, most)
    methods = list(grid.groupby("method", sort=False))
    columns = min(len(methods), 2)
    figure, axes = panels(-(-len(methods) // columns), columns, height=2.2)
    for ax, (label, rows) in zip(axes, methods, strict=False):
        cells = rows.pivot(index="gamma", columns="rho", values=column)
        image = draw_heatmap(ax, cells.rename_axis(index="bandwidth γ", columns="height ρ"), norm)
        inexact = rows.pivot(index="gamma", columns="rho", values="pseudo_inverse")
        for text in ax.texts:
            place = text.get_position()[::-1]
            text.set(
                text=_number(cells.to_numpy()[place]) + "*" * bool(inexact.iat[place]), fontsize=5
            )
        ax.set_title(plain(label) if len(methods) > 1 else "")
    for ax in axes[len(methods) :]:
        ax.set_visible(False)
    name = in_words(measure)
    figure.colorbar(
        image,
        ax=list(axes),
        label=f"{name}, median of {repeats} draws" if repeats > 1 else name,
        extend="max" if most > norm.vmax else "neither",
        pad=0.02,
    )
    if grid["pseudo_inverse"].any():
        note = "* beyond float64 on some draws, where the pseudo-inverse stands in"
        figure.supxlabel(note, fontsize=5.5)
    return figure


def _number(value: float) -> str:
    """Short enough for a cell."""
    return f"{value:.0f}" if 1e3 <= round(value) < 1e5 else f"{value:.3g}".replace("e+0", "e")
