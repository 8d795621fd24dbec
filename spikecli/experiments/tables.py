"""The tables of single rows and columns: predictions.csv and columns.csv."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from torch import Tensor

from spikecli.core.model import Split
from spikecli.data import Classification, Pixels, Regression, Task, Units
from spikecli.data.sample import Rows, Sample
from spikecli.data.tasks import Uncertainty

_MOST_COPIED_INPUTS = 100


def prediction_table(
    units: Units,
    rows: Rows | Sample,
    parts: Split,
    uncertainty: Uncertainty,
    keeps_inputs: bool = False,
) -> pd.DataFrame:
    """predictions.csv: any identifiers, the inputs unless they are wide, and the task's columns.

    Last comes each row's `line` or `index`, unless it is a drawn point that its inputs name. With
    `keeps_inputs` a column of that name keeps it, and the row's number becomes `row_<name>`.
    """
    truth = _truth_columns(units.task, rows.truth) if isinstance(rows, Sample) else {}
    is_drawn, rows = rows.origins is None, rows.rows if isinstance(rows, Sample) else rows
    outputs, inputs = units.task.columns(rows.y, parts, **uncertainty) | truth, rows.cells
    is_wide = len(units.input_names if inputs is None else inputs.columns) > _MOST_COPIED_INPUTS
    if isinstance(units.encoder, Pixels) or (is_wide and units.task != Regression()):
        inputs = pd.DataFrame()
    elif inputs is None:  # Cells are as the file has them, and not as they were coded.
        inputs = pd.DataFrame(rows.inputs.numpy(), columns=list(units.input_names))
    copied = columns_of(rows.identifiers) | columns_of(inputs)
    if not (is_drawn and copied):
        name = str(rows.origins.name)
        while keeps_inputs and name in copied:
            name = f"row_{name}"
        outputs[name] = rows.lines
    return pd.DataFrame(renamed_apart(copied, outputs) | outputs)


def _truth_columns(task: Task, truth: Tensor | None) -> dict[str, np.ndarray]:
    """`truth`, the best prediction there is, where that is known: f*, or the likeliest class."""
    if truth is None:
        return {}
    if isinstance(task, Classification):
        return {"truth": task.decode(truth)}
    curves = task.curves(truth).items()
    return {f"truth_{target}" if target else "truth": values.numpy() for target, values in curves}


def columns_of(table: pd.DataFrame | None) -> dict[str, np.ndarray]:
    return {} if table is None else {str(name): cells.to_numpy() for name, cells in table.items()}


def renamed_apart(copied: dict[str, np.ndarray], ours: Collection[str]) -> dict[str, np.ndarray]:
    """The user's columns, with `input_` before each name that one of ours has."""
    renamed = {}
    for original, column in copied.items():
        name = original
        while name in ours or (name != original and name in copied):
            name = f"input_{name}"
        renamed[name] = column
    return renamed


def column_tables(units: Units) -> dict[str, pd.DataFrame]:
    """`columns`: how a file's columns were read, unless they are all plain numbers."""
    if (coding := units.coding) is None or coding.is_plain:
        return {}
    table = pd.DataFrame(
        [(name, col.name, col.kind) for col in coding.columns for name in col.input_names],
        columns=["input", "column", "kind"],
    )
    return {"columns": table if coding.fills is None else table.assign(imputed=coding.fills)}
