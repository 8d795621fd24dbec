import hashlib
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from spikecli.cli import main
from spikecli.config.groups import GROUPS, options

SMALL = "n=30 n_test=50"


@pytest.mark.slow
def test_the_main_job_leaves_its_files_in_a_timestamped_directory(cli):
    assert main(["kernel=spiky_laplace", "rho=1e-3", "n_test=100"]) == 0
    (directory,) = Path("outputs").glob("????-??-??/??-??-??.*")
    names = {str(path.relative_to(directory)) for path in directory.rglob("*.*")}
    assert names >= {"metrics.json", "predictions.csv", "fit.csv", "model.npz", "run.json"}
    assert names >= {"plots/fit.png", "plots/fit.pdf", ".hydra/config.yaml", "spikecli.log"}


def test_metrics_follow_from_the_predictions(cli):
    run = cli("n=3e1 n_test=1e2 rho=0.5 gamma=0.05")
    table, metrics = run.table("predictions"), run.metrics
    assert list(table) == ["x1", "x2", "y", "prediction", "signal", "spike", "truth"]
    assert len(table) == 100
    assert (table["signal"] + table["spike"] == table["prediction"]).all()
    assert metrics["test_mse"] == pytest.approx(((table["prediction"] - table["y"]) ** 2).mean())
    assert metrics["excess_risk"] == pytest.approx(
        ((table["prediction"] - table["x1"]) ** 2).mean()
    )
    assert (metrics["rho"], metrics["gamma"], metrics["format_version"]) == (0.5, 0.05, 2)


def test_methods_see_the_same_draw_and_a_thin_spike_is_ridge_regression(cli):
    spiky = cli(f"{SMALL} rho=2 spike=dirac").table("predictions")
    ridge = cli(f"{SMALL} rho=2 kernel=laplace estimator=ridge").table("predictions")
    np.testing.assert_allclose(spiky, ridge, rtol=0, atol=1e-12)


def test_repeats_are_averaged(cli):
    run = cli(f"{SMALL} rho=1 repeats=3")
    risks = run.table("repeats")["excess_risk"]
    assert risks.nunique() == 3
    assert run.metrics["excess_risk"] == pytest.approx(risks.mean())
    assert risks[0] == cli(f"{SMALL} rho=1").metrics["excess_risk"]


def test_the_curve_passes_through_the_training_points(cli):
    curve = cli(f"{SMALL} rho=1 gamma=1e-12").table("fit").dropna(subset="y")
    assert len(curve) == 30
    np.testing.assert_allclose(curve["prediction"], curve["y"], rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("overrides", "view"),
    [
        ("dataset=ball", "curve"),
        ("dataset=cap", "curve"),
        ("d=2", "globe"),
        ("dataset=cap d=2 spike=none estimator=ridge", "disc"),
        ("d=3", "scatter"),
    ],
)
@pytest.mark.slow
def test_the_plot_suits_the_data(cli, overrides, view):
    run = cli(f"{SMALL} rho=1 {overrides}", plots=True)
    assert run.json("run.json")["labels"]["view"] == view
    assert (run.path / "plots/fit.png").exists(), run.err


@pytest.mark.slow
def test_an_activation_selects_the_network_unless_an_estimator_is_named(cli):
    trained = cli("activation=spiky_relu n=5 n_test=9 estimator.width=50 schedule.epochs=30", True)
    assert trained.table("history")["epoch"].iloc[-1] == 30
    assert (trained.path / "plots/history.png").exists()
    limit = cli("activation=spiky_relu n=5 n_test=9 estimator=network_limit").metrics
    assert (limit["solver"], limit["rho"], limit["gamma"]) == ("cholesky", 1, 1 / 5000)


