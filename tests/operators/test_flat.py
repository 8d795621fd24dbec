"""The multilevel Ewald sum, against SciPy's distances and plain sums."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from scipy.spatial.distance import cdist

from spikecli.core.hardware import use_threads
from spikecli.geometry.points import Points
from spikecli.kernels import Gaussian, Laplace, Matern, Radial, Spike
from spikecli.operators import Request, offer_for, operator_for
from spikecli.operators.flat import crowding, grid, levels, plan
from spikecli.operators.flat.chart import Chart, Layers
from spikecli.operators.flat.product import Ewald
from spikecli.operators.flat.split import DOUBLE, MEDIUM, SINGLE
from spikecli.solvers import AutoSolver, Ridge, System


@dataclass(frozen=True)
class Own(Radial):
    function: object

    def profile(self, r):
        return self.function(r)


def ball(n, d, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d))
    return x / np.linalg.norm(x, axis=1, keepdims=True) * rng.random((n, 1)) ** (1 / d)


def clusters(n, d, seed=0):
    """A background, and within it clusters of three sizes."""
    kinds = np.arange(n) % 4
    sizes, centres = np.array([1, 3e-2, 1e-3, 1e-5]), np.array([0, 0.4, -0.5, 0.1])
    return ball(n, d, seed) * sizes[kinds, None] + centres[kinds, None]


def coast(n, d, seed=0):
    t = 6 * np.random.default_rng(seed).random(n) ** 3
    return np.stack([np.cos(t) + np.sin(9 * t) / 9, np.sin(t), np.sin(2 * t) / 3], axis=1)[:, :d]


def lattice_with_holes(n, d, seed=0):
    axis = np.linspace(0, 1, round((2 * n) ** (1 / d)))
    x = np.stack(np.meshgrid(*[axis] * d), axis=-1).reshape(-1, d)
    return x[np.sin(7 * x + seed).sum(axis=1) > 0]


def in_a_plane(n, d, seed=0):
    return ball(n, d, seed) * (np.arange(d) > 0)


def patch(n, radius, seed=0, shape=ball):
    """Unit vectors within about this angle of an oblique direction."""
    x = np.column_stack([radius * shape(n, 2, seed), np.ones(n)])
    x = x @ np.linalg.qr(np.random.default_rng(5).normal(size=(3, 3))).Q
    return x / np.linalg.norm(x, axis=1, keepdims=True)


@pytest.fixture
def small(monkeypatch):
    """A few thousand points get the levels and tiles that millions do."""
    monkeypatch.setattr(levels, "over_all_pairs", lambda request: 1e8)
    monkeypatch.setattr("spikecli.operators.near.plan._LEAST_PAIRS", 0)
    for name in ("_SETUP", "_POINT_SETUP", "_TILE", "_POINT", "_UNDER_WINDOW"):
        monkeypatch.setattr(crowding, name, 1e-3)
    monkeypatch.setattr(crowding, "_NODE", 0.5)
    monkeypatch.setattr("spikecli.operators.flat.layout._CHECKED_AT_ONCE", 200)


def ewald(kernel, x, z, precision, products=1):
    z = Points(torch.tensor(z))
    request = Request(
        z if x is None else Points(torch.tensor(x)), z, 1, products, accuracy=math.inf
    )
    found = plan.levels_for(kernel, request, precision)
    return found and Ewald(kernel, request, precision, found)


def require_entries(operator, profile, columns=4):
    """Whole columns of the matrix are within the error that the operator states. Gives that."""
    x, z = operator.request.x.values.numpy(), operator.request.z.values.numpy()
    units = torch.eye(len(z), columns, dtype=torch.float64)
    misses = np.abs(operator.matmul(units).numpy() - profile(cdist(x, z[:columns])))
    stated = float(operator.error(units).max())
    assert misses.max() <= stated
    return stated


@pytest.mark.parametrize("window", [each.window for each in (SINGLE, MEDIUM, DOUBLE)])
def test_the_windows_transform_is_its_integral(window):
    for frequency in (0.0, 1.0, 3.0):
        integral, _ = quad(window, 0, window.width / 2, weight="cos", wvar=frequency)
        assert window.transform(np.array(frequency)) == pytest.approx(2 * integral, rel=1e-9, abs=0)


@pytest.mark.parametrize("precision", [SINGLE, MEDIUM, DOUBLE], ids=["6", "10", "14"])
@pytest.mark.parametrize(
    ("shape", "d"),
    [(ball, 3), (clusters, 2), (coast, 2), (lattice_with_holes, 2), (in_a_plane, 3)],
)
def test_every_entry_is_within_the_stated_error(small, shape, d, precision):
    operator = ewald(Laplace(0.7), None, shape(1500, d), precision)
    # Each level's grid may spend the tolerance, and so may the correction and the rounding.
    allowed = (len(operator.levels) + 2) * precision.tolerance
    assert require_entries(operator, lambda r: np.exp(-r / 0.7)) < allowed


@pytest.mark.parametrize("precision", [SINGLE, MEDIUM, DOUBLE], ids=["6", "10", "14"])
@pytest.mark.parametrize(("radius", "shape"), [(1e-5, ball), (0.05, clusters), (0.45, ball)])
def test_a_patch_of_the_sphere_takes_plane_grids(small, radius, shape, precision):
    z = patch(1500, radius, shape=shape)
    for x in (None, patch(900, radius, 1, shape)):
        operator = ewald(Laplace(radius), x, z, precision)
        assert all(len(level.layout.widths) == 2 for level in operator.levels)
        allowed = (len(operator.levels) + 2) * precision.tolerance
        assert require_entries(operator, lambda r: np.exp(-r / radius)) < allowed


def test_a_kernel_that_hardly_falls_across_the_points_gets_fourteen_digits(small):
    operator = ewald(Laplace(100.0), None, ball(1500, 2), DOUBLE)
    assert require_entries(operator, lambda r: np.exp(-r / 100)) < 3e-14


def test_too_few_layers_are_noticed(small, monkeypatch):
    monkeypatch.setattr(Chart, "layers", lambda chart, tolerance: Layers(2, chart.stretch))
    assert ewald(Laplace(0.3), None, patch(1500, 0.3), MEDIUM) is None


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("is_symmetric", [True, False])
def test_clusters_take_finer_levels(small, d, is_symmetric):
    z, c = clusters(4000, d), np.random.default_rng(1).normal(size=(4000, 2))
    x = z if is_symmetric else clusters(3000, d, seed=1)
    operator = ewald(Laplace(), None if is_symmetric else x, z, SINGLE if d == 3 else DOUBLE)
    assert len(operator.levels) >= 3
    assert any(level.layout.is_cut.any() for level in operator.levels)
    require_entries(operator, lambda r: np.exp(-r))
    misses = operator.matmul(torch.tensor(c)).numpy()[::7] - np.exp(-cdist(x[::7], z)) @ c
    assert (np.abs(misses) <= operator.error(torch.tensor(c)).numpy()).all()


@pytest.mark.parametrize(
    ("kernel", "profile"),
    [
        (Laplace(0.01), lambda r: np.exp(-100 * r)),
        (Gaussian(0.003), lambda r: np.exp(-(r**2) / 0.003)),
        (Matern(3**0.5, 1.5), lambda r: (1 + r) * np.exp(-r)),
        (Own(lambda r: 5 * torch.exp(-(r**0.7))), lambda r: 5 * np.exp(-(r**0.7))),
        (Own(lambda r: torch.sinc(6 * r)), lambda r: np.sinc(6 * r)),
    ],
    ids=["narrow", "narrow gaussian", "matern", "cusp", "waves"],
)
def test_any_profile_is_summed_far_from_the_origin_too(small, kernel, profile):
    operator = ewald(kernel, 1e6 + ball(900, 2, seed=1), 1e6 + ball(1200, 2), MEDIUM)
    assert require_entries(operator, profile) < 1e-8


@pytest.mark.parametrize("scale", [1e-25, 1e25])
@pytest.mark.slow
def test_distances_that_float32_cannot_square_are_summed(small, scale):
    operator = ewald(Laplace(scale), None, scale * ball(1500, 2), SINGLE)
    assert require_entries(operator, lambda r: np.exp(-r / scale)) < 10 * SINGLE.tolerance


@pytest.mark.parametrize("d", [2, 3])
def test_an_outlier_costs_neither_the_grid_nor_its_digits(d):
    z = ball(30_000, d)
    z[-2:] = [[-1e6], [1e6]]
    operator = ewald(Laplace(), None, z, MEDIUM if d == 3 else DOUBLE)
    assert sum(level.product for level in operator.levels) < operator.request.pairs
    assert require_entries(operator, lambda r: np.exp(-r), 1) < (1e-9 if d == 3 else 2e-13)


def test_targets_that_have_no_source_nearby_need_no_finer_level():
    operator = ewald(Laplace(), ball(400, 2), 3 + ball(200_000, 2) / 100, SINGLE, products=20)
    require_entries(operator, lambda r: np.exp(-r), 1)


@pytest.mark.parametrize("precision", [SINGLE, MEDIUM], ids=["6", "10"])
def test_the_stated_error_holds_where_neighbours_share_a_sign(small, precision):
    x, z = ball(60, 2, seed=1), ball(20_000, 2) / 1000
    z[::2] += 0.5
    c = np.stack([np.ones(len(z)), np.sign(z[:, 0] - 0.2)], axis=1)
    operator = ewald(Laplace(), x, z, precision)
    misses = operator.matmul(torch.tensor(c)).numpy() - np.exp(-cdist(x, z)) @ c
    assert (np.abs(misses) <= operator.error(torch.tensor(c)).numpy()).all()


@pytest.mark.parametrize(
    "profile",
    [lambda r: (1 - r).clamp(min=0), lambda r: torch.where(r < 2.1, torch.exp(-r), math.nan)],
    ids=["a kink away from 0", "undefined beyond the points"],
)
def test_a_profile_that_no_grid_meets_is_declined(small, profile):
    assert ewald(Own(profile), None, ball(1000, 2), MEDIUM) is None


def test_the_threads_do_not_change_a_grids_sum(small, monkeypatch):
    monkeypatch.setattr(grid, "_THREADED_FROM", 0)
    (_, _, on_grid), *_ = ewald(Laplace(), None, ball(900, 3), SINGLE).parts
    c, sums = np.random.default_rng(1).normal(size=(1, 900)), []
    for threads in (1, 5):
        with use_threads(threads):
            sums.append(on_grid(c))
    # The FFT rounds by how its rows fall into vectors.
    np.testing.assert_allclose(*sums, rtol=0, atol=1e-5)


@pytest.fixture(scope="module")
def disc():
    return Points(torch.tensor(ball(12_000, 2)))


def dipoles(points):
    """Opposite coefficients on nearest neighbours, whose product is tiny beside their norm."""
    gaps, rows = points.tree.query(points.values.numpy(), 2)
    c = np.zeros(len(points))
    c[rows[gaps[:, 1].argmin()]] = 1, -1
    return torch.tensor(c[:, None])


@pytest.mark.parametrize("accuracy", [1e-3, 1e-8])
def test_a_residual_gets_as_many_digits_as_it_needs(disc, accuracy):
    c, x = dipoles(disc), disc.values.numpy()
    operator = operator_for(Laplace(), Request(disc, disc, 1, 2, False, accuracy, in_norm=True))
    used = c[:, 0].nonzero()[:, 0].numpy()
    expected = np.exp(-cdist(x, x[used])) @ c.numpy()[used]
    misses = operator.matmul(c).numpy() - expected
    assert operator.summation == "grid"
    assert np.linalg.norm(misses) <= accuracy * np.linalg.norm(expected)


def test_a_grid_that_errs_beyond_its_bound_is_caught_and_replaced(disc, monkeypatch):
    read = grid.GridSum._read
    monkeypatch.setattr(grid.GridSum, "_read", lambda *given: 1.001 * read(*given))
    c, x = torch.ones(len(disc), 1, dtype=torch.float64), disc.values.numpy()
    operator = operator_for(Laplace(), Request(disc, disc, 1, 2, False, 1e-8, in_norm=True))
    found = operator.matmul(c)[:50, 0]
    assert operator.summation == "pairs"
    np.testing.assert_allclose(found, np.exp(-cdist(x[:50], x)).sum(axis=1), rtol=1e-13)


def test_cancelling_coefficients_keep_the_grid_if_the_sampled_rows_bear_it_out(disc):
    c, x = dipoles(disc), disc.values.numpy()
    used = c[:, 0].nonzero()[:, 0].numpy()
    expected = np.exp(-cdist(x, x[used])) @ c.numpy()[used]
    bound = float(ewald(Laplace(), None, x, DOUBLE).error(c))
    accuracy = bound / 2 / np.sqrt(np.mean(expected**2))
    operator = operator_for(Laplace(), Request(disc, disc, 1, 2, False, accuracy, in_norm=True))
    misses = operator.matmul(c).numpy() - expected
    assert operator.summation == "grid"
    assert np.linalg.norm(misses) <= accuracy * np.linalg.norm(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "profile",
    [lambda r: 3 * (1 - 20 * r).clip(min=0) ** 2, lambda r: (1 - 20 * r).clip(min=0) ** 2.5],
    ids=["polynomial", "table"],
)
def test_a_compact_support_takes_its_close_pairs_alone(profile):
    z = Points(torch.tensor(ball(30_000, 2)))
    offer = offer_for(Own(profile), Request(z, z, 4, 20, single=True, accuracy=math.inf))
    assert offer.product < len(z) ** 2 / 20
    assert require_entries(offer.build(), profile) < 1e-5


@pytest.mark.slow
def test_a_fit_reports_its_true_residual(disc):
    x, kernel = disc.values.numpy(), Laplace() + 40 * Spike(Laplace(1e-9))
    y = x[:, 0] + np.random.default_rng(1).normal(size=len(x))
    solution = AutoSolver().solve(System.merge(disc.values, torch.tensor(y)), kernel, Ridge())
    c = solution.coefficients.numpy()
    fitted = 40 * c + np.concatenate([np.exp(-cdist(rows, x)) @ c for rows in np.split(x, 60)])
    assert (solution.solver, solution.details["summation"]) == ("cg", "grid")
    assert solution.residual == pytest.approx(
        np.linalg.norm(fitted - y) / np.linalg.norm(y), rel=0, abs=1e-8
    )


@pytest.mark.parametrize(("shape", "d"), [(ball, 2), (ball, 3), (clusters, 2), (coast, 2)])
def test_the_cost_grows_about_linearly(shape, d):
    def cost(n):
        x = Points(torch.tensor(shape(n, d)))
        offer = offer_for(Laplace(), Request(x, x, 1, 10, single=True, accuracy=math.inf))
        assert offer.name == "grid"
        return offer.product

    assert cost(200_000) < 20 * cost(20_000)
