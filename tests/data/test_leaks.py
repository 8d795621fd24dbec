"""The reported error is the error on new data: what may, and may not, lie across a split."""

import numpy as np
import pandas as pd
import pytest

import spikecli
from spikecli.core.errors import InputError, SettingError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Classification, File, Images

RNG = np.random.default_rng(0)
NOISE = pd.DataFrame(RNG.normal(size=(150, 4)), columns=[*"abcy"])


def load(frame, repeat=0, **options):
    return File(frame=frame.reset_index(drop=True), target="y", **options).load(Draw(0, repeat))


def metrics_of(frame, *overrides):
    return spikecli.run("dataset.target=y", *overrides, data=frame).metrics


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", np.arange(150) + 1001),
        ("PassengerId", np.sort(RNG.choice(10**9, 150, replace=False))),
        ("case", np.arange(150)[::-1] * 10),
        ("customerid", RNG.integers(1, 60, 150).cumsum()),
        ("lfd", np.r_[1, 1:150]),
        ("voucher", [f"C.A. {row}" if row % 4 else str(row) for row in range(150)][::-1]),
        ("fare_code", [str(row) if row % 4 else f"PC {row}" for row in range(150)]),
        ("lfdnr", np.sort(RNG.choice(400, 150, replace=False))),
        ("Unnamed: 0", np.arange(150) % 75),
        ("code", [f"K{row:03}" for row in range(150)]),
        ("snowflake", 2**60 + np.arange(150)),
    ],
)
def test_an_identifier_is_no_input_and_is_carried_along(name, values):
    data = load(NOISE.sort_values("y").assign(**{name: values}))
    assert data.units.input_names == ("a", "b", "c")
    assert data.test.identifiers[name].tolist() == [str(values[row]) for row in data.test.origins]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("pressure", 5 * np.arange(150)),
        ("temperature", np.arange(150)),
        ("area", RNG.choice(10**6, 150, replace=False)),
        ("age", np.sort(RNG.integers(0, 99, 150))),
    ],
)
def test_measured_whole_numbers_are_inputs(name, values):
    assert name in load(NOISE.assign(**{name: values})).units.input_names


@pytest.mark.filterwarnings("ignore:.*no better than")
def test_sorted_noise_with_an_id_is_not_predictable(cli):
    NOISE.sort_values("y").assign(id=np.arange(150) + 1001).to_csv("sorted.csv", index=False)
    run = cli("dataset.path=sorted.csv dataset.target=y")
    assert run.metrics["test_r2"] < 0.1
    assert (
        run.table("predictions")["id"].astype(int) == run.table("predictions")["line"] + 999
    ).all()


@pytest.mark.parametrize("columns", [[*"abcy"], [*"ay"]])
@pytest.mark.parametrize(
    "copy",
    [
        lambda frame: frame,
        lambda frame: frame.astype(np.float32),
        lambda frame: frame.round(4),
        lambda frame: frame.round(3),
        lambda frame: frame.assign(y=frame["y"] + 0.01),
        lambda frame: pd.concat([frame] * 5),
    ],
    ids=["exact", "float32", "rounded", "coarser", "relabelled", "fivefold"],
)
def test_copies_stay_with_their_originals(copy, columns):
    data = load(pd.concat([NOISE[columns], copy(NOISE[columns])]))
    assert set(data.train.origins % 150).isdisjoint(data.test.origins % 150)
    assert pd.Series(data.train.groups).groupby(data.train.origins % 150).nunique().max() == 1


def test_copies_with_two_decimals_are_found():
    data = load(pd.concat([NOISE, NOISE.round(2)]))
    assert set(data.train.origins % 150).isdisjoint(data.test.origins % 150)


def test_a_panel_is_tested_on_its_last_years():
    data = load(NOISE.assign(year=np.arange(150) % 15 + 2000))
    assert set(data.test.inputs[:, -1].tolist()) == {2012, 2013, 2014}


def test_a_few_subjects_are_held_out_whole():
    data = load(NOISE.assign(subject=[f"S{row % 10}" for row in range(150)]))
    assert len(set(data.test.identifiers["subject"]) - set(data.train.identifiers["subject"])) == 2


def test_a_few_near_copies_are_found_among_many_rows():
    frame = pd.DataFrame(RNG.normal(size=(20_000, 3)), columns=[*"aby"])
    data = load(pd.concat([frame, frame[:1000].astype(np.float32)]))
    assert set(data.train.origins % 20_000).isdisjoint(data.test.origins % 20_000)
    assert len(set(data.train.groups)) == len(set(data.train.origins % 20_000))


