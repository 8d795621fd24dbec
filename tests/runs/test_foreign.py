"""A run from someone else is data: opening it runs none of its code, and stays in its folder."""

import json
import os
import shutil
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import spikecli
from spikecli.core.errors import InputError

SMALL = "n=8 n_test=4 rho=1"
MODULE = """
from pathlib import Path
from spikecli.kernels import Laplace
Path("imported").touch()
class Own(Laplace):
    pass
"""


@pytest.fixture(autouse=True)
def _forget_the_module():
    yield
    for name in [name for name in sys.modules if name.split(".")[0] in ("theirs", "run0")]:
        del sys.modules[name]


@contextmanager
def edited(path):
    content = json.loads(Path(path).read_text())
    yield content
    Path(path).write_text(json.dumps(content))


def edit_model(path, old, new):
    arrays = dict(np.load(path))
    assert old in str(arrays["description"])
    arrays["description"] = np.array(str(arrays["description"]).replace(old, new))
    np.savez(path, **arrays)


def with_their_class(cli, name="theirs.Own", key="kernel"):
    run = cli(SMALL).path
    (run / "theirs.py").write_text(MODULE)
    with edited(run / "run.json") as record:
        record["config_dirs"] = [str(run)]
        record["settings"][key]["_target_"] = name
    edit_model(run / "model.npz", "spikecli.kernels.Laplace", name)
    Path("new.csv").write_text("x0,x1\n0,1\n")
    return run


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("experiment=predict dataset.path=new.csv", "kernel"),
        ("experiment=rerun", "kernel"),
        ("experiment=report", "experiment"),
    ],
)
def test_a_stored_class_is_not_imported(cli, line, key):
    run = with_their_class(cli, key=key)
    shutil.copy(run / "theirs.py", ".")  # As when the command is typed beside it.
    refused = cli(f"{line} source={run}")
    assert refused.status == 1
    assert "theirs.Own" in refused.err
    assert "--config-dir" in refused.err
    assert not Path("imported").exists()


@pytest.mark.slow
def test_a_stored_class_is_imported_once_its_folder_is_given(cli):
    run = with_their_class(cli)
    with pytest.raises(InputError, match="config_dirs"):
        spikecli.load(run)
    assert not Path("imported").exists()
    assert "Own" in repr(spikecli.load(run, config_dirs=[run]).model)
    assert "Own" in repr(spikecli.load(run).model)  # It is imported by now.
    assert cli(f"experiment=rerun source={run} --config-dir {run}").metrics["reproduced"]


@pytest.mark.parametrize("name", ["run0.theirs.Own", "this.s", "spikecli.__main__.main"])
def test_a_given_folder_vouches_for_nothing_else(cli, name):
    run = with_their_class(cli, name)
    with pytest.raises(InputError, match="importing that would run its code"):
        spikecli.load(run, config_dirs=["."])
    assert not Path("imported").exists()
    assert "this" not in sys.modules


@pytest.mark.parametrize("name", ["os.mkdir", "torch.os.makedirs", "pandas.read_pickle"])
def test_a_stored_module_is_no_function_of_a_library(cli, name):
    run = cli(SMALL).path
    with edited(run / "run.json") as record:
        record["settings"]["estimator"] = {
            "_target_": "spikecli.methods.ModuleMethod",
            "module": name,
            "options": {"name": "made"},
        }
    assert "library's function" in cli(f"experiment=rerun source={run}").err
    assert not Path("made").exists()


@pytest.mark.slow
def test_stored_settings_read_no_variable(cli, monkeypatch):
    monkeypatch.setenv("PRIVATE", "1234567")
    run = cli(SMALL).path
    with edited(run / "run.json") as record:
        record["settings"]["seed"] = "${oc.env:PRIVATE}"
        record["defaults"]["values"]["n"] = "${oc.env:PRIVATE}"
    assert "Give its value as seed=" in cli(f"experiment=rerun source={run}").err
    assert cli(f"experiment=rerun source={run} seed=0").metrics["reproduced"]
    report = cli(f"experiment=report source={run}")
    assert "1234567" not in (report.path / "report.html").read_text("utf-8").split("<h2>", 1)[1]


@pytest.mark.parametrize(
    "line", ["seed=\\${oc.env:PRIVATE}", 'seed=$"{"oc.env:PRIVATE}', "kernel._target_=theirs.Own"]
)
def test_a_stored_line_of_overrides_is_data_too(cli, monkeypatch, line):
    monkeypatch.setenv("PRIVATE", "1234567")
    Path("theirs.py").write_text(MODULE)
    run = cli(f"{SMALL} experiment=compare").path
    with edited(run / "run.json") as record:
        record["settings"]["experiment"]["methods"]["spiky"] = line
    refused = cli(f"experiment=rerun source={run}")
    assert "no variable" in refused.err or "run its code" in refused.err
    assert not Path("imported").exists()


