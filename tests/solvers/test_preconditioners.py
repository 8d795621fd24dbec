from dataclasses import dataclass

import numpy as np
import pytest
import torch

from spikecli.data import Standardize
from spikecli.geometry.ordering import ordered_neighbours
from spikecli.geometry.points import Points
from spikecli.kernels import (
    Dirac,
    Gaussian,
    Laplace,
    LinearKernel,
    Matern,
    Radial,
    ReluNNGP,
    ReluNTK,
    Spike,
    Transformed,
)
from spikecli.solvers import ConjugateGradients, Ridge, System
from spikecli.solvers.iterative import preconditioners, vecchia
from spikecli.solvers.iterative.cells import bordered_cells, cell_vecchia
from spikecli.solvers.iterative.cg import Gram
from spikecli.solvers.iterative.landmarks import LandmarkInverse, Landmarks
from spikecli.solvers.iterative.nystrom import Demand, nystrom
from spikecli.solvers.tuning.tuner import tune

STRETCH = Standardize(mean=(0, 0), scale=(1, 100))


@dataclass(frozen=True)
class Rational(Radial):
    def profile(self, r):
        return 1 / (1 + r)


def ball(n, coordinates=2, crowded=0.0):
    """This share of the points lies in a ball of a tenth of the radius."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, coordinates))
    x *= rng.random((n, 1)) ** (1 / coordinates) / np.linalg.norm(x, axis=1, keepdims=True)
    x[: int(crowded * n)] = 0.3 + 0.1 * x[: int(crowded * n)]
    return torch.tensor(x), torch.tensor(x[:, 0] + 0.5 * rng.normal(size=n))


def rows_by_definition(matrix, groups):
    whitener = np.zeros(matrix.shape)
    for row, group in enumerate(groups.numpy()):
        group = [*group[group != row], row]
        column = np.linalg.inv(matrix[np.ix_(group, group)])[-1]
        whitener[row, group] = column / np.sqrt(column[-1])
    return whitener


@pytest.mark.parametrize("way", ["_fill_compiled", "_fill_by_torch"])
@pytest.mark.parametrize(
    ("kernel", "coordinates", "rank"),
    [
        (Laplace(), 1, 0),
        (2 * Matern(1.0, 1.5) + 0.1 * Spike(Gaussian(1e-2)), 3, 20),
        (Rational() + 0.1 * Spike(Dirac()), 5, 0),
        (Transformed(Laplace(), STRETCH), 2, 0),
        (ReluNTK(3), 4, 20),
        (ReluNNGP() * ReluNNGP(2), 3, 0),
    ],
    ids=str,
)
def test_vecchias_rows_are_those_of_the_definition(
    fast_paths, monkeypatch, way, kernel, coordinates, rank
):
    if way == "_fill_by_torch":
        monkeypatch.setattr(vecchia, "_formulas", lambda *given: None)
    else:
        monkeypatch.delattr(vecchia, "_fill_by_torch")
    x, _ = ball(150, coordinates)
    points, groups = Points(x), ordered_neighbours(x, 10)
    ridges = torch.linspace(1e-3, 1e-2, 150, dtype=torch.float64)
    low = nystrom(kernel, Demand(points, 0 * ridges, 1e3)).factor[:, :rank].double()
    whitener, whitened = vecchia.vecchia(kernel, points, groups, ridges, 1e-13 * ridges, low)
    expected = rows_by_definition((kernel(x, x) + ridges.diag() - low @ low.T).numpy(), groups)
    np.testing.assert_allclose(whitener.toarray(), expected, rtol=0, atol=1e-8)
    np.testing.assert_allclose(whitened, expected @ low.numpy(), rtol=0, atol=1e-8)


@pytest.mark.parametrize("coordinates", [5, 60])
def test_a_cells_rows_are_those_of_the_definition(coordinates):
    (x, _), n = ball(101, coordinates), 101
    points, cells = Points(x), bordered_cells(x, 12)
    ridges = torch.linspace(0, 1e-2, n, dtype=torch.float64)
    low = nystrom(Laplace(), Demand(points, ridges, 1e3)).factor[:, :9].double()
    whitener, whitened = cell_vecchia(Laplace(), points, cells, ridges, 1e-13 * ridges, low)
    groups = torch.arange(n)[:, None].repeat(1, n)
    for border, cell in cells:
        for place, row in enumerate(cell):
            groups[row, : len(border) + place] = torch.cat([border, cell[:place]])
    order = torch.cat([cell for _, cell in cells])
    remainder = Laplace()(x, x) + ridges.diag() - low @ low.T
    expected, found = rows_by_definition(remainder.numpy(), groups)[order], whitener @ np.eye(n)
    is_real = found.any(axis=1)
    assert not np.triu(found[is_real][:, order], 1).any()
    np.testing.assert_allclose(found[is_real], expected, rtol=0, atol=1e-8)
    np.testing.assert_allclose(whitener.T @ np.eye(len(found)), found.T)
    np.testing.assert_allclose(whitened, found @ low.numpy(), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("kernel", "coordinates", "ridge", "name"),
    [
        (Laplace(), 2, 0.0, "nystrom+vecchia"),
        (Laplace(), 8, 0.0, "nystrom+vecchia"),
        (Laplace() + LinearKernel(), 8, 5.0, "nystrom"),
        (Laplace() + 0.01 * Laplace(0.1), 8, 5.0, "nystrom"),
    ],
    ids=str,
)
def test_a_preconditioner_knows_its_diagonal(kernel, coordinates, ridge, name):
    system = System.merge(*ball(200, coordinates))
    sketch, identity = Gram(system, kernel).sketch, torch.eye(200, dtype=torch.float64)
    for _ in range(2):  # The first must leave what they share as it was.
        found = next(sketch.preconditioners(ridge / system.counts))
        assert found.name == name
        expected = found.inverse(identity).diagonal()
        np.testing.assert_allclose(found.inverse.diagonal(), expected, rtol=1e-4)


@pytest.mark.parametrize(("spike", "builds"), [(Laplace(1e-6), 1), (Laplace(0.9), 2)])
def test_the_fit_takes_its_low_rank_from_the_tuning(monkeypatch, spike, builds):
    monkeypatch.setattr("spikecli.solvers.tuning.tuner.LEAVE_ONE_OUT_UP_TO", 100)
    calls, work = [], preconditioners.nystrom
    monkeypatch.setattr(preconditioners, "nystrom", lambda *given: calls.append(1) or work(*given))
    (x, y), smooth = ball(400, 8), Laplace()
    system = System.merge(x, y)
    kernel = smooth + tune(system, smooth).ridge * Spike(spike)
    calls[:] = [1]
    solution = ConjugateGradients().solve(system, kernel, Ridge())
    assert len(calls) == builds
    assert (kernel(x, x) @ solution.coefficients - y).norm() < 1e-6 * y.norm()


@pytest.mark.parametrize("kernel", [Laplace(), ReluNTK()], ids=str)
def test_the_landmarks_inverse_is_that_of_their_matrix(kernel):
    (x, _), n = ball(301), 301
    matrix, diagonal = kernel(x, x), torch.linspace(1, 2, n, dtype=torch.float64)
    landmarks = Landmarks.build(kernel, x, Points(x), matrix.diagonal(), levels=5)
    cell, place = np.divmod(landmarks.places.numpy(), landmarks.cells.shape[1])
    weights = x.new_zeros(n, 32).scatter(
        1, landmarks.support[cell], landmarks.weights[cell, :, place]
    )
    smooth = weights @ landmarks.matrix @ weights.T
    inverse = LandmarkInverse(landmarks, diagonal)(torch.eye(n, dtype=torch.float64))
    np.testing.assert_allclose(inverse, (smooth + diagonal.diag()).inverse(), rtol=0, atol=1e-10)
    found = LandmarkInverse(landmarks, diagonal).diagonal()
    np.testing.assert_allclose(found, inverse.diagonal(), rtol=0, atol=1e-10)
    np.testing.assert_allclose(landmarks.missed, (matrix - smooth).diagonal(), rtol=0, atol=1e-8)
    assert (matrix - smooth).norm() < 0.05 * matrix.norm()


@pytest.mark.parametrize(
    ("kernel", "coordinates", "crowded", "ridge", "name", "most"),
    [
        (Laplace(), 2, 0.9, 0.0, "vecchia", 12),
        (Laplace(), 2, 0.9, 20.0, "landmarks", 6),
        (Laplace(), 3, 0.0, 0.0, "vecchia", 16),
        (Laplace(), 3, 0.0, 30.0, "landmarks", 6),
        (Transformed(Laplace(), STRETCH), 2, 0.0, 0.0, "vecchia", 12),
        (ReluNNGP(), 3, 0.0, 0.0, "vecchia", 20),
    ],
    ids=str,
)
def test_points_in_space_take_few_iterations(kernel, coordinates, crowded, ridge, name, most):
    system = System.merge(*ball(2100, coordinates, crowded))
    details = ConjugateGradients().solve(system, kernel, Ridge(ridge)).details
    assert details["preconditioner"] == name
    assert details["iterations"] <= most


def test_landmarks_that_disappoint_give_way(monkeypatch):
    monkeypatch.setattr(LandmarkInverse, "__call__", lambda self, columns: columns.clone())
    details = ConjugateGradients().solve(System.merge(*ball(2100)), Laplace(), Ridge(0.5)).details
    assert details["preconditioner"].startswith("nystrom")
    assert 20 < details["iterations"] < 60


def test_all_ridges_share_the_landmarks_and_the_neighbours(monkeypatch):
    calls = []

    def count(owner, name):
        work = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.append(name) or work(*given))

    count(Landmarks, "build")
    count(preconditioners, "ordered_neighbours")
    system = System.merge(*ball(2100))
    factor = ConjugateGradients().factorize(system, Laplace(), Ridge())
    for ridge in (0.0, 10.0, 1e-3, 100.0):
        factor.with_ridge(ridge).solve(system.y)
    assert calls == ["ordered_neighbours", "build"]
