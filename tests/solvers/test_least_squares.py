"""Kernels of finite rank, against NumPy's least squares and the plain kernel matrix."""

import numpy as np
import pytest
import torch
from scipy import linalg

from spikecli.activations import RandomFeatures, SpikyReLU
from spikecli.core.errors import PseudoInverseWarning
from spikecli.core.seeds import Draw
from spikecli.data import Standardize
from spikecli.kernels import Gaussian, LinearKernel, Polynomial, ReluNNGP, Transformed
from spikecli.kernels.features import FeatureMap
from spikecli.solvers import (
    AutoSolver,
    DenseSolver,
    GradientDescent,
    GradientFlow,
    PreciseSolver,
    Ridge,
    Ridgeless,
    Spectrum,
    System,
)
from spikecli.solvers.direct.dense import KernelMatrix
from spikecli.solvers.direct.least_squares import FeatureFactor


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def fitted(kernel, x, y, estimator=None, solver=None):
    system = System.merge(x, y)
    solution = (solver or AutoSolver()).solve(system, kernel, estimator or Ridgeless())
    return solution, solution.model(kernel, system.x)


@pytest.mark.parametrize(
    "kernel",
    [
        Polynomial(4, 0.3, 2.0),
        Polynomial(3, offset=0),
        2 * LinearKernel(0.5) + Transformed(Polynomial(), Standardize((0, 1, 0), (1, 2, 3))),
    ],
)
def test_the_features_give_the_kernel(kernel):
    x, features = normal(9, 3), FeatureMap.of(kernel)
    assert features(x).shape == (9, features.width(x))
    torch.testing.assert_close(features(x) @ features(x).T, kernel(x, x), rtol=1e-11, atol=1e-12)


def test_a_subclass_with_other_values_has_no_features():
    class Squared(LinearKernel):
        def __call__(self, x, z):
            return (x @ z.T) ** 2

    assert FeatureMap.of(Squared()) is None


@pytest.mark.parametrize(
    ("n", "name", "details"),
    [(5, "cholesky", {}), (7, "least_norm", {"rank": 6}), (50_000, "least_norm", {"rank": 6})],
)
def test_the_linear_fit_is_least_squares_of_least_norm(n, name, details):
    x, y = normal(n, 8), normal(n, 2, seed=1)
    x[:, 6], x[:, 7] = x[:, 0] - x[:, 1], 0
    solution, model = fitted(LinearKernel(), x, y)
    beta = np.linalg.lstsq(x, y, rcond=None)[0]
    np.testing.assert_allclose(model.predict(torch.eye(8).double()), beta, rtol=1e-9, atol=1e-13)
    assert (solution.solver, solution.details) == (name, details)
    assert solution.rkhs_norm == pytest.approx(np.linalg.norm(beta))


@pytest.mark.parametrize(("n", "name"), [(20, "features"), (21, "least_norm")])
def test_a_condition_number_whose_square_is_beyond_float64_needs_no_substitute(n, name):
    left, right = torch.linalg.qr(normal(n, 20)).Q, torch.linalg.qr(normal(20, 20, seed=1)).Q
    sizes, y = torch.logspace(0, -9, 20, dtype=torch.float64), normal(n, seed=2)
    solution, model = fitted(LinearKernel(), left * sizes @ right.T, y)
    assert solution.solver == name
    torch.testing.assert_close(model.predict(right.T), left.T @ y / sizes, rtol=1e-4, atol=0)


def test_a_rank_that_the_sphere_lowers_is_natural():
    x = normal(60, 3)
    x /= x.norm(dim=1, keepdim=True)
    assert fitted(Polynomial(3), x, normal(60))[0].details == {"rank": 16}  # 1 + 3 + 5 + 7.
    assert Spectrum.of(System.merge(x, x), Polynomial(3)).rank == 16


@pytest.mark.parametrize(
    ("kernel", "x"),
    [
        (Polynomial(40), normal(80, 1) / 5),
        (LinearKernel(), normal(80, 2) * torch.tensor([1, 1e-20])),
    ],
)
def test_a_rank_that_rounding_lowers_makes_a_substitute(kernel, x):
    with pytest.warns(PseudoInverseWarning, match="singular values dropped"):
        assert fitted(kernel, x, normal(80, seed=1))[0].details["substitute"]
    assert Spectrum.of(System.merge(x, x), kernel).rank is None


