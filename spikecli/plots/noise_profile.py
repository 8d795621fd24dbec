"""The test error against the share of flipped training labels."""

from itertools import cycle

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from spikecli.analysis.substitutes import Share, shares
from spikecli.core.result import Result
from spikecli.plots.marks import draw_points, explain_marks
from spikecli.plots.style import BAND, COLOURS, REFERENCE, in_words, panels, plain

# Methods often coincide, as ridge and the spiky interpolant do, so each marker is hollow.
_MARKERS = ("o", "1", "s", "^", "+", "D", "v")


def draw_noise_profile(result: Result) -> Figure:
    profile, measure = result.tables["noise_profile"], result.labels["measure"]
    figure, (ax,) = panels()
    methods = profile.groupby("method", sort=False)
    for (method, own), colour, marker in zip(methods, cycle(COLOURS), cycle(_MARKERS)):
        fits, interpolating = own["repeats"].sum(), own["interpolating"].sum()
        label = f"{plain(method)}\n{interpolating} of {fits} fits interpolate"
        style: dict = {"color": colour, "marker": marker, "markersize": 4, "fillstyle": "none"}
        style |= {"linewidth": 1, "label": label, "clip_on": False}
        draw_points(ax, own["rate"], own[measure], shares(own), **style)
        low, high = (own[f"{measure}_{end}"].astype(float).clip(0, 1) for end in ("low", "high"))
        ax.fill_between(own["rate"], low, high, shares(own) != Share.ALL, color=colour, **BAND)
    ends = profile["rate"].agg(["min", "max"])
    ax.plot(ends, ends, label="y = x: memorising", **REFERENCE)
    repeats = profile["repeats"].max()
    spread = f", mean of {repeats} draws with its 95% band" if repeats > 1 else ""
    ax.set(xlabel="training labels flipped", ylabel=in_words(measure) + spread, ylim=(0, None))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=None))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), labelspacing=0.9)
    explain_marks(figure, shares(profile))
    return figure
