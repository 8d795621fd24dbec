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
def test_an_identifier_is_refused_by_name(file, count):
    source = file({"a": np.arange(count) / 2, "name": [f"car {i}x" for i in range(count)]})
    with pytest.raises(InputError, match=r"'name' .* identifier.*ignore=\[name\].*ries=\[name\]"):
        source.load(Draw())
    assert inputs_of(source.replace(categories=["name"])).shape == (count, 1 + count)


def test_too_many_levels_are_refused(file):
    with pytest.raises(InputError, match="limit of 1,000 levels"):
        file({"a": np.arange(1001)}, categories=["a"]).load(Draw())


@pytest.mark.parametrize("odd", [["1.5", "2", "2,O"], ["<1", "<1", "3"], ["3 kg", "4 kg", "3 kg"]])
def test_flawed_numbers_do_not_become_categories_unasked(file, odd):
    source = file({"a": odd * 3})
    with pytest.raises(InputError, match=r"not a finite number.*dataset.categories=\[a\]"):
        source.load(Draw())
    assert set(source.replace(categories=["a"]).load(Draw()).units.coding.columns[0].levels) == {
        *odd
    }


def test_levels_that_look_alike_are_one(file):
    cells = ["Süd ost", "Su\u0308d\u00a0ost", "Süd  ost", "west"]
    assert file({"a": cells}).load(Draw()).units.input_names == ("a=Süd ost", "a=west")


def test_doubtful_levels_are_named(file):
    with pytest.warns(SpikeWarning, match="'NA' is read as a level"):
        assert inputs_of(file({"a": ["EU", "NA"] * 3})).shape == (6, 2)
    with pytest.warns(SpikeWarning, match="'North', 'north'"):
        file({"a": ["north", "North"] * 3}).load(Draw())
    with pytest.raises(InputError, match="inputs only"):
        file({"a": [1, 2]}, categories=["y"]).load(Draw())


def test_none_can_stay_a_level_where_values_are_imputed(file):
    source = file({"a": ["None", "mild", "mild", "severe", None]}, missing="impute")
    with (
        pytest.warns(SpikeWarning, match=r"'None' is read as a missing.*categories=\[a\]"),
        pytest.warns(SpikeWarning, match="2 in 'a'"),
    ):
        assert inputs_of(source)[0].tolist() == [2 / 3, 1 / 3]
    with (
        pytest.warns(SpikeWarning, match="'None' is read as a level"),
        pytest.warns(SpikeWarning, match="1 in 'a'"),
    ):
        found = inputs_of(source.replace(categories=["a"]))
    assert found[[0, 4]].tolist() == [[0, 1, 0], [0.5, 0.25, 0.25]]
    with pytest.warns(SpikeWarning, match="2 in 'a'"):
        assert inputs_of(source.replace(categories=["a"], missing_values=["None"])).shape == (5, 2)


def test_a_numbered_level_is_the_same_with_a_decimal_point(file):
    units = file({"a": [1.0, 10.0, 1.5]}, categories=["a"]).load(Draw()).units
    assert units.input_names == ("a=1", "a=1.5", "a=10")
    assert file({"a": [10, 1]}, "new.csv").read_for(units).inputs.argmax(dim=1).tolist() == [2, 0]


def test_a_split_of_one_category_says_that_it_tests_new_levels(file):
    with (
        pytest.warns(SpikeWarning, match="only input is the category 'a'"),
        pytest.warns(SpikeWarning, match="No training row has the level"),
    ):
        file({"a": [*"pqrst"] * 4}, test_fraction=0.2).load(Draw())


def test_levels_come_from_the_training_rows_alone(file):
    source = file({"a": ["p", "q"] * 5 + ["rare"], "b": np.arange(11) / 2}, test_fraction=0.99)
    with pytest.warns(SpikeWarning, match="No training row has the level .*'rare'.* column 'a'"):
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
        pytest.param(
            [datetime.date(1970, 1, 3), datetime.date(1500, 1, 1)],
            [2, -171664],
            marks=pytest.mark.xfail(
                pd.__version__.startswith("2."),
                reason="pandas 2 parses only the years 1678 to 2261",
                raises=InputError,
            ),
        ),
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
    with pytest.warns(SpikeWarning, match="two digits"):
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


