"""Networks as they widen and train: their distance to the limit, and how their features move."""

import pandas as pd
from matplotlib.figure import Figure

from spikecli.analysis.verdicts import errors_in
from spikecli.core.result import Result
from spikecli.plots.curves import DOTTED, GUIDE, Curves, draw_measured, levels
from spikecli.plots.history import by_epoch
from spikecli.plots.marks import add_note
from spikecli.plots.style import plain

_MOST_LAYERS = 4
# The two limits are drawn apart once they differ by this share of the least distance.
_NOTABLE_GAP = 0.2


def draw_coordinates(result: Result) -> dict[str, Figure]:
    """A panel for each hidden layer. Of a deep network, the first ones and the last."""
    keys = ["method", "layer"]
    table = result.tables["coordinates"].merge(result.tables["slopes"], on=keys)
    widest = table.groupby(keys)[["width", "change"]].transform("last")
    powers = (table["width"] / widest["width"]) ** table["theoretical_slope"].astype(float)
    table["theory"] = (widest["change"] * powers).where(table["theoretical_slope"].notna())
    *earlier, last = levels(table, "layer")
    layers, names = [*earlier[: _MOST_LAYERS - 1], last], {}
    for method, rows in table[table["layer"].isin(layers)].groupby("method", sort=False):
        slopes = (f"{slope:z.2f}" for slope in rows.drop_duplicates("layer")["slope"])
        names[method] = f"{plain(method)}: slope {', '.join(slopes)}"
    plot = Curves(table, "width", names=names, shape=(1, len(layers)), log_x=True, sharey=True)
    for panel, layer in enumerate(layers):
        rows = table[table["layer"] == layer]
        plot.draw(panel, "change", rows, log=True)
        plot.draw(panel, "theory", rows, "the theory's slope", **GUIDE)
        plot.axes[panel].set(title=f"hidden layer {layer}", ylabel="RMS of z − z₀")
    return {"coordinates": plot.finish()}


def draw_features(result: Result) -> dict[str, Figure]:
    """The first layer and the test error by epoch, and the first layer at equal training errors."""
    history, measure = result.tables["history"], result.labels["measure"]
    train = errors_in(result.tables["repeats"]).train
    shown = "alignment" if "alignment" in history else "first_layer_movement"
    table = pd.concat(
        by_epoch(rows, [shown, train, measure], 0.5, "median").assign(method=method)
        for method, rows in history.groupby("method", sort=False)
    )
    plot = Curves(table, "epoch", shape=(1, 3), height=2.2)
    plot.draw(0, shown, log=False)
    plot.draw(1, shown, table[["method", train, shown]], log=False, x=train)
    plot.draw(2, measure, log=False)
    if history["repeat"].nunique() > 1:
        add_note(plot.figure, "medians and quartiles of the draws")
    figure = plot.finish()
    for ax in plot.axes:
        ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    plot.axes[1].set_ylim(plot.axes[0].get_ylim())
    plot.axes[1].invert_xaxis()
    return {"features": figure} | draw_measured(result, result.tables["compare"], "method", None)


def draw_width(result: Result) -> dict[str, Figure]:
    table, rates = result.tables["width"], result.tables["rates"].set_index("method")
    names = {
        method: _label(rate, plain(method) * (len(rates) > 1)) for method, rate in rates.iterrows()
    }
    slope, widest = float(result.metrics["theoretical_rate"] or 0), table["width"].max()
    least = table.loc[table["width"] == widest, "distance"].min()
    guide = table[table["width"] >= table["width"].median()]
    guide = guide.assign(guide=0.7 * least * (guide["width"] / widest) ** slope)
    gaps = table["method"].map(rates["limit_gap"]).astype(float)
    is_apart = gaps > _NOTABLE_GAP * table.groupby("method")["distance"].transform("min")
    plot = Curves(table, "width", names=names, shape=(1, 3), log_x=True)
    plot.draw(0, "distance", log=True)
    endless = "its distance to the limit after endless training"
    plot.draw(
        0,
        "converged_distance",
        table.loc[is_apart, ["method", "width", "converged_distance"]],
        endless,
        **DOTTED,
    )
    plot.draw(0, "guide", guide, f"the theory's rate, {slope:g}", **GUIDE)
    for panel, name in ((1, "train_share"), (2, "cost")):
        plot.draw(panel, name, log=False)
        plot.draw_level(panel, result.metrics["tolerance"], "benign below this line")
        _mark_limits(plot, panel, rates[f"limit_{name}"])
    titles = ("RMS distance to the limit", "train MSE / ridge's test MSE", "test MSE / ridge's − 1")
    for ax, title in zip(plot.axes, titles, strict=True):
        ax.set(title=title, ylabel="")
    if "limit_substitutes" in rates and rates["limit_substitutes"].any():
        add_note(
            plot.figure, "left out: the limit after endless training, where it is beyond float64"
        )
    figures = {"width": plot.finish()}
    if "limit_excess_risk" in table:
        plot = Curves(table, "width", log_x=True)
        plot.draw(0, "excess_risk", log=False)
        _mark_limits(plot, 0, table.groupby("method")["limit_excess_risk"].last())
        plot.axes[0].set_ylim(bottom=0)
        figures["risk"] = plot.finish()
    return figures


def _mark_limits(plot: Curves, panel: int, limits: pd.Series) -> None:
    """Each method's value at infinite width, on the panel's right edge."""
    ax = plot.axes[panel]
    look = {"transform": ax.get_yaxis_transform(), "markersize": 3, "clip_on": False}
    for method, limit in limits.items():
        ax.plot(1, limit, "<", color=plot.colours[method], label="infinite width", **look)


def _label(verdict: pd.Series, method: str) -> str:
    words = [f"n = {verdict['n']}"]
    if pd.notna(verdict["gamma"]):
        words.append(f"γ = {verdict['gamma']:g}")
    setting = f"{method} ({', '.join(words)})" if method else ", ".join(words)
    rate = f"rate {verdict['rate']:z.2f}"
    if pd.notna(verdict["rate_low"]):
        rate += f" [{verdict['rate_low']:z.2f}, {verdict['rate_high']:z.2f}]"
    if pd.isna(width := verdict["benign_width"]):
        return f"{setting}: {rate}, no benign width found"
    return f"{setting}: {rate}, benign from width {float(f'{width:.2g}'):,.0f}"