@pytest.mark.parametrize("is_classes", [False, True])
@pytest.mark.parametrize(
    "inputs",
    [
        {"a": RNG.integers(0, 2, 500), "b": RNG.integers(0, 2, 500)},
        {"dose": RNG.choice([0.1, 0.3, 1, 3, 10], 500)},
        {"site": RNG.choice([f"s{number}" for number in range(60)], 500)},
        dict(zip("abc", RNG.integers(0, 6, (3, 500)), strict=True)),
        dict(zip("abc", RNG.normal(size=(8, 3)).repeat(63, axis=0)[:500].T, strict=True)),
    ],
    ids=["2x2", "doses", "category", "grid", "points"],
)
def test_replicates_are_held_out_one_by_one(inputs, is_classes):
    y = np.random.default_rng(1).normal(size=500)
    data = load(pd.DataFrame(inputs | {"y": y > 0 if is_classes else y}))
    trained = set(map(tuple, data.train.inputs.tolist()))
    assert np.mean([tuple(row) in trained for row in data.test.inputs.tolist()]) > 0.75


@pytest.mark.filterwarnings("ignore:The fit does not interpolate")
def test_a_design_has_the_error_and_the_deviation_of_its_noise():
    a, b = RNG.integers(0, 2, (2, 2000))
    frame = pd.DataFrame({"a": a, "b": b, "y": 3 * a + 5 * b + RNG.normal(size=2000)})
    result = spikecli.run("dataset.target=y", "std=true", data=frame)
    assert result.metrics["test_mse"] == pytest.approx(1, abs=0.2)
    mean, std = result.model.predict([[0, 0], [0, 1], [1, 0], [1, 1]], return_std=True)
    assert mean.tolist() == pytest.approx([0, 5, 3, 8], abs=0.2)
    assert std.tolist() == pytest.approx([1] * 4, abs=0.1)


DAYS = pd.date_range("2019-01-01", periods=50).repeat(3)


def test_rows_with_a_date_are_tested_on_the_latest():
    frame = NOISE.assign(born=DAYS[::-1] - pd.Timedelta(days=9000), day=DAYS).sample(
        frac=1, random_state=0
    )
    first, later = load(frame), load(frame, repeat=1)
    for data in first, later:
        assert data.train.times.max() < data.test.times.min()
        assert data.train.times.tolist() == data.train.inputs[:, -1].tolist()
    assert (len(first.train), len(first.test)) == (120, 30)
    assert later.test.times.max() < first.test.times.max()
    random = load(frame, split="random")
    assert random.train.times is None
    assert random.train.inputs[:, -1].max() > random.test.inputs[:, -1].min()


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ({"year": np.arange(150) + 1800}, {}),
        ({"date": DAYS.strftime("%Y%m%d").astype(int)}, {}),
        ({"month": np.arange(150) % 10 + 1, "year": np.arange(150) // 10 + 2000}, {}),
        ({"hours_per_week": np.arange(150) % 40}, {"split": "time"}),
    ],
)
def test_other_rows_in_time(column, options):
    assert load(NOISE.assign(**column), **options).test.origins.tolist() == [*range(120, 150)]


@pytest.mark.parametrize(("name", "options"), [("ward", {"group": "ward"}), ("patient_id", {})])
def test_a_group_stays_on_one_side(name, options):
    data = load(NOISE.assign(**{name: np.arange(150) % 50}), **options)
    assert data.units.input_names == ("a", "b", "c")
    assert set(data.train.identifiers[name]).isdisjoint(data.test.identifiers[name])
    assert len(set(data.train.groups)) == 40


def test_a_split_by_group_needs_its_column():
    with pytest.raises(SettingError, match="group"):
        load(NOISE, split="group")
    with pytest.raises(InputError, match=r"no column 'ward' \(dataset.group"):
        load(NOISE, group="ward")


def test_a_test_file_that_repeats_training_rows_gets_the_error_on_the_others(tmp_path):
    NOISE[90:].to_csv(tmp_path / "test.csv", index=False)
    with pytest.warns(SpikeWarning) as caught:
        metrics = metrics_of(NOISE[:100], f"dataset.test_path={tmp_path / 'test.csv'}")
    assert "10 of the 60 rows" in str(caught[0].message)
    assert metrics["seen_test_rows"] == 10
    assert metrics["unseen_test_mse"] == pytest.approx(metrics["test_mse"] * 60 / 50)


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: np.float32(x / 255)])
def test_test_images_that_repeat_training_images_are_counted(tmp_path, convert):
    x, y = RNG.integers(0, 256, (30, 4, 4), dtype=np.uint8), np.arange(30) % 2
    np.savez(
        tmp_path / "x.npz", x_train=x[:20], y_train=y[:20], x_test=convert(x[15:]), y_test=y[15:]
    )
    with pytest.warns(SpikeWarning, match=r"5 of the 15 test images .*index 0, 1, 2, 3, 4"):
        data = Images(tmp_path / "x.npz", task=Classification()).load(Draw())
    scores = data.test.y.clone()
    scores[5:] = scores[5:].flip(1)
    errors = data.errors(data.train.y, scores)
    assert (errors["test_error"], errors["unseen_test_error"]) == (pytest.approx(2 / 3), 1)
