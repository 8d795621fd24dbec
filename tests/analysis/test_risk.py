import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import spikecli
from spikecli.core.errors import SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import File, Regression, Sample
from spikecli.study.scoring import warn_unless_better

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, 80)
TABLE = pd.DataFrame({"x": X, "wave": 5 + np.sin(3 * X), "noise": RNG.normal(size=80)})
FILES = ("dataset.path=train.csv", "dataset.test_path=test.csv", "dataset.features=[x]")
SCIKIT = {
    "test_rmse": metrics.root_mean_squared_error,
    "test_mae": metrics.mean_absolute_error,
    "test_r2": metrics.r2_score,
}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = TABLE.assign(sign=np.where(TABLE["noise"] > 0.7, "up", "down"))
    table[:50].to_csv("train.csv", index=False)
    table[50:].to_csv("test.csv", index=False)


def test_the_errors_are_scikit_learns_and_only_the_useless_target_is_named():
    plain = ("dataset.target=[wave,noise]", "kernel=laplace", "plots=false")
    with pytest.warns(SpikeWarning, match="predicts noise no better than the training mean"):
        result = spikecli.run(*FILES, *plain, directory="run")
    again = spikecli.run("experiment=predict", "source=run", "dataset.path=test.csv").metrics
    y = TABLE[50:][["wave", "noise"]].to_numpy()
    predictions = result.tables["predictions"][["prediction_wave", "prediction_noise"]].to_numpy()
    for name, measure in SCIKIT.items():
        expected = [measure(y, predictions), *measure(y, predictions, multioutput="raw_values")]
        for found in (result.metrics, again):
            ours = [found[prefix + name] for prefix in ("", "wave.", "noise.")]
            assert ours == pytest.approx(expected, rel=1e-9, abs=0)
    baseline = ((TABLE["wave"][50:] - TABLE["wave"][:50].mean()) ** 2).mean()
    assert result.metrics["wave.baseline_mse"] == pytest.approx(baseline, rel=1e-9, abs=0)


def test_the_warning_begins_at_a_tie_with_the_constant():
    data = File("train.csv", "wave", ["x"], test_path="test.csv").load(Draw())
    warn_unless_better({"test_mse": 0.999, "baseline_mse": 1.0}, data)
    with pytest.warns(SpikeWarning, match="no better"):
        warn_unless_better({"test_mse": 1.0, "baseline_mse": 1.0}, data)


def test_classes_are_held_against_the_commonest():
    with pytest.warns(SpikeWarning, match="predicts sign no better than the commonest class"):
        spikecli.run(*FILES, "dataset.target=sign", "task=classify", "estimator=nearest")


def test_synthetic_data_are_overfitted_without_a_warning():
    found = spikecli.run("target=zero", "kernel=laplace", "n=50", "n_test=200").metrics
    assert found["test_mse"] > found["baseline_mse"]


@pytest.mark.parametrize("unit", [1e-170, 1.0, 1e170])
def test_the_errors_hold_at_any_scale(unit):
    y = unit * torch.tensor([1.0, 3.0], dtype=torch.float64)
    found = Regression().further_errors(y + unit / 2, Sample(torch.zeros(2, 1), y))
    expected = {"test_rmse": unit / 2, "test_mae": unit / 2, "test_r2": 0.75}
    assert found == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_constant_target_has_no_r2():
    y = torch.full((3,), 0.1, dtype=torch.float64)
    assert Regression().further_errors(y + 1, Sample(torch.zeros(3, 1), y))["test_r2"] is None
