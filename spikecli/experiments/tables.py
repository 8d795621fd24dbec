"""Tables and metrics that several experiments make."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from spikecli.core.model import Split
from spikecli.core.result import Scalar
from spikecli.experiments.trials import Trial


def prediction_table(
    input_names: Sequence[str],
    inputs: Tensor,
    y: Tensor | None,
    parts: Split,
    lines: np.ndarray | None = None,
) -> pd.DataFrame:
    """predictions.csv. An input that has the name of an output is renamed `input_<name>`."""
    outputs = {"y": y, "prediction": parts.whole, "signal": parts.signal, "spike": parts.spike}
    if lines is not None:
        outputs["line"] = torch.tensor(lines)
    names = []
    for original in input_names:
        name = original
        while name in outputs or (name != original and name in input_names):
            name = f"input_{name}"
        names.append(name)
    table = pd.DataFrame(inputs.numpy(), columns=names)
    return table.assign(**{key: None if v is None else v.numpy() for key, v in outputs.items()})


def trial_tables(trials: Sequence[Trial]) -> dict[str, pd.DataFrame]:
    """`repeats`, with each trial's metrics, and `history` if the method records one."""
    repeats = pd.DataFrame([trial.metrics for trial in trials]).rename_axis("repeat")
    tables = {"repeats": repeats.reset_index()}
    histories = [trial.fit.history for trial in trials if trial.fit.history is not None]
    if histories:
        history = pd.concat(dict(enumerate(histories)), names=["repeat"])
        tables["history"] = history.reset_index("repeat").reset_index(drop=True)
    return tables


def over_repeats(repeats: Sequence[Mapping[str, Scalar]]) -> dict[str, Scalar]:
    """One value for each metric: the mean of numbers, whether a flag always holds, all words."""
    combined: dict[str, Scalar] = {}
    for name in dict.fromkeys(name for metrics in repeats for name in metrics):
        values = [metrics[name] for metrics in repeats if metrics.get(name) is not None]
        if len(set(values)) <= 1:
            combined[name] = values[0] if values else None
        elif isinstance(values[0], bool):
            combined[name] = all(values)
        elif isinstance(values[0], str):
            combined[name] = ", ".join(dict.fromkeys(map(str, values)))
        else:
            combined[name] = float(pd.Series(values).mean())
    return combined
