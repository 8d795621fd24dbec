"""The verdict on overfitting: a trend that will last, of a method that does overfit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from spikecli.analysis.intervals import Interval
from spikecli.analysis.rates import LEVEL, Verdict, exponent_interval, upper_half
from spikecli.analysis.trends import SLOW_FALL, Trend, law_sizes, trend_of
from spikecli.data.tasks import Classification, Measures, Regression

_VERDICTS: dict[str, Verdict] = {
    "vanishes": "benign",
    "levels off": "tempered",
    "grows": "catastrophic",
}
# A fit overfits if its train error is at most this share of the noise: condition (O) of Theorem 1.
OVERFIT_SHARE = 0.75
# A plateau's evidence mentions an exponent that is surely farther than this from 0.
_DRIFT = 0.02
_NOT_BEGUN = "the risk has not begun to fall"
_NARROWS = "the kernel narrows at least as quickly as points crowd"
# From this many points for each feature on, a curve has left the peak behind.
_BEYOND_PEAK = 16
# Points per feature that grow by less than this factor, as rounding makes them, count as constant.
_SAME_RATIO = 1.1
_ROUNDING = 1e-9


def errors_in(fits: pd.DataFrame) -> Measures:
    """The names of the errors that these fits have."""
    return (Classification if Classification.measures.test in fits else Regression).measures


class Curve(NamedTuple):
    """The fits that a verdict rests on: a row for each n and repeat, with its `risk`."""

    fits: pd.DataFrame
    measure: str

    @property
    def sizes(self) -> np.ndarray:
        return np.unique(self.fits["n"])

    @property
    def exact_to(self) -> int | None:
        """The largest size at which the risk is the exact bias² + variance."""
        return max(self.fits.loc[self.fits["exact"], "n"].tolist(), default=None)

    def values(self, name: str) -> np.ndarray:
        """A column as (repeats, sizes)."""
        return self.fits.pivot(index="repeat", columns="n", values=name).to_numpy(float)

    def last(self, name: str) -> float:
        """A column's mean at the largest size."""
        return float(self.values(name)[:, -1].mean())

    def exponent(self, name: str) -> Interval:
        """A column's exponent, over the upper half of the sizes at which it is known.

        The risk's is over the `law_sizes`, as its trend is.
        """
        values = self.values(name)
        known = np.flatnonzero(~np.isnan(values).any(axis=0))
        used = known[(law_sizes if name == "risk" else upper_half)(len(known))]
        return exponent_interval(self.sizes[used], values[:, used])

    def trend(self) -> Trend:
        if len(self.sizes) < 2:
            return Trend("undecided", "float64 solves fewer than two of the sizes")
        return trend_of(self.sizes, self.values("risk"))


class Judgement(NamedTuple):
    """A verdict, what it rests on or why there is none, and the two facts that it joins."""

    verdict: Verdict
    evidence: str
    trend: Trend
    overfits: bool | None


def judge(curve: Curve, objection: str, thinning: float | None, narrows: bool = False) -> Judgement:
    """The verdict on a curve. The other arguments are those of `curves.trend`."""
    found, measure, objection = curve.trend(), curve.measure, objection or _peak(curve)
    overfits, no_overfitting = _overfitting(curve, found)
    if found.direction == "vanishes":
        objection = objection or _wide_spike(curve, thinning)
    found = found.turning(objection) if objection else _lasting(curve, found, overfits, narrows)
    is_excess = measure.endswith(("_risk", Classification.measures.excess))
    if not is_excess and found.laws and found.direction != "grows":
        found = found._replace(direction="undecided", reason=_unknown_floor(measure))
    if reason := objection or no_overfitting or found.reason:
        return Judgement("undecided", reason, found, overfits)
    evidence = "; ".join([_basis(curve), *_caveats(curve, found)])
    return Judgement(_VERDICTS[found.direction], evidence, found, overfits)


def _peak(curve: Curve) -> str:
    """Why the curve of a kernel of finite rank says nothing of its limit, if that is so."""
    if "features" not in curve.fits or not len(curve.sizes):
        return ""
    first, last = (curve.sizes / curve.values("features").mean(axis=0))[[0, -1]]
    if not _SAME_RATIO * first < last < _BEYOND_PEAK:
        return ""
    return (
        f"n gains on the kernel's {curve.last('features'):,.0f} features: a plain fit's risk peaks "
        "at their rank, and any fit's ends at what they cannot express"
    )


def _wide_spike(curve: Curve, thinning: float | None) -> str:
    """Why a fall must end, if the spike keeps its width or thins more slowly than points crowd."""
    gammas = curve.values("gamma")
    # A gamma that differs between draws was chosen from their inputs, to be thin enough.
    if thinning is None or curve.last("rho") == 0 or not (gammas == gammas[0]).all():
        return ""
    exponent = curve.exponent("gamma").estimate
    if not exponent > thinning - _ROUNDING:
        return ""
    cause = "is fixed" if abs(exponent) < _ROUNDING else f"goes as n^{exponent:.2f}"
    return (
        f"gamma {cause}, so the fall ends once points are closer than the spike is wide: "
        "gamma=theory or auto thins it quickly enough"
    )


