"""The tables that only classes have: the confusion matrix, and the labels that look wrong."""

import pandas as pd

from spikecli.data import Classification
from spikecli.data.images import thumbnails
from spikecli.data.labels import in_order
from spikecli.experiments.tables import columns_of, renamed_apart
from spikecli.study import Trial
from spikecli.study.suspects import rival_scores, suspicion, training_signal

_SHOWN_IMAGES = 32


def confusion_table(predictions: pd.DataFrame, task: Classification) -> dict[str, pd.DataFrame]:
    """`confusion`, if any rows have labels: the count in `predicted_<class>` for each `label`."""
    if (predictions := predictions[predictions["y"].fillna("") != ""]).empty:
        return {}
    labels = list(in_order([*task.classes, *predictions["y"]]))
    counts = pd.crosstab(predictions["y"], predictions["prediction"])
    counts = counts.reindex(index=labels, columns=list(task.classes), fill_value=0)
    named = counts.add_prefix("predicted_").rename_axis(index="label", columns=None)
    return {"confusion": named.reset_index()}


def suspect_tables(trial: Trial, task: Classification) -> dict[str, pd.DataFrame]:
    """`suspects`, the training rows from the most suspect down, and any `suspect_images`."""
    data, train = trial.data, trial.data.train
    signal = training_signal(trial.fit, data, bool(trial.metrics["interpolates"]))
    if signal is None:
        return {}
    table = train.rows.origins.to_frame(index=False).assign(
        label=train.labels,
        suggested=task.decode(rival_scores(signal, data)),
        suspicion=suspicion(signal, data),
    )
    if train.clean_labels is not None:
        table = table.assign(clean_label=train.clean_labels, flipped=train.is_flipped)
    shown = table.sort_values("suspicion", ascending=False, kind="stable").index[:_SHOWN_IMAGES]
    images = thumbnails(data, shown.to_numpy())
    ours = table.columns if images is None else [*table.columns, "height", "width", "pixels"]
    identifiers = renamed_apart(columns_of(train.identifiers), ours)
    table = pd.concat([pd.DataFrame(identifiers, table.index), table], axis=1)
    table = table.sort_values("suspicion", ascending=False, kind="stable")
    tables = {"suspects": table.reset_index(drop=True)}
    if images is not None:  # As hexadecimal bytes, so that a report can draw them again.
        pixels = [image.tobytes().hex() for image in images]
        sizes = {"height": images.shape[1], "width": images.shape[2]}
        tables["suspect_images"] = tables["suspects"][: len(images)].assign(**sizes, pixels=pixels)
    return tables
