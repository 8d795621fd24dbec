"""The width, robustness and depth studies, run as a user would."""

import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import spikecli
from spikecli.config.data import source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Domain
from spikecli.experiments.base import experiment_of
from spikecli.experiments.job import check_job

NETWORK = ("activation=spiky_relu", "d=2", "n=24", "n_test=200", "schedule.epochs=40")


@dataclass(frozen=True)
class Square(Domain):
    def sample(self, n, rng):
        return torch.from_numpy(rng.random((n, self.d)))

    @property
    def centre(self):
        return torch.full((self.d,), 0.5, dtype=torch.float64)


@pytest.fixture
def table_file(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 2)) * [1, 1000]
    y = 50 + 10 * x[:, 0] + 5 * rng.normal(size=40)
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y}).to_csv(tmp_path / "a.csv", index=False)
    return f"dataset.path={tmp_path / 'a.csv'}", "dataset.target=y"


def run_and_redraw(directory, *overrides):
    """The result as it comes back from its CSV files, once it has been drawn from them."""
    spikecli.run(*overrides, "plots=false", directory=directory)
    result = spikecli.load(directory)
    figures = experiment_of(Settings.compose(*overrides)).draw(result)
    assert all(ax.lines or ax.patches for figure in figures.values() for ax in figure.axes)
    assert figures
    return result


@pytest.mark.slow
def test_a_network_nears_the_limit_of_its_own_training_time(tmp_path):
    widths = "experiment.widths=[256,1024,4096,16384]"
    overrides = "experiment=width", *NETWORK, "rho=0", "repeats=6", widths
    result = run_and_redraw(tmp_path / "run", *overrides)
    metrics, widest = result.metrics, result.tables["width"].iloc[-1]
    assert metrics["rate_low"] < -0.5 < metrics["rate_high"] < -0.1
    assert widest["converged_distance"] == pytest.approx(metrics["limit_gap"], rel=0.1, abs=0)
    assert widest["converged_distance"] > 10 * widest["distance"]
    assert metrics["benign_width"] is None


def test_a_wide_spiky_network_is_benign_and_a_narrow_one_is_not():
    overrides = *NETWORK, "gamma=2e-3", "repeats=3"
    result = spikecli.run("experiment=width", *overrides, "experiment.widths=[32,8192]")
    assert 32 < result.metrics["benign_width"] <= 8192
    network = spikecli.run(*overrides[:-1], "estimator.width=8192").tables["predictions"]
    limit = spikecli.run(*NETWORK[:-1], "gamma=2e-3", "estimator=network_limit")
    gaps = network["prediction"] - limit.tables["predictions"]["prediction"]
    first = result.tables["repeats"].query("width == 8192 and repeat == 0").iloc[0]
    assert first["converged_distance"] == pytest.approx(np.sqrt(np.mean(gaps**2)), rel=1e-4, abs=0)


def test_no_width_is_called_benign_where_the_limit_is_not():
    overrides = "activation=spiky_relu", "n=15", "n_test=500", "schedule.epochs=300"
    result = spikecli.run("experiment=width", *overrides, "experiment.widths=[64,4096]")
    widest = result.tables["width"].iloc[-1]
    assert max(widest["cost"], widest["train_share"]) < 0.05 < result.metrics["limit_cost"]
    assert result.metrics["benign_width"] is None


