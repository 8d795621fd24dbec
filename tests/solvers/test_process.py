"""The predictive deviation, against scikit-learn's Gaussian process."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from spikecli import SpikeRegressor
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.data import Dataset, Sample, Standardize, Units
from spikecli.kernels import Laplace, Transformed
from spikecli.methods import KernelMethod

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-1, 1, (24, 2)), RNG.uniform(-2, 2, (30, 2))
Y = np.sin(3 * X[:, 0]) + RNG.normal(scale=0.3, size=24)
LAPLACE = Matern(1.0, nu=0.5)


def their_std(kernel, x, y, new, alpha=0.0):
    process = GaussianProcessRegressor(kernel, alpha=alpha, optimizer=None).fit(x, y)
    return process.predict(new, return_std=True)


def their_scale(kernel, x, y, noise=0.0, weights=1.0, sharing=1.0):
    """By refitting without each input in turn. A row's own noise is `noise` over its weight.

    In a fit, a row's noise is `sharing` times that.
    """
    squares, noises = [], np.broadcast_to(noise / weights, y.shape)
    for point, label, own in zip(x, y, noises, strict=True):
        rest = (x != point).any(axis=1)
        mean, std = their_std(kernel, x[rest], y[rest], point[None], (sharing * noises)[rest])
        squares.append((label - mean) ** 2 / (std**2 + own))
    return np.sqrt(np.mean(squares))


def ours(**arguments):
    return SpikeRegressor(**{"bandwidth": 1, "standardize": False} | arguments)


@pytest.mark.parametrize(
    ("arguments", "kernel"),
    [
        ({"rho": 0.3}, LAPLACE + WhiteKernel(0.3)),
        ({"rho": 0.3, "overrides": ["solver=cg", "solver.tol=1e-9"]}, LAPLACE + WhiteKernel(0.3)),
        ({"rho": 0.3, "gamma": 0.1}, LAPLACE + 0.3 * Matern(0.1, nu=0.5)),
        ({"rho": 0.3, "kernel": "matern", "estimator": "ridge"}, Matern(nu=1.5) + WhiteKernel(0.3)),
        ({"kernel": "laplace"}, LAPLACE),
    ],
    ids=["thin spike", "cg", "wide spike", "ridge", "plain"],
)
@pytest.mark.filterwarnings("ignore:Predicted variances smaller than 0")
def test_the_deviation_is_that_of_the_same_gaussian_process(arguments, kernel):
    new = np.concatenate([NEW, X[:3]])
    predictions, std = ours(**arguments).fit(X, Y).predict(new, return_std=True)
    mean, expected = their_std(kernel, X, Y, new)
    np.testing.assert_allclose(predictions[:-3], mean[:-3], rtol=0, atol=1e-5)
    np.testing.assert_allclose(std, expected * their_scale(kernel, X, Y), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("arguments", [{"spike": Laplace()}, {"rho_is_ridge": True}])
def test_copies_are_left_out_together_and_weights_lower_the_noise(arguments):
    rows = np.r_[np.arange(20), 0, 0, 1, 2]
    x, weights = X[rows], np.exp(X[rows, 1])
    train = Sample(torch.tensor(x), torch.tensor(Y), weights=torch.tensor(weights), groups=rows)
    data = Dataset(train, train, Units(("a", "b")))
    std = KernelMethod(Laplace(), rho=0.3, **arguments).fit(data).model.deviation(NEW)
    # Equal rows share one spike, and so do not average its noise out as they do a ridge's.
    sharing = 1 if "rho_is_ridge" in arguments else np.bincount(rows)[rows]
    unknown = their_std(LAPLACE, x, Y, NEW, sharing * 0.3 / weights)[1] ** 2
    expected = np.sqrt(unknown + 0.3 / weights.mean()) * their_scale(
        LAPLACE, x, Y, 0.3, weights, sharing
    )
    np.testing.assert_allclose(std, expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize("standardize", [True, False])
def test_each_target_has_its_own_scale_in_its_own_units(standardize):
    regressor, other = ours(rho=0.3, standardize=standardize), X[:, 1] ** 2
    together = regressor.fit(X, np.c_[1e170 * Y, other]).predict(NEW, return_std=True)[1]
    alone = [regressor.fit(X, y).predict(NEW, return_std=True)[1] for y in (Y, other)]
    np.testing.assert_allclose(together, np.transpose(alone) * [1e170, 1], rtol=1e-9, atol=0)


def test_a_networks_limit_is_a_gaussian_process_too():
    arguments = {"activation": "spiky_relu", "estimator": "network_limit", "standardize": False}
    regressor = SpikeRegressor(**arguments, gamma=1e-8).fit(X, Y)
    kernel, x, new = regressor.model_.model.kernel, torch.tensor(X), torch.tensor(NEW)
    inverse, cross = kernel(x, x).inverse().numpy(), kernel(new, x).numpy()
    variances = kernel(new, new).diagonal().numpy() - ((cross @ inverse) * cross).sum(axis=1)
    expected = np.sqrt(variances * np.mean((inverse @ Y) ** 2 / inverse.diagonal()))
    std = regressor.predict(NEW, return_std=True)[1]
    # The limit's cross terms, of the order of √γ, count as spike.
    np.testing.assert_allclose(std, expected, rtol=1e-3, atol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("solver", ["solver=dense", "solver=cg"])
def test_cuda_agrees_with_the_cpu(monkeypatch, solver):
    monkeypatch.setattr("spikecli.solvers.process.EXACT_UP_TO", 0)
    x, found = X[np.r_[np.arange(22), 0, 1]], []
    for device in ("cpu", "cuda"):
        model = ours(rho=0.3, device=device, overrides=[solver]).fit(x, Y, np.exp(Y)).model_
        assert model.model.centres.device.type == device
        assert model.deviation_details(NEW).get("std_error", 0) < 1e-4
        found.append(model.deviation(NEW))
    torch.testing.assert_close(*found, rtol=1e-4, atol=0)


def test_a_pickle_leaves_the_factor_behind():
    regressor = ours(rho=0.3).fit(X, Y)
    before, std = len(pickle.dumps(regressor)), regressor.predict(NEW, return_std=True)[1]
    assert len(pickle.dumps(regressor)) == before
    assert (pickle.loads(pickle.dumps(regressor)).predict(NEW, return_std=True)[1] == std).all()


def test_a_model_without_a_deviation_is_named():
    with pytest.raises(InputError, match="NearestNeighbour, has no predictive deviation"):
        SpikeRegressor(estimator="nearest").fit(X, Y).predict(X, return_std=True)


def approximate_and_exact(monkeypatch, columns=2, **arguments):
    monkeypatch.setattr("spikecli.solvers.process.EXACT_UP_TO", 0)
    rng = np.random.default_rng(1)
    x, new = rng.uniform(-1, 1, (400, columns)), rng.uniform(-1.3, 1.3, (8, columns))
    y = np.sin(3 * x[:, 0]) + rng.normal(scale=0.3, size=400)
    fits = [
        SpikeRegressor(standardize=False, overrides=[solver], **arguments).fit(x, y).model_
        for solver in ("solver=cg", "solver=dense")
    ]
    return *fits, torch.from_numpy(new)


@pytest.mark.parametrize(
    "arguments",
    [
        {"kernel": "spiky_laplace", "rho": 0.3},
        {"kernel": "laplace"},
        {
            "kernel": Transformed(Laplace(), Standardize((0, 0), (1, 30))),
            "spike": "dirac",
            "rho": 1,
        },
    ],
    ids=["spiky", "plain", "scaled"],
)
def test_neighbours_give_an_upper_bound_and_measure_its_excess(monkeypatch, arguments):
    local, exact, new = approximate_and_exact(monkeypatch, **arguments)
    details = local.deviation_details(new)
    assert exact.deviation_details(new) == {"std_method": "exact"}
    assert details["std_neighbours"] <= 128
    scale = float(local.model._scale[0] / exact.model._scale[0])
    assert scale == pytest.approx(1, abs=2e-3)
    excess = local.deviation(new) / exact.deviation(new) / scale - 1
    assert excess.min() >= 0
    assert details["std_error"] == pytest.approx(float(excess.max()), rel=1e-2, abs=0)


def test_a_sample_gives_the_scale_within_its_standard_error(monkeypatch):
    monkeypatch.setattr("spikecli.solvers.variances._LEFT_OUT_NEIGHBOURS", 150 * 32)
    local, exact, new = approximate_and_exact(monkeypatch, kernel="laplace")
    error = local.deviation_details(new)["std_scale_error"]
    squares = (
        exact.model.coefficients.numpy() ** 2
        / np.linalg.inv(LAPLACE(exact.model.centres)).diagonal()
    )
    expected = squares.std() / squares.mean() * np.sqrt(1 / 150 - 1 / 400) / 2
    assert error == pytest.approx(expected, rel=0.5, abs=0)
    assert float(local.model._scale[0] / exact.model._scale[0]) == pytest.approx(1, abs=3 * error)


def test_too_few_neighbours_get_a_warning(monkeypatch):
    monkeypatch.setattr("spikecli.solvers.variances._NEIGHBOURS", (8,))
    smooth = {"kernel": "spiky_gaussian", "bandwidth": 9, "rho": 1e-3}
    local, _, new = approximate_and_exact(monkeypatch, columns=5, **smooth)
    with pytest.warns(SpikeWarning, match="from 8 neighbours is up to .* too large"):
        local.deviation(new)
