from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from spikecli import SpikeRegressor, load, run
from spikecli.core.errors import InputError
from spikecli.kernels import Kernel, Laplace, Matern, Radial, ReluNTK
from spikecli.solvers import System
from spikecli.solvers.tuning.scales import negative_log_likelihood

pytestmark = pytest.mark.filterwarnings("ignore:rho=auto chose")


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


@pytest.mark.parametrize("kernel", [Laplace(), Matern(2.0, 0.8), ReluNTK()], ids=str)
def test_the_likelihood_and_its_slopes_are_those_of_scipy(kernel):
    rng = np.random.default_rng(0)
    x, y = torch.tensor(rng.normal(size=(12, 2))), torch.tensor(rng.normal(size=(12, 2)))
    system = System.merge(x, y, torch.tensor(rng.uniform(0.5, 2, 12)))

    def by_scipy(logs):
        points = x / torch.tensor(logs[:2]).exp()
        matrix = kernel(points, points)
        matrix = (matrix + (np.exp(logs[2]) * matrix.diag().mean() / system.counts).diag()).numpy()
        height = (y.numpy() * np.linalg.solve(matrix, y.numpy())).mean()
        return -multivariate_normal(cov=height * matrix).logpdf(y.T).sum()

    logs = np.array([0, 0, np.log(0.3)])
    value, by_coordinate, by_noise, _ = negative_log_likelihood(system, kernel, x, 0.3)
    slopes = [(by_scipy(logs + step) - by_scipy(logs - step)) / 2e-4 for step in 1e-4 * np.eye(3)]
    assert [*by_coordinate.tolist(), by_noise] == pytest.approx(slopes, rel=1e-3, abs=0)
    change = by_scipy(np.zeros(3)) - by_scipy(logs)
    assert negative_log_likelihood(system, kernel, x, 1.0)[0] - value == pytest.approx(
        change, rel=1e-9, abs=0
    )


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


@pytest.mark.filterwarnings("ignore:kernel.bandwidth=auto chose")
@pytest.mark.parametrize("kind", [Pedestal, SecondColumn])
def test_a_users_own_kernel_gets_a_bandwidth(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(300, 2))
    y = np.sin(9 * x[:, 1]) + 0.05 * rng.normal(size=300)
    model = SpikeRegressor(kind(1e-4), bandwidth="auto", estimator="ridge").fit(x[:200], y[:200])
    assert model.score(x[200:], y[200:]) > 0.97
