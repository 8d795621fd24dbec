"""Pictures of any size and mode, from files or arrays, as grey or RGB pixels of one shape."""

import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.devices import CPU
from spikecli.core.errors import InputError
from spikecli.core.memory import require_bytes
from spikecli.core.progress import track
from spikecli.data.embeddings.base import Contents, Embedding, digest_of, fingerprint
from spikecli.data.names import listed

MOST_PIXELS = 80_000_000
# Larger pictures are shrunk to this, where their pixels or their patches are the inputs.
LONGEST_SIDE = 64

# Pillow goes by the content, and some of its other formats start a program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")
# So many pictures, evenly spread, tell the usual size.
_SIZES_SAMPLED = 200

# A file, or an array (height, width) or (height, width, channels) of bytes or from 0 to 1.
Picture = Path | np.ndarray
Found = TypeVar("Found")


class PictureError(InputError):
    """One picture cannot be used. The message starts with its name."""


@dataclass(frozen=True)
class Resized(Embedding):
    """Pictures as their pixels from 0 to 1, once they are stretched to one shape.

    Args:
        shape: (height, width, channels), with 1 channel for grey and 3 for RGB.

    Example:
        >>> Resized((1, 2, 1))([np.full((4, 4, 3), 51, np.uint8)]).tolist()
        [[0.2, 0.2]]
    """

    shape: tuple[Count, ...]

    def __call__(self, contents: Contents) -> Tensor:
        return torch.from_numpy(stacked(contents, self.shape) / 255).flatten(1)

    @property
    def width(self) -> int:
        return math.prod(self.shape)


def open_picture(picture: Picture, side: int | None = None) -> Image.Image:
    """The picture upright, on white where it is transparent, in the mode L or RGB.

    A JPEG is decoded no finer than is needed for `side` pixels each way, which is far quicker.
    """
    if isinstance(picture, np.ndarray):
        return _flattened(_from_array(picture))
    with _opened(picture) as image:
        if side:
            image.draft(None, (side, side))
        return _flattened(ImageOps.exif_transpose(image))


def as_pictures(given: object, arrays: bool) -> list[Picture]:
    """The pictures in what a user gives to `predict`, or none if it is something else.

    They are paths or Pillow's images, one or many. With `arrays`, images as arrays count too.
    """
    items = [given] if isinstance(given, str | os.PathLike | Image.Image) else given
    if not isinstance(items, list | tuple | np.ndarray | pd.Series | Tensor):
        return []
    found: list[Picture] = []
    for item in items if getattr(items, "ndim", 1) else ():
        if isinstance(item, Image.Image):
            found.append(np.asarray(_flattened(ImageOps.exif_transpose(item))))
        elif isinstance(item, str | os.PathLike):
            found.append(Path(item).expanduser())
        elif arrays and np.ndim(item) > 1:
            found.append(np.asarray(item))
        else:
            return []
    return found


def common_shape(pictures: Contents) -> tuple[int, int, int]:
    """The median height and width within `LONGEST_SIDE`, and 3 channels if any has colour."""
    sampled = pictures[:: 1 + len(pictures) // _SIZES_SAMPLED]
    try:
        sizes = np.median([open_picture(one, LONGEST_SIDE).size for one in sampled], axis=0)
        channels = 3 if any(map(_has_colour, pictures)) else 1
    except PictureError:
        for_each(pictures, picture_fingerprint)  # It names all such pictures.
        raise
    width, height = np.round(sizes * min(1, LONGEST_SIDE / sizes.max())).clip(min=1)
    return int(height), int(width), channels


def stacked(pictures: Contents, shape: Sequence[int]) -> np.ndarray:
    """Bytes (m, height, width, channels): the pictures, stretched to this shape."""
    height, width, channels = shape
    what = f"Reading {len(pictures):,} pictures"
    require_bytes(10 * len(pictures) * math.prod(shape), CPU, what, "Use fewer at a time.")

    def resized(picture: Picture) -> np.ndarray:
        image = open_picture(picture, max(height, width)).convert("RGB" if channels > 1 else "L")
        return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC)).reshape(shape)

    return np.stack(for_each(pictures, resized))


def picture_fingerprint(picture: Picture) -> float:
    """A number that copies share, whatever their names and their lossless formats."""
    return fingerprint(np.asarray(open_picture(picture, LONGEST_SIDE)))


def picture_digest(picture: Picture) -> bytes:
    """The SHA-256 of a picture as it is stored. Of a file, only the header is checked."""
    with nullcontext() if isinstance(picture, np.ndarray) else _opened(picture):
        return digest_of(picture)


def for_each(pictures: Contents, function: Callable[[Picture], Found]) -> list[Found]:
    """The function's values. All the pictures that cannot be used are refused together."""
    found, faults = [], []
    for picture in track(list(pictures), "Reading pictures"):
        try:
            found.append(function(picture))
        except PictureError as error:
            faults.append(str(error))
    if faults:
        raise InputError(
            f"{len(faults):,} of {len(pictures):,} pictures cannot be used: {listed(faults, str)}."
        )
    return found


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """The file with only its header read. Any fault within this context gets its name."""
    too_large = f"{path} has more than the limit of {MOST_PIXELS:,} pixels"
    try:
        if not path.is_file():
            raise PictureError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
        # Pillow warns of odd metadata, and of sizes that are refused here.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise PictureError(too_large)
            yield image
    except PictureError:
        raise
    except Image.DecompressionBombError as error:
        raise PictureError(too_large) from error
    except UnidentifiedImageError as error:
        raise PictureError(f"{path} is no picture of a known format") from error
    except Exception as error:  # Each decoder fails in ways of its own.
        raise PictureError(f"{path} is damaged or cannot be read ({error})") from error


def _has_colour(picture: Picture) -> bool:
    if isinstance(picture, np.ndarray):
        return picture.shape[2:] >= (3,)
    with _opened(picture) as image:
        return Image.getmodebase(image.mode) != "L"


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim not in (2, 3) or pixels.shape[2:] > (4,) or not pixels.size:
        raise InputError(
            f"An array of shape {pixels.shape} is no picture. That has the shape (height, width), "
            "or (height, width, channels) with up to 4 channels."
        )
    if pixels.dtype != np.uint8:
        if not (pixels.min() >= 0 and pixels.max() <= 255):
            raise InputError("A picture's pixels must be bytes, or numbers from 0 to 1.")
        is_share = pixels.dtype.kind in "fb" and pixels.max() <= 1
        pixels = np.round(pixels * (255.0 if is_share else 1.0)).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _flattened(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would cut off at 255.
        levels = np.asarray(image) / (1 if image.mode == "F" else 2**16 - 1)
        if not (levels.min() >= 0 and levels.max() <= 1):
            raise ValueError("its pixels are neither of 16 bits nor from 0 to 1")
        return _from_array(levels)
    mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)
