"""k(x, z)·C from an expansion: its harmonics, and then its close pairs."""

import numpy as np
import torch
from torch import Tensor

from spikecli.geometry.points import Points
from spikecli.geometry.tiles import slices
from spikecli.kernels import Kernel
from spikecli.operators.base import Operator, Request
from spikecli.operators.sphere.expansion import Expansion
from spikecli.operators.sphere.far import FarSum
from spikecli.operators.sphere.near import NearSum, Tree
from spikecli.operators.tiled import column_scales

# The sums of this many columns are held at once.
_COLUMNS_AT_ONCE = 16


class Harmonics(Operator):
    """It computes in the expansion's precision."""

    summation = "harmonics"

    def __init__(self, kernel: Kernel, request: Request, expansion: Expansion) -> None:
        super().__init__(kernel, request)
        dtype, x, z = expansion.precision.dtype, _tree(request.x), _tree(request.z)
        self.is_single, self._peak = dtype is np.float32, expansion.peak
        self._error = expansion.peak * (expansion.error + 4 * float(np.finfo(dtype).eps))
        self._far, self._near = FarSum(expansion, x.rows, z.rows), NearSum(expansion, x, z)

    def matmul(self, coefficients: Tensor) -> Tensor:
        scales = column_scales(coefficients).numpy()
        weights = np.ascontiguousarray((coefficients.numpy() / scales).T)
        product = np.empty((len(self.request.x), len(weights)))
        for some in slices(len(weights), _COLUMNS_AT_ONCE):
            product[:, some] = (self._far(weights[some]) + self._near(weights[some])).T
        return torch.from_numpy(self._peak * scales * product)

    def error(self, coefficients: Tensor) -> Tensor:
        """This is absolute. A sum over all pairs errs less where C is huge or an entry is tiny."""
        return self._error * coefficients.norm(dim=0)


def _tree(points: Points) -> Tree:
    """The tree of points (n, 3), or of points (n, 2) as the equator."""
    x = points.values.numpy()
    return points.derived(("sphere",), lambda: Tree.build(np.pad(x, ((0, 0), (0, 3 - x.shape[1])))))
