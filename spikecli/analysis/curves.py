"""Learning curves: the risk at each size over repeats, and the verdict on overfitting."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from spikecli.analysis.intervals import Interval
from spikecli.analysis.laws import Law
from spikecli.analysis.rates import LEVEL, exponent_interval, risk_interval, upper_half
from spikecli.analysis.substitutes import is_substitute, of_one_kind
from spikecli.analysis.trends import SLOW_FALL, Trend, law_sizes, trend_of
from spikecli.core.result import Scalar
from spikecli.data.tasks import Regression, measures_with

_MEANS = ("bias_squared", "variance", "predicted_risk", "rho", "gamma", "rkhs_norm", "train_noise")
_VERDICTS = {"vanishes": "benign", "levels off": "tempered", "grows": "catastrophic"}
# A fit overfits if its train error is at most this share of the noise: condition (O) of Theorem 1.
OVERFIT_SHARE = 0.75
# A level's evidence mentions an exponent that is surely farther than this from 0.
_DRIFT = 0.02
_NOT_BEGUN = "the risk has not begun to fall"


def learning_curve(fits: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A row for each n, from a row for each n and repeat.

    A mean is over one kind of fit, the estimator's own if there are any, and needs each value.
    """
    rows, averaged = [], (measures_with(measure).train, *_MEANS)
    for n, every in _completed(fits, measure).groupby("n"):
        own, substitutes = of_one_kind(every), every[every["substitute"]]
        rows.append(
            {
                "n": n,
                **risk_interval(own[measure].to_numpy(float)).named(measure),
                f"{measure}_median": own[measure].astype(float).median(),
                **risk_interval(own["risk"].to_numpy(float)).named("risk"),
                "exact": bool(own["exact"].all()),
                **{name: own[name].astype(float).mean(skipna=False) for name in averaged},
                "interpolates": bool(every["interpolates"].all()),
                "pseudo_inverses": int((substitutes["solver"] == "pseudo_inverse").sum()),
                "repeats": len(every),
                "substitutes": len(substitutes),
            }
        )
    return pd.DataFrame(rows)


def trend(fits: pd.DataFrame, measure: str, doubt: str = "") -> dict[str, Scalar]:
    """The verdict, the exponent and the limit behind it, the sizes that it rests on, and why.

    Args:
        fits: a row for each n and repeat.
        measure: the column of the risk.
        doubt: a reason, known beforehand, for which these fits can have no verdict.
    """
    curve = _Curve.of(fits, measure)
    found, sizes = curve.trend(), curve.sizes[upper_half(len(curve.sizes))].tolist()
    overfits, objection = _overfitting(curve, found)
    found = found.turning(doubt) if doubt else _lasting(curve, found, overfits)
    if measure != measures_with(measure).excess and found.laws and found.direction != "grows":
        found = found._replace(direction="undecided", reason=_unknown_floor(measure))
    reason = doubt or objection or found.reason
    exact = curve.fits.loc[curve.fits["exact"], "n"].tolist()
    return {
        "verdict": "undecided" if reason else _VERDICTS[found.direction],
        "evidence": reason or _basis(curve, found, max(exact, default=0)),
        "trend": found.direction,
        "overfits": overfits,
        **curve.exponent("risk").named("exponent"),
        **found.limit.named("limit"),
        "laws": " ".join(found.laws.names) if found.laws and found.laws.names else None,
        "fitted_from": min(sizes, default=None),
        "fitted_to": max(sizes, default=None),
        "exact_to": max(exact, default=None),
        "pseudo_inverse_from": curve.first_substitute,
    }


