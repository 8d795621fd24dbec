"""Several methods on the same draws."""

from itertools import cycle

from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.heatmap import spans_decades
from spikecli.plots.history import draw_history
from spikecli.plots.style import BLUE, COLOURS, GREY, in_words, panels, plain


def draw_comparison(result: Result) -> dict[str, Figure]:
    summary, repeats = result.tables["compare"], result.tables["repeats"]
    measure, methods = result.labels["measure"], list(summary["method"])
    figure, (ax,) = panels(height=1.0 + 0.25 * len(methods))
    places = repeats["method"].map(methods.index)
    ax.plot(repeats[measure], places + 0.22, "|", color=GREY, markersize=3, label="one draw")
    margin = (summary[f"{measure}_high"] - summary[measure]).fillna(0)
    style = {"fmt": "o", "color": BLUE, "markersize": 3, "label": "mean, with its 95% interval"}
    ax.errorbar(summary[measure], range(len(methods)), xerr=margin, **style)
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
