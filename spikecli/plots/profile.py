"""A spiky-smooth kernel near its peak, with the spike's height and bandwidth marked."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.style import BLACK, BLUE, ORANGE, PAGE_WIDTH, panels


def draw_profile(result: Result) -> Figure:
    table, rho, gamma = result.tables["profile"], result.metrics["rho"], result.metrics["gamma"]
    figure, (ax,) = panels(height=2.2)
    figure.set_figwidth(0.7 * PAGE_WIDTH)
    offsets, smooth, whole = table["offset"], table["smooth"], table["spiky_smooth"]
    ax.plot(offsets, whole, color=ORANGE, linewidth=1.4, label="spiky-smooth kernel")
    ax.plot(offsets, smooth, color=BLUE, linewidth=0.9, label="its smooth part")
    reach, spike = offsets.max(), whole - smooth
    beside, middle = -reach / 4, (smooth.max() + whole.max()) / 2
    ax.hlines([smooth.max(), whole.max()], beside, 0, BLACK, ":", linewidth=0.5)
    _span(ax, (beside, smooth.max()), (beside, whole.max()))
    ax.text(beside - reach / 30, middle, f"ρ = {rho:g}", ha="right", va="center")
    if gamma is not None:
        # The mark ends where the spike has fallen to 1/e, which for a Laplace spike is at γ.
        edge = table[spike >= spike.max() / math.e].iloc[-1]
        height = edge["spiky_smooth"]
        _span(ax, (0, height), (edge["offset"], height))
        ax.text(edge["offset"] + reach / 25, height, f"γ = {gamma:g}", va="center")
    ax.set(xlabel="signed distance from x to x′", ylabel="k(x, x′)", xlim=(-reach, reach))
    ax.legend(loc="lower center")
    return figure


def _span(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    arrow = {"arrowstyle": "|-|", "shrinkA": 0, "shrinkB": 0, "mutation_scale": 2, "lw": 0.7}
    ax.annotate("", start, end, arrowprops=arrow)
