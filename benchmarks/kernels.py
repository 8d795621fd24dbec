"""Kernel regression on S² against scikit-learn and GPyTorch, and at sizes that they cannot reach.

    python -m benchmarks.kernels [CASE ...]

Each contender runs in a process of its own, so that its peak memory is its own. It first makes a
small fit, which keeps imports and compilation out of everyone's time. The exit status is 1 if a
target is missed.
"""

import argparse
import math
import os
import sys
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.timing import Timing, conclude, in_new_process, judge, parse_cases, show, timed

TEST_POINTS, AGREEMENT, TOLERANCE = 10_000, 1e-4, 1e-6


class Case(NamedTuple):
    """The kernel Laplace + rho·spike, with gamma=theory, and what is asked of spikecli on it."""

    n: int
    rho: float
    speedup: float | None = None
    gigabytes: float | None = None
    seconds: float | None = None
    device: str = "cpu"

    @property
    def gamma(self) -> float:
        return self.n**-1.5 / (3.25 * math.log(self.n))

    def data(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Training inputs, their targets x₁ + noise of variance 0.25, and test inputs."""
        rng = np.random.default_rng(0)
        points = rng.normal(size=(self.n + TEST_POINTS, 3))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        x = points[: self.n]
        return x, x[:, 0] + 0.5 * rng.normal(size=self.n), points[self.n :]


# rho=theory is n^0.4 for the Laplace kernel on S².
CASES = {
    "8k": Case(8_000, 1.0, speedup=2),
    "20k": Case(20_000, 20_000**0.4, speedup=10),
    "100k-theory": Case(100_000, 100_000**0.4, gigabytes=4),
    "100k-low": Case(100_000, 1e-3, gigabytes=4),
    "100k-laplace": Case(100_000, 0.0, gigabytes=4),
    "1m-cpu": Case(1_000_000, 1_000_000**0.4, gigabytes=4),
    "1m": Case(1_000_000, 1_000_000**0.4, seconds=20, device="cuda"),
}


class Answer(NamedTuple):
    predictions: np.ndarray
    coefficients: np.ndarray | None = None
    residual: float | None = None
    note: str = ""


Contender = Callable[[Case, np.ndarray, np.ndarray, np.ndarray], Answer]


def spikecli(case: Case, x: np.ndarray, y: np.ndarray, test: np.ndarray) -> Answer:
    import torch

    from spikecli.kernels import Laplace, Spike
    from spikecli.solvers import AutoSolver, KernelMachine, Ridge, System

    kernel = Laplace() + case.rho * Spike(Laplace(case.gamma)) if case.rho else Laplace()
    system = System.merge(*(torch.as_tensor(array, device=case.device) for array in (x, y)))
    solution = AutoSolver(TOLERANCE).solve(system, kernel, Ridge())
    predictions = KernelMachine(kernel, system.x, solution.coefficients).predict(torch.tensor(test))
    note = " ".join([solution.solver, *(f"{k}={v}" for k, v in solution.details.items())])
    return Answer(predictions.numpy(), solution.coefficients.cpu().numpy(), solution.residual, note)


# The rivals are spared the spike: one this thin is a ridge, to far better than AGREEMENT.


def kernel_ridge(case: Case, x: np.ndarray, y: np.ndarray, test: np.ndarray) -> Answer:
    """KernelRidge has no Euclidean Laplace kernel. Its matrix is built in place, on all cores."""
    from joblib import Parallel, delayed
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.utils import gen_batches

    def laplace(points: np.ndarray) -> np.ndarray:
        matrix = np.empty((len(points), len(x)))

        def fill(rows: slice) -> None:
            block = cdist(points[rows], x, out=matrix[rows])
            np.exp(np.negative(block, out=block), out=block)

        Parallel(-1, prefer="threads")(delayed(fill)(rows) for rows in gen_batches(len(points), 64))
        return matrix

    model = KernelRidge(alpha=case.rho, kernel="precomputed").fit(laplace(x), y)
    return Answer(model.predict(laplace(test)))


def gaussian_process(case: Case, x: np.ndarray, y: np.ndarray, test: np.ndarray) -> Answer:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Matern

    model = GaussianProcessRegressor(Matern(nu=0.5), alpha=case.rho, optimizer=None)
    return Answer(model.fit(x, y).predict(test))


def gpytorch_mean(
    precision: str, tolerance: float, case: Case, x: np.ndarray, y: np.ndarray, test: np.ndarray
) -> Answer:
    """The posterior mean by preconditioned CG, with no variances, gradients or joint matrix."""
    import gpytorch
    import torch
    from gpytorch import settings

    train, targets, points = (
        torch.tensor(a, dtype=getattr(torch, precision)) for a in (x, y, test)
    )
    kernel = gpytorch.kernels.MaternKernel(nu=0.5).to(train.dtype)
    kernel.lengthscale = 1.0
    with (
        torch.no_grad(),
        settings.max_preconditioner_size(30),
        settings.cg_tolerance(tolerance),
        settings.max_cg_iterations(100),  # It can stall above its tolerance, long after it agrees.
    ):
        matrix = kernel(train).evaluate_kernel().add_jitter(case.rho)
        coefficients = matrix.solve(targets[:, None])
        means = torch.cat([kernel(block, train) @ coefficients for block in points.split(128)])
    return Answer(means[:, 0].double().numpy())


# GPyTorch's default CG tolerance is too loose to agree, and a larger preconditioner gains nothing.
RIVALS: dict[str, Contender] = {
    "scikit-learn KernelRidge": kernel_ridge,
    "scikit-learn Gaussian process": gaussian_process,
    **{
        f"GPyTorch {precision}, CG to {tolerance:.0e}": partial(gpytorch_mean, precision, tolerance)
        for precision in ("float64", "float32")
        for tolerance in (1e-4, 1e-5)
    },
}
# It does KernelRidge's Cholesky after a slower build, and at n = 20,000 needs over 10 GB.
LARGEST_GAUSSIAN_PROCESS = 10_000


def measure(name: str, contender: Contender, case: Case) -> Timing | None:
    """Fit and predict in a new process. If that dies, say so and return None."""
    try:
        return in_new_process(_measure_here, contender, case)
    except BrokenProcessPool:
        print(f"  {name:<30} crashed or ran out of memory", flush=True)
        return None


def _measure_here(contender: Contender, case: Case) -> Timing:
    # spikecli's small fit must be large enough for it to choose cg, which is what compiles.
    small = 2_000 if contender is not spikecli else 8_000 if case.device == "cpu" else 100_000
    contender(case, *case._replace(n=small).data())
    return timed(partial(contender, case, *case.data()))


def scipy_misses(case: Case, answer: Answer) -> tuple[float, float]:
    """The relative residual on 200 training rows, and the largest error in 200 predictions."""
    x, y, test = case.data()

    def value(point: np.ndarray) -> float:
        r = cdist(point[None], x)[0]
        return (np.exp(-r) + case.rho * np.exp(-r / case.gamma)) @ answer.coefficients

    rows = np.random.default_rng(1).choice(case.n, 200, replace=False)
    misses = np.array([value(point) for point in x[rows]]) - y[rows]
    errors = np.array([value(point) for point in test[:200]]) - answer.predictions[:200]
    return np.linalg.norm(misses) / np.linalg.norm(y[rows]), np.abs(errors).max()


def run(name: str, case: Case) -> bool:
    """Print one case, and say whether it met all its targets."""
    print(f"\n{name}: n={case.n:,}, rho={case.rho:.4g}, {TEST_POINTS:,} predictions, {case.device}")
    ours = measure("spikecli", spikecli, case)
    if ours is None:
        return False
    show("spikecli", ours, ours.answer.note)
    sampled, error = scipy_misses(case, ours.answer)
    verdicts = [
        judge("relative residual", ours.answer.residual, most=TOLERANCE),
        # A sample's mean square scatters about the whole one's.
        judge("residual on sampled rows, by SciPy", sampled, most=3 * TOLERANCE),
        judge("error of sampled predictions, by SciPy", error, most=AGREEMENT),
    ]
    if case.speedup:
        verdicts += _compare(case, ours)
    if case.gigabytes:
        verdicts.append(judge("peak memory in GB", ours.gigabytes, most=case.gigabytes))
    if case.seconds:
        verdicts.append(judge("seconds", ours.seconds, most=case.seconds))
    return all(verdicts)


def _compare(case: Case, ours: Timing) -> list[bool]:
    ratios, gaps, crashes = {}, {}, 0
    for name, rival in RIVALS.items():
        if rival is gaussian_process and case.n > LARGEST_GAUSSIAN_PROCESS:
            print(f"  {name:<30} not run: it is slower than KernelRidge, and needs more memory")
            continue
        theirs = measure(name, rival, case)
        if theirs is None:
            # OpenBLAS's AVX-512 code can crash in a large Cholesky, where its AVX2 code does not.
            print(f"  {name:<30} runs again, with OPENBLAS_CORETYPE=Haswell", flush=True)
            with patch.dict(os.environ, OPENBLAS_CORETYPE="Haswell"):
                theirs = measure(name, rival, case)
        if theirs is None:
            crashes += 1
            continue
        ratios[name] = theirs.seconds / ours.seconds
        gaps[name] = np.abs(theirs.answer.predictions - ours.answer.predictions).max()
        note = f"{ratios[name]:.1f}× spikecli's time, predictions within {gaps[name]:.1e}"
        show(name, theirs, note + ("" if gaps[name] <= AGREEMENT else ": too far off to count"))
    # An iterative rival may stop too early to agree. A direct one must.
    exact = max((gap for name, gap in gaps.items() if "CG" not in name), default=math.nan)
    agreeing = [ratios[name] for name, gap in gaps.items() if gap <= AGREEMENT]
    return [
        judge("rivals that crashed", crashes, most=0),
        judge("largest difference from a direct solve", exact, most=AGREEMENT),
        judge("speed-up over the fastest that agrees", min(agreeing, default=0), case.speedup),
    ]


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    chosen, missed = parse_cases(parser, CASES).cases, []
    for name in chosen or CASES:
        if CASES[name].device == "cuda" and not _has_gpu():
            print(f"\n{name}: not run, since there is no GPU")
            missed += [name] if chosen else []
        elif not run(name, CASES[name]):
            missed.append(name)
    return conclude(missed)


if __name__ == "__main__":
    sys.exit(main())
