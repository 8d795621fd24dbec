"""Learning curves across the peak of double descent, where only a median settles."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spikecli.analysis.intervals import median_interval
from spikecli.analysis.substitutes import of_one_kind
from spikecli.core.result import Result
from spikecli.plots.style import BAND, BLACK, COLOURS, GREY, in_words, panels, plain

_DOTS: dict = {"marker": "o", "markersize": 2.5, "linewidth": 0.9}
_KNOWN: dict = {"color": BLACK, "linestyle": "--", "linewidth": 0.7, "zorder": 3}
_RANK: dict = {"color": GREY, "linestyle": ":", "linewidth": 0.7}


def crosses_peak(fits: pd.DataFrame) -> bool:
    """Whether a curve has fits on both sides of its kernel's rank."""
    if "rank" not in fits:
        return False
    shares = fits["rank"].notna().groupby([fits["method"], fits["d"]], dropna=False).mean()
    return bool(shares.between(0, 1, inclusive="neither").any())


def draw_peaks(result: Result) -> Figure:
    """The mean and the median over the repeats, each with its prediction if there is one."""
    measure, fits = result.labels["measure"], result.tables["scaling"]
    figure, (means, medians) = panels(1, 2, height=2.7, sharex=True)
    # A dimension that follows n makes no curve of its own.
    has_dimensions = result.tables["rates"]["method"].duplicated().any()
    curves = fits.groupby(["method", "d"] if has_dimensions else ["method"], sort=False)
    for (key, own), colour in zip(curves, cycle(COLOURS)):
        label = plain(", d = ".join(map(str, key))) if len(curves) > 1 else "measured"
        _draw_curve(means, medians, own, measure, colour, label)
    # A rank that follows n has no one place.
    ranks = curves["rank"].agg(["min", "max"]).query("min == max")["max"].unique()
    for ax, title in ((means, "mean"), (medians, "median, with its 95% band")):
        ax.set(xscale="log", yscale="log", xlabel="n", title=title)
        ax.xaxis.set_major_formatter("{x:g}")
        for rank in ranks:
            ax.axvline(rank, **_RANK)
    means.set_ylabel(in_words(measure))
    handles = means.get_legend_handles_labels()[0]
    if fits["predicted_risk"].notna().any():
        handles.append(Line2D([], [], label="closed form", **_KNOWN))
    handles += [Line2D([], [], label="n = the kernel's rank", **_RANK)] * bool(len(ranks))
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    return figure


def _draw_curve(
    means: Axes, medians: Axes, fits: pd.DataFrame, measure: str, colour: str, label: str
) -> None:
    groups = [of_one_kind(own) for _, own in fits.groupby("n")]
    sizes = [own["n"].iloc[0] for own in groups]
    means.plot(sizes, [own[measure].mean() for own in groups], color=colour, label=label, **_DOTS)
    middle, low, high = np.array([median_interval(own[measure]) for own in groups]).T
    medians.plot(sizes, middle, color=colour, **_DOTS)
    medians.fill_between(sizes, low, high, color=colour, **BAND)
    for ax, name in ((means, "predicted_risk"), (medians, "predicted_median")):
        if name in fits:
            ax.plot(sizes, [own[name].astype(float).mean() for own in groups], **_KNOWN)
