"""How often `experiment=scaling` is right, undecided and wrong on cases with a known answer.

Run it as `python -m benchmarks.verdicts [CASE ...]`. Each case is run once for each seed, with 8
repeats at n = 32 to 512. That is an eighth of the default's largest size, which makes it harder.
"""

import argparse
import sys
import warnings
from collections import Counter
from typing import NamedTuple

import spikecli
from benchmarks.timing import conclude, parse_cases
from spikecli.core.errors import SpikeWarning

COMMON = "experiment=scaling experiment.sizes=[32,64,128,256,512] n_test=500 d=2"
MOST_WRONG = 0.05
# The rule was designed on the seeds below this one.
FIRST_SEED = 100


class Case(NamedTuple):
    """`answer` is the verdict as n → ∞, or None for a method that does not overfit there."""

    answer: str | None
    overrides: str


_SPIKY = "rho=theory gamma=theory"
_SHRINKING = "kernel=gaussian d=4 kernel.bandwidth=power:"
_RELU = "estimator=min_norm_relu dataset=ball d=1"
CASES = {
    # Theorems G.5 and 8, and Devroye, Györfi and Krzyżak's Hilbert kernel.
    "spiky": Case("benign", _SPIKY),
    "spiky-auto": Case("benign", "d=1"),
    "spiky-sampled": Case("benign", f"{_SPIKY} noise=student_t experiment.exact_points=0"),
    "spiky-d16": Case("benign", f"{_SPIKY} d=16"),
    "spiky-low": Case("benign", "rho=1e-3 gamma=theory"),
    "hilbert": Case("benign", "estimator=singular"),
    # Theorem 6, and local rules whose weights stay on a few neighbours.
    "laplace": Case("tempered", "kernel=laplace d=1"),
    "nearest": Case("tempered", "estimator=nearest"),
    "laplace-sampled": Case("tempered", "kernel=laplace experiment.exact_points=0"),
    "vanishing-ridge": Case(
        "tempered", "kernel=matern estimator=ridge rho=theory theory.exponent=2.5"
    ),
    "laplace-d8": Case("tempered", "kernel=laplace d=8"),
    "low-noise": Case("tempered", "estimator=nearest noise.variance=1e-3"),
    "low-noise-sampled": Case(
        "tempered", "estimator=nearest noise.variance=1e-3 experiment.exact_points=0"
    ),
    "singular": Case("tempered", "estimator=singular estimator.beta=2.5"),
    # The Gaussian kernel's interpolant, whose eigenvalues fall faster than any power.
    "gaussian": Case("catastrophic", "kernel=gaussian d=3 solver.tol=1e-3"),
    "gaussian-d5": Case("catastrophic", "kernel=gaussian d=5"),
    "descents": Case("catastrophic", "kernel=gaussian kernel.bandwidth=20 d=19"),
    # Its width against the points' spacing (Medvedev, Vardi and Srebro), whose square is n^(−2/d).
    "width-narrow": Case("tempered", f"{_SHRINKING}1:-1/2"),
    "width-matched": Case("tempered", f"{_SHRINKING}8:-1/2"),
    "width-fast": Case("tempered", f"{_SHRINKING}64:-3/2"),
    "width-fast-noisy": Case("tempered", f"{_SHRINKING}64:-1 noise.variance=25"),
    "width-slow": Case("catastrophic", f"{_SHRINKING}3:-1/4"),
    "width-slow-narrow": Case("catastrophic", f"{_SHRINKING}0.02:-0.4"),
    "width-spiky": Case("benign", f"{_SPIKY} kernel.bandwidth=power:0.02:-0.1"),
    # Joshi, Vardi and Srebro. The squared risk grows only like log n.
    "relu-l1": Case("tempered", f"{_RELU} experiment.measure=l1_risk"),
    "relu-l2": Case("catastrophic", _RELU),
    # A fixed ridge leaves a train MSE that tends to σ².
    "ridge-large": Case(None, "kernel=laplace estimator=ridge rho=1e4"),
    "ridge-small": Case(None, "kernel=laplace estimator=ridge rho=1e-3"),
}


def verdict_of(case: Case, seed: int) -> str:
    with warnings.catch_warnings(action="ignore", category=SpikeWarning):
        result = spikecli.run(*COMMON.split(), *case.overrides.split(), f"seed={seed}")
    return str(result.metrics["verdict"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30, help="how many runs each case gets")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    flags = parse_cases(parser, CASES)
    if flags.seeds < 1:
        parser.error("--seeds must be 1 or more")
    print(f"{'case':<18}{'answer':<14}{'right':>8}{'undecided':>11}{'wrong':>8}")
    missed = []
    for name in flags.cases or CASES:
        case, seeds = CASES[name], range(flags.first_seed, flags.first_seed + flags.seeds)
        counts = Counter(verdict_of(case, seed) for seed in seeds)
        right, undecided = counts[case.answer] / len(seeds), counts["undecided"] / len(seeds)
        wrong = (len(seeds) - counts[case.answer] - counts["undecided"]) / len(seeds)
        shares = f"{right:>8.0%}{undecided:>11.0%}{wrong:>8.1%}"
        print(f"{name:<18}{case.answer or 'none':<14}{shares}", flush=True)
        if wrong >= MOST_WRONG:
            missed.append(name)
    return conclude(missed)


if __name__ == "__main__":
    sys.exit(main())
