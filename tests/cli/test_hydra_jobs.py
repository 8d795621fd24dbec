"""What Hydra gives a running job: variables, its own values, a directory and callbacks."""

import os
import pickle
import sys
from pathlib import Path
from typing import ClassVar

import cloudpickle
import pytest
from hydra.experimental.callback import Callback

from spikecli.cli import worker
from spikecli.config.loader import Loader
from spikecli.config.settings import Settings
from spikecli.experiments.job import check_job

SMALL = "n=9 n_test=5 threads=1"


def write_rows():
    Path("data.csv").write_text("x,y\n" + "".join(f"{i},{i % 3}\n" for i in range(12)))


def test_a_run_records_the_values_of_variables_and_of_hydra(cli, monkeypatch):
    write_rows()
    monkeypatch.setenv("HEIGHT", "1e-1")
    monkeypatch.setenv("COLUMN", "y")
    data = "dataset.path=${hydra:runtime.cwd}/data.csv dataset.target=${oc.env:COLUMN}"
    run = cli(f"{data} rho=${{oc.env:HEIGHT}} gamma=${{rho}}")
    assert run.metrics["rho"] == 0.1
    settings = run.json("run.json")["settings"]
    assert (settings["rho"], settings["gamma"]) == (0.1, "${rho}")
    assert settings["dataset"]["path"] == str(Path("data.csv").absolute())
    monkeypatch.delenv("HEIGHT")
    assert cli(f"experiment=rerun source={run.path}").metrics["reproduced"]


def test_a_variable_means_what_it_would_on_the_command_line(monkeypatch):
    monkeypatch.setenv("TEXT", "1e1")
    keys = ("n", "dataset.path", "dataset.target")
    settings = Settings.compose(*(f"{key}=${{oc.env:TEXT}}" for key in keys))
    assert [settings.read(key) for key in keys] == [10, "1e1", "1e1"]


def test_a_changed_variable_makes_other_jobs(cli, monkeypatch):
    monkeypatch.setenv("HEIGHT", "1")
    first = cli(f"-m {SMALL} rho=${{oc.env:HEIGHT}} seed=0,1")
    assert "Running 0 of 2" in cli(f"resume={first.path}").out
    next(first.path.glob("*/metrics.json")).unlink()
    monkeypatch.setenv("HEIGHT", "2")
    kept = cli(f"resume={first.path}")
    assert (kept.table("summary")["rho"].tolist(), "warning" in kept.err) == ([1, 1], False)
    resumed = cli(f"resume={first.path} rho=${{oc.env:HEIGHT}}")
    assert sorted(map(tuple, resumed.table("summary")[["rho", "rho_used", "seed"]].to_numpy())) == [
        (rho, rho, seed) for rho in (1, 2) for seed in (0, 1)
    ]


def test_a_jobs_number_can_be_read(cli, monkeypatch):
    ranks, run_job = [], worker.run_job

    def note_and_run(*arguments):
        ranks.append(os.environ["RANK"])
        return run_job(*arguments)

    monkeypatch.setattr(worker, "run_job", note_and_run)
    numbered = "+hydra.job.env_set={RANK:${hydra:job.num},ID:${hydra:job.id}} seed=${oc.env:RANK}"
    batches = "hydra.sweeper.max_batch_size=1"
    run = cli(f"-m {SMALL} 'rho=sort(range(1,5,3),reverse=true)' {numbered} {batches}")
    assert run.table("summary")[["rho", "seed"]].to_numpy().tolist() == [[4, 0], [1, 1]]
    assert ranks == ["0", "1"]


@pytest.mark.parametrize("flag", ["", "-m"])
def test_relative_paths_survive_a_change_of_directory(cli, tmp_path, flag):
    write_rows()
    run = cli(f"{flag} dataset.path=data.csv dataset.target=y rho=1 hydra.job.chdir=true")
    assert run.status == 0, run.err
    (record,) = run.path.rglob("run.json")
    assert run.json(record)["working_directory"] == str(tmp_path) == str(Path.cwd())


class Witness(Callback):
    seen: ClassVar[list] = []

    def on_job_end(self, config, job_return, **more):
        is_completed = job_return.status.name == "COMPLETED"
        self.seen.append(job_return.return_value["lr"] if is_completed else job_return.status.name)


@pytest.mark.parametrize(
    ("line", "expected"),
    [("estimator.lr=99", ["FAILED"]), ("-m estimator.lr=99,0.1", ["FAILED", 0.1])],
)
def test_callbacks_see_which_jobs_failed(cli, monkeypatch, line, expected):
    Path("witness.py").write_text(f"import sys\nWitness = sys.modules['{__name__}'].Witness")
    monkeypatch.setattr(Witness, "seen", [])
    callback = "+hydra.callbacks.mine._target_=witness.Witness"
    run = cli(f"{line} {SMALL} rho=1 estimator=gradient_descent {callback}")
    assert (run.status, run.err.count("error: "), Witness.seen) == (1, 1, expected)


def test_a_worker_can_import_the_users_callbacks_once_it_has_the_loader(cli, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    sent = cloudpickle.dumps(Loader([folder]))
    assert str(folder) not in sys.path
    pickle.loads(sent)
    assert str(folder) in sys.path


def test_an_idle_key_is_warned_of_before_the_work(cli, monkeypatch):
    def interrupt(*arguments, **named):
        raise KeyboardInterrupt

    monkeypatch.setattr("spikecli.experiments.fit.FitExperiment.analyse", interrupt)
    assert cli("schedule.lr=0.1").err.startswith("warning: schedule.lr=0.1 has no effect")
    monkeypatch.setattr("spikecli.cli.launch.SweepLauncher.launch", interrupt)
    warnings = cli("-m schedule.lr=0.1,0.2 rho=1,theory theory.constant=2").err.splitlines()
    assert warnings[:-1] == ["warning: schedule.lr has no effect on any job of this sweep."]


@pytest.mark.parametrize(
    ("line", "idle"),
    [
        ("experiment=activation activation=relu", "seed=1 repeats=2 task=regress std=true"),
        ("experiment=grid seed=1 repeats=2 task=regress", "std=true"),
        ("experiment=path seed=1 repeats=2 task=regress", "std=true"),
        ("experiment=spectrum seed=1 repeats=2 task=regress", "std=true"),
        ("seed=1 repeats=2 task=regress std=true", ""),
    ],
)
def test_the_check_knows_which_keys_of_the_draws_are_idle(line, idle):
    assert check_job(Settings.compose(*line.split(), *idle.split())) == idle.split()


def test_a_batch_size_alone_makes_no_sweep(cli):
    assert cli(f"{SMALL} rho=1 hydra.sweeper.max_batch_size=1").metrics["rho"] == 1
