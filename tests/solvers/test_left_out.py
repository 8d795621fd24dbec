"""Tuning and the deviation leave out rows, groups or the latest rows, against literal refits."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from spikecli.core.errors import InputError
from spikecli.data import Dataset, Sample, Units
from spikecli.kernels import Dirac, Laplace
from spikecli.methods import KernelMethod, Nearest
from spikecli.solvers import ConjugateGradients, GradientFlow, Ridge, System, process
from spikecli.solvers.folds import folds
from spikecli.solvers.left_out import left_out
from spikecli.solvers.tuning import tuner
from spikecli.solvers.tuning.tuner import tune

SPIKY = KernelMethod(Laplace(), Laplace())
RIDGE = KernelMethod(Laplace(), estimator=Ridge(), rho_is_ridge=True)
CORNERS = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])


def dataset(x, y, weights=None, **rule):
    weights = None if weights is None else torch.tensor(weights)
    train = Sample(torch.tensor(x), torch.tensor(y), weights=weights, **rule)
    return Dataset(train, train.take(slice(0)), Units(tuple(map(str, range(x.shape[1])))))


def refit(x, y, weights, is_held, ridge, times=None):
    """The residuals at the held rows, and the function's variance there."""
    is_kept = ~is_held if times is None else times < times[is_held].min()
    kept = x[is_kept]
    cross = np.exp(-cdist(x[is_held], kept))
    shares = np.linalg.solve(
        np.exp(-cdist(kept, kept)) + np.diag(ridge / weights[is_kept]), cross.T
    )
    return y[is_held] - y[is_kept] @ shares, 1 - (cross * shares.T).sum(axis=1)


