"""What an experiment returns, and all that its plots are drawn from."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from spikecli.core.model import Model

Scalar = bool | int | float | str | None


def or_none(value: Any) -> Any:
    """The value, or None for NaN, which is how a table has what a metric leaves empty."""
    return None if pd.isna(value) else value


@dataclass(frozen=True, eq=False)
class Summary:
    """A result at a glance, as the terminal, the report and summary.tex show it.

    Args:
        sentence: what the numbers say.
        table: the few that matter. A column with `_low` and `_high` beside it has an interval,
            and any `draws` and `substitutes` count the fits behind a row.
        keys: the first columns, which tell the rows apart. Without any there is one row.
        headlines: the metrics that stand for this run in a sweep's table, the main one first.
            Those of a method are named without its prefix.

    Example:
        >>> Summary("The slope is 2.", pd.DataFrame({"slope": [2.0]})).table.shape
        (1, 1)
    """

    sentence: str
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    keys: tuple[str, ...] = ()
    headlines: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Result:
    """Everything that a run saves.

    Args:
        metrics: numbers and words by name, for metrics.json.
        tables: tables by name, each for `<name>.csv`.
        labels: the words that plots need beside the tables, such as the target's name.
        model: the fitted model, for model.npz.
        pages: text files by their full name, such as report.html.
        summary: what the terminal shows. A job fills it in from the experiment's `summarise`.

    Example:
        >>> result = Result({"slope": 2.0}, {"curve": pd.DataFrame({"x": [0, 1], "y": [0, 2]})})
        >>> result.metrics["slope"], list(result.tables)
        (2.0, ['curve'])
    """

    metrics: dict[str, Scalar]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    model: Model | None = None
    pages: dict[str, str] = field(default_factory=dict)
    summary: Summary | None = None

    @property
    def measured(self) -> list[str]:
        """The results of the measures that were asked for, without their twins `signal_<name>`."""
        names = self.labels.get("measured", "").splitlines()
        return [name for name in names if name not in {f"signal_{other}" for other in names}]
