"""Learning curves, measured or predicted, with their exponents, bias² and variance."""

import re

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikecli.analysis.intervals import median_interval
from spikecli.analysis.laws import FORMULAS, Law
from spikecli.analysis.rates import LEVEL
from spikecli.core.result import Result
from spikecli.plots.curves import DASHED, DOTTED, GUIDE, Curves, draw_measured, is_share, levels
from spikecli.plots.marks import add_note
from spikecli.plots.style import BAND, BLACK, GREEN, GREY, ORANGE, PURPLE, in_words, plain
from spikecli.study.summary import Share, shares, summarise

_LAW_COLOURS = {"level": GREEN, "power": ORANGE, "log": PURPLE}
_HOLLOW: dict = {"markerfacecolor": "white", "linestyle": "-.", "linewidth": 0.7}
_PREDICTED, _IN_THEORY = "predicted from the spectrum", "slope in theory"
_DECADE = 12


def draw_scaling(result: Result) -> dict[str, Figure]:
    measure, rates = result.labels["measure"], result.tables["rates"]
    has_dimensions = bool(rates["method"].duplicated().any())
    curves, fits = (
        _with_curve(result.tables[name], has_dimensions) for name in ("curves", "scaling")
    )
    if has_dimensions:
        figures = {
            "scaling": _by_method(curves, rates, measure),
            "dimensions": _by_dimension(rates, measure),
        }
    else:
        figures = {"scaling": _with_verdicts(curves, rates, result.tables.get("laws"), measure)}
    if "rank" in fits and (fits["rank"].isna().groupby(fits["curve"]).nunique() > 1).any():
        figures["peak"] = _across_peak(fits, measure)
    return figures | draw_measured(result, curves, "n", "curve")


def draw_forecast(result: Result) -> dict[str, Figure]:
    table = result.tables["forecast"]
    table = _with_curve(table, bool(table.duplicated(["method", "n"]).any()))
    plot = Curves(table, "n", "curve", shape=(1, 2), log_x=True)
    plot.draw(0, "predicted_risk", log=True)
    plot.draw(0, "predicted_median", key="median", **DOTTED)
    plot.axes[0].set_ylabel("predicted excess risk")
    _draw_parts(plot, table, "bias² and variance")
    return {"forecast": plot.finish(_DECADE)}


def _with_curve(table: pd.DataFrame, has_dimensions: bool) -> pd.DataFrame:
    """With a column that names each row's curve. A dimension that follows n makes none."""
    method = table["method"] + ", " if table["method"].nunique() > 1 else ""
    return table.assign(
        curve=method + "d = " + table["d"].astype(str) if has_dimensions else table["method"]
    )


def _with_verdicts(
    curves: pd.DataFrame, rates: pd.DataFrame, laws: pd.DataFrame | None, measure: str
) -> Figure:
    names, theory = {}, pd.Series(np.nan, curves.index)
    for place, rate in rates.iterrows():
        rules = "" if _shared_rules(rates) else _shared_rules(rates.loc[[place]])
        names[rate["method"]] = f"{plain(rate['method'])}{rules}: " * (len(rates) > 1) + _verdict(
            rate
        )
        if is_share(measure):  # It has no verdict, and its slope says little.
            names[rate["method"]] = plain(rate["method"]) + rules
        if pd.notna(rate["theory_exponent"]) and pd.notna(rate["exponent"]):
            is_used = curves["n"].between(rate["fitted_from"], rate["fitted_to"])
            used = curves[is_used & (curves["method"] == rate["method"])]
            powers = (used["n"] / rate["fitted_from"]) ** rate["theory_exponent"]
            theory[used.index] = used["risk"].iloc[0] * powers
    solved = curves[shares(curves) == Share.NONE]
    has_parts = bool(solved["variance"].notna().any())
    plot = Curves(
        curves.assign(theory=theory),
        "n",
        names=names,
        shape=(1, 1 + has_parts),
        log_x=True,
        sharex=True,
    )
    _draw_risk(plot, 0, plot.table, rates, measure)
    plot.draw(0, "theory", key=_IN_THEORY, color=BLACK, **DOTTED)
    if has_parts:
        margin = 2 * solved.get("variance_se", pd.Series(np.nan, solved.index)).astype(float)
        ends = {
            "variance_low": solved["variance"] - margin,
            "variance_high": solved["variance"] + margin,
        }
        label = "bias² and variance" + "\n(band: ±2 SE of the probes)" * bool(margin.notna().any())
        _draw_parts(plot, solved.assign(**ends), label)
    if len(rates) == 1:
        if laws is not None and rates["verdict"].iloc[0] != "catastrophic":
            _draw_laws(plot.axes[0], laws[laws["fits"]])
        add_note(plot.figure, plain(rates["evidence"].iloc[0]))
    return plot.finish(_DECADE)