@pytest.fixture
def sweep(cli):
    """A sweep with one of its two jobs left to do."""
    path = cli(f"-m {SMALL} seed=0,1").path
    next(path.glob("*/metrics.json")).unlink()
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    "override",
    [
        "+hydra.callbacks.own._target_=theirs.Own",
        "++hydra={callbacks:{own:{_target_:theirs.Own}}}",
        "+kernel@hydra.callbacks.own=laplace",
        "hydra.job_logging.handlers.file.filename=outside.log",
        "hydra.job.name=../../outside",
        "hydra.output_subdir=../../outside",
        "hydra.launcher._target_=theirs.Own",
        "+hydra.launcher.setup=[true]",
        "+hydra.sweeper.sampler._target_=theirs.Own",
        "+hydra.job.env_set.PYTHONPATH=.",
        "hydra.searchpath=[.]",
        "hydra.job.config_name=../outside.yaml",
        "plots=${oc.env:PRIVATE}",
        "n_test=3,'${oc.decode:${oc.env:PRIVATE}}'",
    ],
)
def test_resume_takes_no_code_and_no_place_from_a_sweep(cli, sweep, override):
    with edited(sweep / "sweep.json") as manifest:
        manifest["overrides"].append(override)
        for job in manifest["jobs"].values():
            del job["overrides"]["n_test"]
    before = set(Path().rglob("*"))
    assert "could run code or reach outside" in cli(f"resume={sweep}", plots=True).err
    assert set(Path().rglob("*")) == before


def test_a_refused_override_can_be_given_again_or_dropped(cli):
    sweep = cli(f"-m {SMALL} seed=0,1 hydra.job.name=own").path
    assert cli(f"resume={sweep} hydra.job.name=own").status == 0
    assert cli(f"resume={sweep} ~hydra.job.name").status == 0
    assert cli(f"resume={sweep}").status == 0


@pytest.mark.slow
@pytest.mark.parametrize("place", ["command", "job"])
def test_resume_imports_no_class_of_a_sweep(cli, sweep, place):
    Path("theirs.py").write_text(MODULE)
    with edited(sweep / "sweep.json") as manifest:
        manifest["config_dirs"] = [str(Path.cwd())]
        if place == "command":
            manifest["overrides"].append("kernel._target_=spikecli.kernels.Gaussian,theirs.Own")
        for job in manifest["jobs"].values() if place == "job" else []:
            job["overrides"]["kernel._target_"] = "kernel._target_=theirs.Own"
    cli(f"resume={sweep}")
    assert not Path("imported").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["../../my_data", "{here}/my_data"])
def test_a_listed_table_lies_within_its_run(cli, sweep, name):
    Path("my_data.csv").write_text("secret\n1\n")
    for job in sweep.glob("*/run.json"):
        with edited(job) as record:
            record["tables"] = [name.format(here=Path.cwd())]
    with pytest.raises(InputError, match=r"run\.json: it lists"):
        spikecli.load(next(sweep.glob("*/metrics.json")).parent)
    assert cli(f"resume={sweep}").status == 0
    assert Path("my_data.csv").exists()


@pytest.mark.slow
def test_a_listed_job_lies_within_its_sweep(cli, sweep):
    mine = cli(SMALL).path
    with edited(sweep / "sweep.json") as manifest:
        manifest["jobs"][f"../{mine.name}"] = next(iter(manifest["jobs"].values()))
    for line in (f"resume={sweep}", f"experiment=report source={sweep}"):
        assert "sweep.json: it lists" in cli(line).err
    assert (mine / "metrics.json").exists()


@pytest.mark.parametrize("name", ["predictions.csv", "model.npz", "run.json", "metrics.json"])
def test_no_link_is_read_through(cli, name):
    run = cli(SMALL).path
    (run / name).symlink_to((run / name).rename(name).absolute())
    with pytest.raises(InputError, match=f"{name}: it is a link"):
        spikecli.load(run)


def test_no_link_is_written_through(cli, sweep):
    Path("mine.txt").write_text("mine")
    for log in sweep.glob("*/spikecli.log"):
        log.unlink()
        log.symlink_to(Path("mine.txt").absolute())
    assert "leads out of the sweep" in cli(f"resume={sweep}").err
    assert Path("mine.txt").read_text() == "mine"


def test_a_pipe_is_not_waited_for(cli):
    run = cli(SMALL).path
    (run / "fit.csv").unlink()
    os.mkfifo(run / "fit.csv")
    with pytest.raises(InputError, match=r"fit\.csv: it is no ordinary file"):
        spikecli.load(run)


