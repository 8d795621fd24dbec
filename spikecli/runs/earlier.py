"""What earlier releases did not record, worked out as their runs are read. No file is changed."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from spikecli.analysis.curves import learning_curve
from spikecli.analysis.substitutes import is_substitute
from spikecli.analysis.summaries import comparison, grid_summary, medians, over_repeats
from spikecli.core.result import Result, Scalar
from spikecli.data import Regression
from spikecli.data.tasks import measures_with
from spikecli.runs import files

_WARNING_OF_ONE_FIT = "This fit is the pseudo-inverse's"
_INSPECTED_ROWS = 1000


def text_columns(path: Path) -> list[str]:
    """The columns of text in a table whose run.json does not list them.

    They are `method`, and any with a cell that no number or flag is written as, such as 007.
    """
    cells = files.read_cells(path, _INSPECTED_ROWS)
    return [name for name in cells if name == "method" or not all(map(_is_value, cells[name]))]


def input_names(record: Mapping[str, Any]) -> dict[str, str]:
    """Each input's path as the settings gave it, perhaps relative, by its absolute path."""
    if "input_names" in record:
        return record["input_names"]
    dataset = record["settings"].get("dataset") or {}
    given = [str(dataset[key]) for key in ("path", "test_path") if dataset.get(key) is not None]
    return {str(Path(record["working_directory"], path)): path for path in given}


def shows_value(record: Mapping[str, Any], key: str, value: object) -> bool:
    """Whether a run whose settings keep `${oc.env:NAME}` unresolved shows that `key` had `value`.

    Its command has the result where the key was typed, and its inputs have a data file's path.
    """
    typed = {word.lstrip("+") for word in shlex.split(record["command"])}
    paths = dict(zip(("dataset.path", "dataset.test_path"), record["input_files"], strict=False))
    if key in paths:
        return Path(paths[key]) == Path(record["working_directory"], Path(str(value)).expanduser())
    return bool(typed & {f"{key}={value}", f"{key}='{value}'"})


def may_hide_substitutes(metrics: Mapping[str, Scalar], warnings: Sequence[str]) -> bool:
    """Whether `with_substitutes` has anything to look for, which takes reading the tables."""
    names_one = "pseudo_inverse" in str(metrics.get("solver"))
    warns_of_one = any("pseudo-inverse" in warning for warning in warnings)
    return "substitute" not in metrics and (names_one or warns_of_one)


def with_substitutes(result: Result, warnings: Sequence[str]) -> Result:
    """The result with its substitutes marked, and with the means that mixed them taken again."""
    if "substitute" in result.metrics:
        return result
    if "scaling" in result.tables and "substitutes" not in result.tables["curves"]:
        return replace(result, tables=result.tables | _learning_curves(result))
    repeats = result.tables.get("repeats", pd.DataFrame())
    marked = is_substitute(repeats)
    if "spectrum" in result.tables and "dropped_eigenvalues" in repeats:
        marked = repeats["dropped_eigenvalues"] > 0
    if marked.any():
        repeats = repeats.assign(substitute=marked)
        again = _summarised(result, repeats)
        tables = result.tables | again.tables | {"repeats": repeats}
        return replace(result, metrics=result.metrics | again.metrics, tables=tables)
    # Some experiments kept no solver, and then only the warning tells, but not of which fit.
    warns_of_one = any(_WARNING_OF_ONE_FIT in warning for warning in warnings)
    if result.metrics.get("solver") == "pseudo_inverse" or warns_of_one:
        return replace(result, metrics=result.metrics | {"substitute": True})
    return result


def _is_value(cell: str) -> bool:
    try:
        return cell in ("", "True", "False") or cell == str(float(cell)) or cell == str(int(cell))
    except ValueError:
        return False


def _summarised(result: Result, repeats: pd.DataFrame) -> Result:
    measures = measures_with(result.labels.get("measure", Regression.measures.test))
    if "compare" in result.tables:
        return comparison(repeats, measures)
    if "grid" in result.tables:
        return grid_summary(repeats, measures)
    if not repeats["repeat"].is_unique:
        return Result({"substitute": True})
    known = repeats.drop(columns="repeat").astype(object)
    rows: Any = known.where(known.notna(), None).to_dict("records")
    return Result(over_repeats(rows) | medians(repeats, measures))


def _learning_curves(result: Result) -> dict[str, pd.DataFrame]:
    fits, stored = result.tables["scaling"], result.tables["curves"]
    each = fits.groupby(["method", "d"], sort=False, dropna=False)
    again = pd.concat([learning_curve(own, result.labels["measure"]) for _, own in each])
    kept = again.filter([*stored.columns, "repeats", "substitutes"]).reset_index(drop=True)
    return {
        "scaling": fits.assign(substitute=is_substitute(fits)),
        "curves": stored[["method", "d"]].join(kept),
    }
