"""How a risk changes with n: the exponent, its interval, and what a theorem says of it."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy import special

from spikecli.analysis.intervals import CONFIDENCE, Interval
from spikecli.core.seeds import Draw
from spikecli.kernels import ReluNTK
from spikecli.methods import KernelMethod, Method, Nearest, NetworkLimit, TheoryActivation
from spikecli.solvers import Ridge

Verdict = Literal["benign", "tempered", "catastrophic", "undecided"]

# Exponents within this distance of 0 count as level.
LEVEL = 0.15
_RESAMPLES = 9999


def upper_half(count: int) -> slice:
    """Those of `count` ascending sizes that an exponent is fitted on: half, and two at least."""
    return slice(max(0, min(count // 2, count - 2)), count)


def exponent_interval(sizes: np.ndarray, risks: np.ndarray) -> Interval:
    """The least-squares slope of log risk on log n, from sizes (k,) and risks (repeats, k).

    A repeat's samples are nested, so its risks are correlated, and it is resampled as a whole.
    """
    if len(sizes) < 2 or not (risks > 0).all():
        return Interval(math.nan, math.nan, math.nan)
    slopes = np.polyfit(np.log(sizes), np.log(risks).T, 1)[0]
    return _bootstrap(slopes, lambda sample: sample.mean(axis=-1))


def risk_interval(risks: np.ndarray) -> Interval:
    """The mean of risks (repeats,), with an interval that stays positive."""
    if not (risks > 0).all():
        return Interval(float(risks.mean()), math.nan, math.nan)
    _, low, high = _bootstrap(risks, lambda sample: np.log(sample.mean(axis=-1)))
    return Interval(float(risks.mean()), math.exp(low), math.exp(high))


def verdict(exponent: Interval) -> Verdict:
    """What an exponent alone suggests: its whole interval is below −0.15, above 0.15, or between.

    `curves.trend` gives the verdict itself, which needs more.
    """
    if exponent.high < -LEVEL:
        return "benign"
    if exponent.low > LEVEL:
        return "catastrophic"
    return "tempered" if exponent.low >= -LEVEL and exponent.high <= LEVEL else "undecided"


def theory_exponent(method: Method, d: int) -> float | None:
    """The exponent of the excess risk under label noise, where a theorem gives one.

    Theorem G.5's is an upper bound on the risk, and the 0 of Theorems 1, 4 and 6 a lower bound.
    """
    if isinstance(method, Nearest):
        return 0.0
    if isinstance(method, NetworkLimit):
        return _limit_exponent(method, d)
    if not isinstance(method, KernelMethod) or not isinstance(method.estimator, Ridge):
        return None
    theory, order = method.theory, method.smooth.sobolev_order(d)
    if order is None or method.tune_bandwidth or method.estimator.ridge > 0:
        return None
    if not method.uses_rho or method.rho == 0:
        return 0.0
    if method.rho != "theory":
        return None
    if theory.exponent is not None:
        return 0.0 if method.rho_is_ridge and theory.exponent >= 2 * order / d else None
    spike_shrinks = method.gamma in ("auto", "theory")
    return theory.risk_exponent(method.smooth, d) if spike_shrinks else None


def _limit_exponent(method: NetworkLimit, d: int) -> float | None:
    """Theorem G.5's, for the NTK of a ReLU network whose sine follows the theorem."""
    rule = method.activation
    if not isinstance(rule, TheoryActivation) or set(rule.keys) != {"rho", "gamma"}:
        return None
    smooth = rule.smooth(method.depth)
    is_covered = isinstance(smooth, ReluNTK) and method.train == "all" and not method.ridge
    is_covered &= rule.theory.exponent is None
    return rule.theory.risk_exponent(smooth, d) if is_covered else None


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
