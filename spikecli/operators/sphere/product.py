"""k(x, z)·C from an expansion: its harmonics, and then its close pairs."""

import numpy as np
from torch import Tensor

from spikecli.kernels import Kernel
from spikecli.operators.base import Operator, Request
from spikecli.operators.near.columns import by_columns
from spikecli.operators.near.sums import NearSum, Tree
from spikecli.operators.sphere.expansion import Expansion
from spikecli.operators.sphere.far import FarSum

# The harmonics are float64 in either precision, and take more steps than the close pairs.
_HARMONICS_ROUNDING = 1e-15


class Harmonics(Operator):
    """Its error is that of the expansion's precision."""

    summation = "harmonics"

    def __init__(self, kernel: Kernel, request: Request, expansion: Expansion) -> None:
        super().__init__(kernel, request)
        dtype, x, z = expansion.precision.dtype, Tree.of(request.x), Tree.of(request.z)
        self.is_single, self._peak = dtype is np.float32, expansion.peak
        rounding = _HARMONICS_ROUNDING + 4 * float(np.finfo(dtype).eps)
        self._error = expansion.peak * (expansion.error + rounding)
        self._far = FarSum(expansion, x.rows, z.rows)
        self._near = [
            NearSum(each, expansion.radius, dtype, x, z) for each in expansion.corrections
        ]

    def matmul(self, coefficients: Tensor) -> Tensor:
        def sums(weights: np.ndarray) -> np.ndarray:
            return sum((near(weights) for near in self._near), self._far(weights))

        return by_columns(sums, coefficients).mul_(self._peak)

    def error(self, coefficients: Tensor) -> Tensor:
        """This is absolute. A sum over all pairs errs less where C is huge or an entry is tiny."""
        return self._error * Tree.of(self.request.z).coherent_norms(coefficients)
