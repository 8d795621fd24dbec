"""Weights, masks, and the arguments within a `Kernel`."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, cross_val_score

from spikecli import SpikeClassifier, SpikeRegressor
from spikecli.core.errors import InputError
from spikecli.core.storage import load_part, save_part
from spikecli.data import Predictor
from spikecli.kernels import Gaussian, Laplace, Spike

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-1, 1, (40, 2)), RNG.uniform(-1, 1, (9, 2))
X[1] = X[0]
Y = np.sin(3 * X[:, 0]) + RNG.normal(scale=0.3, size=40)
WEIGHTS, COUNTS = RNG.lognormal(size=40), RNG.integers(0, 4, 40)


@pytest.mark.parametrize("solver", ["dense", "cg", "precise"])
@pytest.mark.parametrize("kind", [{"estimator": "ridge"}, {"spike": "laplace", "gamma": 1e-6}])
def test_weights_give_weighted_ridge_regression(kind, solver):
    overrides = [f"solver={solver}", "solver.tol=1e-11"]
    ours = SpikeRegressor(Gaussian(0.5), rho=0.3, standardize=False, overrides=overrides, **kind)
    ours.fit(X, Y, WEIGHTS)
    # The two equal rows share one spike, whose weight is their mean.
    shares = np.r_[0.5, 0.5, np.ones(38)] if "spike" in kind else 1
    ridge = KernelRidge(alpha=0.3, kernel="rbf", gamma=2).fit(X, Y, shares * WEIGHTS)
    np.testing.assert_allclose(ours.predict(NEW), ridge.predict(NEW), rtol=0, atol=1e-9)
    if "spike" in kind:
        labels = [*[np.average(Y[:2], weights=WEIGHTS[:2])] * 2, *Y[2:]]
        np.testing.assert_allclose(ours.predict(X), labels, rtol=0, atol=1e-9)


@pytest.mark.parametrize("weights", [None, np.ones(40)])
def test_a_repeated_row_leaves_its_spike_at_the_height_rho(weights):
    ours = SpikeRegressor(bandwidth=1, rho=0.3, gamma=1e-6, standardize=False).fit(X, Y, weights)
    c = np.linalg.solve(np.exp(-cdist(X[1:], X[1:])) + 0.3 * np.eye(39), [Y[:2].mean(), *Y[2:]])
    np.testing.assert_allclose(ours.predict(NEW), np.exp(-cdist(NEW, X[1:])) @ c, rtol=1e-9)


def test_a_wide_spike_is_weighted_by_the_nearest_input_and_can_be_saved(tmp_path):
    x, y, heights = X[1:], Y[1:], WEIGHTS[1:] ** -0.5

    def kernel(points):
        r = cdist(points, x)
        return np.exp(-r) + 2 * heights[r.argmin(axis=1), None] * np.exp(-r / 0.1) * heights

    ours = SpikeRegressor(Laplace() + 2 * Spike(Laplace(0.1)), standardize=False)
    save_part(ours.fit(x, y, WEIGHTS[1:]).model_, tmp_path / "model.npz")
    found = load_part(tmp_path / "model.npz", Predictor).predict(NEW)
    expected = kernel(NEW) @ np.linalg.solve(kernel(x), y)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "arguments",
    [
        {"bandwidth": "auto", "kernel": "laplace", "estimator": "ridge"},
        {"kernel": "laplace", "estimator": "gradient_flow"},
        {"estimator": "singular"},
        {"activation": "relu", "estimator": "network_limit", "overrides": ["estimator.ridge=1"]},
    ],
    ids=str,
)
def test_whole_weights_are_repeated_rows(arguments):
    weighted = SpikeRegressor(**arguments).fit(X, Y, COUNTS)
    repeated = SpikeRegressor(**arguments).fit(X.repeat(COUNTS, axis=0), Y.repeat(COUNTS))
    np.testing.assert_allclose(weighted.predict(NEW), repeated.predict(NEW), rtol=0, atol=1e-7)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_tuned_fit_does_not_depend_on_the_weights_unit(unit):
    fits = [SpikeRegressor().fit(X, Y, scale * WEIGHTS).predict(NEW) for scale in (1, unit)]
    np.testing.assert_allclose(*fits, rtol=0, atol=1e-7)


def test_a_row_without_weight_has_no_suspicion_and_keeps_its_class():
    labels, weights = np.where(Y > 0, "up", "down"), np.ones(40)
    labels[5], weights[5] = "odd", 0
    classifier = SpikeClassifier(rho=0.3).fit(X, labels, weights)
    assert classifier.classes_.tolist() == ["down", "odd", "up"]
    assert np.isnan(classifier.suspicion_).tolist() == (weights == 0).tolist()
    assert classifier.predict_proba(X).shape == (40, 3)


@pytest.mark.parametrize(
    ("arguments", "weights", "cause"),
    [({}, -WEIGHTS, "negative"), ({"activation": "relu"}, WEIGHTS, "whole multiples")],
)
def test_weights_that_cannot_be_used_are_refused(arguments, weights, cause):
    with pytest.raises(InputError, match=cause):
        SpikeRegressor(**arguments).fit(X, Y, weights)


@pytest.mark.parametrize("kind", [SpikeRegressor, SpikeClassifier])
def test_no_way_in_takes_the_values_under_a_mask(kind):
    x = np.arange(21.0)[:, None]
    y, ones = x[:, 0] // 7, np.ones(21)
    fitted = kind(rho=1).fit(x, np.ma.masked_equal(y, -9999))  # Nothing is masked yet.

    def masked(values):
        values = values.copy()
        values[10] = -9999
        return np.ma.masked_equal(values, -9999)

    for name, call in [
        ("y", lambda: kind().fit(x, masked(y))),
        ("X", lambda: kind().fit(masked(x), y)),
        ("X", lambda: kind().fit(list(masked(x)), y)),
        ("sample_weight", lambda: kind().fit(x, y, masked(ones))),
        ("X", lambda: fitted.predict(masked(x))),
        ("X", lambda: fitted.predict_split(masked(x))),
        ("y", lambda: fitted.score(x, masked(y))),
        ("The array", lambda: fitted.model_.predict(masked(x))),
    ]:
        with pytest.raises(InputError, match=rf"^{name} has masked values \(1\)"):
            call()


@pytest.mark.filterwarnings("ignore:kernel.bandwidth=0.5 is too narrow")
def test_a_search_reaches_into_a_kernel():
    search = GridSearchCV(SpikeRegressor(Laplace(1.0)), {"kernel__bandwidth": [0.5, 2]}, cv=2)
    scores = [cross_val_score(SpikeRegressor(Laplace(h)), X, Y, cv=2).mean() for h in (0.5, 2)]
    assert search.fit(X, Y).cv_results_["mean_test_score"].tolist() == scores
    assert search.estimator.kernel == Laplace(1)


def test_the_arguments_of_nested_kernels_have_names():
    regressor = SpikeRegressor().set_params(
        kernel__second__kernel__bandwidth=3, kernel=Laplace() + 2 * Gaussian()
    )
    assert regressor.kernel == Laplace() + 2 * Gaussian(3)
    assert regressor.get_params()["kernel__second__weight"] == 2
    for change, cause in [
        ({"kernel__first__width": 1}, "'width' for Laplace"),
        ({"kernel__first__bandwidth": -1}, "bandwidth=-1"),
        ({"kernel": "laplace", "kernel__bandwidth": 1}, "given by name"),
    ]:
        with pytest.raises(InputError, match=cause):
            regressor.set_params(**change)
