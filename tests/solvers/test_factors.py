"""One suite for every solver's factor, against SciPy."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy import linalg
from scipy.spatial.distance import cdist

from spikecli import solvers
from spikecli.core.errors import InputError, PseudoInverseWarning
from spikecli.kernels import Gaussian, Laplace, Spike
from spikecli.solvers import (
    AutoSolver,
    ConjugateGradients,
    DenseSolver,
    GradientFlow,
    PreciseSolver,
    Ridge,
    Ridgeless,
    Solution,
    Solver,
    System,
)
from spikecli.solvers.direct import dense
from spikecli.solvers.iterative import cg, preconditioners

KERNEL, TOL = Laplace(3.0) + 0.1 * Spike(Laplace(1e-8)), 1e-10
# Gradient flow for an endless time is ridge regression, by way of the eigendecomposition.
FACTORS = {
    "cholesky": (DenseSolver(TOL), Ridge(0.5)),
    "spectral": (DenseSolver(TOL), GradientFlow(0.5, 1e12)),
    "cg": (ConjugateGradients(TOL), Ridge(0.5)),
    "auto": (AutoSolver(TOL), Ridge(0.5)),
    "precise": (PreciseSolver(), Ridge(0.5)),
}


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def merged(coordinates, n=200):
    """With repeated inputs, and targets of very different sizes, of which one is 0."""
    x = normal(n, coordinates) / coordinates**0.5
    x[:20] = x[-5:].repeat(4, 1)
    return System.merge(x, normal(n, 4, seed=1) * torch.tensor([1, 1e-9, 0, 1e9]))


def matrix(system, ridge):
    return np.exp(-cdist(system.x, system.x) / 3) + np.diag(0.1 + ridge / system.counts.numpy())


def assert_columns_close(found, expected):
    assert found.shape == expected.shape
    assert (abs(found.numpy() - expected).max(axis=0) <= 1e-8 * abs(expected).max(axis=0)).all()


def test_every_solver_is_in_this_suite():
    exported = [getattr(solvers, name) for name in solvers.__all__]
    kinds = {kind for kind in exported if issubclass(kind, Solver)} - {Solver}
    assert kinds == {type(solver) for solver, _ in FACTORS.values()}


@pytest.mark.parametrize("coordinates", [3, 200])
@pytest.mark.parametrize("name", FACTORS)
def test_a_factor_is_the_inverse_at_its_own_and_at_other_ridges(fast_paths, name, coordinates):
    (solver, estimator), system = (
        FACTORS[name],
        merged(coordinates, 60 if name == "precise" else 200),
    )
    first, other = solver.factorize(system, KERNEL, estimator), normal(len(system.x), 2, seed=2)
    for factor, ridge in [(first, 0.5), (first.with_ridge(0), 0), (first.with_ridge(40), 40)]:
        a = matrix(system, ridge)
        solution = factor.solution(system.y)
        assert_columns_close(solution.coefficients, linalg.solve(a, system.y))
        assert_columns_close(solution.fitted, matrix(system, 0) @ solution.coefficients.numpy())
        assert solution.residual <= TOL
        assert_columns_close(factor.solve(other[:, 0]), linalg.solve(a, other[:, 0]))
        expected = (other.numpy() * linalg.solve(a, other)).sum(axis=0)
        assert_columns_close(factor.quadratic(other), expected)
        if solution.solver not in ("cg", "precise"):
            assert_columns_close(factor.inverse_diagonal(), np.diag(linalg.inv(a)))
            assert factor.logdet() == pytest.approx(
                np.log(linalg.eigvalsh(a)).sum(), rel=1e-10, abs=0
            )


@pytest.mark.parametrize("question", ["inverse_diagonal", "logdet"])
def test_cg_says_what_it_cannot_give(question):
    factor = ConjugateGradients().factorize(merged(3), KERNEL, Ridge())
    with pytest.raises(InputError, match="needs a dense factor"):
        getattr(factor, question)()


@pytest.mark.parametrize(
    ("name", "owner", "work"),
    [
        ("cholesky", System, "matrix"),
        ("spectral", dense.Spectrum, "of_matrix"),
        ("cg", cg, "Sketch"),
        ("cg", preconditioners, "nystrom"),
        ("cg", preconditioners, "ordered_neighbours"),
    ],
)
def test_another_ridge_repeats_no_work_that_it_can_share(monkeypatch, name, owner, work):
    calls, original = [], getattr(owner, work)
    monkeypatch.setattr(owner, work, lambda *given: calls.append(1) or original(*given))
    (solver, estimator), system = FACTORS[name], merged(3)
    factor = solver.factorize(system, Laplace(), estimator)
    for ridge in (1e-4, 2e-4, 3e-4):
        factor.with_ridge(ridge).solve(system.y)
    assert len(calls) == 1


def test_each_target_gets_cholesky_if_that_serves_it():
    x = torch.linspace(0, 1, 10, dtype=torch.float64)[:, None]
    factor = DenseSolver().factorize(System.merge(x, x), Gaussian(), Ridgeless())
    with pytest.warns(PseudoInverseWarning):
        assert factor.solution((-1.0) ** torch.arange(10).double()).solver == "pseudo_inverse"
    assert factor.solution(Gaussian()(x, x[:1])).solver == "cholesky"
    assert factor.with_ridge(1.0).solution(x).solver == "cholesky"


def test_a_solver_that_defines_solve_alone_still_fits():
    from spikecli.core.seeds import Draw
    from spikecli.data import GaussianNoise, Linear, Sphere, Synthetic
    from spikecli.methods import KernelMethod

    @dataclass(frozen=True)
    class Mine(Solver):
        def solve(self, system, kernel, estimator):
            c = torch.linalg.solve(kernel(system.x, system.x), system.y)
            return Solution(c, system.y, "mine", system.residual(c, system.y, 0.0))

    data = Synthetic(Sphere(2), Linear(), GaussianNoise(), 30, 5).load(Draw())
    fit = KernelMethod(Laplace(), solver=Mine()).fit(data)
    assert fit.details["solver"] == "mine"
    torch.testing.assert_close(fit.model.predict(data.train.inputs), data.train.y)
