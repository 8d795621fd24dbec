"""The multiscale kernel, and kernels from their eigenvalues."""

import math

import numpy as np
import pytest
import torch
from scipy import special

import spikecli
from spikecli.analysis.circulant import equispaced_variance
from spikecli.analysis.harmonics import OperatorSpectrum
from spikecli.core.errors import InputError, NumericalError
from spikecli.geometry.points import Points
from spikecli.kernels import Gaussian, Multiscale, Spectral
from spikecli.kernels.multiscale import rate_density
from spikecli.operators import Request, fused


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def test_the_multiscale_kernel_is_its_formula_down_to_the_stated_distance():
    r = np.geomspace(3e-27, 1e3, 50)
    exact = 1 - 1 / (1 + np.log1p(3 / r))
    assert Multiscale(3.0).profile(tensor(r)).numpy() == pytest.approx(exact, rel=0, abs=4e-16)
    assert float(Multiscale(3.0).profile(tensor(0.0))) == pytest.approx(1, rel=0, abs=3e-16)


def test_it_is_a_positive_mixture_of_laplace_kernels_and_so_positive_definite():
    logs, r = np.arange(-50, 60, 0.2), np.geomspace(1e-20, 1e3, 24)
    weights = 0.2 * rate_density(logs)
    assert (weights > 0).all()
    mixture = np.exp(-np.outer(r, np.exp(logs))) @ weights
    assert mixture == pytest.approx(Multiscale().profile(tensor(r)).numpy(), rel=1e-12, abs=0)


@pytest.mark.parametrize("kernel", [Multiscale(), Spectral(2)], ids=str)
def test_float32_is_declined_where_rounding_the_points_would_blur_the_peak(kernel, fast_paths):
    x = Points(torch.eye(3, dtype=torch.float64))
    assert not fused.offer(kernel, Request(x, x, 1, 1, True, math.inf)).build().is_single


@pytest.mark.parametrize(
    "kernel",
    [
        Spectral(1),
        Spectral(2, "log", 1.01),
        Spectral(3, "power", 1.5),
        Spectral(12, "log", 5),
        Spectral(4, (0.5, 0, 2, 1e-3)),
    ],
    ids=str,
)
def test_quadrature_finds_the_eigenvalues_that_were_asked_for(kernel):
    found, wanted = OperatorSpectrum.of(kernel, kernel.d, 40), kernel.by_degree(40)
    assert (np.abs(found.values - wanted) <= 2 * found.rounding + 1e-9 * wanted).all()


def test_the_laws_are_the_documented_ones():
    k = (1 + 3 / (4 / 3)) ** 2
    assert Spectral(2, "power", 1.5).by_degree(3)[3] == pytest.approx(k**-1.5)
    assert Spectral(2, "log", 3).by_degree(3)[3] == pytest.approx(1 / k / (1 + math.log(k)) ** 3)


@pytest.mark.parametrize("exponent", [1.001, 2, 16])
def test_the_trace_and_the_reported_tail_are_those_of_the_whole_series(exponent):
    kernel, last = Spectral(1, "log", exponent), 100_000

    def beyond(k):
        return 2 * (1 + math.log(k)) ** (1 - exponent) / (exponent - 1)

    trace = 2 * kernel.by_degree(last).sum() - 1 + beyond(last + 1.5)
    assert float(kernel.profile(tensor(0.0))) == pytest.approx(trace, rel=1e-11, abs=0)
    details = kernel.details(2)
    tail = beyond(details["last_degree"]) / trace
    assert details["tail_share"] == pytest.approx(tail, rel=0.05 * exponent, abs=0)


def test_a_power_law_on_the_circle_is_a_dilogarithm():
    angles = np.geomspace(1e-6, math.pi, 40)
    z = np.exp(1j * angles)
    exact = 2 * (special.spence(1 - z) / z).real - 1
    values = Spectral(1, "power").profile(tensor(angles)).numpy()
    assert values == pytest.approx(exact, rel=0, abs=1e-13)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("kernel.exponent=1", "above 1"),
        ("kernel.eigenvalues=[1,-1]", "0 or more"),
        ("kernel.eigenvalues=[0]", "positive"),
        ("kernel.eigenvalues=[1] kernel.exponent=3", "null beside a list"),
        ("d=1001", "at most 1,000"),
        ("d=3 kernel.d=2", "Set kernel.d=3"),
        ("solver=precise", "float64 only"),
    ],
)
def test_what_a_spectral_kernel_cannot_do_is_refused(line, words):
    with pytest.raises(InputError, match=words):
        spikecli.run("kernel=spectral", "n=5", "n_test=2", *line.split())


@pytest.mark.parametrize("kernel", ["multiscale", "spectral kernel.eigenvalues=[1,1,.5,.2]"])
def test_ball_arithmetic_gives_the_same_fit(kernel):
    line = f"kernel={kernel} d=2 n=8 n_test=5".split()
    plain, precise = (
        spikecli.run(*line, f"solver={name}").metrics for name in ("dense", "precise")
    )
    assert precise["excess_risk"] == pytest.approx(plain["excess_risk"], rel=1e-9, abs=0)


@pytest.mark.cuda
def test_a_saved_spectral_fit_interpolates_and_its_tail_is_reported(cli):
    run = cli("kernel=spectral target=sobolev d=2 n=30 n_test=5 device=cuda")
    assert run.metrics["tail_share"] == Spectral(2).details(3)["tail_share"]
    rows = run.table("predictions")
    again = spikecli.load(run.path).model.predict(rows[["x1", "x2", "x3"]])
    assert np.asarray(again) == pytest.approx(rows["prediction"].to_numpy(), rel=1e-9, abs=0)
    assert run.metrics["interpolates"]


def test_the_circulant_variance_is_that_of_a_dense_solve():
    def circle(angles):
        return torch.stack([angles.cos(), angles.sin()], dim=1)

    n, kernel = 24, Multiscale()
    x, between = (circle(math.tau * tensor(a) / n) for a in (range(n), np.arange(0.5, 4000) / 4000))
    weights = torch.linalg.solve(kernel(x, x), kernel(x, between))
    dense = float(weights.square().sum(dim=0).mean())
    assert equispaced_variance(kernel, n) == pytest.approx(dense, rel=1e-4, abs=0)
    with pytest.raises(NumericalError, match="ill-conditioned"):
        equispaced_variance(Gaussian(), 100)
