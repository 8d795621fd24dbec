import numpy as np
import pandas as pd
import pytest

from spikecli.api import run
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.experiments.job import check_job
from spikecli.experiments.trials import run_trials
from spikecli.study import grid

AXES = ("experiment=grid", "experiment.rhos=[0.1,3]", "experiment.gammas=[0.002,0.2]")
SMALL = ("d=2", "n=30", "n_test=50", "repeats=2")


def assert_cells_are_single_fits(result, base, measure="excess_risk"):
    settings = Settings.compose(*base)
    for (gamma, rho), rows in result.tables["repeats"].groupby(["gamma", "rho"]):
        alone = [trial.metrics for trial in run_trials(settings.vary(f"gamma={gamma} rho={rho}"))]
        for name in (measure, "train_mse"):
            expected = [metrics[name] for metrics in alone]
            assert list(rows[name]) == pytest.approx(expected, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize(
    "method",
    [
        ("kernel=spiky_laplace",),
        ("kernel=spiky_ntk", "dataset=ball"),
        ("kernel=spiky_matern", "estimator=gradient_flow", "estimator.t=5"),
        ("activation=spiky_relu", "estimator=network_limit"),
    ],
    ids=" ".join,
)
@pytest.mark.filterwarnings("ignore:The spike at gamma")
def test_every_cell_is_the_fit_at_its_rho_and_gamma(method):
    result = run(*AXES, *SMALL, *method)
    assert len(result.tables["grid"]) == 4
    assert_cells_are_single_fits(result, (*SMALL, *method))


@pytest.mark.slow
def test_a_file_with_repeated_inputs_is_scored_in_its_own_units(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 2)).repeat(2, axis=0)
    y = 100 + 20 * (x[:, 0] + rng.normal(size=60))
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y}).to_csv(tmp_path / "d.csv", index=False)
    base = (f"dataset.path={tmp_path / 'd.csv'}", "dataset.target=y")
    result = run(*AXES, *base)
    assert result.labels["measure"] == "test_mse"
    assert_cells_are_single_fits(result, base, "test_mse")


def test_the_training_distances_are_computed_once_for_each_draw(monkeypatch):
    calls, distances = [], grid.distances
    monkeypatch.setattr(grid, "distances", lambda *x: calls.append(x) or distances(*x))
    monkeypatch.setattr(grid, "matrix_of", None)
    run(*AXES, *SMALL)
    assert len(calls) == 2


@pytest.mark.slow
def test_gradient_flow_on_many_points_takes_no_spectrum(monkeypatch):
    keys = "experiment=grid estimator=gradient_flow n=520 n_test=50 repeats=1 rho=1 gamma=0.001"
    dense = run(*keys.split()).tables["repeats"]
    monkeypatch.setattr("spikecli.methods.problem.DENSE_UP_TO", 519)
    solved = run(*keys.split()).tables["repeats"]
    assert (set(dense["solver"]), set(solved["solver"])) == ({"spectral"}, {"chebyshev"})
    assert np.allclose(solved["excess_risk"], dense["excess_risk"], rtol=1e-4, atol=0)


def test_the_best_cell_has_the_least_median_and_a_number_replaces_its_list():
    result = run(*AXES, "d=2", "n=30", "n_test=50", "repeats=3", "gamma=0.01")
    repeats = result.tables["repeats"]
    medians = repeats.groupby("rho")["excess_risk"].median()
    assert set(repeats["gamma"]) == {0.01}
    assert result.metrics["best_rho"] == medians.idxmin()
    assert result.metrics["best_excess_risk_median"] == medians.min()


def test_a_tuned_bandwidth_is_that_of_the_fit_and_the_same_in_every_cell():
    base = ("d=2", "n=60", "n_test=50", "target=rough_mix", "kernel.bandwidth=auto")
    base += ("kernel=spiky_gaussian",)
    assert set(run(*AXES, *base).tables["repeats"]["bandwidth"]) == {
        run(*base).metrics["bandwidth"]
    }


def test_cells_beyond_float64_are_counted_under_one_warning():
    wide = ("kernel=spiky_gaussian", "experiment.gammas=[1e-9,0.5]", "experiment.rhos=[0.1,1]")
    with pytest.warns(SpikeWarning, match="In 2 of 4 fits") as warned:
        cells = run("experiment=grid", "n=60", "n_test=20", *wide).tables["grid"]
    assert len(warned) == 1
    assert list(cells["pseudo_inverse"]) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("kernel=laplace", "needs a spike"),
        ("spike=dirac", "needs a spike"),
        ("activation=relu", "needs a spike"),
        ("estimator=nearest", "needs a spike"),
        ("rho=theory", "rho=theory is not allowed"),
        ("experiment.gammas=[]", r"experiment.gammas=\[\]"),
        ("experiment.rhos=[-1]", "experiment.rhos"),
    ],
)
def test_what_has_no_grid_is_refused_before_any_work(override, cause):
    with pytest.raises(InputError, match=cause):
        check_job(Settings.compose("experiment=grid", override))
