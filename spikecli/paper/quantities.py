"""From the saved results of one run or two to the value that a claim is about."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from spikecli.analysis.intervals import Interval, median_interval
from spikecli.core.result import Result
from spikecli.paper.readings import NotMeasuredError, draws, metric, table
from spikecli.paper.uncertainty import paired_ratio, unpaired_ratio

Quantity = Callable[..., Any]


def of_metric(name: str) -> Quantity:
    return lambda run: metric(run, name)


def of_interval(name: str) -> Quantity:
    """A metric with the interval that is saved beside it."""
    return lambda run: Interval(*(metric(run, name + end) for end in ("", "_low", "_high")))


def of_ratio(numerator: str, denominator: str) -> Quantity:
    """One metric, with the interval that is saved beside it, over another that is exact."""

    def measure(run: Result) -> Interval:
        bottom = metric(run, denominator)
        ratio, *ends = (metric(run, numerator + end) / bottom for end in ("", "_low", "_high"))
        return Interval(ratio, *sorted(ends))

    return measure


# Comparisons of methods.


def rmse(run: Result, method: str, role: str) -> float:
    return math.sqrt(draws(run, "repeats", f"{role}_mse", method=method).mean())


def risk_ratio(
    run: Result,
    method: str,
    other: str,
    column: str = "excess_risk",
    name: str = "repeats",
    **where: object,
) -> Interval:
    """One method's mean over another's on the same draws, in the rows `where` of a table."""
    top, bottom = (draws(run, name, column, method=label, **where) for label in (method, other))
    return paired_ratio(top, bottom)


def last_risk_ratio(run: Result, method: str, other: str) -> Interval:
    """The `risk_ratio` of two learning curves, at the last size of the first one's verdict."""
    return risk_ratio(run, method, other, name="scaling", n=metric(run, f"{method}.fitted_to"))


def prediction_gap(run: Result, least: int = 0, **where: object) -> float:
    """The largest relative gap of the predicted risk to the measured one, from n = `least` on."""
    rows = table(run, "curves", "n", "risk", "predicted_risk", **where)
    rows = rows[rows["n"] >= least]
    return float((rows["predicted_risk"] / rows["risk"] - 1).abs().max())


def band_ratio(run: Result, method: str, other: str) -> float:
    def width(name: str) -> float:
        band = table(run, "curves", "prediction_low", "prediction_high", method=name)
        return float((band["prediction_high"] - band["prediction_low"]).mean())

    return width(method) / width(other)


# Activations.


def peak_distance(run: Result) -> float:
    series = table(run, "coefficients", "gamma", "index", "size")
    peaks = series.sort_values("size").groupby("gamma").tail(1)
    return (peaks["index"] - 2 / peaks["gamma"]).abs().max()


def norm_error(run: Result, exact: Callable[[float], float]) -> float:
    series = table(run, "coefficients", "gamma", "size")
    norms = series["size"].pow(2).groupby(series["gamma"]).sum()
    return (norms / norms.index.map(exact) - 1).abs().max()


def farthest_amplitude(run: Result) -> float:
    amplitudes = _amplitudes(run, "bialternating", 0, math.inf)
    return max(amplitudes, key=lambda amplitude: abs(amplitude - math.sqrt(2)))


def least_growth(run: Result) -> float:
    far, close = _amplitudes(run, "random", 3, math.inf), _amplitudes(run, "random", 0, 1)
    return (far / close).min(skipna=False)


def sine_errors(run: Result, limit: str) -> pd.Series:
    """The largest error at each γ, from the smallest γ up."""
    errors = table(run, "errors", "gamma", "sine_error", limit=limit)
    return errors.groupby("gamma")["sine_error"].max()


def worst_sine_step(run: Result) -> float:
    errors = sine_errors(run, "ntk")
    return (errors / errors.shift(-1)).iloc[:-1].max(skipna=False)


def _amplitudes(run: Result, signs: str, inner: float, outer: float) -> pd.Series:
    """The largest |φ(x)| with inner ≤ |x| ≤ outer, for each γ and draw."""
    rows = table(run, "activation", "gamma", "draw", "x", "value", signs=signs)
    rows = rows[rows["x"].abs().between(inner, outer)]
    return rows["value"].abs().groupby([rows["gamma"], rows["draw"]]).max()


# Heat maps.


def best_cell_ratio(run: Result, method: str, other: str) -> Interval:
    """The median, over the draws, of the risk in one panel's best cell over that in the other's."""

    def risks(name: str) -> pd.Series:
        cell = {key: metric(run, f"{name}.best_{key}") for key in ("gamma", "rho")}
        return draws(run, "repeats", "excess_risk", method=name, **cell)

    return median_interval(risks(method) / risks(other))


# Theorems.


def train_over_noise(run: Result) -> Interval:
    """The train MSE at the largest size that the verdict rests on, over σ²."""
    errors = draws(run, "scaling", "train_mse", n=metric(run, "fitted_to"))
    return paired_ratio(errors, pd.Series(metric(run, "noise_variance"), errors.index))


def path_norm_gap(path: Result, fits: Result) -> float:
    """How far the largest norm on any path is from that of a direct solve on the same draw."""
    largest = draws(path, "path", "rkhs_norm").groupby("repeat").max()
    return abs((largest / draws(fits, "repeats", "rkhs_norm")).max(skipna=False) - 1)


def overfitting_cost_growth(large: Result, small: Result) -> Interval:
    """The cost is the flow's least risk under condition (O), over its least risk at any time."""

    def costs(run: Result) -> pd.Series:
        flow = table(run, "path", "repeat", "excess_risk", "overfits", along="time")
        risks, repeats = flow["excess_risk"], flow["repeat"]
        overfitting = risks.where(flow["overfits"].astype(bool)).groupby(repeats).min()
        if overfitting.isna().any():
            raise NotMeasuredError("a path ends before condition (O) holds")
        return overfitting / risks.groupby(repeats).min()

    return unpaired_ratio(costs(large), costs(small))


def bound_over_risk(spectrum: Result, fits: Result) -> Interval:
    bounds, risks = draws(spectrum, "repeats", "bound"), draws(fits, "repeats", "excess_risk")
    return unpaired_ratio(bounds, risks)


def bound_exponent(large: Result, small: Result) -> Interval:
    """The c with which Proposition 5's bound changes like n^c from the small run to the large."""
    sizes = [table(run, "spectrum", "index")["index"].max() for run in (large, small)]
    ratio = unpaired_ratio(*(draws(run, "repeats", "bound") for run in (large, small)))
    return Interval(*(np.log(ratio) / math.log(sizes[0] / sizes[1])).tolist())
