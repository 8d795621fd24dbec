"""Kernel regression against scikit-learn, GPyTorch and ferreus-rbf, and at sizes beyond them.

    python -m benchmarks.kernels [--all-rivals] [CASE ...]

Only the quickest rival runs, GPyTorch in float32, unless all are asked for. Without names, the
cases that are marked `is_on_request` are left out.

Each contender runs in a process of its own, so that its peak memory is its own. It first makes a
small fit, which keeps imports and compilation out of everyone's time. The exit status is 1 if a
target is missed.
"""

import argparse
import math
import os
import sys
from concurrent.futures.process import BrokenProcessPool
from functools import cache, partial
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.cases import CASES, TEST_POINTS, Answer, Case, Contender
from benchmarks.rivals import DIRECT, GPYTORCH, LARGEST_GAUSSIAN_PROCESS, ferreus, gaussian_process
from benchmarks.timing import Timing, conclude, in_new_process, judge, parse_cases, show, timed

AGREEMENT, TOLERANCE = 1e-4, 1e-6


def spikecli(case: Case, x: np.ndarray, y: np.ndarray, test: np.ndarray) -> Answer:
    import torch

    from spikecli.kernels import Gaussian, Laplace, Radial, ReluNTK, Spike
    from spikecli.solvers import AutoSolver, KernelMachine, Ridge, System
    from spikecli.solvers.tuning.bandwidths import thin_bandwidth

    class Own(Radial):
        def profile(self, r: torch.Tensor) -> torch.Tensor:
            return (1 + r) ** -2

    system = System.merge(*(torch.as_tensor(array, device=case.device) for array in (x, y)))
    gamma = thin_bandwidth(Laplace(), system.points) if x.shape[1] > 3 else case.gamma
    kernel = {"laplace": Laplace, "own": Own, "ntk": ReluNTK}[case.smooth]()
    if case.rho:
        kernel += case.rho * Spike((Gaussian if case.smooth == "ntk" else Laplace)(gamma))
    solution = AutoSolver(TOLERANCE).solve(system, kernel, Ridge())
    predictions = KernelMachine(kernel, system.x, solution.coefficients).predict(torch.tensor(test))
    note = " ".join([solution.solver, *(f"{k}={v}" for k, v in solution.details.items())])
    coefficients = solution.coefficients.cpu().numpy()
    return Answer(predictions.numpy(), coefficients, solution.residual, gamma, note)


def measure(name: str, contender: Contender, case: Case) -> Timing | None:
    """Fit and predict in a new process. If that dies, say so and return None."""
    try:
        return in_new_process(_measure_here, contender, case)
    except BrokenProcessPool:
        print(f"  {name:<30} crashed or ran out of memory", flush=True)
        return None


def _measure_here(contender: Contender, case: Case) -> Timing:
    # spikecli's small fit must be large enough to take the paths that compile.
    small = 2_000 if contender is not spikecli else 20_000 if case.device == "cpu" else 100_000
    contender(case, *case._replace(n=min(small, case.n)).data())
    return timed(partial(contender, case, *case.data()), patience=3)


@cache
def ours(name: str) -> Timing | None:
    return measure("spikecli", spikecli, CASES[name])


def scipy_misses(case: Case, answer: Answer) -> tuple[float, float]:
    """The relative residual on 200 training rows, and the largest error in 200 predictions."""
    (x, y, test), gamma = case.data(), answer.gamma or case.gamma

    def value(point: np.ndarray) -> float:
        return _kernel_values(case, gamma, cdist(point[None], x)[0]) @ answer.coefficients

    rows = np.random.default_rng(1).choice(case.n, 200, replace=False)
    misses = np.array([value(point) for point in x[rows]]) - y[rows]
    errors = np.array([value(point) for point in test[:200]]) - answer.predictions[:200]
    return np.linalg.norm(misses) / np.linalg.norm(y[rows]), np.abs(errors).max()


