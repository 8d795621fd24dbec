"""The rows of a DataFrame, or of an array with a file's columns, as a fitted model's inputs."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.errors import InputError, warn
from spikecli.data.embeddings.pictures import Picture
from spikecli.data.names import listed
from spikecli.data.sample import Rows
from spikecli.data.tables.coding import Coding, Column
from spikecli.data.tables.reading import Reader
from spikecli.data.tables.table import Table

# A larger number is a date such as 20190131, and no count of days.
_COMPACT_DATES = 10**7


def code_array(rows: np.ndarray, coding: Coding) -> Tensor:
    """The inputs (m, inputs) of rows (m, columns). In an array of numbers, a date is its days."""
    if rows.shape[1:] != (len(coding.columns),):
        raise InputError(
            f"This model takes rows of the {len(coding.columns)} columns {listed(coding.names)}, "
            f"not an array of shape {rows.shape}."
        )
    frame = pd.DataFrame(rows).infer_objects()
    if all(dtype.kind in "fiu" for dtype in frame.dtypes):
        as_numbers = [
            Column(column.name, indicator=column.indicator)
            if column.kind in ("flag", "date", "time") and not frame[index].min() > _COMPACT_DATES
            else column
            for index, column in enumerate(coding.columns)
        ]
        coding = coding.replace(columns=as_numbers)
    return code_frame(frame, coding)


def code_pictures(pictures: list[Picture], coding: Coding) -> Tensor:
    """The inputs (m, inputs) where the only column is one of pictures."""
    contents = pd.DataFrame({coding.names[0]: pd.Series(pictures, dtype=object)})
    present = torch.zeros(len(pictures), 1, dtype=torch.float64)
    return coding.completed(Rows(present, None, contents.index, contents=contents)).inputs


def code_frame(frame: pd.DataFrame, coding: Coding) -> Tensor:
    """The inputs (m, inputs). Columns are found by name, unless none has a name of the model's."""
    if not len(frame):
        return torch.empty(0, len(coding.input_names), dtype=torch.float64)
    table = Table.of(frame)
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
        table = Table.of(frame.set_axis(coding.names, axis=1).reset_index(drop=True))
    reader = Reader(table, missing="refuse" if coding.fills is None else "impute")
    return coding.completed(reader.new_rows(coding, {})).inputs
