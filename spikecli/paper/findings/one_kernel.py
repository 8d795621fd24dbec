"""Remark G.4's single kernel, and Theorem G.5's exponent on targets that make it tight."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from spikecli.analysis.circulant import equispaced_variance
from spikecli.analysis.intervals import Interval, mean_interval
from spikecli.core.result import Result
from spikecli.kernels import Multiscale
from spikecli.paper.claims import Claim, Control
from spikecli.paper.expectations import above, below, exactly, near
from spikecli.paper.quantities import of_metric, of_ratio, prediction_gap
from spikecli.paper.readings import learning_curves, metric, table
from spikecli.paper.uncertainty import paired_ratio

CONTROLS = {
    "one_kernel_forecast": Control(
        "one_kernel",
        "predict=true experiment.sizes=[1e2,1e4,1e6,1e8,1e10,1e12]",
        "The same curves as the spectrum predicts them, far beyond any fit.",
    )
}

# The variance's exponent over the upper half of the sizes, as a share of that over the lower half.
# A power law keeps it at 1. Under σ²/ln n it is −1/ln n, and so shrinks to 0.6 or less.
_BENDS = 0.85


def claims() -> Iterator[Claim]:
    yield from _of_one_kernel()
    yield from _of_the_bend()
    yield from _of_sobolev_targets()


def _of_one_kernel() -> Iterator[Claim]:
    claim = partial(Claim, "one_kernel")
    for method in ("circle", "sphere"):
        subject = f"One kernel on the {method}:"
        interpolates = of_metric(f"{method}.interpolates")
        yield claim(f"{subject} the largest fits interpolate", exactly(True), interpolates)
        # The spectrum gives σ²/variance = ln n − ln ln n + c. A plateau would have the slope 0.
        text = f"{subject} the slope of σ²/variance in ln n, over the upper half of the sizes"
        yield claim(text, near(1, 0.25), partial(_late_slope, method=method))
        # Within 10% is what a verdict asks of a law that fits.
        text = f"{subject} the risk at the largest n, over that predicted from the spectrum"
        yield claim(text, near(1, 0.1), of_ratio(f"{method}.risk", f"{method}.predicted_risk"))
    # Random and equal spacing share the leading term, and may differ by a share of order 1/ln n.
    text = "One kernel on the circle: the variance at the largest n, over that of equal spacing"
    yield claim(text, near(1, 0.15), _over_equispaced)


def _of_the_bend() -> Iterator[Claim]:
    """Fits tell 1/ln n from a power of n on the circle. On the sphere only the spectrum does.

    There n points resolve the degrees up to √n alone, and the lower terms hide the bend until n
    is in the millions. So the sphere's claims are that the fits leave it open, that the spectrum
    predicts those fits, and that its prediction bends later.
    """
    ratio = "the variance's exponent, upper half of the sizes over lower half"
    text = f"One kernel on the circle falls more slowly than a power of n: {ratio}"
    yield Claim("one_kernel", text, below(_BENDS), partial(_exponent_ratio, method="circle"))
    text = f"One kernel on the sphere cannot be told from a power of n at these sizes: {ratio}"
    yield Claim("one_kernel", text, above(_BENDS), partial(_exponent_ratio, method="sphere"))
    text = "One kernel on the sphere: the largest relative gap to the predicted risk, at any size"
    yield Claim("one_kernel", text, below(0.1), partial(prediction_gap, method="sphere"))
    text = f"One kernel on the sphere, as predicted up to n = 10¹² and not measured: {ratio}"
    yield Claim("one_kernel_forecast", text, below(_BENDS), _predicted_exponent_ratio)


def _of_sobolev_targets() -> Iterator[Claim]:
    for method in ("rough", "middle", "smooth"):
        text = f"Theorem G.5 on the {method} Sobolev target: the fitted exponent over the theorem's"
        share = of_ratio(f"{method}.exponent", f"{method}.theory_exponent")
        yield Claim("sobolev", text, near(1, 0.1), share)
        # The choice of rho alone gives the variance that exponent. A smoother target's bias² would
        # fall up to three times as fast.
        text = f"Theorem G.5 on the {method} Sobolev target: the same for the bias² alone"
        yield Claim("sobolev", text, near(1, 0.25), partial(_bias_exponent, method=method))


def _variances(run: Result, method: str) -> pd.DataFrame:
    """In units of σ²."""
    return learning_curves(run, "variance", method=method) / metric(run, f"{method}.noise_variance")


def _slopes(curves: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each row's slope in ln n, over the lower and over the upper half of the sizes."""
    middle = curves.shape[1] // 2
    lower, upper = (
        pd.Series(np.polyfit(np.log(half.columns.to_numpy(float)), half.to_numpy().T, 1)[0])
        for half in (curves.iloc[:, :middle], curves.iloc[:, middle:])
    )
    return lower, upper


def _late_slope(run: Result, method: str) -> Interval:
    return mean_interval(_slopes(1 / _variances(run, method))[1])


def _exponent_ratio(run: Result, method: str) -> Interval:
    lower, upper = _slopes(-_variances(run, method).map(np.log))
    return paired_ratio(upper, lower)


def _predicted_exponent_ratio(run: Result) -> float:
    curve = table(run, "forecast", "n", "variance", method="sphere").set_index("n").T
    lower, upper = _slopes(curve.map(np.log))
    return float(upper.iloc[0] / lower.iloc[0])


def _over_equispaced(run: Result) -> Interval:
    variances = _variances(run, "circle")
    largest = int(variances.columns.max())
    return mean_interval(variances[largest] / equispaced_variance(Multiscale(), largest))


def _bias_exponent(run: Result, method: str) -> Interval:
    biases = learning_curves(run, "bias_squared", method=method)
    return mean_interval(_slopes(biases.map(np.log))[1] / metric(run, f"{method}.theory_exponent"))
