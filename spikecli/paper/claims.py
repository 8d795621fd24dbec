"""The claims that a run of the paper is held to.

Every threshold comes from the paper, from theory or from an independent implementation. None is
to be moved because a run misses it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

import pandas as pd

from spikecli.analysis.intervals import Interval
from spikecli.core.result import Result
from spikecli.paper import quantities, reference
from spikecli.paper.expectations import (
    Expected,
    above,
    below,
    between,
    exactly,
    near,
    within_noise,
)
from spikecli.paper.quantities import Quantity, of_metric, of_ratio
from spikecli.paper.readings import NotMeasuredError
from spikecli.runs.terminal import short

Finding = Literal["holds", "fails", "not measured", "not judged"]

_GAP = "largest gap to the reference, in standard errors"


class Claim(NamedTuple):
    """`measure` takes the result of each run that `sources` names, and may give an `Interval`.

    A claim `needs_full_size` if a correct program could miss it at the reduced sizes.
    """

    sources: str
    text: str
    expected: Expected
    measure: Quantity
    needs_full_size: bool = False


class Control(NamedTuple):
    """A preset with other `settings`, which a claim compares the preset's own run with."""

    preset: str
    settings: str
    caption: str


def judge(
    results: Mapping[str, Result], is_reduced: bool = False, listed: Iterable[Claim] | None = None
) -> pd.DataFrame:
    """claims.csv, from each finished run's result by its name. `listed` replaces the paper's."""
    rows = [_row(claim, results, is_reduced) for claim in (claims() if listed is None else listed)]
    return pd.DataFrame(rows)


def claims() -> list[Claim]:
    return [
        *_of_one_draw(),
        *_of_activations(),
        *_of_theorems(),
        *(
            claim._replace(needs_full_size=True)
            for claim in (*_of_repeats(), *_of_heatmaps(), *_of_trends())
        ),
    ]


def _row(claim: Claim, results: Mapping[str, Result], is_reduced: bool) -> dict[str, object]:
    measured, interval, holds, note = "not measured", "", False, ""
    try:
        value = _value(claim, results)
    except NotMeasuredError as error:
        finding: Finding = "not measured"
        note = str(error)
    else:
        holds = claim.expected.is_met_by(value)
        finding = "holds" if holds else "fails"
        if isinstance(value, Interval):
            measured, interval = short(value.estimate), f"{short(value.low)} to {short(value.high)}"
        else:
            measured = short(value)
    if is_reduced and claim.needs_full_size:
        finding, note = "not judged", "it needs the full sizes"
    return {
        "claim": claim.text,
        "expected": claim.expected.words,
        "measured": measured,
        "holds": holds,
        "source": claim.sources.split()[0],
        "interval": interval,
        "finding": finding,
        "note": note,
    }


def _value(claim: Claim, results: Mapping[str, Result]) -> Any:
    names = claim.sources.split()
    if missing := [name for name in names if name not in results]:
        raise NotMeasuredError(f"there is no run {missing[0]}")
    try:
        value = claim.measure(*(results[name] for name in names))
    except ZeroDivisionError as error:
        raise NotMeasuredError("it would divide by 0") from error
    if pd.isna(value.estimate if isinstance(value, Interval) else value):
        raise NotMeasuredError("the saved numbers leave it undefined")
    if isinstance(value, Interval) and any(map(math.isnan, value)):
        raise NotMeasuredError("the draws are too few for an interval")
    return value


def _of_one_draw() -> Iterator[Claim]:
    for method, name, role, expected in (
        ("spiky_kernel", "spiky-smooth kernel", "train", below(1e-6)),
        ("spiky_network", "spiky network", "train", below(0.01)),
        ("spiky_network", "spiky network", "test", near(0.52, 0.1)),
        ("relu", "ReLU network", "train", near(0.22, 0.1)),
        ("relu", "ReLU network", "test", near(0.78, 0.1)),
    ):
        text = f"Figure 1: the {name}'s final {role} RMSE"
        rmse = partial(quantities.rmse, method=method, role=role)
        yield Claim("fig1", text, expected, rmse, needs_full_size=role == "test")
    text = "Figure I.3: the relative gap of the interpolant's RKHS norm to the reference"
    norm = of_metric("rkhs_norm")
    yield Claim("figI3", text, below(1e-6), lambda run: abs(norm(run) / 2.5871059487 - 1))
    text = "Figures I.3 and I.1: the median |spike| between the points, kernel over network"
    size = of_metric("median_spike_between_points")
    yield Claim("figI3 figI1", text, below(1), lambda kernel, net: size(kernel) / size(net))


