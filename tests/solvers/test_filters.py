"""Each estimator against an independent method, on data with repeated inputs."""

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from sklearn.kernel_ridge import KernelRidge

from spikecli.core.errors import SettingError
from spikecli.kernels import Gaussian, Laplace
from spikecli.solvers import DenseSolver, GradientDescent, GradientFlow, Ridge, Ridgeless, System

RNG = np.random.default_rng(0)
X = torch.from_numpy(RNG.normal(size=(12, 2)))[[*range(12), 3, 3, 7]]
Y, QUERIES = torch.from_numpy(RNG.normal(size=15)), torch.from_numpy(RNG.normal(size=(6, 2)))
K, CROSS = Laplace()(X, X).numpy(), Laplace()(QUERIES, X).numpy()


def predict(estimator, kernel=None):
    kernel, system = kernel or Laplace(), System.merge(X, Y)
    return kernel(QUERIES, system.x) @ DenseSolver().solve(system, kernel, estimator).coefficients


def velocity(coefficients, ridge):
    return -2 / len(X) * (K @ coefficients + ridge * coefficients - Y.numpy())


def test_ridge_matches_scikit_learn():
    expected = KernelRidge(alpha=0.3, kernel="rbf", gamma=1 / 0.8).fit(X, Y).predict(QUERIES)
    np.testing.assert_allclose(predict(Ridge(0.3), Gaussian(0.8)), expected, rtol=0, atol=1e-12)


def test_ridgeless_matches_the_pseudo_inverse():
    expected = CROSS @ np.linalg.pinv(K, rcond=1e-12) @ Y.numpy()
    np.testing.assert_allclose(predict(Ridgeless()), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("ridge", [0, 0.2])
def test_the_flow_matches_an_ode_solver(ridge):
    path = solve_ivp(lambda _, c: velocity(c, ridge), (0, 30), np.zeros(15), rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(
        predict(GradientFlow(ridge, 30)), CROSS @ path.y[:, -1], rtol=0, atol=1e-9
    )


@pytest.mark.parametrize("ridge", [0, 0.2])
@pytest.mark.parametrize("share_of_limit", [1e-9, 0.5, 0.99])
def test_descent_matches_literal_steps(ridge, share_of_limit):
    rate, coefficients = share_of_limit * 15 / (np.linalg.eigvalsh(K)[-1] + ridge), np.zeros(15)
    for _ in range(41):
        coefficients += rate * velocity(coefficients, ridge)
    np.testing.assert_allclose(
        predict(GradientDescent(ridge, rate, 41)), CROSS @ coefficients, 1e-10
    )


def test_descent_defaults_to_half_its_stability_limit_and_refuses_more_than_all():
    limit = 15 / np.linalg.eigvalsh(K)[-1]
    solution = DenseSolver().solve(System.merge(X, Y), Laplace(), GradientDescent())
    assert solution.details["lr"] == pytest.approx(limit / 2)
    with pytest.raises(SettingError, match="unstable"):
        predict(GradientDescent(lr=1.001 * limit))


def test_a_zero_eigenvalue_has_the_limiting_gain():
    mu = torch.tensor([0.0, 1e-300, 1.0], dtype=torch.float64)
    assert GradientFlow(t=3).gain(mu, 4)[:2].tolist() == pytest.approx([1.5, 1.5])
    assert GradientDescent(lr=0.1, steps=6).gain(mu, 4)[:2].tolist() == pytest.approx([0.3, 0.3])
