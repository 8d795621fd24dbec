"""Where a learning curve is heading, or why its sizes do not tell."""

import math
from typing import Literal, NamedTuple

import numpy as np

from spikecli.analysis.intervals import Interval, mean_interval
from spikecli.analysis.laws import FORMULAS, Comparison, compare_laws
from spikecli.analysis.rates import LEVEL, exponent_interval, upper_half

Direction = Literal["vanishes", "levels off", "grows", "undecided"]

SLOW_FALL = "these sizes cannot tell a level from a slow fall"

_LEAST_SIZES, _LEAST_SPAN = 3, 4
# A plateau lies within this share of the last risk. Exponents of ±0.1 would just reach it.
_NEAR = 2 / 3


class Trend(NamedTuple):
    """A direction, the reason if it is undecided, and the laws if they could be fitted.

    `is_turning` says that the laws, however well they fit, will not hold at larger sizes.
    """

    direction: Direction
    reason: str = ""
    laws: Comparison | None = None
    is_turning: bool = False

    def turning(self, reason: str) -> "Trend":
        return Trend("undecided", reason, self.laws, is_turning=True)

    @property
    def is_converging(self) -> bool:
        """Whether the curve bends so clearly towards a plateau that no other law fits."""
        is_alone = self.laws is not None and self.laws.names == ["level"]
        return is_alone and not self.is_turning

    @property
    def limit(self) -> Interval:
        """The risk as n → ∞. It is NaN where no law gives one, as is an end that nothing bounds."""
        has_none = self.is_turning or self.direction == "grows"
        if has_none or self.laws is None or "level" not in self.laws.names:
            return Interval(math.nan, math.nan, math.nan)
        limit, others = self.laws.limit, [law.c for law in self.laws.fitting if law.law != "level"]
        if self.direction == "levels off":
            return limit
        if self.direction == "vanishes":
            return Interval(0.0, 0.0, limit.high)
        low = 0.0 if any(c > 0 for c in others) else limit.low
        return Interval(limit.estimate, low, math.nan if any(c < 0 for c in others) else limit.high)


def law_sizes(count: int) -> slice:
    """Those of `count` ascending sizes that the laws are fitted on: half, and four at least."""
    return upper_half(count, least=4)


def trend_of(sizes: np.ndarray, risks: np.ndarray) -> Trend:
    """The trend of risks (repeats, k) at ascending sizes (k,)."""
    used = law_sizes(len(sizes))
    if not (risks[:, used] > 0).all():
        return Trend("undecided", "a risk of 0 has no exponent")
    if len(risks) < 2:
        return Trend("undecided", "one repeat gives no interval")
    if len(sizes) < _LEAST_SIZES or sizes[-1] < _LEAST_SPAN * sizes[used][0]:
        needed = f"{_LEAST_SIZES} sizes that span a factor of {_LEAST_SPAN}"
        return Trend("undecided", f"checking a law needs {needed}")
    laws = compare_laws(sizes[used], risks[:, used])
    recent = slice(max(0, used.start - 1), None)
    turn = _reversal(sizes[recent], risks[:, recent])
    if not laws.fitting:
        miss = f"no law fits the curve: the best is off by {min(laws.gaps.values()):.0%}"
        return Trend("undecided", f"{miss}, and {turn}" if turn else miss, laws)
    direction = _direction(exponent_interval(sizes[used], risks[:, used]), laws)
    found = Trend(direction, _ambiguity(laws) if direction == "undecided" else "", laws)
    bend = _bend(found, sizes[used], risks[:, used])
    if bend and direction == "vanishes" and not turn:  # The level law allows for this bend.
        return Trend("undecided", f"{SLOW_FALL}: {bend}", laws)
    turn = turn or bend
    return found.turning(f"the trend is still turning: {turn}") if turn else found


def _direction(exponent: Interval, laws: Comparison) -> Direction:
    names, remaining = laws.names, laws.remaining
    if "log" in names:
        return "undecided"
    if exponent.high < -LEVEL and "power" in names:
        return "vanishes"
    if "level" in names and remaining.low > 1 - _NEAR and remaining.high < 1 + _NEAR:
        return "levels off"
    return "grows" if exponent.low > LEVEL and "power" in names else "undecided"


def _ambiguity(laws: Comparison) -> str:
    if laws.remaining.estimate > 1:
        return "these sizes cannot tell a level from slow growth"
    if laws.names == ["level"]:
        return "the fall is slowing, but the risk is still far from the level that it suggests"
    *others, last = (FORMULAS[name] for name in laws.names)
    fits = f"{', '.join(others)} and {last} fit alike" if others else f"{last} fits best"
    return f"{SLOW_FALL}: {fits}"


def _is_beyond(exponent: Interval, bound: float) -> bool:
    """Whether the estimate lies beyond this bound, and the interval on that side of 0."""
    return exponent.estimate / bound > 1 and exponent.low * exponent.high > 0


def _reversal(sizes: np.ndarray, risks: np.ndarray) -> str:
    """In words, a clear rise together with a clear fall, as multiple descent has them."""
    ends = {}
    for end in range(1, len(sizes)):
        step = exponent_interval(sizes[end - 1 : end + 1], risks[:, end - 1 : end + 1])
        for verb, bound in (("rises", LEVEL), ("falls", -LEVEL)):
            if _is_beyond(step, bound):
                ends[verb] = sizes[end]
    if len(ends) < 2:
        return ""
    moves = (f"{verb} to n = {ends[verb]:,.0f}" for verb in sorted(ends, key=ends.__getitem__))
    return f"the risk {' and then '.join(moves)}"


def _bend(found: Trend, sizes: np.ndarray, risks: np.ndarray) -> str:
    """In words, how the end of the curve departs from its direction."""
    if found.direction == "undecided" or found.is_converging:
        return ""
    if found.direction == "levels off":
        last = exponent_interval(sizes[-2:], risks[:, -2:])
        is_moving = any(_is_beyond(last, sign * LEVEL / 2) for sign in (1, -1))
        return f"the last step has the exponent {last.estimate:.2f}" if is_moving else ""
    # A parabola in log–log gives the exponent at four times the largest size.
    sign = 1 if found.direction == "grows" else -1
    bends, slopes, _ = np.polyfit(np.log(sizes / (4 * sizes[-1])), sign * np.log(risks).T, 2)
    if mean_interval(bends).high < 0 and slopes.mean() < LEVEL:
        return f"the {'rise' if sign > 0 else 'fall'} is slowing"
    return ""
