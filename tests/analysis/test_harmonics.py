import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, special

from spikecli.analysis.eigenlearning import predicted_risk
from spikecli.analysis.harmonics import (
    OperatorSpectrum,
    degree_holding,
    is_zonal,
    multiplicities,
    target_energies,
)
from spikecli.core.errors import InputError
from spikecli.data import Bump, Linear, LinearMix, Sphere, Zero
from spikecli.kernels import Dirac, Gaussian, Kernel, Laplace, Matern, ReluNNGP, ReluNTK, Spike


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(1 + x·z)², with the first coordinate stretched."""

    stretch: float = 0.0

    def __call__(self, x, z):
        return (1 + x @ z.T + self.stretch * x[:, :1] * z[:, 0]) ** 2


def test_multiplicities():
    assert multiplicities(1, 3).tolist() == [1, 2, 2, 2]
    assert multiplicities(2, 3).tolist() == [1, 3, 5, 7]
    assert multiplicities(3, 3).tolist() == [1, 4, 9, 16]
    assert [degree_holding(modes, 2) for modes in (1, 9, 10)] == [0, 2, 3]


@pytest.mark.parametrize("d", [1, 2, 5, 16])
@pytest.mark.parametrize("bandwidth", [1.0, 1e-4])
def test_the_gaussian_spectrum_is_bessels_within_the_stated_rounding(d, bandwidth):
    spectrum = OperatorSpectrum.of(Gaussian(bandwidth), d, 600)
    order, z = (d - 1) / 2, 2 / bandwidth
    exact = math.gamma(order + 1) * (2 / z) ** order * special.ive(np.arange(601) + order, z)
    assert (np.abs(spectrum.values - exact) <= 2 * spectrum.rounding + 1e-9 * exact).all()
    assert spectrum.values[0] == pytest.approx(exact[0], rel=1e-9, abs=0)


@pytest.mark.parametrize("gamma", [1e-3, 1e-12])
def test_a_thin_spike_is_resolved(gamma):
    # On S² the distance has the density r/2.
    spectrum = OperatorSpectrum.of(Laplace(gamma), 2, 8)
    assert spectrum.values[0] == pytest.approx(gamma**2 / 2, rel=1e-9, abs=0)
    assert spectrum.tail == pytest.approx(1, abs=1e-4)


def test_the_circle_agrees_with_oscillatory_quadrature():
    values = OperatorSpectrum.of(Laplace(), 1, 3000).values
    for degree in (0, 1, 57, 3000):
        cosine = {"weight": "cos", "wvar": degree, "epsabs": 1e-14}
        exact = integrate.quad(lambda t: math.exp(-2 * math.sin(t / 2)), 0, math.pi, **cosine)[0]
        assert values[degree] == pytest.approx(exact / math.pi, rel=1e-6, abs=0)


def test_eigenvalues_are_listed_with_their_multiplicity():
    largest = OperatorSpectrum.of(Polynomial(), 2, 4).largest(10)
    assert largest == pytest.approx([4 / 3, *[2 / 3] * 3, *[2 / 15] * 5, 0])


@pytest.mark.parametrize("d", [1, 2, 6])
@pytest.mark.parametrize(
    "kernel", [Laplace(), Matern(), Matern(nu=0.8), ReluNTK(), ReluNTK(4), ReluNNGP()], ids=str
)
def test_the_fitted_sobolev_order_is_lemma_b1s(kernel, d):
    fitted = OperatorSpectrum.of(kernel, d, 256).sobolev_order()
    assert fitted == pytest.approx(kernel.sobolev_order(d), abs=0.03)


@pytest.mark.parametrize("kernel", [Gaussian(), Gaussian(0.01), ReluNNGP(2), ReluNTK(bias=0)])
def test_a_kernel_without_a_sobolev_space_gets_no_order(kernel):
    assert OperatorSpectrum.of(kernel, 2, 256).sobolev_order() is None


def test_a_kernel_with_a_preferred_direction_is_not_zonal():
    assert is_zonal(Polynomial(), 3)
    assert is_zonal(ReluNTK(3) + Spike(Laplace(1e-9)), 1)
    assert not is_zonal(Polynomial(stretch=0.1), 3)


@pytest.mark.parametrize("d", [1, 2, 8])
def test_a_linear_target_is_all_of_degree_one(d):
    assert target_energies(Linear(), d) == pytest.approx(np.eye(129)[1] / (d + 1), abs=1e-9)
    for target in (Linear(), LinearMix(3.0), Zero()):  # A bare function has to be measured.
        measured = target_energies(target.__call__, d)
        assert target_energies(target, d) == pytest.approx(measured, abs=1e-9)
    with pytest.raises(InputError, match="up to d=4,096"):
        target_energies(Linear().__call__, 4097)


def test_the_energies_of_a_bump_are_its_legendre_coefficients():
    heights, weights = special.roots_legendre(400)
    gap = np.maximum(1 - (2 - 2 * heights) / 0.8**2, 1e-9)
    legendre = special.eval_legendre(np.arange(5)[:, None], heights)
    exact = multiplicities(2, 4) * (legendre @ (weights / 2 * np.exp(1 - 1 / gap))) ** 2
    assert target_energies(Bump(Sphere(2)), 2)[:5] == pytest.approx(exact, rel=0.05, abs=0)


@pytest.mark.parametrize(("d", "share"), [(1, 1), (2, 1 / 2)])
def test_eigenlearning_gives_a_power_laws_closed_form(d, share):
    # Eigenvalues like i^(−α) give (α − 1)σ², and Laplace has α = 1 + 1/d.
    risk = predicted_risk(Laplace(), 0.0, 500, d, target_energies(Zero(), d), 0.25)
    assert risk == pytest.approx(share * 0.25, rel=0.01, abs=0)


def test_eigenlearning_solves_its_equations_for_a_linear_kernel():
    """x·z has p = d + 1 eigenvalues 1/p, so n = pL + ridge/κ is a quadratic in κ."""

    class Dot(Kernel):
        def __call__(self, x, z):
            return x @ z.T

    n, p, ridge, noise, energies = 10, 5, 2.0, 0.25, np.array([0.1, 0.7])
    kappa = np.roots([n, n / p - 1 - ridge, -ridge / p]).max()
    learned = 1 / (1 + p * kappa)
    test_mse = n / (n - p * learned**2) * (0.1 + 0.7 * (1 - learned) ** 2 + noise)
    risk = predicted_risk(Dot(), ridge, n, p - 1, energies, noise)
    assert risk == pytest.approx(test_mse - noise, rel=1e-9, abs=0)


def test_eigenlearning_takes_a_thin_spike_for_a_ridge():
    energies = np.array([0, 1 / 3])
    ridge = predicted_risk(Laplace(), 3.0, 200, 2, energies, 0.25)
    for spike in (Dirac(), Laplace(1e-7)):
        spiky = predicted_risk(Laplace() + 3.0 * Spike(spike), 0.0, 200, 2, energies, 0.25)
        assert spiky == pytest.approx(ridge)


def test_eigenlearning_predicts_nothing_from_rounding_errors():
    assert math.isnan(predicted_risk(Gaussian(), 0.0, 200, 1, np.zeros(1), 0.25))
