"""What a spike withstands: inputs that are moved, and labels that are flipped."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from spikecli.analysis.intervals import Interval
from spikecli.core.result import Result
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import above, below, exactly
from spikecli.paper.quantities import of_metric, risk_ratio
from spikecli.paper.readings import draws, metric, table
from spikecli.paper.uncertainty import paired_ratio


def claims() -> Iterator[Claim]:
    text = "Robustness: every spiky fit interpolates"
    yield Claim("robustness", text, exactly(True), of_metric("spiky.interpolates"))
    text = "Robustness: the error at the test points, spiky over plain interpolant"
    yield Claim("robustness", text, below(1), _unmoved_ratio)
    text = "Robustness: the worst error at the largest radius, whole interpolant over signal part"
    yield Claim("robustness", text, above(1), _attacked_ratio)

    text = "Digits: the spiky kernel's largest train error at any rate of flips"
    yield Claim("noise_profile", text, exactly(0), _largest_train_error)
    for other, name in (("plain", "plain kernel"), ("nearest", "nearest neighbour")):
        text = f"Digits: the test error with half the labels flipped, spiky kernel over {name}"
        ratio = partial(risk_ratio, method="spiky", other=other, column="test_error", rate=0.5)
        yield Claim("noise_profile", text, below(1), ratio)


def _worst(run: Result, method: str, part: str, radius: float) -> pd.Series:
    return draws(run, "repeats", "worst", method=method, part=part, origin="test", radius=radius)


def _unmoved_ratio(run: Result) -> Interval:
    return paired_ratio(*(_worst(run, method, "whole", 0) for method in ("spiky", "plain")))


def _attacked_ratio(run: Result) -> Interval:
    radius = metric(run, "largest_radius")
    return paired_ratio(*(_worst(run, "spiky", part, radius) for part in ("whole", "signal")))


def _largest_train_error(run: Result) -> float:
    return float(table(run, "repeats", "train_error", method="spiky")["train_error"].max())
