"""k(x, z)·C from an expansion: its harmonics, and then its close pairs."""

import numpy as np
import torch
from torch import Tensor

from spikecli.geometry.tiles import slices
from spikecli.kernels import Kernel
from spikecli.operators.base import Operator, Request
from spikecli.operators.near.sums import NearSum, Tree
from spikecli.operators.sphere.expansion import Expansion
from spikecli.operators.sphere.far import FarSum
from spikecli.operators.tiled import column_scales

# The sums of this many columns are held at once.
_COLUMNS_AT_ONCE = 16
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
        scales = column_scales(coefficients).numpy()
        weights = np.ascontiguousarray((coefficients.numpy() / scales).T)
        product = np.empty((len(self.request.x), len(weights)))
        for some in slices(len(weights), _COLUMNS_AT_ONCE):
            sums = self._far(weights[some])
            for near in self._near:
                sums += near(weights[some])
            product[:, some] = sums.T
        return torch.from_numpy(self._peak * scales * product)

    def error(self, coefficients: Tensor) -> Tensor:
        """This is absolute. A sum over all pairs errs less where C is huge or an entry is tiny."""
        return self._error * coefficients.norm(dim=0)
