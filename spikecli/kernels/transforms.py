"""A kernel on transformed inputs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from spikecli.data import Encoder
from spikecli.kernels.base import Kernel, Term

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs


@dataclass(frozen=True)
class Transformed(Kernel):
    """k(t(x), t(z)). It is summed as quickly as k is on the transformed points.

    Args:
        kernel: k.
        transform: t, such as `Standardize` for a scale on each column, or `BallToCap`.

    Example:
        >>> import torch
        >>> from spikecli.data import Standardize
        >>> from spikecli.kernels import Laplace
        >>> kernel = Transformed(Laplace(), Standardize(mean=(0, 0), scale=(1, 1e9)))
        >>> x = torch.tensor([[0.0, 0.0], [0.0, 5.0]], dtype=torch.float64)
        >>> kernel(x, x).round(decimals=6).tolist()  # The second column hardly counts.
        [[1.0, 1.0], [1.0, 1.0]]
    """

    kernel: Kernel
    transform: Encoder

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.kernel(self.transform(x), self.transform(z))

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        return self.kernel.enclose(pairs.transformed(self.transform))

    def terms(self) -> list[Term]:
        return [
            term._replace(kernel=Transformed(term.kernel, self.transform))
            for term in self.kernel.terms()
        ]
