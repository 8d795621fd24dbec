"""Uncertainty of a mean over independent repeats."""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

CONFIDENCE = 0.95

# The values that a quantity can take, by the last words of its name. The first match counts.
_RANGES = {
    r"(train|test|excess|baseline|bayes)_error|auc|coverage(_\d+)?|alignment|substitute": (0, 1),
    r"r2": (-math.inf, 1),
    r"risk|r?mse|mae|loss|brier|variance(_se)?|bias_squared|bound|norm(_ratio)?|random|worst|"
    r"at_(train|test)|near_(train|test)|limit|distance|gap|movement|change|share|residual|"
    r"condition_number|seconds|epochs|iterations|lr|rho|gamma|ridge|bandwidth|width": (0, math.inf),
}


def range_of(name: str) -> tuple[float, float]:
    """The least and the largest value of a metric or column. One that is not known has no bounds.

    Example:
        >>> range_of("spiky.excess_risk_median"), range_of("test_error"), range_of("exponent")
        ((0, inf), (0, 1), (-inf, inf))
    """
    for words, ends in _RANGES.items():
        if re.fullmatch(rf"(.*[._])?({words})(_(median|used|low|high))*", name):
            return ends
    return -math.inf, math.inf


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def named(self, name: str) -> dict[str, float]:
        """The three columns of a table: name, name_low and name_high."""
        estimate, low, high = self.within(*range_of(name))
        return {name: estimate, f"{name}_low": low, f"{name}_high": high}

    def within(self, least: float, most: float) -> "Interval":
        """Cut to the range of the true value, which leaves the coverage as it is."""
        if not least <= self.estimate <= most:
            return self
        return Interval(self.estimate, *np.clip([self.low, self.high], least, most).tolist())


def mean_interval(values: ArrayLike) -> Interval:
    """The mean with Student's 95% interval, whose ends are NaN for fewer than two values."""
    sample = np.asarray(values, dtype=float)
    mean = float(sample.mean()) if len(sample) else math.nan
    if len(sample) < 2:
        return Interval(mean, math.nan, math.nan)
    quantile = special.stdtrit(len(sample) - 1, (1 + CONFIDENCE) / 2)
    margin = float(quantile * sample.std(ddof=1) / math.sqrt(len(sample)))
    return Interval(mean, mean - margin, mean + margin)


def median_interval(values: ArrayLike) -> Interval:
    """The median between two order statistics, which hold for any law, however heavy its tail.

    The count of values below the median is binomial. With fewer than six, the ends are NaN.
    """
    ordered = np.sort(np.asarray(values, dtype=float))
    count = len(ordered)
    median = float(np.median(ordered)) if count else math.nan
    rank = int((special.bdtr(np.arange(count), count, 0.5) <= (1 - CONFIDENCE) / 2).sum())
    if rank < 1:
        return Interval(median, math.nan, math.nan)
    return Interval(median, float(ordered[rank - 1]), float(ordered[-rank]))


def positive_mean_interval(values: ArrayLike) -> Interval:
    """The same for a mean that cannot be negative, taken on a log scale: mean·exp(±margin/mean)."""
    mean, _, high = plain = mean_interval(values)
    if not mean > 0:
        return plain
    factor = math.exp((high - mean) / mean)
    return Interval(mean, mean / factor, mean * factor)
