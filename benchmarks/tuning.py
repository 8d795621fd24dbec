"""What rho=auto and kernel.bandwidth=auto add to a fit, in fits with the values that they chose.

    python -m benchmarks.tuning [--path FOLDER] [CASE ...]

Each choice is also held against other ridges and bandwidths around it, by the validation error.
The cases `sphere` and `sphere-200k` count a whole default fit on S¹⁰ in products with its matrix.
The second runs only if it is named. The images are those of Debian's package dataset-fashion-mnist.
The exit status is 1 if a target is missed.
"""

import argparse
import math
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.images import problem
from benchmarks.timing import conclude, judge, parse_cases, timed
from spikecli.core.errors import SpikeWarning
from spikecli.core.seeds import Draw
from spikecli.data import Dataset, GaussianNoise, Linear, Sample, Sphere, Synthetic, fit_units
from spikecli.kernels import Laplace
from spikecli.methods import KernelMethod
from spikecli.operators import Request, operator_for
from spikecli.solvers import System
from spikecli.solvers.tuning.tuner import tune

MOST_FITS, MOST_EXCESS = {"rho": 2, "bandwidth": 6}, 1.01
# A fit of a thousand points is so brief that a search is worth more of them. This guards against
# a slowdown.
MOST_BRIEF_FITS = MOST_FITS | {"rho": 3.5}
# In float32 products. That is 45 of a loop in C with AVX-512, which is 1.2 times as quick.
MOST_PRODUCTS = 37


def table(x: np.ndarray, y: np.ndarray) -> Dataset:
    train = Sample(torch.tensor(x), torch.tensor(y))
    names = [f"x{i + 1}" for i in range(x.shape[1])]
    return Dataset(train, train.take(slice(0)), fit_units(train.inputs, train.y, names))


def terrain(n: int, coordinates: int, noise: float) -> Dataset:
    """Waves of seven sizes, of which a small sample resolves only the longest."""
    rng = np.random.default_rng(0)
    x, sizes = rng.uniform(-1, 1, (n, coordinates)), 2.0 ** np.arange(7)
    waves = np.sin(x @ rng.normal(size=(coordinates, 7)) * sizes + sizes)
    return table(x, waves @ sizes**-0.6 + noise * rng.normal(size=n))


def friedman(n: int) -> Dataset:
    """Friedman's first function, of five among ten coordinates."""
    rng = np.random.default_rng(0)
    a, b, c, d, e, *_ = x = rng.uniform(size=(10, n))
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return table(x.T.copy(), y + 2 * rng.normal(size=n))


def excess(system: System, bandwidth: float, rho: float, searched: str) -> float:
    """The validation error of a choice, over the least among its rivals."""

    def error(bandwidth: float, ridge: float | None) -> float:
        return tune(system, Laplace(bandwidth), ridge).error

    if searched == "rho":
        return error(bandwidth, rho) / min(error(bandwidth, rho * f) for f in (1 / 3, 3))
    return error(bandwidth, rho) / min(error(bandwidth * f, None) for f in (1 / 4, 4))


def measure(data: Dataset, most_fits: dict[str, float] = MOST_FITS) -> bool:
    verdicts = []
    for searched, most in most_fits.items():
        method = KernelMethod(
            Laplace(), Laplace(), bandwidth="adaptive" if searched == "rho" else "auto"
        )
        if not verdicts:
            method.fit(data)  # Compilation stays out of the times.
        tuned = timed(partial(method.fit, data), repeats=3, patience=1)
        bandwidth, rho = (tuned.answer.details[name] for name in ("bandwidth", "rho"))
        given = KernelMethod(Laplace(bandwidth), Laplace(), rho)
        fit = timed(partial(given.fit, data), repeats=3, patience=1)
        print(
            f"  bandwidth {bandwidth:.3g}, rho {rho:.3g}: {tuned.seconds:.2f} s, and "
            f"{fit.seconds:.2f} s for one fit by {fit.answer.details['solver']}"
        )
        ratio = excess(System.of(data), bandwidth, rho, searched)
        verdicts += [
            judge(f"further fits for {searched}=auto", tuned.seconds / fit.seconds - 1, most=most),
            judge("its error over its rivals'", ratio, most=MOST_EXCESS),
        ]
    return all(verdicts)


def count_in_products(n: int) -> bool:
    source = Synthetic(Sphere(10), Linear(), GaussianNoise(), n=n, n_test=1)
    few, data = source.replace(n=8000).load(Draw()), source.load(Draw())
    method = KernelMethod(Laplace(), Laplace())
    method.fit(few)  # Compilation stays out of the times.
    system, fit = System.of(data), timed(partial(method.fit, data), repeats=3)
    request = Request(system.points, system.points, single=True, accuracy=math.inf)
    product = timed(partial(operator_for(Laplace(), request).matmul, system.targets), patience=2)
    details = {key: fit.answer.details[key] for key in ("rho", "iterations", "preconditioner_rank")}
    print(f"  {fit.seconds:.2f} s, and {product.seconds:.3f} s for one product; {details}")
    return judge("the fit in products", fit.seconds / product.seconds, most=MOST_PRODUCTS)


def cases(path: Path) -> dict[str, Callable[[], bool]]:
    return {
        "2d-2k": lambda: measure(terrain(2000, 2, 0.3)),
        "10d-1k": lambda: measure(friedman(1000), MOST_BRIEF_FITS),
        "2d-40k": lambda: measure(terrain(40_000, 2, 0.05)),
        "3d-15k": lambda: measure(terrain(15_000, 3, 0.5)),
        "10d-6k": lambda: measure(friedman(6000)),
        "images-6k": lambda: measure(problem(path, "dataset.n_train=6000")[0]),
        "sphere": partial(count_in_products, 40_000),
        "sphere-200k": partial(count_in_products, 200_000),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--path", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    flags = parse_cases(parser, cases(Path()))
    warnings.simplefilter("ignore", SpikeWarning)
    missed = []
    checks = cases(flags.path)
    for name in flags.cases or [name for name in checks if name != "sphere-200k"]:
        print(name, flush=True)
        missed += [] if checks[name]() else [name]
    return conclude(missed)


if __name__ == "__main__":
    sys.exit(main())
