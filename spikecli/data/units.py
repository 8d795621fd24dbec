"""The map between data as the user sees them and the space that a model is fitted in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spikecli.core.checks import Count, Positive
from spikecli.core.errors import InputError
from spikecli.core.parts import Part
from spikecli.data.embeddings import Embedding
from spikecli.data.embeddings.base import Contents
from spikecli.data.embeddings.pictures import as_pictures, stacked
from spikecli.data.tables.coding import Coding, Column
from spikecli.data.tables.frames import code_array, code_frame, code_pictures
from spikecli.data.tasks import Regression, Task

_MOST_NAMED = 30


class Encoder(Part, ABC):
    """A map from the user's inputs to a model's. A subclass defines `__call__`.

    Example:
        >>> class Logarithm(Encoder):
        ...     def __call__(self, inputs):
        ...         return inputs.log10()
        >>> Logarithm()(torch.tensor([[100.0]])).tolist()
        [[2.0]]
    """

    @abstractmethod
    def __call__(self, inputs: Tensor) -> Tensor:
        """Map the user's inputs (m, columns) to a model's inputs (m, D), row by row."""


@dataclass(frozen=True)
class Identity(Encoder):
    """The inputs (m, columns) as they are.

    Example:
        >>> Identity()(torch.tensor([[3.0, 4.0]])).tolist()
        [[3.0, 4.0]]
    """

    def __call__(self, inputs: Tensor) -> Tensor:
        return inputs


@dataclass(frozen=True)
class Pixels(Encoder):
    """Flat images (m, pixels) of any type become float64, all divided by one scale.

    Bytes and floats from 0 to 1 are two ways to store one image, so a model of either takes both.

    Args:
        shape: the shape of one image, such as (28, 28) or (32, 32, 3).
        scale: the value that becomes 1.

    Example:
        >>> Pixels((1, 2), 255)(torch.tensor([[51, 255]], dtype=torch.uint8)).tolist()
        [[0.2, 1.0]]
    """

    shape: tuple[Count, ...]
    scale: Positive

    def __call__(self, inputs: Tensor) -> Tensor:
        pixels = inputs.to(torch.float64, copy=True)
        if self.scale == 255 and inputs.is_floating_point():
            is_share = (inputs.amin(dim=1) >= 0) & (inputs.amax(dim=1) <= 1)
            return pixels.div_(torch.where(is_share, 1, 255)[:, None])
        if 1 / 2 < self.scale <= 1 and len(inputs) and inputs.max() > 1:
            is_bytes = (inputs.amax(dim=1) > 1) & (pixels == pixels.round()).all(dim=1)
            pixels.div_(torch.where(is_bytes, 255, 1)[:, None])
        return pixels.div_(self.scale)

    @property
    def planes(self) -> tuple[tuple[int, ...], bool]:
        """An image's (channels, height, width), and whether `shape` has the channels last."""
        if len(self.shape) < 3:
            return (1,) * (3 - len(self.shape)) + self.shape, False
        first, middle, last = self.shape
        if last not in (1, 3) and first < last:  # The channels come first, as in torch.
            return self.shape, False
        return (last, first, middle), True

    def as_images(self, inputs: Tensor) -> np.ndarray:
        """Flat images (m, pixels) as (m, height, width, channels): bytes, or floats up to 1."""
        is_bytes = inputs.dtype == torch.uint8 and self.scale == 255
        pixels = inputs if is_bytes else Pixels.__call__(self, inputs).clamp_(max=1).float()
        (channels, height, width), is_last = self.planes
        if is_last:
            return pixels.reshape(-1, height, width, channels).numpy(force=True)
        return pixels.reshape(-1, channels, height, width).permute(0, 2, 3, 1).numpy(force=True)

    def inputs_of(self, pictures: Contents) -> Tensor:
        """Pictures of any size and mode as flat images (m, pixels) of this shape and scale."""
        (channels, height, width), is_last = self.planes
        if len(self.shape) == 1 or channels not in (1, 3):
            raise InputError(f"This model takes arrays of shape {self.shape}, and no pictures.")
        images = torch.from_numpy(stacked(pictures, (height, width, channels)))
        flat = (images if is_last else images.permute(0, 3, 1, 2)).flatten(1)
        return flat if self.scale == 255 else flat.double() * self.scale / 255


@dataclass(frozen=True)
class Embedded(Pixels):
    """Flat images (m, pixels) become the vectors (m, width) of an embedding.

    Args:
        shape, scale: as for `Pixels`.
        embedding: what `dataset.encoder` chose.

    Example:
        >>> from spikecli.data import Resized
        >>> Embedded((2, 2), 255, Resized((1, 1, 1)))(torch.full((1, 4), 51.0)).tolist()
        [[0.2]]
    """

    embedding: Embedding

    def __call__(self, inputs: Tensor) -> Tensor:
        if not len(inputs):
            return torch.empty(0, self.embedding.width, dtype=torch.float64)
        return self.embedding(self.as_images(inputs)).to(inputs.device)


