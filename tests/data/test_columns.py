"""Categories, true/false, dates and missing values, from the file to a saved model."""

import datetime

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

import spikecli
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Classification, File, fit_units
from spikecli.plots.fit import draw_fit

SITES = {"north": 2.0, "river bank": -1.0, "=south": 0.5}


@pytest.fixture
def file(tmp_path):
    """A file of these columns and a target, all of whose rows train."""

    def write(columns, name="data.csv", **options):
        table = pd.DataFrame(columns)
        table = table if "y" in table else table.assign(y=np.sin(np.arange(len(table)) + 1.0))
        path = tmp_path / name
        table.to_parquet(path) if name.endswith("parquet") else table.to_csv(path, index=False)
        return File(path, "y", **{"test_fraction": 0} | options)

    return write


def inputs_of(source):
    return source.load(Draw()).train.inputs.numpy()


def fields(n=150):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "site": rng.choice(list(SITES), n),
            "irrigated": rng.random(n) < 0.5,
            "day": pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.permutation(n), "D"),
            "rain": rng.uniform(400, 900, n).round(),
        }
    )
    truth = table["site"].map(SITES) + table["irrigated"] + table["rain"] / 300
    return table.assign(y=truth + 0.1 * rng.normal(size=n))


def test_categories_are_one_hot_and_weigh_as_much_as_a_number(file):
    table = fields().drop(columns="day")
    data = file(table).load(Draw())
    names = ("site==south", "site=north", "site=river bank", "irrigated", "rain")
    assert data.units.input_names == names
    one_hot = OneHotEncoder(sparse_output=False).fit_transform(table[["site"]])
    expected = np.column_stack([one_hot, table[["irrigated", "rain"]].astype(float)])
    assert data.train.inputs.tolist() == expected.tolist()
    variances = data.x_train.var(dim=0, correction=0)
    assert [variances[:3].sum(), *variances[3:]] == pytest.approx([1, 1, 1])
    assert data.x_train[:, :3].sum(dim=1).std() < 1e-14  # They share one scale.


@pytest.mark.parametrize("words", [("FALSE", "true"), ("no", "Yes"), ("WAHR", "FALSCH")])
def test_two_values_give_the_distances_of_zero_and_one_however_they_are_spelt(file, words):
    bits = [0, 1, 0, 0, 0, 1]
    found, expected = (
        torch.pdist(file({"a": cells}).load(Draw()).x_train)
        for cells in ([words[bit] for bit in bits], bits)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-14, atol=0)


@pytest.mark.parametrize("count", [5, 40])
def test_an_identifier_is_an_input_only_as_a_declared_category(file, count):
    source = file({"a": np.arange(count) / 2, "name": [f"car {i}x" for i in range(count)]})
    assert source.load(Draw()).units.input_names == ("a",)
    with pytest.raises(InputError, match=r"'name' .* identifier.*categories=\[name\]"):
        source.replace(features=["a", "name"]).load(Draw())
    assert inputs_of(source.replace(categories=["name"])).shape == (count, 1 + count)


def test_too_many_levels_are_refused(file):
    with pytest.raises(InputError, match="limit of 1,000 levels"):
        file({"a": np.arange(1001)}, categories=["a"]).load(Draw())


@pytest.mark.parametrize("odd", ["2,O", "<1", "three"])
def test_a_flawed_number_does_not_make_categories_unasked(file, odd):
    source = file({"a": ["1.5", "2"] * 4 + [odd]})
    with pytest.raises(InputError, match=r"line 10.* not a finite number.*categories=\[a\]"):
        source.load(Draw())
    assert odd in source.replace(categories=["a"]).load(Draw()).units.coding.columns[0].levels


@pytest.mark.parametrize(
    "levels",
    [
        ["2", "4", "more"],
        ["2", "3", "4", "5more"],
        ["<100", "100<=X<500", ">=1000", "none"],
        ["1st", "2nd", "3rd"],
        ["1A", "2B", "3C"],
        ["10-12", "13-18", "65+"],
        ["yes", "none"],
        ["EU", "NA", "AS"],
        ["+", "-"],
        ["#1", "unranked", "other", "unknown"],
    ],
)
def test_a_few_levels_that_repeat_are_categories(file, levels):
    (column,) = file({"a": levels * 3}).load(Draw()).units.coding.columns
    assert (set(column.levels), column.indicator) == (set(levels), False)


