"""From a row for each fit to a run's metrics and summary table, without mixing in substitutes."""

from collections.abc import Mapping, Sequence

import pandas as pd

from spikecli.analysis.deviation import CALIBRATION
from spikecli.analysis.intervals import mean_interval
from spikecli.analysis.substitutes import counts_of, is_substitute, of_one_kind, own_or_all, shares
from spikecli.core.errors import InputError
from spikecli.core.result import Result, Scalar
from spikecli.data.tasks import Measures

#: The columns that name a cell of a grid.
CELL = ["method", "gamma", "rho"]


def over_repeats(repeats: Sequence[Mapping[str, Scalar]]) -> dict[str, Scalar]:
    """One value for each metric: the mean of numbers, whether a flag always holds, all words.

    `substitute` is true if any repeat is one, and `substitutes` counts them.
    """
    substitutes = sum(map(_is_marked, repeats))
    combined: dict[str, Scalar] = {}
    for name in dict.fromkeys(name for metrics in repeats for name in metrics):
        known = [metrics for metrics in repeats if metrics.get(name) is not None]
        if known and not isinstance(known[0][name], bool | str):
            known = own_or_all(known, _is_marked)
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


def comparison(repeats: pd.DataFrame, measures: Measures) -> Result:
    """The table `compare`, from a row for each method and repeat.

    It has each error's mean, 95% interval and median. `difference` is the excess error (for a
    file, the test error) less the first method's, on the draws that both their means take.
    """
    # Beside the measures come those of the signal part, and of each target.
    known = [name for name in repeats.columns if name.endswith((*measures, *CALIBRATION))]
    errors = [name for name in known if repeats[name].notna().all()]
    if measures.test not in errors:
        raise InputError("A comparison needs test rows: raise dataset.test_fraction above 0.")
    measure = measures.headline(measures.excess in errors)
    by_method = repeats.set_index("repeat").groupby("method", sort=False)
    methods = {str(label): own for label, own in by_method}
    baseline = of_one_kind(next(iter(methods.values())))[measure]
    rows, metrics = [], dict[str, Scalar]()
    for label, own in methods.items():
        fits, counts = of_one_kind(own), counts_of(own)
        columns = {name: fits[name] for name in errors}
        columns["difference"] = (fits[measure] - baseline).dropna()
        row: dict[str, Scalar] = {"method": label, **counts}
        for name, values in columns.items():
            row |= mean_interval(values).named(name) | {f"{name}_median": float(values.median())}
        rows.append(row)
        for name in (measures.train, measure, *filter(errors.__contains__, CALIBRATION)):
            metrics[f"{label}.{name}"] = float(fits[name].mean())
        metrics[f"{label}.substitutes"] = counts["substitutes"]
    metrics["substitute"] = bool(is_substitute(repeats).any())
    return Result(metrics, {"compare": pd.DataFrame(rows)}, {"measure": measure})


def grid_summary(repeats: pd.DataFrame, measures: Measures) -> Result:
    """The table `grid`, from a row for each cell and repeat.

    The best cell is that of the least median: a wide spike's risk has a very heavy tail. A cell
    with substitutes is the best only where all have some.
    """
    measure = measures.headline(bool(repeats[measures.excess].notna().all()))
    # With several targets, each has errors of its own.
    averaged = [name for name in repeats.columns if name.endswith((measures.train, measures.test))]
    rows = []
    for _, cell in repeats.groupby(CELL, sort=False):
        fits = of_one_kind(cell)
        rows.append(
            {
                **cell.iloc[0][CELL],
                **counts_of(cell),
                "pseudo_inverse": int((cell["solver"] == "pseudo_inverse").sum()),
                **{name: fits[name].mean() for name in averaged},
                **mean_interval(fits[measure]).named(measure),
                f"{measure}_median": fits[measure].median(),
                f"{measure}_sd": fits[measure].std(),
            }
        )
    grid, metrics = pd.DataFrame(rows), dict[str, Scalar]()
    for label, cells in grid.groupby("method", sort=False):
        best = cells.assign(share=shares(cells)).sort_values(["share", f"{measure}_median"]).iloc[0]
        prefix = f"{label}." if grid["method"].nunique() > 1 else ""
        for name in ("rho", "gamma", f"{measure}_median"):
            metrics[f"{prefix}best_{name}"] = float(best[name])
        metrics[f"{prefix}substitutes"] = int(best["substitutes"])
    metrics["substitute"] = bool(grid["substitutes"].any())
    return Result(metrics, {"grid": grid}, {"measure": measure})


def _is_marked(metrics: Mapping[str, Scalar]) -> bool:
    return bool(metrics.get("substitute"))
