"""What rho=auto and kernel.bandwidth=auto add to a fit, in fits with the values that they chose.

    python -m benchmarks.tuning [--path FOLDER] [CASE ...]

Each choice is also held against other ridges and bandwidths around it, by the validation error.
The images are those of Debian's package dataset-fashion-mnist. The exit status is 1 if a target
is missed.
"""

import argparse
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
from spikecli.data import Dataset, Sample, fit_units
from spikecli.kernels import Laplace
from spikecli.methods import KernelMethod
from spikecli.solvers import System
from spikecli.solvers.tuning.tuner import tune

MOST_FITS, MOST_EXCESS = {"rho": 2, "bandwidth": 6}, 1.01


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


def cases(path: Path) -> dict[str, Callable[[], Dataset]]:
    return {
        "2d-2k": partial(terrain, 2000, 2, 0.3),
        "10d-1k": partial(friedman, 1000),
        "2d-40k": partial(terrain, 40_000, 2, 0.05),
        "3d-15k": partial(terrain, 15_000, 3, 0.5),
        "10d-6k": partial(friedman, 6000),
        "images-6k": lambda: problem(path, "dataset.n_train=6000")[0],
    }


def excess(system: System, bandwidth: float, rho: float, searched: str) -> float:
    """The validation error of a choice, over the least among its rivals."""

    def error(bandwidth: float, ridge: float | None) -> float:
        return tune(system, Laplace(bandwidth), ridge).error

    if searched == "rho":
        return error(bandwidth, rho) / min(error(bandwidth, rho * f) for f in (1 / 3, 3))
    return error(bandwidth, rho) / min(error(bandwidth * f, None) for f in (1 / 4, 4))


def measure(data: Dataset) -> bool:
    verdicts = []
    for searched, most in MOST_FITS.items():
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--path", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    flags = parse_cases(parser, cases(Path()))
    warnings.simplefilter("ignore", SpikeWarning)
    missed = []
    for name, make in cases(flags.path).items():
        if name in (flags.cases or [name]):
            print(name, flush=True)
            missed += [] if measure(make()) else [name]
    return conclude(missed)


if __name__ == "__main__":
    sys.exit(main())
