import math

import mpmath
import numpy as np
import pytest
import torch
from sklearn.gaussian_process import kernels as sklearn_kernels

from spikecli.kernels import Dirac, Gaussian, Laplace, Matern

X = torch.from_numpy(np.random.default_rng(0).normal(size=(12, 3)))


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (Laplace(0.7), sklearn_kernels.Matern(0.7, nu=0.5)),
        (Gaussian(0.7), sklearn_kernels.RBF(math.sqrt(0.7 / 2))),
        *[(Matern(0.7, nu), sklearn_kernels.Matern(0.7, nu=nu)) for nu in (0.3, 1, 1.5, 3.5, 4.2)],
    ],
)
def test_matches_scikit_learn(kernel, reference):
    np.testing.assert_allclose(kernel(X, X), reference(X.numpy()), rtol=1e-11)


@pytest.mark.parametrize("nu", [0.01, 2, 40.5, 400.25])
@pytest.mark.parametrize("r", [1e-12, 1e-3, 1.0, 6.0])
def test_matern_holds_where_the_bessel_function_overflows(nu, r):
    with mpmath.workdps(40):
        z = mpmath.sqrt(2 * nu) * r
        exact = mpmath.mpf(2) ** (1 - nu) / mpmath.gamma(nu) * z**nu * mpmath.besselk(nu, z)
    value = Matern(nu=nu).profile(torch.tensor(r, dtype=torch.float64))
    assert value.item() == pytest.approx(float(exact), rel=1e-11, abs=0)


@pytest.mark.parametrize("spike", [Laplace(1e-12), Gaussian(1e-24), Matern(1e-12, 0.8), Dirac()])
def test_the_thinnest_spike_is_exactly_the_identity(spike):
    x = torch.cat([X, X + 100])
    assert torch.equal(spike(x, x), torch.eye(len(x), dtype=torch.float64))


def test_the_dirac_kernel_tells_any_two_points_apart():
    x = torch.tensor([[0.0], [1e-150]], dtype=torch.float64)
    assert Dirac()(x, x).tolist() == [[1, 0], [0, 1]]


def test_a_distance_of_1e_minus_12_is_resolved():
    x = torch.tensor([[1.0, 0.0], [1.0, 1e-12]], dtype=torch.float64)
    assert Laplace(1e-12)(x, x)[0, 1].item() == pytest.approx(math.exp(-1), rel=1e-14, abs=0)
