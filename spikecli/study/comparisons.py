"""The columns and metrics that the one summary gives a comparison of methods, and a grid."""

from collections.abc import Sequence

import pandas as pd

from spikecli.analysis.intervals import mean_interval
from spikecli.core.result import Result
from spikecli.data.tasks import PROBABILITY_ERRORS, Measures
from spikecli.study.summary import IntervalRule, by_method, differences, shares, summarise

#: The columns that name a cell of a grid.
CELL = ["method", "gamma", "rho"]


def comparison(
    fits: pd.DataFrame, errors: Measures, measured: Sequence[str] = (), measure: str | None = None
) -> Result:
    """The table `compare`, with the mean, 95% interval and median of each error and measure.

    `difference` is the `measure` less the first method's, on the draws that both their means take.
    By default that is the excess error, or for a file the test error.
    """
    headline = errors.headline(bool(fits[errors.excess].notna().all()))
    measure = measure or headline
    # Beside the errors come those of the signal part, and of each target.
    endings = (*errors, *PROBABILITY_ERRORS)
    names = [name for name in fits.columns if name.endswith(endings) and fits[name].notna().all()]
    intervals: dict[str, IntervalRule] = dict.fromkeys([*names, *measured, measure], mean_interval)
    intervals["difference"] = lambda values: mean_interval(values.dropna())
    fits = fits.assign(difference=differences(fits, measure))
    table = summarise(fits, ["method"], intervals, medians=list(intervals))
    metrics = by_method(table, [errors.train, headline, measure, *measured, "substitutes"])
    metrics["substitute"] = bool(table["substitutes"].any())
    return Result(
        metrics, {"compare": table}, {"measure": measure, "measured": "\n".join(measured)}
    )


def best_cells(grid: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Each method's cell of the least median: a wide spike's risk has a very heavy tail.

    A cell with substitutes is the best only where all have some.
    """
    ranked = grid.assign(share=shares(grid)).sort_values(["share", f"{measure}_median"])
    return ranked.drop_duplicates("method").sort_index()


def grid_summary(fits: pd.DataFrame, errors: Measures) -> Result:
    """The table `grid`, from a row for each cell and repeat."""
    measure = errors.headline(bool(fits[errors.excess].notna().all()))
    # With several targets, each has errors of its own.
    means = [name for name in fits.columns if name.endswith((errors.train, errors.test))]
    spread = {f"{measure}_sd": lambda cell: cell[measure].std()}
    grid = summarise(fits, CELL, [measure], [measure], means, **spread)
    grid["pseudo_inverse"] = grid["substitutes"]
    best = best_cells(grid, measure)
    names = {name: f"best_{name}" for name in ("rho", "gamma", f"{measure}_median")}
    metrics = by_method(best.rename(columns=names), [*names.values(), "substitutes"], alone=False)
    metrics["substitute"] = bool(grid["substitutes"].any())
    return Result(metrics, {"grid": grid}, {"measure": measure})
