"""The claims that a run of the paper is held to.

Every threshold comes from the paper, from theory or from an independent implementation. None is
to be moved because a run misses it.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from spikecli.core.result import Result
from spikecli.paper import reference
from spikecli.runs.terminal import short

Measure = Callable[..., Any]


class Expected(NamedTuple):
    words: str
    accepts: Callable[[Any], bool]


class Claim(NamedTuple):
    """`measure` takes the result of each run that `sources` names."""

    sources: str
    text: str
    expected: Expected
    measure: Measure


def judge(results: Mapping[str, Result]) -> pd.DataFrame:
    """claims.csv. A claim whose run or value is missing does not hold."""
    rows = []
    for sources, text, expected, measure in claims():
        runs = [results.get(name) for name in sources.split()]
        value = measure(*runs) if all(runs) else None
        is_measured = not pd.isna(value)
        rows.append(
            {
                "claim": text,
                "expected": expected.words,
                "measured": short(value) if is_measured else "not measured",
                "holds": is_measured and bool(expected.accepts(value)),
                "source": sources.split()[0],
            }
        )
    return pd.DataFrame(rows)


def claims() -> list[Claim]:
    return [*_of_one_draw(), *_of_repeats(), *_of_activations(), *_of_heatmaps(), *_of_theorems()]


def below(bound: float) -> Expected:
    return Expected(f"below {bound:.10g}", lambda value: value < bound)


def above(bound: float) -> Expected:
    return Expected(f"above {bound:.4g}", lambda value: value > bound)


def near(centre: float, share: float) -> Expected:
    words = f"within {100 * share:g}% of {centre:.4g}"
    return Expected(words, lambda value: abs(value - centre) <= share * centre)


def exactly(wanted: str | int) -> Expected:
    return Expected(short(wanted), lambda value: value == wanted)


def _of_one_draw() -> Iterator[Claim]:
    for method, name, role, expected in (
        ("spiky_kernel", "spiky-smooth kernel", "train", below(1e-6)),
        ("spiky_network", "spiky network", "train", below(0.01)),
        ("spiky_network", "spiky network", "test", near(0.52, 0.1)),
        ("relu", "ReLU network", "train", near(0.22, 0.1)),
        ("relu", "ReLU network", "test", near(0.78, 0.1)),
    ):
        text = f"Figure 1: the {name}'s final {role} RMSE"
        yield Claim("fig1", text, expected, partial(_rmse, method=method, role=role))
    text = "Figure I.3: the relative gap of the interpolant's RKHS norm to the reference"
    norm = _metric("rkhs_norm")
    yield Claim("figI3", text, below(1e-6), lambda run: abs(norm(run) / 2.5871059487 - 1))
    text = "Figures I.3 and I.1: the median |spike| between the points, kernel over network"
    size = _metric("median_spike_between_points")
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
        risks = _ratio(f"{spiky}.excess_risk", f"{plain}.excess_risk")
        yield Claim("figI4", f"Figure I.4: the mean excess risk, {names}", below(1), risks)
        widths = partial(_band_ratio, method=spiky, other=plain)
        yield Claim("figI4", f"Figure I.4: the band's mean width, {names}", below(1), widths)


def _of_activations() -> Iterator[Claim]:
    # The squares are Poisson weights at i + 1, whose mode is shared by i = 2/γ − 1 and 2/γ − 2.
    text = "Figure 3: the largest distance of the coefficients' peak from the degree 2/γ"
    yield Claim("fig3", text, below(3), _peak_distance)
    text = "Figure 3: the largest relative error of ‖φ‖² = (γ/2)(1 − exp(−2/γ)), equation (6)"
    norm = partial(_norm_error, exact=lambda gamma: -gamma / 2 * math.expm1(-2 / gamma))
    yield Claim("fig3", text, below(1e-9), norm)
    text = "Figure I.8: the largest error of ‖φ‖² = 1, equation (6)"
    yield Claim("figI8", text, below(1e-9), partial(_norm_error, exact=lambda gamma: 1.0))
    text = "Figure I.10: of the NNGP amplitudes at four γ, the farthest from √2"
    yield Claim("figI10", text, near(math.sqrt(2), 0.01), _farthest_amplitude)
    # Hermite polynomials grow like exp(x²/4), which gains e² from |x| = 1 to |x| = 3.
    text = "Figure I.11: under random signs, the least growth from |x| ≤ 1 to |x| ≥ 3"
    yield Claim("figI11", text, above(math.exp(2)), _least_growth)
    additive = {0.05: near(4.2e-3, 0.05), 0.04: near(4.0e-4, 0.05), 0.02: near(2.4e-9, 0.05)}
    for gamma, expected in (additive | {0.01: below(1e-13)}).items():
        text = f"Figure I.13: the largest error of the additive decomposition at γ = {gamma}"
        yield Claim("figI13", text, expected, _metric(f"additive_error_at_{gamma}"))
    text = "Figure I.14: the largest error of equation (7), which is exact"
    yield Claim("figI14", text, below(1e-12), lambda run: _sine_errors(run, "nngp").max())
    text = "Figure I.14: the largest ratio of equation (8)'s error to that at the next larger γ"
    yield Claim("figI14", text, below(1), _worst_sine_step)


def _of_heatmaps() -> Iterator[Claim]:
    for number, target in ((15, "smooth_mix"), (16, "rough_mix")):
        name, title = f"figI{number}", f"Figure I.{number}"
        for method in ("Laplace", "Gaussian"):
            text = f"{title}, {method} parts: the cells' {_GAP}"
            gap = partial(reference.heatmap_gap, target=target, method=method)
            yield Claim(name, text, below(3), gap)
        text = f"{title}: the least excess risk with Gaussian parts and γ ≥ 0.005"
        yield Claim(name, text, above(1), partial(reference.least_catastrophic, target=target))
        text = f"{title}: the best cell's excess risk, Gaussian over Laplace parts"
        best = "best_excess_risk_median"
        yield Claim(name, text, below(1), _ratio(f"Gaussian.{best}", f"Laplace.{best}"))


def _of_theorems() -> Iterator[Claim]:
    for name, subject, verdict in (
        ("theorem1", "Theorem 1: the Laplace interpolant on the disc", "tempered"),
        ("theorem4", "Theorem 4: the deep NTK's interpolant on a cap", "tempered"),
        ("theorem4_nngp", "Theorem 4: the deep NNGP kernel's interpolant on a cap", "tempered"),
        ("theorem6", "Theorem 6: Matérn regression with a vanishing ridge", "tempered"),
        ("theorem8", "Theorem 8: the spiky-smooth sequence", "benign"),
        ("laplace_circle", "The Laplace interpolant on the circle", "tempered"),
        ("gaussian", "The Gaussian interpolant on S³", "catastrophic"),
    ):
        yield Claim(name, f"{subject} has the verdict", exactly(verdict), _metric("verdict"))
    text = "The Gaussian interpolant on S³: the largest n that float64 solves, of those up to 800"
    yield Claim("gaussian", text, exactly(800), _metric("fitted_to"))
    text = "Theorem 6: the train MSE over σ², which overfitting puts below 1"
    yield Claim("theorem6", text, below(1), _ratio("train_mse", "noise_variance"))
    text = "Theorem 8: every fit at the largest n interpolates"
    yield Claim("theorem8", text, exactly(True), _metric("interpolates"))
    text = "Theorem G.5: the spiky-smooth sequence has the verdict"
    yield Claim("theoremG5", text, exactly("benign"), _metric("spiky.verdict"))
    text = (
        "Theorem G.5: the fitted exponent over the theorem's, which is the slowest that it allows"
    )
    rates = _ratio("spiky.exponent", "spiky.theory_exponent")
    yield Claim("theoremG5", text, above(1), rates)
    text = "The Laplace interpolant on the circle: its excess risk over σ² at the largest n"
    yield Claim("laplace_circle", text, near(2 / 3, 0.05), _ratio("excess_risk", "noise_variance"))
    text = "Proposition 2: the largest RKHS norm along a path, over the interpolant's"
    yield Claim("path", text, below(1 + 1e-9), _metric("largest_norm_ratio"))
    text = "Theorem 1: gradient flow's least risk under condition (O), over its least at any time"
    yield Claim("path", text, above(1), _ratio("time.least_overfit_risk", "time.best_risk"))
    text = "Lemma B.1: the Sobolev order fitted to the Laplace kernel's spectrum on S²"
    yield Claim("spectrum", text, near(1.5, 0.02), _metric("sobolev_order"))
    text = "Proposition 5: the lower bound over the true variance"
    yield Claim("spectrum", text, below(1), _ratio("bound", "variance"))


_GAP = "largest gap to the reference, in standard errors"


def _metric(name: str) -> Measure:
    return lambda run: run.metrics[name]


def _ratio(numerator: str, denominator: str) -> Measure:
    def measure(run: Result) -> float | None:
        top, bottom = _metric(numerator)(run), _metric(denominator)(run)
        return top / bottom if top is not None and bottom else None

    return measure


def _rmse(run: Result, method: str, role: str) -> float:
    return math.sqrt(run.tables["compare"].set_index("method")[f"{role}_mse"][method])


def _band_ratio(run: Result, method: str, other: str) -> float:
    curves = run.tables["curves"]
    widths = (curves["prediction_high"] - curves["prediction_low"]).groupby(curves["method"]).mean()
    return widths[method] / widths[other]


def _peak_distance(run: Result) -> float:
    peaks = run.tables["coefficients"].sort_values("size").groupby("gamma").tail(1)
    return (peaks["index"] - 2 / peaks["gamma"]).abs().max()


def _norm_error(run: Result, exact: Callable[[float], float]) -> float:
    series = run.tables["coefficients"]
    norms = series["size"].pow(2).groupby(series["gamma"]).sum()
    return (norms / norms.index.map(exact) - 1).abs().max()


def _amplitudes(run: Result, where: str) -> pd.Series:
    rows = run.tables["activation"].query(where)
    return rows["value"].abs().groupby([rows["gamma"], rows["draw"]]).max()


def _farthest_amplitude(run: Result) -> float:
    return max(_amplitudes(run, "signs == 'bialternating'"), key=lambda a: abs(a - math.sqrt(2)))


def _least_growth(run: Result) -> float:
    far, close = (_amplitudes(run, f"signs == 'random' and abs(x) {at}") for at in (">= 3", "<= 1"))
    return (far / close).min()


def _sine_errors(run: Result, limit: str) -> pd.Series:
    """The largest error at each γ, from the smallest γ up."""
    errors = run.tables["errors"]
    return errors[errors["limit"] == limit].groupby("gamma")["sine_error"].max()


def _worst_sine_step(run: Result) -> float:
    errors = _sine_errors(run, "ntk")
    return (errors / errors.shift(-1)).max()
