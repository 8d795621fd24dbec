"""Nothing is lost or mixed when runs collide, inputs change, or files are damaged."""

import errno
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import spikecli
from spikecli.cli import commands, main
from spikecli.core.errors import InputError, SpikeWarning
from spikecli.experiments.fit import FitExperiment
from spikecli.runs import files
from spikecli.runs.directory import RunDirectory
from spikecli.runs.lock import locked

SMALL = "n=9 n_test=9 estimator=nearest threads=1"
ON_FILE = "dataset.path=data.csv dataset.target=y estimator=nearest threads=1"
NOBODY = 65534

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's permissions and locks")


def write_rows(scale, name="data.csv"):
    Path(name).write_text("x,y\n" + "".join(f"{i},{scale * (i % 3)}\n" for i in range(20)))


def statuses(run):
    return run.table("summary")["status"].tolist()


def job_paths(run):
    return [run.path / name for name in run.json("sweep.json")["jobs"]]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def command(line):
    return main([*line.split(), "plots=false"])


def after_call(monkeypatch, owner, name, action):
    """Do `action` once, as soon as the first call of a method has returned."""
    method = getattr(owner, name)

    def once(*arguments):
        monkeypatch.setattr(owner, name, method)
        outcome = method(*arguments)
        action()
        return outcome

    monkeypatch.setattr(owner, name, once)


@contextmanager
def held_elsewhere(directory):
    """Another thread's lock is as foreign as another process's."""
    with ThreadPoolExecutor(1) as other:
        lock = locked(directory)
        other.submit(lock.__enter__).result()
        try:
            yield
        finally:
            other.submit(lock.__exit__, None, None, None).result()


@pytest.fixture
def unprivileged(cli, monkeypatch):
    """A context in which permissions bind, even for root, in a folder that its user owns."""

    @contextmanager
    def as_a_user():
        if os.getuid():
            yield
            return
        for path in [Path(), *Path().rglob("*")]:
            os.chown(path, NOBODY, -1)
        os.setresuid(NOBODY, NOBODY, 0)
        try:
            yield
        finally:
            os.setresuid(0, 0, 0)

    with tempfile.TemporaryDirectory() as folder, monkeypatch.context() as patch:
        patch.chdir(folder)
        yield as_a_user


@pytest.mark.parametrize("first", ["hydra.run.dir=one", "-m hydra.sweep.dir=one"])
def test_a_second_command_in_a_busy_directory_is_refused(cli, monkeypatch, capsys, first):
    seen = {}  # A sweep would take a failed assertion for its job's error.

    def start_others():
        before = contents("one")
        second = "resume=one" if "-m" in first else "experiment=compare n=20 hydra.run.dir=one"
        with ThreadPoolExecutor(1) as other:
            seen["status"] = other.submit(command, second).result()
            seen["is_untouched"] = contents("one") == before
            seen["raised"] = type(other.submit(spikecli.run, "n=9", directory="one").exception())

    after_call(monkeypatch, FitExperiment, "analyse", start_others)
    assert command(f"{SMALL} {first}") == 0
    assert seen == {"status": 1, "is_untouched": True, "raised": InputError}
    assert "one is in use by another run" in capsys.readouterr().err


@posix_only
def test_a_lock_ends_with_a_killed_process(cli):
    Path("one").mkdir()
    hold = "import fcntl; f = open('one/.lock', 'w'); fcntl.flock(f, 2); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-S", "-c", hold], **pipes) as holder:
        holder.stdout.readline()
        assert command(f"{SMALL} hydra.run.dir=one") == 1
        holder.kill()
    assert command(f"{SMALL} hydra.run.dir=one") == 0