def _lasting(curve: Curve, found: Trend, overfits: bool | None, narrows: bool) -> Trend:
    """The trend, unless the parts of the risk or of the fit show that it may not last."""
    # Such a fit ends the same at every n, in units of the spacing, or as 0 between the points.
    if narrows and found.direction in ("vanishes", "grows") and curve.last("bias_squared") != 0:
        return found.turning(f"the trend may not last, since {_NARROWS}")
    if found.direction == "vanishes":
        reason = _hidden_plateau(curve)
        return Trend("undecided", reason, found.laws) if reason else found
    if curve.measure not in errors_in(curve.fits):  # The parts below are those of squared errors.
        return found
    if narrows and overfits:  # More points then bring no bias down.
        return found
    # A bias that falls quickly bends the curve, also where the variance goes on falling.
    if found.is_converging and (variance := curve.exponent("variance").estimate) < -LEVEL / 2:
        return found.turning(f"{SLOW_FALL}: the variance still has the exponent {variance:.2f}")
    has_begun = found.direction == "undecided" and curve.exponent("risk").high < 0
    if found.laws and not has_begun and _ridge_gains(curve):
        return found.turning(f"{_NOT_BEGUN}, but the signal fits less of the noise as n grows")
    if found.direction == "levels off" and (overfits is False or _is_mostly_bias(curve)):
        return found.turning(f"{_NOT_BEGUN}: its level is mostly bias, and not fitted noise")
    return found


def _is_mostly_bias(curve: Curve) -> bool:
    return curve.last("bias_squared") > curve.last("variance")


def _hidden_plateau(curve: Curve) -> str:
    """Why a falling risk may be only the bias falling, towards a plateau of fitted noise."""
    if not math.isnan(curve.last("variance")):
        variance = curve.exponent("variance")
        cause = f"the risk falls, but its variance has the exponent {variance.estimate:z.2f}"
        is_hidden = variance.high >= -LEVEL
    else:
        cause = "the risk falls, but is still above half of the noise"
        excess = curve.last(errors_in(curve.fits).excess)
        is_hidden = excess > curve.last("train_noise") / 2 > 0
    return f"{SLOW_FALL}: {cause}" if is_hidden else ""


def _ridge_gains(curve: Curve) -> bool:
    """Whether the signal fits less and less of the labels, as under any fixed ridge."""
    # A wide spike and its signal can both grow without bound, which is no ridge at work.
    is_beyond_noise = curve.last("signal_train_mse") > curve.last("train_noise")
    return not is_beyond_noise and curve.exponent("signal_train_mse").low > LEVEL / 2


def _overfitting(curve: Curve, found: Trend) -> tuple[bool | None, str]:
    """Whether the largest fits overfit and, if there is no lasting overfitting to judge, why."""
    if not len(curve.sizes):
        return None, ""
    measures = errors_in(curve.fits)
    train, noise, floor = curve.last(measures.train), curve.last("train_noise"), "the noise"
    # Of a file's noise, only an upper bound is known.
    if math.isnan(noise) and curve.measure != measures.excess:
        noise, floor = float(curve.values(measures.test).mean(axis=0).min()), "the least test error"
    if math.isnan(train + noise):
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
    floors = {
        Regression.measures.test: "test MSE includes the noise",
        Classification.measures.test: "test error includes the Bayes error",
    }
    cause = floors.get(measure, f"{measure} is no excess risk, whose name would end in _risk")
    return f"{cause}, so its limit is not known"


def _basis(curve: Curve) -> str:
    sizes, repeats = curve.sizes[law_sizes(len(curve.sizes))], curve.fits["repeat"].nunique()
    noise = "exact bias² + variance"
    exact_to = curve.exact_to or 0
    if curve.last("probed"):
        partly = f"{noise} to n = {exact_to:,}, then probed"
        noise = partly if exact_to >= sizes[0] else "bias² + probed variance"
    elif exact_to < sizes[-1]:
        noise = f"{noise} to n = {exact_to:,}" if exact_to >= sizes[0] else "sampled noise"
    return f"finite n only: {repeats} repeats at n = {sizes[0]:,} to {sizes[-1]:,}, {noise}"


def _caveats(curve: Curve, found: Trend) -> Iterator[str]:
    exponent, fits_power = curve.exponent("risk"), found.laws and "power" in found.laws.names
    drift = max(exponent.low, -exponent.high)
    if found.direction == "levels off" and fits_power and drift > _DRIFT:
        yield f"a power law as slow as n^{exponent.estimate:.2f} fits too"
    if found.direction == "levels off" and _is_mostly_bias(curve):
        yield f"the level is mostly bias, since {_NARROWS}"
