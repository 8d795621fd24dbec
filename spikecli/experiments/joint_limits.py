"""What changes for a learning curve when other keys follow n, as in `d=power:2:0.5`."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from spikecli.analysis.rates import LEVEL, exponent_interval
from spikecli.analysis.trends import law_sizes
from spikecli.study.case import Case, Scaled

# With fewer, a curve is a flank of the peak at n = d, and says nothing of the limit.
_POINTS_PER_DIMENSION = 16
# These say how a risk is computed, and not which.
_OF_THE_MEASUREMENT = ("n_test", "dataset.n_test", "solver.")


def changes_of(case: Case) -> dict[str, Scaled]:
    """The settings that make each size another problem or another method."""
    return {
        key: rule
        for key, rule in case.scaled.items()
        if rule.exponent and not key.startswith(_OF_THE_MEASUREMENT)
    }


def growth_of_d(changes: Mapping[str, Scaled]) -> float:
    return changes["d"].exponent if "d" in changes else 0


def changes_noise(keys: Iterable[str]) -> bool:
    return any(key.startswith("noise.") for key in keys)


def changes_target(keys: Iterable[str]) -> bool:
    return any(key.partition(".")[0] in ("d", "dataset", "target") for key in keys)


def objections_to(changes: Mapping[str, Scaled], n: int, d: int | None) -> Iterator[str]:
    """Why a curve that ends at this n and d can have no verdict."""
    if changes_noise(changes):
        yield "the noise changes with n, so the risk's trend does not show what fitting it costs"
    # In proportion, n/d stays as it is, and the curve has a limit of its own at any ratio.
    growth = growth_of_d(changes)
    if d and growth < 1 and n < _POINTS_PER_DIMENSION * d:
        yield f"n stays below {_POINTS_PER_DIMENSION}·d, where the risk peaks near n = d"
    if d and growth > 1 and d < _POINTS_PER_DIMENSION * n:
        yield f"d stays below {_POINTS_PER_DIMENSION}·n, where the risk peaks near n = d"


def caveats_of(changes: Mapping[str, Scaled], fits: pd.DataFrame) -> Iterator[str]:
    """What a reader must know beside the verdict."""
    degree = 1 / changes["d"].exponent if "d" in changes else 0
    if degree > 1 and abs(degree - round(degree)) < 0.01 * degree:
        yield (
            f"n grows as the number of polynomials of degree {round(degree)}, where a plain "
            "kernel interpolant's risk reaches a plateau"
        )
    if "target_mean_square" in fits:
        means = fits.groupby("n")["target_mean_square"].mean()
        means = means.iloc[law_sizes(len(means))]
        slope = exponent_interval(means.index.to_numpy(), means.to_numpy()[None]).estimate
        if slope < -LEVEL:
            yield f"the target's mean square, the risk of predicting 0, falls like n^{slope:.2f}"
