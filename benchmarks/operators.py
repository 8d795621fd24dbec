"""What it costs to leave the paper's case: more targets, other kernels, other sets of points.

    python -m benchmarks.operators [CASE ...]

Every figure is a ratio of best times within this run. The exit status is 1 if a target is missed.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch

import spikecli
from benchmarks.timing import conclude, judge, parse_cases, timed
from spikecli.data import Standardize
from spikecli.geometry.points import Points
from spikecli.kernels import (
    Gaussian,
    Kernel,
    Laplace,
    Matern,
    Radial,
    Spike,
    Transformed,
    distances,
)
from spikecli.operators import Request, matrix_of, offer_for, operator_for, product_of
from spikecli.solvers.tuning.bandwidths import thin_bandwidth

CENTRES, ROWS = 20_000, 10_000
# Two timings of the same work differ by up to this factor.
SAME = 1.15
# For so many coordinates, a pair of a symmetric float32 Laplace product takes a plain C loop with
# AVX-512 as long as this many multiply-adds take a matrix product.
MULTIPLY_ADDS = {5: 10.0, 10: 12.7, 50: 59.5}
SIDE = 2000


@dataclass(frozen=True)
class OwnLaplace(Radial):
    def profile(self, r):
        return torch.exp(-r)


def normal(*shape: int, seed: int = 0) -> torch.Tensor:
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def best_times(works: dict[str, Callable[[], object]], turns: int = 8) -> list[float]:
    """The works take turns, so that a slow spell of the machine meets them all."""

    def alone(work: Callable[[], object]) -> float:
        time.sleep(0.2)  # BLAS's threads spin on after their work, and would slow the next.
        return timed(work, repeats=1).seconds

    rounds = [[alone(work) for work in works.values()] for _ in range(turns)]
    times = np.min(rounds, axis=0).tolist()
    for name, seconds in zip(works, times, strict=True):
        print(f"  {name:<30}{seconds:8.3f} s", flush=True)
    return times


def products(on_sphere: bool) -> bool:
    points = normal(CENTRES + ROWS, 3)
    z, x = (torch.nn.functional.normalize(points) if on_sphere else points).split(CENTRES)
    c, way = normal(CENTRES, 10, seed=1), offer_for(Laplace(), Request(Points(x), Points(z))).name
    print(f"k(x, z)·c for {ROWS:,} × {CENTRES:,} points in 3 coordinates, by {way}")
    works = {
        "c of shape (n,)": partial(product_of, Laplace(), x, z, c[:, 0].clone()),
        "c of shape (n, 1)": partial(product_of, Laplace(), x, z, c[:, :1].clone()),
        "c of shape (n, 10)": partial(product_of, Laplace(), x, z, c),
        "one's own Laplace profile": partial(product_of, OwnLaplace(), x, z, c[:, 0].clone()),
    }
    vector, column, ten, own = best_times(works)
    expected = Laplace()(x[:100], z) @ c
    found = [work()[:100].reshape(100, -1) for work in works.values()]
    error = max(float((each - expected[:, : each.shape[1]]).abs().max()) for each in found)
    return all(
        [
            judge("largest error, by plain torch", error, most=1e-10),
            judge("(n, 1) over (n,)", column / vector, most=SAME),
            judge("10 columns over one", ten / vector, most=4),
            judge("one's own profile over the built-in", own / vector, most=2),
        ]
    )


def many_coordinates() -> bool:
    """Points that vary alike in all directions, which is the hard case for every search."""
    print("4,000 points in 784 coordinates")
    x = normal(4000, 784)
    array, gamma = x.numpy(), thin_bandwidth(Laplace(), Points(x))
    # The first coordinate is constant, as an image's corner is, so sorting by it finds nothing.
    flat = torch.cat([0 * x[:, :1], x[:, 1:]], dim=1)
    works = {
        "x @ x.T by torch": lambda: x @ x.T,
        "x @ x.T by NumPy": lambda: array @ array.T,
        "the matrix": partial(matrix_of, Laplace(40.0), x, x),
        "gamma=auto": lambda: thin_bandwidth(Laplace(), Points(x)),
        "the spike at that gamma": partial(matrix_of, Laplace(gamma), x, x),
        "a sparse spike": partial(matrix_of, Laplace(gamma / 10), flat, flat),
    }
    by_torch, by_numpy, *ours = best_times(works)
    verdicts = [
        judge(f"{name} over the quicker x @ x.T", seconds / min(by_torch, by_numpy), most=2)
        for name, seconds in zip(list(works)[2:], ours, strict=True)
    ]
    far = 1e6 + x
    far[1] = far[0]
    far[1, 5] += 1e-9
    gap = float(far[1, 5] - far[0, 5])
    found = [distances(far, far)[0, 1], -gap * matrix_of(Laplace(gap), far, far)[0, 1].log()]
    error = max(abs(float(r) / gap - 1) for r in found)
    return all([*verdicts, judge("relative error of 1e-9 at the offset 1e6", error, most=1e-15)])


def product(kernel: Kernel, x: Points, z: Points, single: bool, columns: int = 1) -> Callable:
    """One product of the operator that conjugate gradients would get."""
    operator = operator_for(kernel, Request(x, z, columns, 20, single, math.inf))
    return partial(operator.matmul, normal(len(z), columns, seed=1))


def few_coordinates(coordinates: int) -> bool:
    print(f"K·c for {CENTRES:,} points in {coordinates} coordinates")
    z, kernel = Points(normal(CENTRES, coordinates)), Laplace(coordinates**0.5)
    x = Points(normal(CENTRES // 2, coordinates, seed=2))  # These make as many pairs.
    spiky = kernel + 10 * Spike(Laplace(thin_bandwidth(Laplace(), z)))
    left, right = normal(2, SIDE, SIDE).float()
    blocks, groups = operator_for(kernel, Request(z, z, 0)), torch.arange(CENTRES).view(-1, 400)
    works = {
        "a matrix product by torch": lambda: left @ right,
        "a matrix product by NumPy": lambda: left.numpy() @ right.numpy(),
        "float32": product(kernel, z, z, True),
        "float64": product(kernel, z, z, False),
        "float32, with a spike": product(spiky, z, z, True),
        "float64, rectangular": product(kernel, x, z, False),
        "float32, 10 columns": product(kernel, z, z, True, 10),
        "400 rows": partial(blocks.rows, groups[0]),
        "blocks of 400 points": partial(blocks.groups, groups),
        "new memory of their size": lambda: np.zeros((400, CENTRES)).fill(1),
    }
    by_torch, by_numpy, single, double, spiked, wide, ten, *entries, memory = best_times(works, 5)
    loop = min(by_torch, by_numpy) / SIDE**3 * MULTIPLY_ADDS[coordinates] * CENTRES**2 / 2
    least = memory + double * 800 / CENTRES
    return all(
        [
            judge("float32 over a C loop's", single / loop, most=1.5),
            judge("float64 over that loop's float32", double / loop, most=4),
            judge("with a spike over that loop's", spiked / loop, most=1.5),
            judge("rectangular over symmetric", wide / double, most=SAME),
            judge("10 columns over one", ten / single, most=2.5),
            judge("rows and blocks over their values and memory", max(entries) / least, most=2),
        ]
    )


def learned_terms() -> bool:
    print(f"four terms that see {CENTRES:,} × 10 inputs in four ways, as a learned kernel's do")
    z, profiles = Points(normal(CENTRES, 10)), (Laplace(), Gaussian(), Matern(), Laplace())
    terms = [
        Transformed(profile, Standardize((0.0,) * 10, (2.0 + i,) * 10))
        for i, profile in enumerate(profiles)
    ]
    verdicts = []
    for columns, most in ((1, 1.0), (10, 0.7)):
        apart = [product(term, z, z, True, columns) for term in terms]
        works = {
            f"{columns} columns, in one pass": product(
                sum(terms[1:], terms[0]), z, z, True, columns
            ),
            f"{columns} columns, term by term": lambda apart=apart: [each() for each in apart],
        }
        together, separate = best_times(works, 3)
        verdicts.append(judge("one pass over four", together / separate, most=most))
    return all(verdicts)


def run(words: str, data: pd.DataFrame | None = None) -> Callable:
    return partial(spikecli.run, *words.split(), data=data)


def line() -> bool:
    print("whole runs of kernel=laplace, with no ridge")
    works = {
        "the disc, n=1e5": run("kernel=laplace dataset=ball d=2 n=1e5"),
        "the circle, n=1e5": run("kernel=laplace d=1 n=1e5"),
        "an interval, n=1e5": run("kernel=laplace dataset=ball d=1 n=1e5"),
        "the circle, n=3e5": run("kernel=laplace d=1 n=3e5"),
    }
    disc, circle, interval, larger = best_times(works, 2)
    return all(
        [
            judge("the slower over the disc", max(circle, interval) / disc, most=2),
            judge("three times the points", larger / circle, most=4),
        ]
    )


def patch() -> bool:
    print("whole runs on 100,000 places within 5° by 3°, at bandwidths of a third of that")
    lon, lat, noise = np.random.default_rng(0).random((3, 100_000))
    table = pd.DataFrame(
        {"lon": 5 * lon - 95, "lat": 3 * lat + 34, "y": np.sin(9 * lon * lat) + noise}
    )
    words = "dataset=file dataset.target=y kernel=spiky_laplace rho=1"
    works = {
        "as plain columns": run(f"{words} kernel.bandwidth=1", table),
        "with latlon": run(f"{words} kernel.bandwidth=0.02 dataset.latlon=[lat,lon]", table),
    }
    plain, on_sphere = best_times(works, 3)
    return judge("latlon over plain columns", on_sphere / plain, most=1.5)


def multiscale() -> bool:
    print("whole runs of kernel=multiscale on the circle")
    (small,) = best_times({"n=1e5": run("kernel=multiscale d=1 n=1e5")}, 2)
    (large,) = best_times({"n=1e6": run("kernel=multiscale d=1 n=1e6")}, 1)
    return judge("ten times the points", large / small, most=15)


CASES = {
    "sphere": partial(products, on_sphere=True),
    "space": partial(products, on_sphere=False),
    **{str(count): partial(few_coordinates, count) for count in MULTIPLY_ADDS},
    "784": many_coordinates,
    "terms": learned_terms,
    "line": line,
    "patch": patch,
    "multiscale": multiscale,
}


def main() -> int:
    flags = parse_cases(argparse.ArgumentParser(description=__doc__.splitlines()[0]), CASES)
    missed = []
    for name in flags.cases or CASES:
        print(f"\n{name}: ", end="")
        if not CASES[name]():
            missed.append(name)
    return conclude(missed)


if __name__ == "__main__":
    sys.exit(main())
