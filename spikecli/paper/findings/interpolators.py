"""Other interpolators: the hard margin, the ReLU network of least norm, and two kernels' widths."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats

from spikecli.analysis.intervals import Interval, mean_interval
from spikecli.analysis.rates import LEVEL
from spikecli.core.result import Result
from spikecli.paper.claims import Claim, Control
from spikecli.paper.expectations import above, below, between, exactly, near
from spikecli.paper.quantities import of_interval, of_metric, of_ratio
from spikecli.paper.readings import learning_curves, metric, table

# The cap x1 > 0.8 is a tenth of the sphere S².
_RARE_CLASS = "task=classify target=formula target.expression=x1-0.8 noise=flip noise.rate=0.01"

CONTROLS = {
    "singular_classes": Control(
        "singular", _RARE_CLASS, "The singular kernel on a rare class, with 1% of labels flipped."
    ),
    "min_norm_relu_l2": Control(
        "min_norm_relu",
        "experiment.measure=excess_risk repeats=100 n_test=50000",
        "The squared risk of the ReLU network of least norm, which has no mean.",
    ),
}
PICTURES = {"margin": "scaling", "min_norm_relu": "scaling"}


def claims() -> Iterator[Claim]:
    yield from (*_of_margins(), *_of_relu(), *_of_singular(), *_of_bandwidths())


def _of_margins() -> Iterator[Claim]:
    text = "Margin: the share of draws in which it is the interpolant, where d"
    rare, usual = partial(_share_between, high=1 / 3), partial(_share_between, low=2)
    yield Claim("margin", f"{text} is below a third of 2n·ln n", below(0.1), rare)
    yield Claim("margin", f"{text} is above twice 2n·ln n", above(0.9), usual)
    # Three standard errors of a share of 30 draws.
    text = "Margin: that share's largest gap to the chance that n left-out scores all stay below 1"
    yield Claim("margin", text, below(0.27), _largest_gap)
    # A high spike shrinks the signal, as flips do, which leaves every row inside the margin.
    for method, words, share in (
        ("spiky", "the theory's spike and flipped labels", 1),
        ("spiky_clean", "that spike and clean labels", 1),
        ("low_spike", "a spike of height 0.1", 0),
        ("plain", "no spike", 0),
    ):
        text = (
            f"Margin: in d = 2 with {words}, the share of the largest draws where it interpolates"
        )
        yield Claim("margin_spike", text, exactly(share), partial(_last_share, method=method))


def _of_relu() -> Iterator[Claim]:
    """Two short intervals around a long one make a spike.

    An interval's share of the squared error then exceeds z/n with the chance 2σ²/(πz). So n of them
    sum to (2σ²/π)·ln n and a constant.
    """
    text = "Least-norm ReLU: in L₁ it has the verdict"
    yield Claim("min_norm_relu", text, exactly("tempered"), of_metric("verdict"))
    text = "Least-norm ReLU: the median squared risk's gain for each factor e in n, over 2σ²/π"
    yield Claim("min_norm_relu_l2", text, between(0.5, 1.5), _gain_in_l2)


def _of_singular() -> Iterator[Claim]:
    """Above d the weights have the Poisson–Dirichlet law, whose squares sum to 1 − d/β on average.

    Below d the fit tends to a convolution, which scales a linear f* by β/(2d − β).
    """
    for method, beta in (("above", 4), ("far_above", 8)):
        text = f"Singular kernel: with d = 2 and β = {beta}, the"
        yield Claim(
            "singular", f"{text} verdict", exactly("tempered"), of_metric(f"{method}.verdict")
        )
        level = of_ratio(f"{method}.risk", f"{method}.noise_variance")
        yield Claim("singular", f"{text} risk over σ²", near(1 - 2 / beta, 0.1), level)
    text = "Singular kernel: with β = d, the slope of σ²/variance against ln n, in theory 1"
    yield Claim("singular", text, between(0.5, 1.5), _logarithmic_rate)
    text = "Singular kernel: with β = 1, the squared bias, which tends to (2/3)²·E f*²"
    yield Claim("singular", text, near(4 / 27, 0.1), partial(_last, "bias_squared", "below"))
    text = "Singular kernel: on a class of mass 0.1 with 1% of labels flipped, the excess error for"
    lost, kept = (partial(_last, "excess_error", method) for method in ("below", "above"))
    yield Claim("singular_classes", f"{text} β = 1", near(0.1, 0.2), lost)
    yield Claim("singular_classes", f"{text} β = 4", below(0.03), kept)


def _of_bandwidths() -> Iterator[Claim]:
    for method, words, verdict in (
        ("fixed", "is fixed", "catastrophic"),
        ("slow", "shrinks more slowly than the spacing", "catastrophic"),
        ("narrow", "shrinks with the spacing, and is below it", "tempered"),
        ("fast", "shrinks faster than the spacing", "tempered"),
    ):
        text = f"Gaussian kernel: where its width {words}, the interpolant has the verdict"
        yield Claim("bandwidths", text, exactly(verdict), of_metric(f"{method}.verdict"))
    # In theory this risk is bounded too. It still rises at n = 4,096, so only this much is claimed.
    text = "Gaussian kernel: the risk does not fall with a width above the spacing: its exponent"
    yield Claim("bandwidths", text, above(-LEVEL), of_interval("matched.exponent"))
    text = "Gaussian kernel: the risk of the fastest shrinking one, which is that of predicting 0"
    yield Claim("bandwidths", text, near(1 / 5, 0.1), of_interval("fast.risk"))


def _share_between(run: Result, low: float = 0, high: float = math.inf) -> float:
    fits = table(run, "scaling", "n", "d", "support_share")
    ratios = fits["d"] / (2 * fits["n"] * np.log(fits["n"]))
    return float((fits["support_share"][ratios.between(low, high)] == 1).mean())


def _largest_gap(run: Result) -> float:
    """A left-out score is √((n − 1)/ν) times Student's t with ν = d − n + 2 degrees of freedom."""
    fits = table(run, "scaling", "n", "d", "support_share")
    shares = (fits["support_share"] == 1).groupby([fits["n"], fits["d"]]).mean()
    n, d = (shares.index.get_level_values(name).to_numpy() for name in ("n", "d"))
    freedom = (d - n + 2).clip(min=1)
    chances = stats.t.cdf(np.sqrt(freedom / (n - 1)), freedom) ** n
    chances[d < n] = 0  # No function interpolates there.
    return float((shares - chances).abs().max())


def _last_share(run: Result, method: str) -> float:
    return float((learning_curves(run, "support_share", method=method).iloc[:, -1] == 1).mean())


def _gain_in_l2(run: Result) -> float:
    medians = learning_curves(run, "excess_risk").median()
    slope = np.polyfit(np.log(medians.index.to_numpy(float)), medians, 1)[0]
    return float(slope / (2 * metric(run, "noise_variance") / math.pi))


def _last(column: str, method: str, run: Result) -> Interval:
    return mean_interval(learning_curves(run, column, method=method).iloc[:, -1])


def _logarithmic_rate(run: Result) -> Interval:
    inverses = metric(run, "equal.noise_variance") / learning_curves(
        run, "variance", method="equal"
    )
    return mean_interval(np.polyfit(np.log(inverses.columns.to_numpy(float)), inverses.T, 1)[0])
