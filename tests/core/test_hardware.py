import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from threadpoolctl import threadpool_info

from spikecli.core.hardware import map_threads, use_threads

FIRST_CALLS = """
import os, numpy as np, torch
import spikecli.kernels

values, wrong = np.linspace(2, 4, 40_000), 0
for _ in range(150):
    if os.fork() == 0:
        torch.set_num_threads(3)
        x = torch.from_numpy(values) + 0
        os._exit(int(np.abs(x.log().numpy() - np.log(values)).max() > 1e-14))
    wrong += os.wait()[1] != 0
assert not wrong, wrong
"""


@pytest.mark.skipif(not hasattr(os, "fork") or sys.platform == "darwin", reason="needs fork")
@pytest.mark.slow
def test_the_first_threaded_function_in_a_process_has_all_its_digits():
    subprocess.run([sys.executable, "-c", FIRST_CALLS], check=True)


def test_threads_may_map_again_and_outlive_an_error():
    def row(i):
        return map_threads(lambda j: 10 * i + j, range(3))

    with use_threads(2):
        with pytest.raises(ZeroDivisionError):
            map_threads(lambda i: 1 / i, range(5))
        assert map_threads(row, range(4)) == [[10 * i + j for j in range(3)] for i in range(4)]


def test_the_threads_of_numpys_and_scipys_blas_are_limited():
    """An older threadpoolctl does not know their libraries' names, and silently limits neither."""
    bundled = {
        path.name
        for package in (np, scipy)
        for path in Path(package.__file__).parents[1].glob(f"{package.__name__}.libs/*openblas*")
    }
    if not bundled:
        pytest.skip("NumPy and SciPy bring no OpenBLAS here")
    with use_threads(3):
        threads = {Path(pool["filepath"]).name: pool["num_threads"] for pool in threadpool_info()}
    assert {name: threads.get(name) for name in bundled} == dict.fromkeys(bundled, 3)
