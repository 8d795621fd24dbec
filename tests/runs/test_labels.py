"""Labels stay text when a run or a sweep is read back."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

import spikecli
from spikecli.plots.compare import draw_comparison
from spikecli.plots.sweep import draw_sweep
from spikecli.runs import files, migrate

RELEASED = Path(__file__).parents[1] / "fixtures/format1_unmarked/labels"
NUMBERS, WORDS = ["1.1", "1.10", "007"], ["true", "False", "NA"]


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def assert_methods_stay(path, labels):
    result = spikecli.load(path)
    assert list(result.tables["compare"]["method"]) == labels
    assert list(result.tables["repeats"]["method"].unique()) == labels
    assert ticks(draw_comparison(result)["compare"].axes[0].yaxis) == labels


@pytest.mark.parametrize("labels", [NUMBERS, WORDS, WORDS[:2]], ids=str)
def test_methods(cli, labels):
    Path("mine/experiment").mkdir(parents=True)
    methods = {label: f"rho={rho}" for rho, label in enumerate(labels, 1)}
    option = {"_target_": "spikecli.experiments.compare.CompareExperiment", "methods": methods}
    Path("mine/experiment/labelled.yaml").write_text(yaml.safe_dump(option, sort_keys=False))
    assert_methods_stay(cli("-cd mine experiment=labelled n=9 n_test=9").path, labels)


def test_labels_that_hydra_would_merge_are_refused(cli):
    run = cli("experiment=compare \"+experiment.methods={1.1:'rho=1',1.10:'rho=2'}\"")
    assert (run.status, run.path.exists()) == (1, False)
    assert "labels 1.1 and 1.10 as one" in run.err


def test_the_releases_methods(cli):
    assert_methods_stay(RELEASED, NUMBERS)
    page = (cli(f"experiment=report source={RELEASED}").path / "report.html").read_text()
    assert [page.count(f"<td>{label}</td>") for label in NUMBERS] == [3, 3, 3]
    plot = cli(f"experiment=plot source={RELEASED} experiment.x=method")
    assert list(spikecli.load(plot.path).tables["plot"]["method"]) == NUMBERS


def test_the_releases_other_columns_are_text_if_no_number_is_written_so(tmp_path):
    text = {"code": ["007", "1"], "version": ["1.10", "2.5"], "answer": ["true", "false"]}
    values = {"count": [7, -1], "size": [1e-20, None], "large": [1e22, 2.0], "flag": [True, None]}
    files.write_table(tmp_path / "own.csv", pd.DataFrame(text | values))
    assert migrate.text_columns(tmp_path / "own.csv") == list(text)


@pytest.mark.parametrize("labels", [NUMBERS, WORDS[:2]], ids=str)
def test_classes(cli, labels):
    rows = "".join(f"{i},{labels[i // 10]}\n" for i in range(10 * len(labels)))
    Path("data.csv").write_text(f"x,kind\n{rows}")
    run = cli("dataset.path=data.csv dataset.target=kind task=classify rho=1")
    tables = spikecli.load(run.path).tables
    for table, column in (("confusion", "label"), ("predictions", "y"), ("suspects", "suggested")):
        assert set(tables[table][column]) == set(labels)


@pytest.mark.slow
def test_swept_values(cli):
    rows = "".join(f"{i},{i % 2},{i % 3},{i % 5}\n" for i in range(20))
    Path("data.csv").write_text(f"x,{','.join(NUMBERS)}\n{rows}")
    grid = f"dataset.path=data.csv dataset.features=[x] dataset.target={','.join(NUMBERS)} rho=1"
    path = cli(f"-m {grid} dataset.header=1").path
    sweep = spikecli.load(path)
    assert list(sweep.tables["aggregate"]["dataset.target"]) == NUMBERS
    assert ticks(draw_sweep(sweep)["summary"].axes[0].xaxis) == NUMBERS
    assert ticks(spikecli.plot(path, x="dataset.target")[0].axes[0].xaxis) == NUMBERS
