"""Stored runs, sweeps and models of an earlier format, made today's in memory as they are read.

Nothing else knows that an earlier release existed, and no stored file is changed. A new key or a
changed default needs no entry here: a stored run has its own settings, and a key that it lacks
takes its default. Only a class that moves, or whose stored arguments must change, is entered below.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from spikecli.core.checks import flattened
from spikecli.core.result import Result, Scalar
from spikecli.core.storage import FORMAT_VERSION
from spikecli.data import Regression
from spikecli.data.tasks import measures_with
from spikecli.runs import files
from spikecli.study.comparisons import comparison, grid_summary
from spikecli.study.curves import learning_curve
from spikecli.study.summary import medians, over_repeats

Arguments = dict[str, Any]

# Format 1's name of a class, and today's.
MOVED: dict[str, str] = {}
# By today's name: arguments that format 1 may lack, and whose default is not what it did.
OLD_VALUES: dict[str, Arguments] = {
    "spikecli.experiments.scaling.ScalingExperiment": {"probes": 0},
    "spikecli.data.File": {"split": "random"},
}
# By today's name: from the arguments of format 1 to today's.
ARGUMENTS: dict[str, Callable[[Arguments], Arguments]] = {}
_REMOVED_KEYS = ("adapt_bandwidth",)  # Its effect is in the stored `kernel.bandwidth`.
_REGRESSION = "spikecli.data.Regression"  # The one task before there was a group of them.
_VARIABLE = "${oc.env:"
_WARNING_OF_ONE_FIT = "This fit is the pseudo-inverse's"
_INSPECTED_ROWS = 1000


def is_old(content: Mapping[str, Any]) -> bool:
    """Whether a stored file's content is of an earlier format."""
    return bool(content["format_version"] < FORMAT_VERSION)


def model(description: Any) -> Any:
    """The tree of parts in a model.npz, with the layers of any module among them."""
    if isinstance(description, list):
        return list(map(model, description))
    if not isinstance(description, dict):
        return description
    node = {name: model(item) for name, item in description.items()}
    if isinstance(node.get("class"), str) and "arguments" in node:
        node["class"], node["arguments"] = _part(node["class"], node["arguments"])
    elif isinstance(node.get("class"), str) and "attributes" in node:
        node["class"] = MOVED.get(node["class"], node["class"])
    return node


def record(stored: dict[str, Any], directory: Path) -> dict[str, Any]:
    """The content of a run.json."""
    settings = _settings({"task": {"_target_": _REGRESSION}} | stored["settings"], "", stored)
    dataset = settings.get("dataset") or {}
    paths = [str(dataset[key]) for key in ("path", "test_path") if dataset.get(key) is not None]
    defaults = stored.get("defaults", {"options": {}, "values": {}})
    derived = {key: text for key, text in defaults["values"].items() if key not in _REMOVED_KEYS}
    if dataset.get("path") and stored["settings"].get("adapt_bandwidth") is False:
        derived.pop("kernel.bandwidth", None)
    lacking = {
        "input_names": {str(Path(stored["working_directory"], path)): path for path in paths},
        "partly_on_cpu": False,
        "processor": None,
        "notes": [],
        "frame": None,
    }
    if "text_columns" not in stored:
        tables = map(str, stored["tables"])
        lacking["text_columns"] = {name: text_columns(directory / f"{name}.csv") for name in tables}
    return lacking | stored | {"settings": settings, "defaults": defaults | {"values": derived}}


