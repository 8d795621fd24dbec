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
    Matern,
    Radial,
    ReluNNGP,
    ReluNTK,
    Spike,
    Transformed,
)
from spikecli.solvers import ConjugateGradients, Ridge, System
from spikecli.solvers.iterative import preconditioners, vecchia
from spikecli.solvers.iterative.landmarks import LandmarkInverse, Landmarks
from spikecli.solvers.iterative.nystrom import nystrom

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
    low = nystrom(kernel, points, 0 * ridges, rank).factor
    whitener, whitened = vecchia.vecchia(kernel, points, groups, ridges, 1e-13 * ridges, low)
    expected = rows_by_definition((kernel(x, x) + ridges.diag() - low @ low.T).numpy(), groups)
    np.testing.assert_allclose(whitener.toarray(), expected, rtol=0, atol=1e-8)
    np.testing.assert_allclose(whitened, expected @ low.numpy(), rtol=0, atol=1e-8)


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