@pytest.mark.parametrize("estimator", [Ridge(0.3), GradientFlow(0.3, 5), GradientDescent(0.3)])
def test_the_factor_is_that_of_the_matrix_of(estimator):
    x, kernel = normal(50, 2), Polynomial()
    x[:5] = x[-1]
    system, z = System.merge(x, normal(50, 2, seed=1)), normal(4, 2, seed=2)
    ours = DenseSolver().factorize(system, kernel, estimator.with_ridge(7)).with_ridge(0.3)
    matrix = KernelMatrix(system, lambda: system.matrix(kernel))
    plain = DenseSolver().factorize_matrix(matrix, estimator)
    assert isinstance(ours, FeatureFactor)

    def answers(factor):
        solution = factor.solution(system.y)
        return (
            (solution.coefficients, solution.fitted, solution.rkhs_norms, solution.details),
            (solution.model(kernel, system.x).predict(z), factor.weights(kernel, system.x, z)),
            (factor.inverse_diagonal(), factor.logdet()),
        )

    torch.testing.assert_close(answers(ours), answers(plain), rtol=1e-8, atol=1e-10)


def test_a_tiny_ridge_loses_no_digits():
    x, y = normal(200, 5), normal(200, seed=1)
    beta = fitted(LinearKernel(), x, y, Ridge(1e-13))[1].predict(torch.eye(5).double())
    np.testing.assert_allclose(beta, linalg.lstsq(x, y)[0], rtol=1e-10)


@pytest.mark.parametrize("kernel", [LinearKernel(0.3), Polynomial(3, 0.7, 0.3)])
def test_ball_arithmetic_agrees(kernel):
    x, y = normal(8, 2), normal(8, seed=1)
    models = (fitted(kernel, x, y, Ridge(0.1), s)[1] for s in (PreciseSolver(), DenseSolver()))
    torch.testing.assert_close(*(model.predict(x / 2) for model in models), rtol=1e-9, atol=0)


def test_wide_random_features_have_the_relu_kernel_and_the_spike():
    x = normal(6, 3)
    x /= x.norm(dim=1, keepdim=True)
    x[1] = torch.nn.functional.normalize(x[0] + 0.03 * x[1], dim=0)
    recipe = RandomFeatures(SpikyReLU(0.5, 1e-3, "nngp"), width=100_000)
    layer, _ = recipe.drawn(4 * x, Draw())
    limit = 0.5 * ReluNNGP(2) + 0.5 * Gaussian(1e-3)
    torch.testing.assert_close(layer(4 * x, 4 * x), limit(x, x), rtol=0, atol=0.025)
    assert recipe.replace(width=9).drawn(4 * x, Draw())[0].weights.equal(layer.weights[:9])
    assert not recipe.drawn(4 * x, Draw(repeat=1))[0].weights.equal(layer.weights)


def test_a_bias_is_a_further_coordinate():
    x = normal(6, 3) / 4
    layer, _ = RandomFeatures(width=100_000, gain=2.0, bias=0.7).drawn(x, Draw())
    longer = torch.cat([2 * x, x.new_full((6, 1), 0.7)], dim=1)
    torch.testing.assert_close(layer(x, x), 0.5 * ReluNNGP(2)(longer, longer), rtol=0.05, atol=0)


@pytest.mark.parametrize("n", [10, 40])
def test_the_signal_of_spiky_features_is_relu_with_the_same_weights(n):
    x, y, z = normal(n, 3), normal(n, seed=1), normal(5, 3, seed=2)
    layer, _ = RandomFeatures(SpikyReLU(limit="nngp"), width=20, bias=1).drawn(x, Draw())
    weights = torch.from_numpy(linalg.lstsq(layer.features(x), y)[0])
    parts = fitted(layer, x, y)[1].split(z)
    relu = (z @ layer.weights.T + layer.biases).relu() / 20**0.5
    torch.testing.assert_close(parts.signal, relu @ weights)
    torch.testing.assert_close(parts.whole, layer.features(z) @ weights)
