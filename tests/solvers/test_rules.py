"""The rules behind `auto` and `theory`, and the local baselines."""

import math

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsRegressor

from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data import Dataset, Sample, Units
from spikecli.geometry.points import Points
from spikecli.kernels import Gaussian, Laplace, Matern, ReluNNGP, ReluNTK
from spikecli.methods import Nearest, Singular
from spikecli.solvers import Theory
from spikecli.solvers.bandwidths import thin_bandwidth


@pytest.mark.parametrize(
    ("spike", "expected"), [(Laplace(), 0.01 / math.log(1e6)), (Gaussian(), 1e-4 / math.log(1e6))]
)
def test_an_automatic_spike_falls_to_a_millionth_at_the_closest_pair(spike, expected):
    x = torch.tensor([[0.0], [0.5], [0.51], [2.0]], dtype=torch.float64)
    assert thin_bandwidth(spike, Points(x)) == pytest.approx(expected, rel=1e-9, abs=0)


def test_theory_puts_n_times_the_theorems_rho_on_the_diagonal():
    assert Theory().rho(1024, Laplace(), 2) == pytest.approx(1024 * 1024**-0.6)
    assert Theory(3, target_smoothness=1).rho(16, Matern(nu=2), 2) == pytest.approx(3 / 4)
    assert Theory(exponent=0.2).rho(32, Gaussian(), None) == pytest.approx(16)
    assert Theory().risk_exponent(Laplace(), 2) == pytest.approx(-0.6)


def test_theorys_bandwidths():
    assert Theory().gamma(100, Laplace(), 2) == pytest.approx(1e-3 / (3.25 * math.log(100)))
    assert Theory().gamma(100, Gaussian(), 2) == pytest.approx(
        1e-6 / (3.25 * math.log(100)), rel=1e-6, abs=0
    )


@pytest.mark.parametrize("kernel", [Gaussian(), ReluNNGP(2), ReluNTK(2, bias=0)])
def test_theory_needs_a_sobolev_order(kernel):
    with pytest.raises(InputError, match=r"theory\.smoothness"):
        Theory().rho(100, kernel, 2)
    assert Theory(smoothness=1.5).rho(100, kernel, 2) == Theory().rho(100, Laplace(), 2)


@pytest.mark.parametrize(
    ("method", "neighbours", "weights"),
    [(Nearest(), 1, "uniform"), (Singular(), 30, lambda r: r**-3)],
)
def test_baselines_match_scikit_learn_and_interpolate(method, neighbours, weights):
    rng = np.random.default_rng(0)
    x, y, queries = (torch.from_numpy(rng.normal(size=shape)) for shape in ((30, 3), 30, (9, 3)))
    model = method.fit(Dataset(Sample(x, y), Sample(x, y), Units(tuple("abc")), Draw())).model
    expected = (
        KNeighborsRegressor(neighbours, weights=weights).fit(x.numpy(), y).predict(queries.numpy())
    )
    np.testing.assert_allclose(model.predict(queries), expected, rtol=0, atol=1e-12)
    assert torch.equal(model.predict(x), y)


def test_the_singular_average_counts_equal_inputs_and_joins_its_blocks():
    """With 20 coordinates, the 600 centres are taken in two blocks."""
    rng = np.random.default_rng(0)
    x, y, queries = (rng.normal(size=shape) for shape in ((700, 20), 700, (9, 20)))
    x[600:], queries = x[:100], queries / 2 + x[:600:70]
    train = Sample(torch.from_numpy(x), torch.from_numpy(y))
    model = Singular().fit(Dataset(train, train, Units(tuple("abcdefghijklmnopqrst")))).model
    weights = np.linalg.norm(queries[:, None] - x, axis=2) ** -20
    expected = weights @ y / weights.sum(axis=1)
    np.testing.assert_allclose(model.predict(queries), expected, rtol=0, atol=1e-12)
