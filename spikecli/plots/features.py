"""Feature learning: the coordinate test, and the first layer's course during training."""

from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from spikecli.core.result import Result
from spikecli.data.tasks import measures_with
from spikecli.plots.style import BAND, COLOURS, REFERENCE, in_words, panels, plain

_MOST_PANELS = 4
_MANY_DECADES = 1000


def draw_coordinates(result: Result) -> dict[str, Figure]:
    """A panel for each hidden layer. Of a deep network, the first ones and the last."""
    table, slopes = result.tables["coordinates"], result.tables["slopes"]
    *earlier, last = sorted(set(table["layer"]))
    layers, methods = [*earlier[: _MOST_PANELS - 1], last], list(dict.fromkeys(table["method"]))
    figure, axes = panels(1, len(layers), height=2.3 + 0.13 * len(methods), sharey=True)
    for ax, layer in zip(axes, layers, strict=True):
        for method, colour in zip(methods, cycle(COLOURS)):
            rows = table[(table["method"] == method) & (table["layer"] == layer)]
            if rows.empty:
                continue
            slope = slopes[(slopes["method"] == method) & (slopes["layer"] == layer)].iloc[0]
            widths, changes = rows["width"], rows["change"]
            label = f"{plain(method)}: slope {slope['slope']:z.2f}"
            ax.plot(widths, changes, "o-", color=colour, markersize=2, label=label)
            low, high = (rows[f"change_{end}"].astype(float) for end in ("low", "high"))
            ax.fill_between(widths, low, high, color=colour, **BAND)
            if pd.notna(theory := slope["theoretical_slope"]):
                ax.plot(widths, changes.iloc[-1] * (widths / widths.max()) ** theory, **REFERENCE)
        ax.set(xscale="log", xlabel="width", title=f"hidden layer {layer}")
        measured = sorted(set(table["width"]))
        ax.set_xticks(measured, [f"{width:,}" for width in measured])
        ax.set_xticks([], minor=True)
        if table["change"].max() > 0:
            ax.set_yscale("log")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2))
    axes[0].set_ylabel("RMS of z − z₀")
    if slopes["theoretical_slope"].notna().any():
        figure.supxlabel("dashed: the theory's slope")
    return {"coordinates": figure}


def draw_features(result: Result) -> dict[str, Figure]:
    """The first layer and the test error by epoch, and the first layer at equal training errors."""
    history, measure = result.tables["history"], result.labels["measure"]
    train = measures_with(measure).train
    shown = "alignment" if "alignment" in history else "first_layer_movement"
    methods = history.groupby("method", sort=False)
    figure, (by_epoch, by_fit, risk) = panels(1, 3, height=2.2 + 0.13 * ((len(methods) + 2) // 3))
    for (method, rows), colour in zip(methods, cycle(COLOURS)):
        # A draw that has stopped keeps its last values, so that each median is of all the draws.
        own = {
            name: rows.pivot(index="epoch", columns="repeat", values=name).ffill().astype(float)
            for name in (shown, train, measure)
        }
        for ax, name in ((by_epoch, shown), (risk, measure)):
            low, median, high = own[name].quantile([0.25, 0.5, 0.75], axis=1).to_numpy()
            ax.plot(own[name].index, median, color=colour)
            ax.fill_between(own[name].index, low, high, color=colour, **BAND)
        medians = own[train].median(axis=1), own[shown].median(axis=1)
        by_fit.plot(
            *medians, "-o", color=colour, markevery=[-1], markersize=2.5, label=plain(method)
        )
    for ax, name in ((by_epoch, shown), (risk, measure)):
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set(xlabel="epoch", ylabel=in_words(name), xlim=(0, max(1, history["epoch"].max())))
        ax.set_ylim(bottom=0)
    if history[train].max() > _MANY_DECADES * history[train].min() > 0:
        by_fit.set_xscale("log")
        by_fit.xaxis.set_minor_formatter(NullFormatter())
    by_fit.invert_xaxis()
    by_fit.set(xlabel=in_words(train), ylabel=in_words(shown), ylim=by_epoch.get_ylim())
    title = "medians and quartiles of the draws" if history["repeat"].nunique() > 1 else None
    figure.legend(loc="outside lower center", ncols=3, title=title)
    return {"features": figure}
