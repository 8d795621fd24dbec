from pathlib import Path

import pytest
import yaml

import spikecli
from spikecli.cli import worker
from spikecli.config.grid import search_space
from spikecli.plots.sweep import draw_sweep

pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
# Optuna 2 calls SQLAlchemy in ways that its next version drops.
pytestmark = pytest.mark.filterwarnings("ignore:Deprecated API features:DeprecationWarning")

SEARCH = "-m hydra/sweeper=optuna n=9 n_test=9 threads=1"
HEIGHTS = "'rho=tag(log,interval(0.01,100))'"


def results(run):
    return yaml.safe_load((run.path / "optimization_results.yaml").read_text())


@pytest.mark.slow
def test_a_search_reports_its_best_trial_and_resumes(cli):
    learning = "hydra.sweeper.sampler.n_startup_trials=2 hydra.sweeper.n_trials=3"
    run = cli(f"{SEARCH} objective=test_mse {HEIGHTS} {learning} hydra.sweeper.n_jobs=1")
    assert (run.status, "warning" in run.err) == (0, False)
    trials = run.table("summary")
    best = trials.loc[trials["test_mse"].idxmin()]
    assert trials["rho"].nunique() == 3
    assert results(run)["best_params"] == {"rho": best["rho_used"]}
    assert results(run)["best_value"] == best["test_mse"]
    resumed = cli(f"resume={run.path} hydra.sweeper.n_trials=4")
    assert resumed.err.count("ok: ") == 1
    assert resumed.table("summary")["job"][:3].tolist() == trials["job"].tolist()
    (ax,) = draw_sweep(spikecli.load(run.path))["summary"].axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("rho", "test MSE")


@pytest.mark.slow
def test_an_edit_of_the_file_does_not_reach_a_running_search(cli, monkeypatch):
    Path("a.yaml").write_text("gamma: 0.1")
    run_job = worker.run_job

    def edit_and_run(*arguments):
        Path("a.yaml").write_text("gamma: 0.2")
        return run_job(*arguments)

    monkeypatch.setattr(worker, "run_job", edit_and_run)
    trials = "hydra.sweeper.n_trials=2 hydra.sweeper.n_jobs=1"
    run = cli(f"{SEARCH} -cn a objective=test_mse {HEIGHTS} {trials}")
    assert run.table("summary")["gamma"].tolist() == [0.1, 0.1]


@pytest.mark.slow
def test_a_substitute_is_no_candidate(cli):
    line = f"{SEARCH} objective=test_mse kernel=gaussian hydra.sweeper.direction=maximize"
    space = "kernel.bandwidth=0.1,1e4 hydra.sweeper.n_trials=4 hydra.sweeper.max_failure_rate=1"
    run = cli(f"{line} {space}")
    trials = run.table("summary").set_index("kernel.bandwidth")
    assert trials["substitute"].to_dict() == {0.1: False, 1e4: True}
    assert trials["test_mse"].idxmax() == 1e4
    assert results(run)["best_params"] == {"kernel.bandwidth": 0.1}
    assert "The largest test_mse" in run.out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{SEARCH} {HEIGHTS}", "needs objective=<metric>"),
        (f"{SEARCH} objective=test_mse", "needs a key to search"),
        (f"{SEARCH} {HEIGHTS} objective=[a,b]", "an entry for each objective"),
        (f"{SEARCH} {HEIGHTS} objective=a hydra.sweeper.n_trials=10000000", "100,000"),
        (f"{SEARCH} {HEIGHTS} objective=tset_mse hydra.sweeper.n_jobs=1", "test_mse, "),
        (f"{SEARCH} 'rho=interval(-2,-1)' objective=test_mse", "max_failure_rate=1"),
        (f"{SEARCH} rho=1,2 objective=a hydra/sweeper/sampler=grid", "-m alone runs a grid"),
        ("-m rho=1,2 objective=test_mse", "what hydra/sweeper=optuna optimises"),
    ],
)
def test_a_search_that_cannot_work_says_why(cli, line, words):
    run = cli(line)
    assert run.status == 1
    assert words in run.err.splitlines()[-1]


def test_optuna_is_given_the_values_that_a_grid_has():
    from hydra_plugins.hydra_optuna_sweeper._impl import create_params_from_overrides

    typed = ["seed=range(0,9,3)", "kernel=glob(*laplace)", "rho=range(0,1,0.5)", "n=9"]
    space, fixed = create_params_from_overrides(search_space(typed, []))
    assert (space["seed"].low, space["seed"].high, space["seed"].step, fixed) == (0, 6, 3, {})
    assert space["kernel"].choices == ("laplace", "spiky_laplace")
    assert space["rho"].choices == (0, 0.5)
