import logging
from pathlib import Path

import pytest
import yaml

from spikecli.cli import main


@pytest.fixture
def shown(cli, capsys):
    def run(line):
        assert main(line.split()) == 0
        return capsys.readouterr().out

    return run


def test_the_configuration_is_shown_by_part_and_package(shown, monkeypatch):
    monkeypatch.setenv("HEIGHT", "0.5")
    line = "rho=${oc.env:HEIGHT} gamma=${rho} --cfg job"
    written, resolved = (yaml.safe_load(shown(line + flag)) for flag in ("", " --resolve"))
    assert (written["rho"], written["gamma"]) == ("${oc.env:HEIGHT}", "${rho}")
    assert (resolved["rho"], resolved["gamma"], "hydra" in resolved) == (0.5, 0.5, False)
    assert shown("--cfg job --package noise.variance") == "0.25\n"
    assert shown("-c job -p target") == "# @package target\n_target_: spikecli.data.Linear\n"
    hydra = yaml.safe_load(shown("--cfg hydra --resolve hydra.run.dir=out/${hydra:job.name}_${n}"))
    assert (list(hydra), hydra["hydra"]["run"]["dir"]) == (["hydra"], "out/spikecli_200")
    assert {"hydra", "n"} < set(yaml.safe_load(shown("--cfg all")))
    assert shown("-m n=5,6 --cfg job -p n") == "5\n"
    assert not any(Path().iterdir())


def test_info_knows_the_users_file_and_leaves_logging_alone(shown):
    Path("mine.yaml").write_text("seed: 77")
    before = logging.root.level, list(logging.root.handlers)
    text = shown("--config-name mine --info")
    for words in ("BasicSweeper", f"file://{Path.cwd()}", "mine.yaml:", "seed: 77"):
        assert words in text
    assert (logging.root.level, logging.root.handlers) == before


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("kernel=spiky_m", "kernel=spiky_matern"),
        ("n_t", "n_test="),
        ("rho=1,2 -m noise.", "noise._target_= noise.variance="),
        ("dataset.path=a.csv dataset.latl", "dataset.latlon="),
        ("--config-dir mine target=li", "target=line target=linear target=linear_mix"),
        ("kernel=laplce n_t", ""),
    ],
)
def test_the_shell_completes_keys_and_options(shown, monkeypatch, line, expected):
    Path("mine/target").mkdir(parents=True)
    Path("mine/target/line.yaml").write_text("{}")
    monkeypatch.setenv("COMP_LINE", f"spikecli {line}")
    assert shown("-sc query=bash").strip() == expected


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_can_be_installed(shown, shell):
    assert "-sc query=" in shown(f"--shell-completion install={shell}")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--resolve", "go with --cfg"),
        ("--cfg job --package kernl", "--package kernl is not in"),
        ("-sc install=csh", "bash, zsh or fish"),
        ("--experimental-rerun config.pickle", "experiment=rerun"),
        ("--config-name absent", "--config-name absent names no YAML file"),
        ("--run launcher=joblib", "--run makes one run"),
        ("+hydra.callbacks.mine._target_=absent.Mine", "hydra.callbacks cannot be built"),
        ("-m hydra.sweep.subdir=a", "hydra.sweep.subdir is not supported"),
        ("rho=${oc.env:NO_SUCH_VARIABLE}", "NO_SUCH_VARIABLE"),
        ("-m seed=${hydra:job.id}", "${hydra:job.id}, which has no value"),
    ],
)
def test_what_cannot_work_is_refused_by_name(cli, capsys, line, words):
    assert main(line.split()) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert words in message
    assert not any(Path().iterdir())