def case(kind, n=90):
    """Inputs, labels, weights and the rule."""
    rng = np.random.default_rng(0)
    x, noise, half = rng.uniform(-1, 1, (n, 2)), rng.normal(size=n), n // 2
    rule = {}
    if kind == "replicates":
        x = x[rng.integers(half, size=n)]
    elif kind == "copies among replicates":
        x, rule = x[rng.integers(n // 3, size=n)], {"groups": np.arange(n) % half}
        x[half:], noise[half:] = x[:half], noise[:half]
    elif kind == "near copies":
        x[half:], noise[half:] = x[:half].astype(np.float32), noise[:half]
        rule = {"groups": np.arange(n) % half}
    elif kind == "subjects":
        groups = np.arange(n) // 6
        x, noise, rule = x[groups] + x / 30, noise[groups] + noise / 3, {"groups": 7 * groups}
    else:
        rule = {"times": np.datetime64("2020-01-01") + (30 * x[:, 0]).astype(int)}
    return x, np.sin(3 * x[:, 0]) + x[:, 1] + 0.5 * noise, rng.lognormal(0, 0.5, n), rule


def held_masks(system, rule, method):
    """What is left out in turn, after a check that it follows the rule."""
    groups = rule.get("groups", np.arange(len(system.rows)))
    if method == "leave_one_out":
        return [groups == group for group in np.unique(groups)]
    masks = [fold.is_held.numpy() for fold in folds(system)]
    if "times" in rule:
        is_held = np.sum(masks, axis=0, dtype=bool)
        assert rule["times"][is_held].min() > rule["times"][~is_held].max()
        assert np.mean(masks, axis=1) == pytest.approx([0.1] * 3, rel=0, abs=0.03)
    else:
        assert (np.sum(masks, axis=0) == 1).all()
        assert not any(set(groups[mask]) & set(groups[~mask]) for mask in masks)
    return masks


@pytest.mark.parametrize("size", ["spectrum", "inverse", "subspace"])
@pytest.mark.parametrize(
    "kind", ["replicates", "copies among replicates", "near copies", "subjects", "times"]
)
def test_the_ridge_is_the_best_by_literal_refits(monkeypatch, kind, size):
    if size != "spectrum":
        monkeypatch.setattr(tuner, "SPECTRUM_UP_TO", 10)
    if size == "subspace":
        monkeypatch.setattr(tuner, "LEAVE_ONE_OUT_UP_TO", 10)
    x, y, weights, rule = case(kind)
    system = System.of(dataset(x, y, weights, **rule))
    tuned = tune(system, Laplace())
    masks = held_masks(system, rule, tuned.method)

    def error(ridge):
        total = sum(
            weights[m] @ refit(x, y, weights, m, ridge, rule.get("times"))[0] ** 2 for m in masks
        )
        return total / sum(weights[m].sum() for m in masks)

    assert error(tuned.ridge) <= 1.01 * min(map(error, np.geomspace(1e-3, 100, 16)))
    if tuned.method == "leave_one_out" or "replicates" not in kind:  # Folds score an input's mean.
        tolerance = 1e-9 if size == "spectrum" else 0.01
        assert tuned.error == pytest.approx(error(tuned.ridge), rel=tolerance, abs=0)


@pytest.mark.slow
def test_a_long_forecast_is_solved_finely_enough_to_compare_its_ridges():
    days = np.arange(1000)
    x = days[:, None] / 300
    y = 0.4 * (x[:, 0] - 1.7) + np.sin(days / 58) + 0.4 * np.sin(days * 2 * np.pi / 7)
    system, ones = System.of(dataset(x, y, times=days)), np.ones(1000)
    masks = held_masks(system, {"times": days}, "hold_out")
    for ridge in (0.003, 0.03, 0.3):
        residuals = np.concatenate([refit(x, y, ones, mask, ridge, days)[0] for mask in masks])
        found = tune(system, Laplace(), ridge).error
        assert found == pytest.approx(np.mean(residuals**2), rel=0.005, abs=0)


def test_a_forecast_is_not_left_at_the_mean_where_the_latest_level_is_better(monkeypatch):
    monkeypatch.setattr(tuner, "_start", lambda _: 10**6)  # A misleading pilot.
    x = np.linspace(-2, 2, 300)[:, None]
    system = System.of(dataset(x, np.sin(4 * x[:, 0]), times=x[:, 0]))
    errors = [tune(system, Laplace(), ridge).error for ridge in (0.01, 30.0, 1e4)]
    assert errors[0] < errors[2] < errors[1]
    assert tune(system, Laplace()).error < errors[2]


def left_out_of(method, *rows, **rule):
    fit = method.fit(dataset(*rows, **rule))
    return left_out(fit.model.model, fit.refit)


@pytest.mark.parametrize(
    "kind", ["replicates", "copies among replicates", "subjects", "times", "crossed"]
)
def test_every_row_has_a_left_out_prediction(kind):
    x, y, weights, rule = case("replicates" if kind == "crossed" else kind)
    if kind == "crossed":  # Groups that share their inputs have no formula.
        rule = {"groups": np.arange(len(y)) % 7}
    system = System.of(dataset(x, y, weights, **rule))
    expected = np.full(len(y), np.nan)
    for mask in held_masks(system, rule, "hold_out" if kind == "crossed" else "leave_one_out"):
        expected[mask] = y[mask] - refit(x, y, weights, mask, 0.3)[0]
    found = left_out_of(KernelMethod(Laplace(), estimator=Ridge(0.3)), x, y, weights, **rule)
    np.testing.assert_allclose(found.predictions[:, 0], expected)
    assert found.method == ("folds" if kind == "crossed" else "exact")


@pytest.mark.parametrize("ridge", [0.0, 0.2])
def test_the_left_out_signal_of_a_spike_is_that_of_a_fit_without_the_row(ridge):
    x, y, *_ = case("replicates")
    method = KernelMethod(Laplace(), Dirac(), 0.3, estimator=Ridge(ridge))
    found = left_out_of(method, x, np.c_[y, -y]).predictions
    for row in range(0, len(y), 7):
        others = np.arange(len(y)) != row
        signal = method.fit(dataset(x[others], y[others])).model.split(x[[row]]).signal.item()
        np.testing.assert_allclose(found[row], [signal, -signal])


def test_a_wide_spike_and_other_estimators_are_left_out_by_folds():
    x, y, *_ = case("times")
    wide = KernelMethod(Laplace(), Laplace(), 1.0, 0.5)
    for method in (wide, KernelMethod(Laplace(), estimator=GradientFlow(5.0)), Nearest()):
        found = left_out_of(method, x, y)
        held = folds(System.of(dataset(x, y)), every_row=True)[0].is_held.numpy()
        signal = method.fit(dataset(x[~held], y[~held])).model.split(x[held]).signal
        np.testing.assert_allclose(found.predictions[held, 0], signal)
        assert found.method == "folds"


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "rho"), [(2, 0.3), (40, 0.0)])
def test_neighbours_give_left_out_residuals_to_the_stated_error(monkeypatch, columns, rho):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, columns)) / np.sqrt(columns)
    y = x[:, 0] + rng.normal(size=900)
    spiky = KernelMethod(Laplace(), Dirac(), rho)
    exact = left_out_of(spiky, x, y).predictions[:, 0].numpy()
    monkeypatch.setattr("spikecli.solvers.left_out.NEIGHBOURS_FROM", 100)
    monkeypatch.setattr("spikecli.solvers.left_out.TOLERANCE", 0.015)
    spiky = spiky.replace(solver=ConjugateGradients(1e-9))
    found = left_out_of(spiky, x, y)
    error = np.sqrt(np.mean(((y - found.predictions[:, 0].numpy()) / (y - exact) - 1) ** 2))
    assert found.method == "neighbours"
    assert 0 < error < 0.02
    assert error / 4 < found.error < error * 4
    monkeypatch.setattr("spikecli.solvers.left_out.TOLERANCE", 0.0)
    assert left_out_of(spiky, x, y).method == "exact"
    monkeypatch.setattr("spikecli.solvers.left_out._EXACT_AT_MOST", 100)
    assert left_out_of(spiky, x, y).method == "folds"


