"""The 95% intervals of the medians and ratios that noisy claims are about."""

import math

import numpy as np
import pandas as pd
import scipy  # Its subpackages load on first use.
from numpy.typing import ArrayLike

from spikecli.analysis.intervals import CONFIDENCE, Interval, mean_interval, positive_mean_interval


def median_interval(values: ArrayLike) -> Interval:
    """The median between two order statistics, which hold for any law, however heavy its tail.

    The count of values below the median is binomial. With fewer than six, the ends are NaN.
    """
    ordered = np.sort(np.asarray(values, dtype=float))
    median = float(np.median(ordered)) if len(ordered) else math.nan
    rank = int(scipy.stats.binom.ppf((1 - CONFIDENCE) / 2, len(ordered), 0.5))
    if rank < 1:
        return Interval(median, math.nan, math.nan)
    return Interval(median, float(ordered[rank - 1]), float(ordered[-rank]))


def paired_ratio(top: pd.Series, bottom: pd.Series) -> Interval:
    """R = mean(top)/mean(bottom) on the same draws, with the error of mean(top − R·bottom)."""
    ratio = float(top.mean()) / float(bottom.mean())
    _, low, high = mean_interval((top - ratio * bottom) / bottom.mean())
    return Interval(ratio, ratio + low, ratio + high)


def unpaired_ratio(top: ArrayLike, bottom: ArrayLike) -> Interval:
    """The same for positive means of separate draws. Their relative margins add in squares."""
    means = positive_mean_interval(top), positive_mean_interval(bottom)
    ratio = means[0].estimate / means[1].estimate
    factor = math.exp(math.hypot(*(math.log(mean.high / mean.estimate) for mean in means)))
    return Interval(ratio, ratio / factor, ratio * factor)
