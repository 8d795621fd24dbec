"""The hard margin against scikit-learn's SVC, on the same points and with the same kernel.

Run it as `python -m benchmarks.margins [CASE ...]`. Times are processor seconds. SVC has an
intercept, and stops at a violation of 1e-3 where we ask for a duality gap of 1e-6. Its C is so
large that its margin is hard. It lacks the Laplace kernel, and takes that as a matrix from us.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from benchmarks.timing import parse_cases
from spikecli.kernels import Dirac, Gaussian, Kernel, Laplace, LinearKernel, Spike
from spikecli.operators import matrix_of
from spikecli.solvers import AutoSolver, System
from spikecli.solvers.margin import MarginProblem


class Case(NamedTuple):
    """n points of the unit sphere in R^d, labelled by a half-space, with a share flipped."""

    kernel: Kernel
    rival: str | None
    n: int
    d: int
    flips: float


# SVC is stopped after so many steps, and its time is then a lower bound.
_MOST_STEPS = 2_000_000
_SPIKY = Laplace() + Spike(Dirac())
CASES = {
    "clean": Case(Gaussian(), "rbf", 20_000, 10, 0.0),
    "noisy": Case(Gaussian(), "rbf", 4000, 10, 0.1),
    "linear": Case(LinearKernel(), "linear", 5000, 50, 0.0),
    "wide": Case(LinearKernel(), "linear", 2000, 2000, 0.1),
    "laplace": Case(Laplace(), "precomputed", 5000, 3, 0.1),
    "spiky": Case(_SPIKY, "precomputed", 10_000, 3, 0.1),
    "spiky-large": Case(_SPIKY, None, 100_000, 3, 0.1),
}


def _seconds(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def measure(name: str, case: Case) -> None:
    rng = np.random.default_rng(0)
    x = torch.nn.functional.normalize(torch.from_numpy(rng.normal(size=(case.n, case.d))))
    signs = x[:, 0].sign() * torch.from_numpy(np.where(rng.random(case.n) < case.flips, -1, 1))
    for _ in range(1 if case.rival is None else 2):  # The first solve may compile.
        problem = MarginProblem(System.merge(x, signs), case.kernel, AutoSolver())
        found, ours = _seconds(problem.solve, signs)
    count = int(found.coefficients.count_nonzero())
    print(f"{name}: {ours:.2f} s, {count:,} of {case.n:,} support vectors, gap {found.gap:.0e}")
    if case.rival is None:
        return
    rival = SVC(C=1e12, kernel=case.rival, gamma=1.0, cache_size=2000, max_iter=_MOST_STEPS)
    is_matrix = case.rival == "precomputed"
    inputs, setup = _seconds(matrix_of, case.kernel, x, x) if is_matrix else (x, 0.0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        theirs = setup + _seconds(rival.fit, inputs.numpy(), signs.numpy())[1]
    outcome = "not converged" if rival.fit_status_ else f"{len(rival.support_):,} support vectors"
    print(f"  SVC: {theirs:.2f} s, {outcome}", flush=True)


def main() -> None:
    flags = parse_cases(argparse.ArgumentParser(description=__doc__), CASES)
    for name in flags.cases or CASES:
        measure(name, CASES[name])


if __name__ == "__main__":
    main()
