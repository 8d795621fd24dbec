"""The norms in which the spiky interpolant is benign.

A Laplace spike of width γ and height h adds about hᵖ·γ^d to the Lp risk, and h²·γ^(d−2) to H¹'s.
`gamma=theory` is n^(−3/d)/ln n, so n spikes add n^(6/d − 2)·(ln n)^(2−d) to H¹: that falls from
d = 3 on. `gamma=auto` goes as the least gap n^(−2/d), and they add n^(4/d − 1).
"""

import math
from collections.abc import Iterator
from functools import partial

import pandas as pd

from spikecli.analysis.intervals import Interval, mean_interval
from spikecli.analysis.rates import exponent_interval
from spikecli.core.result import Result
from spikecli.data.synthetic.domains import log_sphere_area
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import above, below, near
from spikecli.paper.readings import learning_curves

PICTURES = {"norms": "measures"}

# Up to this size `signal_train_mse` is taken over all the spikes' heights.
_ALL_HEIGHTS = 500


def claims() -> Iterator[Claim]:
    exponents = [
        *((d, "l4_risk", "the L4 risk", below(0)) for d in (1, 2, 3)),
        (2, "sup_risk", "the largest error", above(0)),
        (2, "signal_sup_risk", "the signal part's largest error", below(0)),
        *((d, "h1_risk", "the H¹ risk", above(0) if d < 3 else below(0)) for d in (1, 2, 3)),
        (2, "signal_h1_risk", "the signal part's H¹ risk", below(0)),
    ]
    for d, column, words, bound in exponents:
        text = f"Norms: at d = {d}, the exponent of {words}"
        yield Claim("norms", text, bound, partial(_exponent, column=column, method=f"d{d}"))
    for d in (1, 2, 3):
        text = f"Norms: at d = {d}, the spikes' H¹ risk over its closed form"
        yield Claim("norms", text, near(1, 0.1), partial(_over_closed_form, d=d))
    text = "Norms: at d = 3 with gamma=auto, the exponent of the spikes' H¹ risk"
    yield Claim("norms", text, above(0), lambda run: _slope(_of_spikes(run, "d3_auto")))


def _slope(curves: pd.DataFrame) -> Interval:
    return exponent_interval(curves.columns.to_numpy(), curves.to_numpy(float))


def _exponent(run: Result, column: str, method: str) -> Interval:
    return _slope(learning_curves(run, column, method=method))


def _of_spikes(run: Result, method: str) -> pd.DataFrame:
    whole, signal = (learning_curves(run, c, method=method) for c in ("h1_risk", "signal_h1_risk"))
    return whole - signal


def _over_closed_form(run: Result, d: int) -> Interval:
    """One spike has h²·|S^(d−1)|·Γ(d)·γ^(d−2)/2^d, under the density 1/|S^d|."""
    squares, gammas = (
        learning_curves(run, name, method=f"d{d}") for name in ("signal_train_mse", "gamma")
    )
    constant = math.exp(log_sphere_area(d - 1) - log_sphere_area(d)) * math.gamma(d) / 2**d
    ratios = _of_spikes(run, f"d{d}") / (constant * squares * gammas ** (d - 2))
    return mean_interval((ratios / ratios.columns).loc[:, :_ALL_HEIGHTS].mean(axis=1))
