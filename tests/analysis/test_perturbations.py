import math

import numpy as np
import pytest
import torch

from spikecli.core.seeds import Draw
from spikecli.data import Ball, Cap, File, GaussianNoise, Linear, Sphere, Synthetic
from spikecli.kernels import Laplace
from spikecli.methods import KernelMethod
from spikecli.study.perturbations import Errors, Neighbourhoods, mover_of, random_directions

DOMAINS = [Sphere(1), Sphere(3), Ball(1), Ball(3), Cap(1, 0.9), Cap(2, -0.5), Cap(3, 0.8, True)]


def points_of(domain, count, seed):
    return domain.encoder(domain.sample(count, np.random.default_rng(seed)))


def around(function, origins, centres, domain, radii):
    labels = origins.new_zeros(len(origins))
    search = Neighbourhoods(function, origins, labels, centres, domain.move)
    return list(map(Errors, *search.errors(radii, np.random.default_rng(0))))


@pytest.mark.parametrize("domain", DOMAINS, ids=repr)
@pytest.mark.parametrize("length", [0, 1e-12, 0.1, 1.5, 5])
def test_a_move_stays_on_the_domain_and_within_its_length(domain, length):
    x = points_of(domain, 300, 0)
    steps = length * random_directions(x, np.random.default_rng(1), 1)[0]
    steps[:20] = length * x[:20] / x[:20].norm(dim=1, keepdim=True)
    moved = domain.move(x, steps)
    assert (moved - x).norm(dim=1).max() <= length + (1e-15 if length else 0)
    norms = moved.norm(dim=1)
    assert norms.max() <= 1 + 1e-14
    assert isinstance(domain, Ball) or norms.min() >= 1 - 1e-14
    assert not isinstance(domain, Cap) or moved[:, -1].max() <= domain.v + 1e-14


@pytest.mark.parametrize("domain", DOMAINS, ids=repr)
def test_every_point_of_the_domain_can_be_reached(domain):
    x, z = points_of(domain, 300, 0), points_of(domain, 300, 1)
    torch.testing.assert_close(domain.move(x, z - x), z, rtol=0, atol=1e-10)


def test_a_step_over_the_rim_of_a_cap_stops_there():
    x = torch.tensor([[0.6, -0.8], [-0.6, -0.8]], dtype=torch.float64)
    moved = Cap(1, v=0.0).move(x, torch.tensor([[0.0, 1.5]] * 2, dtype=torch.float64))
    torch.testing.assert_close(moved, x.new_tensor([[1, 0], [-1, 0]]))


def test_places_stay_on_the_globe_while_other_columns_move(tmp_path):
    rows = np.random.default_rng(0).uniform(-80, 80, (30, 4))
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",", header="lat,lon,depth,y", comments="")
    source = File(str(tmp_path / "a.csv"), "y", features=("depth",), latlon=("lat", "lon"))
    data = source.load(Draw())
    x = data.x_train
    moved = mover_of(source, data)(x, 0.3 * random_directions(x, np.random.default_rng(0), 1)[0])
    poles = data.units.encoder(torch.tensor([[90, 0, 0], [-90, 0, 0]], dtype=torch.float64))[:, :3]
    centre, radius = poles.mean(dim=0), float(poles.diff(dim=0).norm() / 2)
    assert (moved[:, :3] - centre).norm(dim=1).tolist() == pytest.approx([radius] * len(x))
    assert (moved - x).norm(dim=1).tolist() == pytest.approx([0.3] * len(x))


@pytest.mark.parametrize("spike", [None, Laplace()])
def test_the_worst_case_on_the_circle_is_that_of_a_fine_grid(spike):
    data = Synthetic(Sphere(1), Linear(), GaussianNoise(), n=20, n_test=30).load(Draw())
    model = KernelMethod(Laplace(), spike, rho=1.0, gamma=1e-9).fit(data).model
    radii, origins = [0, 1e-3, 0.03, 0.3, 1], data.x_test

    def error(x):
        return model.predict(x) - x[:, 0]

    found = around(error, origins, data.x_train, Sphere(1), radii)
    for radius, errors in zip(radii, found, strict=True):
        turns = 2 * math.asin(radius / 2) * torch.linspace(-1, 1, 2001, dtype=torch.float64)
        angles = (origins[:, 1:].atan2(origins[:, :1]) + turns).flatten()
        grid = error(torch.column_stack([angles.cos(), angles.sin()])).reshape(30, -1).square()
        in_reach = torch.cdist(origins, data.x_train) <= radius
        tips = (error(data.x_train).square() * in_reach).amax(dim=1)
        exact = grid.amax(dim=1).maximum(tips)
        assert (errors.worst <= exact + 1e-6).all()
        assert errors.worst.mean() == pytest.approx(float(exact.mean()), rel=1e-3, abs=0)
        # On the circle a random move is to one end of the arc or the other.
        ends = grid[:, [0, -1]]
        assert (errors.random >= ends.amin(dim=1) - 1e-12).all()
        assert (errors.random <= ends.amax(dim=1) + 1e-12).all()


def test_the_search_on_the_sphere_finds_what_a_dense_sample_finds():
    data = Synthetic(Sphere(2), Linear(), GaussianNoise(), n=30, n_test=30).load(Draw())
    model = KernelMethod(Laplace(), rho=1.0, rho_is_ridge=True).fit(data).model

    def error(x):
        return model.predict(x) - x[:, 0]

    (errors,) = around(error, data.x_test, data.x_train, Sphere(2), [0.3])
    dense = points_of(Sphere(2), 60_000, 0)
    sampled = (error(dense).square() * (torch.cdist(data.x_test, dense) <= 0.3)).amax(dim=1)
    assert errors.worst.mean() >= sampled.mean()
    assert errors.worst.mean() == pytest.approx(float(sampled.mean()), rel=0.05, abs=0)


def test_errors_of_a_linear_function_in_many_dimensions_match_their_formulas():
    d, radius = 12, 0.2
    slope, origins = torch.arange(d, dtype=torch.float64) / d, points_of(Ball(d), 400, 0) / 2
    (errors,) = around(lambda x: x @ slope, origins, origins[:1], Ball(d), [radius])
    start, rise = (origins @ slope).abs(), radius * slope.norm()
    torch.testing.assert_close(errors.worst, (start + rise) ** 2, rtol=5e-3, atol=0)
    extra = (errors.random - start**2).mean()
    # 3,200 draws with a standard deviation of 2·start·rise/√d ≈ 0.06 each.
    assert extra == pytest.approx(float(rise**2 / d), abs=0.003)