def _of_repeats() -> Iterator[Claim]:
    for statistic in ("mean", "median"):
        text = f"Figure I.4: the six {statistic} excess risks' {_GAP}"
        yield Claim("figI4", text, below(3), partial(reference.repeats_gap, statistic=statistic))
    text = "Figure I.4: the share of unfitted spiky networks, its gap to 12% in standard errors"
    yield Claim("figI4", text, below(3), reference.unfitted_gap)
    for spiky, plain, names in (
        ("spiky_kernel", "laplace", "spiky-smooth over Laplace kernel"),
        ("spiky_network", "relu", "spiky over ReLU network"),
    ):
        risks = partial(quantities.risk_ratio, method=spiky, other=plain)
        yield Claim("figI4", f"Figure I.4: the mean excess risk, {names}", below(1), risks)
        widths = partial(quantities.band_ratio, method=spiky, other=plain)
        yield Claim("figI4", f"Figure I.4: the band's mean width, {names}", below(1), widths)


def _of_activations() -> Iterator[Claim]:
    # The squares are Poisson weights at i + 1, whose mode is shared by i = 2/γ − 1 and 2/γ − 2.
    text = "Figure 3: the largest distance of the coefficients' peak from the degree 2/γ"
    yield Claim("fig3", text, below(3), quantities.peak_distance)
    text = "Figure 3: the largest relative error of ‖φ‖² = (γ/2)(1 − exp(−2/γ)), equation (6)"
    norm = partial(quantities.norm_error, exact=lambda gamma: -gamma / 2 * math.expm1(-2 / gamma))
    yield Claim("fig3", text, below(1e-9), norm)
    text = "Figure I.8: the largest error of ‖φ‖² = 1, equation (6)"
    yield Claim("figI8", text, below(1e-9), partial(quantities.norm_error, exact=lambda gamma: 1.0))
    text = "Figure I.10: of the NNGP amplitudes at four γ, the farthest from √2"
    yield Claim("figI10", text, near(math.sqrt(2), 0.01), quantities.farthest_amplitude)
    # Hermite polynomials grow like exp(x²/4), which gains e² from |x| = 1 to |x| = 3.
    text = "Figure I.11: under random signs, the least growth from |x| ≤ 1 to |x| ≥ 3"
    yield Claim("figI11", text, above(math.exp(2)), quantities.least_growth)
    additive = {0.05: near(4.2e-3, 0.05), 0.04: near(4.0e-4, 0.05), 0.02: near(2.4e-9, 0.05)}
    for gamma, expected in (additive | {0.01: below(1e-13)}).items():
        text = f"Figure I.13: the largest error of the additive decomposition at γ = {gamma}"
        yield Claim("figI13", text, expected, of_metric(f"additive_error_at_{gamma}"))
    text = "Figure I.14: the largest error of equation (7), which is exact"
    yield Claim("figI14", text, below(1e-12), lambda run: quantities.sine_errors(run, "nngp").max())
    text = "Figure I.14: the largest ratio of equation (8)'s error to that at the next larger γ"
    yield Claim("figI14", text, below(1), quantities.worst_sine_step)


