from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import spikecli
from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.data import Coding, Column, File
from spikecli.data.images import thumbnails
from spikecli.data.tables.frames import code_frame

RNG = np.random.default_rng(0)
REVIEWS = pd.DataFrame(
    [
        (" ".join(words), "yes" if words[-1] == "good" else "no")
        for words in product(
            ["the", "a"], ["film", "meal"], ["was", "is"], ["very", "quite"], ["good", "bad"]
        )
    ],
    columns=["review", "liked"],
)


def load(source, target="y", **options):
    given = {"frame": source} if isinstance(source, pd.DataFrame) else {"path": source}
    return File(target=target, test_fraction=0, **given, **options).load(Draw())


def kinds(data):
    return {column.name: column.kind for column in data.units.coding.columns}


def listing(paths, folder):
    names = [path.relative_to(folder).as_posix() for path in paths]
    return pd.DataFrame({"photo": names, "y": [path.parent.name for path in paths]})


@pytest.mark.parametrize("form", ["frame", "lists.parquet", "fixed.parquet", "lists.jsonl"])
def test_vectors_keep_their_geometry(tmp_path, form):
    vectors = np.round(RNG.normal(size=(30, 3)) * [1, 10, 100], 3)
    source = frame = pd.DataFrame({"v": list(vectors), "y": RNG.normal(size=30)})
    if form == "fixed.parquet":
        import pyarrow as pa
        from pyarrow import parquet

        schema = pa.schema({"v": pa.list_(pa.float64(), 3), "y": pa.float64()})
        parquet.write_table(pa.table(frame, schema), source := tmp_path / form)
    elif form == "lists.parquet":
        frame.to_parquet(source := tmp_path / form)
    elif form == "lists.jsonl":
        frame.to_json(source := tmp_path / form, orient="records", lines=True)
    data, centred = load(source), vectors - vectors.mean(axis=0)
    np.testing.assert_allclose(data.x_train, centred / np.sqrt(vectors.var(axis=0).sum()))
    for new in (frame[:2], vectors[:2]):
        np.testing.assert_array_equal(data.units.encode(new), data.x_train[:2])


def test_a_vector_weighs_as_the_other_columns_together_and_may_be_missing():
    vectors = RNG.normal(size=(30, 4))
    frame = pd.DataFrame(RNG.normal(size=(30, 4)), columns=list("abcy"))
    data = load(frame.assign(v=[None, [], *vectors[2:].tolist()]))
    assert data.units.input_names[3:] == ("v[1]", "v[2]", "v[3]", "v[4]", "v is missing")
    np.testing.assert_allclose(data.train.inputs[1, 3:], [*vectors[2:].mean(axis=0), 1])
    assert float(data.x_train[:, 3:7].var(dim=0, correction=0).sum()) == pytest.approx(3)


@pytest.mark.parametrize(
    ("cell", "fault"), [([1.0], "no list of 2 numbers"), ([1.0, np.inf], "NaN or infinity")]
)
def test_a_faulty_vector_is_refused_by_its_row(tmp_path, cell, fault):
    vectors = RNG.normal(size=(8, 2)).tolist()
    vectors[4] = cell
    pd.DataFrame({"v": vectors, "y": RNG.normal(size=8)}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match=f"row 5, column 'v': .*{fault}"):
        load(tmp_path / "a.parquet")


def test_lists_of_all_lengths_are_levels():
    frame = pd.DataFrame({"tags": [[1], [1, 2], [2, 3, 4]] * 4, "y": RNG.normal(size=12)})
    assert load(frame).units.input_names == ("tags=[1, 2]", "tags=[1]", "tags=[2, 3, 4]")
    coding = Coding((Column("tags", "category", ("[1, 2]", "[3, 4]")),))
    assert code_frame(pd.DataFrame({"tags": [[3, 4]]}), coding).tolist() == [[0, 1]]


def test_paths_start_at_the_table_or_in_the_working_directory(tmp_path, stripes, monkeypatch):
    paths = stripes(tmp_path / "set", 3)
    listing(paths, tmp_path / "set").to_csv(tmp_path / "set" / "near.csv", index=False)
    listing(paths, tmp_path).to_csv(tmp_path / "set" / "far.csv", index=False)
    near = load(tmp_path / "set" / "near.csv")
    assert near.train.identifiers["photo"].tolist()[:2] == ["across/00.png", "across/01.jpg"]
    assert thumbnails(near, [0, 5]).shape[::3] == (2, 3)
    with pytest.raises(InputError, match="has the files of 'photo'"):
        load(tmp_path / "set" / "far.csv", encoder="patches")
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(load("set/far.csv").x_train, near.x_train)


