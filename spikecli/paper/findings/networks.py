"""Whether a spiky network is consistent, how wide it must be, and where it needs its spike."""

from collections.abc import Iterator
from functools import partial

from spikecli.analysis.intervals import Interval
from spikecli.analysis.rates import LEVEL
from spikecli.core.result import Result
from spikecli.paper.claims import Claim, Control
from spikecli.paper.expectations import above, below, between, exactly, near, within_noise
from spikecli.paper.quantities import last_risk_ratio, of_interval, of_metric, of_ratio, risk_ratio
from spikecli.paper.readings import metric, table

_OTHERS = " ".join(
    f"experiment.methods.depth{name}=null"
    for name in ("2", "3_all", "3_all_matched", "4_last", "4_all", "4_all_matched")
)
CONTROLS = {
    "depth_width_rate": Control(
        "depth_width",
        f"repeats=24 experiment.widths=[256,1024] {_OTHERS}",
        "The network that nears its limit most slowly, on enough draws to bound its rate.",
    )
}
PICTURES = {"width": "width", "depth": "compare", "depth_width": "risk"}


def claims() -> Iterator[Claim]:
    yield from _of_the_limit()
    yield from _of_growing_networks()
    yield from _of_width()
    yield from _of_depth()
    yield from _of_depth_and_width()


def _of_the_limit() -> Iterator[Claim]:
    claim = partial(Claim, "consistent_limit")
    for method, layers in (("spiky", 2), ("deep_spiky", 4)):
        subject = f"Infinite width, {layers} layers with a spike:"
        interpolates = of_metric(f"{method}.interpolates")
        yield claim(
            f"{subject} every fit at the largest n interpolates", exactly(True), interpolates
        )
        yield claim(f"{subject} the verdict", exactly("benign"), of_metric(f"{method}.verdict"))
        # The variance falls at just the theorem's rate, so the true ratio tends to 1 from above.
        ratio = of_ratio(f"{method}.exponent", f"{method}.theory_exponent")
        yield claim(f"{subject} the exponent over Theorem G.5's", within_noise(above(1)), ratio)
    yield claim("Infinite width, ReLU: the verdict", exactly("tempered"), of_metric("relu.verdict"))


def _of_growing_networks() -> Iterator[Claim]:
    claim, subject = partial(Claim, "consistent_network"), "A network whose width grows with n:"
    yield claim(f"{subject} it overfits", exactly(True), of_metric("growing.overfits"))
    exponent = of_interval("growing.exponent")
    yield claim(f"{subject} the exponent of its excess risk", below(-LEVEL), exponent)
    # These widths fit the noise, but are far from lazy, so they need not have the limit's risk.
    for other, name, expected in (
        ("limit", "its own limit's", below(1.1)),
        ("relu_limit", "the ReLU limit's", below(1)),
    ):
        text = f"{subject} its excess risk at the largest n over {name}"
        yield claim(text, expected, partial(last_risk_ratio, method="growing", other=other))
    text = "A network of a fixed width: it still overfits at the largest n"
    yield claim(text, exactly(False), of_metric("fixed.overfits"))


def _of_width() -> Iterator[Claim]:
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


def _of_depth() -> Iterator[Claim]:
    for depth in (3, 4):
        last = f"depth{depth}_last"
        text = (
            f"Depth {depth}: the share of draws that interpolate with the spike in the last layer"
        )
        yield Claim("depth", text, exactly(1), partial(_interpolating, method=last))
        text = f"Depth {depth}: the excess risk, with the spike in the last layer over that in all"
        ratio = partial(risk_ratio, method=last, other=f"depth{depth}_all")
        yield Claim("depth", text, below(1), ratio)


def _of_depth_and_width() -> Iterator[Claim]:
    claim = partial(Claim, "depth_width")
    for depth in (3, 4):
        subject, last = f"Depth {depth}:", f"depth{depth}_last"
        for layers in ("last", "all"):
            text = f"{subject} the rate of the distance to the limit, with the spike in {layers}"
            method = f"depth{depth}_{layers}"
            run = "depth_width_rate" if method == "depth3_last" else "depth_width"
            yield Claim(run, text, below(-LEVEL), partial(_rate, method=method))
        # A thin spike acts as a ridge of its height, whichever layers it comes from.
        for other, words, expected in (
            ("all", "at the same ρ", above(1)),
            ("all_matched", "at the same height", near(1, 0.1)),
        ):
            text = f"{subject} the excess risk at infinite width, all layers over the last, {words}"
            ratio = partial(_limit_ratio, method=f"depth{depth}_{other}", other=last)
            yield claim(text, expected, ratio)


def _rate(run: Result, method: str) -> Interval:
    return Interval(*table(run, "rates", "rate", "rate_low", "rate_high", method=method).iloc[0])


def _limit_ratio(run: Result, method: str, other: str) -> Interval:
    width = table(run, "width", "width")["width"].max()
    return risk_ratio(run, method, other, "limit_excess_risk", width=width)


def _width_ratio(run: Result, more: str, less: str) -> Interval:
    """The interval pairs the opposite ends of the two widths' intervals."""
    top, bottom = (f"{name}.benign_width" for name in (more, less))
    ends = (("", ""), ("_low", "_high"), ("_high", "_low"))
    return Interval(*(metric(run, top + end) / metric(run, bottom + other) for end, other in ends))


def _interpolating(run: Result, method: str) -> float:
    counts = table(run, "compare", "interpolating", "repeats", method=method).sum()
    return float(counts["interpolating"] / counts["repeats"])
