"""The labels that look wrong: suspects.csv and, for pictures, a table and a page of the first."""

import numpy as np
import pandas as pd
from PIL import Image

from spikecli.data import Classification, Dataset
from spikecli.data.images import thumbnails
from spikecli.experiments.tables import columns_of, renamed_apart
from spikecli.runs.pages import embedded, render
from spikecli.study.suspects import Suspects

_PLOTTED, _ON_PAGE = 32, 120
_OF_IMAGES = ("height", "width", "pixels")


def suspect_outputs(
    suspects: Suspects, data: Dataset
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """The tables `suspects` and any `suspect_images`, and any page suspects.html."""
    table, train = _ranked(suspects, data), data.train
    images = thumbnails(data, table.index[:_ON_PAGE].to_numpy(copy=True))
    ours = [*table.columns, *(() if images is None else _OF_IMAGES)]
    identifiers = pd.DataFrame(renamed_apart(columns_of(train.identifiers), ours))
    named = identifiers.reindex(table.index).join(table).reset_index(drop=True)
    if images is None or "label" not in table:
        return {"suspects": named}, {}
    # As hexadecimal bytes, row by row, so that a report can draw them again.
    pixels = [image.tobytes().hex() for image in images[:_PLOTTED]]
    plotted = named.head(_PLOTTED).assign(
        **dict(zip(_OF_IMAGES, (*images.shape[1:3], pixels), strict=True))
    )
    page = render(
        "suspects.html.jinja",
        rows=named.head(_ON_PAGE).to_dict("records"),
        names=list(identifiers),
        number=table.columns[0],
        images=list(map(_data_url, images)),
        total=len(table),
        wrong=int(suspects.is_wrong.sum()),
    )
    return {"suspects": named, "suspect_images": plotted}, {"suspects.html": page}


def _ranked(suspects: Suspects, data: Dataset) -> pd.DataFrame:
    """The training rows from the most suspect down, indexed by their positions."""
    train, task = data.train, data.task
    table = train.rows.origins.to_frame(index=False)
    if isinstance(task, Classification):
        table = table.assign(label=train.labels, suggested=task.decode(suspects.suggested))
    else:
        labels, names = train.y.reshape(len(train), -1), data.units.target_names
        suffixes = [f"_{name}" for name in names] if len(names) > 1 else [""]
        for suffix, label, signal in zip(suffixes, labels.T, suspects.suggested.T, strict=False):
            table[f"label{suffix}"], table[f"suggested{suffix}"] = label.numpy(), signal.numpy()
    table = table.assign(suspicion=suspects.suspicion, likely_wrong=suspects.is_wrong)
    if train.clean_labels is not None:
        table = table.assign(clean_label=train.clean_labels, flipped=train.is_flipped)
    return table.sort_values("suspicion", ascending=False, kind="stable")


def _data_url(image: np.ndarray) -> str:
    """Of bytes (height, width, 1 or 3)."""
    return embedded(Image.fromarray(image if image.shape[2] == 3 else image[..., 0]).save)
