"""What it costs to leave the paper's case: several targets, one's own kernel, many coordinates.

    python -m benchmarks.operators [CASE ...]

Every figure is a ratio of best times within this run. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from benchmarks.timing import conclude, judge, parse_cases, timed
from spikecli.geometry.points import Points
from spikecli.kernels import Laplace, Radial, distances
from spikecli.operators import Request, matrix_of, offer_for, product_of
from spikecli.solvers.tuning.bandwidths import thin_bandwidth

CENTRES, ROWS = 20_000, 10_000
# Two timings of the same work differ by up to this factor.
SAME = 1.15


@dataclass(frozen=True)
class OwnLaplace(Radial):
    def profile(self, r):
        return torch.exp(-r)


def normal(*shape: int, seed: int = 0) -> torch.Tensor:
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def best_times(works: dict[str, Callable[[], object]]) -> list[float]:
    """The works take turns, so that a slow spell of the machine meets them all."""
    rounds = [[timed(work, repeats=1).seconds for work in works.values()] for _ in range(8)]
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


CASES = {
    "sphere": partial(products, on_sphere=True),
    "space": partial(products, on_sphere=False),
    "784": many_coordinates,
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
