"""A network's distance to its limit, and what its overfitting costs, against its width."""

from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.marks import SUBSTITUTE, add_note
from spikecli.plots.style import BAND, COLOURS, GREY, REFERENCE, panels, plain

# The two limits are drawn apart once they differ by this share of the least distance.
_NOTABLE_GAP = 0.2


def draw_width(result: Result) -> dict[str, Figure]:
    table, rates = result.tables["width"], result.tables["rates"]
    figure, (distance, train, cost) = panels(1, 3, height=2.5 + 0.13 * len(rates), sharex=True)
    for (_, verdict), colour in zip(rates.iterrows(), cycle(COLOURS)):
        rows = table[table["method"] == verdict["method"]]
        _curve(distance, rows, "distance", colour, _label(verdict, named=len(rates) > 1))
        if pd.notna(gap := verdict["limit_gap"]) and gap > _NOTABLE_GAP * rows["distance"].min():
            label = "its distance to the limit after endless training"
            distance.plot(rows["width"], rows["converged_distance"], ":", color=colour, label=label)
        for ax, name in ((train, "train_share"), (cost, "cost")):
            _curve(ax, rows, name, colour)
            ax.plot(1, verdict[f"limit_{name}"], "<", color=colour, **_at_right_edge(ax))
    widest = table[table["width"] == table["width"].max()]
    ends = pd.Series([table["width"].median(), table["width"].max()])
    slope = float(result.metrics["theoretical_rate"] or 0)
    guide = 0.7 * widest["distance"].min() * (ends / ends.max()) ** slope
    distance.plot(ends, guide, **REFERENCE, label=f"the theory's rate, {slope:g}")
    distance.set(xscale="log", title="RMS distance to the limit")
    if table["distance"].min() > 0:
        distance.set(yscale="log", ylim=(guide.min() / 1.5, None))
    train.set_title("train MSE / ridge's test MSE")
    cost.set_title("test MSE / ridge's − 1")
    for ax in (train, cost):
        line = ax.axhline(result.metrics["tolerance"], color=GREY, linewidth=0.7)
    line.set_label("benign below this line; ◀ marks infinite width")
    for ax in (distance, train, cost):
        ax.set_xlabel("width")
    figure.legend(loc="outside lower center")
    if "limit_substitutes" in rates and rates["limit_substitutes"].any():
        add_note(figure, "left out: the limit after endless training, where it is beyond float64")
    if result.metrics.get("substitute"):
        add_note(figure, f"the limit after endless training is, on some draws, {SUBSTITUTE}")
    if "limit_excess_risk" not in table:
        return {"width": figure}
    return {"width": figure, "risk": _draw_risk(table)}


def _draw_risk(table: pd.DataFrame) -> Figure:
    """The excess risk at each width and, one step beyond the last, at infinite width."""
    figure, (ax,) = panels()
    widths, methods = sorted(table["width"].unique()), table.groupby("method", sort=False)
    step = (widths[-1] / widths[0]) ** 0.25
    for index, ((method, rows), colour) in enumerate(zip(methods, cycle(COLOURS))):
        # The methods stand a little apart, so that each one's 95% intervals can be seen.
        shift = step ** (0.4 * ((index + 0.5) / len(methods) - 0.5))
        x = [shift * width for width in (*rows["width"], widths[-1] * step)]
        means, low, high = (
            [*rows[f"excess_risk{end}"], rows[f"limit_excess_risk{end}"].iloc[-1]]
            for end in ("", "_low", "_high")
        )
        ax.plot(x[:-1], means[:-1], "o-", color=colour, markersize=2, label=plain(method))
        ax.plot(x[-2:], means[-2:], "o:", color=colour, markersize=2)
        ax.vlines(x, low, high, color=colour, linewidth=0.5)
    ax.set(xscale="log", xlabel="width", ylabel="excess risk", ylim=(0, None))
    ax.set_xticks([*widths, widths[-1] * step], [*(f"{width:,}" for width in widths), "∞"])
    ax.tick_params(which="minor", bottom=False, labelbottom=False)
    if len(methods) > 1:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _curve(ax: Axes, rows: pd.DataFrame, name: str, colour: str, label: str = "") -> None:
    ax.plot(rows["width"], rows[name], "o-", color=colour, markersize=2, label=label)
    low, high = (rows[f"{name}_{end}"].astype(float) for end in ("low", "high"))
    ax.fill_between(rows["width"], low, high, color=colour, **BAND)


def _at_right_edge(ax: Axes) -> dict:
    return {"transform": ax.get_yaxis_transform(), "markersize": 3, "clip_on": False}


def _label(verdict: pd.Series, named: bool) -> str:
    words = [f"n = {verdict['n']}"]
    if pd.notna(verdict["gamma"]):
        words.append(f"γ = {verdict['gamma']:g}")
    setting = f"{plain(verdict['method'])} ({', '.join(words)})" if named else ", ".join(words)
    rate = f"rate {verdict['rate']:z.2f}"
    if pd.notna(verdict["rate_low"]):
        rate += f" [{verdict['rate_low']:z.2f}, {verdict['rate_high']:z.2f}]"
    if pd.isna(width := verdict["benign_width"]):
        return f"{setting}: {rate}, no benign width found"
    return f"{setting}: {rate}, benign from width {float(f'{width:.2g}'):,.0f}"
