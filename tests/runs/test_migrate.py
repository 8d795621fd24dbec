"""Classes, keys and defaults may change, and what was stored before still means what it did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spikecli
from spikecli.cli import naming
from spikecli.runs import migrate

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL = "n=8 n_test=4 threads=1"


def rewrite(path, *changes):
    text = Path(path).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    Path(path).write_text(text)


def running(outcome):
    assert outcome.status == 0, outcome.err
    return outcome.out.partition("Running ")[2].partition(" jobs")[0]


@pytest.fixture
def renamed(monkeypatch):
    """As if Laplace had been spikecli.old.Tent, with a `width` that was twice its bandwidth."""

    def halved(arguments):
        width = arguments.pop("width", None)
        return arguments if width is None else arguments | {"bandwidth": width / 2}

    monkeypatch.setitem(migrate.MOVED, "spikecli.old.Tent", "spikecli.kernels.Laplace")
    monkeypatch.setitem(migrate.ARGUMENTS, "spikecli.kernels.Laplace", halved)
    return [("spikecli.kernels.Laplace", "spikecli.old.Tent"), ('bandwidth": 1.0', 'width": 2.0')]


def test_a_run_and_its_model_outlive_a_renamed_class_and_argument(cli, renamed):
    run = Path(shutil.copytree(FIXTURES / "format1/sweep/381199ed8694", "run"))
    then = spikecli.load(run)
    rewrite(run / "run.json", *renamed)
    arrays = dict(np.load(run / "model.npz"))
    Path("description").write_text(str(arrays["description"]))
    rewrite("description", *renamed)
    np.savez(run / "model.npz", **arrays | {"description": Path("description").read_text()})
    x = np.eye(5)
    assert spikecli.load(run).model.predict(x).equal(then.model.predict(x))
    again = cli(f"experiment=rerun source={run}")
    assert again.metrics["test_mse"] == pytest.approx(then.metrics["test_mse"], abs=1e-10)


def test_a_sweep_outlives_them_too(cli, renamed):
    shutil.copytree(FIXTURES / "format1/sweep", "sweep")
    rewrite("sweep/sweep.json", *renamed)
    assert running(cli("resume=sweep rho=0.1,1,10")) == "1 of 3"


@pytest.mark.slow
def test_new_jobs_keep_the_defaults_of_an_old_sweep(cli):
    shutil.copytree(FIXTURES / "format1/sweep", "sweep")
    rewrite("sweep/sweep.json", ('"noise.variance": 0.25', '"noise.variance": 4.0'))
    extended = cli("resume=sweep rho=0.1,1,10")
    assert running(extended) == "1 of 3"
    assert "keeps its earlier defaults: noise.variance=4.0." in extended.err
    noisy = cli("n=12 n_test=6 d=4 threads=1 rho=10 noise.variance=4").metrics["test_mse"]
    assert extended.table("summary").set_index("rho")["test_mse"][10] == pytest.approx(noisy)
    assert running(cli("resume=sweep")) == "0 of 3"
    assert running(cli("resume=sweep rho=10,20")) == "1 of 2"
    assert running(cli("resume=sweep rho=10 noise.variance=0.25")) == "1 of 1"
    summary = pd.read_csv("sweep/summary.csv")
    assert sorted(summary["noise.variance"]) == [0.25, 4, 4, 4, 4]


def test_a_later_release_needs_no_entry_for_a_new_key_or_default(cli, monkeypatch):
    sweep = cli(f"-m {SMALL} rho=1,2").path
    manifest = json.loads((sweep / "sweep.json").read_text()) | {"release": "another"}
    for job in manifest["jobs"].values():
        del job["values"]["std"], job["values"]["solver.max_iter"]
        job["values"] |= {"d": 3}
    (sweep / "sweep.json").write_text(json.dumps(manifest))
    resumed = cli(f"resume={sweep} rho=1,2,3")
    assert running(resumed) == "1 of 3"
    assert resumed.json("sweep.json")["release"] == naming.release()
    assert {job["values"]["d"] for job in resumed.json("sweep.json")["jobs"].values()} == {3}


def test_an_unfinished_job_runs_in_its_own_directory(cli):
    shutil.copytree(FIXTURES / "format1/sweep", "sweep")
    (unfinished := Path("sweep/381199ed8694/metrics.json")).unlink()
    assert running(cli("resume=sweep")) == "1 of 2"
    assert unfinished.exists()


@pytest.mark.slow
def test_a_removed_key_leaves_its_effect(cli):
    shutil.copytree(FIXTURES / "format1_data", ".", dirs_exist_ok=True)
    rewrite(
        "unfinished_sweep/sweep.json",
        ('"plots=false",', '"plots=false", "adapt_bandwidth=false",'),
        ('"adapt_bandwidth": true', '"adapt_bandwidth": false'),
        ('"kernel.bandwidth": "adaptive"', '"kernel.bandwidth": 1.0'),
    )
    resumed = cli("resume=unfinished_sweep rho=0.1,1,5")
    assert running(resumed) == "1 of 3"
    jobs = resumed.json("sweep.json")["jobs"].values()
    assert {job["values"]["kernel.bandwidth"] for job in jobs} == {1.0}


def test_a_variable_that_was_stored_unresolved_has_its_recorded_value(cli, monkeypatch):
    monkeypatch.setenv("SIZE", "99")
    shutil.copytree(FIXTURES / "format1/sweep", "sweep")
    unresolved = ('"n": 12', '"n": "${oc.env:SIZE}"')
    rewrite("sweep/sweep.json", unresolved, ('"n=12"', '"n=${oc.env:SIZE}"'))
    for record in Path("sweep").glob("*/run.json"):
        rewrite(record, unresolved)
    resumed = cli("resume=sweep rho=0.1,1,10")
    assert running(resumed) == "1 of 3"
    assert set(resumed.table("summary")["n_train"]) == {12}


def test_a_kept_value_is_data_too(cli):
    shutil.copytree(FIXTURES / "format1/sweep", "sweep")
    rewrite("sweep/sweep.json", ('"seed": 0', '"seed": "${oc.decode:7}"'))
    resumed = cli("resume=sweep")
    assert {
        json.loads(path.read_text())["settings"]["seed"] for path in Path().glob("sweep/*/run.json")
    } == {0}
    assert "another seed" in resumed.err


def test_old_and_new_runs_are_drawn_together(cli):
    new = cli("n=12 n_test=6 d=4 threads=1 rho=10").path
    _, points = spikecli.plot(FIXTURES / "format1/sweep", new, x="rho")
    assert points["rho"].tolist() == [0.1, 1, 10]
