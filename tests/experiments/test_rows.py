"""Output tables name their rows, and rows without answers are predicted but never scored."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spikecli
from spikecli.core.errors import InputError
from spikecli.data import File

pytestmark = pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).random((40, 2))
    table = pd.DataFrame({"a": x[:, 0], "line": x[:, 1], "y": x.sum(axis=1)})
    table.assign(c=np.where(table["y"] > 1, "high", "low")).to_csv("rows.csv", index=False)
    return table


def changed(monkeypatch, change):
    load = File.load
    monkeypatch.setattr(File, "load", lambda source, draw: change(load(source, draw)))


def named(data, *names):
    def with_names(sample):
        identifiers = pd.DataFrame({name: [f"00{at}" for at in sample.origins] for name in names})
        return replace(sample, identifiers=identifiers)

    return replace(data, train=with_names(data.train), test=with_names(data.test))


def unlabelled(data):
    rows = replace(data.test.rows, y=None)
    return replace(data, test=data.test.take(np.arange(0)), unlabelled=rows)


ROWS = ("dataset.path=rows.csv", "rho=1")
NUMBERS = (*ROWS, "dataset.target=y", "dataset.features=[a]")
CLASSES = (*ROWS, "dataset.target=c", "dataset.features=[a]", "task=classify")


def test_a_prediction_joins_back_by_its_line(table):
    found = spikecli.run(*NUMBERS).tables["predictions"]
    assert list(found["a"]) == pytest.approx(list(table["a"][found["line"] - 2]))


def test_an_input_called_line_keeps_its_name_in_a_fit(table):
    found = spikecli.run(*ROWS, "dataset.target=y", "dataset.features=[line]").tables["predictions"]
    assert list(found["line"]) == pytest.approx(list(table["line"][found["row_line"] - 2]))


def test_identifiers_are_carried_and_displace_no_column(table, monkeypatch):
    plain = spikecli.run(*CLASSES).tables
    changed(monkeypatch, lambda data: named(data, "id", "label", "prediction"))
    tables = spikecli.run(*CLASSES).tables
    for name, clash in (("predictions", "input_prediction"), ("suspects", "input_label")):
        found = tables[name]
        assert list(found["id"]) == list(found[clash]) == [f"00{line}" for line in found["line"]]
        assert found[plain[name].columns].equals(plain[name])


@pytest.mark.slow
@pytest.mark.parametrize("overrides", [NUMBERS, (*NUMBERS, "std=true"), CLASSES])
def test_rows_without_answers_get_predictions_and_no_test_metrics(table, monkeypatch, overrides):
    scored = spikecli.run(*overrides).tables["predictions"]
    changed(monkeypatch, unlabelled)
    result = spikecli.run(*overrides, directory="run")
    found = result.tables["predictions"]
    pd.testing.assert_frame_equal(found.drop(columns="y"), scored.drop(columns="y"))
    assert found["y"].isna().all()
    assert {value for name, value in result.metrics.items() if "test_" in name} == {None}
    assert "could not be drawn" not in Path("run/run.json").read_text()


@pytest.mark.parametrize(
    "experiment",
    ["compare", "scaling", "grid", "path", "spectrum", "noise_profile", "width", "features"],
)
def test_an_experiment_that_needs_test_labels_refuses_them(table, monkeypatch, experiment):
    changed(monkeypatch, unlabelled)
    overrides = CLASSES if experiment == "noise_profile" else NUMBERS
    network = ["activation=relu"] * (experiment in ("width", "features"))
    with pytest.raises(InputError, match="no target"):
        spikecli.run(f"experiment={experiment}", *overrides, *network)


@pytest.mark.slow
@pytest.mark.parametrize("overrides", [(*NUMBERS, "std=true"), CLASSES])
def test_new_rows_are_scored_where_they_have_answers(table, overrides):
    spikecli.run(*overrides, "plots=false", directory="model")
    rows = pd.read_csv("rows.csv").assign(a=lambda rows: rows["a"] + 0.01)
    rows[:25].to_csv("labelled.csv", index=False)
    rows.assign(y=rows["y"][:25], c=rows["c"][:25]).to_csv("all.csv", index=False)
    std = [word for word in overrides if word.startswith("std")]
    some, every = (
        spikecli.run("experiment=predict", "source=model", f"dataset.path={name}.csv", *std)
        for name in ("labelled", "all")
    )
    assert len(every.tables["predictions"]) == 40
    scores = [name for name in some.metrics if name.startswith(("test_", "coverage"))]
    assert [every.metrics[name] for name in scores] == pytest.approx(
        [some.metrics[n] for n in scores]
    )
    assert "confusion" not in some.tables or every.tables["confusion"].equals(
        some.tables["confusion"]
    )
