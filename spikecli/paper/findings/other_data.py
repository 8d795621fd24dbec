"""Test inputs from another distribution, and inputs on a manifold in many coordinates."""

from collections.abc import Iterator
from functools import partial

from spikecli.analysis.intervals import Interval
from spikecli.core.result import Result
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import above, below, exactly, near
from spikecli.paper.quantities import of_metric
from spikecli.paper.readings import exact_risks
from spikecli.paper.uncertainty import paired_ratio

PICTURES = {"shift": "scaling", "shift_linear": "scaling", "ambient": "scaling"}

_FIRST, _LAST = 64, 1024
# Of preset=shift_linear: the strong directions, and all of them.
_STRONG, _DIRECTIONS = 10, 1000


def claims() -> Iterator[Claim]:
    yield from _of_shifted_kernels()
    yield from _of_shifted_least_squares()
    yield from _of_manifolds()


def _of_shifted_kernels() -> Iterator[Claim]:
    name = "shift"
    for shift, place in (("tilt", "Under a tilt"), ("beyond", "Beyond the training domain")):
        text = f"{place}: the spiky-smooth interpolant's risk over ridge regression's"
        ratio = partial(_ratio, method=f"spiky_{shift}", other=f"ridge_{shift}")
        yield Claim(name, text, near(1, 0.01), ratio)
    # The density ratio is at most 2, so the rate n^−0.6 survives. It would give 0.19.
    text = "Under a tilt: the spiky-smooth interpolant's risk at n = 1,024 over that at 64"
    yield Claim(name, text, below(0.4), partial(_fall, method="spiky_tilt"))
    # The plain interpolant's variance is local, and the same wherever the training points are even.
    text = "Under a tilt: the plain interpolant's risk over its risk without one"
    yield Claim(name, text, near(1, 0.1), partial(_ratio, method="plain_tilt", other="plain"))
    text = "Beyond the training domain: the spiky-smooth interpolant's risk over that under a tilt"
    yield Claim(name, text, above(3), partial(_ratio, method="spiky_beyond", other="spiky_tilt"))
    text = "Beyond the training domain: the verdict, since a fall there need not go on to 0"
    yield Claim(name, text, exactly("undecided"), of_metric("spiky_beyond.verdict"))
    # There a fit tends to the extension of least norm, which is not f*. Within, it would be 0.001.
    text = "Beyond the training domain, without noise: the risk at n = 1,024 over that at 64"
    yield Claim(name, text, above(0.3), partial(_fall, method="noiseless_beyond"))


def _of_shifted_least_squares() -> Iterator[Claim]:
    for method, factor in (("to_strong", 2.0), ("to_weak", 0.5)):
        for n in (32, 512):
            text = (
                f"Least squares at n = {n}, with {factor:g} times the strong variances and "
                f"{1 / factor:g} times the weak: the risk over that without a shift"
            )
            expected = _variance(n, factor, 1 / factor) / _variance(n, 1, 1)
            ratio = partial(_ratio, method=method, other="same", n=n)
            yield Claim("shift_linear", text, near(expected, 0.1), ratio)


def _variance(n: int, strong: float, weak: float) -> float:
    """The variance over σ², for these factors, where the weak directions are very weak.

    The k strong ones are then fitted by least squares, and the others interpolate the n − k
    residuals. Each part has the variance of an inverse Wishart matrix.
    """
    k = _STRONG
    return strong * k / (n - k - 1) + weak * (n - k) / (_DIRECTIONS - n - 1)


def _of_manifolds() -> Iterator[Claim]:
    name, subject = "ambient", "The Laplace interpolant in 100 coordinates"
    text = f"{subject}: its risk on a curved S² over that on S² in 3"
    yield Claim(name, text, near(1, 0.1), partial(_ratio, method="curved", other="sphere"))
    # The law σ²/d gives 0.25.
    text = f"{subject}: its risk on S⁸ over that on the curved S²"
    yield Claim(name, text, below(0.5), partial(_ratio, method="eight", other="curved"))
    text = f"{subject}: on the curved S², its risk at n = 1,024 over that at 64"
    yield Claim(name, text, above(0.7), partial(_fall, method="curved"))
    # Once neighbours are nearer than the noise is long, the noise acts as a ridge.
    text = f"{subject}: with noise off that S², its risk over that without"
    yield Claim(name, text, below(0.5), partial(_ratio, method="noisy", other="curved"))
    text = "The spiky-smooth interpolant on the curved S²: its risk at n = 1,024 over that at 64"
    yield Claim(name, text, below(0.4), partial(_fall, method="spiky_curved"))


def _ratio(run: Result, method: str, other: str, n: int = _LAST) -> Interval:
    return paired_ratio(exact_risks(run, method=method)[n], exact_risks(run, method=other)[n])


def _fall(run: Result, method: str) -> Interval:
    risks = exact_risks(run, method=method)
    return paired_ratio(risks[_LAST], risks[_FIRST])
