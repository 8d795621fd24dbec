"""The kernel fits that are timed, and what is asked of spikecli on each."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TEST_POINTS = 10_000
# Each domain's dimension d, and its number of coordinates.
_DOMAINS = {"sphere": (2, 3), "disc": (2, 2), "clustered": (2, 2), "ball": (3, 3)}
_DOMAINS |= {f"S{d}": (d, d + 1) for d in (5, 10, 50)}


class Case(NamedTuple):
    """The kernel `smooth` + rho·spike, and its targets.

    gamma is the theory's, but on the higher spheres spikecli's time includes gamma=auto.

    Args:
        n: the number of training points.
        domain: S², the disc, the 3-ball, the disc with 90% of the points in 1% of its area, or
            a higher sphere, such as "S10".
        height: rho, or None for rho=theory.
        smooth: `laplace`; `own`, a user's profile 1/(1 + r)²; or `ntk`, with a Gaussian spike.
        speedup: the least speed-up over GPyTorch and, with all rivals, on S² over scikit-learn.
        over_ferreus: the least speed-up over ferreus-rbf, with all rivals.
        like: another case, and the most times its time that this one may take.
        gigabytes, seconds: the most that it may take.
        device: where it runs.
        is_on_request: whether it runs only if it is named.
    """

    n: int
    domain: str = "sphere"
    height: float | None = None
    smooth: str = "laplace"
    speedup: float | None = None
    over_ferreus: float | None = None
    like: tuple[str, float] | None = None
    gigabytes: float | None = None
    seconds: float | None = None
    device: str = "cpu"
    is_on_request: bool = False

    @property
    def rho(self) -> float:
        """All three smooth parts have the Sobolev order (d + 1)/2."""
        d, _ = _DOMAINS[self.domain]
        return self.n ** (d / (2 * d + 1)) if self.height is None else self.height

    @property
    def gamma(self) -> float:
        d, _ = _DOMAINS[self.domain]
        return self.n ** (-(6 if self.smooth == "ntk" else 3) / d) / (3.25 * math.log(self.n))

    def data(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Training inputs, their targets x₁ + noise of variance 0.25, and test inputs."""
        rng, (d, coordinates) = np.random.default_rng(0), _DOMAINS[self.domain]
        points = rng.normal(size=(self.n + TEST_POINTS, coordinates))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        if coordinates == d:
            points *= rng.random((len(points), 1)) ** (1 / d)
        if self.domain == "clustered":
            is_within = rng.random(len(points)) < 0.9
            points[is_within] = 0.1 * points[is_within] + [0.3, 0.4]
        x = points[: self.n]
        return x, x[:, 0] + 0.5 * rng.normal(size=self.n), points[self.n :]


CASES = {
    "8k": Case(8_000, height=1.0, speedup=2, is_on_request=True),
    "20k": Case(20_000, speedup=10),
    "disc-20k": Case(20_000, "disc", speedup=10, is_on_request=True),
    "ball-20k": Case(20_000, "ball", speedup=6),
    "5d-20k": Case(20_000, "S5", 10.0, speedup=6),
    "10d-20k": Case(20_000, "S10", 10.0, speedup=6),
    "50d-20k": Case(20_000, "S50", 10.0, speedup=6),
    "100k-theory": Case(100_000, gigabytes=4),
    "100k-low": Case(100_000, height=1e-3, like=("100k-theory", 3), gigabytes=4),
    "100k-laplace": Case(100_000, height=0.0, like=("100k-theory", 3), gigabytes=4),
    "100k-ntk": Case(100_000, smooth="ntk", like=("100k-theory", 2)),
    "100k-own": Case(100_000, smooth="own", like=("100k-theory", 2)),
    "disc-100k": Case(100_000, "disc", like=("100k-theory", 2), over_ferreus=10, gigabytes=4),
    "clustered-100k": Case(100_000, "clustered", like=("disc-100k", 3)),
    "disc-100k-laplace": Case(100_000, "disc", 0.0, over_ferreus=1, is_on_request=True),
    "ball-100k-laplace": Case(100_000, "ball", 0.0, over_ferreus=1, is_on_request=True),
    "1m-cpu": Case(1_000_000, gigabytes=4),
    "disc-1m": Case(1_000_000, "disc", like=("1m-cpu", 2), gigabytes=4, is_on_request=True),
    # These two guard against a slowdown: they take 17 or 18 times a million, and times vary.
    "10m": Case(10_000_000, like=("1m-cpu", 22), gigabytes=16, is_on_request=True),
    "disc-10m": Case(10_000_000, "disc", like=("disc-1m", 22), gigabytes=16, is_on_request=True),
    "1m": Case(1_000_000, seconds=20, device="cuda"),
}


class Answer(NamedTuple):
    predictions: np.ndarray
    coefficients: np.ndarray | None = None
    residual: float | None = None
    gamma: float | None = None
    note: str = ""


Contender = Callable[[Case, np.ndarray, np.ndarray, np.ndarray], Answer]