def test_imputing_uses_the_training_rows_alone(file):
    table = fields(60)[["rain", "site", "y"]]
    table.loc[::4, "rain"], table.loc[1::7, "site"], table.loc[2, "y"] = np.nan, None, np.nan
    with (
        pytest.warns(SpikeWarning, match="15 in 'rain', 9 in 'site'"),
        pytest.warns(SpikeWarning, match="Left out 1 of the 60 .* never imputed: line 4"),
    ):
        data = file(table, missing="impute", test_fraction=0.4).load(Draw())
    coded = pd.get_dummies(table["site"], dtype=float).mask(table["site"].isna())
    coded = np.column_stack([table["rain"], coded])
    train, test = (coded[sample.origins - 2] for sample in (data.train, data.test))
    imputer = SimpleImputer().fit(train)
    for sample, rows in (data.train, train), (data.test, test):
        assert np.isnan(rows).any(axis=0).all()
        np.testing.assert_allclose(sample.inputs, imputer.transform(rows), rtol=1e-14, atol=0)


def test_a_test_file_takes_the_training_file_s_levels_and_means(file):
    test = file({"a": [None, 7], "b": ["q", "new"]}, "test.csv").path
    source = file({"a": [1, 2, 6], "b": ["p", "q", "p"]}, missing="impute", test_path=test)
    with pytest.warns(SpikeWarning, match="imputed"), pytest.warns(SpikeWarning, match="'new'"):
        assert source.load(Draw()).test.inputs.tolist() == [[3, 0, 1], [7, 0, 0]]


def test_what_cannot_be_imputed(file):
    with pytest.warns(SpikeWarning), pytest.raises(InputError, match="value in the column 'b'"):
        file({"a": [1, 2], "b": [None, None]}, missing="impute").load(Draw())
    places = file({"u": [1, None, 3], "v": [4, 5, 6]}, latlon=["u", "v"], missing="impute")
    with pytest.warns(SpikeWarning, match="never imputed: line 3"):
        assert inputs_of(places).tolist() == [[1, 4], [3, 6]]
    plain = file({"a": [1, 2]})
    with pytest.raises(InputError, match="fitted without"):
        plain.replace(missing="impute").read_for(plain.load(Draw()).units)


@pytest.mark.parametrize("code", [-999, -200, 9999, -99.9, 9.96921e36])
def test_a_likely_code_is_named_with_its_columns_and_can_be_declared(file, code):
    rng = np.random.default_rng(0)
    clean = pd.DataFrame(rng.uniform(0, 40, (30, 3)).round(1), columns=["a", "b", "y"])
    table = clean.copy()
    table.loc[[3, 8], "a"], table.loc[5, "y"] = code, code
    with pytest.warns(SpikeWarning, match="looks like a code.* 2 in 'a', 1 in 'y'") as caught:
        file(table).load(Draw())
    assert f"dataset.missing_values=[{code:g}]" in str(caught[0].message)
    assert len(inputs_of(file(table, missing_values=[]))) == 30
    with pytest.raises(InputError, match=r"line 5, column 'a': .* marks a missing value"):
        file(table, missing_values=[code]).load(Draw())
    for name, kind in ("data.csv", float), ("data.parquet", np.float32):
        with pytest.warns(SpikeWarning, match="Left out 3 of the 30"):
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
    ],
)
def test_ordinary_extremes_are_no_codes(file, column):
    assert len(inputs_of(file({"a": [*column] * 2}))) == 2 * len(column)


@pytest.mark.parametrize(("code", "cell"), [(-9, "-9"), (-9, "-9.0"), ("-9", "-9.00")])
def test_codes_apply_to_numbers_text_and_classes_however_they_are_written(file, code, cell):
    columns = {"a": ["1", "n.d.", "3", "4", "5", cell], "b": ["p", "p", cell, "q", "p", "p"]}
    options = {"missing_values": [code, "N.D."], "missing": "drop", "task": Classification()}
    with pytest.warns(SpikeWarning, match="Left out"):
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
    assert "imputed" in again.err
    expected = pytest.approx(listed["prediction"].tolist(), rel=1e-12, abs=0)
    assert again.table("predictions")["prediction"].tolist() == expected

    model = spikecli.load(fit.path).model
    in_order = new[list(table)[:4]].to_numpy()
    for rows in new, new.set_index("day").astype({"site": "category"}), in_order:
        with pytest.warns(SpikeWarning, match="imputed"):
            assert model.predict(rows).tolist() == expected
    with pytest.warns(SpikeWarning, match="level 'moon' in the column 'site'"):
        model.predict(new.assign(site="moon", rain=500))
    with pytest.raises(InputError, match="row 0, column 'irrigated': 'maybe' is not true or"):
        model.predict(new.assign(irrigated="maybe"))
    with pytest.raises(InputError, match="rows of the 4 columns 'site', 'irrigated'"):
        model.predict([["north", True, 500]])
    coded = [[0, 1, 0, 1, 17897, 500]]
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
    with pytest.raises(InputError, match="row 1, column 'b': the cell is empty"):
        model.predict(rows.assign(b=[1, None]))
    with pytest.raises(InputError, match="masked values"):
        model.predict(np.ma.masked_equal(rows.to_numpy(), 7))
