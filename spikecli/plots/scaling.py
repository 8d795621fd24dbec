"""Learning curves with their exponents, bias² and variance, and both against the dimension."""

import re
import textwrap
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from spikecli.analysis.laws import FORMULAS, Law
from spikecli.analysis.rates import LEVEL
from spikecli.analysis.substitutes import Share, shares
from spikecli.core.result import Result
from spikecli.plots.marks import mark_points
from spikecli.plots.style import (
    BAND,
    BLACK,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    in_words,
    panels,
    plain,
)

_LEFT_OUT = {
    Share.ALL: "pseudo-inverse, left out",
    Share.SOME: "mean of the true fits, left out",
}
_MARKS: dict[str, dict] = {
    "predicted from the spectrum": {"linestyle": "--", "linewidth": 0.8},
    "slope in theory": {"linestyle": ":", "linewidth": 0.9},
    "predicted limit": {"linestyle": "-.", "linewidth": 0.6},
    _LEFT_OUT[Share.ALL]: {"linestyle": "", "marker": "x", "markersize": 5},
    _LEFT_OUT[Share.SOME]: {"linestyle": "", "marker": "o", "markersize": 6.5, "fillstyle": "none"},
}
_LAW_COLOURS = {"level": GREEN, "power": ORANGE, "log": PURPLE}
_DOTS: dict = {"marker": "o", "markersize": 2.5, "linewidth": 1}
_HOLLOW = _DOTS | {"markerfacecolor": "white", "linestyle": "-.", "linewidth": 0.7}


def draw_scaling(result: Result) -> dict[str, Figure]:
    measure = result.labels["measure"]
    curves, rates = (_with_risk(result.tables[name], measure) for name in ("curves", "rates"))
    if rates["method"].duplicated().any():
        return {
            "scaling": _by_method(curves, rates, measure),
            "dimensions": _by_dimension(rates, measure),
        }
    has_parts = bool((curves["variance"].notna() & (shares(curves) == Share.NONE)).any())
    is_probed = "variance_se" in curves and bool(curves["variance_se"].notna().any())
    figure, axes = panels(1, 1 + has_parts, height=2.5 + 0.14 * len(rates), sharex=True)
    marks: set[str] = set()
    for (_, rate), colour in zip(rates.iterrows(), cycle(COLOURS)):
        curve = curves[curves["method"] == rate["method"]]
        own_rules = "" if _shared_rules(rates) else _shared_rules(rate.to_frame().T)
        name = f"{plain(rate['method'])}{own_rules}: " if len(rates) > 1 else ""
        marks |= _draw_curve(axes[0], curve, rate, colour, name + _verdict(rate))
        if has_parts:
            solved = curve[_is_solved(curve)]
            axes[1].plot(solved["n"], solved["variance"], color=colour, **_DOTS)
            if is_probed:
                bars = {"yerr": 2 * solved["variance_se"].astype(float), "linewidth": 0.7}
                axes[1].errorbar(
                    solved["n"], solved["variance"], fmt="none", color=colour, capsize=2, **bars
                )
            axes[1].plot(solved["n"], solved["bias_squared"], color=colour, **_HOLLOW)
    if len(rates) == 1:
        if rates["verdict"].iloc[0] != "catastrophic":
            _draw_laws(axes[0], result.tables.get("laws", pd.DataFrame()))
        figure.suptitle(textwrap.fill(plain(rates["evidence"].iloc[0]), 100), fontsize=7)
    _frame(axes[0], curves, rates, measure)
    if has_parts:
        label = "exact, given the training inputs"
        if is_probed:
            label = "given the training inputs\n(bars: ±2 SE of the probes)"
        axes[1].set(xlabel="n", ylabel=label)
        _log_where_positive(axes[1], curves[["variance", "bias_squared"]])
        keys = [Line2D([], [], color=BLACK, **style) for style in (_DOTS, _HOLLOW)]
        axes[1].legend(keys, ["variance", "bias²"])
    _legend(figure, axes[0], marks, columns=1 if len(rates) > 1 else 2)
    return {"scaling": figure}


