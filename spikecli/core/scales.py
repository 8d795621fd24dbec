"""Norms that hold at any scale. In float64, the square of 1e170 is ∞ and that of 1e-170 is 0."""

import torch
from torch import Tensor


def units_of(columns: Tensor) -> Tensor:
    """A power of two (k,) near the largest value of each column of (m, k), or one for a vector.

    Dividing by it is exact, so it changes no digit of a result.
    """
    sizes = columns.abs().amax(dim=0)
    return torch.where(sizes > 0, sizes / (2 * sizes.frexp().mantissa), 1.0).nan_to_num(1.0)


def column_norms(columns: Tensor) -> Tensor:
    """The Euclidean norm (k,) of each column of (m, k), or that of a vector."""
    units = units_of(columns)
    return units * (columns / units).square().sum(dim=0).sqrt()