@pytest.mark.parametrize("name", ["predictions.csv", "metrics.json", "run.json"])
@pytest.mark.parametrize("length", [0, -9])
def test_a_file_that_is_cut_short_is_named(cli, name, length):
    path = cli(SMALL).path / name
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=name):
        spikecli.load(path.parent)


def test_a_damaged_model_is_named(cli):
    model = cli(SMALL).path / "model.npz"
    whole = model.read_bytes()

    def without_an_array():
        arrays = dict(np.load(model))
        del arrays["array_0"]
        np.savez(model, **arrays)

    def with_other_members():
        with zipfile.ZipFile(model, "w") as archive:
            archive.writestr("description.npy", "text")

    for damage in (
        lambda: model.write_bytes(whole[: len(whole) // 2]),
        lambda: model.write_bytes(whole[:200] + bytes(50) + whole[250:]),
        lambda: edit_model(model, '"bandwidth"', '"width"'),
        lambda: edit_model(model, '"bandwidth": ', '"bandwidth": -'),
        lambda: edit_model(model, '"format_version"', '"version"'),
        lambda: np.savez(model, description=np.array("[]")),
        without_an_array,
        with_other_members,
    ):
        model.write_bytes(whole)
        damage()
        with pytest.raises(InputError, match=r"model\.npz"):
            spikecli.load(model.parent)


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [None, [[1]]])
def test_a_damaged_record_is_named(cli, wrong):
    run = cli(SMALL).path
    whole = json.loads((run / "run.json").read_text())
    fields = ["device", "device_name", "threads", "versions", "tables", "labels", "settings"]
    records = [whole | {name: wrong} for name in fields]
    records.append(whole | {"settings": whole["settings"] | {"n": wrong}})
    records.append(whole | {"settings": whole["settings"] | {"n": "${"}})
    for record in records:
        (run / "run.json").write_text(json.dumps(record))
        for experiment in ("report", "rerun"):
            assert "run.json" in cli(f"experiment={experiment} source={run}").err


@pytest.mark.parametrize(
    "jobs", [{}, {"a": 1}, {"a": {"values": {}}}, {"a": {"values": {}, "overrides": {"n": 1}}}]
)
def test_a_damaged_list_of_jobs_is_named(sweep, jobs):
    with edited(sweep / "sweep.json") as manifest:
        manifest["jobs"] = jobs
    with pytest.raises(InputError, match=r"sweep\.json"):
        spikecli.load(sweep)


@pytest.mark.parametrize("name", ["a${b}", "a${oc.env:HOME"])
@pytest.mark.slow
def test_a_dollar_and_a_brace_in_a_path_are_text(cli, monkeypatch, capsys, name):
    from spikecli.cli import main

    Path(name, "mine/kernel").mkdir(parents=True)
    monkeypatch.chdir(name)
    Path("mine/kernel/own.yaml").write_text("_target_: spikecli.kernels.Gaussian")
    Path(f"{name}.csv").write_text("x,y\n" + "".join(f"{i / 7},{i % 3}\n" for i in range(20)))
    data = [f"dataset.path={name}.csv", "dataset.target=y", "--config-dir=mine", "kernel=own"]
    here = Path.cwd()
    for words in (
        [*data, "estimator=ridge", "hydra.run.dir=first"],
        ["experiment=rerun", f"source={here}/first", f"hydra.run.dir={here}/second"],
        ["experiment=rerun", "source=second"],
        ["experiment=predict", f"source={here}/second", f"dataset.path={here}/{name}.csv"],
        ["-m", *data, "estimator=ridge", "seed=0", "hydra.sweep.dir=sweep"],
        [f"resume={here}/sweep", "seed=0,1", "--config-dir=mine"],
    ):
        assert main([*words, "plots=false"]) == 0, capsys.readouterr().err
    assert spikecli.load("second").metrics["reproduced"]
    assert spikecli.load("sweep").metrics["ok"] == 2
    assert Path("first/spikecli.log").exists()


def test_control_characters_are_shown_as_escapes(cli):
    name = "y\x1b[2J\x9b"
    Path("rows.csv").write_text(
        f"x,{name},z\n" + "".join(f"{i / 7},{i % 3 / 2},{i % 4 / 3}\n" for i in range(20)), "utf-8"
    )
    refused = cli("dataset.path=rows.csv dataset.target=absent")
    fitted = cli(f"dataset.path=rows.csv \"dataset.target=['{name}',z]\" rho=1")
    for text in (refused.err, fitted.out):
        assert "y\\x1b[2J\\x9b" in text
        assert not set(text) & set("\x1b\x9b")
