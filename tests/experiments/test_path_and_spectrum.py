from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spikecli
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.experiments.base import experiment_of
from spikecli.experiments.job import check_job

SMALL = ("d=2", "n=60", "n_test=300", "kernel=laplace")


def saved_and_drawn(folder, experiment, *overrides):
    """A run, and its figure drawn from the saved files alone."""
    choice = f"experiment={experiment}"
    result = spikecli.run(choice, "plots=false", *overrides, directory=folder / "run")
    figures = experiment_of(Settings.compose(choice)).draw(spikecli.load(folder / "run"))
    return result, figures[experiment]


@pytest.fixture
def file(tmp_path):
    x, noise = np.random.default_rng(0).standard_normal((2, 50))
    pd.DataFrame({"x": x, "y": 10 * x + noise}).to_csv(tmp_path / "rows.csv", index=False)
    path = f"dataset.path='{tmp_path / 'rows.csv'}'"
    return "dataset=file", path, "dataset.target=y", "kernel=laplace"


@pytest.mark.parametrize(
    ("estimator", "key"),
    [("gradient_flow", "t"), ("gradient_descent", "steps"), ("ridge", "ridge")],
)
def test_a_point_of_the_path_is_the_fit_with_that_setting(estimator, key):
    settings = (*SMALL, f"estimator={estimator}")
    point = spikecli.run("experiment=path", "experiment.points=9", *settings).tables["path"].iloc[4]
    fit = spikecli.run(*settings, f"estimator.{key}={point['value']}").metrics
    for name in ("train_mse", "test_mse", "excess_risk", "rkhs_norm"):
        assert point[name] == pytest.approx(fit[name])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "along", "ends"),
    [
        ("estimator=gradient_flow", "t", "[0.01,1e6]"),
        ("estimator=gradient_descent", "steps", "[1,1e5]"),
        ("estimator=ridge rho=1", "ridge", "[1,1e-15]"),
        ("estimator=ridge rho=1 noise=flip task=classify", "ridge", "[100,1e-3]"),
    ],
)
def test_a_path_by_ridge_solves_is_that_of_the_spectrum(keys, along, ends):
    path = "experiment=path", f"experiment.along={along}", f"experiment.ends={ends}"
    exact, solved = (
        spikecli.run(*SMALL, *path, *keys.split(), f"solver={solver}").tables["path"]
        for solver in ("dense", "cg")
    )
    columns = exact.columns.drop("variance")
    pd.testing.assert_frame_equal(solved[columns], exact[columns], rtol=1e-5, atol=1e-7)


@pytest.mark.slow
def test_a_path_by_ridge_solves_ends_where_they_fail(tmp_path):
    keys = "n=60 n_test=30 kernel=gaussian estimator=ridge rho=1 solver=cg"
    path = "experiment.along=ridge", "experiment.ends=[1,1e-15]", "experiment.points=4"
    with pytest.warns(SpikeWarning) as caught:
        result, figure = saved_and_drawn(tmp_path, "path", *keys.split(), *path, "repeats=1")
    assert any("points of the path are left empty" in str(each.message) for each in caught)
    assert result.tables["path"]["excess_risk"].notna().iloc[[0, -1]].tolist() == [True, False]
    assert np.isfinite(figure.axes[0].get_ylim()).all()


@pytest.mark.slow
def test_the_variance_of_a_path_by_ridge_solves_is_unbiased():
    keys = *SMALL, "experiment=path", "estimator=ridge", "rho=1", "repeats=40"
    path = "experiment.along=ridge", "experiment.ends=[1,0.1]", "experiment.points=2"
    exact, solved = (
        spikecli.run(*keys, *path, f"solver={solver}").tables["path"] for solver in ("dense", "cg")
    )
    ratios = (solved["variance"] / exact["variance"]).groupby(exact["value"])
    assert ((ratios.mean() - 1).abs() < 3 * ratios.sem()).all()
    assert (ratios.sem() < 0.1).all()


def test_both_paths_climb_to_the_interpolant_through_condition_o(tmp_path):
    result, figure = saved_and_drawn(tmp_path, "path", *SMALL, "experiment.c_fit=0.5")
    paths = dict(list(result.tables["path"].groupby("along")))
    assert set(paths) == {"time", "ridge"}
    for along, path in paths.items():
        assert (path["norm_ratio"].diff().iloc[1:] > -1e-12).all()
        assert 0.99 < path["norm_ratio"].iloc[-1] <= 1 + 1e-12
        assert path["overfits"].tolist() == (path["train_mse"] <= 0.125).tolist()
        assert result.metrics[f"{along}.overfits_from"] == path["value"][path["overfits"]].iloc[0]
    assert result.metrics["interpolant_risk"] == pytest.approx(
        spikecli.run(*SMALL).metrics["excess_risk"]
    )
    assert "overfits" in [text.get_text() for text in figure.legends[0].texts]


