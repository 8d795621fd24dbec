"""Three laws for the end of a learning curve, and the limits that they leave possible.

    level   a + b·n^(−c)   with a ≥ 0 and c ≥ 0.15, so that it tends to a
    power   b·n^(−c)       with c of either sign
    log     b/log n

Each is fitted to the geometric mean over the repeats, since a risk can be heavy-tailed, by least
squares of the relative gaps in units of their standard errors.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from spikecli.analysis.intervals import CONFIDENCE, Interval
from spikecli.analysis.rates import LEVEL

FORMULAS = {"level": "a + b·n^(−c)", "power": "a power law", "log": "1/log n"}

# As c → 0 any limit fits any curve. So a plateau must be neared at least like n^(−LEVEL).
_POWERS = np.geomspace(LEVEL, 3, 200)
# No law is exact at finite n. This share is added to each standard error, in quadrature.
_LAW_ERROR = 0.01
# A law misses the curve where it is farther than this from a point's own interval.
_LARGEST_GAP = 0.1


class Law(NamedTuple):
    """A fitted law. For "log", a is 0 and c is 1."""

    law: Literal["level", "power", "log"]
    a: float
    b: float
    c: float

    def __call__(self, sizes: np.ndarray) -> np.ndarray:
        return self.a + self.b * (np.log(sizes) if self.law == "log" else sizes) ** -self.c


class Comparison(NamedTuple):
    """The laws fitted to one curve.

    Attributes:
        gaps: each law's largest relative gap to the curve.
        fitting: the laws that neither miss the curve nor fit clearly worse than the best.
        limit: the level law's a, with its 95% profile interval over b and c.
        remaining: the same as a share of the last risk, in which a common factor cancels.
    """

    gaps: dict[Law, float]
    fitting: list[Law]
    limit: Interval
    remaining: Interval

    @property
    def names(self) -> list[str]:
        return [law.law for law in self.fitting]


def compare_laws(sizes: np.ndarray, risks: np.ndarray) -> Comparison:
    """Fit the laws to positive risks (repeats, k) at sizes (k,), for repeats ≥ 2 and k ≥ 3."""
    logs, (repeats, count) = np.log(risks), risks.shape
    curve, quantile = np.exp(logs.mean(axis=0)), special.stdtrit(repeats - 1, (1 + CONFIDENCE) / 2)
    # A repeat's test points put one factor on all its risks. That moves the level, not the shape.
    factors = logs.mean(axis=1)
    noise = (logs - factors[:, None]).std(axis=0, ddof=1) / math.sqrt(repeats * (1 - 1 / count))
    errors = np.hypot(noise, _LAW_ERROR)
    profile = _Profile.of(sizes / sizes[-1], curve / curve[-1], errors)
    laws = [profile.best(sizes[-1], curve[-1]), *_vanishing_laws(sizes, curve, errors)]
    gaps = {law: np.abs(law(sizes) / curve - 1) for law in laws}
    squares = {law: float(np.sum((gap / errors) ** 2)) for law, gap in gaps.items()}
    # Where even the best law is off by more than the errors allow, they are scaled up to match.
    least = min(squares.values())
    margin = quantile**2 * max(1, least / (count - 2))
    fitting = [
        law
        for law in laws
        if squares[law] <= least + margin and (gaps[law] <= _LARGEST_GAP + quantile * noise).all()
    ]
    last, (low, high) = float(curve[-1]), profile.limits(squares[laws[0]] + margin).tolist()
    spread = math.exp(quantile * factors.std(ddof=1) / math.sqrt(repeats))
    limit = Interval(laws[0].a, last * low / spread, last * high * spread)
    largest = {law: float(gap.max()) for law, gap in gaps.items()}
    return Comparison(largest, fitting, limit, Interval(laws[0].a / last, low, high))


def _vanishing_laws(sizes: np.ndarray, curve: np.ndarray, errors: np.ndarray) -> list[Law]:
    slope, intercept = np.polyfit(np.log(sizes), np.log(curve), 1, w=1 / errors)
    scale = np.average(np.log(curve * np.log(sizes)), weights=errors**-2)
    power = Law("power", 0.0, float(np.exp(intercept)), float(-slope))
    return [power, Law("log", 0.0, math.exp(scale), 1.0)]


class _Profile(NamedTuple):
    """For each c of `_POWERS`, with b at its best: χ²(a) = least + ((a − centre)/width)².

    That best b is `b_at_zero` − a·`b_per_a`. Sizes and risks are in units of their last values.
    """

    least: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    b_at_zero: np.ndarray
    b_per_a: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, curve: np.ndarray, errors: np.ndarray) -> "_Profile":
        target, constant = 1 / errors, 1 / (curve * errors)
        decay = sizes ** -_POWERS[:, None] * constant
        b_at_zero, b_per_a = (decay @ v / (decay**2).sum(axis=1) for v in (target, constant))
        # What the decaying term cannot explain, of the curve and of the constant term.
        rest, lever = target - b_at_zero[:, None] * decay, constant - b_per_a[:, None] * decay
        width = 1 / np.linalg.norm(lever, axis=1)
        centre = (rest * lever).sum(axis=1) * width**2
        least = ((rest - centre[:, None] * lever) ** 2).sum(axis=1)
        return cls(least, centre, width, b_at_zero, b_per_a)

    def best(self, size: float, risk: float) -> Law:
        """The best law with a ≥ 0, given the last size and risk."""
        limits = self.centre.clip(min=0)
        at = np.argmin(self.least + ((limits - self.centre) / self.width) ** 2)
        a, c = limits[at], _POWERS[at]
        b = (self.b_at_zero[at] - a * self.b_per_a[at]) * size**c
        return Law("level", float(risk * a), float(risk * b), float(c))

    def limits(self, most: float) -> np.ndarray:
        """The least and the largest a ≥ 0 at which χ² is at most this."""
        allowed = self.least <= most
        centre, reach = self.centre[allowed], self.width[allowed]
        reach = reach * np.sqrt(most - self.least[allowed])
        return np.array([(centre - reach).min(), (centre + reach).max()]).clip(min=0)
