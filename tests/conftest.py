import json
import os
import shlex
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

from spikecli.cli import main

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")

# xdist starts its workers only once it has read this file, so slow imports are made where needed.
if "PYTEST_XDIST_WORKER" in os.environ:
    import torch

    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _simulate_a_missing_gpu(request):
    import torch

    from tests.simulated_cuda import H100, simulated_cuda

    marker = request.node.get_closest_marker("cuda")
    is_missing = marker and not torch.cuda.is_available()
    with simulated_cuda(H100, **marker.kwargs) if is_missing else nullcontext():
        yield


@pytest.fixture(autouse=True)
def _share_the_cores(monkeypatch):
    """threads=auto in a test worker means that worker's own threads."""
    import torch

    monkeypatch.setattr("spikecli.experiments.job.usable_cores", torch.get_num_threads)
    monkeypatch.setattr("spikecli.cli.worker.usable_cores", torch.get_num_threads)


@pytest.fixture(autouse=True)
def _refuse_an_approx_that_any_tiny_number_meets(monkeypatch):
    """Its default allows an error of 1e-12. tests/test_tolerances.py checks the stated ones."""
    unchecked = pytest.approx

    def checked(expected, *tolerances, **options):
        if isinstance(expected, float) and 0 < abs(expected) < 1e-9 and not (tolerances or options):
            pytest.fail(f"approx({expected:g}) allows an error of 1e-12: give rel and abs.")
        return unchecked(expected, *tolerances, **options)

    monkeypatch.setattr(pytest, "approx", checked)


@pytest.fixture
def fast_paths(monkeypatch):
    """Small problems take the ways that large ones do."""
    from spikecli.operators.rates import STARTUP

    for name in STARTUP:
        monkeypatch.setitem(STARTUP, name, 0)


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    path: Path

    def json(self, name):
        return json.loads((self.path / name).read_text(), parse_constant=pytest.fail)

    @property
    def metrics(self):
        assert self.status == 0, self.err
        return self.json("metrics.json")

    def table(self, name):
        from spikecli.runs.files import read_table

        return read_table(self.path / f"{name}.csv")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in an empty folder, into a directory of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    numbers = count()

    def run(line, plots=False):
        words = shlex.split(line)
        path = tmp_path / f"run{next(numbers)}"
        resumed = [word.removeprefix("resume=") for word in words if word.startswith("resume=")]
        if resumed:
            path = Path(resumed[0])
        else:
            words.append(f"hydra.{'sweep' if '-m' in words else 'run'}.dir={path}")
        if not plots:
            words.append("plots=false")
        status = main(words)
        return Outcome(status, *capsys.readouterr(), path)

    return run
