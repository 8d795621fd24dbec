"""Spectra over all degrees, the Sobolev target, and learning curves with no fit."""

import math

import numpy as np
import pytest
import torch

import spikecli
from spikecli.analysis.bands import bands_of, kernel_masses, target_masses
from spikecli.analysis.eigenlearning import predicted_risk
from spikecli.analysis.harmonics import OperatorSpectrum
from spikecli.config.parts import method_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Sobolev, Sphere
from spikecli.kernels import Gaussian, Laplace, Matern, Multiscale, ReluNTK, Spectral
from spikecli.methods import KernelMethod


def forecast(line, sizes):
    return spikecli.run("predict=true", f"experiment.sizes={sizes}", *line.split())


@pytest.mark.parametrize(
    "kernel",
    [Laplace(), Matern(1e-3, 0.8), Gaussian(1e-5), Multiscale(0.5), ReluNTK(), Spectral(2)],
    ids=str,
)
def test_the_tail_is_what_a_longer_quadrature_finds_and_completes_the_trace(kernel):
    spread, longer = kernel_masses(kernel, 2), OperatorSpectrum.of(kernel, 2, 901)
    masses = longer.values * longer.multiplicities
    assert masses[900:].all()
    assert spread.masses[900:902] == pytest.approx(masses[900:], rel=2e-3, abs=0)
    assert spread.masses.sum() + spread.rest == pytest.approx(longer.trace, rel=1e-4, abs=0)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_the_bands_count_the_harmonics(d):
    bands = bands_of(d)
    last = int(bands.high[-1])
    count = math.comb(last + d, d) + math.comb(last + d - 1, d)
    assert bands.counts.sum() == pytest.approx(count, rel=1e-3, abs=0)


@pytest.mark.parametrize(("d", "smoothness"), [(1, 0.5), (3, 0.8)])
def test_a_sobolev_target_has_its_energies_and_its_smoothness(d, smoothness):
    target, rng = Sobolev(smoothness), Draw().rng("test")
    spread, x = target_masses(target, d), Sphere(d).sample(20_000, rng)
    values = target(x)
    assert spread.masses.sum() == pytest.approx(float(values.square().mean()), rel=0.03, abs=0)
    odd = (values - target(-x)) / 2
    assert spread.masses[1:256:2].sum() == pytest.approx(
        float(odd.square().mean()), rel=0.03, abs=0
    )
    # For s < 1, a step of the angle h changes it by 2·Σ v_l²·(1 − P_l) ∝ h^(2s) in mean square.
    headings = torch.from_numpy(rng.standard_normal(x.shape))
    headings -= (headings * x).sum(dim=1, keepdim=True) * x
    headings /= headings.norm(dim=1, keepdim=True)
    wide, thin = (
        (target(Sphere(d).move(x, h * headings)) - values).square().mean() for h in (1e-3, 1e-6)
    )
    assert math.log(wide / thin, 1e3) == pytest.approx(2 * smoothness, rel=0.03, abs=0)


def test_its_energies_are_those_of_a_fourier_transform():
    target, angles = Sobolev(2.0), torch.arange(2**14, dtype=torch.float64) * math.tau / 2**14
    values = target(torch.stack([angles.cos(), angles.sin()], dim=1))
    energies = 2 * torch.fft.rfft(values, norm="forward").abs().square().numpy()
    assert target_masses(target, 1).masses[1:40] == pytest.approx(energies[1:40], rel=1e-3, abs=0)


def test_the_law_of_its_energies_goes_on_where_the_exact_ones_end():
    masses = target_masses(Sobolev(0.8), 3).masses
    assert masses[129:257].sum() / masses[257:513].sum() == pytest.approx(4**0.8, rel=0.1, abs=0)


@pytest.mark.parametrize(
    ("line", "target"),
    [("", 0.75), ("target.smoothness=9", 1.5), ("theory.target_smoothness=1", 1.0)],
)
def test_the_target_informs_the_theory(line, target):
    words = f"d=2 rho=theory target=sobolev {line or 'target.smoothness=0.75'}".split()
    method = method_of(Settings.compose(*words))
    assert method.theory.rho(100, Laplace(), 2) == pytest.approx(100 ** (1 - 1.5 / (target + 1)))