def test_width_runs_on_a_file_and_reports_an_idle_width(tmp_path, table_file):
    overrides = "activation=relu", "schedule.epochs=5", "experiment.widths=[8,32]", *table_file
    with pytest.warns(SpikeWarning, match="estimator.width=9 has no effect"):
        result = run_and_redraw(
            tmp_path / "run", "experiment=width", *overrides, "estimator.width=9"
        )
    rows = result.tables["repeats"]
    assert list(rows["cost"]) == pytest.approx(
        list(rows["test_mse"] / rows["ridge_test_error"] - 1)
    )
    assert result.metrics["rate_low"] is None


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("experiment=width", "choose an activation"),
        ("experiment=width activation=relu estimator=network_limit", "leave the estimator"),
        ("experiment=width activation=relu schedule=adam", "schedule=adam"),
        ("experiment=width activation=relu experiment.widths=[8,8]", "two different widths"),
        (
            "experiment=width activation=relu dataset.path=a.csv dataset.test_fraction=0",
            "test rows",
        ),
        ("experiment=robustness experiment.radii=[0]", "a positive radius"),
        ("experiment=robustness experiment.radii=[-1]", "experiment.radii"),
        ("experiment=robustness dataset._target_=own_domains.Square", "Square cannot keep"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(overrides, reason, monkeypatch):
    monkeypatch.setitem(sys.modules, "own_domains", SimpleNamespace(Square=Square))
    with pytest.raises(InputError, match=reason):
        check_job(Settings.compose(*overrides.split()))


@pytest.mark.slow
def test_interpolants_err_by_the_noise_at_their_training_points(tmp_path):
    overrides = "experiment=robustness", "d=2", "n=40", "n_test=20", "rho=1", "gamma=1e-7"
    result = run_and_redraw(tmp_path / "run", *overrides)
    train = source_of(Settings.compose(*overrides)).load(Draw()).train
    noise = float((train.y - train.truth).square().mean())
    assert result.metrics["plain.at_train"] == pytest.approx(noise)
    assert result.metrics["spiky.at_train"] == pytest.approx(noise)
    assert result.metrics["spiky.at_test"] == pytest.approx(
        spikecli.run(*overrides[1:]).metrics["excess_risk"]
    )

    table = result.tables["robustness"].query("origin == 'train' and method == 'spiky'")
    whole, signal = (
        table[table["part"] == part].set_index("radius") for part in ("whole", "signal")
    )
    assert 0 < whole.index[1] < 1e-7 / 10
    assert whole["random"][1e-5] == pytest.approx(signal["random"][1e-5])
    assert whole["worst"].is_monotonic_increasing
    assert whole["worst"].min() > 3 * signal["worst"][1e-5]


@pytest.mark.parametrize(
    ("overrides", "curves"),
    [
        ("activation=spiky_relu estimator.width=64 schedule.epochs=5 d=2", 3),
        ("dataset=cap dataset.project=true d=2 spike=dirac rho=1", 3),
        ("dataset=ball d=3 estimator=nearest", 1),
        ("kernel=laplace estimator=ridge rho=1", 1),
    ],
)
def test_robustness_takes_any_method_and_domain(overrides, curves):
    small = "n=12", "n_test=5", "experiment.radii=[0.3,0.01]"
    table = spikecli.run("experiment=robustness", *small, *overrides.split()).tables["robustness"]
    assert list(table["radius"]) == [0, 0.01, 0.3] * 2 * curves
    assert (table["worst"] >= table["random"]).all()


@pytest.mark.slow
def test_on_a_file_errors_are_from_the_labels_in_the_files_units(tmp_path, table_file):
    result = run_and_redraw(tmp_path / "run", "experiment=robustness", *table_file, "rho=1")
    assert result.metrics["spiky.at_train"] == pytest.approx(0, abs=1e-15)
    fit = spikecli.run(*table_file, "rho=1")
    assert result.metrics["spiky.at_test"] == pytest.approx(fit.metrics["test_mse"])


@pytest.mark.slow
def test_the_depth_preset_varies_depth_and_the_place_of_the_spike(tmp_path):
    small = "estimator.width=8", "schedule.epochs=2", "n=5", "n_test=5", "repeats=2"
    table = run_and_redraw(tmp_path / "run", "preset=depth", *small).tables["compare"]
    assert table["excess_risk"].nunique() == len(table) == 8
    assert not table["interpolating"].any()


@pytest.mark.parametrize("preset", ["width", "robustness"])
def test_a_preset_passes_its_own_check_and_yields_to_overrides(preset):
    settings = Settings.compose(f"preset={preset}", "repeats=2")
    check_job(settings)
    assert preset in type(experiment_of(settings)).__name__.lower()
    assert settings.repeats == 2
