"""The limits of a job, read from files laid out as Slurm and containers lay them out."""

import math
import os
from pathlib import Path

import psutil
import pytest

import spikecli
from spikecli.core import cgroups
from spikecli.core.devices import CPU
from spikecli.core.hardware import auto_threads, usable_cores
from spikecli.core.memory import free_bytes

MB = 10**6
UNLIMITED = 9223372036854771712
JOB = "slurm/uid_1000/job_7"
TASK = f"{JOB}/step_0/task_0"

# Whatever the libraries take, a job of 1 GiB is left with 170 MB. A dense solve needs 196 MB.
CROWDED = """
import numpy, psutil, spikecli
from spikecli.kernels import Laplace

class Crowded(Laplace): ...

spikecli.run("n=600", "n_test=9", "d=20", "rho=1", "solver=cg", "threads=1")
memory = psutil.Process().memory_info()
ballast = numpy.ones(2**30 - (memory.rss - memory.shared) - 170 * 10**6, numpy.uint8)
"""


def v1(limit, usage, cached=0, shared=0, above=UNLIMITED):
    counts = {
        "cache": 0,
        "inactive_file": 0,  # Without "total", they leave out the groups below.
        "hierarchical_memory_limit": min(limit, above),
        "total_cache": cached + shared,
        "total_active_file": cached // 4,
        "total_inactive_file": cached - cached // 4,
    }
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": usage, "memory.stat": counts}


def v2(limit, usage, cached=0, shared=0, high="max"):
    counts = {
        "file": cached + shared,
        "active_file": cached // 4,
        "slab_reclaimable": cached // 4,
        "inactive_file": cached // 2,
    }
    limits = {"memory.max": limit, "memory.high": high}
    return limits | {"memory.current": usage, "memory.stat": counts}


@pytest.fixture
def place_in(tmp_path, monkeypatch):
    """Put this process in the group `own`, under a mount that shows the tree from `root` down."""

    def place(controllers, own, groups, root="/"):
        process, mount = tmp_path / "self", tmp_path / "control groups"
        process.mkdir()
        kind = f"cgroup cgroup rw,{controllers}" if controllers else "cgroup2 cgroup2 rw"
        escaped = str(mount).replace("\\", r"\134").replace(" ", r"\040")
        (process / "mountinfo").write_text(
            "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
            "30 22 0:27 / /elsewhere/cpuset rw - cgroup cgroup rw,cpuset\n"
            f"31 22 0:28 /../.. /elsewhere/outer rw - {kind}\n"
            f"32 22 0:28 {root} {escaped} rw,nosuid shared:9 - {kind}\n"
        )
        unified = "0::/init.scope\n" if controllers else ""
        (process / "cgroup").write_text(f"5:cpuset:/\n4:{controllers}:/{own}\n{unified}")
        for group, contents in groups.items():
            (mount / group).mkdir(parents=True, exist_ok=True)
            for name, value in contents.items():
                lines = value.items() if isinstance(value, dict) else [(value, "")]
                (mount / group / name).write_text("".join(f"{a} {b}\n" for a, b in lines))
        monkeypatch.setattr(cgroups, "_PROCESS", process)

    return place


@pytest.mark.parametrize(
    ("controller", "groups", "free"),
    [
        ("memory", {TASK: v1(UNLIMITED, 100), JOB: v1(1600, 300)}, 1300),
        ("memory", {TASK: v1(1000, 100), JOB: v1(1600, 1500)}, 100),
        ("memory", {JOB: v1(1600, 1600, cached=1200, shared=100)}, 1200),
        ("memory", {TASK: v1(UNLIMITED, 100, above=500)}, 400),
        ("memory", {TASK: v1(UNLIMITED, 100)}, math.inf),
        ("", {TASK: v2("max", 100), JOB: v2(1600, 300)}, 1300),
        ("", {TASK: v2(1000, 100), JOB: v2(1600, 1500)}, 100),
        ("", {JOB: v2(1600, 1600, cached=1200, shared=100)}, 1200),
        ("", {JOB: v2(1600, 100, high=800)}, 700),
        ("", {JOB: v2(1600, 900, high=800)}, 0),
        ("", {TASK: v2("max", 100), "slurm/uid_1000/job_8": v2(200, 100)}, math.inf),
    ],
)
def test_the_tightest_group_decides_the_free_memory(place_in, controller, groups, free):
    place_in(controller, TASK, groups)
    assert cgroups.free_memory() == free


