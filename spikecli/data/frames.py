"""A DataFrame's rows as a fitted model's inputs."""

from dataclasses import replace

import pandas as pd
from torch import Tensor

from spikecli.core.errors import InputError, warn
from spikecli.data.coding import Coding
from spikecli.data.names import listed
from spikecli.data.reading import Reader
from spikecli.data.table import Table, columns_of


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
    inputs = {table.find(column.name, "an input of the model"): column for column in coding.columns}
    values = reader.values(inputs, (), coding.imputed(inputs))
    return coding.completed(reader.rows(inputs, values), "rows").inputs