def _of_heatmaps() -> Iterator[Claim]:
    for number, target in ((15, "smooth_mix"), (16, "rough_mix")):
        name, title = f"figI{number}", f"Figure I.{number}"
        for method in ("Laplace", "Gaussian"):
            text = f"{title}, {method} parts: the cells' {_GAP}"
            gap = partial(reference.heatmap_gap, target=target, method=method)
            yield Claim(name, text, below(3), gap)
        # At γ = 0.005 the reference's own median, 2.2 ± 1.3, is within noise of 1.
        for gamma, expected in ((0.005, within_noise(above(1))), (0.01, above(1))):
            text = f"{title}: the least excess risk with Gaussian parts and γ ≥ {gamma}"
            least = partial(reference.catastrophic_interval, target=target, from_gamma=gamma)
            yield Claim(name, text, expected, least)
        text = f"{title}: the best cell's excess risk, Gaussian over Laplace parts"
        best = partial(quantities.best_cell_ratio, method="Gaussian", other="Laplace")
        yield Claim(name, text, below(1), best)


def _of_theorems() -> Iterator[Claim]:
    """What the theorems say at any size."""
    text = "Theorem 6: the train MSE over σ², which overfitting puts below 1"
    yield Claim("theorem6", text, below(1), quantities.train_over_noise)
    text = "Theorem 8: every fit at the largest n interpolates"
    yield Claim("theorem8", text, exactly(True), of_metric("interpolates"))
    # A path's own norms cannot exceed its own end. So they are held to a solve by other code, from
    # both sides, and to that solve's tolerance.
    text = "Proposition 2: the relative gap of a path's largest RKHS norm to a direct interpolant's"
    yield Claim("path path_fits", text, below(1e-6), quantities.path_norm_gap)
    text = "Lemma B.1: the Sobolev order fitted to the Laplace kernel's spectrum on S²"
    yield Claim("spectrum", text, near(1.5, 0.02), of_metric("sobolev_order"))
    text = "Proposition 5: the lower bound over the mean excess risk of fits to sampled noise"
    yield Claim("spectrum spectrum_fits", text, below(1), quantities.bound_over_risk)


def _of_trends() -> Iterator[Claim]:
    """What they say of growing n."""
    for name, subject, verdict in (
        ("theorem1", "Theorem 1: the Laplace interpolant on the disc", "tempered"),
        ("theorem4", "Theorem 4: the deep NTK's interpolant on a cap", "tempered"),
        ("theorem4_nngp", "Theorem 4: the deep NNGP kernel's interpolant on a cap", "tempered"),
        ("theorem6", "Theorem 6: Matérn regression with a vanishing ridge", "tempered"),
        ("theorem8", "Theorem 8: the spiky-smooth sequence", "benign"),
        ("laplace_circle", "The Laplace interpolant on the circle", "tempered"),
        ("gaussian", "The Gaussian interpolant on S³", "catastrophic"),
    ):
        yield Claim(name, f"{subject} has the verdict", exactly(verdict), of_metric("verdict"))
    text = "The Gaussian interpolant on S³: the largest n that float64 solves, of those up to 800"
    yield Claim("gaussian", text, exactly(800), of_metric("fitted_to"))
    text = "Theorem G.5: the spiky-smooth sequence has the verdict"
    yield Claim("theoremG5", text, exactly("benign"), of_metric("spiky.verdict"))
    text = (
        "Theorem G.5: the fitted exponent over the theorem's, which is the slowest that it allows"
    )
    yield Claim("theoremG5", text, above(1), of_ratio("spiky.exponent", "spiky.theory_exponent"))
    text = "The Laplace interpolant on the circle: its excess risk over σ² at the largest n"
    level = of_ratio("excess_risk", "noise_variance")
    yield Claim("laplace_circle", text, near(2 / 3, 0.05), level)
    # Under (O) the risk stays above a constant, while the best stopping time is consistent.
    text = (
        "Theorem 1: gradient flow's least risk under condition (O) over its least at any time, "
        "as a multiple of that ratio at an eighth of the points"
    )
    yield Claim("path path_small", text, above(1), quantities.overfitting_cost_growth)
    # Theorem 6 rests on this bound not falling. ±0.15 is what a verdict counts as level.
    text = "Proposition 5: the exponent in n of the lower bound, from an eighth of the points on"
    yield Claim("spectrum spectrum_small", text, between(-0.15, 0.15), quantities.bound_exponent)
