"""The multipole sum on a line and on the circle, against plain sums in extended precision."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from spikecli.core.hardware import use_threads
from spikecli.geometry.points import Points
from spikecli.kernels import Laplace, Matern, Radial, ReluNTK
from spikecli.operators import Request, line, offer_for, operator_for, product_of
from spikecli.solvers import AutoSolver, Ridge, System

needs_more_digits = pytest.mark.skipif(
    np.finfo(np.longdouble).eps > 1e-18, reason="long double is float64 here"
)


@dataclass(frozen=True)
class Own(Radial):
    function: object

    def profile(self, r):
        return self.function(r)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def circle(angles):
    return np.hstack([np.cos(angles), np.sin(angles)])


SHAPES = {
    "line": lambda n, seed: normal(n, 1, seed=seed),
    "far off": lambda n, seed: 1e6 + normal(n, 1, seed=seed),
    "all scales": lambda n, seed: np.exp(6 * normal(n, 1, seed=seed)),
    "ties": lambda n, seed: normal(n, 1, seed=seed).round(),
    "circle": lambda n, seed: circle(9 * normal(n, 1, seed=seed)),
    "arc across the cut": lambda n, seed: circle(math.pi + normal(n, 1, seed=seed) / 1000),
}


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr("spikecli.operators.near.plan._LEAST_PAIRS", 0)


def multipoles(kernel, x, z):
    z = Points(torch.tensor(z))
    return line.offer(kernel, Request(z if x is None else Points(torch.tensor(x)), z)).build()


def laplace_sums(x, z, c, bandwidth=1.0):
    differences = x.astype(np.longdouble)[:, None] - z
    return np.exp(-np.sqrt((differences**2).sum(axis=2)) / bandwidth) @ c


@needs_more_digits
@pytest.mark.parametrize("bandwidth", [0.03, 3.0])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_product_is_within_its_error_and_the_near_pairs_rounding(shape, bandwidth):
    x, z = SHAPES[shape](900, 1), SHAPES[shape](1500, 2)
    c = np.column_stack([normal(1500), np.ones(1500)])
    for targets in (x, None):
        operator, rows = multipoles(Laplace(bandwidth), targets, z), z if targets is None else x
        found, error = operator.matmul(torch.tensor(c)).numpy(), operator.error(torch.tensor(c))
        misses = np.abs(found[::20] - laplace_sums(rows[::20], z, c, bandwidth))
        assert (misses <= error.numpy() + 2e-15 * np.abs(found).max(axis=0)).all()
        assert (error.numpy() < 1e-12 * np.abs(c).sum(axis=0)).all()


@needs_more_digits
def test_huge_opposite_coefficients_cost_less_than_a_plain_sums_rounding():
    z, c = np.sort(normal(2000, 1), axis=0), normal(2000, 1, seed=1)
    z[1001], c[1000], c[1001] = z[1000] + 1e-10, 1e10, -1e10
    x = 1 + np.abs(normal(400, 1, seed=2))
    operator = multipoles(Laplace(), x, z)
    exact, plain = laplace_sums(x[:50], z, c), np.exp(-np.abs(x[:50] - z.T)) @ c
    misses = operator.matmul(torch.tensor(c)).numpy()[:50] - exact
    assert np.abs(misses).max() < np.abs(plain - exact).max() / 4
    assert operator.error(torch.tensor(c)) < 1e-10


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        (Matern(0.5, 0.7), "line"),
        (Own(lambda r: torch.sinc(3 * r)), "line"),
        (Own(lambda r: (1 - r / 1.37).clamp(min=0)), "line"),
        (Laplace() + Laplace(1e-4), "circle"),
        (ReluNTK(3), "circle"),
    ],
    ids=["any order", "waves", "a kink within", "a spike on it", "a kink at the antipode"],
)
def test_any_profile_is_summed(kernel, shape):
    z, c = torch.tensor(SHAPES[shape](3000, 0)), torch.tensor(normal(3000, 1))
    found = multipoles(kernel, None, z.numpy()).matmul(c)
    torch.testing.assert_close(found[::30], kernel(z[::30], z) @ c, rtol=0, atol=1e-11)


def test_tiny_values_far_away_keep_their_digits():
    z, c = torch.tensor(normal(20_000, 1)), torch.ones(20_000, dtype=torch.float64)
    x = torch.linspace(0, 300, 10_000, dtype=torch.float64)[:, None]
    assert offer_for(Laplace(), Request(Points(x), Points(z))).name == "multipoles"
    expected = Laplace()(x[::100], z) @ c
    torch.testing.assert_close(product_of(Laplace(), x, z, c)[::100], expected, rtol=1e-7, atol=0)


def test_an_error_below_a_plain_sums_rounding_is_not_summed_again():
    x, c = normal(20_000, 1), torch.zeros(20_000, 1, dtype=torch.float64)
    x[1], c[0], c[1] = x[0] + 1e-10, 1e10, -1e10
    z = Points(torch.tensor(x))
    operator = operator_for(Laplace(), Request(z, z, accuracy=1e-20, in_norm=True))
    operator.matmul(c)
    assert operator.summation == "multipoles"
    operator.matmul(torch.ones_like(c))
    assert operator.summation == "pairs"


def test_the_threads_do_not_change_the_sum():
    operator, c = multipoles(Laplace(), None, normal(2000, 1)), torch.tensor(normal(2000, 2))
    with use_threads(3):
        shared = operator.matmul(c)
    assert torch.equal(shared, operator.matmul(c))


@pytest.mark.parametrize("shape", ["line", "all scales", "circle"])
def test_the_cost_grows_linearly(shape):
    def cost(n):
        x = Points(torch.tensor(SHAPES[shape](n, 0)))
        return line.offer(Laplace(), Request(x, x)).product

    assert cost(100_000) < 15 * cost(10_000)


@needs_more_digits
@pytest.mark.slow
@pytest.mark.parametrize("shape", ["line", "circle"])
def test_an_interpolant_needs_no_sum_over_all_pairs(shape):
    x, y = SHAPES[shape](50_000, 0), normal(50_000, seed=1)
    solution = AutoSolver().solve(
        System.merge(torch.tensor(x), torch.tensor(y)), Laplace(), Ridge()
    )
    assert solution.details["summation"] == "multipoles"
    misses = laplace_sums(x[::1000], x, solution.coefficients.numpy()) - y[::1000]
    assert np.sqrt(np.mean(misses**2)) < 1e-6
