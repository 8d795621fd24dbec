"""One suite for every back end in the registry, against the plain torch matrix."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from spikecli.activations import HiddenLayer, SpikyReLU
from spikecli.geometry.points import Points
from spikecli.kernels import (
    Dirac,
    Gaussian,
    Laplace,
    LinearKernel,
    Matern,
    Multiscale,
    Polynomial,
    Radial,
    ReluNNGP,
    ReluNTK,
    Zonal,
)
from spikecli.kernels.learned import Ranges
from spikecli.operators import Request, choice, stored
from spikecli.operators.sphere import plan


@dataclass(frozen=True)
class Cauchy(Radial):
    def profile(self, r):
        return 3 / (1 + r**2)


@dataclass(frozen=True)
class Wendland(Radial):
    def profile(self, r):
        return (1 - r / 1.3).clamp(min=0) ** 4 * (4 * r / 1.3 + 1)


@dataclass(frozen=True)
class Step(Zonal):
    """The kernel of step activations, with a kink at 0 and at π."""

    norm_power = 0.5

    def profile(self, angle):
        return 1 - angle / math.pi


KERNELS = {
    "laplace": Laplace(0.7),
    "gaussian": Gaussian(2.0),
    "matern 2.5": Matern(0.8, 2.5),
    "matern 0.8": Matern(1.0, 0.8),
    "cauchy": Cauchy(),
    "multiscale": Multiscale(),
    "wendland": Wendland(),
    "radial product": Laplace(2.0) * Cauchy(),
    "ntk": ReluNTK(3, 0.5),
    "nngp": ReluNNGP(),
    "step": Step(),
    "zonal product": Step() * ReluNNGP(2),
    "sum": 2 * Laplace() + Ranges((0.5, 3.0), (Gaussian(0.3), Matern(2.0, 3.5))) + Matern(),
    "thin": Laplace(1e-9),
    "dirac": Dirac(),
    "mixed product": Laplace() * ReluNTK(),
}
WIDE_RADIAL = ["laplace", "gaussian", "matern 2.5", "matern 0.8", "cauchy", "radial product"]
WIDE_RADIAL += ["multiscale", "sum"]
COMPILED = [*WIDE_RADIAL, "wendland", "ntk", "nngp", "step", "zonal product", "thin"]
# For each back end, the coordinates to try it in, and the kernels that it must take there.
EXPECTED = {
    "blocks": ([3, 40], list(KERNELS)),
    "sparse": ([3, 120], ["thin", "dirac"]),
    "fused": ([4], COMPILED),
    "matrix_products": ([40], COMPILED),
    "sphere.plan": ([3], sorted(KERNELS.keys() - {"wendland", "thin", "dirac"})),
    "flat.plan": ([2], WIDE_RADIAL),
    "line.plan": ([1, 2], [*WIDE_RADIAL, "wendland"]),
    "near.plan": ([1, 3], ["wendland"]),
    "features": ([3], ["linear", "polynomial", "layer"]),
}
ON_SPHERE = [("sphere.plan", 3), ("line.plan", 2)]
LAYER = torch.tensor(np.random.default_rng(0).normal(size=(20, 4)))
KERNELS |= {
    "linear": LinearKernel(0.5),
    "polynomial": Polynomial(3, 0.7, 2.0),
    "layer": HiddenLayer(SpikyReLU(gamma=0.1), LAYER[:, :3], LAYER[:, 3]),
}
BACKENDS = {
    backend.__module__.removeprefix("spikecli.operators."): backend for backend in choice.BACKENDS
}
CASES = [
    pytest.param(name, coordinates, kernel, marks=pytest.mark.slow)
    if (name, coordinates) == ("sphere.plan", 3)
    else (name, coordinates, kernel)
    for name, (dimensions, kernels) in EXPECTED.items()
    for coordinates in dimensions
    for kernel in kernels
]


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def points(n, coordinates, on_sphere):
    """With an equal pair, a close pair and an opposite pair, and off the sphere the origin."""
    x = normal(n, coordinates) / math.sqrt(coordinates)
    x[1], x[2], x[3] = x[4], x[4] + 1e-10, -x[4]
    if on_sphere:
        return x / x.norm(dim=1, keepdim=True)
    x[0] = 0
    return x


@pytest.fixture(autouse=True)
def _at_any_size(fast_paths, monkeypatch):
    monkeypatch.setattr(plan, "_SETUP_COST", 0)
    monkeypatch.setattr(plan, "_RADII", np.array([0.25]))
    monkeypatch.setattr(plan, "effort", lambda _: math.inf)
    monkeypatch.setattr("spikecli.operators.near.plan._LEAST_PAIRS", 0)
    monkeypatch.setattr("spikecli.operators.flat.levels.over_all_pairs", lambda _: 1e8)
    monkeypatch.setattr("spikecli.operators.line.plan._MOST_NEAR", 100)
    monkeypatch.setattr("spikecli.operators.sparse._ENTRIES_PER_POINT", 4)
    monkeypatch.setattr("spikecli.operators.features._HELD", 1000)
    monkeypatch.setattr("spikecli.geometry.tiles._SIZES", {"cpu": (64, 64)})
    monkeypatch.setattr("spikecli.geometry.differences._WIDEST_TILE", 64)


def check(operator, matrix, rounding):
    """`rounding` is a share of the largest entry."""
    size, index = float(matrix.abs().max()), torch.tensor([len(matrix) - 1, 2, 0, 2])
    for columns in (1, 3, 25):
        c = normal(matrix.shape[1], columns, seed=1) * torch.logspace(
            -60, 60, columns, dtype=torch.float64
        )
        product, error = operator.matmul(c), operator.error(c)
        misses = (product - matrix @ c).abs()
        assert (product.shape, product.dtype) == ((len(matrix), columns), torch.float64)
        assert (misses <= rounding * size * c.norm(dim=0)).all()
        assert (misses <= 3 * error + 1e-14 * size * c.norm(dim=0)).all()
    assert (operator.dense() - matrix).abs().max() <= rounding * size
    assert (operator.rows(index) - matrix[index]).abs().max() <= rounding * size
    if operator.request.is_symmetric:
        groups = torch.arange(140).flip(0).view(2, 70)
        blocks = matrix[groups[:, :, None], groups[:, None, :]]
        assert (operator.groups(groups) - blocks).abs().max() <= rounding * size


def test_every_back_end_is_in_this_suite():
    assert set(BACKENDS) == set(EXPECTED)


@pytest.mark.parametrize(("name", "coordinates", "kernel"), CASES)
def test_an_operator_is_the_plain_matrix(name, coordinates, kernel):
    z = Points(points(150, coordinates, on_sphere=(name, coordinates) in ON_SPHERE))
    for x in (z, Points(z.values[:70])):
        matrix = KERNELS[kernel](x.values, z.values)
        for single in (False, True):
            offer = BACKENDS[name](KERNELS[kernel], Request(x, z, 3, 1, single, math.inf))
            operator = offer.build()
            assert offer.product > 0
            assert single or not operator.is_single
            check(operator, matrix, 1e-5 if operator.is_single else 1e-13)


@pytest.mark.parametrize(
    ("name", "coordinates"), [("blocks", 3), ("fused", 4), ("matrix_products", 40)]
)
@pytest.mark.parametrize("kernel", ["laplace", "ntk"])
def test_a_stored_matrix_gives_the_same_however_much_of_it_is_kept(name, coordinates, kernel):
    z, c = Points(points(150, coordinates, on_sphere=False)), normal(150, 2)
    for x, single in itertools.product((z, Points(z.values[:70])), (False, True)):
        source = BACKENDS[name](KERNELS[kernel], Request(x, z, 2, 9, single, math.inf)).build()
        whole, half = stored.Stored(source, single), stored.Stored(source, single, 0.5)
        check(whole, KERNELS[kernel](x.values, z.values), 1e-5 if single else 1e-13)
        assert torch.equal(whole.matmul(c), half.matmul(c))


def test_only_the_tiles_that_are_not_kept_are_made_again(monkeypatch):
    x, made = Points(normal(256, 40)), []
    source = BACKENDS["matrix_products"](Laplace(), Request(x, x, 1, 9, True, math.inf)).build()
    tile = source.tile
    monkeypatch.setattr(source, "tile", lambda *place: made.append(place) or tile(*place))
    operator = stored.Stored(source, True, 0.7)
    assert len(made) == 7
    operator.matmul(normal(256, 1))
    assert sorted(made, key=lambda place: (place[0].start, place[1].start)) == source.tiles


@pytest.mark.parametrize("name", ["blocks", "sparse", "matrix_products"])
def test_close_points_far_from_the_origin_keep_their_exact_distance(name):
    x = 1e6 + normal(150, 784)
    x[1] = x[0]
    x[1, 5] += 1e-9
    gap, z = float(x[1, 5] - x[0, 5]), Points(x)
    matrix = BACKENDS[name](Laplace(1e-9), Request(z, z, columns=0)).build().dense()
    assert float(matrix[0, 1]) == pytest.approx(math.exp(-gap / 1e-9), rel=1e-15, abs=0)
    assert int((matrix != 0).sum()) == 152
