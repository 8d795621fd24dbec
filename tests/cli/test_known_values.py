"""Independently computed values, and inputs that are easy to get wrong, through the command."""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch

from spikecli.core import memory
from spikecli.kernels import Laplace, Spike

EXPECTED = json.loads(Path(__file__).with_name("expected.json").read_text())


def on_file(x, y, queries=None):
    """Write the data, and return the overrides that fit them as they are."""
    for name, inputs, targets in (("train", x, y), ("test", queries, 0.0)):
        if inputs is not None:
            table = pd.DataFrame(np.reshape(inputs, (len(inputs), -1))).add_prefix("x")
            table.assign(y=targets).to_csv(f"{name}.csv", index=False)
    test = "dataset.test_fraction=0" if queries is None else "dataset.test_path=test.csv"
    return f"dataset=file dataset.path=train.csv dataset.target=y dataset.standardize=false {test}"


def circle(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.parametrize("overrides", EXPECTED["figure1"]["fits"])
def test_fits_on_the_data_of_figure_1(cli, overrides):
    figure = EXPECTED["figure1"]
    run = cli(f"{on_file(figure['x'], figure['y'], circle(figure['angles']))} {overrides}")
    expected = figure["fits"][overrides]
    assert run.metrics["rkhs_norm"] == pytest.approx(expected["rkhs_norm"], abs=1e-8)
    predictions = run.table("predictions")["prediction"]
    np.testing.assert_allclose(predictions, expected["prediction"], rtol=0, atol=1e-8)
    assert run.err == ""


@pytest.mark.parametrize("overrides", EXPECTED["activations"]["values"])
def test_hermite_activations(cli, overrides):
    grid = "experiment.x_max=2 experiment.points=9"
    run = cli(f"experiment=activation activation=hermite {grid} {overrides}")
    values = run.table("activation").set_index("x")["value"][EXPECTED["activations"]["x"]]
    np.testing.assert_allclose(values, EXPECTED["activations"]["values"][overrides], 0, 1e-9)


@pytest.mark.parametrize("gamma", [1e-5, 1e-12])
def test_a_very_thin_spike_interpolates(cli, gamma):
    x = circle(np.arange(1, 31))
    assert (Spike(Laplace(gamma))(*[torch.from_numpy(x)] * 2).diagonal() == 1).all()
    metrics = cli(f"{on_file(x, (-1.0) ** np.arange(30))} rho=1 gamma={gamma}").metrics
    assert metrics["interpolates"] is True
    assert metrics["train_mse"] < 1e-25


def test_no_spike_separates_equal_inputs(cli):
    run = cli(f"{on_file([0, 0, 1], [0, 2, 3], [0, 0, 1])} rho=1")
    assert run.table("predictions")["prediction"].tolist() == pytest.approx([1, 1, 3])
    assert run.metrics["train_mse"] == pytest.approx(2 / 3)
    assert run.metrics["interpolates"] is False
    assert "equal inputs have different targets" in run.err


def test_an_unsolvable_system_says_so_and_adds_no_jitter(cli):
    x, y = np.linspace(0, 1, 40), (-1.0) ** np.arange(40)
    run = cli(f"{on_file(x, y, x)} kernel=gaussian")
    metrics, fitted = run.metrics, run.table("predictions")["prediction"]
    largest = np.linalg.eigvalsh(np.exp(-((x[:, None] - x) ** 2)))[-1]
    assert metrics["cutoff"] == pytest.approx(40 * np.finfo(float).eps * largest, rel=1e-6, abs=0)
    assert metrics["residual"] == pytest.approx(
        np.linalg.norm(fitted - y) / np.sqrt(40), rel=1e-3, abs=0
    )
    assert (metrics["solver"], metrics["interpolates"]) == ("pseudo_inverse", False)
    assert "float64" in run.err
    assert f"{metrics['cutoff']:.3g}" in run.json("run.json")["warnings"][-1] + run.err


def test_alternating_labels_are_solved_exactly_or_not_at_all(cli):
    data = on_file(np.linspace(0, 1, 200), (-1.0) ** np.arange(200), [0.25 / 199])
    prediction = cli(f"{data} kernel=laplace").table("predictions")["prediction"].item()
    assert prediction == pytest.approx(0.4999996, abs=1e-7)


@pytest.mark.slow
def test_an_iterative_solve_cut_short_is_no_result(cli):
    run = cli("d=2 n=600 kernel=laplace solver=cg solver.max_iter=1")
    assert run.status == 1
    assert "not converge" in run.err
    assert not (run.path / "metrics.json").exists()


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        ("gradient_descent estimator.lr=0.1 estimator.steps=10", 0.892626),
        ("gradient_flow estimator.t=1", 0.864665),
    ],
)
def test_one_point(cli, estimator, expected):
    run = cli(f"{on_file([0.5], [1.0], [0.5])} kernel=laplace estimator={estimator}")
    assert run.table("predictions")["prediction"].item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_prediction_is_made_in_blocks_whose_size_changes_nothing(cli, monkeypatch):
    whole = cli("n=40 n_test=500 rho=1 gamma=0.01").table("predictions")
    sizes, profile = [], Laplace.profile
    monkeypatch.setattr(Laplace, "profile", lambda k, r: sizes.append(r.numel()) or profile(k, r))
    with patch.dict(memory._BLOCK_ENTRIES, cpu=280):
        blocked = cli("n=40 n_test=500 rho=1 gamma=0.01").table("predictions")
    assert 0 < max(sizes) <= 280
    np.testing.assert_allclose(blocked, whole, rtol=0, atol=1e-13)