def _by_method(curves: pd.DataFrame, rates: pd.DataFrame, measure: str) -> Figure:
    """A panel for each method, with a curve for each dimension."""
    methods, names = levels(curves, "method"), {d: f"d = {d}" for d in levels(curves, "d")}
    plot = Curves(curves, "n", "d", names, (1, len(methods)), log_x=True)
    for panel, method in enumerate(methods):
        _draw_risk(plot, panel, curves[curves["method"] == method], rates, measure)
        plot.axes[panel].set_title(plain(method) * (len(methods) > 1))
    return plot.finish(_DECADE)


def _by_dimension(rates: pd.DataFrame, measure: str) -> Figure:
    plot = Curves(rates, "d", shape=(1, 2), log_x=True)
    plot.draw(0, "risk", log=True)
    plot.draw(0, "predicted_risk", key=_PREDICTED, **DASHED)
    plot.draw(0, "predicted_limit", key="predicted limit", linestyle="-.", marker="")
    plot.draw(1, "exponent", log=False)
    plot.draw(1, "theory_exponent", key=_IN_THEORY, **DOTTED)
    plot.axes[0].set_ylabel(f"{in_words(measure)} at the largest n")
    plot.axes[1].set_ylabel("exponent (grey: level)")
    plot.axes[1].axhspan(-LEVEL, LEVEL, color=GREY, **BAND)
    return plot.finish(_DECADE)


def _across_peak(fits: pd.DataFrame, measure: str) -> Figure:
    """The mean and the median, since at a kernel's rank the mean risk is infinite."""
    known = fits.filter(["predicted_risk", "predicted_median"]).columns.tolist()
    table = summarise(
        fits.assign(median=fits[measure]),
        ["curve", "n"],
        {"median": median_interval},
        means=[measure, *known],
    )
    plot = Curves(table, "n", "curve", shape=(1, 2), log_x=True)
    # A rank that follows n has no one place.
    ranks = fits.groupby("curve")["rank"].agg(["min", "max"]).query("min == max")["max"].unique()
    has_band = bool(table["median_low"].notna().any())
    titles = {
        "mean": (measure, "predicted_risk"),
        "median" + ", with its 95% band" * has_band: ("median", "predicted_median"),
    }
    for panel, (title, (name, predicted)) in enumerate(titles.items()):
        plot.draw(panel, name, log=True)
        plot.draw(panel, predicted, key="closed form", **GUIDE)
        plot.axes[panel].set(title=title, ylabel=in_words(measure))
        for rank in ranks:
            plot.axes[panel].axvline(rank, color=GREY, label="n = the kernel's rank", **DOTTED)
    return plot.finish()


def _draw_risk(
    plot: Curves, panel: int, rows: pd.DataFrame, rates: pd.DataFrame, measure: str
) -> None:
    ax, noises = plot.axes[panel], rates["noise_variance"].dropna().unique()
    plot.draw(panel, "risk", rows, log=not is_share(measure))
    plot.ceilings[ax] = 1 if is_share(measure) else np.inf
    band = ", with its 95% band" * bool(rows["risk_low"].notna().any())
    ax.set(xlabel=f"n{_shared_rules(rates)}", ylabel=in_words(measure) + band)
    if measure.endswith("excess_risk"):
        plot.draw(panel, "predicted_risk", rows, _PREDICTED, **GUIDE)
        if len(noises) == 1 and noises[0] > 0:
            plot.draw_level(panel, noises[0], "σ²")


def _draw_parts(plot: Curves, rows: pd.DataFrame, label: str) -> None:
    plot.draw(1, "variance", rows, "variance", log=True)
    # A bias far below all variances would flatten them, so its curve ends there.
    is_tiny = rows["bias_squared"] < 1e-4 * rows["variance"].where(rows["variance"] > 0).min()
    plot.draw(1, "bias_squared", rows[~is_tiny], "bias²", **_HOLLOW)
    plot.axes[1].set_ylabel(label)


def _draw_laws(ax: Axes, laws: pd.DataFrame) -> None:
    """Carried on to four times the largest size, to show where they part."""
    for row in laws.to_dict("records"):
        law, sizes = (
            Law(*(row[name] for name in Law._fields)),
            np.geomspace(row["from_n"], 4 * row["to_n"]),
        )
        label = FORMULAS[law.law].replace("^(−c)", "$^{-c}$")
        ax.plot(sizes, law(sizes), color=_LAW_COLOURS[law.law], linewidth=0.6, label=label)


def _shared_rules(rates: pd.DataFrame) -> str:
    """The keys that follow n, in brackets, if they do so alike on all these curves."""
    rules = rates["follows"].fillna("").unique() if "follows" in rates else []
    if len(rules) != 1 or not rules[0]:
        return ""
    return " (" + re.sub(r"\^([^,]+)", r"$^{\1}$", plain(rules[0])) + ")"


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
