import errno
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import pandas as pd
import pytest
from scipy import stats

import spikecli
from spikecli.cli import main
from spikecli.config.overrides import prepare
from spikecli.plots.sweep import draw_sweep
from spikecli.runs import files

SMALL = "n=20 n_test=30 threads=1"


def numbers(run):
    """The summary without its timings, in an order that does not depend on the grid's."""
    summary = run.table("summary").set_index("job").sort_index().sort_index(axis=1)
    return summary.drop(columns=["fit_seconds", "predict_seconds"])


def finish_times(path):
    return {job: job.stat().st_mtime_ns for job in path.glob("*/metrics.json")}


def write_rows(name, scale):
    Path(name).write_text("x,y\n" + "".join(f"{i},{scale * (i % 3)}\n" for i in range(20)))


@pytest.mark.slow
def test_failed_jobs_are_recorded_beside_the_result(cli):
    run = cli(f"-m {SMALL} rho=1 estimator=gradient_descent estimator.lr=-1,0.1,1000", plots=True)
    summary = run.table("summary")
    assert run.status == 1
    assert summary["status"].tolist() == ["failed", "ok", "failed"]
    assert "positive" in summary["error"][0]
    assert "unstable" in summary["error"][2]
    assert summary["excess_risk"].notna().tolist() == [False, True, False]
    assert (run.path / "plots/summary.png").exists()


@pytest.mark.slow
def test_seeds_are_aggregated_with_intervals(cli):
    run = cli(f"rho=1,auto {SMALL} -m seed=0,1,2")
    summary, aggregate = run.table("summary"), run.table("aggregate")
    assert aggregate["rho"].tolist() == ["1", "auto"]
    assert summary["rho_used"][:3].tolist() == [1, 1, 1]
    risks = summary["excess_risk"][3:]
    interval = stats.ttest_1samp(risks, 0).confidence_interval()
    row = aggregate.iloc[1][["excess_risk", "excess_risk_low", "excess_risk_high"]]
    assert row.tolist() == pytest.approx([risks.mean(), *interval])


@pytest.mark.slow
def test_two_swept_keys_make_a_heat_map(cli, monkeypatch):
    drawn = {}
    monkeypatch.setattr("spikecli.plots.style.save", lambda figures, folder: drawn.update(figures))
    run = cli(f"-m {SMALL} rho=10,0.1 gamma=0.1,0.01", plots=True)
    cells = run.table("summary").pivot(index="gamma", columns="rho", values="excess_risk")
    assert drawn["summary"].axes[0].images[0].get_array().tolist() == cells.to_numpy().tolist()


def test_log_spaced_values():
    assert prepare(["rho=log:1e-2:1:3", "n=log:100:1000:3"], True) == [
        "rho=0.01,0.1,1",
        "n=100,316,1000",
    ]


@pytest.mark.parametrize(
    "grid", ["rho=0,001", "kernel=laplace,nope", "+rh0=1,2", "rho=log:0:1:3", "n=0 seed=0,1"]
)
def test_a_mistake_in_the_grid_is_refused_before_any_job(cli, grid):
    run = cli(f"-m {grid}")
    assert (run.status, run.err.count("\n")) == (1, 1)
    assert not run.path.exists()


def test_two_sweeps_in_one_second_both_survive(cli, monkeypatch):
    class OneSecond:
        @staticmethod
        def now():
            return pd.Timestamp.now().replace(hour=1, minute=2, second=3)

    monkeypatch.setattr("hydra.core.utils.datetime", OneSecond)
    for rho in (1, 2):
        assert main(["-m", f"rho={rho}", "plots=false", *SMALL.split()]) == 0
    assert len(list(Path("outputs").glob("*/01-02-03*/*/metrics.json"))) == 2


@pytest.mark.slow
def test_resume_keeps_finished_jobs_of_a_reordered_and_extended_grid(cli):
    first = cli(f"-m {SMALL} rho=1,2")
    before = finish_times(first.path)
    resumed = cli(f"resume={first.path} seed=1,0 rho=2.0,1 {SMALL}")
    assert len(before) == 2
    assert "Running 2 of 4 jobs" in resumed.out
    assert before.items() < finish_times(first.path).items()
    pd.testing.assert_frame_equal(
        numbers(resumed), numbers(cli(f"-m {SMALL} rho=1,2 seed=0,1")), check_dtype=False
    )


