"""Small copies of training images, to be shown."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from spikecli.data.dataset import Dataset
from spikecli.data.embeddings.pictures import Picture, open_picture
from spikecli.data.units import Pixels

_LONGEST_SIDE = 96


def thumbnails(data: Dataset, positions: Sequence[int] | np.ndarray) -> np.ndarray | None:
    """Bytes (m, height, width, 1 or 3) of some training rows, or None if they are no images.

    A table shows its first column of pictures.
    """
    rows, encoder = data.train.take(np.array(positions)), data.units.encoder
    columns = data.units.coding.columns if data.units.coding else ()
    names = [column.name for column in columns if column.kind == "picture"]
    if rows.contents is not None and (names or not columns):
        return _of_files(rows.contents[(names or rows.contents.columns)[0]].tolist())
    if not isinstance(encoder, Pixels) or len(encoder.shape) == 1:
        return None
    images = encoder.as_images(rows.inputs).astype(np.float64)
    step = math.ceil(max(images.shape[1:3]) / _LONGEST_SIDE)
    images = images[:, ::step, ::step, : 3 if images.shape[3] in (3, 4) else None]
    if images.shape[3] != 3:
        images = images.mean(axis=3, keepdims=True)
    darkest, brightest = min(images.min(), 0), images.max()
    return np.round(255 * (images - darkest) / (brightest - darkest or 1)).astype(np.uint8)


def _of_files(pictures: list[Picture | None]) -> np.ndarray:
    """Each keeps its proportions on a white square, which stays blank for a missing one."""
    blank, small = Image.new("RGB", (1, 1), "white"), []
    for picture in pictures:
        image = blank if picture is None else open_picture(picture, _LONGEST_SIDE).convert("RGB")
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        small.append(image)
    side = max(max(image.size) for image in small)
    return np.array([ImageOps.pad(image, (side, side), color="white") for image in small])