def test_names_of_absent_pictures_only_name_rows():
    frame = pd.DataFrame(RNG.normal(size=(9, 2)), columns=["x", "y"])
    data = load(frame.assign(photo=[f"{number}.png" for number in range(9)]))
    assert (kinds(data), list(data.train.identifiers)) == ({"x": "number"}, ["photo"])


def test_a_picture_that_is_gone_or_broken_is_refused_by_name(tmp_path, stripes):
    paths = stripes(tmp_path, 3)
    listing(paths, tmp_path).to_csv(tmp_path / "a.csv", index=False)
    paths[1].unlink()
    paths[3].write_text("no picture")
    with pytest.raises(InputError, match=r"line 3.*01.jpg does not exist.*skip_lines=\[3,5\]"):
        load(tmp_path / "a.csv")
    assert len(load(tmp_path / "a.csv", skip_lines=(3, 5)).train) == 4


@pytest.mark.slow
def test_a_table_of_pictures_names_its_suspects_and_predicts_new_files(cli, stripes):
    table = listing(stripes(Path("set"), 15), "set")
    table.loc[4, "y"] = "down"
    table.to_csv("set/labels.csv", index=False)
    listing(stripes(Path("new"), 2), "new").to_csv("new/labels.csv", index=False)
    given = "dataset.target=y dataset.encoder=patches dataset.test_path=new/labels.csv"
    fit = cli(f"dataset.path=set/labels.csv {given} rho=1")
    assert fit.metrics["test_error"] == 0
    assert fit.table("suspects")["photo"][0] == "across/04.png"
    for path in ("new/labels.csv", "new"):
        new = cli(f"experiment=predict source={fit.path} dataset.path={path}")
        scores = [run.table("predictions")["score_down"] for run in (fit, new)]
        np.testing.assert_allclose(*scores, rtol=1e-9)


@pytest.mark.parametrize("features", [None, ("review",)])
def test_prose_without_an_encoder_names_the_key(features):
    with pytest.raises(InputError, match=r"text in 'review', add.*dataset\.encoder="):
        load(REVIEWS, "liked", features=features)
    with pytest.raises(InputError, match=r"dataset\.encoder="):
        load(REVIEWS.assign(review=[f"这部电影很好看{'啊' * n}" for n in range(32)]), "liked")
    assert kinds(load(REVIEWS.assign(x=RNG.normal(size=32)), "liked")) == {"x": "number"}


def test_prose_is_learnt_saved_and_predicted(cli, text_model):
    REVIEWS.to_csv("a.csv", index=False)
    fit = cli(f"dataset.path=a.csv dataset.target=liked dataset.encoder={text_model} rho=0.01")
    assert fit.metrics["test_error"] == 0
    assert fit.table("predictions").columns[:2].tolist() == ["review", "y"]
    model, texts = spikecli.load(fit.path).model, ["very good the film was", "quite bad a meal is"]
    for new in (texts, pd.Series(texts), pd.DataFrame({"review": texts})):
        assert model.classify(new).tolist() == ["yes", "no"]
    assert model.classify(texts[0]).tolist() == ["yes"]


def test_each_medium_gets_its_encoder(tmp_path, stripes, text_model):
    photos = [str(path) for path in stripes(tmp_path, 16)]
    frame = REVIEWS.assign(photo=[None, *photos[1:]], site=["in the north", "in the south"] * 16)
    data = load(frame, "liked", encoder=("patches", str(text_model)))
    assert kinds(data) == {"review": "prose", "photo": "picture", "site": "category"}
    assert (thumbnails(data, [0, 1])[0] == 255).all()
    with pytest.raises(InputError, match="needs an input column with paths of pictures"):
        load(REVIEWS, "liked", encoder="patches")
    with pytest.raises(InputError, match="at most one encoder of pictures"):
        load(frame, "liked", encoder=("patches", "pixels"))


def test_a_table_is_read_again_when_a_picture_that_it_names_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("spikecli.data.measured._CLOCK_STEP", -1)
    names = [f"{index}.png" for index in range(3)]
    for index, name in enumerate(names):
        Image.new("L", (4, 4), 50 * index).save(tmp_path / name)
    pd.DataFrame({"photo": names, "y": [1, 2, 2]}).to_csv(path := tmp_path / "t.csv", index=False)
    assert File(path, "y")._read is File(path, "y")._read
    assert load(path).train.groups is None
    (tmp_path / names[2]).write_bytes((tmp_path / names[1]).read_bytes())
    groups = load(path).train.groups
    assert groups[0] != groups[1] == groups[2]
