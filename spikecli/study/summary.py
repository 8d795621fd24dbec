"""The one summary of repeated fits: counts, means, intervals and paired differences.

It alone decides what becomes of substitutes, the fits that are not the estimator asked for. A
summary is that of the estimator's own fits, and only where there is none that of the substitutes.
Its count `substitutes` says which of the two it is.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import IntEnum
from typing import Any

import pandas as pd

from spikecli.analysis.intervals import Interval, mean_interval
from spikecli.core.result import Scalar, or_none

#: From independent values to their estimate, with its 95% interval.
IntervalRule = Callable[[Any], Interval]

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


#: What marks a number in a table.
SIGNS = {Share.NONE: "", Share.ALL: "*", Share.SOME: "†"}
#: What those signs, and the marks in plots, mean.
MARKS = {
    Share.ALL: "the pseudo-inverse, not the estimator asked for (beyond float64)",
    Share.SOME: "leaves out the draws that needed the pseudo-inverse, so it is no fair sample",
}


def summarise(
    fits: pd.DataFrame,
    keys: Sequence[str],
    intervals: Sequence[str] | Mapping[str, IntervalRule],
    medians: Sequence[str] = (),
    means: Sequence[str] = (),
    **statistics: Callable[[pd.DataFrame], Scalar],
) -> pd.DataFrame:
    """A row for each value of the keys, with the counts `repeats`, `interpolating`, `substitutes`.

    Args:
        fits: a long table, with a row for each case and repeat.
        keys: the columns that tell the cases apart.
        intervals: the columns that get a mean, `<name>_low` and `<name>_high`. The 95% interval is
            Student's, unless a mapping gives another.
        medians: the columns that get a `<name>_median`.
        means: the columns that get a mean alone. Like an interval, it needs every value.
        statistics: further columns by name, each from the fits that are averaged.

    Example:
        >>> fits = pd.DataFrame({"n": 8, "risk": [1, 3, 0], "substitute": [False, False, True]})
        >>> summarise(fits, ["n"], ["risk"])[["repeats", "substitutes", "risk"]].values.tolist()
        [[3.0, 1.0, 2.0]]
    """
    if not isinstance(intervals, Mapping):
        intervals = dict.fromkeys(intervals, mean_interval)
    rows = []
    for labels, group in fits.groupby(list(keys), sort=False, dropna=False):
        averaged = of_one_kind(group)
        row: dict[str, Any] = dict(zip(keys, labels, strict=True)) | {
            "repeats": len(group),
            "interpolating": int(_flags(group, "interpolates").sum()),
            "substitutes": int(is_substitute(group).sum()),
        }
        row |= {name: averaged[name].astype(float).mean(skipna=False) for name in means}
        for name in dict.fromkeys([*intervals, *medians]):
            values = averaged[name].astype(float)
            row |= intervals[name](values).named(name) if name in intervals else {}
            row |= {f"{name}_median": values.median()} if name in medians else {}
        rows.append(row | {name: statistic(averaged) for name, statistic in statistics.items()})
    return pd.DataFrame(rows)


def differences(fits: pd.DataFrame, measure: str) -> pd.Series:
    """Each fit's measure less the first method's on its draw, if that one's mean takes the draw."""
    first = of_one_kind(fits[fits["method"] == fits["method"].iloc[0]])
    return fits[measure] - fits["repeat"].map(first.set_index("repeat")[measure])


def bands(
    table: pd.DataFrame,
    keys: Sequence[str],
    names: Sequence[str],
    share: float,
    centre: str = "mean",
) -> pd.DataFrame:
    """As `summarise`, with the quantiles that hold this share of the draws in place of intervals.

    `centre` is "mean" or "median".
    """
    values = table[list(names)].astype(float).groupby([table[key] for key in keys], sort=False)
    low, high = (values.quantile((1 + sign * share) / 2) for sign in (-1, 1))
    return values.agg(centre).join([low.add_suffix("_low"), high.add_suffix("_high")]).reset_index()


def pooled(values: Sequence[Any], rule: IntervalRule = mean_interval) -> Interval:
    """The estimate from stored values, each with its `value`, `draws` and `substitutes`."""
    solved = [item for item in values if item.substitutes < item.draws]
    return rule([item.value for item in solved or values])


def over_repeats(repeats: Sequence[Mapping[str, Scalar]]) -> dict[str, Scalar]:
    """One value for each metric: the mean of numbers, whether a flag always holds, all words.

    `substitute` is true if any repeat is one, and `substitutes` counts them.
    """
    substitutes = sum(bool(metrics.get("substitute")) for metrics in repeats)
    combined: dict[str, Scalar] = {}
    for name in dict.fromkeys(name for metrics in repeats for name in metrics if name != "repeat"):
        known = [metrics for metrics in repeats if metrics.get(name) is not None]
        if known and not isinstance(known[0][name], bool | str):
            known = [metrics for metrics in known if not metrics.get("substitute")] or known
        values = [metrics[name] for metrics in known]
        if name == "substitute":
            combined[name] = substitutes > 0
            if len(repeats) > 1:
                combined["substitutes"] = substitutes
        elif len(set(values)) <= 1:
            combined[name] = values[0] if values else None
        elif isinstance(values[0], bool):
            combined[name] = all(values)
        elif isinstance(values[0], str):
            combined[name] = ", ".join(dict.fromkeys(map(str, values)))
        else:
            combined[name] = float(pd.Series(values).mean())
    return combined


def medians(repeats: pd.DataFrame, names: Sequence[str]) -> dict[str, Scalar]:
    """`<name>_median` for each of these columns that has values."""
    fits = of_one_kind(repeats)
    known = [name for name in names if name in fits and fits[name].notna().any()]
    return {f"{name}_median": float(fits[name].median()) for name in known}


def by_method(summary: pd.DataFrame, names: Sequence[str], alone: bool = True) -> dict[str, Scalar]:
    """The metrics `<method>.<name>` of a summary with a row for each method.

    Without `alone`, a lone method's have no prefix.
    """
    has_prefix = alone or len(summary) > 1
    return {
        f"{row['method']}." * has_prefix + name: or_none(row[name])
        for row in summary.to_dict("records")
        for name in names
    }


def is_substitute(fits: pd.DataFrame) -> pd.Series:
    """For each row, whether it is a substitute."""
    return _flags(fits, "substitute")


def of_one_kind(fits: pd.DataFrame) -> pd.DataFrame:
    """The rows that a mean may take: the estimator's own fits, or all if none is."""
    marked = is_substitute(fits)
    return fits if marked.all() or not marked.any() else fits[~marked]


def shares(summary: pd.DataFrame, count: str = "substitutes") -> pd.Series:
    """The `Share` of each row, among its `draws` or `repeats`. Without a count it is none."""
    if count not in summary:
        return pd.Series(Share.NONE, summary.index, int)
    fits = summary["draws" if "draws" in summary else "repeats"]
    return pd.Series(list(map(Share.of, summary[count], fits)), summary.index, int)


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


def _flags(fits: pd.DataFrame, name: str) -> pd.Series:
    return fits[name].isin([True]) if name in fits else pd.Series(False, fits.index)