def test_levels_that_look_alike_are_one(file):
    cells = ["Süd ost", "Su\u0308d\u00a0ost", "Süd  ost", "west"]
    assert file({"a": cells}).load(Draw()).units.input_names == ("a=Süd ost", "a=west")


def test_letter_case_makes_levels_of_short_codes_alone(file):
    source = file({"a": ["north", "North", "NORTH", "North", "Aa", "AA"] * 2})
    assert source.load(Draw()).units.input_names == ("a=AA", "a=Aa", "a=North")
    assert inputs_of(source).argmax(axis=1).tolist() == [2, 2, 2, 2, 1, 0] * 2
    with pytest.raises(InputError, match="inputs only"):
        file({"a": [1, 2]}, categories=["y"]).load(Draw())


def test_a_missing_category_is_a_level_of_its_own(file):
    source = file({"a": ["None", "mild", "mild", "NA", None, "None"]})
    data = source.load(Draw())
    assert data.units.input_names == ("a=mild", "a=None", "a is missing")
    assert data.train.inputs.argmax(dim=1).tolist() == [1, 0, 0, 2, 2, 1]
    assert inputs_of(source.replace(categories=["a"])).shape == (6, 4)
    assert inputs_of(source.replace(missing_values=["None"])).shape == (6, 2)


def test_a_numbered_level_is_the_same_with_a_decimal_point(file):
    units = file({"a": [1.0, 10.0, 1.5]}, categories=["a"]).load(Draw()).units
    assert units.input_names == ("a=1", "a=1.5", "a=10")
    assert file({"a": [10, 1]}, "new.csv").read_for(units).inputs.argmax(dim=1).tolist() == [2, 0]


def test_levels_come_from_the_training_rows_alone(noted, file):
    source = file({"a": ["p", "q"] * 5 + ["rare"], "b": np.arange(11) / 2}, test_fraction=0.99)
    with noted("No training row has the level .*'rare'.* column 'a'"):
        data = source.load(Draw())
    (level,) = data.train.cells["a"]
    assert data.units.input_names == (f"a={level}", "b")
    assert data.test.inputs[:, 0].tolist() == (data.test.cells["a"] == level).tolist()


MOMENTS = [datetime.datetime(2019, 1, 2, 15, 30), datetime.datetime(1999, 12, 25, 0, 0)]
DAYS = [(moment - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1) for moment in MOMENTS]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M:%S.000Z",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%Y %H:%M",
        "%A, %B %d, %Y %H:%M",
    ],
)
def test_dates_are_days_since_1970(file, form):
    assert inputs_of(file({"a": [f"{m:{form}}" for m in MOMENTS]}))[:, 0].tolist() == DAYS


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["2019-01-02T17:30+02:00", "12/25/1999"], DAYS),
        (["1970-02", "1969-12"], [31, -31]),
        (["06:00", "6:00:00 PM"], [0.25, 0.75]),
        (MOMENTS, DAYS),
        (pd.DatetimeIndex(MOMENTS, tz="UTC").tz_convert("+09:00"), DAYS),
        ([datetime.date(1970, 1, 3), datetime.date(1500, 1, 1)], [2, -171664]),
        (["1500-01-01", "3rd Jan 1970"], [-171664, 2]),
        (["1970-01-02 01:00:00 CET", "1970-01-01 19:00 EST"], [1, 1]),
        (["1970-01-02T00:00:00.5-00:30", "1970-01-02 12:00 AM"], [1 + 1800.5 / 86400, 1]),
        (["1970M04", "1971M01"], [90, 365]),
        (["12:00", "36:00"], [0.5, 1.5]),
        (["Apr-70", "Jan-71"], [90, 365]),
        (["1970Q2", "1971-Q1"], [90, 365]),
        ([datetime.time(6), datetime.time(18)], [0.25, 0.75]),
        (pd.to_timedelta([36, 6], "h"), [1.5, 0.25]),
    ],
)
def test_other_dates_and_times(file, cells, days):
    assert inputs_of(file({"a": cells}, "data.parquet"))[:, 0].tolist() == days