@pytest.mark.slow
def test_a_forecast_fits_nothing_and_agrees_with_the_prediction_beside_fits(cli, monkeypatch):
    monkeypatch.setattr(KernelMethod, "pose", lambda *_: pytest.fail("A fit was made."))
    line = "experiment=scaling predict=true d=2 rho=3 experiment.sizes=[200,300]"
    run = cli(line, plots=True)
    expected = predicted_risk(Laplace(), 3.0, 300, 2, np.array([0, 1 / 3]), 0.25)
    assert run.metrics["predicted_risk"] == pytest.approx(expected, rel=1e-6, abs=0)
    assert (run.path / "plots/forecast.png").exists()


@pytest.mark.parametrize(
    ("line", "name", "expected"),
    [
        ("kernel=laplace d=4", "predicted_risk", 0.25 / 4),
        ("kernel=relu_nngp d=2", "predicted_risk", 0.25 * 3 / 2),
        ("kernel=spectral kernel.eigenvalues=power kernel.exponent=1.2 d=3", "variance", 0.05),
        ("target=sobolev target.smoothness=1 d=2 rho=theory gamma=theory", "exponent", -1 / 2),
        ("target=sobolev target.smoothness=1.5 d=1 kernel=spiky_matern", "exponent", -3 / 4),
        ("kernel=spectral kernel.eigenvalues=[1,1] d=2", "predicted_risk", 0.25 * 4 / 1e24),
        ("kernel=polynomial d=2", "predicted_risk", 0.25 * 9 / 1e24),
        ("activation=relu estimator=network_limit d=2", "predicted_risk", 0.25 / 2),
    ],
)
def test_far_out_it_has_the_known_limits(line, name, expected):
    assert forecast(line, "[1e20,1e24]").metrics[name] == pytest.approx(expected, rel=5e-3, abs=0)


@pytest.mark.parametrize(("line", "beta"), [("multiscale", 2), ("spectral kernel.exponent=3", 3)])
def test_remark_g4s_variance_falls_like_one_over_log_n(line, beta):
    variances = forecast(f"d=2 kernel={line}", "[1e20,1e30]").tables["forecast"]["variance"]
    slope = np.diff(0.25 / variances)[0] / math.log(1e10)
    assert slope == pytest.approx(1 / (beta - 1), rel=0.03, abs=0)


def test_a_linear_model_gets_its_closed_form_at_each_dimension_that_follows_n():
    line = "dataset=gaussian kernel=linear noise.variance=1 d=power:2:1"
    table = forecast(line, "[5,50]").tables["forecast"]
    assert table["bias_squared"].tolist() == pytest.approx([0.5, 0.5])
    assert table["variance"].tolist() == pytest.approx([5 / 4, 50 / 49])


def test_a_linear_model_s_table_has_the_keys_that_follow_n():
    line = "dataset=gaussian kernel=linear d=3 noise.variance=power:1"
    assert forecast(line, "[10,20]").tables["forecast"]["noise.variance"].tolist() == [10, 20]


def test_the_solver_takes_no_part():
    with pytest.warns(SpikeWarning, match="solver=cg has no effect"):
        metrics = forecast("kernel=linear solver=cg", "[102]").metrics
    assert metrics["variance"] == pytest.approx(0.25 * 2 / 100)


def test_it_predicts_the_multiscale_interpolant():
    line = ["experiment=scaling", "kernel=multiscale", "d=2", "n_test=500", "repeats=2"]
    measured = spikecli.run(*line, "experiment.sizes=[8,256]").metrics["variance"]
    predicted = forecast("kernel=multiscale d=2", "[256]").metrics["variance"]
    assert predicted == pytest.approx(measured, rel=0.1, abs=0)


def test_what_is_not_known_is_left_empty_with_a_warning():
    with pytest.warns(SpikeWarning, match="left empty at n=1000"):
        assert forecast("kernel=gaussian", "[4,1000]").metrics["predicted_to"] == 4
    with pytest.warns(SpikeWarning, match="From n=1e.20 on only the variance"):
        assert forecast("target=bump", "[100,1e20]").metrics["predicted_to"] == 100


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("dataset=ball", "dataset=sphere"),
        ("estimator=gradient_flow", "estimator=ridgeless"),
        ("kernel.bandwidth=auto", "no data"),
        ("experiment=path", "cannot go with experiment=path"),
        ("experiment.sizes=[1e31]", "at most 1e30"),
    ],
)
def test_what_has_no_forecast_is_refused(line, words):
    with pytest.raises(InputError, match=words):
        spikecli.run("predict=true", line)
