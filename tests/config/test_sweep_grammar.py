from pathlib import Path

import pytest

from spikecli.config.grid import grid
from spikecli.config.overrides import parse, prepare
from spikecli.core.errors import InputError


def values(override, folders=()):
    return [parse(job[-1]).value() for job in grid(prepare([override], True), folders)]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("rho=sort(range(1,9,3),reverse=true)", [7, 4, 1]),
        ("rho=sort(sweep=range(9,1,-3))", [3, 6, 9]),
        ("rho=sort(range(0.5,1.6,0.5),reverse=true)", [1.5, 1.0, 0.5]),
        ("rho=float(sort(range(1,9,3),reverse=true))", [7.0, 4.0, 1.0]),
        ("rho=sort(3,1,2)", [1, 2, 3]),
        ("rho=tag(log,choice(1,auto))", [1, "auto"]),
        ("seed=range(3)", [0, 1, 2]),
        ("n=int(1e2,2e2)", [100, 200]),
        ("experiment.sizes=[1,2],sort([4,3])", [[1, 2], [3, 4]]),
        ("kernel=glob(*laplace)", ["laplace", "spiky_laplace"]),
        ("kernel=glob([relu*,matern],exclude=*gp)", ["matern", "relu_ntk"]),
        ("dataset.target=choice(a,b)", ["a", "b"]),
        ("dataset.target=range(km)", ["range(km)"]),
        ("dataset.path=${oc.env:A,a.csv},b.csv", ["${oc.env:A,a.csv}", "b.csv"]),
    ],
)
def test_a_sweep_has_the_values_that_were_meant(override, expected):
    assert values(override) == expected


def test_a_shuffled_range_keeps_its_values():
    assert sorted(values("seed=shuffle(range(1,9,3))")) == [1, 4, 7]


def test_a_glob_sees_the_users_options(tmp_path):
    Path(tmp_path, "kernel").mkdir()
    Path(tmp_path, "kernel/my_laplace.yaml").write_text("{}")
    assert values("kernel=glob(*_laplace)", [tmp_path]) == ["my_laplace", "spiky_laplace"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("kernel=glob(*cauchy)", "matches nothing: kernel has gaussian"),
        ("rho=glob(*)", "rho is no group"),
        ("rho=interval(0,1)", "cannot be swept"),
        ("rho=range(1,2,0)", "cannot be swept"),
        ("rho=range(2,1)", "cannot be swept"),
        ("rho=range(0,inf)", "cannot be swept"),
        ("hydra.job.name=a,b", "cannot be swept"),
        ("rho=rnge(1,2)", "rnge is none of a sweep's functions"),
        ("seed=range(0,10000000)", "10,000,000 jobs, and the limit is 100,000"),
        ("seed=sort(shuffle(range(0,1000000000000)),reverse=true)", "the limit is 100,000"),
        ("seed=range(1000) n=range(1,101) rho=range(0,1,0.01)", "10,000,000 jobs"),
        ("rho=log:1:10:10000000", "from 2 to 100,000"),
    ],
)
def test_a_sweep_that_cannot_run_is_refused_by_name(line, words):
    with pytest.raises(InputError, match=words):
        grid(prepare(line.split(), True), [])
