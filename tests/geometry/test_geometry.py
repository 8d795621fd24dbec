import math
from unittest.mock import patch

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist

from spikecli.core import memory
from spikecli.geometry import neighbours
from spikecli.geometry.distances import distances, norms_and_angles
from spikecli.geometry.neighbours import close_pairs, least_distance, nearest
from spikecli.geometry.ordering import coarse_to_fine, ordered_neighbours, predecessors
from spikecli.geometry.points import Points
from spikecli.geometry.spacing import median_distance, typical_distance
from spikecli.geometry.stereographic import frame_at, project
from spikecli.kernels import EqualArea


def normal(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def with_close_pair(x):
    x[:, 0] = x[:, 0].round()  # So that sorting by one coordinate cannot do the work.
    x[-2] = x[7]
    x[-2, 1] += 1e-9
    return x


CLOUDS = {
    "few coordinates": lambda: with_close_pair(normal(600, 3)),
    "isotropic": lambda: normal(600, 150),
    "offset": lambda: with_close_pair(1e6 + normal(600, 150)),
    "few directions": lambda: with_close_pair(normal(600, 9) @ normal(9, 150, seed=1)),
    "far clusters": lambda: normal(600, 150) + 1e7 * normal(3, 150, seed=1).repeat(200, 1),
    "all ties": lambda: torch.eye(300, dtype=torch.float64),
}


@pytest.fixture(params=CLOUDS)
def cloud(request):
    return CLOUDS[request.param]()


def test_distances_are_those_of_the_differences(cloud):
    np.testing.assert_allclose(distances(cloud[:99], cloud), cdist(cloud[:99], cloud), rtol=1e-13)
    groups = cloud.unflatten(0, (-1, 100))
    expected = [cdist(group, group) for group in groups]
    np.testing.assert_allclose(distances(groups, groups), expected, rtol=1e-13)


def test_pairs_at_every_scale_of_distance_keep_their_digits():
    x, gaps = normal(100, 150), torch.logspace(-10, 0, 100, dtype=torch.float64)
    z = x + gaps[:, None] * normal(100, 150, seed=1)
    np.testing.assert_allclose(distances(x, z), cdist(x, z), rtol=1e-13)


def test_angles_keep_their_digits_near_0_and_near_pi():
    x = torch.tensor([[1, 0], [2, 2e-9], [-3, 3e-9]], dtype=torch.float64)
    _, angles = norms_and_angles(x[:1], x[1:])
    np.testing.assert_allclose(angles[0], [1e-9, math.pi - 1e-9], rtol=1e-15)


def test_the_extent_bounds_the_distances_between_two_sets(cloud):
    moved = cloud[:50] + 1e3
    assert cdist(moved, cloud).max() <= Points(moved).extent(Points(cloud))


@pytest.fixture(params=["as they come", "compiled"])
def _any_search(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(neighbours, "_tree_time", lambda x, z: math.inf)
        monkeypatch.setattr(neighbours, "_COMPILED_FROM", 0)
        monkeypatch.setattr(neighbours, "_MOST_COMPILED", 1000)


@pytest.mark.usefixtures("_any_search")
def test_the_least_distance_is_exact(cloud):
    assert least_distance(Points(cloud)) == pytest.approx(pdist(cloud).min(), rel=1e-13, abs=0)


@pytest.mark.usefixtures("_any_search")
def test_every_close_pair_is_found_once(cloud):
    z = Points(cloud)
    reach = 1.000001 * np.sort(pdist(cloud))[100]
    for x in (z, Points(cloud[5:280])):
        expected, pairs = cdist(x.values, cloud), close_pairs(x, z, reach, most=10**6)
        assert sorted(zip(pairs.rows, pairs.columns, strict=True)) == list(
            zip(*np.nonzero(expected < reach), strict=True)
        )
        np.testing.assert_allclose(pairs.r, expected[pairs.rows, pairs.columns], rtol=1e-13)
    assert close_pairs(z, z, math.inf, most=10**4) is None


def test_the_nearest_points_are_exact(cloud):
    expected = cdist(cloud[:50], cloud)
    with patch.dict(memory._BLOCK_ENTRIES, cpu=10_000):
        r, indices = nearest(cloud[:50], Points(cloud), 3)
    np.testing.assert_allclose(r, np.sort(expected)[:, :3], rtol=1e-13)
    np.testing.assert_allclose(r, np.take_along_axis(expected, indices.numpy(), 1), rtol=1e-13)


def test_points_along_few_directions_are_screened_there():
    def screened(name):
        x = Points(CLOUDS[name]())
        return neighbours._screening_features(x, x, np.sort(pdist(x.values))[100])[0].shape[1]

    assert (screened("few directions"), screened("isotropic")) == (48 + 2, 150 + 2)


def test_the_median_distance(cloud):
    assert median_distance(cloud) == pytest.approx(np.median(pdist(cloud)), rel=1e-13, abs=0)


def test_the_median_distance_of_many_sorted_rows_is_that_of_all():
    """Between uniform points it is 1 − 1/√2. The sample's 1,000 rows give it to about 2%."""
    x = torch.linspace(0, 1, 10_000, dtype=torch.float64)[:, None]
    assert median_distance(x) == pytest.approx(1 - math.sqrt(0.5), rel=0.06, abs=0)


def test_the_typical_distance_is_the_root_mean_square():
    x = 5 + normal(50, 3)
    assert typical_distance(x) == pytest.approx(np.sqrt(np.mean(pdist(x) ** 2)), rel=1e-13, abs=0)


def test_distances_in_many_coordinates_carry_a_gradient():
    z, x = normal(9, 20), normal(9, 20, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: distances(x, z), x, fast_mode=True)


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("coordinates", [1, 3, 8, 12])
def test_predecessors_are_the_nearest_earlier_points(monkeypatch, coordinates, count):
    monkeypatch.setattr("spikecli.geometry.ordering._LEAST_FOR_TREE", 0)
    x = normal(701, coordinates)
    x[::3] *= 0.01
    gaps = distances(x, x).masked_fill(torch.ones(701, 701).triu().bool(), torch.inf)
    best, expected = gaps.topk(count, largest=False)
    assert torch.equal(predecessors(x, count).long(), expected.where(best.isfinite(), -1))


def test_each_group_has_earlier_points_and_then_its_own():
    x = normal(100, 2)
    groups, ranks = ordered_neighbours(x, 7).long(), coarse_to_fine(x).argsort()
    assert torch.equal(groups[:, -1], torch.arange(100))
    assert torch.equal((ranks[groups] < ranks[:, None]).sum(dim=1), ranks.clamp(max=7))
    assert (ranks[groups] <= ranks[:, None]).all()


def test_the_order_starts_with_spread_points():
    x = torch.nn.functional.normalize(normal(2000, 3))
    order = coarse_to_fine(x)
    assert torch.equal(order.sort().values, torch.arange(2000))
    # The best 50 points on the sphere are 0.51 apart, and 50 random ones about 0.05.
    assert torch.pdist(x[order[:50]]).min() > 0.2


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("left", "right"),
    [((9, 3), (7, 3)), ((2, 9, 3), (2, 7, 3)), ((9, 40), (2, 7, 40)), ((0, 3), (7, 3))],
)
def test_a_gpu_takes_differences_without_cdist(monkeypatch, left, right):
    rng = np.random.default_rng(0)
    x, z = (torch.from_numpy(1e6 + rng.normal(size=shape)) for shape in (left, right))
    expected = distances(x, z)
    monkeypatch.delattr(torch, "cdist")
    monkeypatch.setitem(memory._BLOCK_ENTRIES, "cuda", 100)
    torch.testing.assert_close(distances(x.cuda(), z.cuda()).cpu(), expected, rtol=1e-14, atol=0)
    same = z.cuda().requires_grad_()
    assert torch.autograd.grad(distances(same, same).sum(), same)[0].isfinite().all()


@pytest.mark.parametrize("pole", [(0.0, 0.0, -1.0), (1.0, 0.0, 0.0), (0.3, -0.5, 0.8)])
def test_the_maps_of_the_sphere_keep_what_they_should(pole):
    x, pole = torch.nn.functional.normalize(normal(50, 3)), torch.tensor(pole, dtype=torch.float64)
    frame = frame_at(pole)
    u, w = project(x, frame)
    np.testing.assert_allclose(cdist(u, u) * np.sqrt(np.outer(w, w)), cdist(x, x), rtol=1e-12)
    # A cap has the area of a disc whose radius is its chord.
    chords = (x - pole / pole.norm()).norm(dim=1)
    np.testing.assert_allclose(EqualArea(frame)(x).norm(dim=1), chords, rtol=1e-12)
    assert EqualArea.of_patch(x) is None
    assert EqualArea.of_patch(torch.nn.functional.normalize(pole + x / 10))
