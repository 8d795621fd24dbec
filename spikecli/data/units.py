"""The map between data as the user sees them and the space that a model is fitted in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spikecli.core.checks import Positive
from spikecli.core.errors import InputError
from spikecli.core.model import Model, Split
from spikecli.core.parts import Part


class Encoder(Part, ABC):
    @abstractmethod
    def __call__(self, inputs: Tensor) -> Tensor:
        """Map the user's inputs (m, columns) to a model's inputs (m, D), row by row."""


@dataclass(frozen=True)
class Identity(Encoder):
    def __call__(self, inputs: Tensor) -> Tensor:
        return inputs


@dataclass(frozen=True)
class Units(Part):
    """A model sees x = encoder(inputs) and (y − target_mean)/target_scale."""

    input_names: tuple[str, ...]
    target_name: str = "y"
    encoder: Encoder = field(default_factory=Identity)
    target_mean: float = 0.0
    target_scale: Positive = 1.0

    def encode_target(self, y: Tensor) -> Tensor:
        return (y - self.target_mean) / self.target_scale

    def decode_target(self, prediction: Tensor) -> Tensor:
        return self.target_mean + self.target_scale * prediction


@dataclass(frozen=True)
class Predictor(Model):
    """A model that takes and gives the user's units. The target's mean counts as signal."""

    model: Model
    units: Units

    def split(self, x: Tensor | ArrayLike) -> Split:
        signal, spike = self.model.split(self._encode(x))
        return Split(self.units.decode_target(signal), self.units.target_scale * spike)

    def predict(self, x: Tensor | ArrayLike) -> Tensor:
        return self.units.decode_target(self.model.predict(self._encode(x)))

    def _encode(self, rows: Tensor | ArrayLike) -> Tensor:
        inputs = rows if isinstance(rows, Tensor) else float64_tensor(rows)
        names = self.units.input_names
        if inputs.ndim != 2 or inputs.shape[1] != len(names):
            raise InputError(
                f"This model takes rows of {len(names)} inputs ({', '.join(names)}), "
                f"not an array of shape {tuple(inputs.shape)}."
            )
        return self.units.encoder(inputs.double())


def float64_tensor(array: ArrayLike) -> Tensor:
    """A contiguous copy, whatever the type and the layout of a user's array."""
    return torch.from_numpy(np.array(array, dtype=np.float64, order="C"))
