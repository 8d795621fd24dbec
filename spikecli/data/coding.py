"""How the columns of a table become the numbers that a model takes. A model stores this."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, compress, pairwise
from typing import Literal, Self

import torch
from torch import Tensor

from spikecli.core.errors import InputError, warn
from spikecli.core.parts import Part
from spikecli.core.scales import units_of
from spikecli.data.dates import Order
from spikecli.data.labels import in_order
from spikecli.data.names import listed
from spikecli.data.sample import Rows

Kind = Literal["number", "flag", "date", "time", "category", "angle"]


@dataclass(frozen=True)
class Column(Part):
    """One input column of a table.

    Args:
        name: its name.
        kind: a "number" is taken as it is, and a "flag" is 0 for false and 1 for true. A "date" is
            the days since 1970-01-01 00:00 UTC, and a "time" of day or a duration is in days too.
            A "category" becomes one input for each level, of which the row's own is 1.
            An "angle" is a latitude or a longitude: a number that is never imputed.
        levels: a category's levels. Any other level is 0 in all its inputs.
        date_order: how a date such as 01/02/2003 is read.

    Example:
        >>> Column("site", "category", ("north", "south")).input_names
        ('site=north', 'site=south')
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    date_order: Order = "auto"

    @property
    def is_numeric(self) -> bool:
        """Whether its cells are numbers."""
        return self.kind in ("number", "angle")

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of the inputs that it becomes."""
        if self.kind == "category":
            return tuple(f"{self.name}={level}" for level in self.levels)
        return (self.name,)


@dataclass(frozen=True)
class Coding(Part):
    """The input columns of a table, and what stands in for a missing value.

    Args:
        columns: the columns, in the order of their inputs.
        missing_values: the user's codes for a missing value, such as −999.
        fills: for each input, the value that replaces a missing one; None if nothing is imputed.

    Example:
        >>> coding = Coding((Column("rain"),), fills=(600.0,))
        >>> coding.filled(torch.tensor([[450.0], [torch.nan]])).tolist()
        [[450.0], [600.0]]
    """

    columns: tuple[Column, ...]
    missing_values: tuple[float | str, ...] = ()
    fills: tuple[float, ...] | None = None

    @property
    def names(self) -> list[str]:
        """The names of the table's columns."""
        return [column.name for column in self.columns]

    @property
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
        """Whether all columns are numbers, none of which stands for a missing value."""
        is_numeric = all(column.is_numeric for column in self.columns)
        return is_numeric and not self.missing_values and self.fills is None

    def imputed(self, inputs: Mapping[int, Column]) -> list[int]:
        """Those of a table's `inputs` whose missing values are filled in."""
        return [] if self.fills is None else imputable(inputs)

    def fit(self, train: Rows, test: Rows, impute: bool) -> tuple[Self, Rows, Rows]:
        """Keep the levels that the training rows have, and impute with those rows' means.

        A category's mean is the share of each level.

        Args:
            train: rows in this coding, with NaN where a value is missing.
            test: likewise.
            impute: whether the new coding has `fills`.

        Returns:
            The coding that the training rows define, and both sets of rows in it.
        """
        if self.is_plain and not impute:
            return self, train, test
        columns, kept = [], torch.ones(train.inputs.shape[1], dtype=torch.bool)
        for column, span in zip(self.columns, self.spans, strict=True):
            if train.inputs[:, span].isnan().all():
                raise InputError(
                    f"No training row has a value in the column {column.name!r}, so nothing can "
                    "be imputed. Leave it out with dataset.ignore or dataset.features."
                )
            if column.kind == "category":
                kept[span] = (train.inputs[:, span] == 1).any(dim=0)
                column = column.replace(levels=tuple(compress(column.levels, kept[span].tolist())))
            columns.append(column)
        train, test = (replace(rows, inputs=rows.inputs[:, kept]) for rows in (train, test))
        fitted = self.replace(columns=columns, fills=_means(train.inputs) if impute else None)
        return fitted, fitted.completed(train, "training rows"), fitted.completed(test, "test rows")

    def completed(self, rows: Rows, what: str) -> Rows:
        """Rows in this coding with their missing values filled in. New levels get a warning."""
        for column, span in zip(self.columns, self.spans, strict=True):
            if column.kind != "category" or rows.cells is None:
                continue
            if (is_new := (rows.inputs[:, span] == 0).all(dim=1).numpy()).any():
                warn(
                    f"No training row has the level "
                    f"{listed(in_order(rows.cells[column.name][is_new]))} in the column "
                    f"{column.name!r}. The model takes {is_new.sum():,} of the {len(is_new):,} "
                    f"{what} as equally far from all levels that it knows."
                )
        return replace(rows, inputs=self.filled(rows.inputs))

    def filled(self, inputs: Tensor) -> Tensor:
        """Inputs (m, inputs) with `fills` in place of NaN."""
        if self.fills is None:
            return inputs
        return torch.where(inputs.isnan(), inputs.new_tensor(self.fills), inputs)


def imputable(inputs: Mapping[int, Column]) -> list[int]:
    """The mean of places is no estimate of a place."""
    return [position for position, column in inputs.items() if column.kind != "angle"]


def _means(inputs: Tensor) -> tuple[float, ...]:
    """The mean of each column's known values, at any scale."""
    units = units_of(inputs.nan_to_num())
    return tuple((units * (inputs / units).nanmean(dim=0)).tolist())
