"""Several methods on the same draws."""

from itertools import cycle

from matplotlib.figure import Figure

from spikecli.analysis.substitutes import Share, is_substitute, shares
from spikecli.core.result import Result
from spikecli.plots.heatmap import spans_decades
from spikecli.plots.history import draw_history
from spikecli.plots.marks import draw_points, explain_marks, mark_points
from spikecli.plots.style import BLUE, COLOURS, GREY, in_words, panels, plain


def draw_comparison(result: Result) -> dict[str, Figure]:
    summary, repeats = result.tables["compare"], result.tables["repeats"]
    measure, methods = result.labels["measure"], list(summary["method"])
    figure, (ax,) = panels(height=1.0 + 0.25 * len(methods))
    places = repeats["method"].map(methods.index)
    draws, marked, share = repeats[measure], is_substitute(repeats), shares(summary)
    ax.plot(draws[~marked], places[~marked] + 0.22, "|", color=GREY, markersize=3, label="one draw")
    mark_points(ax, draws, places + 0.22, marked * Share.ALL, GREY)
    means, rows = summary[measure], range(len(methods))
    margin = (summary[f"{measure}_high"] - means).fillna(0)
    ax.errorbar(means, rows, xerr=margin, fmt="none", color=BLUE)
    style = {"marker": "o", "linestyle": "", "markersize": 3, "color": BLUE}
    draw_points(ax, means, rows, share, label="mean, with its 95% interval", **style)
    explain_marks(figure, [*share, *marked * Share.ALL])
    ax.set_yticks(range(len(methods)), map(plain, methods))
    counts = [f"{row.interpolating} of {row.repeats}" for row in summary.itertuples()]
    right = ax.secondary_yaxis("right")
    right.set_yticks(range(len(methods)), counts)
    right.set_ylabel("draws that\ninterpolate")
    right.tick_params(length=0)
    right.spines[:].set_visible(False)
    ax.set(xlabel=in_words(measure), ylim=(len(methods) - 0.4, -0.6))
    if spans_decades(repeats[measure].to_numpy(float)):
        ax.set_xscale("log")
    figure.legend(loc="outside lower center", ncols=2)
    figures = {"compare": figure}
    if "history" in result.tables:
        figures["history"], (ax,) = panels()
        histories = result.tables["history"].groupby("method", sort=False)
        for (method, history), colour in zip(histories, cycle(COLOURS)):
            draw_history(ax, history, colour, plain(method))
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figures