@pytest.mark.parametrize(
    "overrides",
    [
        "kernel=laplace gamma=0.1",
        "kernel=laplace rho=1",
        "rho=1 spike=dirac gamma=0.1",
        "rho=1 schedule.lr=0.1",
        "rho=1 theory.alpha=2",
        "rho=1 estimator=ridgeless activation=relu",
        "kernel=laplace estimator=ridge estimator.ridge=0.1 rho=2",
        "estimator=nearest kernel=matern",
        "rho=1 source=elsewhere",
    ],
)
def test_an_override_without_effect_gets_one_line(cli, overrides):
    run = cli(f"{SMALL} {overrides}")
    assert run.status == 0
    assert run.err == f"warning: {overrides.split()[-1]} has no effect on this run.\n"


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("kernel=lapalce", "kernel=lapalce is not allowed: it must be gaussian, laplace,"),
        ("figure=1", "fig1"),
        ("rh0=1", "Did you mean rho?"),
        ("+rh0=1", "Did you mean rho?"),
        ("kernel.nu=2", "kernel=spiky_laplace takes bandwidth"),
        ("+kernel.bandwith=2", "Did you mean bandwidth?"),
        ("n=0", "n=0 is not allowed: it must be a whole number that is 1 or more"),
        ("n=2.5", "whole number"),
        ("rho=-1", "rho=-1 is not allowed: it must be a number that is 0 or more, 'auto' or"),
        ("rho=nan", "rho=nan is not allowed"),
        ("rho=atuo", "rho=atuo is not allowed"),
        ("rho=0,001", "as in 0.001"),
        ("rho=1,2", "add -m"),
        ("gamma=0", "gamma=0 is not allowed"),
        ("noise.variance=inf", "noise.variance=inf is not allowed"),
        ("dataset=cap dataset.v=1", "dataset.v=1 is not allowed: it must be a number strictly"),
        ("target=rough_mix", "Use d=2 or more"),
        ("device=cuda:63", "CUDA"),
        ("device=gpu", "'cuda:<index>'"),
        ("estimator=ridge", "count rho twice"),
        ("estimator.ridge=1", "estimator=ridge"),
        ("estimator=network", "needs an activation"),
        ("kernel=spiky_gaussian rho=theory", "theory.smoothness"),
        ("n=1e12", "GB of memory"),
        ("dataset=file", "dataset.path"),
        ("experiment=rerun", "source="),
        ("rho", "key=value"),
    ],
)
def test_bad_settings_get_one_message_and_leave_nothing(cli, overrides, words):
    run = cli(overrides)
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1)
    assert words in run.err
    assert not run.path.exists()


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("rho=1 estimator=gradient_descent estimator.lr=100", "unstable"),
        ("n=4e5 kernel=laplace solver=dense", "The largest n that fits"),
        ("n=4e5 kernel=laplace estimator=gradient_flow solver=dense", "whole spectrum"),
        ("activation=relu n=9 n_test=9 estimator.width=50 schedule.lr=50", "schedule.lr"),
    ],
)
def test_a_failed_run_leaves_its_error_and_no_result(cli, overrides, words):
    run = cli(overrides)
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1)
    assert words in run.json("error.json")["error"]
    assert {path.name for path in run.path.iterdir()} == {
        ".hydra",
        ".lock",
        "error.json",
        "spikecli.log",
    }


def test_a_finished_run_is_never_overwritten(cli, capsys):
    first = cli(f"{SMALL} rho=1")
    before = {path: path.read_bytes() for path in first.path.rglob("*.*") if path.is_file()}
    assert main(["rho=2", f"hydra.run.dir={first.path}"]) == 1
    assert "already holds results" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in before} == before


def test_a_path_needs_no_inner_quotes_and_its_hash_is_recorded(cli):
    path = Path("größe (1), a=b~.csv")
    path.write_text("x,Höhe (m)\n" + "".join(f"{i},{i * i % 7}\n" for i in range(20)), "utf-8")
    run = cli(f"'dataset.path={path}' 'dataset.target=Höhe (m)' rho=1")
    assert run.metrics["excess_risk"] is None
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert run.json("run.json")["input_files"] == {str(path.absolute()): digest}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("(x @ z.T).float()", "float64"),
        ("x @ z.T / 0", "NaN or infinite"),
        ("-(x @ z.T)", "not positive semi-definite"),
        ("x @ z.T + x[:, :1]", "not symmetric"),
    ],
)
def test_a_users_faulty_kernel_is_named(cli, request, body, words):
    module = f"faulty_{request.node.callspec.indices['body']}"
    Path("mine/kernel").mkdir(parents=True)
    Path("mine/kernel/mine.yaml").write_text(f"_target_: {module}.Mine")
    Path(f"mine/{module}.py").write_text(
        "from spikecli.kernels import Kernel\n"
        f"class Mine(Kernel):\n    def __call__(self, x, z):\n        return {body}\n"
    )
    run = cli(f"--config-dir mine kernel=mine {SMALL}")
    assert run.status == 1
    assert words in run.err


def test_config_folders_that_hydra_would_ignore_are_refused(cli):
    assert "experiment=rerun" in cli(f"--config-dir {cli(f'{SMALL} rho=1').path}/.hydra").err
    Path("mine/kernel").mkdir(parents=True)
    Path("mine/kernel/laplace.yaml").write_text("bandwidth: 2")
    assert "Rename it" in cli("--config-dir mine kernel=laplace").err


