"""Each closed form against measurement."""

import math

import numpy as np
import pytest

import spikecli
from spikecli.analysis.known_risks import least_squares_mean, least_squares_median
from spikecli.core.errors import SpikeWarning

SCALING = "experiment=scaling experiment.predict=true device=cpu"


def curves(line):
    return spikecli.run(*f"{SCALING} {line}".split()).tables["curves"]


@pytest.mark.parametrize("n", [3, 11, 12, 13, 24])
def test_the_law_of_least_squares(n):
    rng, d, draws = np.random.default_rng(0), 12, 4000
    x, beta = rng.normal(size=(draws, n, d)), np.eye(d)[0] * 3
    y = x @ beta + 0.5 * rng.normal(size=(draws, n))
    risks = np.square((np.linalg.pinv(x) @ y[..., None])[..., 0] - beta).sum(axis=1)
    below = (risks < least_squares_median(n, d, 9, 0.25)).mean()
    assert abs(below - 0.5) < 3.5 * 0.5 / draws**0.5
    mean = least_squares_mean(n, d, 9, 0.25)
    if abs(n - d) > 1:
        assert abs(risks.mean() - mean) < 3.5 * risks.std() / draws**0.5
    else:
        assert mean == math.inf


@pytest.mark.parametrize(
    "line",
    [
        "dataset=gaussian dataset.variance=2 target=linear_mix target.norm=0.5",
        "dataset=gaussian dataset.decay=1 target=linear_mix",
        "dataset=gaussian spike=laplace rho=40",
        "dataset=hypercube dataset.solid=true estimator=ridge rho=5",
    ],
)
def test_a_linear_model_has_its_predicted_risk(line):
    found = curves(f"kernel=linear d=100 n_test=300 repeats=6 experiment.sizes=[50,200] {line}")
    np.testing.assert_allclose(found["risk"], found["predicted_risk"], rtol=0.12)


def test_a_forecast_has_the_closed_form_and_the_best_ridge():
    line = "experiment=forecast dataset=gaussian kernel=linear d=100 noise.variance=1"
    plain, spiky = (
        spikecli.run(*line.split(), "experiment.sizes=[50,200]", spike).tables["forecast"]
        for spike in ("spike=none", "spike=laplace")
    )
    np.testing.assert_allclose(plain["predicted_risk"], [1.520, 1.010], rtol=1e-3)
    np.testing.assert_allclose(spiky["rho"], 100, rtol=1e-3)  # σ²·d/‖β‖², at every n.


@pytest.mark.slow
def test_corners_that_repeat_matter_only_to_a_spike():
    line = "dataset=hypercube kernel=linear d=8 n_test=100 repeats=4 experiment.sizes=[100,400]"
    found = curves(line)
    np.testing.assert_allclose(found["predicted_risk"], 0.25 * 8 / (found["n"] - 8), rtol=1e-9)
    np.testing.assert_allclose(found["risk"], found["predicted_risk"], rtol=0.1)
    with pytest.warns(SpikeWarning, match="a spike meets a hypercube's repeated corners"):
        spikecli.run(*line.split()[:3], "predict=true", "spike=laplace")


def test_a_wide_spike_has_no_prediction():
    line = "dataset=gaussian kernel=linear d=3 spike=laplace rho=1 gamma=5 n_test=5 repeats=1"
    with pytest.warns(SpikeWarning, match="left empty"):
        assert curves(f"{line} experiment.sizes=[8,9]")["predicted_risk"].isna().all()


def test_a_kernel_peaks_where_n_passes_the_harmonics_of_a_degree():
    line = "kernel=gaussian kernel.bandwidth=10 d=19 n_test=200 repeats=3"
    found = curves(f"{line} experiment.sizes=[70,230,500]")
    np.testing.assert_allclose(found["risk"], found["predicted_risk"], rtol=0.25)
    assert found["risk"][1] > 1.5 * found["risk"][[0, 2]].max()


def test_a_polynomial_is_predicted_on_both_sides_of_its_rank():
    found = curves("kernel=polynomial d=10 n_test=200 repeats=4 experiment.sizes=[30,400]")
    assert found["predicted_risk"][1] == pytest.approx(0.25 * 77 / (400 - 77))  # 1 + 11 + 65.
    np.testing.assert_allclose(found["risk"], found["predicted_risk"], rtol=0.2)


def test_the_laplace_interpolant_has_a_variance_of_about_the_noise_over_d():
    line = "kernel=laplace target=zero d=5 n_test=300 repeats=2 experiment.sizes=[100,400]"
    metrics = spikecli.run(*f"{SCALING} {line}".split()).metrics
    assert metrics["predicted_limit"] == pytest.approx(0.25 / 5)
    assert metrics["variance"] == pytest.approx(metrics["predicted_limit"], rel=0.25, abs=0)
