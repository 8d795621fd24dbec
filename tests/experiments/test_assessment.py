"""Probabilities, intervals and wrong labels, on data whose law is known."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import expit, softmax
from scipy.stats import norm, spearmanr, t
from sklearn.metrics import average_precision_score, brier_score_loss, log_loss

import spikecli
from spikecli import SpikeClassifier, SpikeRegressor
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.data.probabilities import Link
from spikecli.experiments.fit import FitExperiment
from spikecli.study import assessment

KERNEL = "kernel=spiky_laplace"
ALL_ROWS = "dataset.test_fraction=0"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(x, y, *words, **options):
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    return spikecli.run("dataset.target=y", "plots=false", *words, data=frame, **options)


def suspects_of(result):
    return result.tables["suspects"].sort_values("index")


def blobs(n, flips=0.0, seed=0):
    """Three classes that hardly overlap: the inputs, the labels, and which are flipped."""
    rng = np.random.default_rng(seed)
    classes, is_flipped = rng.integers(3, size=n), rng.random(n) < flips
    x = rng.normal(size=(n, 3)) + 4 * np.eye(3)[classes]
    given = (classes + is_flipped * rng.integers(1, 3, n)) % 3
    return x, np.array(["a", "b", "c"])[given], is_flipped


def test_the_link_recovers_the_law_of_its_labels():
    rng = np.random.default_rng(0)
    scores = rng.uniform(-0.3, 1.3, (20_000, 3))
    truth = 0.8 * softmax(6 * scores, axis=1) + 0.2 / 3
    rows = (
        torch.tensor(scores),
        torch.tensor(rng.multinomial(1, truth)).double(),
        torch.ones(20_000),
    )
    straight = Link.fit(*rows, knots=())
    assert (*straight.slopes, straight.floor) == pytest.approx((6, 0.2), rel=0.1, abs=0)
    assert np.abs(Link.fit(*rows)(rows[0]).numpy() - truth).mean() < 0.01


def test_probabilities_are_those_of_the_law_and_are_scored_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2))
    y = np.where(rng.random(1000) < expit(3 * x[:, 0] - 1), "yes", "no")
    result = run(x, y, KERNEL)
    table = result.tables["predictions"]
    given = table[["probability_no", "probability_yes"]].to_numpy()
    assert np.abs(given[:, 1] - expit(3 * x[table["index"], 0] - 1)).mean() < 0.06
    assert result.metrics["log_loss"] == pytest.approx(log_loss(table["y"], given))
    brier = brier_score_loss(table["y"] == "yes", given[:, 1])
    assert result.metrics["brier"] == pytest.approx(2 * brier)
    bins = result.tables["reliability"]
    assert (bins["count"].sum(), bins["count"] @ bins["share"]) == pytest.approx((400, 200))
    assert {"reliability", "suspects"} <= set(FitExperiment().draw(result))


def test_a_memorised_label_is_not_certain():
    x, y, is_flipped = blobs(400, 0.15)
    model = SpikeClassifier("spiky_laplace").fit(x, y)
    assert (model.predict(x) == y).all()
    of_label = model.predict_proba(x)[y[:, None] == model.classes_]
    assert of_label[is_flipped].mean() < 0.25
    assert of_label[~is_flipped].mean() > 0.75
    assert is_flipped[model.likely_wrong_].mean() > 0.9


def test_a_saved_model_gives_the_same_probabilities():
    x, y, _ = blobs(150, 0.1)
    fitted = run(x, y, KERNEL, directory="fit")
    table, columns = fitted.tables["predictions"], [f"probability_{label}" for label in "abc"]
    table[["x0", "x1", "x2", "y"]].to_csv("new.csv", index=False)
    again = spikecli.run("experiment=predict", "source=fit", "dataset.path=new.csv")
    np.testing.assert_allclose(again.tables["predictions"][columns], table[columns])
    assert again.metrics["log_loss"] == pytest.approx(fitted.metrics["log_loss"])


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
def test_a_network_gives_its_own_probabilities(loss):
    network = "activation=spiky_relu rho=0.5 gamma=0.01 estimator.width=20 schedule.epochs=2"
    x, y, _ = blobs(60, 0.2)
    result = run(x, y, *network.split(), f"schedule.loss={loss}")
    signal, given = result.model.split(x).signal, result.model.probabilities(x)
    assert given.equal(signal) == (loss == "cross_entropy")
    assert given.min() > 0
    np.testing.assert_allclose(given.sum(dim=1), 1)
    assert (result.metrics["left_out"], len(result.tables["suspects"])) == (None, 48)


@pytest.mark.slow
def test_a_comparison_has_the_log_loss_and_each_fit_is_left_out_once(monkeypatch):
    calls, original = [], assessment.left_out
    monkeypatch.setattr(assessment, "left_out", lambda *given: calls.append(1) or original(*given))
    x, y, _ = blobs(80, 0.2)
    alone = run(x, y, KERNEL, "repeats=2").metrics["log_loss"]
    assert len(calls) == 2
    table = run(x, y, KERNEL, "repeats=2", "experiment=compare").tables["compare"]
    assert table.set_index("method")["log_loss"]["spiky"] == pytest.approx(alone)


@pytest.mark.parametrize(
    "method",
    [
        f"{KERNEL} rho=auto",
        f"{KERNEL} rho=1e-9",
        f"{KERNEL} rho=1 gamma=0.5",
        "kernel=laplace",
        "kernel=laplace estimator=gradient_flow",
        "estimator=singular",
    ],
)
def test_wrong_labels_are_found_and_counted_by_any_estimator(method):
    x, y, is_flipped = blobs(400, 0.1)
    result = run(x, y, ALL_ROWS, *method.split())
    suspects = suspects_of(result)
    assert average_precision_score(is_flipped, suspects["suspicion"]) > 0.8
    assert result.metrics["wrong_labels"] == suspects["likely_wrong"].sum()
    assert result.metrics["wrong_labels"] == pytest.approx(is_flipped.sum(), rel=0.35, abs=0)
    assert result.tables["suspects"]["likely_wrong"].is_monotonic_decreasing


def test_within_a_label_the_suspicion_follows_the_left_out_margin():
    x, y, _ = blobs(60, 0.2)
    y, options = y == "a", {"bandwidth": 3.0, "rho": 0.5, "standardize": False}
    suspicion = SpikeClassifier("spiky_laplace", **options).fit(x, y).suspicion_
    matrix, margins = np.exp(-np.linalg.norm(x[:, None] - x, axis=2) / 3) + 0.5 * np.eye(60), []
    for row, others in enumerate(~np.eye(60, dtype=bool)):
        weights = np.linalg.solve(matrix[others][:, others], matrix[row, others])
        margins.append(weights @ np.where(y[others] == y[row], -1, 1))
    assert spearmanr(suspicion[y], np.array(margins)[y]).statistic == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_is_not_suspect_for_being_rare(seed):
    x, is_rare = np.random.default_rng(seed).normal(size=(600, 3)), np.arange(600) < 24
    x[is_rare, 0] += 2
    result = run(x, np.where(is_rare, "rare", "usual"), ALL_ROWS, KERNEL)
    assert (result.tables["suspects"]["label"][:12] == "rare").sum() <= 4
    assert result.metrics["wrong_labels"] <= 3


def test_a_wrong_label_of_a_rare_class_is_still_near_the_top():
    x, is_rare = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) < 16
    x[1:16, 0] += 6
    assert 0 in list(run(x, is_rare, ALL_ROWS, KERNEL).tables["suspects"]["index"][:3])


def test_a_wrong_number_is_judged_by_the_noise_around_it():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, 600))
    y = 100 + np.sin(x) + (0.05 + x / 10) * rng.normal(size=600)
    y[[20, 500]] += [1.5, -12]
    result = run(x, y, ALL_ROWS, KERNEL)
    marked = result.tables["suspects"].query("likely_wrong").sort_values("index")
    assert (list(marked["index"]), result.metrics["wrong_labels"]) == ([20, 500], 2)
    np.testing.assert_allclose(marked["label"], y[[20, 500]])
    np.testing.assert_allclose(marked["suggested"], 100 + np.sin(x[[20, 500]]), rtol=0, atol=0.5)


@pytest.mark.parametrize("y", [np.full(80, 7.0), np.linspace(0, 1, 80)], ids=["constant", "line"])
def test_exact_numbers_have_no_wrong_labels(y):
    x = np.linspace(0, 1, 80)[:, None]
    model = SpikeRegressor("spiky_laplace").fit(x, y)
    assert not model.likely_wrong_.any()
    assert np.isfinite([model.suspicion_, *model.predict_interval(x + 1e-3)]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("law", "columns", "level"),
    [(norm, 1, 0.95), (norm, 6, 0.95), (t(1.5), 1, 0.95), (t(3), 1, 0.8)],
)
def test_intervals_hold_their_share_wherever_the_noise_is_high_or_low(law, columns, level):
    rng = np.random.default_rng(0)
    x, fresh = rng.uniform(0, 10, (1200, columns)), rng.uniform(0, 10, (2000, columns))
    y = np.sin(x[:, 0]) + (0.2 + x[:, 0] / 5) * law.rvs(size=1200, random_state=rng)
    bounds = SpikeRegressor("spiky_laplace").fit(x, y).predict_interval(fresh, level)
    lower, upper = law.cdf((np.array(bounds) - np.sin(fresh[:, 0])) / (0.2 + fresh[:, 0] / 5))
    error = np.sqrt(level * (1 - level) / 1200)
    assert (upper - lower).mean() == pytest.approx(level, rel=0, abs=3 * error)
    fifths = pd.Series(upper - lower).groupby(fresh[:, 0] // 2).mean()
    np.testing.assert_allclose(fifths, level, rtol=0, atol=3 * np.sqrt(5) * error)


@pytest.mark.slow
def test_intervals_hold_for_new_groups():
    rng = np.random.default_rng(0)
    centres, offsets = rng.uniform(0, 10, (200, 1)), rng.normal(size=200)
    x = (centres.repeat(5, axis=0) + 1e-3 * rng.normal(size=(1000, 1)))[:, 0]
    frame = pd.DataFrame({"x": x, "who": np.arange(1000) // 5, "y": offsets.repeat(5)})
    frame["y"] += 0.01 * rng.normal(size=1000)
    words = "dataset.target=y", "dataset.group=who", ALL_ROWS, KERNEL
    lower, upper = spikecli.run(*words, data=frame).model.interval(rng.uniform(0, 10, (300, 1)))
    assert (norm.cdf(upper) - norm.cdf(lower)).mean() == pytest.approx(0.95, rel=0, abs=0.045)


def test_forecasts_are_calibrated_on_forecasts():
    days = pd.date_range("2020-01-01", periods=400)
    frame = pd.DataFrame({"day": days, "y": np.random.default_rng(0).normal(size=400).cumsum()})
    result = spikecli.run("dataset.target=y", "dataset.split=time", KERNEL, data=frame)
    model = result.model
    residuals = model.units.decode_difference(model.calibration.residuals)
    assert len(residuals) == 96
    assert residuals.square().mean() > 3  # Between its neighbours, a step is known to ½.


def test_outside_the_data_an_interval_is_at_least_the_normal_one():
    x = np.linspace(0, 5, 200)[:, None]
    y = np.sin(x[:, 0]) + 0.02 * np.random.default_rng(0).normal(size=200)
    model = SpikeRegressor("spiky_laplace").fit(x, y)
    lower, upper = model.predict_interval([[2.51], [9.0]])
    assert (upper - lower)[0] < 0.2
    assert (upper - lower)[1] / 2 >= 1.959 * model.predict([[9.0]], return_std=True)[1][0]
    assert (upper - lower)[1] > (upper - lower)[0]


def test_a_saved_model_gives_intervals_at_any_level():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150, 3)) * [1, 1, 50], columns=["x", "a", "b"])
    frame.to_csv("rows.csv", index=False)
    line = "dataset.path=rows.csv", "dataset.target=[a,b]", KERNEL, "plots=false"
    fitted = spikecli.run(*line, "std=true", "level=0.5")
    saved = spikecli.run(*line, directory="run")
    assert {"label_a", "suggested_b", "suspicion"} <= set(saved.tables["suspects"])
    again = spikecli.run("experiment=predict", "source=run", line[0], "std=true", "level=0.5")
    table, columns = fitted.tables["predictions"], ["lower_a", "upper_a", "lower_b", "upper_b"]
    same_rows = again.tables["predictions"].set_index("line").loc[table["line"]]
    np.testing.assert_allclose(same_rows[columns], table[columns])
    inside = table["y_b"].between(table["lower_b"], table["upper_b"]).mean()
    assert fitted.metrics["b.coverage"] == pytest.approx(inside)
    width = fitted.metrics["b.interval_width"]
    assert width == pytest.approx(2 * 50 * norm.ppf(0.75), rel=0.3, abs=0)


def test_too_few_residuals_give_the_normal_interval_and_say_so():
    with pytest.warns(SpikeWarning, match="too few left-out residuals"):
        result = spikecli.run("n=12", "n_test=9", "std=true", "rho=1")
    table = result.tables["predictions"]
    np.testing.assert_allclose(table["upper"] - table["signal"], norm.ppf(0.975) * table["std"])
    assert result.metrics["interval_method"] == "normal"


@pytest.mark.parametrize("level", [0, 1, 95, "high"])
def test_a_level_is_a_share(level):
    with pytest.raises(InputError, match=r"level.*between 0 and 1"):
        spikecli.run("std=true", f"level={level}")


def test_one_command_takes_a_folder_to_a_page_of_its_suspects():
    rng = np.random.default_rng(0)
    for index in range(40):
        is_dark = index % 2
        folder = Path("pictures", "<dark>" if is_dark != (index == 7) else "light")
        folder.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 60, (8, 8, 3)) + 180 * (not is_dark)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{index}.png")
    result = spikecli.run("dataset.path=pictures", ALL_ROWS, "plots=false", directory="run")
    page = Path("run/suspects.html").read_text()
    first = page.split("<figure")[1]
    assert "light/7.png" in first
    assert html.escape("<dark>") in first
    assert (page.count("class=likely"), page.count("data:image/png")) == (1, 40)
    assert "suspect_images" in FitExperiment().draw(result)
