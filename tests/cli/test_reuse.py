"""What can be done with a finished run: predict, rerun and report."""

import csv
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from spikecli.runs.files import read_table, write_table

FORMULA, MARKUP = "=1+1", r"<b>$\bad_{$ & co</b>"


@pytest.fixture
def table(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({FORMULA: rng.uniform(100, 900, 40), "y": rng.normal(size=40)})
    table[MARKUP] = 50 + table[FORMULA] / 100 + rng.normal(size=40)
    table.to_csv("data.csv", index=False)
    return table


FIT = f"dataset.path=data.csv 'dataset.target={MARKUP}' rho=1"


@pytest.mark.parametrize(
    "method", ["", "activation=spiky_relu estimator.width=40 schedule.epochs=20"]
)
@pytest.mark.slow
def test_predict_applies_the_saved_model_in_the_files_units(cli, table, method):
    fit = cli(f"{FIT} {method}")
    expected = fit.table("predictions")
    new = expected.rename(columns={"y": "ignored", "input_y": "Y "})[["Y ", "ignored", FORMULA]]
    new.to_csv("new.csv", index=False)
    run = cli(f"experiment=predict source={fit.path} dataset.path=new.csv", plots=True)
    assert (run.metrics["test_mse"], run.err) == (None, "")
    outputs = ["prediction", "signal", "spike"]
    np.testing.assert_allclose(
        run.table("predictions")[outputs], expected[outputs], rtol=0, atol=1e-6
    )
    assert 45 < expected["prediction"].mean() < 65


@pytest.mark.slow
def test_rerun_gives_the_same_numbers_from_another_folder(cli, table, monkeypatch):
    first = cli(f"{FIT} seed=3 repeats=2")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    second = cli(f"experiment=rerun source={first.path}")
    third = cli(f"experiment=rerun source={second.path}")
    for run in (second, third):
        assert (run.metrics["reproduced"], run.err) == (True, "")
        assert run.table("predictions").equals(first.table("predictions"))


def test_rerun_refuses_other_settings(cli):
    first = cli("n=20 n_test=9 rho=1")
    assert "rho cannot be changed" in cli(f"experiment=rerun source={first.path} rho=5").err


def test_rerun_notices_other_numbers(cli):
    first = cli("n=20 n_test=9 rho=1")
    path = first.path / "metrics.json"
    path.write_text(path.read_text().replace('"rho": 1.0', '"rho": 2.0'))
    run = cli(f"experiment=rerun source={first.path}")
    assert run.metrics["reproduced"] is False
    assert "rho was 2.0 and is 1.0" in run.err


def test_rerun_says_when_the_processor_differs(cli):
    first = cli("n=9 n_test=9 rho=1")
    assert cli(f"experiment=rerun source={first.path}").metrics["same_processor"] is True
    for name, change in {"run": {"processor": "Z80"}, "metrics": {"test_mse": 7.0}}.items():
        (first.path / f"{name}.json").write_text(json.dumps(first.json(f"{name}.json") | change))
    run = cli(f"experiment=rerun source={first.path}")
    assert run.metrics["same_processor"] is False
    assert f"processor was Z80 and is {run.json('run.json')['processor']}." in run.err


@pytest.mark.slow
def test_rerun_refuses_a_changed_file_and_takes_the_moved_original(cli, table):
    first = cli(FIT)
    shutil.move("data.csv", "moved.csv")
    table[:30].to_csv("data.csv", index=False)
    assert "has changed" in cli(f"experiment=rerun source={first.path}").err
    run = cli(f"experiment=rerun source={first.path} dataset.path=moved.csv")
    assert (run.metrics["reproduced"], run.err) == (True, "")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
@pytest.mark.parametrize("sweep", ["", "-m seed=0,1"])
def test_a_report_is_self_contained_computes_nothing_and_keeps_text(cli, table, monkeypatch, sweep):
    source = cli(f"{FIT} {sweep}")
    Path("data.csv").unlink()
    monkeypatch.setattr("spikecli.methods.KernelMethod.fit", pytest.fail)
    run = cli(f"experiment=report source={source.path}")
    assert run.status == 0, run.err
    page = Page(run.path / "report.html")
    assert all(link.startswith("data:") for link in page.links)
    assert "img" in page.tags
    assert "b" not in page.tags
    assert MARKUP in page.text


def test_a_spreadsheet_sees_no_formula(cli, table):
    with (cli(FIT).path / "predictions.csv").open() as file:
        assert next(csv.reader(file))[:3] == ["'=1+1", "input_y", "y"]


def test_text_and_numbers_survive_a_table(tmp_path):
    words = ["=A1", "'=A1", "+x", "-x", "@x", " =x", "\tx", "'quoted", "NA", 'a,\n"b', "-1"]
    table = pd.DataFrame({"-name": words, "number": -np.random.default_rng(0).random(len(words))})
    write_table(tmp_path / "table.csv", table)
    with (tmp_path / "table.csv").open() as file:
        cells = [row[0] for row in csv.reader(file)]
    assert [cell for cell in cells if cell.strip()[0] in "=+-@"] == ["-1"]
    assert read_table(tmp_path / "table.csv").to_dict() == table.to_dict()


def test_predictions_name_their_lines_and_training_keys_are_idle(cli, table):
    source = cli(FIT).path
    Path("new.csv").write_text(f"{FORMULA},y\n200,1\n300,\n\n400,0\n")
    keys = "dataset.path=new.csv dataset.missing=drop dataset.standardize=false"
    run = cli(f"experiment=predict source={source} {keys}")
    assert run.table("predictions")["line"].tolist() == [2, 5]
    assert "dataset.standardize=false has no effect" in run.err


def test_a_report_on_emptied_tables_says_so(cli):
    source = cli("n=20 n_test=20 d=4").path
    write_table(source / "fit.csv", read_table(source / "fit.csv").head(0))
    run = cli(f"experiment=report source={source}")
    assert run.status == 1
    assert "cannot be drawn" in run.err
