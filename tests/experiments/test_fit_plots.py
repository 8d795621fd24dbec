"""What the plot of one fit shows."""

import json

import numpy as np
import pandas as pd
import pytest

import spikecli
from spikecli.experiments.compare import CompareExperiment
from spikecli.experiments.fit import FitExperiment
from spikecli.plots.fit import draw_fit


@pytest.mark.slow
@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.filterwarnings("ignore:The fit predicts y no better")
def test_large_data_are_shown_by_a_sample_that_the_seed_fixes(tmp_path, columns):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, columns))).add_prefix("x")
    table.assign(y=np.arange(10_000)).to_csv(tmp_path / "sorted.csv", index=False)
    keys = (f"dataset.path={tmp_path / 'sorted.csv'}", "dataset.target=y", "estimator=nearest")
    result, again = (spikecli.run(*keys, "dataset.test_fraction=0.5") for _ in range(2))
    shown = result.tables["fit"].dropna(subset="y")
    assert shown.equals(again.tables["fit"].dropna(subset="y"))
    for _, rows in shown.groupby(shown.get("sample", lambda _: "train")):
        assert rows["y"].nunique() == 2000
        # Each quarter of the file holds 500 of them, with a standard deviation of 18.
        assert np.bincount(rows["y"].astype(int) // 2500).tolist() == pytest.approx(
            [500] * 4, abs=80
        )
    train = shown[shown["sample"] == "train"] if columns > 1 else shown
    assert list(train["prediction"]) == pytest.approx(list(train["y"]), abs=1e-6)
    assert "a random 2,000 of the 5,000 train points" in draw_fit(result)["fit"].get_suptitle()


def test_maps_that_are_compared_share_their_colours():
    axes = draw_fit(spikecli.run("d=2", "n=30", "n_test=5", "rho=1"))["fit"].axes[:4]
    labels, prediction, spike, error = (ax.collections[0].get_clim() for ax in axes)
    assert labels == prediction
    assert spike == error == (-error[1], error[1])


@pytest.mark.slow
def test_a_prediction_has_one_colour_with_or_without_a_spike():
    result = spikecli.run("experiment=compare", "n=20", "n_test=5", "rho=1")
    figure = CompareExperiment().figures(result)["fit"]
    lines = [line for ax in figure.axes for line in ax.lines if line.get_label() == "prediction"]
    assert [line.get_color() for line in lines] == [lines[0].get_color()] * 3
    assert legend(figure)[:2] == ["prediction", "its signal part"]


def drawn(frame, *overrides):
    result = spikecli.run(
        "dataset.target=y", "kernel=spiky_laplace", "rho=0.1", *overrides, data=frame
    )
    return result, FitExperiment().figures(result)["fit"]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.fixture
def plane():
    a, b = np.random.default_rng(0).uniform(size=(2, 60))
    return pd.DataFrame({"a": a, "b": b, "y": a + 2 * b})


@pytest.mark.slow
@pytest.mark.parametrize("west", [11.5, 179.9])
def test_a_map_of_places_is_cropped_to_them(plane, west):
    city = plane.assign(a=48 + plane["a"] / 5, b=(west + plane["b"] / 5 + 180) % 360 - 180)
    result, figure = drawn(city, "dataset.latlon=[a,b]")
    assert np.ptp(figure.axes[0].get_xlim()) < 0.25 > np.ptp(figure.axes[0].get_ylim())
    grid = result.tables["fit"].query("y != y")
    expected = result.model.predict(grid[["v", "u"]].to_numpy())
    assert grid["prediction"].to_numpy() == pytest.approx(expected.numpy())
    assert figure.get_suptitle().startswith("Laplace kernel with a spike\n")


@pytest.mark.slow
@pytest.mark.parametrize("has_levels", [False, True])
def test_two_columns_give_a_map_of_the_model(plane, has_levels):
    frame = plane.assign(a=np.where(plane["a"] > 0.5, "high", "low")) if has_levels else plane
    result, _ = drawn(frame)
    grid, labels = result.tables["fit"].query("y != y"), result.labels
    rows = grid[["u", "v"]].set_axis([labels["u"], labels["v"]], axis=1)
    if has_levels:
        rows["a"] = np.array(json.loads(labels["v_levels"]))[rows["a"].astype(int)]
    assert grid["prediction"].to_numpy() == pytest.approx(result.model.predict(rows).numpy())


def test_one_input_with_gaps_gets_a_curve_without_them(plane):
    frame = plane[["b", "y"]].assign(b=plane["b"].mask(plane.index < 6))
    result, figure = drawn(frame, "dataset.test_fraction=0")
    assert sorted(result.tables["fit"].dropna(subset="y")["u"]) == sorted(frame["b"].dropna())
    assert "without the 6 training rows that lack b" in figure.get_suptitle()


@pytest.mark.slow
@pytest.mark.parametrize("others", [[], ["a"]])
def test_a_series_shows_its_past_its_test_rows_and_its_band(plane, others):
    days = pd.date_range("2020-01-01", periods=150)
    frame = pd.DataFrame({"day": days, "a": np.resize(plane["a"], 150), "y": np.arange(150) / 50})
    _, figure = drawn(frame[["day", *others, "y"]].assign(y=frame["y"] + frame["a"] / 9))
    assert {"training data", "test data", "95% of new labels"} <= set(legend(figure))
    _, past, test = figure.axes[0].collections
    assert past.get_offsets()[:, 0].max() < test.get_offsets()[:, 0].min() == 18262 + 120


@pytest.mark.slow
def test_two_classes_show_the_boundary_of_their_predictions(plane):
    result, figure = drawn(plane.assign(y=np.where(plane["y"] > 1.5, "up", "down")))
    assert legend(figure) == ["down", "up", "boundary"]
    (line,) = figure.axes[0].collections[-1].get_paths()
    scores = result.model.predict(line.vertices)
    assert (scores[:, 1] - scores[:, 0]).abs().median() < 0.01


def test_a_wild_fit_does_not_flatten_the_data():
    result = spikecli.run("kernel=polynomial", "kernel.degree=14", "dataset=ball", "n=15")
    figure, table = draw_fit(result)["fit"], result.tables["fit"]
    assert table["prediction"].abs().max() > 1e4
    assert np.ptp(figure.axes[0].get_ylim()) < 4 * np.ptp(table["y"].dropna().to_numpy()) + 4
    assert "runs off the plot" in figure.get_suptitle()


@pytest.mark.slow
def test_compare_lays_each_fit_over_the_data_and_one_draw_has_no_interval():
    result = spikecli.run("experiment=compare", "n=20", "n_test=20", "rho=1")
    figures = CompareExperiment().draw(result)
    assert [ax.get_title().split(":")[0] for ax in figures["fit"].axes] == [
        "ridge",
        "spiky",
        "plain",
    ]
    misses = result.tables["fit"].eval("miss = abs(y - prediction)").groupby("method")["miss"].max()
    assert misses["spiky"] < 1e-9 < 0.1 < misses["ridge"]
    assert not figures["compare"].legends
