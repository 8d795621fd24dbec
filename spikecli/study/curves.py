"""Learning curves: the risk at each size over repeats, and the numbers behind its verdict."""

import math
from collections.abc import Sequence

import pandas as pd

from spikecli.analysis.intervals import mean_interval, range_of
from spikecli.analysis.laws import Comparison, Law
from spikecli.analysis.rates import risk_interval
from spikecli.analysis.trends import law_sizes
from spikecli.analysis.verdicts import Curve, errors_in, judge
from spikecli.core.result import Scalar
from spikecli.data.tasks import Regression
from spikecli.study.summary import IntervalRule, is_substitute, summarise

_MEANS = ("bias_squared", "variance", "predicted_risk", "rho", "gamma", "rkhs_norm", "train_noise")
_SLOW_SUPREMUM = (
    "the risk does not fall, and may grow too slowly to tell: an interpolant's is at least the "
    "largest noise, which is σ·√(2 ln n) if that is Gaussian"
)


def learning_curve(
    fits: pd.DataFrame, measure: str, others: Sequence[str] = (), settings: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each n, from a row for each n and repeat.

    `others` are further measures to give with intervals, and `settings` those that follow n.
    """
    fits = _completed(fits, measure, others).sort_values("n", kind="stable")
    intervals: dict[str, IntervalRule] = dict.fromkeys(others, mean_interval)
    intervals[measure] = risk_interval
    intervals["risk"] = lambda risks: risk_interval(risks).within(*range_of(measure))
    curve = summarise(
        fits,
        ["n"],
        intervals,
        medians=[measure],
        means=[errors_in(fits).train, *_MEANS, *fits.filter(["predicted_median"])],
        exact=lambda size: bool(size["exact"].all()),
        variance_se=lambda size: math.hypot(*size["variance_se"].astype(float)) / len(size),
    )
    curve["interpolates"] = curve["interpolating"] == curve["repeats"]
    curve["pseudo_inverses"] = curve["substitutes"]
    return curve.assign(**{key: fits.groupby("n")[key].first().to_numpy() for key in settings})


def trend(
    fits: pd.DataFrame,
    measure: str,
    objection: str = "",
    thinning: float | None = 0.0,
    narrows: bool = False,
) -> tuple[dict[str, Scalar], pd.DataFrame]:
    """The verdict, the exponent and the limit behind it, the sizes that it rests on, and why.

    The table has a row for each fitted law, or none where the curve is too short to fit them.

    Args:
        fits: a row for each n and repeat.
        measure: the column of the risk.
        objection: a reason, known beforehand, for which these fits can have no verdict.
        thinning: the exponent of gamma at which the spikes' total volume stays level, or None
            where inputs do not crowd as n grows.
        narrows: whether the smooth kernel's width falls at least as quickly as the inputs' spacing.
    """
    # From the first size with a substitute or an empty risk on, the other fits are no fair sample.
    fits = _completed(fits, measure)
    first_substitute, first_empty = (
        min(fits.loc[rows, "n"].tolist(), default=None)
        for rows in (fits["substitute"], fits[measure].isna())
    )
    end = min(first_substitute or math.inf, first_empty or math.inf)
    curve = Curve(fits[fits["n"] < end], measure)
    if first_empty:
        objection = objection or f"{measure} is empty for some fits from n = {first_empty:,} on"
    objection = objection or _hidden_spike(curve)
    verdict, evidence, found, overfits = judge(curve, objection, thinning, narrows)
    if verdict == "tempered" and measure.endswith("sup_risk"):
        verdict, evidence = "undecided", _SLOW_SUPREMUM
    sizes = curve.sizes[law_sizes(len(curve.sizes))].tolist()
    return {
        "verdict": verdict,
        "evidence": evidence,
        "trend": found.direction,
        "overfits": overfits,
        **curve.exponent("risk").named("exponent"),
        **found.limit.within(*range_of(measure)).named("limit"),
        "laws": " ".join(found.laws.names) if found.laws and found.laws.names else None,
        "fitted_from": min(sizes, default=None),
        "fitted_to": max(sizes, default=None),
        "exact_to": curve.exact_to,
        "pseudo_inverse_from": first_substitute,
    }, _law_table(curve, found.laws)


def _hidden_spike(curve: Curve) -> str:
    """Why a fall of the H¹ risk must end, if the spikes' share of it does not fall as well.

    That share is about n·width^(d − 2), so it can grow unseen while the signal's error shrinks.
    """
    if curve.measure != "h1_risk" or "signal_h1_risk" not in curve.fits or len(curve.sizes) < 2:
        return ""
    shares = curve.fits["risk"] - curve.fits["signal_h1_risk"].astype(float)
    spikes = Curve(curve.fits.assign(spikes=shares), curve.measure)
    # A share that rounding can make negative is too small to tell.
    if not (spikes.values("spikes")[:, -1] > 0).all() or curve.trend().direction != "vanishes":
        return ""
    exponent = spikes.exponent("spikes")
    words = f"the risk falls, but the spikes' share of it has the exponent {exponent.estimate:z.2f}"
    return words if exponent.high >= 0 else ""


def _law_table(curve: Curve, laws: Comparison | None) -> pd.DataFrame:
    rows, sizes = [], curve.sizes[law_sizes(len(curve.sizes))]
    if laws:
        rows = [(*law, gap, law in laws.fitting, *sizes[[0, -1]]) for law, gap in laws.gaps.items()]
    return pd.DataFrame(rows, columns=[*Law._fields, "largest_gap", "fits", "from_n", "to_n"])


def _completed(fits: pd.DataFrame, measure: str, others: Sequence[str] = ()) -> pd.DataFrame:
    """The fits with every column that is read here, and with `risk`, the best value there is.

    That is bias² + variance at each size where all fits have them, and else the sampled measure.
    Both estimate the same expectation. The former is `exact`, or its variance is `probed`.
    """
    optional = (errors_in(fits).train, *_MEANS, "signal_train_mse", "variance_se", *others)
    defaults = dict.fromkeys(optional, math.nan) | {"interpolates": True}
    missing = {name: value for name, value in defaults.items() if name not in fits}
    fits = fits.assign(**missing, substitute=is_substitute(fits))
    parts = fits["bias_squared"].astype(float) + fits["variance"].astype(float)
    is_known = parts.notna().groupby(fits["n"]).transform("all")
    is_known &= measure == Regression.measures.excess
    probed = is_known & fits["variance_se"].notna()
    risk = parts.where(is_known, fits[measure].astype(float))
    return fits.assign(exact=is_known & ~probed, probed=probed, risk=risk)
