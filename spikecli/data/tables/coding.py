"""How the columns of a table become the numbers that a model takes. A model stores this."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.devices import CPU
from spikecli.core.errors import InputError, note, warn
from spikecli.core.memory import require_bytes
from spikecli.core.parts import Part
from spikecli.core.scales import units_of
from spikecli.data.embeddings import Embedding, fit_embedding
from spikecli.data.labels import in_order
from spikecli.data.names import listed
from spikecli.data.numerals import Mark
from spikecli.data.sample import Rows
from spikecli.data.tables.dates import FIRST_YEAR, Order

Kind = Literal["number", "flag", "date", "time", "category", "angle", "picture", "prose", "vector"]


@dataclass(frozen=True)
class Column(Part):
    """One column of a table, with all that is needed to read it again.

    Args:
        name: its name.
        kind: a "number" is taken as it is, and a "flag" is 0 for false and 1 for true. A "date" is
            the days since 1970-01-01 00:00 UTC, and a "time" of day or a duration is in days too.
            A "category" becomes one input for each level, of which the row's own is 1.
            An "angle" is a latitude or a longitude: a number that is never imputed.
            A "picture" (its path), "prose" or a "vector" becomes the inputs of its `embedding`.
        levels: a category's levels. Any other level is 0 in all its inputs.
        date_order: how a date such as 01/02/2003 is read.
        unit: what stands beside its numbers, such as "kg" or "$". Another unit is refused.
        first_year: the first of the hundred years that a year of two digits can mean.
        codes: numbers that stand for a missing value in this column, such as −999.
        indicator: whether a last input is 1 where the value is missing, and otherwise 0.
        encoder: for pictures and prose, the name in `dataset.encoder` that makes the embedding.
        embedding: the map from its cells to vectors, once the training rows have defined it.

    Example:
        >>> Column("site", "category", ("north", "south")).input_names
        ('site=north', 'site=south')
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    date_order: Order = "auto"
    unit: str = ""
    first_year: int = FIRST_YEAR
    codes: tuple[float, ...] = ()
    indicator: bool = False
    encoder: str = ""
    embedding: Embedding | None = None

    @property
    def is_embedded(self) -> bool:
        """Whether its cells become vectors."""
        return self.kind in ("picture", "prose", "vector")

    @property
    def width(self) -> int:
        """How many inputs it becomes, apart from the indicator."""
        if self.embedding:
            return self.embedding.width
        return len(self.levels) if self.kind == "category" else 1

    @property
    def is_numeric(self) -> bool:
        """Whether its cells are numbers."""
        return self.kind in ("number", "angle")

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of the inputs that it becomes."""
        levels = tuple(f"{self.name}={level}" for level in self.levels)
        names = levels if self.kind == "category" else (self.name,)
        if self.embedding:
            names = tuple(f"{self.name}[{index + 1}]" for index in range(self.width))
        return names + (f"{self.name} is missing",) * self.indicator


@dataclass(frozen=True)
class Coding(Part):
    """The input columns of a table, and what stands in for a missing value.

    Args:
        columns: the columns, in the order of their inputs.
        missing_values: the user's codes for a missing value, such as −999.
        fills: for each input, the value that replaces a missing one; None if nothing is imputed.
        decimal: the decimal mark of a number such as 1.500, unless its own file shows another.
        identifiers: the names of columns that are carried along, and are no inputs.
        targets: the columns of numeric targets.

    Example:
        >>> coding = Coding((Column("rain"),), fills=(600.0,))
        >>> coding.filled(torch.tensor([[450.0], [torch.nan]])).tolist()
        [[450.0], [600.0]]
    """

    columns: tuple[Column, ...]
    missing_values: tuple[float | str, ...] = ()
    fills: tuple[float, ...] | None = None
    decimal: Mark | Literal["auto"] = "auto"
    identifiers: tuple[str, ...] = ()
    targets: tuple[Column, ...] = ()

    @property
    def names(self) -> list[str]:
        """The names of the table's columns."""
        return [column.name for column in self.columns]

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        """The names of the inputs, of which a category has one for each level."""
        return tuple(name for column in self.columns for name in column.input_names)

    @property
    def spans(self) -> list[slice]:
        """Where each column's inputs lie."""
        ends = accumulate((len(column.input_names) for column in self.columns), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def is_plain(self) -> bool:
        """Whether the inputs are the columns themselves, all of them numbers."""
        return all(column.is_numeric and not column.indicator for column in self.columns)

    def fit(self, train: Rows, test: Rows, impute: bool) -> tuple[Self, Rows, Rows]:
        """Take the levels, the embeddings and the means that impute from the training rows.

        A column with missing training values gets an indicator. In a category that is one more
        level, and a category without it is filled with the share of each level.

        Args:
            train: rows with one value for each column, as for `completed`.
            test: likewise.
            impute: whether the new coding has `fills`.

        Returns:
            The coding that the training rows define, and both sets of rows in it.
        """
        values = [rows.inputs.numpy() for rows in (train, test)]
        columns, gaps = list(self.columns), np.isnan(values[0]).any(axis=0)
        if any(column.levels for column in columns):
            values = [array.copy() for array in values]
        for index, column in enumerate(columns):
            changes: dict[str, object] = {"indicator": True} if gaps[index] else {}
            if column.encoder:
                changes["embedding"] = _embedding(column, train.contents)
            is_kept = np.isin(
                np.arange(len(column.levels)), values[0][:, index] if column.levels else ()
            )
            if not is_kept.all():
                changes["levels"] = tuple(compress(column.levels, is_kept))
                renumbered = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), [np.nan, -1])
                for array in values:
                    array[:, index] = renumbered[np.nan_to_num(array[:, index], nan=-2).astype(int)]
            columns[index] = column.replace(**changes) if changes else column
        fitted = self.replace(columns=columns)
        inputs = fitted._expanded(values[0], train.contents)
        if impute:
            fitted = fitted.replace(fills=_means(inputs))
        test = fitted.completed(replace(test, inputs=torch.from_numpy(values[1])), is_new=False)
        return fitted, replace(train, inputs=fitted.filled(inputs)), test

    def completed(self, rows: Rows, is_new: bool = True) -> Rows:
        """Rows as a model takes them: with one-hot categories, indicators and filled values.

        Args:
            rows: with inputs (m, columns). A category holds the number of its level, or −1 for a
                level that it lacks, and a missing value is NaN. An embedded column holds any
                other number where `rows.contents` has something.
            is_new: whether they were not split from the training rows. An unknown level is then a
                warning, since it may be misspelt.
        """
        values, unknown = rows.inputs.numpy(), []
        for column, numbers in zip(self.columns, values.T, strict=True):
            if column.kind == "category" and rows.cells is not None and (numbers < 0).any():
                levels = listed(in_order(rows.cells[column.name][numbers < 0]))
                unknown.append(f"level {levels} in the column {column.name!r}")
        if unknown:
            (warn if is_new else note)(
                f"No training row has the {listed(unknown, str)}. Such a row counts as equally "
                "far from all known levels."
            )
        return replace(rows, inputs=self.filled(self._expanded(values, rows.contents)))

    def filled(self, inputs: Tensor) -> Tensor:
        """Inputs (m, inputs) with `fills` in place of NaN."""
        if self.fills is None or not (is_missing := inputs.isnan()).any():
            return inputs
        return torch.where(is_missing, inputs.new_tensor(self.fills), inputs)

    def _expanded(self, values: np.ndarray, contents: pd.DataFrame | None) -> Tensor:
        """From (m, columns) to (m, inputs), with NaN where a value is still to be filled in."""
        if self.is_plain:
            return torch.from_numpy(values)
        width = len(self.input_names)
        what = f"Coding {len(values):,} rows as {width:,} inputs"
        advice = "Leave out categories with many levels, or lower dataset.n_train."
        require_bytes(24 * len(values) * width, CPU, what, advice)
        inputs = np.empty((len(values), width))
        for column, span, numbers in zip(self.columns, self.spans, values.T, strict=True):
            block, is_missing = inputs[:, span], np.isnan(numbers)
            if column.kind == "category":
                block[:] = numbers[:, None] == np.arange(block.shape[1])
                block[is_missing] = 0 if column.indicator else np.nan
            elif column.embedding and contents is not None:
                block[is_missing] = np.nan
                if known := contents[column.name][~is_missing].tolist():
                    block[~is_missing, : column.width] = column.embedding(known).numpy()
            else:
                block[:, 0] = numbers
            if column.indicator:
                block[:, -1] = is_missing
        return torch.from_numpy(inputs)


def _embedding(column: Column, contents: pd.DataFrame | None) -> Embedding:
    if contents is None or not (known := contents[column.name].dropna().tolist()):
        raise InputError(f"No training row has a value in the column {column.name!r}.")
    return fit_embedding(column.encoder, "prose" if column.kind == "prose" else "picture", known)


def _means(inputs: Tensor) -> tuple[float, ...]:
    """The mean of each column's known values, at any scale, or 0 if it has none."""
    means = inputs.mean(dim=0)
    if (others := ~means.isfinite()).any():
        units = units_of(inputs[:, others].nan_to_num())
        means[others] = units * (inputs[:, others] / units).nanmean(dim=0).nan_to_num()
    return tuple(means.tolist())
