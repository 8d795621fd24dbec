"""How far a run is from an independent implementation's values, in standard errors.

Both are random, so the standard error is that of a difference: sd·√(1/m + 1/n) for the means of m
and n draws, and √(π/2) times that for medians, as for normal draws. The sd is the reference's
alone, so that a run cannot earn a wider margin by being erratic.
"""

import math
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from spikecli.analysis.intervals import Interval, median_interval
from spikecli.core.result import Result
from spikecli.paper.readings import table
from spikecli.runs.files import read_table
from spikecli.study.comparisons import CELL

Statistic = Literal["mean", "median"]


class Risk(NamedTuple):
    mean: float
    median: float
    sd: float


# The excess risk in the setting of Figure I.4, by the method and the column of repeats.csv.
REPEATS_DRAWS = 200
REPEATS = {
    ("laplace", "excess_risk"): Risk(0.162, 0.145, 0.064),
    ("spiky_kernel", "excess_risk"): Risk(0.124, 0.114, 0.057),
    ("spiky_kernel", "signal_excess_risk"): Risk(0.121, 0.109, 0.058),
    ("relu", "excess_risk"): Risk(0.214, 0.176, 0.215),
    ("spiky_network", "excess_risk"): Risk(0.087, 0.073, 0.053),
    ("spiky_network", "signal_excess_risk"): Risk(0.079, 0.067, 0.053),
}
# The share of those spiky networks that end with a train RMSE above 0.01.
UNFITTED_SHARE = 0.12

# The median and sd of the excess risk in each cell of Figures I.15 and I.16.
HEATMAP_DRAWS = 16
HEATMAPS = Path(__file__).with_name("heatmaps.csv")


def standard_error(sd: float, draws: int, other_draws: int, statistic: Statistic) -> float:
    inefficiency = math.pi / 2 if statistic == "median" else 1
    return sd * math.sqrt(inefficiency * (1 / draws + 1 / other_draws))


def repeats_gap(result: Result, statistic: Statistic) -> float:
    """The largest gap over the four methods and the two signal parts."""
    gaps = []
    for (method, column), known in REPEATS.items():
        risks = table(result, "repeats", column, method=method)[column]
        error = standard_error(known.sd, len(risks), REPEATS_DRAWS, statistic)
        gaps.append(abs(risks.agg(statistic) - getattr(known, statistic)) / error)
    return float(max(gaps))


def unfitted_gap(result: Result) -> float:
    errors = table(result, "repeats", "train_mse", method="spiky_network")["train_mse"]
    sd = math.sqrt(UNFITTED_SHARE * (1 - UNFITTED_SHARE))
    share = float((errors > 0.01**2).mean())
    return abs(share - UNFITTED_SHARE) / standard_error(sd, len(errors), REPEATS_DRAWS, "mean")


def heatmap_gap(result: Result, target: str, method: str) -> float:
    """The largest gap over all the cells whose reference is below 1. A missing cell gives NaN."""
    cells = _cells(result, target).query("method == @method and median < 1")
    count = int(table(result, "grid", "repeats")["repeats"].min())
    errors = cells["sd"] * standard_error(1, count, HEATMAP_DRAWS, "median")
    return float(((cells["excess_risk_median"] - cells["median"]).abs() / errors).max(skipna=False))


def least_catastrophic(result: Result, target: str, from_gamma: float = 0) -> float:
    """The least risk among the cells whose reference is above 1, where draws differ too much."""
    return float(_catastrophic(result, target, from_gamma)["excess_risk_median"].min(skipna=False))


def catastrophic_interval(result: Result, target: str, from_gamma: float) -> Interval:
    """`least_catastrophic`, between the least ends of those cells' intervals.

    No interval mixes interpolants with their substitutes: it takes the kind that its cell has more
    of. At the widest spike float64 solves few draws, and the pseudo-inverse's risk must do.
    """
    intervals = []
    for values in _catastrophic(result, target, from_gamma)[CELL].itertuples(index=False):
        cell = dict(zip(CELL, values, strict=True))
        fits = table(result, "repeats", "excess_risk", "substitute", **cell)
        is_usual = fits["substitute"] == (fits["substitute"].mean() > 0.5)
        intervals.append(median_interval(fits.loc[is_usual, "excess_risk"]))
    _, low, high = np.min(intervals, axis=0).tolist()
    return Interval(least_catastrophic(result, target, from_gamma), low, high)


def _catastrophic(result: Result, target: str, from_gamma: float) -> pd.DataFrame:
    cells = _cells(result, target)
    return cells[(cells["median"] > 1) & (cells["gamma"] >= from_gamma)]


def _cells(result: Result, target: str) -> pd.DataFrame:
    known, found = read_table(HEATMAPS), table(result, "grid", *CELL, "excess_risk_median")
    return known[known["target"] == target].merge(found, "left", CELL)