@posix_only
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_without_locks_a_finished_result_still_stays(cli, monkeypatch, capsys, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    finish_first = lambda: spikecli.run("n=5", "rho=1", "plots=false", directory="one")  # noqa: E731
    after_call(monkeypatch, FitExperiment, "analyse", finish_first)
    assert command(f"{SMALL} hydra.run.dir=one") == 1
    shown = capsys.readouterr().err
    assert "has no locks" in shown
    assert "already holds results" in shown
    assert spikecli.load("one").metrics["n_train"] == 5
    assert not Path("one/error.json").exists()


def test_resume_leaves_a_running_job_alone_and_clears_a_killed_one(cli):
    first = cli(f"-m {SMALL} seed=0,1,2")
    running, killed, finished = job_paths(first)
    for job in (running, killed):
        (job / "metrics.json").unlink()
    for folder in (running, killed, finished, first.path):
        (folder / ".fit.csv.77.partial").write_text("x")
    with held_elsewhere(running):
        resumed = cli(f"resume={first.path}")
    assert "Running 1 of 3" in resumed.out
    assert "still running" in resumed.err
    assert statuses(resumed) == ["unfinished", "ok", "ok"]
    assert [path.parent for path in first.path.rglob("*.partial")] == [running]


def test_a_killed_runs_files_do_not_pass_for_the_next_ones(cli):
    assert command(f"{SMALL} hydra.run.dir=one") == 0
    Path("one/metrics.json").rename("one/.metrics.json.77.partial")
    Path("one/mine.csv").write_text("kept")
    assert command("experiment=activation activation=relu hydra.run.dir=one") == 0
    assert spikecli.load("one").model is None
    tables = {path.stem for path in Path("one").glob("*.csv")}
    assert tables == {"activation", "coefficients", "mine"}
    assert not list(Path("one").glob("*.partial"))


@pytest.mark.slow
@posix_only
def test_a_read_only_directory_gets_one_message(unprivileged, capsys):
    assert command(f"-m {SMALL} hydra.sweep.dir=sweep") == 0
    capsys.readouterr()
    Path("empty").mkdir()
    Path("failed").mkdir()
    Path("failed/spikecli.log").touch()
    for path in ("empty", "failed/spikecli.log", "sweep"):
        Path(path).chmod(0o555)
    places = [f"hydra.run.dir={name}" for name in ("empty", "empty/new", "failed")]
    with unprivileged():
        for place in (*places, "-m hydra.sweep.dir=empty", "resume=sweep"):
            assert command(f"{SMALL} {place}") == 1
            (line,) = capsys.readouterr().err.splitlines()
            assert line.startswith("error: Cannot write to")
        assert spikecli.load("sweep").metrics["ok"] == 1


@pytest.mark.slow
@posix_only
def test_a_read_only_job_is_set_aside_unless_it_is_finished(unprivileged, capsys):
    assert command(f"-m {SMALL} seed=0,1,2,3 hydra.sweep.dir=sweep") == 0
    finished, read_only, with_log, closed = sorted(Path("sweep").glob("*/"))
    for job in (read_only, with_log):
        (job / "metrics.json").unlink()
    modes = {finished: 0o555, read_only: 0o555, with_log / "spikecli.log": 0o444, closed: 0}
    with unprivileged():
        for path, mode in modes.items():
            path.chmod(mode)
        assert command("resume=sweep") == 0
    assert "Running 3 of 4" in capsys.readouterr().out
    for job in (read_only, closed):
        assert len(list(Path("sweep").glob(f"{job.name}.damaged.*"))) == 1
    assert len(list(Path("sweep").glob(f"damaged/*/{with_log.name}/fit.csv"))) == 1


@pytest.mark.slow
def test_damaged_jobs_are_reported_set_aside_and_redone(cli):
    damages = [
        ("metrics.json", ""),
        ("metrics.json", "[]"),
        ("metrics.json", "{}"),
        ("run.json", "[]"),
        ("run.json", '{"format_version": 1}'),
        ("repeats.csv", "[]"),
        ("model.npz", ""),
        ("error.json", "[]"),
    ]
    first = cli(f"-m {SMALL} repeats=2 'seed=range({len(damages) + 1})'")
    *jobs, whole = job_paths(first)
    expected = first.table("summary")["test_mse"].tolist()
    for job, (name, text) in zip(jobs, damages, strict=True):
        (job / name).write_text(text)
    (jobs[-1] / "metrics.json").unlink()
    (whole / "predictions.csv").unlink()

    with pytest.warns(SpikeWarning, match="Left out as damaged"):
        loaded = spikecli.load(first.path)
    assert loaded.tables["summary"]["status"].tolist() == ["damaged"] * len(jobs) + ["ok"]
    assert loaded.tables["aggregate"]["test_mse"].item() == pytest.approx(expected[-1])

    resumed = cli(f"resume={first.path}")
    assert (resumed.status, resumed.table("summary")["test_mse"].tolist()) == (0, expected)
    (aside,) = first.path.glob("damaged/*")
    for job, (name, text) in zip(jobs, damages, strict=True):
        assert str(job / name) in resumed.err
        assert (aside / job.name / name).read_text() == text


def test_a_later_format_and_a_damaged_manifest_get_a_message_and_move_nothing(cli):
    first = cli(f"-m {SMALL}")
    (job_paths(first)[0] / "run.json").write_text('{"format_version": 99}')
    assert "Upgrade spikecli" in cli(f"resume={first.path}").err
    (first.path / "sweep.json").write_text("[]")
    assert "sweep.json: it holds no JSON object" in cli(f"resume={first.path}").err
    assert not (first.path / "damaged").exists()


@pytest.mark.slow
@pytest.mark.parametrize("moment", [(RunDirectory, "write"), (FitExperiment, "analyse")])
def test_a_file_that_changes_in_a_sweep_outdates_the_earlier_jobs(cli, monkeypatch, moment):
    write_rows(scale=1)
    after_call(monkeypatch, *moment, lambda: write_rows(scale=2))
    run = cli(f"-m {ON_FILE} seed=0,1")
    assert (run.status, statuses(run)) == (1, ["outdated", "ok"])
    assert run.table("aggregate")["test_mse"].item() == run.table("summary")["test_mse"][1]

    write_rows(scale=1)  # A job during which the file changed is of neither version.
    with pytest.warns(SpikeWarning, match="data.csv has changed"):
        again = spikecli.load(run.path).tables["summary"]["status"].tolist()
    assert again == (["ok", "outdated"] if moment[1] == "write" else ["outdated", "ok"])


@pytest.mark.slow
def test_a_search_names_no_best_among_different_inputs(cli, monkeypatch):
    write_rows(scale=1)
    after_call(monkeypatch, RunDirectory, "write", lambda: write_rows(scale=2))
    search = "hydra/sweeper=optuna objective=test_mse hydra.sweeper.n_trials=2"
    run = cli(f"-m {ON_FILE} {search} 'dataset.test_fraction=interval(0.2,0.5)'")
    assert (run.status, statuses(run)) == (1, ["outdated", "ok"])
    assert "none is named as the best" in run.err
    assert "The least" not in run.out


def test_a_call_keeps_the_jobs_that_another_listed_after_its_plan(cli, monkeypatch):
    first = cli(f"-m {SMALL} seed=0")
    resume = f"resume={first.path}"
    after_call(monkeypatch, commands, "plan_sweep", lambda: command(f"{resume} seed=1"))
    assert sorted(cli(f"{resume} seed=2").table("summary")["seed"]) == [0, 1, 2]


def test_a_job_whose_option_was_edited_since_the_plan_leaves_no_result(cli, monkeypatch):
    (option := Path("mine/kernel/own.yaml")).parent.mkdir(parents=True)
    option.write_text("_target_: spikecli.kernels.Laplace\nbandwidth: 1")
    edit = lambda: option.write_text("_target_: spikecli.kernels.Laplace\nbandwidth: 2")  # noqa: E731
    after_call(monkeypatch, RunDirectory, "write", edit)
    run = cli("-m --config-dir mine kernel=own n=9 n_test=9 threads=1 seed=0,1")
    assert (run.status, statuses(run)) == (1, ["ok", "unfinished"])
    assert "An option's file has changed" in run.err
    assert len(list(run.path.glob("*/metrics.json"))) == 1


def test_no_mean_outlives_its_jobs(cli):
    write_rows(scale=1)
    first = cli(f"-m {ON_FILE}")
    assert (first.path / "aggregate.csv").exists()
    Path("data.csv").write_text("x,z\n1,2\n")
    with pytest.warns(SpikeWarning, match="changed since the jobs read it"):
        assert spikecli.load(first.path).metrics["ok"] == 1
    assert statuses(cli(f"resume={first.path}")) == ["failed"]
    assert not (first.path / "aggregate.csv").exists()


@pytest.mark.slow
def test_reports_and_plots_leave_out_outdated_jobs(cli, monkeypatch):
    write_rows(scale=1)
    after_call(monkeypatch, RunDirectory, "write", lambda: write_rows(scale=2))
    run = cli(f"-m {ON_FILE} seed=0,1")
    Path("data.csv").unlink()
    monkeypatch.setattr("spikecli.plots.sweep.draw_sweep", lambda summary: {})
    report = cli(f"experiment=report source={run.path}")
    assert "Left out as outdated" in (report.path / "report.html").read_text("utf-8")
    plot = cli(f"experiment=plot source={run.path} experiment.x=estimator")
    assert plot.table("plot")["draws"].item() == 1
    assert "Left out as outdated" in plot.err
    assert plot.table("plot")["test_mse"].item() == run.table("summary")["test_mse"][1]


@pytest.mark.slow
def test_a_source_model_that_changes_outdates_its_predictions(cli, monkeypatch):
    models = []
    for scale in (1, 2):
        write_rows(scale)
        models.append(cli(ON_FILE).path / "model.npz")
    after_call(monkeypatch, RunDirectory, "write", lambda: shutil.copy(models[1], models[0]))
    run = cli(f"-m experiment=predict source={models[0].parent} dataset.path=data.csv seed=0,1")
    assert (run.status, statuses(run)) == (1, ["outdated", "ok"])
    assert "model.npz has changed" in cli(f"experiment=rerun source={job_paths(run)[0]}").err
    assert cli(f"resume={run.path}").table("summary")["test_mse"].nunique() == 1


def test_the_file_of_a_compared_method_is_hashed_too(cli):
    write_rows(scale=1)
    write_rows(scale=2, name="other.csv")
    methods = "{ridge:null,plain:null,other:'dataset.path=other.csv dataset.target=y'}"
    run = cli(f'{ON_FILE} experiment=compare "++experiment.methods={methods}"')
    assert run.status == 0, run.err
    assert str(Path("other.csv").absolute()) in run.json("run.json")["input_files"]


@pytest.mark.slow
@pytest.mark.parametrize("is_of_earlier_release", [False, True])
def test_a_moved_project_keeps_its_results_until_its_file_changes(
    cli, tmp_path, monkeypatch, is_of_earlier_release
):
    (tmp_path / "before").mkdir()
    monkeypatch.chdir("before")
    write_rows(scale=1)
    assert command(f"-m {ON_FILE} seed=0 hydra.sweep.dir=sweep") == 0
    (record,) = Path("sweep").glob("*/run.json")
    if is_of_earlier_release:
        fields = json.loads(record.read_text())
        del fields["input_names"]
        files.write_json(record, fields | {"format_version": 1})
    monkeypatch.chdir(tmp_path)
    Path("before").rename("after")
    assert "data.csv is gone" in cli("resume=after/sweep").err

    monkeypatch.chdir("after")
    kept = cli("resume=sweep")
    assert ("Running 0 of 1" in kept.out, kept.err) == (True, "")
    error = kept.table("summary")["test_mse"].item()
    write_rows(scale=2)
    resumed = cli("resume=sweep seed=0,1")
    assert resumed.table("summary")["test_mse"][0] == pytest.approx(4 * error)
    assert len(list(Path("sweep").glob("outdated/*/*/metrics.json"))) == 1


def test_a_plot_that_failed_is_in_the_record(cli, monkeypatch):
    monkeypatch.setattr(FitExperiment, "draw", lambda *_: 1 / 0)
    run = cli(SMALL, plots=True)
    assert run.status == 0
    assert "could not be drawn (ZeroDivisionError" in run.json("run.json")["warnings"][0]