def test_an_ambiguous_day_and_month_are_never_guessed(file):
    source = file({"a": ["01/01/1970", "01/02/1970"]})
    cause = "line 3, column 'a'.* 1970-02-01 with dataset.date_order=dmy and 1970-01-02 with"
    with pytest.raises(InputError, match=cause):
        source.load(Draw())
    assert inputs_of(source.replace(date_order="dmy")).tolist() == [[0], [31]]
    assert inputs_of(source.replace(date_order="mdy")).tolist() == [[0], [1]]
    with pytest.raises(InputError, match="date_order=ymd"):
        file({"a": ["19-01-04", "19-01-25"]}).load(Draw())
    assert inputs_of(file({"a": ["1/25/70", "1/2/70"]})).tolist() == [[24], [1]]


@pytest.mark.parametrize("cell", ["2019-02-30", "today", "12/25/2019", "2019-01-01 25:00"])
def test_a_flawed_date_is_named(file, cell):
    with pytest.raises(InputError, match=f"line 5, column 'a': '{cell}' is not a date"):
        file({"a": ["25/12/2019", "26/12/2019", "27/12/2019", cell]}).load(Draw())


def test_a_model_keeps_the_order_of_its_dates(file):
    units = file({"a": ["25/01/1970", "02/01/1970"]}).load(Draw()).units
    new = file({"a": ["01/02/1970"]}, "new.csv")
    assert new.read_for(units).inputs.tolist() == [[31]]
    assert new.replace(date_order="mdy").read_for(units).inputs.tolist() == [[1]]


def test_a_model_does_not_guess_an_order_that_its_dates_did_not_show(file):
    units = file({"a": ["01/01/1970", "01/01/1971"]}).load(Draw()).units
    assert file({"a": ["01/25/1970"]}, "new.csv").read_for(units).inputs.tolist() == [[24]]
    with pytest.raises(InputError, match="ambiguous"):
        file({"a": ["01/02/1970"]}, "new.csv").read_for(units)


def test_imputing_uses_the_training_rows_alone(file, noted):
    table = fields(60)[["rain", "y"]].assign(sun=np.sin(np.arange(60)))
    table.loc[::4, "rain"], table.loc[2, "y"] = np.nan, np.nan
    with noted("15 in 'rain'", "Left out 1 of the 60 .*: line 4"):
        data = file(table, test_fraction=0.4).load(Draw())
    train, test = (table.loc[rows.origins - 2, ["rain", "sun"]] for rows in (data.train, data.test))
    imputer = SimpleImputer(add_indicator=True).fit(train)
    for sample, rows in (data.train, train), (data.test, test):
        expected = imputer.transform(rows)[:, [0, 2, 1]]
        np.testing.assert_allclose(sample.inputs, expected, rtol=1e-14, atol=0)


def test_a_test_file_takes_the_training_file_s_levels_and_means(file):
    test = file({"a": [None, 7, 8], "b": ["q", "new", None]}, "test.csv").path
    source = file({"a": [1, 2, 6, 3], "b": ["p", "q", "p", "p"]}, test_path=test)
    assert source.load(Draw()).test.inputs.tolist() == [[3, 0, 1], [7, 0, 0], [8, 0.75, 0.25]]


def test_what_cannot_be_imputed(file, noted):
    with noted(r"'b' \(empty\)"):
        assert inputs_of(file({"a": [1, 2], "b": [None, None]})).tolist() == [[1], [2]]
    places = file({"u": [1, None, 3], "v": [4, 5, 6]}, latlon=["u", "v"])
    with noted("missing value in '.*': line 3"):
        assert inputs_of(places).tolist() == [[1, 4], [3, 6]]
    units = file({"a": [1, 2]}, missing="refuse").load(Draw()).units
    with pytest.raises(InputError, match="line 3, column 'a': the cell is empty"):
        file({"a": [1, None]}).read_for(units)