@pytest.mark.parametrize("is_exact", [True, False])
@pytest.mark.parametrize("method", [SPIKY.replace(gamma=1e-11), RIDGE], ids=["spiky", "ridge"])
@pytest.mark.parametrize("kind", ["near copies", "subjects", "times"])
def test_the_deviations_scale_comes_from_the_held_out_rows(monkeypatch, kind, method, is_exact):
    x, y, weights, rule = case(kind)
    data, new = dataset(x, y, weights, **rule), np.array([[0.1, 0.2], [2.0, 0.0]])
    model = method.replace(rho=0.3).fit(data).model.model
    if not is_exact:
        monkeypatch.setattr(process, "EXACT_UP_TO", 0)
        model = model.replace(is_dense=False)
    squares = []
    for mask in held_masks(System.of(data), rule, "hold_out"):
        residuals, unknown = refit(x, y, weights, mask, 0.3, rule.get("times"))
        squares += list(residuals**2 / (unknown + 0.3 / weights[mask]))
    is_new, padded = np.arange(len(x) + 2) >= len(x), np.r_[weights, 1, 1]
    unknown = refit(np.r_[x, new], padded, padded, is_new, 0.3)[1]
    expected = np.sqrt(np.mean(squares) * (unknown + 0.3 / weights.mean()))
    found = model.deviation(torch.tensor(new))
    np.testing.assert_allclose(found, expected, rtol=1e-6 if is_exact else 0.02)