def _with_risk(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A run that was stored without the column `risk` was judged by the sampled measure."""
    if "risk" in table:
        return table
    return table.assign(**{f"risk{end}": table[measure + end] for end in ("", "_low", "_high")})


def _by_method(curves: pd.DataFrame, rates: pd.DataFrame, measure: str) -> Figure:
    """A panel for each method, with a curve for each dimension."""
    methods = rates.groupby("method", sort=False)
    figure, axes = panels(1, len(methods), height=2.9)
    marks: set[str] = set()
    for ax, (method, own) in zip(axes, methods, strict=True):
        shades = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(own)))
        for (_, rate), shade in zip(
            own.assign(theory_exponent=None).iterrows(), shades, strict=True
        ):
            curve = curves[(curves["method"] == method) & (curves["d"] == rate["d"])]
            marks |= _draw_curve(ax, curve, rate, tuple(shade), f"d = {rate['d']}")
        _frame(ax, curves, own, measure)
        ax.set_title(plain(method) if len(methods) > 1 else "")
    _legend(figure, axes[0], marks, columns=4)
    return figure


def _by_dimension(rates: pd.DataFrame, measure: str) -> Figure:
    figure, (risk, slope) = panels(1, 2, height=2.5, sharex=True)
    slope.axhspan(-LEVEL, LEVEL, color=GREY, **BAND)
    marks = set()
    for (method, own), colour in zip(rates.groupby("method", sort=False), cycle(COLOURS)):
        for ax, name, other, mark in (
            (risk, "risk", "predicted_risk", "predicted from the spectrum"),
            (slope, "exponent", "theory_exponent", "slope in theory"),
        ):
            _draw_band(ax, own["d"], own, name, colour, plain(method))
            if own[other].notna().any():
                ax.plot(own["d"], own[other].astype(float), color=_darker(colour), **_MARKS[mark])
                marks.add(mark)
        if "predicted_limit" in own and own["predicted_limit"].notna().any():
            marks.add(mark := "predicted limit")
            risk.plot(own["d"], own["predicted_limit"].astype(float), color=colour, **_MARKS[mark])
    risk.set(xscale="log", xlabel="d", ylabel=f"{in_words(measure)} at the largest n")
    _log_where_positive(risk, rates[["risk"]])
    _tick_at(risk, rates["d"])
    slope.set(xlabel="d", ylabel="exponent (grey: level)")
    _legend(figure, risk, marks, columns=4)
    return figure


def _draw_curve(
    ax: Axes, curve: pd.DataFrame, rate: pd.Series, colour: object, label: str
) -> set[str]:
    """Draw one curve, and return the names of the `_MARKS` that it needed."""
    solved = curve[_is_solved(curve)]
    _draw_band(ax, solved["n"], solved, "risk", colour, label)
    lines = {"predicted from the spectrum": (curve["n"], curve["predicted_risk"])}
    if pd.notna(rate["theory_exponent"]) and pd.notna(rate["exponent"]):
        used = solved[solved["n"] >= rate["fitted_from"]]
        powers = (used["n"] / rate["fitted_from"]) ** rate["theory_exponent"]
        lines["slope in theory"] = (used["n"], used["risk"].iloc[0] * powers)
    drawn = {name for name, (_, y) in lines.items() if y.notna().any()}
    for name in sorted(drawn):
        ax.plot(*lines[name], color=_darker(colour), **_MARKS[name])
    mark_points(ax, curve["n"], curve["risk"], shares(curve), colour)
    return drawn | {name for share, name in _LEFT_OUT.items() if share in set(shares(curve))}


def _darker(colour: Any) -> tuple[float, ...]:
    """For a prediction, which must stay visible where it lies on the measured curve."""
    return tuple(part / 2 for part in to_rgb(colour))


def _draw_laws(ax: Axes, laws: pd.DataFrame) -> None:
    """The laws that fit, carried on to four times the largest size to show where they part."""
    for row in laws.to_dict("records"):
        if row["fits"]:
            law = Law(*(row[name] for name in Law._fields))
            sizes = np.geomspace(row["from_n"], 4 * row["to_n"])
            label = FORMULAS[law.law].replace("^(−c)", "$^{-c}$")
            ax.plot(sizes, law(sizes), color=_LAW_COLOURS[law.law], linewidth=0.6, label=label)


def _is_solved(curve: pd.DataFrame) -> pd.Series:
    return shares(curve).cumsum() == 0


def _draw_band(
    ax: Axes, x: pd.Series, table: pd.DataFrame, name: str, colour: object, label: str
) -> None:
    mean, low, high = (table[name + end].astype(float) for end in ("", "_low", "_high"))
    style: dict = {"color": colour}
    ax.plot(x, mean, label=label, **style, **_DOTS)
    ax.fill_between(x, low, high, **style, **BAND)


def _frame(ax: Axes, curves: pd.DataFrame, rates: pd.DataFrame, measure: str) -> None:
    xlabel = f"n{_shared_rules(rates)}"
    ax.set(xscale="log", xlabel=xlabel, ylabel=f"{in_words(measure)}, with its 95% band")
    _tick_at(ax, curves["n"])
    noises = rates["noise_variance"].dropna().unique()
    if len(noises) == 1 and noises[0] > 0:
        ax.axhline(noises[0], color=GREY, linewidth=0.7)
        place: dict = {"xycoords": ("axes fraction", "data"), "va": "center", "color": GREY}
        ax.annotate(" σ²", (1, noises[0]), **place)
    _log_where_positive(ax, curves[["risk"]])


def _shared_rules(rates: pd.DataFrame) -> str:
    """The keys that follow n, in brackets, if they do so alike on all these curves."""
    rules = rates["follows"].fillna("").unique() if "follows" in rates else []
    if len(rules) != 1 or not rules[0]:
        return ""
    return " (" + re.sub(r"\^([^,]+)", r"$^{\1}$", plain(rules[0])) + ")"


def _log_where_positive(ax: Axes, values: pd.DataFrame) -> None:
    if (values.astype(float) > 0).any(axis=None):
        ax.set_yscale("log", nonpositive="mask")
        low, high = ax.get_ylim()
        # On less than a decade, the noise in a level curve would look like a trend.
        margin = max(1, 12 * low / high) ** 0.5
        ax.set_ylim(low / margin, high * margin)
        if high < 300 * low:
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(NullFormatter())


def _tick_at(ax: Axes, values: pd.Series) -> None:
    ticks = sorted(values.unique())
    room, spread = (ticks[-1] / ticks[0]) ** (1 / 7), ticks[:1]
    for tick in ticks[:: 1 + len(ticks) // 8][1:]:  # Sizes may crowd around a peak.
        spread += [tick] * bool(tick >= room * spread[-1])
    ax.set_xticks(spread, [f"{tick:,.0f}" for tick in spread])
    ax.set_xticks([], minor=True)


def _legend(figure: Figure, ax: Axes, marks: set[str], columns: int) -> None:
    handles = ax.get_legend_handles_labels()[0]
    handles += [Line2D([], [], color=BLACK, label=name, **_MARKS[name]) for name in sorted(marks)]
    figure.legend(handles=handles, loc="outside lower center", ncols=columns)


def _verdict(rate: pd.Series) -> str:
    words = str(rate["verdict"])
    if pd.notna(rate.get("overfits")) and not rate["overfits"]:
        words = "does not overfit"
    if pd.notna(rate["exponent"]):
        words += f", slope {rate['exponent']:z.2f}"
    if pd.notna(rate["exponent_low"]):
        words += f" [{rate['exponent_low']:z.2f}, {rate['exponent_high']:z.2f}]"
    if pd.notna(rate["theory_exponent"]):
        words += f", theory {rate['theory_exponent']:z.2f}"
    if pd.notna(rate.get("limit")):
        high = f"{rate['limit_high']:.2g}]" if pd.notna(rate["limit_high"]) else "∞)"
        words += f", limit in [{rate['limit_low']:.2g}, {high}"
    return words.replace("-", "−")
