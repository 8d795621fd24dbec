"""Learning curves: the risk at each size over repeats, and what its trend says."""

import math

import pandas as pd

from spikecli.analysis.rates import exponent_interval, risk_interval, upper_half, verdict
from spikecli.core.result import Scalar
from spikecli.data.tasks import Regression, measures_with

_MEANS = ("bias_squared", "variance", "predicted_risk", "rho", "gamma", "rkhs_norm")


def learning_curve(fits: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A row for each n, from a row for each n and repeat. A mean needs every repeat's value."""
    averaged = (measures_with(measure).train, *_MEANS)
    rows = [
        {
            "n": n,
            **risk_interval(own[measure].to_numpy(float)).named(measure),
            f"{measure}_median": own[measure].median(),
            **{name: own[name].astype(float).mean(skipna=False) for name in averaged},
            "interpolates": bool(own["interpolates"].all()),
            "pseudo_inverses": int((own["solver"] == "pseudo_inverse").sum()),
        }
        for n, own in fits.groupby("n")
    ]
    return pd.DataFrame(rows)


def trend(fits: pd.DataFrame, measure: str) -> dict[str, Scalar]:
    """The verdict, the exponent behind it, the sizes that it rests on, and those in words.

    A pseudo-inverse is another estimator than the one asked for. The first size at which a repeat
    needed one ends the curve, since the repeats that did not are no fair sample.
    """
    risks = fits.pivot(index="repeat", columns="n", values=measure)
    unsolved = fits.loc[fits["solver"] == "pseudo_inverse", "n"].tolist()
    solved = [n for n in map(int, risks.columns) if n < min(unsolved, default=math.inf)]
    used = risks[solved[upper_half(len(solved))]]
    exponent = exponent_interval(used.columns.to_numpy(float), used.to_numpy(float))
    sizes, found = used.columns.tolist(), verdict(exponent)
    if len(sizes) < 2:
        evidence = "float64 solves fewer than two of the sizes"
    elif math.isnan(exponent.estimate):
        evidence = "a risk of 0 has no exponent"
    elif len(risks) < 2:
        evidence = "one repeat gives no interval"
    elif measure != measures_with(measure).excess and found != "catastrophic":
        floor = (
            "MSE includes the noise"
            if measure in Regression.measures
            else "error includes the Bayes error"
        )
        found, evidence = "undecided", f"test {floor}, so its limit is not known"
    else:
        evidence = f"finite n only: {len(risks)} repeats at n = {sizes[0]:,} to {sizes[-1]:,}"
    return {
        "verdict": found,
        "evidence": evidence,
        **exponent.named("exponent"),
        "fitted_from": min(sizes, default=None),
        "fitted_to": max(sizes, default=None),
        "pseudo_inverse_from": min(unsolved, default=None),
    }
