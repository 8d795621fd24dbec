"""What all embeddings share, and the simplest one."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Count
from spikecli.core.parts import Part

Medium = Literal["picture", "prose", "vector"]
# A picture's file, a text, or an array: a vector, or the pixels (height, width, channels).
Content = Path | str | np.ndarray
Contents = Sequence[Any] | np.ndarray


class Embedding(Part, ABC):
    """A map from pictures, texts or lists of numbers to vectors of `width` numbers.

    Example:
        >>> class Length(Embedding):
        ...     width = 1
        ...     def __call__(self, contents):
        ...         return torch.tensor([[float(len(text))] for text in contents])
        >>> Length()(["spike", "signal"]).tolist()
        [[5.0], [6.0]]
    """

    @abstractmethod
    def __call__(self, contents: Contents) -> Tensor:
        """The vectors (m, width) of m ≥ 1 contents, in float64."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The length of the vectors."""


@dataclass(frozen=True)
class Vectors(Embedding):
    """Lists of numbers, taken as they are.

    Args:
        length: how many numbers each list has.

    Example:
        >>> Vectors(2)([np.array([3, 4])]).tolist()
        [[3.0, 4.0]]
    """

    length: Count

    def __call__(self, contents: Contents) -> Tensor:
        return torch.from_numpy(np.stack(list(contents), dtype=np.float64))

    @property
    def width(self) -> int:
        return self.length


def digest_of(content: Content) -> bytes:
    """The SHA-256 of a file's bytes, of a text, or of an array with its shape and type."""
    if isinstance(content, Path):
        with content.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    if isinstance(content, str):
        return hashlib.sha256(content.encode(errors="surrogatepass")).digest()
    return hashlib.sha256(f"{content.shape}{content.dtype}".encode() + content.tobytes()).digest()


def fingerprint(content: Content) -> float:
    """A number that equal contents share, and by which the copies among rows are found."""
    return float(int.from_bytes(digest_of(content)[:6]))
