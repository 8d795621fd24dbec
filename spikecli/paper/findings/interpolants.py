"""The spiky interpolant beside other rules, across dimensions, and predicted from its spectrum."""

from collections.abc import Iterator
from functools import partial

from spikecli.core.result import Result
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import below, exactly, near
from spikecli.paper.quantities import last_risk_ratio, of_metric, of_ratio, prediction_gap
from spikecli.paper.readings import table

PICTURES = {"baselines": "scaling", "dimensions": "dimensions", "eigenlearning": "scaling"}


def claims() -> Iterator[Claim]:
    for other, name in (("singular", "singular kernel"), ("laplace", "plain interpolant")):
        text = f"Baselines: the excess risk at the largest n, spiky interpolant over {name}"
        yield Claim(
            "baselines", text, below(1), partial(last_risk_ratio, method="spiky", other=other)
        )
    text = "Baselines: the nearest neighbour's excess risk over σ², which tends to 1"
    level = of_ratio("nearest.risk", "nearest.noise_variance")
    yield Claim("baselines", text, near(1, 0.05), level)

    # Within 10% is what a verdict asks of a law that fits.
    text = "Eigenlearning: the spiky interpolant's largest relative gap to its predicted risk"
    yield Claim("eigenlearning", text, below(0.1), partial(prediction_gap, method="spiky"))
    text = "Eigenlearning: on the circle, the plain interpolant's (2/3)σ² over the predicted σ²"
    share = of_ratio("laplace.d1.risk", "laplace.d1.predicted_risk")
    yield Claim("eigenlearning", text, near(2 / 3, 0.05), share)

    for d in (1, 16):
        for method, name, verdict in (
            ("laplace", "plain", "tempered"),
            ("spiky", "spiky", "benign"),
        ):
            text = f"Dimension: at d = {d} the {name} interpolant has the verdict"
            found = of_metric(f"{method}.d{d}.verdict")
            yield Claim("dimensions", text, exactly(verdict), found)
    text = "Dimension: the largest ratio of the plain interpolant's risk to that at the d before"
    yield Claim("dimensions", text, below(1), _worst_step)


def _worst_step(run: Result) -> float:
    """Each interval's upper end is held against the lower end of the one before."""
    rates = table(run, "rates", "d", "risk_low", "risk_high", method="laplace").sort_values("d")
    return float((rates["risk_high"] / rates["risk_low"].shift()).iloc[1:].max())
