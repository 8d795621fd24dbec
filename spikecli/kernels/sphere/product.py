"""k(x, z)·c from an expansion: its harmonics, and then its close pairs."""

import numpy as np
import torch
from torch import Tensor

from spikecli.kernels.sphere.expansion import Expansion
from spikecli.kernels.sphere.far import FarSum
from spikecli.kernels.sphere.near import NearSum, Tree


def tree_of(x: Tensor) -> Tree:
    """The tree of points (n, 3), or of points (n, 2) as the equator."""
    return Tree.build(np.pad(x.numpy(), ((0, 0), (0, 3 - x.shape[1]))))


class SphereProduct:
    """From coefficients (n,) to k(x, z)·c (m,), both float64, in the expansion's precision."""

    def __init__(self, expansion: Expansion, x: Tree, z: Tree) -> None:
        self._error = expansion.error + 4 * float(np.finfo(expansion.precision.dtype).eps)
        self._far, self._near = FarSum(expansion, x.rows, z.rows), NearSum(expansion, x, z)

    def __call__(self, coefficients: Tensor) -> Tensor:
        size = float(np.abs(coefficients.numpy()).max()) or 1.0
        weights = coefficients.numpy() / size
        return torch.from_numpy(size * (self._far(weights) + self._near(weights)))

    def error(self, coefficients: Tensor) -> float:
        """About the most that an entry errs, besides some roundings of the product's own size.

        This is absolute. A sum over all pairs errs less where c is huge or an entry is tiny.
        """
        return self._error * float(coefficients.double().norm())
