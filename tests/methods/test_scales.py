from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist

from spikecli import SpikeRegressor, load, run
from spikecli.core.errors import InputError
from spikecli.kernels import Gaussian, Kernel, Laplace, Matern, Radial, ReluNTK
from spikecli.solvers import System
from spikecli.solvers.tuning.validation import LeaveOneOut


def table(rows=150):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 7))).add_prefix("junk")
    frame = frame.assign(dose=rng.normal(size=rows), site=rng.choice(list("abc"), rows))
    signal = np.sin(2 * frame["dose"]) + (frame["site"] == "b")
    return frame.assign(y=signal + 0.1 * rng.normal(size=rows))


@pytest.fixture
def file(tmp_path):
    table().to_csv(tmp_path / "table.csv", index=False)
    return f"dataset.path={tmp_path / 'table.csv'}", "dataset.target=y", "plots=false"


@pytest.mark.slow
def test_learned_scales_silence_useless_columns_and_are_saved(file, tmp_path):
    metrics = run(*file, "kernel.scales=auto", directory=tmp_path / "run").metrics
    assert (
        metrics["test_mse"] < 0.03 < 0.2 < run(*file, "kernel.bandwidth=auto").metrics["test_mse"]
    )
    junk = min(metrics[f"scales.junk{i}"] for i in range(7))
    assert junk > max(10 * metrics["scales.dose"], metrics["scales.site"])
    assert metrics["interpolates"]
    fresh = table(400)
    errors = load(tmp_path / "run").model.predict(fresh).numpy() - fresh["y"]
    assert (errors**2).mean() < 0.05


@pytest.mark.parametrize("kernel", [Matern(2.0, 2.5), ReluNTK()], ids=str)
def test_any_kernel_gets_scales(kernel):
    frame = table(100)[["junk0", "dose", "y"]]
    model = SpikeRegressor(kernel, estimator="ridge", overrides=["kernel.scales=auto"])
    details = model.fit(frame[["junk0", "dose"]], np.sin(2 * frame["dose"])).details_
    assert details["scales.junk0"] > 5 * details["scales.dose"]


@pytest.mark.parametrize(
    ("n", "turns", "rho"),
    [
        (200, 4, "auto"),
        (200, 4, 0.3),
        (200, 4, 1e-4),
        pytest.param(700, 20, "auto", marks=pytest.mark.slow),
        pytest.param(700, 4, 0.3, marks=pytest.mark.slow),
    ],
)
def test_the_bandwidth_is_as_good_as_the_best_of_a_fine_grid(n, turns, rho):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, size=(n, 2))
    y = np.sin(turns * x[:, 0]) + 0.5 * rng.normal(size=n)
    errors = LeaveOneOut(System.merge(torch.tensor(x), torch.tensor(y))).errors
    ridges = torch.logspace(-3, 2, 30).double() if rho == "auto" else torch.tensor([rho]).double()
    least = min(errors(Gaussian(h), ridges).min() for h in np.geomspace(0.003, 30, 30))
    keys = {"bandwidth": "auto", "estimator": "ridge", "rho": rho, "standardize": False}
    found = SpikeRegressor(Gaussian(), **keys).fit(x, y).details_
    assert errors(Gaussian(found["bandwidth"]), ridges.new_tensor([found["rho"]])) <= 1.02 * least


def test_a_list_divides_the_columns():
    rng = np.random.default_rng(0)
    x, y, z = rng.normal(size=(40, 2)), rng.normal(size=40), rng.normal(size=(5, 2))
    scales, keys = [2, 50], {"estimator": "ridge", "rho": 0.1, "standardize": False}
    model = SpikeRegressor(Laplace(), overrides=[f"kernel.scales={scales}"], **keys).fit(x, y)
    solved = np.linalg.solve(np.exp(-cdist(x / scales, x / scales)) + 0.1 * np.eye(40), y)
    expected = np.exp(-cdist(z / scales, x / scales)) @ solved
    np.testing.assert_allclose(model.predict(z), expected, rtol=1e-9, atol=0)
    assert model.details_["scales.x2"] == 50


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["kernel.scales=[1,2]"], "one number for each of the columns junk0, .*dose, site"),
        (["kernel.scales=[0]"], "a positive number"),
        (["kernel.scales=auto", "activation=hermite"], "null for an activation"),
    ],
)
def test_scales_that_cannot_serve_are_refused(file, overrides, message):
    with pytest.raises(InputError, match=message):
        run(*file, *overrides)


def test_a_grid_learns_the_scales_too(file):
    cells = run(*file, "kernel.scales=auto", "experiment=grid", "gamma=1e-4").tables["grid"]
    assert cells["test_mse"].min() < 0.03


@dataclass(frozen=True)
class Pedestal(Radial):
    """It never falls to half its peak."""

    bandwidth: float = 1.0

    def profile(self, r):
        return 2 + torch.exp(-r / self.bandwidth)


@dataclass(frozen=True)
class SecondColumn(Kernel):
    """It is not radial, and needs two columns."""

    bandwidth: float = 1.0

    def __call__(self, x, z):
        return 1 / (1 + ((x[:, 1, None] - z[:, 1]) / self.bandwidth) ** 2)


@pytest.mark.parametrize("kind", [Pedestal, SecondColumn])
def test_a_users_own_kernel_gets_a_bandwidth(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(300, 2))
    y = np.sin(9 * x[:, 1]) + 0.05 * rng.normal(size=300)
    model = SpikeRegressor(kind(1e-4), bandwidth="auto", estimator="ridge").fit(x[:200], y[:200])
    assert model.score(x[200:], y[200:]) > 0.97
