import tracemalloc
from functools import cache

import numpy as np
import pytest
import torch
from scipy.special import eval_legendre

from spikecli.activations import ReLU, SpikyReLU
from spikecli.core.hardware import use_threads
from spikecli.data import Cap
from spikecli.geometry.points import Points
from spikecli.kernels import (
    Gaussian,
    Laplace,
    Matern,
    Radial,
    ReluNNGP,
    ReluNTK,
    Spike,
    Transformed,
    Zonal,
)
from spikecli.kernels.evaluation import group_matrices
from spikecli.kernels.structure import sphere_profile
from spikecli.networks import LimitKernel
from spikecli.operators import Request, offer_for, operator_for, product_of
from spikecli.operators.sphere.expansion import DOUBLE, SINGLE, expand
from spikecli.operators.sphere.far import FarSum
from spikecli.operators.sphere.plan import LARGEST_DEGREE, harmonic_sum
from spikecli.solvers import ConjugateGradients, Ridge, System


class Geodesic(Zonal):
    """It has a kink at the antipode, and at 0 a cusp that no polynomial follows."""

    def profile(self, angle):
        return (-(angle**0.7)).exp()


class Tent(Radial):
    def profile(self, r):
        return (1 - r).clamp(min=0) ** 2


class Tilted(ReluNTK):
    def __call__(self, x, z):
        return super().__call__(x, z) + x[:, :1] * z[:, 0]


def limit(activation):
    return LimitKernel.of(activation, torch.eye(3, dtype=torch.float64))


KERNELS = {
    **{str(k): k for k in (Laplace(), Laplace(0.05), Laplace(100.0), Gaussian(0.05))},
    **{str(k): k for k in (Matern(0.7, 2.5), ReluNTK(), ReluNTK(8, 0.0), ReluNNGP())},
    "own": Geodesic(),
    "mixed": Laplace() * ReluNTK(),
    "network": limit(SpikyReLU()),
}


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
    "great circle": lambda n, seed: unit(normal(n, 3, seed=seed) * torch.tensor([1, 1, 0])),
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


@cache
def expanded(name, precision):
    return expand(sphere_profile(KERNELS[name]), 0.25, precision)


@pytest.mark.parametrize("precision", [SINGLE, DOUBLE], ids=["single", "double"])
@pytest.mark.parametrize("name", list(KERNELS)[:8])
def test_an_expansion_meets_its_kernel_at_every_angle(name, precision):
    expansion, rng = expanded(name, precision), np.random.default_rng(0)
    angle = np.r_[0, 2 * np.arcsin(0.125), rng.uniform(0, 0.5, 500), rng.uniform(0, np.pi, 500)]
    angle = np.r_[angle, np.pi - angle]
    x = np.column_stack([np.cos(angle), np.sin(angle)])
    values = eval_legendre(np.arange(len(expansion.legendre)), x[:, :1]) @ expansion.legendre
    for near, _, sign in expansion.corrections:
        r = np.hypot(x[:, 0] - sign, x[:, 1])
        values += np.where(r < 0.25, np.polyval(near, 8 * r - 1), 0)
    exact = KERNELS[name](torch.tensor(x), torch.tensor(x[:1]))[:, 0].numpy()
    assert np.abs(values - exact / exact[0]).max() <= 1.1 * expansion.error + 5e-15
    assert expansion.error <= precision.tolerance


def test_only_a_kink_at_the_antipode_gets_a_correction_there():
    signs = {name: [c.sign for c in expanded(name, DOUBLE).corrections] for name in KERNELS}
    assert list(signs.values()) == 5 * [[1]] + 6 * [[1, -1]]


@pytest.mark.parametrize("precision", [SINGLE, DOUBLE], ids=["single", "double"])
def test_a_kernel_with_a_kink_between_its_ends_is_not_expanded(precision):
    assert expand(sphere_profile(Tent()), 0.25, precision) is None


@pytest.mark.parametrize("radius", [0.7, 0.1])
def test_the_harmonics_sum_the_legendre_series(radius):
    expansion = expand(sphere_profile(Laplace(0.3)), radius, DOUBLE)
    x, z, c = awkward(40).numpy(), awkward(60, seed=1).numpy(), normal(60).numpy()
    series = np.polynomial.legendre.legval(x @ z.T, expansion.legendre)
    np.testing.assert_allclose(FarSum(expansion, x, z)(c[None])[0], series @ c, rtol=0, atol=1e-12)


