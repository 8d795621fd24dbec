"""The tables that only classes have: the confusion matrix, and the labels that look wrong."""

import math
from typing import Any

import numpy as np
import pandas as pd

from spikecli.data import Classification, Pixels
from spikecli.data.labels import in_order
from spikecli.experiments.tables import columns_of, renamed_apart
from spikecli.study import Trial
from spikecli.study.suspects import rival_scores, suspicion, training_signal

_SHOWN_IMAGES, _LONGEST_SIDE = 32, 64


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
    pixels = data.units.encoder
    encoder = pixels if isinstance(pixels, Pixels) and len(pixels.shape) > 1 else None
    ours = [*table.columns, "height", "width", "pixels"] if encoder else table.columns
    identifiers = renamed_apart(columns_of(train.identifiers), ours)
    table = pd.concat([pd.DataFrame(identifiers, table.index), table], axis=1)
    table = table.sort_values("suspicion", ascending=False, kind="stable")
    tables = {"suspects": table.reset_index(drop=True)}
    if encoder:
        shown = table.head(_SHOWN_IMAGES)
        images = data.x_train[shown.index.to_list()].reshape(-1, *encoder.shape).numpy()
        thumbnails = _thumbnails(images, encoder)
        tables["suspect_images"] = shown.assign(**thumbnails).reset_index(drop=True)
    return tables


def _thumbnails(images: np.ndarray, encoder: Pixels) -> dict[str, Any]:
    """Images (m, …) as hexadecimal bytes, row by row, so that a report can draw them again."""
    if images.ndim == 3:
        images = images[..., None]
    elif not encoder.planes[1]:
        images = images.transpose(0, 2, 3, 1)
    step = math.ceil(max(images.shape[1:3]) / _LONGEST_SIDE)
    images = images[:, ::step, ::step, : 3 if images.shape[3] in (3, 4) else None]
    if images.shape[3] != 3:
        images = images.mean(axis=3, keepdims=True)
    darkest, brightest = min(images.min(), 0), images.max()
    levels = np.round(255 * (images - darkest) / (brightest - darkest or 1)).astype(np.uint8)
    pixels = [image.tobytes().hex() for image in levels]
    return {"height": images.shape[1], "width": images.shape[2], "pixels": pixels}
