"""From torch's columns of coefficients to the rows that the compiled sums take, and back."""

from collections.abc import Callable

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from spikecli.geometry.tiles import slices
from spikecli.operators.tiled import column_scales

# The sums of this many columns are held at once.
_COLUMNS_AT_ONCE = 16


def by_columns(sums: Callable[[ndarray], ndarray], coefficients: Tensor) -> Tensor:
    """From (n, k) to (m, k), by a linear map from (·, n) to (·, m) that may be float32."""
    scales = column_scales(coefficients).numpy()
    weights = np.ascontiguousarray((coefficients.numpy() / scales).T)
    rows = np.concatenate([sums(weights[some]) for some in slices(len(weights), _COLUMNS_AT_ONCE)])
    return torch.from_numpy(np.multiply(rows.T, scales, order="C"))
