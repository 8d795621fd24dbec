import math

import numpy as np
import pandas as pd
import pytest

from spikecli.core.result import Result
from spikecli.paper import reference
from spikecli.paper.catalogue import entries
from spikecli.paper.claims import claims, judge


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


def test_claims_are_distinct_and_rest_on_runs_of_the_paper():
    assert len({claim.text for claim in claims()}) == len(claims()) >= 15
    used = {name for claim in claims() for name in claim.sources.split()}
    assert used <= {entry.name for entry in entries([])}


def test_without_its_run_no_claim_holds():
    table = judge({})
    assert list(table)[:4] == ["claim", "expected", "measured", "holds"]
    assert not table["holds"].any()
    assert set(table["measured"]) == {"not measured"}


@pytest.mark.parametrize(
    ("verdict", "risk", "holds"),
    [("tempered", 0.17, True), ("undecided", 0.18, False), ("benign", None, False)],
)
def test_a_claim_follows_the_run(verdict, risk, holds):
    run = Result({"verdict": verdict, "excess_risk": risk, "noise_variance": 0.25})
    table = judge({"laplace_circle": run}).query("source == 'laplace_circle'")
    assert list(table["holds"]) == [holds, holds]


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
