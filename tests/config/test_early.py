import subprocess
import sys
from pathlib import Path
from typing import Any, get_type_hints

import pytest
from omegaconf import OmegaConf

from spikecli.config.compose import compose
from spikecli.config.declared import declared_fields
from spikecli.config.early import check_early
from spikecli.config.groups import GROUPS, options
from spikecli.core.checks import conform
from spikecli.core.errors import InputError, SettingError
from spikecli.core.parts import parameters
from spikecli.core.storage import find_class

MISTAKES = {
    "rho=atuo": "rho=atuo is not allowed",
    "n=-3": "n=-3 is not allowed",
    "kernel=laplce": "kernel=laplce is not allowed",
    "kernel.bandwidth=abc": "a positive number, 'auto'",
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


def test_a_mistake_is_refused_without_torch(tmp_path):
    Path(tmp_path, "slip.yaml").write_text("kernel: {bandwidth: wide}")
    code = (
        "import sys; from spikecli.cli import main\n"
        "print(*[main(line.split()) for line in sys.argv[1:]], *sys.modules)"
    )
    command = [sys.executable, "-c", code, *MISTAKES]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    words = done.stdout.split()
    assert words[: len(MISTAKES)] == ["1"] * len(MISTAKES)
    assert {"hydra", "torch", "pandas", "scipy"} & set(words) == {"hydra"}
    for message, expected in zip(done.stderr.splitlines(), MISTAKES.values(), strict=True):
        assert expected in message


@pytest.mark.parametrize("swept", ["kernel", "kernel._target_", "case"])
def test_a_value_is_left_to_its_job_where_the_class_may_vary(tmp_path, swept):
    Path(tmp_path, "case").mkdir()
    Path(tmp_path, "case/own.yaml").write_text("{}")
    config = compose(["+kernel.own=1"])
    check_early(config, [tmp_path], [swept])
    with pytest.raises(InputError, match="own is not a key"):
        check_early(config, [tmp_path], ["seed"])


def verdict(value, annotation):
    try:
        return conform("key", value, annotation)
    except SettingError as error:
        return str(error)


@pytest.mark.parametrize("group", sorted(set(GROUPS) - {"figure", "preset", "launcher"}))
def test_the_rules_read_from_the_source_are_those_of_the_classes(group):
    for path in options(group).values():
        content = OmegaConf.load(path)
        if target := content.get(group, content).get("_target_"):
            kind, declared = find_class(target), declared_fields(target)
            hints = get_type_hints(kind, include_extras=True)
            assert set(parameters(kind)) <= set(declared), target
            for name in set(content.get(group, content)) & set(parameters(kind)):
                assert declared[name] is not Any, (target, name)
                for value in (-1, 0, 0.5, 1, 3, 1e12, "auto", "x", None, True, [1], ["a"]):
                    assert verdict(value, declared[name]) == verdict(value, hints[name])


def test_other_classes_are_left_to_the_full_check():
    assert declared_fields("mine.Laplace") is None
    assert declared_fields("spikecli.kernels.Absent") is None
