"""What an experiment returns, and all that its plots are drawn from."""

from dataclasses import dataclass, field

import pandas as pd

from spikecli.core.model import Model

Scalar = bool | int | float | str | None


@dataclass(frozen=True, eq=False)
class Result:
    """`metrics` become metrics.json, each table `<name>.csv`, and the model model.npz.

    `labels` are the words that plots need beside the tables, such as the target's name.
    `pages` are text files by their full name, such as report.html.
    """

    metrics: dict[str, Scalar]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    model: Model | None = None
    pages: dict[str, str] = field(default_factory=dict)
