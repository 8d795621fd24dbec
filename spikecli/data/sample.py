"""Rows of data: as a file holds them, and as a task has coded them."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

# Numbers (m,) or (m, k) as a tensor, or class labels (m,) as an array of text.
Answers = Tensor | np.ndarray


@dataclass(frozen=True, eq=False)
class Rows:
    """Inputs (m, columns), their answers if there are any, and where each row came from.

    `origins` is named for what it counts: a file's `line` from 1, or an array's `index` from 0.
    The other fields are as in a `Sample`. Rows unpack as `inputs, y, origins`.
    """

    inputs: Tensor
    y: Answers | None
    origins: pd.Index
    cells: pd.DataFrame | None = None
    identifiers: pd.DataFrame | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    is_seen: np.ndarray | None = None
    contents: pd.DataFrame | None = None
    weights: Tensor | None = None

    def __getitem__(self, index: int) -> Any:
        return (self.inputs, self.y, self.origins)[index]

    @property
    def lines(self) -> np.ndarray:
        """The origins (m,) as an array."""
        return self.origins.to_numpy()

    @property
    def is_labelled(self) -> np.ndarray:
        """Which rows (m,) have their answers. Among new rows, a missing one is NaN or ""."""
        if isinstance(self.y, Tensor):
            return ~self.y.isnan().reshape(len(self.y), -1).any(dim=1).numpy()
        return np.zeros(len(self.inputs), bool) if self.y is None else np.asarray(self.y != "")

    def labelled(self, y: Tensor, labels: np.ndarray | None = None) -> "Sample":
        """These rows with their answers coded as `y`."""
        shared: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(Rows)}
        shared.update(y=y, labels=labels)
        return Sample(**shared)

    def take(self, rows: np.ndarray) -> "Rows":
        """The rows at these positions."""
        return Rows(*(_take(getattr(self, field.name), rows) for field in fields(Rows)))


@dataclass(frozen=True, eq=False)
class Sample:
    """Labelled points in the user's units, on the CPU.

    Args:
        inputs: (m, columns), in float64. Images keep their own type, such as bytes.
        y: (m,) for one target, (m, k) for several, and one-hot (m, classes) for classes. A class
            that the training rows lack is a row of zeros.
        truth: f* (m,), or for classes their probabilities (m, classes); synthetic data only.
        noise_variance: Var(ε | x), (m,); synthetic regression only.
        labels: for classes, the labels (m,) as text.
        clean_labels: the labels (m,) before any noise, where they are known.
        origins: each row's line in its file, or its index among the images.
        weights: positive, of shape (m,). A row of weight w counts as w equal rows, and the spike
            at an input has the height rho over its rows' mean weight.
        cells: a file's input columns as they were written, if the inputs are coded or imputed.
        identifiers: a file's columns that name its rows, as text. They are no inputs.
        groups: a number (m,) for each row. Rows with one number are copies, or of one subject, and
            validation leaves them out together. None: each row is left out alone, even where
            other rows have its inputs.
        times: each row's time (m,), if validation must hold out the latest rows.
        is_seen: which rows (m,) of a user's own test set are copies of training rows, if any are.
        contents: by column, the paths of pictures, the texts or the vectors behind the inputs.

    Example:
        >>> import torch
        >>> sample = Sample(torch.zeros(3, 2), torch.tensor([5.0, 6.0, 7.0]))
        >>> sample.take(np.array([2, 0])).y.tolist()
        [7.0, 5.0]
    """

    inputs: Tensor
    y: Tensor
    truth: Tensor | None = None
    noise_variance: Tensor | None = None
    labels: np.ndarray | None = None
    clean_labels: np.ndarray | None = None
    origins: pd.Index | None = None
    weights: Tensor | None = None
    cells: pd.DataFrame | None = None
    identifiers: pd.DataFrame | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    is_seen: np.ndarray | None = None
    contents: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_flipped(self) -> np.ndarray | None:
        """Which labels (m,) the noise has changed, if that is known."""
        return None if self.clean_labels is None else np.asarray(self.labels != self.clean_labels)

    @property
    def rows(self) -> Rows:
        """These points as the user gave them: with labels for classes, and each with a number."""
        origins = pd.RangeIndex(len(self), name="index") if self.origins is None else self.origins
        answers = self.y if self.labels is None else self.labels
        shared: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(Rows)}
        shared.update(y=answers, origins=origins)
        return Rows(**shared)

    def take(self, rows: np.ndarray | slice) -> "Sample":
        """The rows at these positions."""
        return Sample(*(_take(getattr(self, field.name), rows) for field in fields(Sample)))


def _take(values: Any, rows: np.ndarray | slice) -> Any:
    if isinstance(values, pd.DataFrame):
        return values.iloc[rows]
    return None if values is None else values[rows]
