import numpy as np
import pytest
import torch
from scipy.special import eval_legendre

from spikecli.core.hardware import use_threads
from spikecli.geometry.points import Points
from spikecli.kernels import Gaussian, Laplace, Matern, ReluNTK, Spike, kernel_product
from spikecli.operators import Request, offer_for, operator_for
from spikecli.operators.sphere.expansion import DOUBLE, SINGLE, expand
from spikecli.operators.sphere.far import FarSum
from spikecli.operators.sphere.product import Harmonics
from spikecli.solvers import ConjugateGradients, Ridge, System

KERNELS = [Laplace(), Laplace(0.05), Laplace(100.0), Gaussian(0.05), Matern(0.7, 2.5)]


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def unit(x):
    return x / x.norm(dim=1, keepdim=True)


def gram(kernel, x, **use):
    points = Points(x)
    return operator_for(kernel, Request(points, points, products=9, in_norm=True, **use))


def over_all_pairs(kernel, x, z, c):
    """In extended precision: on some processors a BLAS product rounds more than ours does."""
    terms = (kernel(x, z) * c).numpy()
    return torch.tensor(terms.sum(axis=1, dtype=np.longdouble).astype(float))


def awkward(n, seed=0):
    """With both poles, points ever nearer to one, an equal pair, an opposite pair and a cluster."""
    x = normal(n, 3, seed=seed)
    x[:12] = torch.tensor(
        [[10.0**-k, 0, 1] for k in (1, 2, 3, 5, 8, 15, 29, 30, 31, 160, 300, 999)]
    )
    x[12], x[13], x[14] = -x[11], x[15], -x[15]
    x[20 : n // 2] = x[20] + 0.01 * x[20 : n // 2]
    return unit(x)


SHAPES = {
    "awkward": awkward,
    "polar cap": lambda n, seed: unit(normal(n, 3, seed=seed) + torch.tensor([0, 0, 30])),
    "circle": lambda n, seed: unit(normal(n, 2, seed=seed)),
}


@pytest.fixture
def over_pairs(monkeypatch):
    """Notes the number of rows of each product that visits all their pairs."""
    from spikecli.operators.fused.cpu import FusedCpu

    calls, matmul = [], FusedCpu.matmul
    monkeypatch.setattr(
        FusedCpu, "matmul", lambda self, c: calls.append(len(self.request.x)) or matmul(self, c)
    )
    return calls


@pytest.mark.parametrize("precision", [SINGLE, DOUBLE], ids=["single", "double"])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_an_expansion_meets_its_kernel_at_every_distance(kernel, precision):
    expansion, rng = expand(kernel.profile, 0.25, precision), np.random.default_rng(0)
    r = np.r_[0, 0.25, 2, rng.uniform(0, 0.5, 2000), rng.uniform(0, 2, 2000)]
    degrees = np.arange(len(expansion.legendre))
    values = eval_legendre(degrees, 1 - r[:, None] ** 2 / 2) @ expansion.legendre
    values += np.where(r < 0.25, np.polyval(expansion.near, 8 * r - 1), 0)
    error = np.abs(values - kernel.profile(torch.tensor(r)).numpy()).max()
    assert error <= 1.1 * expansion.error + 5e-15
    assert expansion.error <= precision.tolerance


@pytest.mark.parametrize("kernel", [Laplace(1e-3), Matern(1.0, 0.3)], ids=str)
def test_a_kernel_that_polynomials_cannot_follow_is_not_expanded(kernel):
    assert expand(kernel.profile, 0.25, DOUBLE) is None
    assert expand(kernel.profile, 0.25, SINGLE) is None


@pytest.mark.parametrize("radius", [0.7, 0.1])
def test_the_harmonics_sum_the_legendre_series(radius):
    expansion = expand(Laplace(0.3).profile, radius, DOUBLE)
    x, z, c = awkward(40).numpy(), awkward(60, seed=1).numpy(), normal(60).numpy()
    series = np.polynomial.legendre.legval(x @ z.T, expansion.legendre)
    np.testing.assert_allclose(FarSum(expansion, x, z)(c[None])[0], series @ c, rtol=0, atol=1e-12)


@pytest.mark.parametrize("precision", [SINGLE, DOUBLE], ids=["single", "double"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_a_product_matches_the_sum_over_all_pairs(kernel, shape, precision):
    x, z, c = SHAPES[shape](333, 1), SHAPES[shape](1201, 2), normal(1201)
    expansion, columns = expand(kernel.profile, 0.25, precision), Points(z)
    bound = 3 * (expansion.error + 4 * np.finfo(precision.dtype).eps) * c.norm()
    for rows in (Points(x), columns):
        product = Harmonics(kernel, Request(rows, columns), expansion).matmul(c[:, None])[:, 0]
        assert (product - over_all_pairs(kernel, rows.values, z, c)).abs().max() <= bound


@pytest.mark.parametrize("n", [1, 2, 48, 49, 97])
@pytest.mark.parametrize("scale", [0.0, 1e-100, 1e100])
def test_few_points_and_extreme_coefficients(n, scale):
    x, c = unit(normal(n, 3)), scale * normal(n, 17)
    points, expansion = Points(x), expand(Laplace().profile, 0.7, SINGLE)
    with use_threads(3):
        product = Harmonics(Laplace(), Request(points, points), expansion).matmul(c)
    assert ((product - Laplace()(x, x) @ c).abs() <= 1e-6 * c.norm(dim=0)).all()


def test_only_radial_kernels_on_the_sphere_are_expanded_and_only_where_it_pays():
    def is_planned(kernel, x):
        points = Points(x)
        return offer_for(kernel, Request(points, points)).name == "harmonics"

    x = unit(normal(20_000, 3))
    one_off = torch.cat([x, (1 + 1e-13) * x[:1]])
    assert is_planned(Laplace(), x)
    assert is_planned(Laplace(0.01), x)
    assert is_planned(Laplace(), unit(x[:, :2]))
    assert not is_planned(Laplace(), x[:3000])
    assert not is_planned(Laplace(), one_off)
    assert not is_planned(Laplace(), unit(x + 100))
    assert not is_planned(Laplace(), unit(normal(20_000, 4)))
    assert not is_planned(ReluNTK(), x)


def test_large_products_on_the_sphere_skip_the_pairs(over_pairs):
    x, c, kernel = unit(normal(12_000, 3)), normal(12_000), 2 * Laplace() + Spike(Laplace(1e-9))
    expected = over_all_pairs(kernel, x[:100], x, c)
    double, single = gram(kernel, x), gram(kernel, x, single=True, accuracy=np.inf)
    torch.testing.assert_close(double.matmul(c[:, None])[:100, 0], expected, rtol=0, atol=2e-12)
    torch.testing.assert_close(single.matmul(c[:, None])[:100, 0], expected, rtol=0, atol=1e-4)
    torch.testing.assert_close(
        kernel_product(kernel, x[:9000], x, c)[:100], expected, rtol=0, atol=2e-12
    )
    assert (double.summation, over_pairs) == ("harmonics", [])


def test_tiny_values_far_from_the_data_keep_their_digits(over_pairs):
    x, z = unit(normal(12_000, 3)), unit(normal(12_000, 3, seed=1).abs())
    kernel, c = Gaussian(0.01), torch.ones(12_000, dtype=torch.float64)
    product, expected = kernel_product(kernel, x, z, c), kernel(x[:300], z) @ c
    assert expected.min() < 1e-100
    torch.testing.assert_close(product[:300], expected, rtol=1e-7, atol=0)
    assert 0 < over_pairs[0] < len(x)


def test_a_product_that_cancels_too_far_visits_all_pairs(over_pairs):
    x, c = unit(normal(12_000, 3)), normal(12_000)
    x[1], c[0], c[1] = x[0], 1e12, -1e12
    operator = gram(Laplace(), x)
    operator.matmul(c[:, None])
    kernel_product(Laplace(), x, x, c)
    assert (operator.summation, over_pairs) == ("pairs", [12_000, 12_000])


@pytest.mark.parametrize(("tol", "summation"), [(1e-6, "harmonics"), (1e-13, "pairs")])
def test_cg_on_the_sphere_reports_its_true_residual(tol, summation):
    x = unit(normal(10_000, 3))
    y, kernel = x[:, 0] + 0.5 * normal(10_000, seed=1), Laplace() + 40 * Spike(Laplace(1e-8))
    solution = ConjugateGradients(tol).solve(System.merge(x, y), kernel, Ridge())
    c = solution.coefficients
    fitted = 40 * c + torch.cat([Laplace()(rows, x) @ c for rows in x.split(100)])
    residual = float((fitted - y).norm() / y.norm())
    assert residual <= tol
    assert solution.residual == pytest.approx(residual, rel=1e-6, abs=1e-15)
    assert solution.details["summation"] == summation
