"""What interpolation costs in privacy, against an attacker who sees each row's loss.

An interpolant's training losses are 0. Its signal part is ridge regression, whose training
residuals are 1 − h times those of new rows, for the leverage h. With Gaussian noise the AUC is then
about (2/π)·arctan(1/(1 − h)), and h falls with n and grows with d.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from spikecli.analysis.intervals import Interval, mean_interval
from spikecli.core.result import Result
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import above, below
from spikecli.paper.readings import learning_curves

PICTURES = {"privacy": "measures"}


def claims() -> Iterator[Claim]:
    for method in ("spiky_d2", "spiky_d16", "plain_d2"):
        text = f"Privacy: the least membership AUC of any fit of {method}"
        yield Claim("privacy", text, above(0.999), partial(_least, method=method))
    text = "Privacy: at d = 2, the signal part's AUC at the largest n"
    yield Claim(
        "privacy", text, below(0.55), lambda run: mean_interval(_signal(run, 2).iloc[:, -1])
    )
    text = "Privacy: at d = 2, the signal part's AUC at the largest n less that at the least"
    yield Claim("privacy", text, below(0), _change)
    text = "Privacy: at the largest n, the signal part's AUC at d = 16 less that at d = 2"
    yield Claim("privacy", text, above(0), _cost_of_dimension)


def _least(run: Result, method: str) -> float:
    return float(learning_curves(run, "membership_auc", method=method).to_numpy().min())


def _signal(run: Result, d: int) -> pd.DataFrame:
    return learning_curves(run, "signal_membership_auc", method=f"spiky_d{d}")


def _change(run: Result) -> Interval:
    curves = _signal(run, 2)
    return mean_interval(curves.iloc[:, -1] - curves.iloc[:, 0])


def _cost_of_dimension(run: Result) -> Interval:
    return mean_interval((_signal(run, 16) - _signal(run, 2)).iloc[:, -1])
