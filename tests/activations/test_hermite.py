import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy import integrate, special

from spikecli.activations import Activation, Hermite, ReLU, Sine, SpikyReLU, Tabulated
from spikecli.activations.hermite import HermiteSum
from spikecli.activations.power_series import power_series
from spikecli.activations.quadrature import expand
from spikecli.core.errors import InputError, NumericalError, SpikeWarning
from spikecli.kernels import (
    Dirac,
    Gaussian,
    Kernel,
    Laplace,
    Matern,
    Multiscale,
    ReluNNGP,
    ReluNTK,
    Spectral,
    Spike,
)

Z = torch.linspace(-4, 4, 41, dtype=torch.float64)
ONE = torch.ones(1, dtype=torch.float64)
SPIKY = Gaussian(1.0) + 0.1 * Spike(Gaussian(0.01))


@dataclass(frozen=True)
class Cubic(Kernel):
    constant: float = 1.0

    def __call__(self, x, z):
        return (self.constant + x @ z.T) ** 3


class FirstCoordinate(Kernel):
    def __call__(self, x, z):
        return x[:, :1] @ z[:, :1].T


class OwnLaplace(Laplace):
    pass


class Square(Activation):
    def __call__(self, z):
        return z * z


@pytest.mark.parametrize(
    ("kernel", "limit", "expected"),
    [
        (Gaussian(0.05), "ntk", [0.16617020826, 0.15916091543, -0.15565678453, -0.14742169609]),
        (SPIKY, "ntk", [-0.80695976117, 0.71429503463, 0.97156088876, 0.52108104744]),
        (Gaussian(0.05), "nngp", [0.91393334288, 1.0, -1.0204696044, -1.0600904053]),
        (SPIKY, "nngp", [-1.5725046036, 1.316227766, 1.8570937516, 0.32578355112]),
    ],
)
def test_reference_values(kernel, limit, expected):
    values = Hermite(kernel, limit)(ONE.new_tensor([-2.0, 0.0, 0.5, 1.5]))
    assert values.tolist() == pytest.approx(expected, abs=1e-9, rel=0)


def test_single_polynomials():
    assert HermiteSum.apply(ONE, torch.eye(401).double()[400]) == pytest.approx(0.1021971562)
    assert (HermiteSum.apply(Z, ONE) == 1).all()


@pytest.mark.parametrize("gamma", [2.0, 0.05, 1 / 5000, 1e-5])
def test_equations_6_and_7(gamma):
    nngp, ntk = Hermite(Gaussian(gamma), "nngp"), Hermite(Gaussian(gamma), "ntk")
    sine = math.sqrt(2) * torch.sin(math.sqrt(2 / gamma) * Z + math.pi / 4)
    assert (nngp(Z) - sine).abs().max() < 1e-10
    assert (Sine(1, gamma, "nngp")(Z) - sine).abs().max() < 1e-14
    assert nngp.coefficients().square().sum() == pytest.approx(1, rel=1e-12, abs=0)
    norm = gamma / 2 * -math.expm1(-2 / gamma)
    assert ntk.coefficients().square().sum() == pytest.approx(norm, rel=1e-12, abs=0)
    assert ntk.details()["dropped_mass"] < 1e-14


def test_equation_8_improves_as_gamma_falls():
    misses = [
        (Hermite(Gaussian(gamma))(Z) - Sine(1, gamma)(Z)).abs().max() / math.sqrt(gamma)
        for gamma in (1e-2, 1e-4)
    ]
    assert misses[1] < misses[0] / 5 < 0.05


@pytest.mark.parametrize("limit", ["ntk", "nngp"])
@pytest.mark.parametrize("signs", ["plus", "alternating"])
def test_closed_forms_of_a_lone_gaussian_are_its_series(limit, signs):
    closed = Hermite(0.5 * Gaussian(0.2), limit, signs)
    torch.testing.assert_close(closed(Z), closed.replace(order=200)(Z), atol=1e-13, rtol=1e-11)


def test_equation_h2_and_its_ntk_twin_keep_their_digits_when_tiny():
    gamma = 0.005
    nngp = Hermite(Gaussian(gamma), "nngp", "plus")(Z)
    torch.testing.assert_close(nngp, torch.exp(20 * Z - 400), atol=0, rtol=1e-12)

    def integrand(u):
        return math.exp(-u * u - 1 / gamma + 80 * math.exp(-u * u) - math.exp(-2 * u * u) / gamma)

    expected = 2 / math.sqrt(math.pi) * integrate.quad(integrand, 0, 8, epsabs=0, epsrel=1e-12)[0]
    found = Hermite(Gaussian(gamma), "ntk", "plus")(4 * ONE).item()
    assert found == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    "kernel",
    [Laplace(1.5), Matern(0.7, 2.0), Matern(2, 40.3), ReluNTK(3, 0.5), ReluNNGP(2), Cubic()],
    ids=str,
)
def test_power_series_sum_to_their_kernels(kernel):
    angles = torch.linspace(0.5, 2.6, 7, dtype=torch.float64)
    points = torch.stack([angles.cos(), angles.sin()], dim=1)
    expected = kernel(points, points.new_tensor([[1.0, 0.0]]))[:, 0]
    found = np.polynomial.polynomial.polyval(angles.cos().numpy(), power_series(kernel, 400))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


