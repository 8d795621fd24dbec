import math

import numpy as np
import pandas as pd
import pytest

from spikecli.analysis.intervals import median_interval
from spikecli.core.result import Result
from spikecli.paper import reference
from spikecli.paper.uncertainty import paired_ratio, unpaired_ratio


def heat_map(change):
    """A run whose medians are the reference's, but for `change` of the table."""
    cells = pd.read_csv(reference.HEATMAPS).query("target == 'smooth_mix'")
    grid = cells.assign(excess_risk_median=cells["median"], repeats=16).set_index(
        ["method", "gamma", "rho"]
    )
    grid = change(grid.sort_index()).reset_index().drop(columns=["target", "median", "sd"])
    return Result({}, {"grid": grid})


def with_cell(cell, value):
    def change(grid):
        grid.loc[cell, "excess_risk_median"] = value
        return grid

    return heat_map(change)


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_the_standard_error_is_that_of_a_simulated_difference(statistic):
    rng, summary = np.random.default_rng(0), getattr(np, statistic)
    first, second = (summary(rng.normal(0, 3, (4000, n)), axis=1) for n in (100, 200))
    expected = reference.standard_error(3, 100, 200, statistic)
    assert (first - second).std() == pytest.approx(expected, rel=0.04, abs=0)


def test_one_cell_that_is_off_or_missing_shows():
    cell, error = ("Laplace", 0.01, 1.0), 0.00325 * math.sqrt(math.pi / 16)
    off = with_cell(cell, 0.0309 + 4 * error)
    assert reference.heatmap_gap(off, "smooth_mix", "Laplace") == pytest.approx(4)
    assert reference.heatmap_gap(off, "smooth_mix", "Gaussian") == pytest.approx(0)
    missing = heat_map(lambda grid: grid.drop(cell))
    assert math.isnan(reference.heatmap_gap(missing, "smooth_mix", "Laplace"))


def test_a_catastrophic_cell_need_only_be_above_1():
    low = with_cell(("Gaussian", 0.05, 1.0), 0.9)
    assert reference.heatmap_gap(low, "smooth_mix", "Gaussian") == pytest.approx(0)
    assert reference.least_catastrophic(low, "smooth_mix") == 0.9


def test_one_method_that_is_off_shows_in_the_repeats():
    rows = {}
    for (method, column), known in reference.REPEATS.items():
        rows.setdefault(method, {"method": method})[column] = known.mean
    rows["spiky_network"]["signal_excess_risk"] += 0.053 * math.sqrt(3 / 200) * 5
    run = Result({}, {"repeats": pd.DataFrame([*rows.values()] * 100)})
    assert reference.repeats_gap(run, "mean") == pytest.approx(5)


@pytest.mark.parametrize(("count", "rank"), [(6, 1), (9, 2), (16, 4), (100, 40)])
def test_a_median_lies_between_the_order_statistics_of_the_sign_test(count, rank):
    """The largest rank r with P(Binomial(count, ½) < r) ≤ 2.5%."""
    tails = [sum(math.comb(count, k) for k in range(r)) / 2**count for r in (rank, rank + 1)]
    assert tails[0] <= 0.025 < tails[1]
    assert median_interval(np.arange(count, 0, -1)) == ((count + 1) / 2, rank, count + 1 - rank)


@pytest.mark.parametrize("count", [0, 5])
def test_a_median_of_few_draws_has_no_interval(count):
    assert np.isnan(median_interval(np.ones(count))[1:]).all()


@pytest.mark.parametrize(("ratio", "shared"), [(paired_ratio, 1), (unpaired_ratio, 0)])
def test_the_interval_of_a_ratio_covers_it_95_times_in_100(ratio, shared):
    rng, trials, covered = np.random.default_rng(0), 600, 0
    for _ in range(trials):
        common = rng.gamma(4, 1 / 4, 40) ** shared
        top, bottom = (pd.Series(size * common * rng.gamma(25, 1, 40)) for size in (1, 4))
        _, low, high = ratio(top, bottom)
        covered += low < 1 / 4 < high
    assert covered / trials == pytest.approx(0.95, abs=3 * math.sqrt(0.95 * 0.05 / trials))