def test_a_path_does_not_pass_off_the_pseudo_inverse_as_its_end(tmp_path):
    with pytest.warns(SpikeWarning, match="to reach the interpolant"):
        result, _ = saved_and_drawn(tmp_path, "path", "kernel=gaussian", "n=60", "n_test=100")
    for name in ("interpolant_risk", "own_risk", "largest_norm_ratio"):
        assert result.metrics[name] is None


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["null", "1"])
def test_a_files_path_marks_condition_o_if_it_is_told_the_noise(tmp_path, file, noise):
    result, _ = saved_and_drawn(tmp_path, "path", *file, f"experiment.noise_variance={noise}")
    assert result.metrics["interpolant_risk"] == pytest.approx(
        spikecli.run(*file).metrics["test_mse"]
    )
    assert (result.metrics["time.overfits_from"] is None) == (noise == "null")


def test_the_matrix_follows_the_operator_and_the_bound_stays_below_the_variance(tmp_path):
    result, figure = saved_and_drawn(tmp_path, "spectrum", "d=2", "n=300", "n_test=1200", "rho=0.1")
    spectrum, bound = result.tables["spectrum"], result.tables["bound"]
    degrees = [slice(0, 1), slice(1, 4), slice(4, 9)]
    for rows in degrees:
        assert spectrum["matrix"][rows].mean() == pytest.approx(
            spectrum["operator"][rows].mean(), rel=0.05, abs=0
        )
    assert result.metrics["sobolev_order"] == pytest.approx(1.5, abs=0.01)
    assert ((bound["variance"] / 2 < bound["bound"]) & (bound["bound"] <= bound["variance"])).all()
    assert len(figure.axes) == 3


def test_off_the_sphere_the_spectrum_is_the_matrix_alone(tmp_path, file):
    with pytest.warns(SpikeWarning) as caught:
        result, figure = saved_and_drawn(tmp_path, "spectrum", *file)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "Sobolev order are left out" in messages
    assert "more test points" in messages
    assert result.tables["spectrum"]["matrix"].sum() == pytest.approx(1)
    assert result.metrics["sobolev_order"] is None
    assert figure.axes[-1].get_ylabel() == "variance / σ²"


@pytest.mark.parametrize("experiment", ["path", "spectrum"])
@pytest.mark.parametrize(
    ("override", "words"),
    [("activation=relu", "estimator=network_limit"), ("solver=precise", "whole spectrum")],
)
def test_what_has_no_spectrum_is_refused_beforehand(experiment, override, words):
    with pytest.raises(InputError, match=words):
        check_job(Settings.compose(f"experiment={experiment}", override))


@pytest.mark.parametrize(
    ("along", "keys"),
    [("ridge", ()), ("rounds", ("experiment.along=rounds", "experiment.ends=[1,81]"))],
)
def test_a_path_follows_a_users_own_filter(cli, along, keys):
    Path("mine/estimator").mkdir(parents=True)
    Path("mine/estimator/own.yaml").write_text("_target_: iterated.Own\nridge: 0.5\nrounds: 2")
    Path("mine/iterated.py").write_text(
        "from dataclasses import dataclass\nfrom spikecli.solvers import Filter\n"
        "@dataclass(frozen=True)\nclass Own(Filter):\n    rounds: int = 1\n"
        "    def gain(self, mu, n):\n        return (1 - (1 + mu) ** -self.rounds) / mu\n"
    )

    def run(*more):
        return spikecli.run(*SMALL, "estimator=own", *more, config_dirs=["mine"])

    result = run("experiment=path", "experiment.points=5", *keys)
    point = result.tables["path"].iloc[2]
    assert (point["along"], result.metrics["own_value"]) == (along, 2 if keys else 0.5)
    fit = run(f"estimator.{along}={point['value']}").metrics
    for name in ("train_mse", "excess_risk"):
        assert point[name] == pytest.approx(fit[name])
    with pytest.raises(InputError, match="ridge or rounds, an argument of Own"):
        run("experiment=path", "experiment.along=t", "experiment.ends=[1,2]")
