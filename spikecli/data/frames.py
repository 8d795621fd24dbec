"""The rows of a DataFrame, or of an array with a file's columns, as a fitted model's inputs."""

from dataclasses import replace

import numpy as np
import pandas as pd
from torch import Tensor

from spikecli.core.errors import InputError, warn
from spikecli.data.coding import Coding, Column
from spikecli.data.names import listed
from spikecli.data.reading import Reader
from spikecli.data.selection import require_distinct
from spikecli.data.table import Table, columns_of


def code_array(rows: np.ndarray, coding: Coding) -> Tensor:
    """The inputs (m, inputs) of rows (m, columns). In an array of numbers, a date is its days."""
    if rows.shape[1:] != (len(coding.columns),):
        raise InputError(
            f"This model takes rows of the {len(coding.columns)} columns {listed(coding.names)}, "
            f"not an array of shape {rows.shape}."
        )
    if rows.dtype.kind in "fiu":
        as_numbers = [
            Column(column.name) if column.kind in ("flag", "date", "time") else column
            for column in coding.columns
        ]
        coding = coding.replace(columns=as_numbers)
    return code_frame(pd.DataFrame(rows), coding)


def code_frame(frame: pd.DataFrame, coding: Coding) -> Tensor:
    """The inputs (m, inputs). Columns are found by name, unless none has a name of the model's."""
    table = Table.of("the DataFrame", columns_of(frame))
    if not any(map(table.matches, coding.names)):
        if frame.shape[1] != len(coding.names):
            raise InputError(
                f"This model takes the columns {listed(coding.names)}. {table.overview()}"
            )
        if any(isinstance(name, str) for name in frame.columns):
            warn(
                f"The DataFrame has none of the model's columns, so {listed(list(frame.columns))} "
                f"are taken as {listed(coding.names)}, in this order."
            )
        named = frame.set_axis(coding.names, axis=1).reset_index(drop=True)
        table = Table.of(table.path, columns_of(named))
    reader = Reader(replace(table, missing_values=coding.missing_values))
    found = [table.find(name, "an input of the model") for name in coding.names]
    require_distinct(table, found)
    inputs = dict(zip(found, coding.columns, strict=True))
    values = reader.values(inputs, (), coding.imputed(inputs))
    return coding.completed(reader.rows(inputs, values), "rows").inputs