@pytest.mark.slow
def test_resume_redoes_a_job_whose_file_changed(cli):
    write_rows("data.csv", scale=1)
    first = cli("-m dataset.path=data.csv dataset.target=y rho=1")
    error = first.table("summary")["test_mse"].item()
    write_rows("data.csv", scale=2)
    assert cli(f"resume={first.path}").table("summary")["test_mse"].item() == pytest.approx(
        4 * error
    )


@pytest.mark.slow
@pytest.mark.parametrize("mishap", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_half_written_job_never_counts_as_finished(cli, monkeypatch, mishap):
    write_json, finished = files.write_json, []

    def fail_second_job(path, content):
        if path.name == "metrics.json":
            finished.append(path)
            if len(finished) == 2:
                raise mishap
        write_json(path, content)

    monkeypatch.setattr(files, "write_json", fail_second_job)
    broken = cli(f"-m {SMALL} rho=1,2")
    assert broken.status != 0
    assert (broken.table("summary")["status"] == "ok").tolist() == [True, False]
    assert not (finished[1].parent / "predictions.csv").exists()
    resumed = cli(f"resume={broken.path}")
    assert resumed.status == 0
    pd.testing.assert_frame_equal(numbers(resumed), numbers(cli(f"-m {SMALL} rho=1,2")))


@pytest.mark.slow
def test_a_killed_sweep_resumes_to_the_same_summary(cli):
    grid, path = f"{SMALL} rho=1,2 seed=0,1,2", Path("killed")
    command = [sys.executable, "-m", "spikecli", "-m", "plots=false", f"hydra.sweep.dir={path}"]
    with subprocess.Popen([*command, *grid.split()], stdout=subprocess.DEVNULL) as sweep:
        while len(finish_times(path)) < 2 and sweep.poll() is None:
            time.sleep(0.01)
        sweep.kill()
    assert sweep.returncode == -signal.SIGKILL
    assert 2 <= len(finish_times(path)) < 6
    pd.testing.assert_frame_equal(numbers(cli(f"resume={path}")), numbers(cli(f"-m {grid}")))


@pytest.mark.parametrize(
    "launcher",
    [
        "launcher=joblib hydra.launcher.n_jobs=2",
        "hydra/launcher=submitit_local",
        pytest.param(
            "launcher=slurm hydra.launcher.cpus_per_task=1 hydra.launcher.mem_gb=2",
            marks=pytest.mark.slurm,
        ),
    ],
)
@pytest.mark.slow
def test_launchers_give_the_same_numbers_and_errors(cli, launcher):
    Path("mine/kernel").mkdir(parents=True)
    Path("mine/kernel/mine.yaml").write_text("_target_: launched.Mine")
    Path("mine/launched.py").write_text(
        "from spikecli.kernels import Laplace\nclass Mine(Laplace): ...\n"
    )
    grid = "-m --config-dir mine kernel=mine spike=laplace n=300 n_test=30 threads=1 rho=auto,-1"
    launched = cli(f"{grid} {launcher}")
    assert launched.table("summary")["status"].tolist() == ["ok", "failed"], launched.err
    pd.testing.assert_frame_equal(numbers(launched), numbers(cli(grid)), check_exact=True)


@pytest.mark.slow
def test_a_second_joblib_sweep_in_one_process_reads_its_own_folder(cli, tmp_path, monkeypatch):
    errors = []
    for scale in (1, 2):
        folder = tmp_path / f"scale{scale}"
        folder.mkdir()
        monkeypatch.chdir(folder)
        write_rows("data.csv", scale)
        grid = "-m dataset.path=data.csv dataset.target=y rho=1"  # Only one worker loads torch.
        run = cli(f"{grid} launcher=joblib hydra.launcher.n_jobs=2")
        assert run.status == 0, run.err
        errors.append(run.table("summary")["test_mse"].to_numpy())
    assert errors[1] == pytest.approx(4 * errors[0])


@pytest.mark.slow
def test_joblib_workers_share_the_cores(cli, monkeypatch):
    monkeypatch.setattr("spikecli.cli.worker.usable_cores", lambda: 2)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    # joblib's own workers would not see the line above.
    monkeypatch.setattr(joblib.Parallel, "__call__", lambda _, calls: [f(*a) for f, a, _ in calls])
    for workers, threads in ((-1, 1), (2, 1), (1, 2)):
        run = cli(f"-m n=9 n_test=9 rho=1 launcher=joblib hydra.launcher.n_jobs={workers}")
        assert run.json(f"{run.table('summary')['job'].item()}/run.json")["threads"] == threads


@pytest.mark.slurm
def test_the_gpu_preset_asks_slurm_for_a_gpu(cli):
    small_node = "hydra.launcher.cpus_per_task=1 hydra.launcher.mem_gb=2"
    run = cli(f"-m {SMALL} rho=1 launcher=slurm_gpu {small_node}")
    (script,) = run.path.glob(".submitit/*/*_submission.sh")
    assert "--gres=gpu:1" in script.read_text()
    assert run.status == 0, run.err


@pytest.mark.slow
def test_resume_changes_only_the_keys_that_it_is_given(cli):
    first = cli(f"-m {SMALL} rho=1,2")
    resumed = cli(f"resume={first.path} seed=0,1")
    assert "Running 2 of 4 jobs" in resumed.out
    assert set(resumed.table("summary")["n_train"]) == {20}


@pytest.mark.slow
def test_resume_alone_finishes_the_jobs_of_earlier_grids(cli):
    first = cli(f"-m {SMALL} rho=1,2")
    next(first.path.glob("*/metrics.json")).unlink()
    assert "unfinished" in cli(f"resume={first.path} rho=3").out
    assert cli(f"resume={first.path}").table("summary")["status"].tolist() == ["ok"] * 3


@pytest.mark.slow
def test_a_summary_never_mixes_two_versions_of_a_file(cli):
    write_rows("data.csv", scale=1)
    first = cli("-m dataset.path=data.csv dataset.target=y rho=1")
    write_rows("data.csv", scale=2)
    summary = cli(f"resume={first.path} rho=2").table("summary")
    assert summary["status"].tolist() == ["ok", "unfinished"]
    assert len(list(first.path.glob("outdated/*/*/metrics.json"))) == 1


@pytest.mark.slow
def test_resume_refuses_to_read_a_relative_path_from_elsewhere(cli, monkeypatch):
    write_rows("data.csv", scale=1)
    first = cli("-m dataset.path=data.csv dataset.target=y rho=1")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    write_rows("data.csv", scale=2)
    assert "Resume it from there" in cli(f"resume={first.path} rho=1,2").err


@pytest.mark.slow
def test_a_sweep_of_comparisons_is_summed_up_by_its_risk(cli):
    assert "rho  method  excess_risk" in cli(f"-m {SMALL} experiment=compare rho=1,2").out


@pytest.mark.slow
def test_a_number_is_one_setting_however_it_is_typed(cli):
    first = cli("-m n=30,20 rho=1 seed=0,1 n_test=30")
    run = cli(f"resume={first.path} n=3e1,20 rho=1.0 seed=2,3")
    aggregate, summary = run.table("aggregate").set_index("n"), run.table("summary")
    assert "rho" not in run.json("sweep.json")["keys"]
    assert aggregate["seeds"].to_dict() == {30: 4, 20: 4}
    expected = summary.loc[summary["n"] == 30, "excess_risk"].mean()
    assert aggregate.loc[30, "excess_risk"] == pytest.approx(expected)


@pytest.mark.slow
def test_close_settings_get_a_cell_each(cli):
    run = cli(f"-m {SMALL} rho=1.00001,1.00002 d=1,2")
    (image,) = draw_sweep(spikecli.load(run.path))["summary"].axes[0].images
    assert sorted(image.get_array().ravel()) == sorted(run.table("summary")["excess_risk"])


@pytest.mark.slow
def test_resume_names_and_drops_stored_keys(cli):
    path = cli(f"-m {SMALL} kernel.bandwidth=2 seed=0,1").path
    assert "has stored" in cli(f"resume={path} kernel=spiky_ntk").err
    assert "leave out hydra.sweep.dir" in cli(f"resume={path} hydra.sweep.dir=other").err
    run = cli(f"resume={path} kernel=spiky_ntk '~kernel.bandwidth'")
    assert (run.status, len(run.table("summary"))) == (0, 4)
    assert "every job is a new one" in cli(f"resume={path} threads=2").err


@pytest.mark.parametrize(("workers", "cause"), [("0", "1 or more"), ("two", "Integer")])
def test_a_bad_number_of_workers_is_refused(cli, workers, cause):
    run = cli(f"-m {SMALL} launcher=joblib hydra.launcher.n_jobs={workers} seed=0,1")
    assert (run.status, run.path.exists()) == (1, False)
    assert cause in run.err
