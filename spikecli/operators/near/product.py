"""k(x, z)·C as a sum of compiled parts: harmonics, grids and close pairs. It imports numba."""

from collections.abc import Callable

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from spikecli.core.scales import units_of
from spikecli.geometry.tiles import slices
from spikecli.kernels import Kernel
from spikecli.operators.base import Operator, Request
from spikecli.operators.near.sums import Tree

#: The rows of x and of z that a sum takes, and the sum, from (k, their z) to (k, their x).
PartialSum = tuple[ndarray | slice, ndarray | slice, Callable[[ndarray], ndarray]]

# The sums of this many columns are held at once.
_COLUMNS_AT_ONCE = 16


class FastSum(Operator):
    """`peak` times the sum of `parts`, which miss no value of k/peak by more than `entry_error`."""

    def __init__(
        self,
        kernel: Kernel,
        request: Request,
        peak: float,
        parts: list[PartialSum],
        entry_error: float,
    ) -> None:
        super().__init__(kernel, request)
        self.peak, self.parts, self.entry_error = peak, parts, entry_error

    def matmul(self, coefficients: Tensor) -> Tensor:
        scales = units_of(coefficients).numpy()  # A part may be float32.
        weights = np.ascontiguousarray((coefficients.numpy() / scales).T)
        total = np.zeros((len(weights), len(self.request.x)))
        for some in slices(len(weights), _COLUMNS_AT_ONCE):
            for rows, columns, part in self.parts:
                total[some, rows] += part(weights[some, columns])
        return torch.from_numpy(np.multiply(total.T, scales, order="C")).mul_(self.peak)

    def error(self, coefficients: Tensor) -> Tensor:
        """This is absolute. A sum over all pairs errs less where C is huge or an entry is tiny."""
        return self.peak * self.entry_error * Tree.of(self.request.z).coherent_norms(coefficients)
