"""A model reads new rows as it read its own, from files, DataFrames and arrays."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import BaggingClassifier

import spikecli
from spikecli import SpikeClassifier, SpikeRegressor
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data import File, Pixels

RNG = np.random.default_rng(0)
GUESTS = pd.DataFrame(
    {
        "name": [f"Guest {number}" for number in range(60)],
        "age": np.where(RNG.random(60) < 0.2, np.nan, RNG.integers(18, 80, 60)),
        "room": RNG.choice(["single", "double", None], 60),
        "arrival": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.permutation(60), "D"),
        "x": RNG.normal(size=60),
    }
)
Y = GUESTS["x"] + 0.1 * RNG.normal(size=60)


@pytest.fixture
def text(tmp_path):
    def write(content, **options):
        (tmp_path / "data.txt").write_text(content, encoding="utf-8")
        return File(tmp_path / "data.txt", **options)

    return write


def units_of(file):
    return file.replace(target="y", test_fraction=0).load(Draw()).units


@pytest.mark.parametrize("options", [{}, {"decimal": "comma"}])
def test_new_rows_have_the_decimal_mark_of_the_training_rows(text, options):
    units = units_of(text("area\ty\n1.971\t201,5\n950\t92,5\n", **options))
    assert text("area\n1.500\n2.750\n").read_for(units).inputs.tolist() == [[1500], [2750]]
    assert text("area\n1.5\n2.75\n").read_for(units).inputs.tolist() == [[1.5], [2.75]]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["14.1%", "-5 %"], [0.141, -0.05]),
        (["$2,307.14", "-$5", "($7.50)"], [2307.14, -5, -7.5]),
        (["$1,200", "$950"], [1200, 950]),
        (["1.234,50 €", "7 €"], [1234.5, 7]),
        (["₹1,23,456", "₹400"], [123456, 400]),
        (["65kg", "70.5 kg", "80"], [65, 70.5, 80]),
        (["2.5K", "1.2M", "900"], [2500, 1.2e6, 900]),
        (["$1.5M", "$20K"], [1.5e6, 2e4]),
        (["23.4 kmpl", "19 kmpl"], [23.4, 19]),
        (["1 day", "2 days"], [1, 2]),
        (["280 K", "295 K"], [280, 295]),
        (["$500/mo", "$75/mo"], [500, 75]),
        (["USD 5", "USD 7"], [5, 7]),
    ],
)
def test_numbers_with_units(cells, numbers):
    frame = pd.DataFrame({"a": cells, "y": cells})
    train = File(frame=frame, target="y", test_fraction=0).load(Draw()).train
    assert (
        train.inputs[:, 0].tolist() == train.y.tolist() == pytest.approx(numbers, rel=1e-15, abs=0)
    )


def test_a_bare_number_is_no_percentage(text):
    units = units_of(text("a,y\n15%,1\n20%,2\n"))
    assert text("a\n0.15\n").read_for(units).inputs.item() == 0.15
    with pytest.raises(InputError, match="'15' lacks the column's percent sign"):
        text("a\n15\n").read_for(units)


def test_the_types_of_pandas():
    bins, months = pd.cut([1, 5, 9, 2] * 2, 2), pd.period_range("1970-01", periods=8, freq="M")
    frame = pd.DataFrame({"bin": bins, "month": months, "y": range(8)})
    train = File(frame=frame, target="y", test_fraction=0).load(Draw()).train
    assert train.inputs[1:3].tolist() == [[1, 0, 31], [0, 1, 59]]


def test_an_array_takes_dates_as_they_were_written():
    frame = pd.DataFrame({"date": np.arange(20200101, 20200111), "y": np.arange(10.0)})
    model = spikecli.run("dataset.target=y", "dataset.test_fraction=0", data=frame).model
    assert model.predict(np.array([[20200104]])).item() == pytest.approx(3, abs=1e-5)


def test_another_unit_is_refused_in_training_and_in_new_rows(text):
    with pytest.raises(InputError, match=r"line 4.* has the unit 'lb', and the column has 'kg'"):
        units_of(text("a,y\n" + "65kg,1\n70kg,2\n150lb,3\n" * 5))
    units = units_of(text("a,y\n65kg,1\n70kg,2\n"))
    assert text("a\n60 kg\n61\n").read_for(units).inputs.tolist() == [[60], [61]]
    with pytest.raises(InputError, match="has the unit 'lb'"):
        text("a\n150lb\n").read_for(units)


@pytest.mark.parametrize(("first", "last"), [(1950, 1979), (1995, 2019), (1925, 2010)])
def test_the_century_breaks_where_the_data_have_no_year(text, first, last):
    days = pd.to_datetime([f"{year}-01-25" for year in range(first, last + 1)])
    expected = ((days - pd.Timestamp(0)) / pd.Timedelta(days=1)).tolist()
    file = text("a,y\n" + "".join(f"{day:%m/%d/%y},1\n" for day in days))
    assert file.read_for(units := units_of(file)).inputs[:, 0].tolist() == expected
    assert text(f"a\n{days[0]:%m/%d/%y}\n").read_for(units).inputs.item() == expected[0]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize("categories", [[], ["shop"]])
def test_long_numbers_beside_a_missing_one_stay_apart(tmp_path, suffix, categories):
    shops = [2**60, 2**60 + 1, 2**60 + 2] * 4 + [None]
    frame = pd.DataFrame({"shop": pd.array(shops, "Int64"), "y": np.arange(13.0)})
    if (path := tmp_path / f"shops.{suffix}").suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.astype({"shop": object}).to_json(path, orient="records", lines=True)
    (column,) = units_of(File(path, categories=categories)).coding.columns
    assert column.levels == tuple(map(str, shops[:3]))


def test_all_obstacles_are_named_at_once(text):
    rows = "".join(f"01/0{i}/2020,{i}kg,{i}.5,{i}\n" for i in range(1, 8))
    with pytest.raises(InputError) as caught:
        units_of(text(f"day,mass,x,y\n{rows}01/08/2020,3lb,1..5,-999\n"))
    for cause in "date_order=dmy", "unit 'lb'", "'1..5' is not", "-999 looks like a code":
        assert cause in str(caught.value)


def test_a_test_file_without_targets_is_predicted(cli):
    GUESTS.assign(y=Y)[:50].to_csv("train.csv", index=False)
    GUESTS[50:].to_csv("test.csv", index=False)
    run = cli("dataset.path=train.csv dataset.test_path=test.csv dataset.target=y")
    assert run.metrics["test_mse"] is None
    listed = run.table("predictions")
    assert listed["name"].tolist() == GUESTS["name"][50:].tolist()
    expected = spikecli.load(run.path).model.predict(GUESTS[50:])
    assert listed["prediction"].tolist() == pytest.approx(expected.tolist())


@pytest.mark.slow
@pytest.mark.parametrize("kind", [SpikeRegressor, SpikeClassifier])
def test_scikit_learn_gives_the_command_lines_numbers(cli, kind):
    y = Y if kind is SpikeRegressor else pd.Series(np.where(Y > 0, "up", "down"))
    y = y.mask(y.index == 7)
    GUESTS.assign(y=y).to_csv("guests.csv", index=False)
    run = cli("dataset.path=guests.csv dataset.target=y dataset.test_fraction=0")
    new = GUESTS.assign(x=GUESTS["x"] / 2)
    expected, fitted = spikecli.load(run.path).model.predict(new), kind().fit(GUESTS, y)
    in_nanoseconds = new.astype({"arrival": "datetime64[ns]"})
    for rows in new, in_nanoseconds, new.astype({"arrival": str, "room": "category"}):
        np.testing.assert_allclose(sum(fitted.predict_split(rows)), expected, rtol=0, atol=1e-9)


def test_an_array_of_dates_is_read_in_any_unit():
    days = GUESTS[["arrival"]].to_numpy("datetime64[us]")
    fitted = SpikeRegressor(rho=1).fit(days, Y)
    np.testing.assert_allclose(fitted.predict(days.astype("datetime64[ns]")), Y, rtol=0, atol=1e-6)


def test_no_way_in_takes_a_latitude_of_167():
    frame = pd.DataFrame({"lat": [1.0, 20, 40], "lon": [3.0, 50, 70], "y": [1.0, 2, 3]})
    options = "dataset.target=y dataset.latlon=[lat,lon] dataset.test_fraction=0 rho=1"
    model = spikecli.run(*options.split(), data=frame).model
    for rows in frame.assign(lat=167), np.array([[167, 3]]), torch.tensor([[167.0, 3]]):
        with pytest.raises(InputError, match=r"167\.0 is not a latitude"):
            model.predict(rows)


@pytest.mark.slow
def test_a_city_is_not_lost_beside_another_column():
    u, v, age = RNG.uniform(-1, 1, (3, 300))
    y = np.sin(3 * u) + np.cos(3 * v) + age + 0.1 * RNG.normal(size=300)
    frame = pd.DataFrame({"lat": 48 + u / 20, "lon": 11 + v / 14, "age": age, "y": y})
    options = ["dataset.target=y", "dataset.latlon=[lat,lon]", "dataset.features=[age]"]
    assert spikecli.run(*options, data=frame).metrics["test_mse"] < 0.05


@pytest.mark.parametrize("scale", [255, 1])
def test_bytes_and_floats_are_one_image(scale):
    image = torch.tensor([[0, 51, 255], [0, 0, 102]], dtype=torch.uint8)
    for stored in image, image / 255, image.double():
        np.testing.assert_allclose(Pixels((3,), scale)(stored), image / 255, rtol=1e-7)


@pytest.mark.slow
def test_bagging_survives_a_class_that_a_sample_lacks():
    labels = np.where(Y > 0, "up", "down")
    labels[0] = "odd"
    bag = BaggingClassifier(SpikeClassifier(rho=1), 4, max_samples=0.3, random_state=0).fit(
        GUESTS[["x"]], labels
    )
    assert not all(0 in sample for sample in bag.estimators_samples_)
    assert bag.score(GUESTS[["x"]], labels) > 0.8
    assert len({member.random_state for member in bag.estimators_}) == 4


@pytest.mark.cuda
@pytest.mark.parametrize(
    "options", [{}, {"activation": "relu", "overrides": ["schedule.epochs=1"]}]
)
def test_a_model_from_a_gpu_is_pickled_on_the_cpu(options):
    fitted = SpikeRegressor("laplace" if not options else None, device="cuda", **options)
    fitted.fit(GUESTS[["x"]], Y)
    copy = pickle.loads(pickle.dumps(fitted))

    def devices(estimator):
        arguments = estimator.model_.model.arguments().values()
        flat = [
            item for value in arguments for item in (value if type(value) is tuple else [value])
        ]
        return {item.device.type for item in flat if isinstance(item, torch.Tensor)}

    assert (devices(fitted), devices(copy)) == ({"cuda"}, {"cpu"})
    np.testing.assert_allclose(
        copy.predict(GUESTS[["x"]]), fitted.predict(GUESTS[["x"]]), rtol=0, atol=1e-5
    )
