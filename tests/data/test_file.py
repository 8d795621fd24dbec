"""The split, the units and the settings of `File`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from omegaconf import OmegaConf
from sklearn.metrics.pairwise import haversine_distances
from sklearn.preprocessing import StandardScaler

from spikecli.core.errors import InputError, SettingError, SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.core.storage import load_part, save_part
from spikecli.data import File, LatLon, Units, fit_units, measured

ROOT = Path(__file__).parents[2]
PLACES = {"lat": [90, 90, 10, 10, 5, 5, 0.0, -0.0], "lon": [3, 77, 180, -180, 190.1, -169.9, 0, 0]}
LATLON = {"latlon": ["lat", "lon"]}


@pytest.fixture
def write(tmp_path):
    def write(name="data.csv", **columns):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture
def repeated(write):
    """200 rows with repeated inputs, whose target is the row's number."""
    a, b = np.random.default_rng(0).integers(0, 10, (2, 200))
    return write(a=a * 100.0, b=b / 7, y=np.arange(200))


def test_the_split_keeps_every_row_and_its_order(repeated):
    data = File(repeated, "y").load(Draw())
    train, test = data.train.y.tolist(), data.test.y.tolist()
    assert sorted(train + test) == list(range(200))
    assert (train, test) == (sorted(train), sorted(test))
    assert len(test) == 40


def test_the_split_depends_on_the_draw_alone_and_the_file_is_read_once(repeated):
    source = File(repeated, "y")
    first = source.load(Draw()).test.y.tolist()
    assert File(repeated, "y", features=["b", "a"]).load(Draw()).test.y.tolist() == first
    repeated.unlink()
    assert source.load(Draw(seed=1)).test.y.tolist() != first
    assert source.load(Draw(repeat=1)).test.y.tolist() != first
    assert source.load(Draw()).test.y.tolist() == first


def test_standardising_uses_the_training_rows_alone(repeated):
    data = File(repeated, "y").load(Draw())
    scaler = StandardScaler().fit(data.train.inputs.numpy())
    np.testing.assert_allclose(
        data.x_test, scaler.transform(data.test.inputs.numpy()), rtol=0, atol=1e-13
    )
    expected = StandardScaler().fit_transform(data.train.y[:, None].numpy())[:, 0]
    np.testing.assert_allclose(data.y_train, expected, rtol=0, atol=1e-13)
    raw = File(repeated, "y", standardize=False).load(Draw())
    assert torch.equal(raw.x_train, raw.train.inputs)
    assert torch.equal(raw.y_train, raw.train.y)


def test_constant_huge_and_tiny_columns():
    inputs = torch.tensor([[0.1, 1e308, 1e-300], [0.1, -1e308, 3e-300]] * 3, dtype=torch.float64)
    units = fit_units(inputs, inputs[:, 0], "abc")
    np.testing.assert_allclose(units.encoder(inputs), [[0, 1, -1], [0, -1, 1]] * 3, rtol=1e-14)
    assert (units.target_mean, units.target_scale) == (0.1, 1.0)


def test_small_and_lopsided_splits(write):
    path = write(a=[1, 2], y=[3, 4])
    for fraction, size in (0, 0), (0.01, 1), (0.99, 1):
        assert File(path, "y", test_fraction=fraction).load(Draw()).x_test.shape == (size, 1)
    with pytest.raises(InputError, match="same inputs"):
        File(write(a=[0.0, -0.0], y=[3, 3]), "y").load(Draw())
    with pytest.warns(SpikeWarning, match="10 of 20 rows are test rows"):
        File(write(g=[1, 2] * 10, a=np.sin(range(20)), y=range(20)), "y", group="g").load(Draw())


def test_latlon_gives_great_circle_geometry():
    degrees = np.random.default_rng(0).uniform([-90, -180], [90, 360], (30, 2))
    points = LatLon()(torch.from_numpy(degrees))
    expected = np.cos(haversine_distances(np.radians(degrees)))
    np.testing.assert_allclose(points @ points.T, expected, rtol=0, atol=1e-13)
    axes = torch.tensor([[0, 0], [0, 90], [90, 5]], dtype=torch.float64)
    assert LatLon()(axes).tolist() == np.eye(3).tolist()


def test_all_names_of_a_place_stay_on_one_side(write):
    source = File(write(**PLACES, y=[0, 0, 1, 1, 2, 2, 3, 3]), "y", test_fraction=0.5, **LATLON)
    for seed in range(10):
        data = source.load(Draw(seed))
        assert set(data.train.y.tolist()).isdisjoint(data.test.y.tolist())
        assert torch.equal(data.x_train[::2], data.x_train[1::2])