def test_help_fits_one_screen_and_names_the_options(capsys):
    assert main(["--help"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 32
    assert max(map(len, lines)) <= 88
    for group in set(GROUPS) - {"figure", "preset", "launcher"}:
        # Under its own group, since a dataset and a kernel may share a name.
        listed = " ".join(lines).split(f"  {group}  ")[1].split()
        assert set(listed[: len(options(group))]) == set(options(group))


def test_the_version_is_ours(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"spikecli {metadata.version('spikecli')}\n"


@pytest.mark.parametrize(
    ("arguments", "unloaded"),
    [
        (["--help"], {"torch", "hydra", "numpy"}),
        (["plots=false"], {"matplotlib", "numba", "scipy.interpolate"}),
    ],
)
@pytest.mark.slow
def test_slow_libraries_are_loaded_only_when_needed(tmp_path, arguments, unloaded):
    code = f"import sys, spikecli.cli; spikecli.cli.main({arguments}); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "spikecli.cli" in output.split()
    assert not unloaded & set(output.split())


@pytest.mark.slow
def test_a_program_that_has_loaded_triton_exits_quietly():
    pytest.importorskip("triton")
    command = [sys.executable, "-c", "import triton, spikecli.cli.worker"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr == ""


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("kernel.rho=1", "Write rho=, without a group"),
        ("activation=spiky_relu activation.gamma=1", "Write gamma=, without a group"),
        ("kernel.spike.bandwidth=1", "its bandwidth gamma="),
        ("dataset.path=a.csv target=y", "dataset.target="),
        ("dataset.path=a.csv dataset.test_path=b.csv dataset.test_fraction=0.5", "left out"),
        ("dataset.path=a.csv dataset.test_skip_lines=[2]", "empty without dataset.test_path"),
        ("experiment=compare kernel=laplace", "spiky and plain are the same"),
        ("experiment=compare estimator=min_norm_relu", '{min_norm_relu:"estimator=min_norm_relu"}'),
        ("experiment=compare activation=spiky_relu", "plain='rho=0'"),
    ],
)
def test_a_likely_slip_gets_its_remedy(cli, line, advice):
    run = cli(line)
    assert (run.status, run.path.exists()) == (1, False)
    assert advice in run.err


@pytest.mark.parametrize("words", [["hydra.sweep.dir=here"], ["-m", "hydra.run.dir=here"]])
def test_the_wrong_directory_key_is_not_ignored(cli, capsys, words):
    assert main(words) == 1
    assert "The directory of a" in capsys.readouterr().err


def test_a_run_leaves_the_users_files_alone(cli, tmp_path):
    (tmp_path / "run0").mkdir()
    (tmp_path / "run0/predictions.csv").write_text("mine")
    assert "holds predictions.csv" in cli("n=9 n_test=9 rho=1").err
    assert (tmp_path / "run0/predictions.csv").read_text() == "mine"


def test_an_interrupted_plot_costs_no_numbers(cli, monkeypatch):
    def interrupt(figures, folder):
        raise KeyboardInterrupt

    monkeypatch.setattr("spikecli.plots.style.save", interrupt)
    assert cli("n=9 n_test=9 rho=1", plots=True).json("metrics.json")["n_train"] == 9


@pytest.mark.parametrize(
    ("method", "expected"), [("", True), ("spike=none estimator=ridge", False)]
)
def test_an_offset_in_the_targets_does_not_pass_for_interpolation(cli, method, expected):
    Path("data.csv").write_text("x,y\n" + "".join(f"{i},{10**6 + i % 3}\n" for i in range(20)))
    metrics = cli(f"dataset.path=data.csv dataset.target=y rho=1 {method}").metrics
    assert metrics["interpolates"] is expected


LIMIT = "estimator=network_limit n_test=5"
NETWORK = "n=5 n_test=5 estimator.width=9 schedule.epochs=2"


@pytest.mark.parametrize(
    ("line", "words", "harmless"),
    [
        (f"activation=hermite kernel=laplace {LIMIT} n=60", "rounds off", "d=6"),
        (f"activation=spiky_relu {LIMIT}", "wider than the gap", "gamma=1e-7"),
        (f"activation=spiky_relu {NETWORK} activation.limit=nngp", "suit", "estimator.train=last"),
    ],
)
def test_a_network_that_is_not_what_was_meant_is_warned_of(cli, line, words, harmless):
    assert words in cli(line).err
    run = cli(f"{line} {harmless}")
    assert (run.status, run.err) == (0, "")


def test_a_solver_is_idle_for_a_network_but_not_for_its_limit(cli):
    assert "solver=dense has no effect" in cli(f"activation=relu {NETWORK} solver=dense").err
    assert cli(f"activation=relu {LIMIT} n=5 solver=dense").err == ""


def test_the_close_up_of_a_thin_spike_resolves_its_periods(cli):
    spike = cli("experiment=activation activation=spiky_relu gamma=2e-5").table("spike")
    assert spike["spike"].diff().abs().max() < 0.11 * 2e-5**0.5 < 0.12 * spike["spike"].max()