@pytest.mark.parametrize("code", [-999, -200, 9999, -99.9, 9.96921e36])
def test_a_likely_code_is_missing_in_an_input_and_refused_in_a_target(file, noted, code):
    rng = np.random.default_rng(0)
    clean = pd.DataFrame(rng.uniform(0, 40, (30, 3)).round(1), columns=["a", "b", "y"])
    table = clean.copy()
    table.loc[[3, 8], "a"], table.loc[5, "y"] = code, code
    with pytest.raises(InputError, match=r"line 7, column 'y'.* looks like a code") as caught:
        file(table).load(Draw())
    assert f"dataset.missing_values=[{code:g}]" in str(caught.value)
    assert inputs_of(file(table, missing_values=[]))[3, 0] == code
    with noted("Read as missing: .* in 'a'"):
        found = inputs_of(file(table.assign(y=clean["y"])))
    assert found[3].tolist() == pytest.approx([clean["a"].drop([3, 8]).mean(), 1, clean["b"][3]])
    with pytest.raises(InputError, match=r"line 5, column 'a': .* marks a missing value"):
        file(table, missing_values=[code], missing="refuse").load(Draw())
    for name, kind in ("data.csv", float), ("data.parquet", np.float32):
        with noted("Left out 3 of the 30"):
            found = inputs_of(file(table.astype(kind), name, missing_values=[code], missing="drop"))
        assert found.tolist() == clean.drop([3, 5, 8])[["a", "b"]].astype(kind).to_numpy().tolist()


@pytest.mark.parametrize(
    "column",
    [
        [-1, 0, 1],
        [0, 0, 101, 102, 103, 104, 105],
        [1, 2, 3, 5, 10, 100],
        range(-1, 100),
        [-10, 0, 5],
        [-20, 0, 4, 10, 25, 37],
        [4.99, 9.99, 39.99, 99.99],
    ],
)
def test_ordinary_extremes_are_no_codes(file, column):
    assert inputs_of(file({"a": [*column] * 2}))[:, 0].tolist() == [*column] * 2


@pytest.mark.parametrize(("code", "cell"), [(-9, "-9"), (-9, "-9.0"), ("-9", "-9.00")])
def test_codes_apply_to_numbers_text_and_classes_however_they_are_written(noted, file, code, cell):
    columns = {"a": ["1", "n.d.", "3", "4", "5", cell], "b": ["p", "p", cell, "q", "p", "p"]}
    options = {"missing_values": [code, "N.D."], "missing": "drop", "task": Classification()}
    with noted("Left out"):
        data = file(columns | {"y": [*"0101", cell, "0"]}, **options).load(Draw())
    assert (data.train.inputs.tolist(), data.task.classes) == ([[1, 1, 0], [4, 0, 1]], ("0", "1"))


@pytest.mark.parametrize(
    ("one", "other"), [(0.3, 0.1 + 0.2), (3e20, 3e20 + 65536), np.float32([0.3, 0.30000004])]
)
def test_a_column_that_is_constant_but_for_rounding_is_constant(file, one, other):
    t = np.arange(40) // 2 / 7  # Each twice, so that rounding would set twins apart.
    found, expected = (
        file(columns, test_fraction=0.2).load(Draw())
        for columns in ({"t": t, "dose": [float(one), float(other)] * 20}, {"t": t})
    )
    for x, without in (found.x_train, expected.x_train), (found.x_test, expected.x_test):
        assert x[:, 0].tolist() == pytest.approx(without[:, 0].tolist(), rel=1e-14, abs=0)
        assert not x[:, 1].any()


@pytest.mark.parametrize("column", [[1e15, 1e15 + 1], [1e9, 1e9 + 1e-3], [1e-20, 2e-20]])
def test_small_differences_beyond_rounding_count(column):
    x = torch.tensor(column, dtype=torch.float64)
    encoded = fit_units(x[:, None], x, "a").encoder(x[:, None])
    assert encoded[:, 0].tolist() == pytest.approx([-1, 1], rel=1e-3, abs=0)