def manifest(stored: dict[str, Any], record_of: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    """The content of a sweep.json. `record_of` reads the run.json of one of its jobs.

    An override whose value this changes is dropped: `resume` keeps a job's values in any case.
    """
    found: Arguments = {}  # What each `${oc.env:NAME}` gave, as far as the jobs' records show it.
    for name, job in stored["jobs"].items():
        for key, text in job["values"].items():
            if _VARIABLE in str(text):
                with suppress(files.DamagedFileError, KeyError):
                    found[str(text)] = flattened(record_of(name)["settings"])[key]
    jobs, dropped = {}, set[str]()
    for name, job in stored["jobs"].items():
        then = job["values"]
        values = _values({key: found.get(str(value), value) for key, value in then.items()})
        changed = {key for key in then if values.get(key, ...) != then[key]}
        overrides = {key: item for key, item in job["overrides"].items() if key not in changed}
        jobs[name], dropped = {"overrides": overrides, "values": values}, dropped | changed
    command = [
        item for item in stored["overrides"] if item.lstrip("+").partition("=")[0] not in dropped
    ]
    keys = ["kernel.bandwidth" if key == "adapt_bandwidth" else key for key in stored["keys"]]
    return stored | {"overrides": command, "keys": keys, "jobs": jobs, "release": "", "kept": []}


def _part(name: str, arguments: Arguments) -> tuple[str, Arguments]:
    name = MOVED.get(name, name)
    arguments = OLD_VALUES.get(name, {}) | arguments
    return name, ARGUMENTS[name](arguments) if name in ARGUMENTS else arguments


def _settings(node: Any, key: str, stored: Mapping[str, Any]) -> Any:
    """A run's settings, or their node at a dotted key."""
    if isinstance(node, str) and _VARIABLE in node:
        return _recorded(stored, key, node)
    if isinstance(node, str) and key.startswith("experiment.methods."):
        return _line(node)
    if not isinstance(node, dict):
        return node
    keys = {name: f"{key}.{name}".lstrip(".") for name in node}
    node = {
        name: _settings(node[name], keys[name], stored)
        for name in node
        if keys[name] not in _REMOVED_KEYS
    }
    if not node.get("_target_"):
        return node
    name, arguments = _part(node.pop("_target_"), node)
    return {"_target_": name, **arguments}


def _values(values: Arguments) -> Arguments:
    """As `_settings`, for a job's settings by dotted key, in which a group names its option."""
    values = {"task": "regress", "task._target_": _REGRESSION} | values
    for key in [key for key in values if key.endswith("._target_") and values[key]]:
        prefix, name = key.removesuffix("_target_"), values.pop(key)
        keys = [item for item in values if item.startswith(prefix)]
        name, arguments = _part(
            name, {item.removeprefix(prefix): values.pop(item) for item in keys}
        )
        values |= flattened({"_target_": name, **arguments}, prefix)
    return {
        key: _line(value) if key.startswith("experiment.methods.") and value else value
        for key, value in values.items()
        if key not in _REMOVED_KEYS
    }


def _line(overrides: str) -> str:
    """An entry of `experiment.methods`."""
    overrides = overrides.replace("adapt_bandwidth=true", "kernel.bandwidth=adaptive")
    return overrides.replace("adapt_bandwidth=false", "kernel.bandwidth=1.0")


def _recorded(stored: Mapping[str, Any], key: str, written: str) -> Any:
    """The value of a key that was stored unresolved, if the command or the inputs show it."""
    for word in shlex.split(stored["command"]):
        name, _, text = word.lstrip("+").partition("=")
        if name == key and _VARIABLE not in text:
            return yaml.safe_load(text)
    paths = dict(zip(("dataset.path", "dataset.test_path"), stored["input_files"], strict=False))
    return paths.get(key, written)


def text_columns(path: Path) -> list[str]:
    """The columns of text in a table whose run.json does not list them.

    They are `method`, and any with a cell that no number or flag is written as, such as 007.
    """
    with suppress(files.DamagedFileError):  # Whoever reads the table is told.
        cells = files.read_cells(path, _INSPECTED_ROWS)
        return [name for name in cells if name == "method" or not all(map(_is_value, cells[name]))]
    return []


def may_hide_substitutes(values: Mapping[str, Scalar], stored: Mapping[str, Any]) -> bool:
    """Whether `with_substitutes` has anything to look for, which takes reading the tables."""
    names_one = "pseudo_inverse" in str(values.get("solver"))
    warns_of_one = any("pseudo-inverse" in warning for warning in stored["warnings"])
    return is_old(stored) and "substitute" not in values and (names_one or warns_of_one)


def metrics(stored: dict[str, Any]) -> dict[str, Any]:
    """A job's metrics, once its substitutes are marked. A fit without the mark is none."""
    is_unmarked = is_old(stored) and "solver" in stored and "substitute" not in stored
    return stored | {"substitute": False} if is_unmarked else stored


def with_substitutes(result: Result, warnings: Sequence[str]) -> Result:
    """The result with its substitutes marked, and with the means that mixed them taken again."""
    if "substitute" in result.metrics:
        return result
    if "scaling" in result.tables and "substitutes" not in result.tables["curves"]:
        return replace(result, tables=result.tables | _learning_curves(result))
    repeats = result.tables.get("repeats", pd.DataFrame())
    marked = _is_pseudo_inverse(repeats)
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


def _is_pseudo_inverse(fits: pd.DataFrame) -> pd.Series:
    return fits.reindex(columns=["solver"])["solver"].isin(["pseudo_inverse"])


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
    fits, stored, measure = (
        result.tables["scaling"],
        result.tables["curves"],
        result.labels["measure"],
    )
    fits = fits.assign(substitute=_is_pseudo_inverse(fits))
    each = fits.groupby(["method", "d"], sort=False, dropna=False)
    again = pd.concat([learning_curve(curve, measure) for _, curve in each])
    kept = again.filter([*stored.columns, "repeats", "substitutes"]).reset_index(drop=True)
    tables = {"curves": stored[["method", "d"]].join(kept), "rates": result.tables["rates"]}
    # Without the column `risk`, a run was judged by the sampled measure.
    for name, table in tables.items():
        sampled = {f"risk{end}": table[measure + end] for end in ("", "_low", "_high")}
        tables[name] = table if "risk" in table else table.assign(**sampled)
    return {"scaling": fits, **tables}
