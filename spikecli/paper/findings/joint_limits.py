"""When the plain Laplace interpolant becomes benign, if its dimension or bandwidth follows n.

With n ≍ d^g and l = ⌊g⌋, the harmonics up to degree l are learned, and the rest act as a ridge.
The variance is then of the order of d^l/n + n/d^(l + 1), which vanishes unless g is whole.
"""

from collections.abc import Iterator
from functools import partial

from spikecli.analysis.intervals import Interval
from spikecli.analysis.rates import LEVEL, exponent_interval, upper_half
from spikecli.core.result import Result
from spikecli.paper.claims import Claim
from spikecli.paper.expectations import below, between, exactly
from spikecli.paper.quantities import of_metric, prediction_gap
from spikecli.paper.readings import learning_curves, metric


def claims() -> Iterator[Claim]:
    for method, words, verdict in (
        ("narrowing", "with d = 2 and the bandwidth 2·n^(−1/4)", "tempered"),
        ("fixed", "with d = 8", "tempered"),
        ("between", "with d = n^(2/3)/2", "benign"),
        ("proportional", "with d = n/4", "tempered"),
    ):
        text = f"Joint limits: {words}, the Laplace interpolant has the verdict"
        yield Claim("joint_limits", text, exactly(verdict), of_metric(f"{method}.verdict"))
    text = "Joint limits: with d = n^(2/3)/2, the variance's exponent, which theory puts at −1/3"
    expected = between(-1 / 3 - LEVEL, -1 / 3 + LEVEL)
    yield Claim("joint_limits", text, expected, partial(_exponent, column="variance"))
    text = "Joint limits: there, the exponent of bias² as a share of the target's mean square"
    share = partial(_exponent, column="bias_squared", over="target_mean_square")
    yield Claim("joint_limits", text, below(-LEVEL), share)
    # Within 10% is what a verdict asks of a law that fits.
    text = "Joint limits: where d grows, the largest relative gap to the spectrum's predicted risk"
    yield Claim("joint_limits", text, below(0.1), _largest_gap)


def _exponent(run: Result, column: str, over: str = "") -> Interval:
    values = learning_curves(run, column, method="between")
    if over:
        values /= learning_curves(run, over, method="between")
    upper = values.iloc[:, upper_half(values.shape[1])]
    return exponent_interval(upper.columns.to_numpy(), upper.to_numpy(float))


def _largest_gap(run: Result) -> float:
    """Over the sizes that each verdict's exponent rests on."""
    return max(
        prediction_gap(run, least=metric(run, f"{method}.fitted_from"), method=method)
        for method in ("root", "between", "proportional")
    )
