"""The kernels of finite rank, with the rest of the command line."""

import numpy as np
import pytest
import torch

import spikecli
from spikecli.activations import ReLU, SpikyReLU
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.experiments.job import check_job
from spikecli.methods import NetworkMethod

FEATURES = "dataset=gaussian d=4 n=30 n_test=20 kernel=random_features"


@pytest.mark.slow
def test_an_activation_goes_to_the_features_and_its_spike_to_their_kernel():
    spiky = SpikyReLU(rho=2.0, limit="nngp")
    typed = Settings.compose("kernel=random_features", "activation=spiky_relu", "rho=2")
    network = Settings.compose("activation=spiky_relu", "rho=2")
    plain = Settings.compose("kernel=random_features", "rho=2")
    for own in (typed, network.vary("kernel=random_features"), plain.vary("activation=spiky_relu")):
        assert method_of(own).smooth.activation == spiky
    assert method_of(plain).smooth.activation == ReLU()
    asked = method_of(typed.vary("estimator=network"))
    assert (type(asked), asked.activation.limit) == (NetworkMethod, "ntk")
    with pytest.raises(InputError, match="twice"):
        method_of(typed.vary("estimator=ridge"))


@pytest.mark.parametrize(
    ("line", "solver", "interpolates"),
    [
        ("kernel.width=10 activation=spiky_relu", "least_norm", False),
        ("kernel.width=99 activation=hermite gamma=0.05", "cholesky", True),
        ("kernel.width=10 spike=laplace rho=1 kernel.scales=[1,2,3,4]", "cholesky", True),
    ],
)
def test_a_saved_model_holds_its_features(cli, line, solver, interpolates):
    run = cli(f"{FEATURES} {line}")
    found = [run.metrics[name] for name in ("solver", "interpolates", "substitute")]
    assert found == [solver, interpolates, False]
    table = run.table("predictions")
    parts = spikecli.load(run.path).model.split(torch.tensor(table.iloc[:, :4].to_numpy()))
    np.testing.assert_allclose(torch.stack(parts).T, table[["signal", "spike"]], rtol=1e-9)


@pytest.mark.parametrize("spike", ["spike=laplace", "activation=spiky_relu"])
def test_a_cell_of_a_grid_is_the_fit_with_that_spike(spike):
    line = f"{FEATURES} kernel.width=50 {spike} rho=0.5 gamma=0.01".split()
    cell = spikecli.run(*line, "experiment=grid").tables["grid"]["excess_risk"].item()
    assert cell == pytest.approx(spikecli.run(*line).metrics["excess_risk"])


@pytest.mark.slow
def test_ridge_regression_has_the_deviation_of_a_linear_model():
    line = "dataset=gaussian d=3 n=300 n_test=500 kernel=linear estimator=ridge rho=1 std=true"
    result = spikecli.run(*line.split())
    assert result.metrics["solver"] == "features"
    assert result.tables["predictions"]["std"].mean() == pytest.approx(0.5, rel=0.1, abs=0)


def test_too_small_a_ridge_for_a_deviation_is_named():
    line = "dataset=gaussian d=3 n=50 n_test=5 kernel=linear estimator=ridge rho=1e-10 std=true"
    with pytest.warns(SpikeWarning, match="a larger ridge"):
        spikecli.run(*line.split())


@pytest.mark.parametrize(
    ("line", "rank"),
    [
        ("kernel=linear solver=cg", 2),
        ("kernel=polynomial dataset=gaussian d=3 solver=precise", 10),
        ("kernel=random_features kernel.width=7 solver=cg spike=laplace rho=0", 7),
        ("kernel=spectral d=2 kernel.eigenvalues=[1,0,1] solver=precise", 6),
    ],
)
def test_a_solver_that_can_only_interpolate_is_refused_early_beyond_the_rank(line, rank):
    settings = Settings.compose(*line.split())
    check_job(settings.vary(f"n={rank}"))
    check_job(settings.vary(f"n={rank + 1} spike=laplace rho=1"))
    with pytest.raises(InputError, match=f"{rank} features, so no function fits all {rank + 1}"):
        check_job(settings.vary(f"n={rank + 1}"))


def test_gradient_flow_by_cg_needs_no_full_rank():
    line = "kernel=linear n=30 n_test=20 estimator=gradient_flow"
    dense, cg = (spikecli.run(*line.split(), f"solver={s}").metrics for s in ("dense", "cg"))
    assert cg["test_mse"] == pytest.approx(dense["test_mse"], rel=1e-5, abs=0)


def test_corners_that_repeat_count_once_against_the_rank():
    line = "dataset=hypercube d=2 n=40 n_test=1 noise.variance=0 solver=cg"
    assert spikecli.run(*line.split(), "kernel=polynomial").metrics["interpolates"]
    with pytest.raises(InputError, match="2 features, so no function fits all 4 distinct"):
        spikecli.run(*line.split(), "kernel=linear")


def test_a_count_of_features_that_no_table_holds_is_left_out():
    line = "dataset=gaussian d=300 n=4 n_test=1 kernel=polynomial kernel.gain=1e-3"
    assert spikecli.run(*line.split()).metrics["features"] == 301 * 302 // 2
    assert "features" not in spikecli.run(*line.split(), "kernel.degree=30").metrics


@pytest.mark.parametrize(
    "kernel",
    [
        "dataset=gaussian d=3 kernel=random_features kernel.width=400",
        f"d=2 kernel=spectral kernel.eigenvalues=[{','.join(20 * '1')}]",
    ],
)
def test_the_rise_to_the_peak_is_no_catastrophe(kernel):
    line = f"{kernel} n_test=50 repeats=2 experiment=scaling experiment.sizes=[8,16,32,64]"
    metrics = spikecli.run(*line.split()).metrics
    assert (metrics["verdict"], metrics["theory_exponent"]) == ("undecided", None)
    assert "400 features" in metrics["evidence"]


@pytest.mark.slow
def test_a_curve_across_the_peak_is_drawn_by_its_medians(cli):
    run = cli("preset=double_descent d=6 n_test=9 repeats=6 experiment.sizes=[3,6,12]", plots=True)
    np.testing.assert_allclose(run.table("curves")["predicted_risk"], [0.65, np.inf, 0.12])
    assert (run.path / "plots/peak.png").exists(), run.err


@pytest.mark.cuda
@pytest.mark.parametrize(
    "line", ["kernel=polynomial", "kernel.width=9", "kernel.width=99 activation=spiky_relu"]
)
def test_a_gpu_gives_the_same(line):
    line = f"{FEATURES} {line}".replace("kernel=random_features kernel=", "kernel=")
    cpu, gpu = (spikecli.run(*line.split(), f"device={name}").metrics for name in ("cpu", "cuda"))
    assert gpu["excess_risk"] == pytest.approx(cpu["excess_risk"])
