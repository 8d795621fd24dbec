"""Whether μP passes its coordinate test, and whether a spike stops feature learning."""

from collections.abc import Iterator
from functools import partial

from spikecli.analysis.intervals import Interval
from spikecli.analysis.rates import LEVEL
from spikecli.core.result import Result
from spikecli.paper.claims import Claim, Control
from spikecli.paper.expectations import Expected, above, below, between
from spikecli.paper.quantities import risk_ratio
from spikecli.paper.readings import table

_UNUSED = " ".join(
    f"experiment.methods.{name}=null" for name in ("lazy", "steep", "tall", "tall_decay")
)
CONTROLS = {
    "features_small_steps": Control(
        "features",
        f"schedule.lr=0.01 schedule.epochs=2000 repeats=4 {_UNUSED} "
        "\"+experiment.methods.gentle='rho=0.01 gamma=0.02'\"",
        "The same target in steps 20 times smaller, which resolve the sine.",
    )
}


def claims() -> Iterator[Claim]:
    yield from _of_coordinates()
    # A ratio of 1 is no effect. A spike that stopped feature learning would leave the alignment
    # near the lazy network's, far below 0.8 of ReLU's.
    for method, other, name, expected in (
        ("relu", "lazy", "alignment", above(2)),
        ("relu", "lazy", "excess_risk", below(1)),
        ("spiky", "relu", "alignment", above(0.8)),
        ("spiky", "lazy", "excess_risk", below(1)),
        ("steep", "relu", "alignment", above(0.8)),
        ("tall", "relu", "alignment", below(0.8)),
        ("tall", "relu", "train_mse", below(1)),
        ("tall_decay", "tall", "alignment", above(1)),
    ):
        yield _ratio_claim("features", "Features", method, other, name, expected)
    for method, other in (("spiky", "relu"), ("spiky", "gentle")):
        run, title = "features_small_steps", "Features in small steps"
        yield _ratio_claim(run, title, method, other, "alignment", below(1))
    for method, other, name, expected in (
        ("spiky", "relu", "first_layer_movement", below(1)),
        ("spiky", "relu", "excess_risk", below(1)),
        ("spiky", "relu", "train_mse", above(1)),
        ("spiky", "gentle", "first_layer_movement", below(1)),
    ):
        yield _ratio_claim("pinning", "Pinning", method, other, name, expected)


def _ratio_claim(
    run: str, title: str, method: str, other: str, name: str, expected: Expected
) -> Claim:
    ratio = partial(risk_ratio, method=method, other=other, column=name)
    return Claim(run, f"{title}: {name}, of {method} over that of {other}", expected, ratio)


def _of_coordinates() -> Iterator[Claim]:
    # ±0.15 is what a verdict counts as no difference in an exponent.
    for method, words, slopes in (
        ("mup", "μP", (0, 0)),
        ("mup_adam", "μP with Adam", (0, 0)),
        ("mup_spiky", "μP with the spike", (0, 0)),
        ("ntk", "NTK scaling", (-0.5, -0.5)),
        # The stable rate is 1/m, times a gradient of 1/√m and inputs of squared length 1 or m.
        ("standard", "standard scaling at a stable rate", (-1.5, -0.5)),
    ):
        for layer, slope in enumerate(slopes, start=1):
            text = f"Coordinate test: the slope of hidden layer {layer} under {words}"
            measure = partial(_slope, method=method, layer=layer)
            yield Claim("coordinates", text, between(slope - LEVEL, slope + LEVEL), measure)


def _slope(run: Result, method: str, layer: int) -> Interval:
    ends = table(run, "slopes", "slope", "slope_low", "slope_high", method=method, layer=layer)
    return Interval(*ends.iloc[0])
