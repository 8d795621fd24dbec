"""Tables and metrics that several experiments make."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from spikecli.analysis.intervals import Interval
from spikecli.analysis.substitutes import counts_of, of_one_kind
from spikecli.core.model import Split
from spikecli.data import Pixels, Regression, Units
from spikecli.data.sample import Rows
from spikecli.experiments.trials import Scores, Trial

_MOST_COPIED_INPUTS = 100


def prediction_table(
    units: Units, rows: Rows, parts: Split, numbered: bool, std: Tensor | None = None
) -> pd.DataFrame:
    """predictions.csv: the inputs unless they are wide, the task's columns, and the rows' origins.

    The origins come with `numbered`, and wherever the inputs are left out. An input that has the
    name of an output is renamed `input_<name>`.
    """
    outputs, input_names = units.task.columns(rows.y, parts, std), units.input_names
    columns: Iterable[np.ndarray] = rows.inputs.numpy().T
    if rows.cells is not None:  # As the file has them, and not as they were coded.
        input_names = tuple(rows.cells.columns)
        columns = (cells.to_numpy() for _, cells in rows.cells.items())
    is_wide = len(input_names) > _MOST_COPIED_INPUTS and units.task != Regression()
    if is_wide or isinstance(units.encoder, Pixels):
        input_names = ()
    if numbered or not input_names:
        outputs[str(rows.origins.name)] = rows.origins.to_numpy()
    inputs = {}
    for original, column in zip(input_names, columns, strict=False):
        name = original
        while name in outputs or (name != original and name in input_names):
            name = f"input_{name}"
        inputs[name] = column
    return pd.DataFrame(inputs | outputs)


def column_tables(units: Units) -> dict[str, pd.DataFrame]:
    """`columns`: how a file's columns were read, unless they are all plain numbers."""
    if (coding := units.coding) is None:
        return {}
    table = pd.DataFrame(
        [(name, own.name, own.kind) for own in coding.columns for name in own.input_names],
        columns=["input", "column", "kind"],
    )
    return {"columns": table if coding.fills is None else table.assign(imputed=coding.fills)}


def trial_tables(trials: Sequence[Trial | Scores]) -> dict[str, pd.DataFrame]:
    """`repeats`, with each trial's metrics, and `history` if the method records one."""
    repeats = pd.DataFrame([trial.metrics for trial in trials]).rename_axis("repeat")
    tables = {"repeats": repeats.reset_index()}
    histories = [trial.history for trial in trials if trial.history is not None]
    if histories:
        history = pd.concat(dict(enumerate(histories)), names=["repeat"])
        tables["history"] = history.reset_index("repeat").reset_index(drop=True)
    return tables


def intervals_by(
    repeats: pd.DataFrame, keys: list[str], intervals: Mapping[str, Callable[[pd.Series], Interval]]
) -> pd.DataFrame:
    """A row for each value of `keys`: the counts of its fits, and columns' intervals."""
    rows = []
    for values, own in repeats.groupby(keys, sort=False):
        row = dict(zip(keys, values, strict=True)) | counts_of(own)
        fits = of_one_kind(own)
        for name, interval in intervals.items():
            row |= interval(fits[name]).named(name)
        rows.append(row)
    return pd.DataFrame(rows)
