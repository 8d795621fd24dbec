"""The rules behind `auto` and `theory`, and the local baselines."""

import math

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsRegressor

from spikecli.core.errors import CapacityError, InputError
from spikecli.core.seeds import Draw
from spikecli.data import Dataset, Sample, Units
from spikecli.geometry.points import Points
from spikecli.kernels import Gaussian, Laplace, Matern, ReluNNGP, ReluNTK
from spikecli.methods import KernelMethod, Nearest, Singular
from spikecli.methods.workloads import solving_time
from spikecli.solvers import DenseSolver, GradientFlow, System, Theory
from spikecli.solvers.tuning.bandwidths import thin_bandwidth


@pytest.mark.parametrize(
    ("spike", "expected"), [(Laplace(), 0.01 / math.log(1e6)), (Gaussian(), 1e-4 / math.log(1e6))]
)
def test_an_automatic_spike_falls_to_a_millionth_at_the_closest_pair(spike, expected):
    x = torch.tensor([[0.0], [0.5], [0.51], [2.0]], dtype=torch.float64)
    assert thin_bandwidth(spike, Points(x)) == pytest.approx(expected, rel=1e-9, abs=0)


def lattice(side, d):
    return torch.cartesian_prod(*[torch.linspace(0, 1, side).double()] * d).reshape(-1, d)


@pytest.mark.parametrize("spike", [Laplace(), Gaussian()])
@pytest.mark.parametrize(("side", "d"), [(200, 1), (20_000, 1), (20, 2), (100, 2), (20, 3)])
@pytest.mark.parametrize("levels", [1, 3])
def test_the_spikes_on_a_grid_have_a_vanishing_volume(spike, side, d, levels):
    """The spikes add ∫spike² over a cell's volume, times the noise's variance, to the risk."""
    grid = lattice(side, d)
    categories = 2 * torch.eye(levels).double().repeat_interleave(len(grid), dim=0)
    x = torch.cat([grid.repeat(levels, 1), categories], dim=1)
    width = thin_bandwidth(spike, Points(x))
    if isinstance(spike, Gaussian):
        volume = (math.pi * width / 2) ** (d / 2)
    else:
        volume = math.pi ** (d / 2) / math.gamma(d / 2 + 1) * math.factorial(d) * (width / 2) ** d
    assert volume * (side - 1) ** d < 1 / len(x)


@pytest.mark.parametrize("n", [3, 15, 100, 2000])
@pytest.mark.parametrize("d", [1, 2, 5, 40])
def test_random_points_keep_the_spike_of_their_closest_pair(n, d):
    for seed in range(5):
        x = torch.nn.functional.normalize(
            torch.tensor(np.random.default_rng(seed).normal(size=(n, d + 1)))
        )
        expected = float(torch.pdist(x).min()) / math.log(1e6)
        assert thin_bandwidth(Laplace(), Points(x)) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.slow
def test_on_even_inputs_the_risk_is_that_of_the_signal():
    rng, x = np.random.default_rng(0), lattice(1000, 1)
    train = Sample(x, (6 * x[:, 0]).sin() + torch.tensor(rng.normal(size=1000)))
    model = KernelMethod(Laplace(), Laplace()).fit(Dataset(train, train, Units(("x",)))).model
    new = torch.tensor(rng.uniform(size=(20_000, 1)))
    split, truth = model.split(new), (6 * new[:, 0]).sin()
    assert (split.whole - truth).square().mean() < 1.1 * (split.signal - truth).square().mean()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_spectrum_beyond_the_library_is_refused_whatever_the_memory(monkeypatch, device):
    monkeypatch.setattr("spikecli.core.memory.free_bytes", lambda device: 10**13)
    x = lattice({"cpu": 32_768, "cuda": 25_000}[device], 1).to(device)
    system = System.merge(x, x)
    with pytest.raises(CapacityError, match=f"eigensolver on {device}"):
        DenseSolver().solve(system, Laplace(), GradientFlow())
    assert solving_time(system, Laplace(), DenseSolver(), needs_spectrum=True) == math.inf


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
