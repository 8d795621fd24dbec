"""What an experiment returns, and all that its plots are drawn from."""

from dataclasses import dataclass, field

import pandas as pd

from spikecli.core.model import Model

Scalar = bool | int | float | str | None


@dataclass(frozen=True, eq=False)
class Result:
    """Everything that a run saves.

    Args:
        metrics: numbers and words by name, for metrics.json.
        tables: tables by name, each for `<name>.csv`.
        labels: the words that plots need beside the tables, such as the target's name.
        model: the fitted model, for model.npz.
        pages: text files by their full name, such as report.html.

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