@pytest.mark.parametrize(
    ("controller", "own", "root", "files"),
    [("memory", "docker/1f", "/docker/1f", v1(900, 200)), ("", "", "/", v2(900, 200))],
)
def test_a_container_sees_its_own_group_at_the_top(place_in, controller, own, root, files):
    place_in(controller, own, {"": files}, root)
    assert free_bytes(CPU) == 700


def test_a_system_without_control_groups_has_no_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    assert (cgroups.free_memory(), cgroups.cpu_quota()) == (math.inf, math.inf)


def test_a_jobs_limit_changes_the_solver(place_in):
    line = ["n=600", "n_test=9", "d=20", "rho=1", "threads=1", "device=cpu"]
    free = spikecli.run(*line).metrics
    place_in("memory", TASK, {TASK: v1(UNLIMITED, 300 * MB), JOB: v1(305 * MB, 300 * MB)})
    limited = spikecli.run(*line).metrics
    assert (free["solver"], limited["solver"]) == ("cholesky", "cg")
    assert limited["test_mse"] == pytest.approx(free["test_mse"], rel=1e-4, abs=0)


@pytest.mark.slurm
@pytest.mark.skipif("TEST_CLUSTER_LIMITS_MEMORY" not in os.environ, reason="needs cgroup v1")
def test_slurms_memory_limit_changes_the_solver(cli):
    Path("mine/kernel").mkdir(parents=True)
    Path("mine/kernel/crowded.yaml").write_text("_target_: crowded.Crowded")
    Path("mine/crowded.py").write_text(CROWDED)
    line = "-m --config-dir mine kernel=crowded spike=laplace n=3500 n_test=9 d=20 rho=0.01"
    node = "threads=1 launcher=slurm hydra.launcher.cpus_per_task=1"
    runs = [cli(f"{line} {node} hydra.launcher.mem_gb={size}") for size in (2, 1)]
    assert [run.status for run in runs] == [0, 0], runs[1].err
    roomy, tight = (run.table("summary").iloc[0] for run in runs)
    assert (roomy["solver"], tight["solver"]) == ("cholesky", "cg")
    assert tight["test_mse"] == pytest.approx(roomy["test_mse"], rel=1e-4, abs=0)


def quota(microseconds):
    return {"cpu.cfs_quota_us": microseconds, "cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("controllers", "groups", "cores"),
    [
        ("cpu,cpuacct", {TASK: quota(-1), JOB: quota(250_000)}, 3),
        ("cpu,cpuacct", {TASK: quota(-1)}, 8),
        ("", {TASK: {"cpu.max": "max 100000"}, JOB: {"cpu.max": "100000 50000"}}, 2),
        ("", {TASK: {"cpu.max": "10000 100000"}}, 1),
        ("", {TASK: {"cpu.max": "6400000 100000"}}, 8),
    ],
)
def test_affinity_and_quotas_bound_the_cores(place_in, monkeypatch, controllers, groups, cores):
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(8), raising=False)
    place_in(controllers, TASK, groups)
    assert usable_cores() == cores


@pytest.mark.parametrize(
    ("value", "threads"), [("3", 3), (" 4,2", 4), ("64", 8), ("", 8), ("0", 8), ("many", 8)]
)
def test_omp_num_threads_lowers_the_threads(monkeypatch, value, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert auto_threads(8) == threads


def test_only_auto_yields_to_omp_num_threads(cli, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr("spikecli.experiments.job.usable_cores", lambda: 8)
    runs = [cli(f"n=9 n_test=9 estimator=nearest threads={threads}") for threads in ("auto", 2)]
    assert [run.json("run.json")["threads"] for run in runs] == [1, 2]


@pytest.mark.skipif(not psutil.LINUX, reason="Other systems do not enforce these limits.")
@pytest.mark.parametrize(("name", "field"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_ulimit_bounds_the_free_memory(name, field):
    process, resource = psutil.Process(), getattr(psutil, name)
    before = process.rlimit(resource)
    process.rlimit(resource, (getattr(process.memory_info(), field) + 200 * MB, before[1]))
    try:
        free = free_bytes(CPU)
    finally:
        process.rlimit(resource, before)
    assert 150 * MB < free < 250 * MB