def test_latlon_alone_and_with_features(noted, write, tmp_path):
    path = write(depth=np.arange(8.0), **PLACES, y=np.ones(8))
    alone = File(path, "y", test_fraction=0, **LATLON)
    with noted("would add 'depth'"):
        assert alone.load(Draw()).dimension == 2
    assert alone.replace(features=[]).load(Draw()).x_train.shape == (8, 3)
    data = alone.replace(features=["depth"]).load(Draw())
    assert (data.units.input_names, data.dimension) == (("lat", "lon", "depth"), None)
    assert data.x_train[:, :3].var(dim=0, correction=0).sum() == pytest.approx(2)
    assert data.x_train[:, 3].std(correction=0) == pytest.approx(1)
    save_part(data.units, tmp_path / "units.npz")
    assert load_part(tmp_path / "units.npz", Units) == data.units
    with pytest.raises(InputError, match=r"line 4, column 'lon': 180\.0 is not a latitude"):
        alone.replace(latlon=["lon", "lat"], features=[]).load(Draw())


def test_a_test_file_is_matched_by_name(write):
    train = write(a=[0, 1, 2], b=[5, 6, 7], y=[1, 2, 3])
    test = write("test.csv", Y=[8, 9], note=["p", "q"], B=[1, 7], A=[3, 2])
    source = File(train, "y", test_path=test, skip_lines=[3])
    with pytest.warns(SpikeWarning, match=r"1 of the 2 rows .* \(line 3\)"):
        data = source.load(Draw())
    assert data.train.y.tolist() == [1, 3]
    assert data.x_test.tolist() == [[2, -5], [1, 1]]
    assert source.replace(test_skip_lines=[3]).load(Draw()).test.y.tolist() == [8]


def test_read_for_a_fitted_model(write):
    units = Units(("a", "b c"), "y")
    columns = {"note": ["p", "q"], "B_C": [1, 2], "A": [3, 4]}
    for target, expected in ({}, None), ({"y": [None] * 2}, None), ({"Y": [5, 6]}, [5, 6]):
        inputs, y, _ = File(write(**columns, **target)).read_for(units)
        assert inputs.tolist() == [[3, 1], [4, 2]]
        assert (y if y is None else y.tolist()) == expected
    partly = File(write(**columns, y=[5, None]))
    assert partly.read_for(units).is_labelled.tolist() == [True, False]
    with pytest.raises(InputError, match=r"line 3, column 'y'.*dataset.ignore=\[y\]"):
        File(write("words.csv", **columns, y=[5, "five"])).read_for(units)
    assert partly.replace(ignore=["y"]).read_for(units)[1] is None
    with pytest.raises(InputError, match="no column 'b c'"):
        File(write(a=[1], y=[2])).read_for(units)
    globe = File(write(**PLACES, y=range(8)), "y", **LATLON).load(Draw()).units
    with pytest.raises(InputError, match=r"line 2, column 'lat': 91\.0 is not a latitude"):
        File(write(lat=[91], lon=[2])).read_for(globe)


def test_read_for_one_column_with_decimal_commas(tmp_path):
    (tmp_path / "new.csv").write_text("flow rate\n1,5\n2,25\n")
    inputs, *_ = File(tmp_path / "new.csv").read_for(Units(("flow rate",)))
    assert inputs.tolist() == [[1.5], [2.25]]


@pytest.mark.parametrize(
    "setting",
    [
        {"path": None},
        {"test_fraction": 1},
        {"latlon": ["lat"]},
        {"features": []},
        {"ignore": ["a"], "features": ["b"]},
        {"encoding": "base64"},
        {"separator": ";"},
        {"header": 0},
    ],
)
def test_bad_settings_are_refused_before_reading(setting):
    with pytest.raises(SettingError) as caught:
        File(**{"path": "absent.csv"} | setting)
    assert caught.value.key == next(iter(setting))


def test_the_yaml_and_the_manual_cover_every_argument():
    options = OmegaConf.to_container(OmegaConf.load(ROOT / "conf/dataset/file.yaml"))
    del options["_target_"]
    assert File(**options | {"path": "data.csv"}) == File("data.csv")
    assert {*options, "task", "noise", "frame"} == set(File("data.csv").arguments())
    manual = (ROOT / "docs/reference/data.md").read_text("utf-8")
    assert [key for key in options if f"| `{key}` |" not in manual] == []


def test_sources_share_a_reading_and_its_messages_until_the_file_changes(write, monkeypatch, noted):
    monkeypatch.setattr(measured, "_CLOCK_STEP", -1)
    path = write(id=["p", "q", "r", "s"], a=[1, 2, 3, 4], y=["u", "U", "u", "U"])
    for source in File(path, "y", test_fraction=0), File(path, "y", test_fraction=0, n_train=2):
        with noted("identifier"), pytest.warns(SpikeWarning, match="'u', 'U'"):
            source.load(Draw())
        monkeypatch.setattr(File, "_read_pool", lambda _: pytest.fail("It is read again."))
    write(a=[1], y=[2])
    with pytest.raises(pytest.fail.Exception, match="read again"):
        File(path, "y", test_fraction=0).load(Draw())
