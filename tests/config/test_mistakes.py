import subprocess
import sys
from pathlib import Path

import pytest

MISTAKES = {
    "rho=atuo": "rho=atuo is not allowed",
    "n=-3": "n=-3 is not allowed",
    "kernel=laplce": "kernel=laplce is not allowed",
    "kernel.bandwidth=abc": "a positive number, 'auto'",
    "dataset.path=absent.csv dataset.target=y": "absent.csv does not exist",
    "rh0=1": "Did you mean rho?",
    "+kernel.bandwith=2": "Did you mean bandwidth?",
    "noise.variance=-1": "noise.variance=-1 is not allowed",
    "-m seed=0,1 solver.tol=2": "strictly between 0 and 1",
    "-m seed=range(0,10000000)": "10,000,000 jobs, and the limit is 100,000",
    "--config-name slip": "kernel.bandwidth=wide is not allowed",
    "rho=power:1:2:3": "power:c:a for c·n^a",
    "d=power:0.001:1": "at n=200 the rule gives 0.",
    "-m seed=0,1 experiment=scaling kernel.bandwidth=power:90": "at n=4,096 the rule gives inf",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_refused_before_any_work(cli, line):
    Path("slip.yaml").write_text("kernel: {bandwidth: wide}")
    run = cli(line)
    assert MISTAKES[line] in run.err
    assert (run.status, run.path.exists()) == (1, False)


def test_a_mistaken_value_reaches_no_cluster(cli, monkeypatch):
    monkeypatch.setattr("spikecli.cli.launch.SweepLauncher.launch", pytest.fail)
    assert "is not allowed" in cli("-m launcher=slurm seed=0,1 noise.variance=-1").err


@pytest.mark.slow
def test_an_unknown_key_or_option_is_refused_without_torch(tmp_path):
    code = (
        "import sys; from spikecli.cli import main\n"
        "print(*[main(line.split()) for line in sys.argv[1:]], *sys.modules)"
    )
    command = [
        sys.executable,
        "-c",
        code,
        "rh0=1",
        "kernel=laplce",
        "-m seed=0,1 kernel.bandwith=2",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split()[:3] == ["1"] * 3
    assert {"hydra", "torch", "pandas", "scipy"} & set(done.stdout.split()) == {"hydra"}
