"""Whether a spiky network is consistent, and what depth changes from narrow to infinite width."""

from collections.abc import Iterator
from functools import partial

from spikecli.analysis.intervals import Interval
from spikecli.analysis.rates import LEVEL
from spikecli.core.result import Result
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import above, below, exactly, near, within_noise
from spikecli.paper.quantities import last_risk_ratio, of_interval, of_metric, of_ratio, risk_ratio
from spikecli.paper.readings import table

PICTURES = {"width": ("width", "width"), "depth_width": ("depth_width", "risk")}


def claims() -> Iterator[Claim]:
    yield from _of_the_limit()
    yield from _of_finite_networks()
    yield from _of_depth()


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


def _of_finite_networks() -> Iterator[Claim]:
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


def _of_depth() -> Iterator[Claim]:
    claim = partial(Claim, "depth_width")
    for depth in (3, 4):
        subject, last = f"Depth {depth}:", f"depth{depth}_last"
        for layers in ("last", "all"):
            text = f"{subject} the rate of the distance to the limit, with the spike in {layers}"
            yield claim(text, below(-LEVEL), of_interval(f"depth{depth}_{layers}.rate"))
        # A thin spike acts as a ridge of its height, whichever layers it comes from.
        for other, words, expected in (
            ("all", "at the same ρ", above(1)),
            ("all_matched", "at the same height", near(1, 0.1)),
        ):
            text = f"{subject} the excess risk at infinite width, all layers over the last, {words}"
            ratio = partial(_limit_ratio, method=f"depth{depth}_{other}", other=last)
            yield claim(text, expected, ratio)


def _limit_ratio(run: Result, method: str, other: str) -> Interval:
    width = table(run, "width", "width")["width"].max()
    return risk_ratio(run, method, other, "limit_excess_risk", width=width)
