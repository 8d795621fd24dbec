from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.linalg import expm
from scipy.spatial.distance import cdist

from spikecli.core.errors import InputError, NumericalError, SettingError
from spikecli.kernels import Gaussian, Laplace
from spikecli.solvers import (
    AutoSolver,
    ConjugateGradients,
    Filter,
    GradientDescent,
    GradientFlow,
    System,
)
from spikecli.solvers.iterative.chebyshev import ChebyshevFactor


def rows(n):
    """Two targets at n points of the square, of which ten are repeated."""
    rng = np.random.default_rng(0)
    x = rng.random((n, 2))
    x[:10] = x[10:20]
    return x, np.column_stack([x[:, 0] + rng.normal(size=n), 1e6 * x[:, 1]])


def solved(solver, x, y, estimator, kernel=None):
    system = System.merge(torch.from_numpy(x), torch.from_numpy(y))
    solution = solver.solve(system, kernel or Laplace(), estimator)
    return solution, solution.fitted[system.rows].numpy()


def relative_errors(found, expected, y):
    return np.linalg.norm(found - expected, axis=0) / np.linalg.norm(y, axis=0)


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
@pytest.mark.parametrize("t", [0, 1e-3, 10, 1e4, 1e7])
def test_the_flow_is_within_its_bound_of_the_matrix_exponential(t, tol):
    x, y = rows(60)
    solution, fitted = solved(ConjugateGradients(tol), x, y, GradientFlow(t=t))
    expected = y - expm(-2 * t / 60 * np.exp(-cdist(x, x))) @ y
    assert relative_errors(fitted, expected, y).max() <= solution.details["error_bound"] <= tol
    assert solution.details["ridge_solves"] <= 16


@pytest.mark.parametrize(("lr", "steps", "ridge"), [(None, 1, 0), (None, 300, 0), (1.2, 50, 0.5)])
def test_descent_is_that_of_the_plain_loop(lr, steps, ridge):
    x, y = rows(60)
    matrix, c = np.exp(-cdist(x, x)), np.zeros_like(y)
    rate = lr or 60 / np.linalg.eigvalsh(matrix)[-1] / 2
    for _ in range(steps):
        c += 2 * rate / 60 * (y - matrix @ c - ridge * c)
    solution, fitted = solved(ConjugateGradients(), x, y, GradientDescent(ridge, lr, steps))
    assert solution.details["lr"] == pytest.approx(rate, rel=1e-9, abs=0)
    assert relative_errors(fitted, matrix @ c, y).max() <= 1e-6


@pytest.mark.cuda
def test_the_flow_is_the_same_on_a_gpu():
    x, y = map(torch.from_numpy, rows(60))
    on_cpu, on_gpu = (
        ConjugateGradients().solve(System.merge(x.to(at), y.to(at)), Laplace(), GradientFlow())
        for at in ("cpu", "cuda")
    )
    assert relative_errors(on_gpu.fitted.cpu().numpy(), on_cpu.fitted.numpy(), y).max() < 2e-6


@pytest.mark.slow
def test_a_crowded_top_of_the_spectrum_is_bounded_and_not_resolved():
    x = torch.arange(600, dtype=torch.float64)[:, None]
    factor = ChebyshevFactor(System.merge(x, x), Laplace(), GradientFlow(), ConjugateGradients())
    excess = factor.largest / np.linalg.eigvalsh(np.exp(-cdist(x, x)))[-1] - 1
    assert 0 < excess <= 1e-3


def test_an_unstable_rate_is_refused():
    with pytest.raises(SettingError, match="unstable"):
        solved(ConjugateGradients(), *rows(60), GradientDescent(lr=100.0))


def test_what_the_solves_cannot_reach_is_an_error():
    with pytest.raises(NumericalError):
        solved(ConjugateGradients(), *rows(60), GradientFlow(t=1e18), Gaussian())


@pytest.mark.slow
def test_auto_takes_the_series_and_reports_its_fallback():
    assert solved(AutoSolver(), *rows(600), GradientFlow())[0].solver == "chebyshev"
    solution, _ = solved(AutoSolver(), *rows(600), GradientFlow(t=1e18), Gaussian())
    assert (solution.solver, solution.details["fallback_from"]) == ("spectral", "chebyshev")


def test_a_users_filter_gets_the_whole_spectrum():
    @dataclass(frozen=True)
    class TopThree(Filter):
        def gain(self, mu, n):
            return (mu >= mu.topk(3).values[-1]) / mu

    assert solved(AutoSolver(), *rows(600), TopThree())[0].solver == "spectral"
    with pytest.raises(InputError, match="whole spectrum"):
        solved(ConjugateGradients(), *rows(60), TopThree())
