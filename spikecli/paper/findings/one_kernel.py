"""Remark G.4's single kernel, and Theorem G.5's exponent on targets that make it tight."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from spikecli.analysis.circulant import equispaced_variance
from spikecli.analysis.intervals import Interval, mean_interval
from spikecli.core.result import Result
from spikecli.kernels import Multiscale
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import below, exactly, near
from spikecli.paper.quantities import of_metric, of_ratio
from spikecli.paper.readings import metric, table
from spikecli.paper.uncertainty import paired_ratio


def claims() -> Iterator[Claim]:
    for method in ("circle", "sphere"):
        subject = f"One kernel on the {method}:"
        interpolates = of_metric(f"{method}.interpolates")
        yield Claim(
            "one_kernel", f"{subject} the largest fits interpolate", exactly(True), interpolates
        )
        # The spectrum gives σ²/variance = ln n − ln ln n + c. A plateau would have the slope 0.
        text = f"{subject} the slope of σ²/variance in ln n, over the upper half of the sizes"
        yield Claim("one_kernel", text, near(1, 0.25), partial(_late_slope, method=method))
        # Under σ²/ln n the exponent is −1/ln n, and so shrinks to 0.6 of itself. A power law would
        # keep it. On the sphere this fails: at these sizes the lower terms are still too large.
        text = f"{subject} the variance's exponent, upper half of the sizes over lower half"
        yield Claim("one_kernel", text, below(0.85), partial(_exponent_ratio, method=method))
        # Within 10% is what a verdict asks of a law that fits.
        text = f"{subject} the risk at the largest n, over that predicted from the spectrum"
        share = of_ratio(f"{method}.risk", f"{method}.predicted_risk")
        yield Claim("one_kernel", text, near(1, 0.1), share)
    # The two designs share the leading term, and may differ by a share of order 1/ln n.
    text = "One kernel on the circle: the variance at the largest n, over that of equal spacing"
    yield Claim("one_kernel", text, near(1, 0.15), _over_equispaced)

    for method in ("rough", "middle", "smooth"):
        text = f"Theorem G.5 on the {method} Sobolev target: the fitted exponent over the theorem's"
        share = of_ratio(f"{method}.exponent", f"{method}.theory_exponent")
        yield Claim("sobolev", text, near(1, 0.1), share)
        # The choice of rho alone gives the variance that exponent. A smoother target's bias² would
        # fall up to three times as fast.
        text = f"Theorem G.5 on the {method} Sobolev target: the same for the bias² alone"
        yield Claim("sobolev", text, near(1, 0.25), partial(_bias_exponent, method=method))


def _variances(run: Result, method: str) -> pd.DataFrame:
    """In units of σ², with a row for each n and a column for each repeat."""
    fits = table(run, "scaling", "n", "repeat", "variance", method=method)
    variances = fits.pivot(index="n", columns="repeat", values="variance")
    return variances / metric(run, f"{method}.noise_variance")


def _slopes(values: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each repeat's slope in ln n, over the lower and over the upper half of the sizes."""
    middle = len(values) // 2
    lower, upper = (
        pd.Series(np.polyfit(np.log(half.index.to_numpy(float)), half.to_numpy(), 1)[0])
        for half in (values.iloc[:middle], values.iloc[middle:])
    )
    return lower, upper


def _late_slope(run: Result, method: str) -> Interval:
    return mean_interval(_slopes(1 / _variances(run, method))[1])


def _exponent_ratio(run: Result, method: str) -> Interval:
    lower, upper = _slopes(-_variances(run, method).map(np.log))
    return paired_ratio(upper, lower)


def _over_equispaced(run: Result) -> Interval:
    variances = _variances(run, "circle")
    return mean_interval(
        variances.iloc[-1] / equispaced_variance(Multiscale(), variances.index[-1])
    )


def _bias_exponent(run: Result, method: str) -> Interval:
    fits = table(run, "scaling", "n", "repeat", "bias_squared", method=method)
    biases = fits.pivot(index="n", columns="repeat", values="bias_squared")
    return mean_interval(_slopes(biases.map(np.log))[1] / metric(run, f"{method}.theory_exponent"))