def test_no_legendre_function_underflows_up_to_the_largest_degree():
    legendre = np.r_[np.zeros(LARGEST_DEGREE), 1]
    expansion = expanded("own", DOUBLE)._replace(legendre=legendre, bands=LARGEST_DEGREE // 2)
    # At sin θ = 1/e, the functions that count start from the least values.
    x = np.array([[1 / np.e, 0, np.sqrt(1 - np.e**-2)]])
    assert FarSum(expansion, x, x)(np.ones((1, 1))).item() == pytest.approx(1, rel=1e-10, abs=0)


@pytest.mark.parametrize("precision", [SINGLE, DOUBLE], ids=["single", "double"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", KERNELS)
def test_a_product_matches_the_sum_over_all_pairs(name, shape, precision):
    x, z, c = SHAPES[shape](133, 1), SHAPES[shape](401, 2), normal(401)
    kernel, expansion, columns = KERNELS[name], expanded(name, precision), Points(z)
    bound = 3 * expansion.peak * (expansion.error + 4 * np.finfo(precision.dtype).eps) * c.norm()
    for rows in (Points(x), columns):
        with use_threads(3):
            product = harmonic_sum(kernel, Request(rows, columns), expansion).matmul(c[:, None])[
                :, 0
            ]
        assert (product - over_all_pairs(kernel, rows.values, z, c)).abs().max() <= bound


def test_a_products_memory_does_not_grow_with_the_threads():
    x, c, peaks = unit(normal(100_000, 3)), normal(100_000, 1), []
    for threads in (24, 24, 1):
        with use_threads(threads):
            operator = gram(Laplace(), x, single=True, accuracy=np.inf)
            tracemalloc.start()
            operator.matmul(c)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < 2 * peaks[2]  # The first product may load its machine code.


@pytest.mark.parametrize("n", [1, 2, 48, 49, 97])
@pytest.mark.parametrize("scale", [0.0, 1e-100, 1e100])
def test_few_points_and_extreme_coefficients(n, scale):
    x, c = unit(normal(n, 3)), scale * normal(n, 17)
    points, expansion = Points(x), expand(sphere_profile(Laplace()), 0.7, SINGLE)
    with use_threads(3):
        product = harmonic_sum(Laplace(), Request(points, points), expansion).matmul(c)
    assert ((product - Laplace()(x, x) @ c).abs() <= 1e-6 * c.norm(dim=0)).all()


def test_only_isotropic_kernels_on_the_sphere_are_expanded_and_only_where_it_pays():
    def is_planned(kernel, x):
        points = Points(x)
        return offer_for(kernel, Request(points, points)).name == "harmonics"

    x = unit(normal(20_000, 3))
    one_off = torch.cat([x, (1 + 1e-13) * x[:1]])
    assert is_planned(Laplace(), x)
    assert is_planned(Laplace(0.01), x)
    assert not is_planned(Laplace(), x[:3000])
    assert not is_planned(Laplace(), one_off)
    assert not is_planned(Laplace(), unit(x + 100))
    assert not is_planned(Laplace(), unit(normal(20_000, 4)))
    assert not is_planned(Tilted(), x)
    assert not is_planned(Tent(), x)
    for kernel in (ReluNTK(5), ReluNNGP(), Geodesic(), Matern(1.0, 1.0), limit(ReLU())):
        assert is_planned(kernel, x)


@pytest.mark.parametrize("v", [-0.5, 0.0, 0.9])
def test_the_projected_cap_is_summed_on_the_sphere(v):
    cap = Cap(2, v, project=True)
    points = Points(cap.sample(30_000, np.random.default_rng(0)))
    kernel = Transformed(ReluNTK(), cap.encoder)
    assert offer_for(kernel, Request(points, points)).name == "harmonics"


@pytest.mark.parametrize("scale", [1.0, 0.5])
@pytest.mark.slow
def test_a_networks_limit_is_taken_as_zonal_on_the_sphere_alone(scale):
    x, kernel = scale * unit(normal(4000, 5)), limit(ReLU())
    points = Points(x)
    offer = offer_for(kernel, Request(points, points, columns=0))
    assert (offer.name == "blocks") == (scale != 1)
    index, expected = torch.arange(20), kernel(x[:20], x)
    torch.testing.assert_close(offer.build().rows(index), expected, rtol=0, atol=1e-12)
    groups = group_matrices(kernel, x[:40].reshape(2, 20, 5))
    torch.testing.assert_close(groups[0], expected[:, :20], rtol=0, atol=1e-14)


def test_large_products_on_the_sphere_skip_the_pairs(over_pairs):
    x, c, kernel = unit(normal(12_000, 3)), normal(12_000), 2 * Laplace() + Spike(Laplace(1e-9))
    expected = over_all_pairs(kernel, x[:100], x, c)
    double, single = gram(kernel, x), gram(kernel, x, single=True, accuracy=np.inf)
    torch.testing.assert_close(double.matmul(c[:, None])[:100, 0], expected, rtol=0, atol=2e-12)
    torch.testing.assert_close(single.matmul(c[:, None])[:100, 0], expected, rtol=0, atol=1e-4)
    torch.testing.assert_close(
        product_of(kernel, x[:9000], x, c)[:100], expected, rtol=0, atol=2e-12
    )
    assert (double.summation, over_pairs) == ("harmonics", [])


def test_tiny_values_far_from_the_data_keep_their_digits(over_pairs):
    x, z = unit(normal(12_000, 3)), unit(normal(12_000, 3, seed=1).abs())
    kernel, c = Gaussian(0.01), torch.ones(12_000, dtype=torch.float64)
    product, expected = product_of(kernel, x, z, c), kernel(x[:300], z) @ c
    assert expected.min() < 1e-100
    torch.testing.assert_close(product[:300], expected, rtol=1e-7, atol=0)
    assert 0 < over_pairs[0] < len(x)


@pytest.mark.slow
def test_a_product_that_cancels_too_far_visits_all_pairs(over_pairs):
    x, c = unit(normal(12_000, 3)), normal(12_000)
    x[1], c[0], c[1] = x[0], 1e12, -1e12
    operator = gram(Laplace(), x)
    operator.matmul(c[:, None])
    product_of(Laplace(), x, x, c)
    assert (operator.summation, over_pairs) == ("pairs", [12_000, 12_000])


@pytest.mark.slow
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
