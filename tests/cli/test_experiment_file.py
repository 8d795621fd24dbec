import shlex
from pathlib import Path

import pytest

import spikecli
from spikecli.cli import main, worker
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError

SMALL = "n: 9\nn_test: 5\nthreads: 1\n"


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, "utf-8")


@pytest.mark.parametrize(
    "text",
    [
        "defaults: [config, {override kernel: matern}, _self_]\nkernel: {nu: 2.5}\nn: 7",
        "# @package _global_\ndefaults: [{override /kernel: matern}]\nkernel: {nu: 2.5}\nn: 7",
        "\ufeffkernel: matern\nkernel.nu: 2.5\nn: 7",
        "defaults: [base, _self_]\nn: 7",
    ],
)
def test_a_file_means_what_its_overrides_do(cli, text):
    write("mine/base.yaml", "defaults: [config, {kernel: matern}]\nkernel: {nu: 2.5}\nn: 3")
    write("mine/run.yaml", text)
    expected = Settings.compose("kernel=matern", "kernel.nu=2.5", "n=7").as_written()
    assert Settings.compose(config_name="mine/run").as_written() == expected


@pytest.mark.slow
def test_a_folders_config_runs_and_the_command_line_wins(cli):
    write("mine/config.yaml", f"{SMALL}rho: 3\ngamma: 0.5")
    Path("mine/plots").mkdir()  # Hydra would take it for a group, and refuse plots=false.
    run = cli("--config-dir mine rho=2")
    assert (run.metrics["n_train"], run.metrics["rho"], run.metrics["gamma"]) == (9, 2, 0.5)
    assert run.err == ""
    assert (
        spikecli.run("rho=2", config_dirs=["mine"]).metrics["test_mse"] == run.metrics["test_mse"]
    )
    write("mine/more.yaml", "defaults: [config]\nrho: 4")
    command = cli("-cp mine -cn more").json("run.json")["command"]
    again = cli(shlex.join(shlex.split(command)[1:-1])).metrics
    assert (again["n_train"], again["rho"]) == (9, 4)
    Path("mine/config.yaml").unlink()
    assert cli(f"experiment=rerun source={run.path}").metrics["reproduced"]


def test_the_name_config_means_the_users_file_only_if_there_is_one(cli):
    assert Settings.compose(config_name="config").n == 200
    write("config.yaml", "n: 7")
    assert (Settings.compose(config_name="config").n, Settings.compose().n) == (7, 200)


def test_a_path_in_a_file_chooses_the_dataset(cli):
    write("a.yaml", "dataset: {path: a.csv, target: y}")
    assert Settings.compose(config_name="a").read("dataset._target_") == "spikecli.data.File"
    write("b.yaml", "dataset: images\ndataset.path: a.npz")
    other = Settings.compose("dataset.path=b.npz", config_name="b")
    assert other.read("dataset._target_") == "spikecli.data.Images"


def test_a_files_keys_are_warned_of_unless_the_command_replaced_their_option(cli):
    write("a.yaml", f"{SMALL}kernel: matern\nkernel.nu: 2.5\ngamma: 0.1")
    assert cli("-cn a").err == "warning: The file's gamma has no effect on this run.\n"
    run = cli("-cn a kernel=laplace")
    assert (run.status, run.err) == (0, "")


@pytest.mark.slow
def test_a_file_holds_a_whole_sweep_and_an_edit_mixes_nothing(cli, capsys, monkeypatch):
    sweep = "hydra: {mode: MULTIRUN, sweep: {dir: out}, sweeper: {params: {seed: '0,1'}}}\n"
    write("a.yaml", f"{SMALL}{sweep}rho: 1\nplots: false")
    run_job = worker.run_job

    def edit_and_run(*arguments):
        write("a.yaml", f"{SMALL}{sweep}rho: 2\nplots: false")
        return run_job(*arguments)

    monkeypatch.setattr(worker, "run_job", edit_and_run)
    assert main(["--config-name", "a.yaml"]) == 0
    assert spikecli.load("out").tables["summary"]["rho"].tolist() == [1, 1]
    assert "If you trust that, give it again" in cli("resume=out seed=2").err
    resumed = cli("resume=out seed=2 --config-dir .")
    assert "now gives another rho" in resumed.err
    assert dict(resumed.table("aggregate")[["rho", "seeds"]].to_numpy()) == {1: 2, 2: 1}
    assert main(["-cn", "a", "--run", "hydra.run.dir=one"]) == 0
    assert spikecli.load("one").metrics["rho"] == 2


def test_a_sweep_finds_its_file_in_a_moved_project(cli, tmp_path, monkeypatch):
    Path("before").mkdir()
    monkeypatch.chdir("before")
    write("mine/a.yaml", f"{SMALL}rho: 1\nplots: false")
    assert main(["-m", "-cn", "mine/a", "hydra.sweep.dir=out"]) == 0
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(Path("before").rename("after"))
    assert "Running 1 of 2" in cli("resume=out seed=0,1 --config-dir mine").out


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("n: [1", "Cannot read .*a.yaml"),
        ("n: 1\nn: 2", "duplicate key n"),
        ("- n", "must hold keys"),
        ("kernel: laplce", "kernel=laplce is not allowed"),
        ("rh0: 1", "Did you mean rho"),
        ("defaults: [a]", "includes itself"),
        ("defaults: [absent]", "absent"),
        ("resume: out", "on the command line"),
        ("hydra: {searchpath: [here]}", "--config-dir"),
    ],
)
def test_a_faulty_file_is_refused_by_name(cli, text, words):
    write("a.yaml", text)
    with pytest.raises(InputError, match=words):
        Settings.compose(config_name="a")
