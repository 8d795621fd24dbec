"""conf/ may grow, and what was stored before it grew means what it did."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from omegaconf import OmegaConf

from spikecli.config import added_keys
from spikecli.config.added_keys import ADDED, Added, completed, flattened
from spikecli.config.compose import compose
from spikecli.config.groups import BUILT_IN, GROUPS, job_name, job_settings, option_file
from spikecli.config.overrides import parse, spell

FIXTURES = Path(__file__).parents[1] / "fixtures"
FIRST_KEYS = yaml.safe_load((FIXTURES / "first_keys.yaml").read_text())
# These only set keys that other files declare, or Hydra's.
INDIRECT = ("figure", "preset", "launcher", "hydra")
FILES = sorted(
    name
    for path in BUILT_IN.rglob("*.yaml")
    if not (name := path.relative_to(BUILT_IN).with_suffix("").as_posix()).startswith(INDIRECT)
)


def declared_in(name):
    """What a file of conf/ sets, nested as in a job's settings."""
    path = BUILT_IN / f"{name}.yaml"
    content = OmegaConf.to_container(OmegaConf.load(path))
    content = {key: value for key, value in content.items() if key not in ("defaults", "hydra")}
    is_global = name == "config" or "@package _global_" in path.read_text()
    return content if is_global else {name.partition("/")[0]: content}


@pytest.mark.parametrize("name", FILES)
def test_every_key_is_accounted_for(name):
    content = declared_in(name)
    line = yaml.safe_dump(flattened(content), default_flow_style=True, width=999, sort_keys=False)
    assert name in FIRST_KEYS, f"Add to tests/fixtures/first_keys.yaml:\n{name}: {line}"
    if "${spikecli." in line:
        group, _, option = name.partition("/")
        settled = flattened(job_settings(compose([f"{group}={option}"] if option else [])))
    else:
        settled = {}
    now, first = flattened(content), FIRST_KEYS[name]
    entries = {added.key for added in ADDED if added.holder(content) is not None}
    assert now.keys() - first.keys() <= entries, "See spikecli/config/added_keys.py."
    for key, value in first.items():
        assert value in (now[key], settled.get(key, now[key])), f"The default of {key} changed."


def test_every_group_is_accounted_for():
    stored = json.loads((FIXTURES / "format1/kernel/run.json").read_text())["settings"]
    assert set(GROUPS) - set(INDIRECT) <= completed(stored).keys()
    for added in ADDED:
        if added.option:
            assert option_file(added.key, added.option).exists()
            first = FIRST_KEYS[f"{added.key}/{added.option}"]
            assert first == flattened({added.key: added.old})


def test_a_key_at_its_old_value_leaves_a_name_alone(monkeypatch):
    entries = [
        Added("style", {"_target_": "Plain"}, option="plain"),
        Added("style.size", 1, owners=("Plain",)),
    ]
    monkeypatch.setattr(added_keys, "ADDED", entries)

    def name(**more):
        return job_name(OmegaConf.create({"n": 3, **more}))

    assert name() == name(style={"_target_": "Plain"})
    assert name() == name(style={"_target_": "Plain", "size": 1.0})
    others = [("Plain", 2), ("Plain", True), ("Fancy", 1)]
    names = {name(style={"_target_": kind, "size": size}) for kind, size in others}
    assert len(names | {name(), name(style={"_target_": "Fancy"})}) == 5


def test_a_default_from_a_resolver_counts_as_its_result():
    derived = OmegaConf.create({"a": {"b": "${spikecli.estimator_for:none}"}})
    assert job_name(derived) == job_name(OmegaConf.create({"a": {"b": "ridgeless"}}))


@pytest.mark.parametrize("value", [None, False, 1e-7, "1", "null", "a, b", [1, "x"], {"a": [2.5]}])
def test_an_old_value_can_be_written_as_an_override(value):
    assert parse(f"key={spell(value)}").value() == value


