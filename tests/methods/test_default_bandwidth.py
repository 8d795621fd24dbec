import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import pdist

from spikecli import SpikeRegressor, run
from spikecli.core.errors import SpikeWarning
from spikecli.geometry.points import Points
from spikecli.kernels import Laplace
from spikecli.solvers.tuning.bandwidths import warn_if_too_narrow


def table(columns, rows=300):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    return x, 2 * x[:, 0] + np.sin(x[:, 1]) + 0.3 * rng.normal(size=rows)


def file_of(tmp_path, columns):
    x, y = table(columns)
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    path = tmp_path / "table.csv"
    return f"dataset.path={path}", "dataset.target=y", "rho=0.01", "kernel=spiky_laplace"


def test_a_wide_file_takes_the_median_rule_and_says_so(tmp_path, caplog):
    wide = file_of(tmp_path, 30)
    with caplog.at_level("INFO", "spikecli.notes"):
        metrics = run(*wide).metrics
    assert "kernel.bandwidth follows the median rule" in caplog.text
    assert metrics["test_mse"] == run(*wide, "kernel.bandwidth=median").metrics["test_mse"] < 0.5


def test_a_bandwidth_of_1_stays_with_a_warning(tmp_path):
    with pytest.warns(SpikeWarning, match=r"kernel.bandwidth=1.0 is too narrow"):
        result = run(*file_of(tmp_path, 30), "kernel.bandwidth=1")
    assert result.model.model.kernel.smooth_part() == Laplace(1.0)


def test_a_narrow_file_keeps_1(tmp_path):
    assert run(*file_of(tmp_path, 2)).metrics["bandwidth"] == 1


@pytest.mark.parametrize(("gap", "is_median"), [(0.69, False), (0.70, True)])
def test_the_median_rule_begins_at_the_half_width(gap, is_median):
    x = gap * np.arange(20.0)[:, None]  # The Laplace kernel halves at log 2 = 0.693.
    details = (
        SpikeRegressor("spiky_laplace", rho=1, standardize=False).fit(x, np.sin(x[:, 0])).details_
    )
    assert details["bandwidth"] == pytest.approx(6 * gap if is_median else 1)


@pytest.mark.slow
def test_a_learning_curve_keeps_the_bandwidth_of_its_largest_size(tmp_path):
    scaling = ("experiment=scaling", "experiment.sizes=[15,60,240]", "repeats=2")
    narrow = file_of(tmp_path, 3)
    assert run(*narrow, "dataset.n_train=15").metrics["bandwidth"] > 1
    with pytest.warns(SpikeWarning, match="too narrow"):  # At the smallest size.
        found, at_1 = (run(*narrow, *scaling, *own).tables for own in ([], ["kernel.bandwidth=1"]))
    assert found["scaling"]["test_mse"].tolist() == at_1["scaling"]["test_mse"].tolist()
    fits = run(*file_of(tmp_path, 30), *scaling).tables["scaling"]
    assert fits["bandwidth"].min() > 7
    assert fits.groupby("repeat")["bandwidth"].nunique().tolist() == [1, 1]


def test_a_grid_takes_the_median_rule_too(tmp_path):
    result = run(*file_of(tmp_path, 30), "experiment=grid", "gamma=0.001")
    assert result.tables["repeats"]["bandwidth"].item() > 7


def test_the_regressor_takes_the_median_rule_unless_it_has_a_bandwidth():
    x, y = table(30, rows=60)
    details = SpikeRegressor("spiky_laplace", rho=1, standardize=False).fit(x, y).details_
    assert details["bandwidth"] == pytest.approx(np.median(pdist(x)))
    for regressor in (SpikeRegressor(rho=1, bandwidth=1), SpikeRegressor(Laplace(1.0))):
        with pytest.warns(SpikeWarning, match="too narrow"):
            assert regressor.fit(x, y).model_.model.kernel.smooth_part() == Laplace(1.0)


def test_synthetic_data_are_warned_of_only_where_the_kernel_joins_nothing():
    sphere = ("d=30", "n=50", "n_test=5", "rho=1")
    assert "bandwidth" not in run(*sphere).metrics
    with pytest.warns(SpikeWarning, match=r"kernel.bandwidth=0.1 is too narrow"):
        run(*sphere, "kernel.bandwidth=0.1")


def test_the_papers_own_bandwidth_on_fifteen_points_gets_no_warning():
    """Even points have the widest gaps. At 0.36, the kernel keeps 0.41 of its peak."""
    angles = 0.36 * torch.arange(15, dtype=torch.float64)
    warn_if_too_narrow(Laplace(0.4), Points(torch.stack([angles.cos(), angles.sin()], dim=1)))
