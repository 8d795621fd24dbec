"""The saved numbers that a claim rests on. What is missing is named, and never skipped."""

from typing import Any

import pandas as pd

from spikecli.core.result import Result


class NotMeasuredError(LookupError):
    """A run lacks something that a claim needs. The message says what."""


def metric(run: Result, name: str) -> Any:
    if pd.isna(value := run.metrics.get(name)):
        raise NotMeasuredError(f"the metric {name} is missing")
    return value


def table(run: Result, name: str, *columns: str, **where: object) -> pd.DataFrame:
    """These columns of a table, in the rows that have the values `where`. No cell is empty."""
    if name not in run.tables:
        raise NotMeasuredError(f"{name}.csv is missing")
    rows = run.tables[name]
    for column in (*columns, *where):
        if column not in rows:
            raise NotMeasuredError(f"{name}.csv has no column {column}")
    for column, value in where.items():
        rows = rows[rows[column] == value]
    if rows.empty:
        wanted = "".join(f", {column}={value}" for column, value in where.items())
        raise NotMeasuredError(f"{name}.csv has no rows{wanted.replace(',', ' with', 1)}")
    for column in columns:
        if rows[column].isna().any():  # pandas would leave them out of a mean or a maximum.
            raise NotMeasuredError(f"{name}.csv has empty cells in {column}")
    return rows[list(columns)]


def draws(run: Result, name: str, column: str, **where: object) -> pd.Series:
    """One column of `table`, indexed by the repeat."""
    return table(run, name, "repeat", column, **where).set_index("repeat")[column]


def learning_curves(run: Result, column: str, **where: object) -> pd.DataFrame:
    """One column of scaling.csv, with a row for each repeat and a column for each n."""
    fits = table(run, "scaling", "repeat", "n", column, **where)
    return fits.pivot(index="repeat", columns="n", values=column)


def exact_risks(run: Result, **where: object) -> pd.DataFrame:
    """The `learning_curves` of bias² + variance, in which no noise is sampled."""
    return learning_curves(run, "bias_squared", **where) + learning_curves(run, "variance", **where)
