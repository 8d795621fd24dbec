"""`std=true` in runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import spikecli
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.experiments.fit import FitExperiment
from spikecli.experiments.predict import PredictExperiment

OLD_RUN = Path(__file__).parents[1] / "fixtures/format1/kernel_on_file"


@pytest.fixture(autouse=True)
def _file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (60, 2))
    y = np.sin(2 * x) * [1, 50] + rng.normal(size=(60, 2)) * [0.1, 5]
    pd.DataFrame(np.c_[x, y], columns=["x", "std", "a", "b"]).to_csv("rows.csv", index=False)


def test_the_band_holds_95_percent_of_new_labels():
    result = spikecli.run("std=true", "n=600", "n_test=3000")
    table = result.tables["predictions"]
    law = norm(table["prediction"], table["std"])
    inside = (law.ppf(0.025) <= table["y"]) & (table["y"] <= law.ppf(0.975))
    assert result.metrics["coverage_95"] == pytest.approx(inside.mean())
    assert result.metrics["test_nll"] == pytest.approx(-law.logpdf(table["y"]).mean())
    # 600 labels give the scale to 3%, and that the coverage to 0.007.
    assert result.metrics["coverage_95"] == pytest.approx(0.95, abs=0.025)
    (band,) = FitExperiment().draw(result)["fit"].axes[0].collections[:1]
    grid = result.tables["fit"].dropna(subset="std")
    top = grid["upper"].max()
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(top, rel=1e-4, abs=0)


@pytest.mark.slow
def test_repeated_rows_do_not_narrow_the_band():
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, 150).repeat(8)
    pd.DataFrame({"x": x, "y": x + rng.normal(scale=0.2, size=len(x))}).to_csv("twins.csv")
    line = "dataset.path=twins.csv dataset.target=y dataset.features=[x] std=true"
    std = spikecli.run(*line.split()).tables["predictions"]["std"]
    assert std.median() == pytest.approx(0.2, rel=0.1, abs=0)


@pytest.mark.slow
def test_a_saved_model_gives_the_deviation_without_having_been_asked():
    line = ("dataset.path=rows.csv", "dataset.target=[a,b]", "rho=0.1", "plots=false")
    fitted = spikecli.run(*line, "std=true")
    assert "coverage_95" not in spikecli.run(*line, directory="run").metrics
    again = spikecli.run("experiment=predict", "source=run", "dataset.path=rows.csv", "std=true")
    table, columns = fitted.tables["predictions"], ["std_a", "std_b"]
    same_rows = again.tables["predictions"].set_index("line").loc[table["line"]]
    np.testing.assert_allclose(same_rows[columns], table[columns], rtol=1e-12, atol=0)
    loaded = spikecli.load("run").model.predict(table[["x", "std"]], return_std=True)[1]
    np.testing.assert_allclose(loaded, table[columns], rtol=1e-12, atol=0)
    each = [fitted.metrics[f"{target}.test_nll"] for target in "ab"]
    assert fitted.metrics["test_nll"] == pytest.approx(np.mean(each))
    assert set(FitExperiment().draw(fitted)) == {
        "fit",
        "std",
        "fit_2",
        "std_2",
        "suspects",
        "importances",
    }
    assert len(PredictExperiment().draw(again)["std"].axes) == 2


def test_an_input_named_std_keeps_its_column():
    line = ("dataset.path=rows.csv", "dataset.target=a", "dataset.ignore=[b]", "std=true")
    table = spikecli.run(*line, "rho=0.1").tables["predictions"]
    assert table["input_std"].min() < 0 < table["std"].min()


def test_comparisons_and_learning_curves_score_it_too():
    small = ("std=true", "n_test=50", "repeats=2", "rho=1")
    alone = spikecli.run(*small, "n=30").metrics["test_nll"]
    compared = spikecli.run(*small, "n=30", "experiment=compare")
    assert compared.metrics["spiky.test_nll"] == pytest.approx(alone)
    fits = spikecli.run(*small, "experiment=scaling", "experiment.sizes=[20,30]").tables["scaling"]
    assert fits.query("n == 30")["test_nll"].mean() == pytest.approx(alone)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("activation=relu", "NetworkMethod"),
        ("estimator=nearest", "Nearest"),
        ("estimator=gradient_flow", "GradientFlow"),
        ("solver=precise", "solver=precise"),
        ("task=classify", "task=classify"),
        ("experiment=compare +experiment.methods.local='estimator=singular'", "Singular"),
    ],
)
def test_what_has_no_deviation_is_refused_before_the_work(monkeypatch, line, name):
    monkeypatch.setattr("spikecli.data.Synthetic.load", pytest.fail)
    with pytest.raises(InputError, match=f"std.*{name}"):
        spikecli.run("std=true", *line.split())


def test_a_model_of_an_earlier_release_must_be_fitted_again():
    with pytest.raises(InputError, match="no predictive deviation"):
        spikecli.run("experiment=predict", f"source={OLD_RUN}", "dataset.path=rows.csv", "std=true")


def test_a_substitute_keeps_its_fit_and_gets_no_deviation():
    with pytest.warns(SpikeWarning) as caught:
        result = spikecli.run("std=true", "kernel=gaussian", "n=60", "n_test=9")
    assert any("std is left out" in str(warning.message) for warning in caught)
    assert result.metrics["test_nll"] is None
    assert "std" not in result.tables["predictions"]


def test_a_plain_interpolant_has_no_likelihood_at_its_own_inputs():
    files = ("dataset.path=rows.csv", "dataset.target=a", "kernel=laplace", "plots=false")
    spikecli.run(*files, directory="run")
    with pytest.warns(SpikeWarning, match="std is 0 on 48 test rows"):
        again = spikecli.run("experiment=predict", "source=run", files[0], "std=true")
    assert again.metrics["test_nll"] is None
