"""The hard margin and the ReLU network of least norm, in the jobs that every estimator serves."""

import numpy as np
import pandas as pd
import pytest

import spikecli

MARGIN = "estimator=max_margin noise=flip noise.rate=0.2 d=2"
RELU = "estimator=min_norm_relu dataset=ball d=1"
each = pytest.mark.parametrize(
    ("method", "table"), [(MARGIN, "support_vectors"), (RELU, "neurons")]
)


@each
def test_a_fit_lists_its_parts_and_its_saved_model_predicts_alike(cli, method, table):
    run = cli(f"{method} n=40 n_test=20")
    assert len(run.table(table)) == run.metrics[table] > 0
    rows, model = run.table("predictions"), spikecli.load(run.path).model
    ours = model.predict(rows[list(model.units.input_names)]).numpy()
    stored = rows.filter(regex="^score_" if method == MARGIN else "^prediction$")
    np.testing.assert_allclose(ours.reshape(stored.shape), stored, atol=1e-9, rtol=0)


@pytest.mark.slow
@each
def test_they_are_compared_scaled_swept_and_reported(cli, method, table):
    small = f"{method} n_test=50"
    compared = cli(f"{small} n=40 experiment=compare experiment.methods.plain=null")
    assert compared.table("repeats").dropna(subset=table)["method"].tolist() == ["spiky"]
    assert "verdict" in cli(f"{small} experiment=scaling experiment.sizes=[16,32,64]").metrics
    assert cli(f"-m {small} n=20,30").status == 0
    assert cli(f"experiment=report source={cli(f'{small} n=20').path}", plots=True).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["max_margin", "min_norm_relu"])
def test_they_classify_a_table(estimator):
    x = np.random.default_rng(0).uniform(0, 3, 90)
    frame, labels = pd.DataFrame({"x": x}), np.array(["a", "b", "c"])[x.astype(int)]
    model = spikecli.SpikeClassifier(estimator=estimator).fit(frame, labels)
    new = pd.DataFrame({"x": [0.5, 1.5, 2.5]})
    assert model.predict(new).tolist() == ["a", "b", "c"]
    assert model.predict_proba(new).diagonal().min() > 0.8


@pytest.mark.slow
def test_the_margin_takes_a_kernel_object_and_a_grid_of_spikes(cli):
    x = np.linspace(-1, 1, 20)[:, None]
    model = spikecli.SpikeClassifier(estimator="max_margin", kernel=spikecli.kernels.LinearKernel())
    assert model.fit(x, x[:, 0] > 0).predict([[-99], [99]]).tolist() == [False, True]
    cells = "experiment.rhos=[0.001,10] experiment.gammas=[1e-6] repeats=1"
    grid = cli(f"{MARGIN} n=60 n_test=500 experiment=grid {cells}").table("repeats")
    assert grid["train_error"].tolist() == [0, 0]
    assert grid["test_error"][0] > grid["test_error"][1]