def test_a_coefficient_that_is_0_stays_0():
    """Its square root would turn a rounding of 1e-16 into 1e-8."""
    series = power_series(ReluNNGP(2), 101)
    assert not series[3::2].any()
    assert series[::2].all()


def test_dropped_mass_of_laplace_follows_its_tail():
    details = Hermite(Laplace(1.0)).details()
    tail = math.sqrt(2 / math.pi / details["order"])
    assert details["dropped_mass"] == pytest.approx(tail, rel=1e-3, abs=0)


@pytest.mark.parametrize(
    ("kernel", "order", "message"),
    [
        (Gaussian(1.0) + 1e-4 * Spike(Laplace(2e-4)), "auto", "drops"),
        (Gaussian(1.0) + Spike(Dirac()), "auto", "drops 100.0%"),
        (Gaussian(0.01), 100, "drops"),
        (Gaussian(1e-12), "auto", "terms"),
        (0 * Gaussian(1.0), "auto", "not 0"),
        (Cubic(-1.0), "auto", "cannot expand"),
        (FirstCoordinate(), "auto", "cannot expand"),
        (OwnLaplace(), "auto", "cannot expand"),
        (Multiscale(), "auto", "too slowly.*kernel=spiky_gaussian"),
        (Spectral(d=2), "auto", "on one sphere.*kernel=spiky_gaussian"),
    ],
)
def test_refusals(kernel, order, message):
    with pytest.raises(InputError, match=message):
        Hermite(kernel, order=order)


def test_a_series_is_not_summed_where_rounding_swamps_it():
    with pytest.raises(NumericalError, match="±8"):
        Hermite(SPIKY)(12 * ONE)


def test_random_signs_follow_the_seed_and_are_warned_of_in_a_network():
    first = Hermite(SPIKY, signs="random", seed=1)
    assert torch.equal(first.coefficients()[:301], first.replace(order=300).coefficients())
    assert not torch.equal(first.coefficients(), first.replace(seed=2).coefficients())
    with pytest.warns(SpikeWarning, match="bialternating"):
        first.for_network()


def test_the_split_is_proposition_12():
    signal, spike = Hermite(SPIKY).split(Z)
    assert (signal - Hermite(Gaussian(1.0))(Z)).abs().max() < 1e-12
    assert (spike - math.sqrt(0.1) * Hermite(Gaussian(0.01))(Z)).abs().max() < 1e-12


def test_derivatives():
    z = Z[::8].clone().requires_grad_()
    assert torch.autograd.gradcheck(Hermite(SPIKY), z)
    assert torch.autograd.gradgradcheck(Hermite(SPIKY), z)


def test_a_table_is_as_accurate_near_0_where_the_tails_are_huge():
    class Steep(Activation):
        def __call__(self, z):
            return (40 * z).sin() + (z**2 / 2).exp()

    z = torch.linspace(-1, 1, 1001, dtype=torch.float64)
    exact = Steep()(z)
    assert (Tabulated.of(Steep(), 8.0)(z) - exact).abs().max() <= 1e-5 * exact.abs().max()


def test_the_table_keeps_its_stated_error():
    activation = Hermite(Gaussian(1.0) + Spike(Gaussian(1 / 5000)), "nngp")
    table = activation.for_network()
    z = torch.from_numpy(np.random.default_rng(0).uniform(-8, 8, 500)).requires_grad_()
    exact, found = activation(z), table(z)
    assert 0 < table.error < 1e-5
    assert (found - exact).abs().max() < 1.1 * table.error * exact.abs().max()
    slopes = [torch.autograd.grad(values.sum(), z)[0] for values in (exact, found)]
    assert (slopes[0] - slopes[1]).abs().max() < 1e-4 * slopes[0].abs().max()
    assert table(20 * ONE) == table(8 * ONE)


@pytest.mark.parametrize("activation", [ReLU(), Sine(2, 0.01, "nngp"), SpikyReLU(0.5, 0.02)])
def test_closed_coefficients_match_quadrature(activation):
    found = activation.coefficients()[:400]
    assert (found - expand(activation, ONE, 399)[0][0]).abs().max() < 1e-12


def test_a_users_activation_gets_coefficients_and_a_split():
    expected = [1, 0, math.sqrt(special.factorial(2)), 0]
    assert Square().coefficients()[:4].tolist() == pytest.approx(expected, abs=1e-13)
    assert not Square().split(Z).spike.any()


def test_the_papers_activation():
    expected = Z.relu() + 0.01 * (torch.sin(100 * Z) + torch.cos(100 * Z))
    torch.testing.assert_close(SpikyReLU()(Z), expected)
    torch.testing.assert_close(SpikyReLU().split(Z).whole, expected)


def test_an_expansion_has_gradients_after_one_in_inference_mode():
    scales = torch.ones(1, dtype=torch.float64, requires_grad=True)
    with torch.inference_mode():
        expand(torch.tanh, scales, 37)
    coefficients, _ = expand(torch.square, scales, 37)
    (slope,) = torch.autograd.grad(coefficients[0, 0], scales)
    assert slope.item() == pytest.approx(2, rel=1e-12, abs=0)  # E (sz)² = s².
