"""Uncertainty of a mean over independent repeats."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

CONFIDENCE = 0.95


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def named(self, name: str) -> dict[str, float]:
        """The three columns of a table: name, name_low and name_high."""
        return {name: self.estimate, f"{name}_low": self.low, f"{name}_high": self.high}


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