@pytest.mark.parametrize("method", [SPIKY, RIDGE, KernelMethod(Laplace()), SPIKY.replace(rho=50.0)])
def test_a_replicated_design_gives_its_means_and_its_noise(method):
    rng = np.random.default_rng(0)
    cells = rng.integers(4, size=500)
    y = np.array([0.0, 5, 3, 8])[cells] + rng.normal(size=500)
    model, corners = method.fit(dataset(CORNERS[cells], y)).model, torch.tensor(CORNERS)
    means = np.bincount(cells, y) / np.bincount(cells)
    np.testing.assert_allclose(model.predict(corners), means, rtol=0, atol=0.05)
    pooled = np.sqrt(((y - means[cells]) ** 2).sum() / 496 * (1 + 1 / np.bincount(cells)))
    np.testing.assert_allclose(model.deviation(corners), pooled, rtol=0.01, atol=0)


def test_between_replicated_inputs_the_spiky_fit_is_the_best_ridge_regression():
    x = np.linspace(0, 1, 10).repeat(50)[:, None]
    data = dataset(x, np.sin(6 * x[:, 0]) + np.random.default_rng(0).normal(size=500))
    between = torch.linspace(0.05, 0.95, 9, dtype=torch.float64)[:, None]
    methods = SPIKY.replace(gamma=1e-6), RIDGE
    spiky, ridge = (method.fit(data).model.predict(between) for method in methods)
    torch.testing.assert_close(spiky, ridge, rtol=0, atol=1e-5)


@pytest.mark.parametrize("kind", ["replicates", "subjects"])
@pytest.mark.parametrize("method", [SPIKY, RIDGE, RIDGE.replace(bandwidth="auto")])
def test_the_weights_scale_changes_nothing(method, kind):
    x, y, weights, rule = case(kind)
    new = torch.tensor(np.r_[x[:3], x[:3] + 0.1])
    first, *others = (
        method.fit(dataset(x, y, c * weights, **rule)).model for c in (1, 1 / 300, 1e4)
    )
    for model in others:
        torch.testing.assert_close(model.predict(new), first.predict(new))
        torch.testing.assert_close(model.deviation(new), first.deviation(new))


@pytest.mark.slow
def test_near_copies_do_not_shorten_the_learned_scales():
    x, y, _, rule = case("near copies", 200)
    samples = dataset(x, y, **rule), dataset(x[:100], y[:100]), dataset(x, y)
    grouped, plain, leaking = (
        min(fit.details["scales.0"], fit.details["scales.1"])
        for fit in map(RIDGE.replace(scales="auto").fit, samples)
    )
    assert leaking < plain / 2 < grouped


def test_a_column_that_only_names_the_subject_gets_a_long_scale():
    rng = np.random.default_rng(0)
    groups = np.arange(200) // 5
    x = np.c_[rng.uniform(-1, 1, 200), rng.uniform(-1, 1, 40)[groups]]
    y = np.sin(3 * x[:, 0]) + rng.normal(size=40)[groups] + 0.1 * rng.normal(size=200)
    method = RIDGE.replace(scales="auto")
    grouped, plain = (method.fit(dataset(x, y, groups=g)).details for g in (groups, None))
    assert plain["scales.1"] < plain["scales.0"]
    assert grouped["scales.1"] > grouped["scales.0"]


def test_one_group_cannot_be_validated():
    x, y, *_ = case("subjects")
    with pytest.raises(InputError, match="group"):
        SPIKY.fit(dataset(x, y, groups=np.zeros(len(x))))


def test_one_group_may_have_nearly_all_rows():
    x, y, *_ = case("times", 300)
    data = dataset(x, y, groups=np.arange(300) == 7)
    assert SPIKY.fit(data).details["tuning"] == "hold_out"


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["copies among replicates", "subjects", "times"])
def test_cuda_leaves_out_the_same_rows(kind):
    x, y, weights, rule = case(kind, 30)
    data = dataset(x, y, weights, **rule)
    cpu, cuda = (SPIKY.replace(device=torch.device(on)).fit(data).model for on in ("cpu", "cuda"))
    torch.testing.assert_close(cuda.deviation(data.x_train), cpu.deviation(data.x_train))