def fitted_laws(fits: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A row for each law, or none where the curve is too short to fit them."""
    curve = _Curve.of(fits, measure)
    rows, sizes = [], curve.sizes[law_sizes(len(curve.sizes))]
    if laws := curve.trend().laws:
        rows = [(*law, gap, law in laws.fitting, *sizes[[0, -1]]) for law, gap in laws.gaps.items()]
    return pd.DataFrame(rows, columns=[*Law._fields, "largest_gap", "fits", "from_n", "to_n"])


def _completed(fits: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The fits with every column that is read here, and with `risk`, the best value there is.

    That is bias² + variance at each size where all fits have them, and else the sampled measure.
    Both estimate the same expectation.
    """
    optional = (measures_with(measure).train, *_MEANS, "signal_train_mse")
    defaults = dict.fromkeys(optional, math.nan) | {"interpolates": True}
    missing = {name: value for name, value in defaults.items() if name not in fits}
    fits = fits.assign(**missing, substitute=is_substitute(fits))
    parts = fits["bias_squared"].astype(float) + fits["variance"].astype(float)
    exact = parts.notna().groupby(fits["n"]).transform("all")
    exact &= measure == Regression.measures.excess
    return fits.assign(exact=exact, risk=parts.where(exact, fits[measure].astype(float)))


class _Curve(NamedTuple):
    """The fits that a verdict may rest on.

    A substitute is another estimator than the one asked for. The first size at which a repeat
    needed one ends the curve, since the repeats that did not are no fair sample.
    """

    fits: pd.DataFrame
    measure: str
    first_substitute: int | None

    @classmethod
    def of(cls, fits: pd.DataFrame, measure: str) -> "_Curve":
        fits = _completed(fits, measure)
        first = min(fits.loc[fits["substitute"], "n"].tolist(), default=None)
        return cls(fits[fits["n"] < (first or math.inf)], measure, first)

    @property
    def sizes(self) -> np.ndarray:
        return np.unique(self.fits["n"])

    def values(self, name: str) -> np.ndarray:
        """A column as (repeats, sizes)."""
        return self.fits.pivot(index="repeat", columns="n", values=name).to_numpy(float)

    def last(self, name: str) -> float:
        """A column's mean at the largest size."""
        return float(self.values(name)[:, -1].mean())

    def exponent(self, name: str) -> Interval:
        """A column's exponent, over the upper half of the sizes at which it is known."""
        values = self.values(name)
        known = np.flatnonzero(~np.isnan(values).any(axis=0))
        used = known[upper_half(len(known))]
        return exponent_interval(self.sizes[used], values[:, used])

    def trend(self) -> Trend:
        if len(self.sizes) < 2:
            return Trend("undecided", "float64 solves fewer than two of the sizes")
        return trend_of(self.sizes, self.values("risk"))


def _lasting(curve: _Curve, found: Trend, overfits: bool | None) -> Trend:
    """The trend, unless the parts of the risk or of the fit show that it may not last."""
    if found.direction == "vanishes":
        reason = _hidden_level(curve)
        return Trend("undecided", reason, found.laws) if reason else found
    # A bias that falls quickly bends the curve, also where the variance goes on falling.
    if found.is_converging and (variance := curve.exponent("variance").estimate) < -LEVEL / 2:
        return found.turning(f"{SLOW_FALL}: the variance still has the exponent {variance:.2f}")
    has_begun = found.direction == "undecided" and curve.exponent("risk").high < 0
    if found.laws and not has_begun and _ridge_gains(curve):
        return found.turning(f"{_NOT_BEGUN}, but the signal fits less of the noise as n grows")
    if found.direction == "levels off" and (
        overfits is False or curve.last("bias_squared") > curve.last("variance")
    ):
        return found.turning(f"{_NOT_BEGUN}: its level is mostly bias, and not fitted noise")
    return found


def _hidden_level(curve: _Curve) -> str:
    """Why a falling risk may be only the bias falling, towards a level of fitted noise."""
    if curve.last("exact") == 1:
        variance = curve.exponent("variance")
        cause = f"the risk falls, but its variance has the exponent {variance.estimate:z.2f}"
        is_hidden = variance.high >= -LEVEL
    else:
        cause = "the risk falls, but is still above half of the noise"
        is_hidden = curve.last("risk") > curve.last("train_noise") / 2 > 0
    return f"{SLOW_FALL}: {cause}" if is_hidden else ""


def _ridge_gains(curve: _Curve) -> bool:
    """Whether the signal fits less and less of the labels, as under any fixed ridge."""
    # A wide spike and its signal can both grow without bound, which is no ridge at work.
    is_beyond_noise = curve.last("signal_train_mse") > curve.last("train_noise")
    return not is_beyond_noise and curve.exponent("signal_train_mse").low > LEVEL / 2


def _overfitting(curve: _Curve, found: Trend) -> tuple[bool | None, str]:
    """Whether the largest fits overfit and, if there is no lasting overfitting to judge, why."""
    if not len(curve.sizes):
        return None, ""
    train, noise = curve.last(measures_with(curve.measure).train), curve.last("train_noise")
    floor = "the noise"
    if math.isnan(noise):  # Of a file's noise, only this upper bound is known.
        noise, floor = float(curve.values(curve.measure).mean(axis=0).min()), "the least test error"
    if math.isnan(train):
        return None, ""
    if noise == 0:
        return False, "the labels have no noise to overfit"
    if train > OVERFIT_SHARE * noise:
        words = f"the method does not overfit: its train error is {train / noise:.0%} of {floor}"
        return False, words
    if found.direction == "vanishes" and curve.last("interpolates") < 1 and _ridge_gains(curve):
        return True, "the method is ceasing to overfit: its train error rises with n"
    return True, ""


def _unknown_floor(measure: str) -> str:
    is_squared = measure in Regression.measures
    floor = "MSE includes the noise" if is_squared else "error includes the Bayes error"
    return f"test {floor}, so its limit is not known"


def _basis(curve: _Curve, found: Trend, exact_to: int) -> str:
    sizes, repeats = curve.sizes[law_sizes(len(curve.sizes))], curve.fits["repeat"].nunique()
    noise = "exact bias² + variance"
    if exact_to < sizes[-1]:
        noise = f"{noise} to n = {exact_to:,}" if exact_to >= sizes[0] else "sampled noise"
    words = f"finite n only: {repeats} repeats at n = {sizes[0]:,} to {sizes[-1]:,}, {noise}"
    exponent, fits_power = curve.exponent("risk"), found.laws and "power" in found.laws.names
    drift = max(exponent.low, -exponent.high)
    if found.direction == "levels off" and fits_power and drift > _DRIFT:
        return f"{words}; a power law as slow as n^{exponent.estimate:.2f} fits too"
    return words
