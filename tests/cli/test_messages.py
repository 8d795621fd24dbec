import os
import re
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest
from joblib import Parallel, delayed

import spikecli
from spikecli.cli.launch import SweepLauncher, _retire_joblib_workers
from spikecli.cli.messages import warnings_in_terminal
from spikecli.core.errors import note
from spikecli.data import Synthetic


@pytest.mark.slow
def test_a_worker_that_is_replaced_between_jobs_raises_no_alarm(capsys):
    def job():
        from joblib.externals.loky import process_executor

        process_executor._MEMORY_LEAK_CHECK_DELAY = -1
        process_executor._MAX_MEMORY_LEAK_SIZE = -float("inf")
        return os.getpid()

    _retire_joblib_workers()
    with warnings_in_terminal():
        workers = Parallel(2, "loky", batch_size=1)(delayed(job)() for _ in range(8))
    _retire_joblib_workers()
    assert len(set(workers)) > 2
    assert "worker" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("bandwidth=0.3", "Did you mean kernel.bandwidth?"),
        ("+lr=0.1", "Did you mean estimator.lr or schedule.lr?"),
        ("solver.bandwidth=2", "Did you mean kernel.bandwidth?"),
        ("'target=sin(3*x)'", "as in 'target.expression=sin(3*x1)'"),
        ("-m 'seed=range(a,b)'", "Cannot read 'seed=range(a,b)'"),
    ],
)
def test_a_slip_is_explained(cli, line, words):
    message = cli(line).err
    assert words in message
    assert "Exception" not in message


def test_a_key_that_an_option_interpolates_has_an_effect(cli):
    Path("mine/kernel").mkdir(parents=True)
    Path("mine/kernel/own.yaml").write_text("_target_: spikecli.kernels.Laplace\nbandwidth: ${n}")
    run = cli("--config-dir mine kernel=own dataset=digits dataset.n_train=40 n=50 d=3")
    assert [line for line in run.err.splitlines() if "no effect" in line] == [
        "warning: d=3 has no effect on this run."
    ]


@pytest.mark.slow
def test_a_note_is_shown_once_and_is_no_warning(cli, monkeypatch):
    load = Synthetic.load

    def noting(source, draw):
        note("3 rows were filled.")
        return load(source, draw)

    monkeypatch.setattr(Synthetic, "load", noting)
    small = "n=8 n_test=4 rho=1 repeats=2"
    run, sweep = cli(small), cli(f"-m {small} seed=0,1")
    assert run.err == re.sub("ok: .*\n", "", sweep.err) == "note: 3 rows were filled.\n"
    assert run.json("run.json")["notes"] == ["3 rows were filled."]
    assert run.json("run.json")["warnings"] == []
    for source in (run, sweep):
        page = cli(f"experiment=report source={source.path}").path / "report.html"
        assert page.read_text("utf-8").count("<p>3 rows were filled.</p>") == 1
    with warnings.catch_warnings(action="error"):
        spikecli.run(*small.split())


def test_submitit_finds_no_earlier_results_to_unpickle(tmp_path):
    launchers = [SweepLauncher(["launcher=slurm"], tmp_path, []) for _ in range(2)]
    first, second = (Path(own.config.hydra.launcher.submitit_folder) for own in launchers)
    assert first != second
    assert first.is_relative_to(tmp_path / ".submitit")


def test_slurm_gets_arrays_of_a_size_that_it_takes(tmp_path):
    batches = []

    def submit(batch, initial_job_idx):
        batches.append((initial_job_idx, len(batch)))
        if len(batches) == 1:
            raise RuntimeError("A job was killed.")

    launcher = SweepLauncher(["launcher=slurm"], tmp_path, [])
    launcher._launcher = SimpleNamespace(launch=submit)
    with pytest.raises(RuntimeError, match="killed"):
        launcher.launch([[f"seed={seed}"] for seed in range(2500)])
    assert batches == [(0, 1000), (1000, 1000), (2000, 500)]
