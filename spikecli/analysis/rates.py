"""How a risk changes with n: the exponent, and its interval."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from spikecli.analysis.intervals import CONFIDENCE, Interval
from spikecli.core.seeds import Draw

Verdict = Literal["benign", "tempered", "catastrophic", "undecided"]

# Exponents within this distance of 0 count as level.
LEVEL = 0.15
_RESAMPLES = 9999


def upper_half(count: int, least: int = 2) -> slice:
    """Those of `count` ascending sizes that an exponent is fitted on: half, or `least` if more."""
    return slice(max(0, min(count // 2, count - least)), count)


def exponent_interval(sizes: np.ndarray, risks: np.ndarray) -> Interval:
    """The least-squares slope of log risk on log n, from sizes (k,) and risks (repeats, k).

    A repeat's samples are nested, so its risks are correlated, and it is resampled as a whole.
    """
    if len(sizes) < 2 or not (risks > 0).all():
        return Interval(math.nan, math.nan, math.nan)
    slopes = np.polyfit(np.log(sizes), np.log(risks).T, 1)[0]
    return _bootstrap(slopes, lambda sample: sample.mean(axis=-1))


def risk_interval(values: ArrayLike) -> Interval:
    """The mean of risks (repeats,), with an interval that stays positive."""
    risks = np.asarray(values, dtype=float)
    if not (risks > 0).all():
        return Interval(float(risks.mean()), math.nan, math.nan)
    _, low, high = _bootstrap(risks, lambda sample: np.log(sample.mean(axis=-1)))
    return Interval(float(risks.mean()), math.exp(low), math.exp(high))


def _bootstrap(values: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]) -> Interval:
    """The 95% percentile interval, widened for a small sample.

    The plain one covers 89% of the time with 8 values. It uses the normal quantile where Student's
    is due, and a variance that divides by r instead of r − 1. The factor undoes both.
    """
    count, estimate = len(values), float(statistic(values))
    if count < 2:
        return Interval(estimate, math.nan, math.nan)
    resampled = statistic(Draw().rng("bootstrap").choice(values, (_RESAMPLES, count)))
    level = (1 + CONFIDENCE) / 2
    factor = special.stdtrit(count - 1, level) / special.ndtri(level) / math.sqrt(1 - 1 / count)
    low, high = estimate + factor * (np.quantile(resampled, [1 - level, level]) - estimate)
    return Interval(estimate, float(low), float(high))
