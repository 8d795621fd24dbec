"""How wide a spiky network must be, and in which layers it needs its spike."""

from collections.abc import Iterator
from functools import partial

from spikecli.analysis.intervals import Interval
from spikecli.core.result import Result
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import above, below, between, exactly
from spikecli.paper.quantities import of_interval, of_metric, risk_ratio
from spikecli.paper.readings import metric, table

PICTURES = {"depth": ("depth", "compare")}


def claims() -> Iterator[Claim]:
    # Theory gives −1/2, and ±0.15 is what a verdict counts as no difference in an exponent.
    text = "Width: the exponent of a network's distance to its limit"
    yield Claim("width", text, between(-0.65, -0.35), of_interval("base.rate"))
    for more, less, words in (
        ("many_points", "few_points", "4 times the points"),
        ("thin_spike", "wide_spike", "a spike 100 times thinner"),
    ):
        text = f"Width: the factor by which the benign width grows with {words}"
        yield Claim("width", text, above(1), partial(_width_ratio, more=more, less=less))
    text = "Width: without a spike, some width is benign"
    yield Claim("width", text, exactly(False), of_metric("no_spike.benign_width_found"))

    for depth in (3, 4):
        last = f"depth{depth}_last"
        text = (
            f"Depth {depth}: the share of draws that interpolate with the spike in the last layer"
        )
        yield Claim("depth", text, exactly(1), partial(_interpolating, method=last))
        text = f"Depth {depth}: the excess risk, with the spike in the last layer over that in all"
        ratio = partial(risk_ratio, method=last, other=f"depth{depth}_all")
        yield Claim("depth", text, below(1), ratio)


def _width_ratio(run: Result, more: str, less: str) -> Interval:
    """The interval pairs the opposite ends of the two widths' intervals."""
    top, bottom = (f"{name}.benign_width" for name in (more, less))
    ends = (("", ""), ("_low", "_high"), ("_high", "_low"))
    return Interval(*(metric(run, top + end) / metric(run, bottom + other) for end, other in ends))


def _interpolating(run: Result, method: str) -> float:
    counts = table(run, "compare", "interpolating", "repeats", method=method).sum()
    return float(counts["interpolating"] / counts["repeats"])
