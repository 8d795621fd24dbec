"""A fit that is not the estimator asked for is marked everywhere, and no mean mixes the two."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import spikecli
from spikecli.config.settings import Settings
from spikecli.data import Regression
from spikecli.experiments.base import experiment_of
from spikecli.plots.sweep import draw_sweep
from spikecli.study.comparisons import comparison, grid_summary

pytestmark = pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")

# Stored by the release, which had no metric `substitute`. In each, one of four repeats is one.
UNMARKED = Path(__file__).parents[1] / "fixtures/format1_unmarked"
# Float64 solves some of these draws, and not others.
MIXED = ("n=18", "n_test=40", "repeats=6")


def drawn(*overrides):
    result = spikecli.run(*overrides)
    return result, experiment_of(Settings.compose(*overrides)).draw(result)


def solved(fits):
    own = fits[fits["solver"] != "pseudo_inverse"]
    assert 0 < len(own) < len(fits)
    return own


def student(values, least=0):
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return [np.mean(values), max(low, least), high]


def interval(row, name="excess_risk"):
    return [row[name], row[f"{name}_low"], row[f"{name}_high"]]


def marked(ax, marker):
    lines = [line for line in ax.lines if line.get_marker() == marker]
    return [
        tuple(xy) for line in lines if line.get_fillstyle() == "none" for xy in line.get_xydata()
    ]


def test_a_fit_averages_the_estimators_own_repeats():
    result = spikecli.run("kernel=gaussian", *MIXED)
    own, metrics = solved(result.tables["repeats"]), result.metrics
    assert (metrics["substitute"], metrics["substitutes"]) == (True, 6 - len(own))
    assert metrics["excess_risk"] == pytest.approx(own["excess_risk"].mean())
    assert metrics["excess_risk_median"] == own["excess_risk"].median()
    assert metrics["interpolates"] is False


def test_a_substitute_is_named_by_its_fit_its_report_and_its_predictions(cli):
    fit = cli("kernel=gaussian n=60 n_test=20")
    assert "A substitute is the pseudo-inverse" in fit.out
    figures = experiment_of(Settings.compose()).draw(spikecli.load(fit.path))
    assert "not the estimator asked for" in figures["fit"].get_suptitle()
    fit.table("predictions")[["x1", "x2"]].to_csv("new.csv", index=False)
    words = ("experiment=predict", f"source={fit.path}", "dataset.path=new.csv")
    run = cli(" ".join(words))
    assert run.metrics["substitute"] is True
    assert "is the pseudo-inverse" in run.err
    assert "pseudo-inverse" in drawn(*words)[1]["predictions"].get_suptitle()


def test_a_model_is_judged_by_the_first_repeat_alone(cli):
    Path("new.csv").write_text("x1,x2,x3,x4\n1,0,0,0\n")
    run = cli(f"experiment=predict source={UNMARKED / 'fit'} dataset.path=new.csv")
    assert (run.metrics["substitute"], run.err) == (False, "")


def test_a_comparison_pairs_only_the_draws_that_both_means_take():
    result, figures = drawn("experiment=compare", "kernel=spiky_gaussian", *MIXED)
    fits = result.tables["repeats"].set_index("repeat")
    rows = result.tables["compare"].set_index("method")
    own = solved(fits[fits["method"] == "plain"])["excess_risk"]
    assert list(rows["substitutes"]) == [0, 0, 6 - len(own)]
    assert interval(rows.loc["plain"]) == pytest.approx(student(own))
    gaps = own - fits.loc[fits["method"] == "ridge", "excess_risk"][own.index]
    assert interval(rows.loc["plain"], "difference") == pytest.approx(student(gaps, -np.inf))
    (ax,) = figures["compare"].axes
    assert len(marked(ax, "x")) == 6 - len(own)
    assert marked(ax, "o") == [pytest.approx((own.mean(), 2))]


def fits_of(risks, substitute, **keys):
    errors = dict.fromkeys(Regression.measures, risks)
    solver = np.where(substitute, "pseudo_inverse", "cholesky")
    flags = {"interpolates": False, "substitute": substitute, "solver": solver}
    return pd.DataFrame({**keys, "repeat": range(len(risks)), **errors, **flags})


def test_a_method_of_substitutes_alone_keeps_its_numbers():
    fits = pd.concat(
        [fits_of([1, 3], [True, True], method="a"), fits_of([9, 5], [1, 0], method="b")]
    )
    table = comparison(fits, Regression.measures).tables["compare"]
    assert table[["substitutes", "excess_risk", "difference"]].to_numpy().tolist() == [
        [2, 2, 0],
        [1, 5, 2],
    ]


def test_a_cell_with_substitutes_is_not_the_best():
    cells = [([1, 1], [True, True]), ([2, 8], [False, True]), ([5, 5], [False, False])]
    fits = pd.concat(fits_of(*cell, method="a", gamma=1, rho=rho) for rho, cell in enumerate(cells))
    result = grid_summary(fits.reset_index(drop=True), Regression.measures)
    assert list(result.tables["grid"]["excess_risk_median"]) == [1, 2, 5]
    assert (result.metrics["best_rho"], result.metrics["substitutes"]) == (2, 0)
    figure = experiment_of(Settings.compose("experiment=grid")).draw(result)["grid"]
    assert [text.get_text() for text in figure.axes[0].texts] == ["1*", "2†", "5"]
    assert figure.axes[0].images[0].norm.vmin == 2


@pytest.mark.slow
def test_a_noise_profile_marks_its_substitutes():
    wide = ("kernel=spiky_gaussian", "kernel.bandwidth=1", "task=classify", "n=60", "n_test=30")
    few = ("repeats=2", "rho=1", "experiment.rates=[0,0.3]")
    result, figures = drawn("experiment=noise_profile", *wide, *few)
    counts = result.tables["noise_profile"].groupby("method")["substitutes"].sum()
    assert counts.to_dict() == {"spiky": 0, "ridge": 0, "plain": 4, "nearest": 0}
    assert result.metrics["plain.substitutes"] == 2
    assert len(marked(figures["noise_profile"].axes[0], "x")) == 2


@pytest.mark.slow
def test_robustness_leaves_substitutes_out():
    few = ("experiment.points=2", "experiment.radii=[0.1]")
    result, figures = drawn("experiment=robustness", "kernel=gaussian", *MIXED, *few)
    own = solved(spikecli.run("kernel=gaussian", *MIXED).tables["repeats"])["repeat"]
    fits = result.tables["repeats"].query("origin == 'test' and radius == 0")
    expected = fits.loc[fits["repeat"].isin(own), "worst"].mean()
    assert result.metrics["fit.at_test"] == pytest.approx(expected)
    assert "no fair sample" in figures["robustness"].get_suptitle()


@pytest.mark.slow
def test_a_spectrum_and_a_path_mix_in_no_draw_beyond_float64():
    result, figures = drawn("experiment=spectrum", "kernel=gaussian", *MIXED)
    own = result.tables["repeats"].query("dropped_eigenvalues == 0")
    assert 0 < result.metrics["substitutes"] == 6 - len(own)
    assert result.metrics["variance"] == pytest.approx(own["variance"].mean())
    assert "pseudo-inverse" in figures["spectrum"].get_suptitle()
    result, figures = drawn("experiment=path", "kernel=gaussian", *MIXED, "experiment.points=3")
    assert result.metrics["own_risk"] is None
    assert "beyond float64" in figures["path"].get_suptitle()


def test_width_gives_no_distance_to_a_limit_beyond_float64():
    network = ("activation=relu", "schedule=gd", "schedule.epochs=2", "experiment.widths=[4,8]")
    result, figures = drawn("experiment=width", *network, "n=20", "n_test=9", "solver.tol=1e-30")
    assert result.tables["repeats"]["converged_distance"].isna().all()
    assert result.tables["repeats"]["distance"].notna().all()
    assert (result.metrics["limit_substitutes"], result.metrics["limit_gap"]) == (1, None)
    assert "beyond float64" in figures["width"].get_suptitle()


@pytest.mark.slow
def test_a_sweep_over_bandwidths_marks_the_gaussians_widest(cli):
    grid = (
        "kernel=laplace,gaussian kernel.bandwidth=log:0.001:10:5 d=3 n=400 n_test=1000 seed=0,1,2"
    )
    run = cli(f"-m {grid}")
    summary, means = run.table("summary"), run.table("aggregate")
    assert summary["substitute"].equals(summary["solver"] == "pseudo_inverse")
    assert list(means["substitutes"]) == [0] * 9 + [3]
    assert "3 with substitutes" in run.out
    figures = draw_sweep(spikecli.load(run.path))
    (ax,) = figures["lines"].axes
    assert marked(ax, "x") == [(10, means["excess_risk"].iloc[-1])]
    (gaussian,) = [line for line in ax.lines if line.get_label() == "kernel=gaussian"]
    assert np.isnan(gaussian.get_ydata()).tolist() == [False] * 4 + [True]
    starred = [text for text in figures["summary"].axes[0].texts if "*" in text.get_text()]
    assert [text.get_position() for text in starred] == [(4, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 3])
def test_an_aggregate_takes_the_estimators_own_draws(cli, repeats):
    run = cli(f"-m kernel=gaussian n=17 n_test=40 'seed=range(0,{6 // repeats})' repeats={repeats}")
    fits = run.table("summary")
    if repeats > 1:
        fits = pd.concat(map(pd.read_csv, run.path.glob("*/repeats.csv")))
    own, row = solved(fits), run.table("aggregate").iloc[0]
    assert (row["draws"], row["substitutes"]) == (6, 6 - len(own))
    assert interval(row) == pytest.approx(student(own["excess_risk"]))
    assert "pseudo-inverse" in draw_sweep(spikecli.load(run.path))["summary"].get_suptitle()


@pytest.mark.slow
def test_each_method_of_a_swept_comparison_has_its_own_count(cli):
    run = cli("-m experiment=compare kernel=spiky_gaussian n=60 n_test=9 rho=1 repeats=2 seed=0,1")
    row = run.table("aggregate").iloc[0]
    assert (row["spiky.substitutes"], row["plain.substitutes"]) == (0, 4)
    fits = pd.concat(map(pd.read_csv, run.path.glob("*/repeats.csv")))
    for method, own in fits.groupby("method"):
        assert interval(row, f"{method}.excess_risk") == pytest.approx(student(own["excess_risk"]))


@pytest.mark.parametrize(
    ("name", "chosen", "table"),
    [
        ("fit", "repeat >= 0", None),
        ("compare", "method == 'plain'", "compare"),
        ("grid", "rho == 0", "grid"),
    ],
)
def test_the_releases_mixed_means_are_taken_again(name, chosen, table):
    own = solved(pd.read_csv(UNMARKED / name / "repeats.csv").query(chosen))
    result = spikecli.load(UNMARKED / name)
    found = result.tables[table].query(chosen).iloc[0] if table else result.metrics
    assert (result.metrics["substitute"], found["substitutes"]) == (True, 1)
    assert found["excess_risk"] == pytest.approx(own["excess_risk"].mean(), rel=1e-12, abs=0)
    assert (
        json.loads((UNMARKED / name / "metrics.json").read_text()).keys() <= result.metrics.keys()
    )


def test_the_releases_sweep_is_marked():
    sweep = spikecli.load(UNMARKED / "sweep")
    assert list(sweep.tables["summary"]["substitute"]) == [False, True, True]
    assert list(sweep.tables["aggregate"]["substitutes"]) == [0, 1, 4]
    own = solved(pd.read_csv(UNMARKED / "fit/repeats.csv"))["excess_risk"]
    assert interval(sweep.tables["aggregate"].iloc[1]) == pytest.approx(student(own))
    (ax,) = draw_sweep(sweep)["summary"].axes
    assert [[x for x, _ in marked(ax, marker)] for marker in "ox"] == [[12], [40]]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rows"), [("compare", 2), ("robustness", 0), ("sweep", 4)])
def test_a_report_on_the_releases_runs_marks_them(cli, name, rows):
    page = (cli(f"experiment=report source={UNMARKED / name}").path / "report.html").read_text()
    assert "There are substitutes here" in page
    assert len(re.findall("<tr class=substitute>", page)) == rows
