"""What a claim expects of its value, and how a value with an interval is held to that."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from spikecli.analysis.intervals import Interval
from spikecli.runs.terminal import short


class Expected(NamedTuple):
    """The values that a claim `accepts`, which form one range.

    A value with an interval must lie in that range with the whole interval, or noise alone could
    make the claim hold. With `allows_noise`, it need only meet the range: with one end, or by
    enclosing the range's `centre`.
    """

    words: str
    accepts: Callable[[Any], bool]
    allows_noise: bool = False
    centre: float = math.nan

    def is_met_by(self, value: Any) -> bool:
        if not isinstance(value, Interval):
            return bool(self.accepts(value))
        ends = [self.accepts(value.low), self.accepts(value.high)]
        return (
            any([*ends, value.low <= self.centre <= value.high]) if self.allows_noise else all(ends)
        )


def below(bound: float) -> Expected:
    return Expected(f"below {bound:.10g}", lambda value: value < bound)


def above(bound: float) -> Expected:
    return Expected(f"above {bound:.4g}", lambda value: value > bound)


def between(low: float, high: float) -> Expected:
    words = f"from {low:.4g} to {high:.4g}"
    return Expected(words, lambda value: low <= value <= high, centre=(low + high) / 2)


def near(centre: float, share: float) -> Expected:
    words = f"within {100 * share:g}% of {centre:.4g}"
    return Expected(words, lambda value: abs(value - centre) <= share * abs(centre), centre=centre)


def exactly(wanted: str | int) -> Expected:
    return Expected(short(wanted), lambda value: value == wanted)


def within_noise(bound: Expected) -> Expected:
    """A bound that the true value may lie close to. It fails if all of the interval is past it."""
    return bound._replace(words=f"{bound.words}, or within noise of it", allows_noise=True)
