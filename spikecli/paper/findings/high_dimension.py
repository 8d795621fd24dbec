"""Double descent, the covariance's tail and multiple descent, against their known curves."""

from collections.abc import Iterator
from functools import partial

from spikecli.analysis.intervals import Interval, median_interval
from spikecli.core.result import Result
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import above, below, between, exactly, near
from spikecli.paper.quantities import of_metric, of_ratio, prediction_gap
from spikecli.paper.readings import exact_risks, learning_curves, table
from spikecli.paper.uncertainty import paired_ratio

PICTURES = {
    "double_descent": "peak",
    "spike_peak": "peak",
    "covariance_tail": "scaling",
    "multiple_descent": "scaling",
    "laplace_variance": "dimensions",
}

# By chance, one of 15 normal gaps exceeds this in 0.7% of the runs.
_STANDARD_ERRORS = 3.5
# Nearer to n = d, the risk is too skewed for a standard error to mean much.
_FROM_THE_PEAK = 15
# The numbers of harmonics on S^19 up to the degrees 1, 2 and 3, each between two other sizes.
_PEAKS = {21: (8, 70), 230: (70, 640), 1750: (640, 4000)}


def claims() -> Iterator[Claim]:
    yield from _of_least_squares()
    yield from _of_spikes()
    yield from _of_tails()
    yield from _of_kernels()


def _of_least_squares() -> Iterator[Claim]:
    name, gap = "double_descent", "largest gap to the exact one, in standard errors"
    text = f"Double descent: away from n = d, the mean risk's {gap}"
    yield Claim(name, text, below(_STANDARD_ERRORS), _mean_gap)
    text = f"Double descent: at all sizes, the median risk's {gap}"
    yield Claim(name, text, below(_STANDARD_ERRORS), _median_gap)
    text = "Double descent: the median ratio of the risk at n = d to that at n = d/2"
    yield Claim(name, text, above(10), partial(_peak_height, method="fit"))


def _of_spikes() -> Iterator[Claim]:
    for method, subject, expected in (
        ("linear", "least squares", above(10)),
        ("linear_spike", "least squares with a spike", below(1)),
        ("relu", "ReLU features", above(10)),
        ("relu_spike", "ReLU features with a spike in the kernel", below(1)),
        # Any 100 features have the peak (Holzmüller 2021), whatever their activation.
        ("spiky_relu", "spiky ReLU features", above(10)),
    ):
        text = f"The peak: for {subject}, the median ratio of the risk at n = 100 to that at 50"
        yield Claim("spike_peak", text, expected, partial(_peak_height, method=method))
    for method, subject in (("linear_spike", "least squares"), ("relu_spike", "ReLU features")):
        text = f"The peak: with a spike in the kernel, every fit of {subject} interpolates"
        yield Claim("spike_peak", text, exactly(True), partial(_interpolates, method=method))


def _of_tails() -> Iterator[Claim]:
    name = "covariance_tail"
    for method, law in (("log_tail", "1/(k ln²k)"), ("power_15", "k^−1.5"), ("power_2", "k^−2")):
        text = f"The tail {law}: the risk at the largest n over the predicted one"
        ratio = of_ratio(f"{method}.risk", f"{method}.predicted_risk")
        yield Claim(name, text, near(1, 0.1), ratio)
    # A fall like 1/ln n would give 0.56, and a plateau 1.
    text = "The tail 1/(k ln²k): the variance at n = 512 over that at n = 32"
    yield Claim(name, text, below(0.78), _variance_fall)
    text = "The tail k^−2: the risk at the largest n over (α − 1)σ², for α = 2"
    yield Claim(name, text, near(1, 0.1), of_ratio("power_2.risk", "power_2.noise_variance"))
    text = "The tail k^−2 has the verdict"
    yield Claim(name, text, exactly("tempered"), of_metric("power_2.verdict"))


def _of_kernels() -> Iterator[Claim]:
    name = "multiple_descent"
    for n, sides in _PEAKS.items():
        for other in sides:
            text = f"Multiple descent: the risk at n = {n:,} over that at {other:,}"
            yield Claim(name, text, above(1), partial(_rise, method="gaussian", n=n, other=other))
    # The estimate is made for many harmonics of each degree, and degree 1 has only 20.
    text = "Multiple descent: from n = 70 on, the largest relative gap to the predicted risk"
    yield Claim(name, text, below(0.25), partial(prediction_gap, least=70))
    for n in (230, 1750):
        other = _PEAKS[n][0]
        text = f"Multiple descent: with a spike, the risk at n = {n:,} over that at {other:,}"
        yield Claim(name, text, below(1), partial(_rise, method="spiky", n=n, other=other))

    name = "laplace_variance"
    for d in (4, 9, 14):
        text = f"The Laplace interpolant at d = {d}: its variance over σ²/d"
        yield Claim(name, text, between(0.5, 2), of_ratio(f"d{d}.risk", f"d{d}.predicted_limit"))
    text = "The Laplace interpolant from d = 9 on: the largest relative gap to its risk at this n"
    yield Claim(name, text, below(0.1), _gap_from_9_dimensions)


def _mean_gap(run: Result) -> float:
    fits = table(run, "scaling", "n", "d", "excess_risk", "predicted_risk")
    fits = fits[(fits["n"] - fits["d"]).abs() >= _FROM_THE_PEAK]
    gaps = (fits["excess_risk"] - fits["predicted_risk"]).groupby(fits["n"])
    return float((gaps.mean() / gaps.sem()).abs().max(skipna=False))


def _median_gap(run: Result) -> float:
    """The count of risks below the true median is binomial, however heavy their tail."""
    fits = table(run, "scaling", "n", "excess_risk", "predicted_median")
    is_below = (fits["excess_risk"] < fits["predicted_median"]).groupby(fits["n"])
    return float(((2 * is_below.mean() - 1) * is_below.size() ** 0.5).abs().max())


def _peak_height(run: Result, method: str) -> Interval:
    risks = learning_curves(run, "excess_risk", method=method)
    return median_interval(risks[100] / risks[50])


def _interpolates(run: Result, method: str) -> bool:
    return bool(table(run, "curves", "interpolates", method=method).all(axis=None))


def _variance_fall(run: Result) -> Interval:
    variances = learning_curves(run, "variance", method="log_tail")
    return paired_ratio(variances[512], variances[32])


def _rise(run: Result, method: str, n: int, other: int) -> Interval:
    risks = exact_risks(run, method=method)
    return paired_ratio(risks[n], risks[other])


def _gap_from_9_dimensions(run: Result) -> float:
    return max(prediction_gap(run, 2048, d=d) for d in (9, 14, 32, 64))
