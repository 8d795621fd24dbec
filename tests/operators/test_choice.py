import math
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from spikecli.data import Standardize
from spikecli.geometry.points import Points
from spikecli.kernels import (
    Gaussian,
    Laplace,
    Matern,
    Radial,
    ReluNTK,
    Spike,
    Transformed,
    Warp,
    Zonal,
)
from spikecli.operators import (
    Offer,
    Operator,
    Request,
    choice,
    matrix_of,
    offer_for,
    operator_for,
    product_of,
)
from spikecli.solvers import KernelMachine


class Own(Radial):
    """A plain class, which compares by identity."""

    def __init__(self, function):
        self.function = function

    def profile(self, r):
        return self.function(r)


@dataclass
class Unhashable(Zonal):
    def profile(self, angle):
        return (-angle).exp()


OWN_LAPLACE = Own(lambda r: (-r).exp())
# A kink between two pieces of the table.
KINKED = Own(lambda r: (1 - r / 1.37).clamp(min=0) + (-r).exp())
SCALES = Standardize((0, 0, 0), (1, 2, 3))


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def sphere(n):
    return torch.nn.functional.normalize(normal(n, 3))


@pytest.mark.parametrize(
    ("kernel", "x", "use", "name"),
    [
        (Laplace(), normal(200, 3), {}, "blocks"),
        (Laplace() + Spike(Laplace(1e-7)), normal(5000, 3), {}, "fused+sparse"),
        (OWN_LAPLACE + Own(lambda r: (r / -1e-7).exp()), normal(5000, 3), {}, "fused+sparse"),
        (Matern(1.0, 0.8), normal(5000, 3), {}, "fused"),
        (Unhashable(), normal(5000, 3), {}, "fused"),
        (Laplace() * Gaussian(), normal(5000, 3), {}, "fused"),
        (Transformed(Laplace() + Laplace(1e-7), SCALES), normal(5000, 3), {}, "fused+sparse"),
        (KINKED, normal(5000, 3), {}, "blocks"),
        (Laplace() * ReluNTK(), normal(5000, 3), {}, "blocks"),
        (Laplace(), sphere(30_000), {"columns": 10}, "harmonics"),
        (5 * OWN_LAPLACE * Laplace(), sphere(30_000), {}, "harmonics"),
        (Laplace(), sphere(30_000), {"columns": 0}, "fused"),
        (Laplace(), sphere(30_000), {"accuracy": 0}, "fused"),
        (ReluNTK(), normal(3000, 200), {}, "matrix products"),
        (Laplace(20.0) + Spike(Laplace(1.0)), normal(3000, 200), {}, "matrix products"),
        (Laplace(20.0), normal(30_000, 200), {"products": 20}, "matrix products"),
        (Laplace(20.0), normal(30_000, 50), {"products": 20}, "fused"),
        (Laplace(20.0), normal(3000, 200), {"products": 20}, "stored"),
        (Laplace(20.0), normal(3000, 200), {"products": 20, "single": True}, "stored"),
        (
            Laplace(),
            normal(5000, 3),
            {"products": 20, "single": True, "accuracy": math.inf},
            "fused",
        ),
    ],
)
def test_each_term_takes_the_way_that_suits_it(kernel, x, use, name):
    points = Points(x)
    assert offer_for(kernel, Request(points, points, **use)).name == name