def test_a_saved_model_reads_new_rows_as_it_read_its_own(cli):
    table = fields()
    table.loc[::10, "rain"] = -999
    table.to_csv("fields.csv", index=False)
    codes = "dataset.missing_values=[-999] dataset.missing=impute"
    fit = cli(f"dataset.path=fields.csv dataset.target=y kernel.bandwidth=8 rho=0.01 {codes}")
    assert fit.metrics["test_mse"] < 0.2  # Without any of site, irrigated and rain, it is more.
    kinds = fit.table("columns").groupby("column", sort=False)["kind"].first()
    assert kinds.tolist() == ["category", "flag", "date", "number"]
    listed = fit.table("predictions")
    assert list(listed)[:5] == list(table)
    assert set(listed["site"]) == set(SITES)
    new = table.set_index(table["day"].dt.strftime("%Y-%m-%d").rename(None)).loc[listed["day"]]
    assert (new["rain"] == -999).any()
    new = new[["rain", "day", "irrigated", "site"]].reset_index(drop=True)

    new.assign(day=new["day"].dt.strftime("%d %b %Y")).to_csv("new.csv", index=False)
    again = cli(f"experiment=predict source={fit.path} dataset.path=new.csv")
    assert "filled in" in again.err
    expected = pytest.approx(listed["prediction"].tolist(), rel=1e-12, abs=0)
    assert again.table("predictions")["prediction"].tolist() == expected

    model = spikecli.load(fit.path).model
    in_order = new[list(table)[:4]].to_numpy()
    for rows in new, new.set_index("day").astype({"site": "category"}), in_order:
        assert model.predict(rows).tolist() == expected
    with pytest.warns(SpikeWarning, match="level 'moon' in the column 'site'"):
        model.predict(new.assign(site="moon", rain=500))
    with pytest.raises(InputError, match="row 0, column 'irrigated': 'maybe' is not true or"):
        model.predict(new.assign(irrigated="maybe"))
    with pytest.raises(InputError, match="rows of the 4 columns 'site', 'irrigated'"):
        model.predict([["north", True, 500]])
    coded = [[0, 1, 0, 1, 17897, 500, 0]]
    assert model.predict(coded) == model.predict([["north", True, "2019-01-01", 500]])


def test_one_column_of_dates_is_drawn_and_predicted_as_dates(cli, file):
    path = file({"day": pd.date_range("2019-01-01", periods=30, freq="30D")}).path
    fit = cli(f"dataset.path={path} dataset.target=y rho=0.1 dataset.test_fraction=0")
    saved = spikecli.load(fit.path)
    (ax,) = draw_fit(saved)["fit"].axes
    assert "2020" in ax.xaxis.get_major_formatter().format_ticks(ax.get_xticks())
    assert saved.model.predict([["2019-01-05"]]) == saved.model.predict([[17901]])


def test_a_model_of_numbers_takes_a_dataframe_by_name(file):
    path = file({"a": [1, 2, 4, 8], "b": [3, 1, 4, 1]}).path
    model = spikecli.run(
        f"dataset.path={path}", "dataset.target=y", "kernel.bandwidth=2", "rho=1"
    ).model
    rows = pd.DataFrame({"a": [1.5, 7], "b": [2.5, 0]})
    expected = model.predict(rows.to_numpy()).tolist()
    assert model.predict(rows[["b", "a"]].assign(note="x")).tolist() == expected
    assert model.predict(pd.DataFrame(rows.to_numpy())).tolist() == expected
    with pytest.warns(SpikeWarning, match="'p', 'q' are taken as 'a', 'b'"):
        assert model.predict(rows.set_axis(["p", "q"], axis=1)).tolist() == expected
    with pytest.raises(InputError, match="no column 'a'"):
        model.predict(rows.rename(columns={"a": "c"}))
    assert model.predict(rows.assign(b=[2.5, None]))[0] == pytest.approx(expected[0])
    with pytest.raises(InputError, match="masked values"):
        model.predict(np.ma.masked_equal(rows.to_numpy(), 7))