# A later release: its noise has a key `stretch`, and it has a group `style`. Neither default gives
# the old behaviour. The groups are listed on import, so this needs a process.
LATER_RELEASE = """
import dataclasses, sys
import spikecli
spikecli.__path__.insert(0, "later")
import spikecli.data
from spikecli.cli import main
from spikecli.config.added_keys import ADDED, Added

@dataclasses.dataclass(frozen=True)
class Stretched(spikecli.data.GaussianNoise):
    stretch: float = 0.0

    def standard(self, *arguments):
        return super().standard(*arguments) * (1 + self.stretch)

spikecli.data.GaussianNoise = Stretched
ADDED.append(Added("noise.stretch", 0.0, owners=("spikecli.data.GaussianNoise",)))
ADDED.append(Added("style", {"size": 1}, option="plain"))
for name in ("kernel", "sweep"):
    assert spikecli.load(name).tables
for line in sys.argv[1:]:
    assert main([*line.split(), "plots=false"]) == 0, line
"""


def test_stored_runs_and_sweeps_outlive_a_new_key_and_group(cli):
    for name in ("kernel", "sweep"):
        shutil.copytree(FIXTURES / "format1" / name, name)
    small = "n=12 n_test=6 d=4 threads=1"
    varied = (
        f"{small} rho=1 experiment=compare +experiment.methods.other='\"noise=gaussian rho=2\"'"
    )
    compared = cli(varied)
    assert compared.status == 0, compared.err
    conf = Path(shutil.copytree(BUILT_IN, "later/conf"))
    with (conf / "noise/gaussian.yaml").open("a") as file:
        file.write("stretch: 9.0\n")
    (conf / "style").mkdir()
    (conf / "style/plain.yaml").write_text("size: 1")
    (conf / "style/fancy.yaml").write_text("size: 2")
    root = (conf / "config.yaml").read_text()
    (conf / "config.yaml").write_text(root.replace("- _self_", "- _self_\n  - style: fancy"))
    finished = {path: path.read_bytes() for path in Path("sweep").glob("*/*.json")}

    lines = [
        "experiment=report source=kernel hydra.run.dir=run_report",
        "experiment=rerun source=kernel hydra.run.dir=again",
        f"experiment=rerun source={compared.path} hydra.run.dir=compared_again",
        "resume=sweep",
        "resume=sweep rho=0.1,1,10",
        "resume=sweep rho=10 noise.stretch=0,2 style=fancy",
        "resume=sweep",
        "experiment=report source=sweep hydra.run.dir=sweep_report",
        f"-m {small} rho=10 hydra.sweep.dir=fresh",
        "resume=fresh",
    ]
    later = subprocess.run(
        [sys.executable, "-c", LATER_RELEASE, *lines], capture_output=True, text=True
    )
    assert later.returncode == 0, later.stderr

    def read(path):
        return json.loads(Path(path).read_text())

    counts = [line.split(" jobs")[0] for line in later.stdout.splitlines() if "Running" in line]
    redone = ["0 of 2", "1 of 3", "2 of 2", "0 of 5", "1 of 1", "0 of 1"]
    assert counts == [f"Running {count}" for count in redone]
    assert "jobs keep noise.stretch=0.0 style=plain." in later.stderr
    assert {path: path.read_bytes() for path in finished} == finished
    assert read("again/run.json")["settings"]["style"] == {"size": 1}
    then = read("kernel/metrics.json")["test_mse"]
    assert read("again/metrics.json")["test_mse"] == pytest.approx(then, abs=1e-10)
    assert read("compared_again/metrics.json")["reproduced"]
    assert Path("run_report/report.html").exists()
    assert "plain" in Path("sweep_report/report.html").read_text("utf-8")

    summary = pd.read_csv("sweep/summary.csv").set_index(["rho", "noise.stretch", "style"])
    old = [(rho, 0, "plain") for rho in (0.1, 1, 10)]
    assert set(summary.index) == {*old, (10, 0, "fancy"), (10, 2, "fancy")}
    unstretched = cli(f"{small} rho=10").metrics["test_mse"]
    assert summary.loc[old[2], "test_mse"] == pytest.approx(unstretched)
    assert pd.read_csv("fresh/summary.csv")["test_mse"].item() > 2 * unstretched