def _kernel_values(case: Case, gamma: float, r: np.ndarray) -> np.ndarray:
    if case.smooth == "ntk":
        angle = 2 * np.arcsin((r / 2).clip(max=1))
        cosine, active = np.cos(angle), 1 - angle / np.pi
        smooth = (2 * cosine + 1) * active + np.sin(angle) / np.pi + 1
        return smooth + case.rho * np.exp(-(r**2) / gamma)
    smooth = np.exp(-r) if case.smooth == "laplace" else (1 + r) ** -2
    return smooth + case.rho * np.exp(-r / gamma)


def run(name: str, case: Case, has_all_rivals: bool) -> bool:
    """Print one case, and say whether it met all its targets."""
    print(
        f"\n{name}: {case.domain}, {case.smooth}, n={case.n:,}, rho={case.rho:.4g}, "
        f"{TEST_POINTS:,} predictions, {case.device}"
    )
    if (timing := ours(name)) is None:
        return False
    show("spikecli", timing, timing.answer.note)
    sampled, error = scipy_misses(case, timing.answer)
    verdicts = [
        judge("relative residual", timing.answer.residual, most=TOLERANCE),
        # A sample's mean square scatters about the whole one's.
        judge("residual on sampled rows, by SciPy", sampled, most=3 * TOLERANCE),
        judge("error of sampled predictions, by SciPy", error, most=AGREEMENT),
    ]
    if case.speedup:
        verdicts += _against_matrices(case, timing, has_all_rivals)
    if case.over_ferreus and has_all_rivals:
        verdicts.append(_against_ferreus(case, timing))
    if case.like:
        other = ours(case.like[0])
        ratio = timing.seconds / other.seconds if other else math.nan
        verdicts.append(judge(f"time, as a multiple of {case.like[0]}", ratio, most=case.like[1]))
    if case.gigabytes:
        verdicts.append(judge("peak memory in GB", timing.gigabytes, most=case.gigabytes))
    if case.seconds:
        verdicts.append(judge("seconds", timing.seconds, most=case.seconds))
    return all(verdicts)


def _against_ferreus(case: Case, timing: Timing) -> bool:
    if (theirs := measure("ferreus-rbf", ferreus, case)) is None:
        return False
    residual, _ = scipy_misses(case, theirs.answer)
    show("ferreus-rbf", theirs, f"residual on sampled rows, by SciPy: {residual:.1e}")
    return judge("speed-up over ferreus-rbf", theirs.seconds / timing.seconds, case.over_ferreus)


def _against_matrices(case: Case, timing: Timing, has_all_rivals: bool) -> list[bool]:
    """A direct solve takes as long on any domain, so only the sphere's cases wait for one."""
    ratios, gaps, crashes = {}, {}, 0
    direct = DIRECT if case.domain == "sphere" and has_all_rivals else {}
    for name, rival in (direct | GPYTORCH).items():
        if not has_all_rivals and min(gaps.values(), default=math.inf) <= AGREEMENT:
            break  # The others are slower.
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
        ratios[name] = theirs.seconds / timing.seconds
        gaps[name] = np.abs(theirs.answer.predictions - timing.answer.predictions).max()
        note = f"{ratios[name]:.1f}× spikecli's time, predictions within {gaps[name]:.1e}"
        show(name, theirs, note + ("" if gaps[name] <= AGREEMENT else ": too far off to count"))
    agreeing = [ratios[name] for name, gap in gaps.items() if gap <= AGREEMENT]
    verdicts = [
        judge("rivals that crashed", crashes, most=0),
        judge("speed-up over the fastest that agrees", min(agreeing, default=0), case.speedup),
    ]
    if direct:  # An iterative rival may stop too early to agree. A direct one must.
        exact = max((gap for name, gap in gaps.items() if name in direct), default=math.nan)
        verdicts.append(judge("largest difference from a direct solve", exact, most=AGREEMENT))
    return verdicts


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--all-rivals", action="store_true", help="also time the slower ones")
    flags = parse_cases(parser, CASES)
    chosen, missed = flags.cases, []
    for name in chosen or [name for name, case in CASES.items() if not case.is_on_request]:
        if CASES[name].device == "cuda" and not _has_gpu():
            print(f"\n{name}: not run, since there is no GPU")
            missed += [name] if chosen else []
        elif not run(name, CASES[name], flags.all_rivals):
            missed.append(name)
    return conclude(missed)


if __name__ == "__main__":
    sys.exit(main())
