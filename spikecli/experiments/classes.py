"""The tables that only classes have: the confusion matrix, and the reliability of probabilities."""

import numpy as np
import pandas as pd
import scipy  # Its subpackages load on first use.

from spikecli.data import Classification
from spikecli.data.labels import in_order

_BINS = 10


def class_tables(predictions: pd.DataFrame, task: Classification) -> dict[str, pd.DataFrame]:
    """`confusion` and `reliability`, if any rows of predictions.csv have labels."""
    if (rows := predictions[predictions["y"].fillna("") != ""]).empty:
        return {}
    return {"confusion": _confusion(rows, task), "reliability": _reliability(rows, task)}


def _confusion(rows: pd.DataFrame, task: Classification) -> pd.DataFrame:
    """The count in `predicted_<class>` for each `label`."""
    labels = list(in_order([*task.classes, *rows["y"]]))
    counts = pd.crosstab(rows["y"], rows["prediction"])
    counts = counts.reindex(index=labels, columns=list(task.classes), fill_value=0)
    return counts.add_prefix("predicted_").rename_axis(index="label", columns=None).reset_index()


def _reliability(rows: pd.DataFrame, task: Classification) -> pd.DataFrame:
    """Pairs of a row and a class, by tenths of their probability, and how often they are true."""
    given = rows[[f"probability_{label}" for label in task.classes]].to_numpy().ravel()
    is_true = task.encode(rows["y"].to_numpy()).numpy().ravel()
    bins, table = np.minimum(given * _BINS, _BINS - 1).astype(int), []
    for inside in (bins == index for index in np.unique(bins)):
        count, hits = int(inside.sum()), int(is_true[inside].sum())
        interval = scipy.stats.binomtest(hits, count).proportion_ci(method="wilson")
        table.append((given[inside].mean(), count, hits / count, *interval))
    return pd.DataFrame(table, columns=["probability", "count", "share", "share_low", "share_high"])
