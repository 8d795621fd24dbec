"""What format version 1 stored still opens whole. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import spikecli

FORMAT1 = Path(__file__).parent / "fixtures/format1"
RUNS = sorted(path.parent.name for path in FORMAT1.glob("*/metrics.json"))
PARTS = ["prediction", "signal", "spike"]


@pytest.fixture
def stored(tmp_path):
    """A copy, as a user would have it after moving to another machine."""
    return Path(shutil.copytree(FORMAT1, tmp_path / "stored"))


def accuracy(name):
    """Networks are float32, whose rounding differs between processors."""
    return 1e-5 if name.endswith("network") else 1e-10


def test_every_kind_of_model_is_kept():
    kinds = {type(spikecli.load(FORMAT1 / name).model.model).__name__ for name in RUNS}
    assert kinds == {"KernelMachine", "Network", "NearestNeighbour", "SingularAverage"}


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_model_predicts_what_it_did(cli, stored, name):
    then = pd.read_csv(stored / name / "predictions.csv")
    then.drop(columns=["y", *PARTS]).to_csv("new.csv", index=False)
    run = cli(f"experiment=predict source={stored / name} dataset.path=new.csv")
    assert run.metrics["rows"] == len(then)
    found = run.table("predictions")[PARTS].to_numpy()
    assert found == pytest.approx(then[PARTS].to_numpy(), abs=accuracy(name))


@pytest.mark.parametrize("name", RUNS)
def test_stored_settings_run_again(cli, stored, name):
    has_file = json.loads((stored / name / "run.json").read_text())["input_files"]
    moved = f"dataset.path={stored / 'places.csv'}" if has_file else ""
    run, then = (
        cli(f"experiment=rerun source={stored / name} {moved}"),
        spikecli.load(stored / name),
    )
    assert then.metrics.keys() <= run.metrics.keys()
    assert run.metrics["same_processor"] is None
    for key in then.metrics.keys() & {"n_train", "lr", "epochs", "width"}:
        assert run.metrics[key] == then.metrics[key]
    data = then.tables["predictions"].drop(columns=PARTS)
    pd.testing.assert_frame_equal(run.table("predictions")[list(data)], data, rtol=0, atol=1e-12)
    if name == "network":
        # SGD on this narrow spiky network amplifies float32 rounding: between processors its
        # errors differ by 1e-4 after one epoch and by 1e-2 after three. Only the start is stable.
        history = then.tables["history"]
        gaps = (run.table("history")[list(history)] - history).abs().max(axis=1)
        assert gaps[0] < 1e-10
        assert gaps[1] < 1e-3
    elif name != "ridge_on_globe":  # A place beside another input now has a scale of its own.
        expected = then.metrics["test_mse"]
        assert run.metrics["test_mse"] == pytest.approx(expected, abs=accuracy(name))


@pytest.mark.parametrize("name", ["kernel_on_file", "network", "sweep"])
def test_stored_tables_are_drawn(cli, stored, name):
    run = cli(f"experiment=report source={stored / name}", plots=True)
    assert run.status == 0, run.err
    assert "data:image/" in (run.path / "report.html").read_text("utf-8")
    assert "could not be summed up" not in run.err
    assert r"\midrule" in (run.path / "summary.tex").read_text("utf-8")


def test_a_stored_sweep_is_extended_without_redoing_its_jobs(cli, stored):
    sweep = stored / "sweep"
    then = {path: path.read_bytes() for path in sweep.glob("*/metrics.json")}
    run = cli(f"-m resume={sweep} rho=0.1,1,10")
    assert run.status == 0, run.err
    assert sorted(run.table("summary")["rho"]) == [0.1, 1, 10]
    assert len(list(sweep.glob("*/metrics.json"))) == len(then) + 1 == 3
    assert {path: path.read_bytes() for path in then} == then


@pytest.fixture
def stored_data(tmp_path):
    """The runs on tables and images, in the working directory. `<run>.csv` has its predictions."""
    return Path(shutil.copytree(FORMAT1.with_name("format1_data"), tmp_path, dirs_exist_ok=True))


@pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("classes", ""),
        ("categories_and_dates", ""),
        ("imputed", ""),
        ("latlon", ""),
        ("images", "dataset=images dataset.path=new_images.npz"),
        ("learned_scales", ""),
        ("deviation", "dataset.path=new_fields.csv std=true"),
        ("precise", ""),
    ],
)
@pytest.mark.slow
def test_a_stored_model_reads_new_rows_as_it_did(cli, stored_data, name, options):
    run = cli(f"experiment=predict source={name} {options or 'dataset.path=new_fields.csv'}")
    assert run.status == 0, run.err
    then, now = (pd.read_csv(path) for path in (f"{name}.csv", run.path / "predictions.csv"))
    pd.testing.assert_frame_equal(now[list(then)], then, rtol=1e-9, atol=1e-10)
    assert cli(f"experiment=report source={name}", plots=True).status == 0


@pytest.mark.filterwarnings("ignore::spikecli.core.errors.SpikeWarning")
@pytest.mark.parametrize(
    ("name", "options"), [("unfinished_sweep", ""), ("search", "hydra.sweeper.n_trials=4")]
)
def test_a_stored_sweep_goes_on_where_it_stopped(cli, stored_data, name, options):
    then = {path: path.read_bytes() for path in Path(name).glob("*/metrics.json")}
    run = cli(f"resume={name} {options}")
    assert run.status == 0, run.err
    assert len(list(Path(name).glob("*/metrics.json"))) == len(then) + 2 == 4
    assert {path: path.read_bytes() for path in then} == then
