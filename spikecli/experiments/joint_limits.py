"""What changes for a learning curve when other keys follow n, as in `d=power:2:0.5`."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from spikecli.analysis.rates import LEVEL, upper_half
from spikecli.config.following import Followed, Power
from spikecli.config.parts import method_of, source_of
from spikecli.config.settings import Settings
from spikecli.core.errors import SettingError

# With fewer, a curve is a flank of the peak at n = d, and says nothing of the limit.
_POINTS_PER_DIMENSION = 16
# These say how a risk is computed, and not which.
_OF_THE_MEASUREMENT = ("n_test", "dataset.n_test", "solver.")
_FOR_THE_WHOLE_CURVE = ("repeats", "threads", "experiment.")


def followed_by(settings: Settings) -> dict[str, Followed]:
    """The keys of the data and the method that follow n."""
    if settings.rules:
        source_of(settings)
        method_of(settings)
    return settings.followed


def require_one_value_for_a_curve(settings: Settings) -> None:
    for key, rule in settings.rules.items():
        if key.startswith(_FOR_THE_WHOLE_CURVE):
            allowed = "a number in experiment=scaling, where it holds for all sizes"
            raise SettingError(key, rule.text, allowed)


def changes_of(settings: Settings) -> dict[str, Power]:
    """The rules that make each size another problem or another method."""
    return {
        key: rule
        for key, (rule, _) in followed_by(settings).items()
        if rule.exponent and not key.startswith(_OF_THE_MEASUREMENT)
    }


def changes_noise(keys: Iterable[str]) -> bool:
    return any(key.startswith("noise.") for key in keys)


def changes_target(keys: Iterable[str]) -> bool:
    return any(key.partition(".")[0] in ("d", "dataset", "target") for key in keys)


def in_words(changes: dict[str, Power]) -> str:
    return ", ".join(f"{key} = {rule.formula}" for key, rule in changes.items())


def doubts_of(changes: dict[str, Power], n: int, d: int | None) -> Iterator[str]:
    """Why a curve that ends at this n and d can have no verdict."""
    if changes_noise(changes):
        yield "the noise changes with n, so the risk's trend does not show what fitting it costs"
    # In proportion, n/d stays as it is, and the curve has a limit of its own at any ratio.
    growth = changes["d"].exponent if "d" in changes else 0
    if d and growth < 1 and n < _POINTS_PER_DIMENSION * d:
        yield f"n stays below {_POINTS_PER_DIMENSION}·d, where the risk peaks near n = d"
    if d and growth > 1 and d < _POINTS_PER_DIMENSION * n:
        yield f"d stays below {_POINTS_PER_DIMENSION}·n, where the risk peaks near n = d"


def caveats_of(changes: dict[str, Power], fits: pd.DataFrame) -> Iterator[str]:
    """What a reader must know beside the verdict."""
    degree = 1 / changes["d"].exponent if "d" in changes else 0
    if degree > 1 and abs(degree - round(degree)) < 0.01 * degree:
        yield (
            f"n grows as the number of polynomials of degree {round(degree)}, where a plain "
            "kernel interpolant's fall ends in a level"
        )
    if "target_mean_square" in fits:
        means = fits.groupby("n")["target_mean_square"].mean()
        slope = _slope(means.index.to_numpy(float), means.to_numpy(float))
        if slope < -LEVEL:
            yield f"the target's mean square, the risk of predicting 0, falls like n^{slope:.2f}"


def _slope(sizes: np.ndarray, values: np.ndarray) -> float:
    used = upper_half(len(sizes))
    if not (values > 0).all():
        return 0.0
    return float(np.polyfit(np.log(sizes[used]), np.log(values[used]), 1)[0])
