"""The 95% intervals of the ratios that noisy claims are about."""

import math

import pandas as pd
from numpy.typing import ArrayLike

from spikecli.analysis.intervals import Interval, mean_interval, positive_mean_interval


def paired_ratio(top: pd.Series, bottom: pd.Series) -> Interval:
    """R = mean(top)/mean(bottom) on the same draws, with the error of mean(top − R·bottom)."""
    ratio = float(top.mean()) / float(bottom.mean())
    _, low, high = mean_interval((top - ratio * bottom) / bottom.mean())
    return Interval(ratio, ratio + low, ratio + high).within(0, math.inf)


def unpaired_ratio(top: ArrayLike, bottom: ArrayLike) -> Interval:
    """The same for positive means of separate draws. Their relative margins add in squares."""
    means = positive_mean_interval(top), positive_mean_interval(bottom)
    ratio = means[0].estimate / means[1].estimate
    factor = math.exp(math.hypot(*(math.log(mean.high / mean.estimate) for mean in means)))
    return Interval(ratio, ratio / factor, ratio * factor)
