"""Fits that are not the estimator asked for, and the one rule that keeps them out of its means.

A summary of several fits is that of the estimator's own fits. Only where there is none is it that
of the substitutes. Its count `substitutes` says which of the two it is.
"""

from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from typing import TypeVar

import pandas as pd

Item = TypeVar("Item")

EXPLANATION = (
    "A substitute is the pseudo-inverse, fitted where float64 cannot reach the estimator that was "
    "asked for. Its errors can be far below that estimator's. A mean leaves substitutes out, "
    "unless all its fits are substitutes."
)


class Share(IntEnum):
    """How many of the fits behind a summary are substitutes."""

    NONE = 0
    SOME = 1
    ALL = 2

    @classmethod
    def of(cls, substitutes: float, fits: float) -> "Share":
        return cls.NONE if not substitutes > 0 else cls.SOME if substitutes < fits else cls.ALL


def is_substitute(fits: pd.DataFrame) -> pd.Series:
    """For each row, whether it is a substitute. Earlier releases stored only the solver."""
    if "substitute" in fits:
        return fits["substitute"].isin([True])
    if "solver" in fits:
        return fits["solver"].isin(["pseudo_inverse"])
    return pd.Series(False, fits.index)


def of_one_kind(fits: pd.DataFrame) -> pd.DataFrame:
    """The rows that a mean may take: the estimator's own fits, or all if none is."""
    marked = is_substitute(fits)
    return fits if marked.all() else fits[~marked]


def own_or_all(fits: Sequence[Item], is_marked: Callable[[Item], object]) -> list[Item]:
    """`of_one_kind` for a list, of which `is_marked` tells the substitutes."""
    return [fit for fit in fits if not is_marked(fit)] or list(fits)


def counts_of(fits: pd.DataFrame) -> dict[str, int]:
    """The columns `repeats`, `interpolating` and `substitutes` of a summary of these fits."""
    return {
        "repeats": len(fits),
        "interpolating": int(fits["interpolates"].sum()),
        "substitutes": int(is_substitute(fits).sum()),
    }


def shares(summary: pd.DataFrame, fits: str = "repeats", count: str = "substitutes") -> pd.Series:
    """The `Share` of each row. A summary that counts no substitutes has none."""
    if count not in summary:
        return pd.Series(Share.NONE, summary.index, int)
    return pd.Series(list(map(Share.of, summary[count], summary[fits])), summary.index, int)


def is_count(name: str) -> bool:
    """Whether a metric or a column of this name counts substitutes."""
    return name.rpartition(".")[2] == "substitutes"


def count_for(metric: str, names: Collection[str]) -> str:
    """Which of `names` counts the substitutes behind a metric: its method's count, or the run's.

    Example:
        >>> count_for("1.1.excess_risk", ["1.substitutes", "1.1.substitutes"])
        '1.1.substitutes'
    """
    method = metric
    while method := method.rpartition(".")[0]:
        if f"{method}.substitutes" in names:
            return f"{method}.substitutes"
    return "substitutes"