@pytest.mark.parametrize(
    ("kernel", "coordinates"),
    [
        (Laplace(20.0) + 3 * Spike(Laplace(1.0)) + ReluNTK(), 200),
        (Transformed(2 * Laplace() + Spike(Laplace(1e-7)), SCALES) * Gaussian(), 3),
        (Transformed(2 * Laplace() + Spike(Laplace(1e-7)), SCALES), 3),
        (KINKED + Unhashable(), 3),
    ],
)
def test_composed_kernels_are_summed_rightly(fast_paths, kernel, coordinates):
    x, c = normal(600, coordinates), normal(600, 2, seed=1)
    torch.testing.assert_close(matrix_of(kernel, x, x), kernel(x, x), rtol=1e-13, atol=1e-13)
    found = product_of(kernel, x[:99], x, c)
    torch.testing.assert_close(found, kernel(x[:99], x) @ c, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("single", [False, True])
def test_terms_on_different_points_share_one_pass(fast_paths, single):
    wider = Warp(torch.tensor([0, 2, 2, 1]), *normal(2, 4, 5).sort().values, normal(4, 1))
    kernel = Transformed(Gaussian() + 2 * Matern(), SCALES) + 3 * Laplace()
    kernel += Transformed(Laplace(2.0), wider) + Transformed(Laplace(0.5), SCALES)
    z, c = Points(normal(600, 3)), normal(600, 2, seed=1)
    for x in (z, Points(normal(99, 3, seed=2))):
        offer = offer_for(kernel, Request(x, z, 2, 1, single, math.inf))
        operator, expected = offer.build(), kernel(x.values, z.values)
        assert (offer.name, operator.is_single) == ("fused", single)
        tolerance = {"rtol": 0, "atol": 1e-4 if single else 1e-12}
        torch.testing.assert_close(operator.matmul(c), expected @ c, **tolerance)
        torch.testing.assert_close(operator.dense(), expected, **tolerance)


class Powered(Laplace):
    """It inherits a comparison that ignores its power."""

    def __init__(self, power):
        self.power = power
        super().__init__()

    def profile(self, r):
        return (-(r**self.power)).exp()


def within_the_data(r):
    assert r.max() < 9
    return (-r).exp()


@pytest.mark.parametrize(
    ("kernel", "coordinates"),
    [
        (Powered(0.5) + Powered(1.5), 3),
        (Own(lambda r: r.div_(-20).exp_()) + Laplace(20.0), 200),
        (Own(lambda r: r.neg_().exp_()) * Gaussian(), 3),
        (Own(within_the_data), 3),
    ],
)
def test_profiles_as_users_write_them_are_summed_rightly(fast_paths, kernel, coordinates):
    x = normal(600, coordinates)
    torch.testing.assert_close(matrix_of(kernel, x, x), kernel(x, x), rtol=0, atol=1e-12)


def test_a_profile_keeps_the_gradient_of_its_parameters(fast_paths):
    bandwidth, x, c = torch.tensor(1.0).double().requires_grad_(), sphere(600), normal(600)
    product_of(Own(lambda r: (-r / bandwidth).exp()), x, x, c).sum().backward()
    r = torch.tensor(cdist(x, x))
    torch.testing.assert_close(bandwidth.grad, ((r * (-r).exp()) @ c).sum())


def test_a_model_follows_a_kernel_that_is_changed(fast_paths):
    kernel, x, c = Own(lambda r: (-r).exp()), normal(600, 3), normal(600)
    machine = KernelMachine(kernel, x, c)
    machine.predict(x)
    kernel.function = lambda r: (-2 * r).exp()
    torch.testing.assert_close(machine.predict(x), Laplace(0.5)(x, x) @ c, rtol=0, atol=1e-10)


def test_values_beyond_float32_are_summed_in_float64(fast_paths):
    x, c = Points(1e25 * normal(600, 200)), normal(600, 1)
    kernel, request = ReluNTK(), Request(x, x, single=True, accuracy=1e-3, in_norm=True)
    assert offer_for(kernel, request).name == "matrix products"
    expected = kernel(x.values, x.values) @ c
    torch.testing.assert_close(operator_for(kernel, request).matmul(c), expected)


def test_a_stored_matrix_stays_within_the_free_memory(monkeypatch):
    x = Points(normal(3000, 200))
    request = Request(x, x, products=20, single=True)
    ample = offer_for(Laplace(20.0), request)
    monkeypatch.setattr("spikecli.operators.stored.free_bytes", lambda device: 1e7)
    scarce = offer_for(Laplace(20.0), request)
    assert (ample.memory, scarce.memory) == (2 * 3000**2, 5e6)
    assert scarce.product > ample.product


def test_no_expansion_is_tried_for_a_thin_spike(monkeypatch):
    from spikecli.operators.sphere import plan

    tried, expand, x = [], plan.expand, Points(sphere(30_000))
    monkeypatch.setattr(plan, "expand", lambda f, *rest: tried.append(f) or expand(f, *rest))
    assert offer_for(Laplace() + Laplace(1e-7), Request(x, x)).name == "harmonics+sparse"
    assert len(tried) == 1


def test_a_new_back_end_is_one_function_and_one_entry(monkeypatch):
    class Constant(Operator):
        def matmul(self, coefficients):
            return coefficients.sum(dim=0).expand(len(self.request.x), -1)

    def offer(term, request):
        return Offer("constant", 0, 1, lambda: Constant(term, request)) if term is one else None

    one, x = Own(torch.ones_like), Points(normal(50, 3))
    monkeypatch.setattr(choice, "BACKENDS", [*choice.BACKENDS, offer])
    assert offer_for(one + Laplace(), Request(x, x)).name == "constant+blocks"
    found = operator_for(one + Laplace(), Request(x, x)).matmul(x.values)
    torch.testing.assert_close(found, (1 + Laplace()(x.values, x.values)) @ x.values)


def test_an_offer_that_fails_gives_way_to_the_next(fast_paths):
    """The sample misses the cluster, whose pairs are too many for a sparse matrix."""
    x = normal(610, 3)
    x[torch.arange(610) % 10 > 0] *= 1e-9
    points, kernel = Points(x), Laplace(1e-9)
    assert offer_for(kernel, Request(points, points, products=50)).name == "sparse"
    operator = operator_for(kernel, Request(points, points, products=50))
    torch.testing.assert_close(operator.dense(), kernel(x, x), rtol=1e-13, atol=1e-15)


def test_a_table_leaves_the_tiny_values_far_away_their_digits(fast_paths):
    z, c = normal(300, 2), torch.ones(300, dtype=torch.float64)
    x = torch.linspace(0, 300, 400, dtype=torch.float64)[:, None].expand(-1, 2)
    assert offer_for(OWN_LAPLACE, Request(Points(x), Points(z))).name == "fused"
    found = product_of(OWN_LAPLACE, x, z, c)
    torch.testing.assert_close(found, Laplace()(x, z) @ c, rtol=1e-7, atol=0)


def test_a_profile_that_comes_back_is_not_cut_off(fast_paths):
    kernel = Own(lambda r: ((math.pi * r).sin().square() / -1e-3).exp())
    x = torch.linspace(0, 9, 700, dtype=torch.float64)[:, None]
    torch.testing.assert_close(matrix_of(kernel, x, x), kernel(x, x), rtol=0, atol=1e-12)


def test_a_model_keeps_its_tree(fast_paths, monkeypatch):
    from spikecli.operators.near.sums import Tree

    sizes, build = [], Tree.build
    monkeypatch.setattr(Tree, "build", lambda rows: sizes.append(len(rows)) or build(rows))
    machine = KernelMachine(Laplace(), sphere(20_000), normal(20_000))
    for count in (6000, 7000):
        machine.predict(sphere(count))
    assert sorted(sizes) == [6000, 7000, 20_000]


def test_a_model_keeps_its_set_up_and_can_still_be_pickled(fast_paths, monkeypatch):
    from spikecli.operators.fused import formulas

    made, tabulate = [], formulas.tabulate
    monkeypatch.setattr(formulas, "tabulate", lambda *what: made.append(1) or tabulate(*what))
    machine = KernelMachine(Matern(1.0, 0.8), sphere(300), normal(300))
    first, second = machine.predict(sphere(200)), machine.predict(sphere(100))
    assert len(made) == 1
    assert torch.equal(first[:100], second)
    assert torch.equal(pickle.loads(pickle.dumps(machine)).predict(sphere(200)), first)