@dataclass(frozen=True)
class Units(Part):
    """A model sees x = encoder(inputs) and (y − target_mean)/target_scale.

    Args:
        input_names: the names of the inputs' columns. A category has one for each level.
        target_name: the name of what is predicted. The task names several targets.
        encoder: the map of the inputs.
        target_mean: a number, or a tensor (k,) for k targets.
        target_scale: likewise, and positive.
        task: how targets are coded and errors are measured.
        coding: how a table's columns become the inputs; None without a table.

    Example:
        >>> units = Units(("x",), target_mean=10.0, target_scale=2.0)
        >>> units.encode_target(torch.tensor([14.0])).tolist()
        [2.0]
    """

    input_names: tuple[str, ...]
    target_name: str = "y"
    encoder: Encoder = field(default_factory=Identity)
    target_mean: float | Tensor = 0.0
    target_scale: Positive | Tensor = 1.0
    task: Task = field(default_factory=Regression)
    coding: Coding | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("target_mean", "target_scale"):  # A model may be loaded onto a GPU.
            object.__setattr__(self, name, _on(getattr(self, name), torch.device("cpu")))

    @property
    def table_coding(self) -> Coding:
        """`coding`, which is also there for plain numbers."""
        return self.coding or Coding(tuple(map(Column, self.input_names)))

    @property
    def target_names(self) -> tuple[str, ...]:
        """The columns of a file that hold the targets."""
        several = self.task.targets if isinstance(self.task, Regression) else ()
        return several or (self.target_name,)

    def encode_target(self, y: Tensor) -> Tensor:
        """Targets (m,) or (m, k), from the user's units to the model's."""
        return (y - _on(self.target_mean, y.device)) / _on(self.target_scale, y.device)

    def decode_target(self, prediction: Tensor) -> Tensor:
        """The inverse of `encode_target`."""
        return _on(self.target_mean, prediction.device) + self.decode_difference(prediction)

    def decode_difference(self, difference: Tensor) -> Tensor:
        """A difference of targets (m,) or (m, k), such as the spike part, in the user's units."""
        return _on(self.target_scale, difference.device) * difference

    def encode(self, rows: Tensor | ArrayLike) -> Tensor:
        """The model's inputs (m, D) of new rows: a tensor, array, DataFrame or list of pictures."""
        names, encoder, coding = self.input_names, self.encoder, self.coding
        if isinstance(encoder, Pixels) and (pictures := as_pictures(rows, arrays=False)):
            return encoder(encoder.inputs_of(pictures))
        kinds = [column.kind for column in coding.columns] if coding else []
        if coding and kinds == ["picture"] and (pictures := as_pictures(rows, arrays=True)):
            return encoder(code_pictures(pictures, coding))
        if kinds == ["prose"] and (isinstance(rows, str) or np.asarray(rows, object).ndim == 1):
            rows = np.asarray(rows, object).reshape(-1, 1)
        if isinstance(rows, pd.DataFrame) and not isinstance(encoder, Pixels):
            return encoder(code_frame(rows, self.table_coding))
        if not isinstance(rows, Tensor):
            require_unmasked(rows, "The array")
            # NumPy would make text of all the numbers in a list that holds any.
            rows = np.asarray(rows, dtype=object if coding and isinstance(rows, list) else None)
            if coding and not _is_coded(rows, coding):
                return encoder(code_array(rows, coding))
            if isinstance(encoder, Pixels) and rows.dtype == np.uint8:
                rows = torch.tensor(np.ascontiguousarray(rows))
        inputs = rows if isinstance(rows, Tensor) else float64_tensor(rows)
        if isinstance(encoder, Pixels) and inputs.shape[1:] == encoder.shape:
            inputs = inputs.flatten(1)
        if inputs.ndim != 2 or inputs.shape[1] != len(names):
            named = ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)
            which = f"images of shape {encoder.shape}" if isinstance(encoder, Pixels) else named
            raise InputError(
                f"This model takes rows of {len(names)} inputs ({which}), "
                f"not an array of shape {tuple(inputs.shape)}."
            )
        # Pixels makes its own float64 copy, and images are too large for two.
        return encoder(inputs if isinstance(encoder, Pixels) else inputs.double())


def float64_tensor(array: ArrayLike) -> Tensor:
    """A contiguous copy, whatever the type and the layout of a user's array."""
    require_unmasked(array, "The array")
    return torch.from_numpy(np.array(array, dtype=np.float64, order="C"))


def require_unmasked(array: object, name: str) -> None:
    """Refuse a masked array, or a list of them. A conversion would use the hidden values."""
    pieces = array if isinstance(array, list | tuple) else [array]
    if masked := sum(np.ma.count_masked(piece) for piece in pieces if np.ma.is_masked(piece)):
        raise InputError(
            f"{name} has masked values ({masked:,}), and what is stored under a mask is no data. "
            "Leave those rows out, or fill the values in."
        )


def _is_coded(rows: np.ndarray, coding: Coding) -> bool:
    """Whether an array's width shows that its categories are one-hot already."""
    width = len(coding.input_names)
    return width != len(coding.columns) and rows.shape[1:] == (width,)


def _on(value: float | Tensor, device: torch.device) -> float | Tensor:
    return value.to(device) if isinstance(value, Tensor) else value
