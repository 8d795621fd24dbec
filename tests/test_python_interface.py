import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import spikecli
from spikecli import SpikeClassifier, SpikeRegressor
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.kernels import Gaussian, Laplace

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (90, 2))
Y = np.sin(3 * X[:, 0]) + RNG.normal(scale=0.3, size=90)


def test_run_and_load_agree_with_the_command(cli):
    result = spikecli.run("n=20", "n_test=9", "rho=1", "plots=false", directory="saved")
    assert result.metrics["test_mse"] == cli("n=20 n_test=9 rho=1").metrics["test_mse"]
    loaded = spikecli.load("saved")
    assert loaded.tables["predictions"].equals(result.tables["predictions"])
    centres = result.model.model.centres
    assert loaded.model.predict(centres).equal(result.model.predict(centres))
    with pytest.raises(InputError, match="already holds results"):
        spikecli.run(directory="saved")


def test_a_sweep_loads_as_its_summary(cli):
    sweep = cli("-m n=20 n_test=9 rho=1,2")
    assert spikecli.load(sweep.path).tables["summary"]["rho"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "kernel", [{"kernel": "gaussian", "bandwidth": 0.5}, {"kernel": Gaussian(0.5)}]
)
def test_the_regressor_interpolates_and_elsewhere_is_ridge_regression(kernel):
    regressor = SpikeRegressor(**kernel, spike="dirac", rho=0.3, standardize=False).fit(X, Y)
    np.testing.assert_allclose(regressor.predict(X), Y, rtol=0, atol=1e-12)
    ridge = KernelRidge(alpha=0.3, kernel="rbf", gamma=2).fit(X, Y)
    np.testing.assert_allclose(
        regressor.predict(X + 0.01), ridge.predict(X + 0.01), rtol=0, atol=1e-12
    )
    np.testing.assert_allclose(regressor.predict_split(X)[0], ridge.predict(X), rtol=0, atol=1e-12)


@pytest.mark.slow
def test_the_regressor_works_in_pipelines_and_searches():
    assert (
        cross_val_score(make_pipeline(StandardScaler(), SpikeRegressor()), X, Y, cv=3).min() > 0.6
    )
    search = GridSearchCV(SpikeRegressor(), {"rho": np.array([1e4, 0.5])}, cv=2).fit(X, Y)
    assert search.best_estimator_.details_["rho"] == 0.5
    assert not hasattr(clone(search.best_estimator_), "model_")


def test_the_regressor_checks_its_input():
    frame = pd.DataFrame(X, columns=["a", "b"])
    regressor = SpikeRegressor(rho=1).fit(frame, Y)
    with pytest.raises(ValueError, match="feature names"):
        regressor.predict(frame[["b", "a"]])
    with pytest.raises(ValueError, match="'inf' is not a finite number"):
        regressor.predict(frame.assign(a=np.inf))
    with pytest.raises(ValueError, match="rho=-1 is not allowed"):
        SpikeRegressor(rho=-1).fit(X, Y)


def test_the_regressor_names_an_argument_that_does_nothing():
    with pytest.warns(SpikeWarning, match="rho=0.3 has no effect"):
        SpikeRegressor(Laplace(), rho=0.3).fit(X, Y)


@pytest.mark.parametrize("override", ["resume=old", "hydra.run.dir=x", "launcher=joblib", ["n=9"]])
def test_run_refuses_what_it_would_ignore(override):
    with pytest.raises(InputError):
        spikecli.run(override)


def test_a_model_takes_arrays():
    result = spikecli.run("n=20", "n_test=5")
    table = result.tables["predictions"]
    np.testing.assert_allclose(result.model.predict(table[["x1", "x2"]]), table["prediction"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"overrides": "kernel.bandwidth=2"}, "must be a list"),
        ({"standardize": "false"}, "true or false"),
        ({"kernel": Gaussian(2.0), "overrides": ["kernel.bandwidth=9"]}, "its own bandwidth"),
    ],
)
def test_the_regressor_refuses_slips(arguments, cause):
    with pytest.raises(InputError, match=cause):
        SpikeRegressor(**arguments).fit(X, Y)


def test_warnings_obey_the_callers_filters_and_are_recorded_all_the_same(tmp_path, monkeypatch):
    idle = ("kernel=laplace", "gamma=0.1", "n=9", "n_test=9", "plots=false")
    with warnings.catch_warnings(record=True, action="ignore") as shown:
        spikecli.run(*idle, directory=tmp_path / "run")
    assert shown == []
    assert "gamma" in json.loads((tmp_path / "run/run.json").read_text())["warnings"][0]
    with warnings.catch_warnings(action="error"), pytest.raises(SpikeWarning, match="gamma"):
        spikecli.run(*idle, directory=tmp_path / "strict")
    assert not (tmp_path / "strict").exists()  # It came before the work.


def test_a_filter_can_name_the_module_that_warns(tmp_path):
    with warnings.catch_warnings(record=True, action="always") as shown:
        warnings.filterwarnings("ignore", module=r"spikecli\.")
        spikecli.run("kernel=gaussian", "n=60", "plots=false", directory=tmp_path / "run")
    assert "pseudo-inverse" in (tmp_path / "run/run.json").read_text()
    assert shown == []


@pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [SpikeRegressor(), SpikeClassifier()], ids=str)
@pytest.mark.slow
def test_scikit_learns_own_checks_pass(estimator):
    reason = "A weight lowers a spike, and a repeated row does not."
    expected = {"check_sample_weight_equivalence_on_dense_data": reason}
    expected["check_classifiers_train"] = "A memorised label need not be the likeliest."
    check_estimator(estimator, expected_failed_checks=expected)


def test_several_targets_are_each_fitted_as_if_alone():
    targets = np.column_stack([Y, 1e6 + 1e3 * X[:, 1] ** 2])
    together = SpikeRegressor("spiky_laplace", rho=0.3).fit(X, targets).predict_split(X / 2)
    for column, target in enumerate(targets.T):
        alone = SpikeRegressor("spiky_laplace", rho=0.3).fit(X, target).predict_split(X / 2)
        np.testing.assert_allclose(np.array(together)[..., column], alone, rtol=0, atol=1e-8)
    with pytest.warns(DataConversionWarning):
        assert SpikeRegressor(rho=0.3).fit(X, Y[:, None]).predict(X).shape == Y.shape


@pytest.mark.parametrize("classes", [["007", "7", "NA"], [10, 2, -1], [True, False]])
def test_the_classifier_is_ridge_regression_on_one_hot_labels_away_from_them(classes):
    labels = np.array(classes)[np.digitize(Y, [0, 0.7][: len(classes) - 1])]
    options = {"spike": "dirac", "rho": 0.3, "standardize": False}
    classifier = SpikeClassifier(Gaussian(0.5), **options).fit(X, labels)
    assert classifier.predict(X).tolist() == labels.tolist()
    one_hot = (labels[:, None] == np.unique(labels)).astype(float)
    ridge = KernelRidge(alpha=0.3, kernel="rbf", gamma=2).fit(X, one_hot)
    expected = np.unique(labels)[ridge.predict(X / 2).argmax(axis=1)]
    assert classifier.predict(X / 2).tolist() == expected.tolist()
    assert classifier.classes_[classifier.predict_proba(X / 2).argmax(1)].tolist() == list(expected)


def test_the_classifier_takes_the_median_bandwidth():
    details = SpikeClassifier("spiky_laplace", rho=1, standardize=False).fit(X, Y > 0).details_
    assert details["bandwidth"] == pytest.approx(np.median(pdist(X)))
