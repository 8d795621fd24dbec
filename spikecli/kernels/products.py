"""Kernel matrices and their products with vectors, in blocks of bounded memory."""

import torch
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.memory import row_blocks
from spikecli.kernels.base import Kernel


def kernel_matrix(kernel: Kernel, x: Tensor, z: Tensor) -> Tensor:
    """k(x, z), from (m, D) and (n, D) to (m, n), with no temporary of that size."""
    matrix = x.new_empty(len(x), len(z))
    for rows in row_blocks(len(x), len(z), x.device):
        matrix[rows] = _block(kernel, x[rows], z)
    return matrix


def kernel_product(kernel: Kernel, x: Tensor, z: Tensor, coefficients: Tensor) -> Tensor:
    """k(x, z)·c, from coefficients (n,) or (n, k) to (m,) or (m, k), without the matrix."""
    product = x.new_empty(len(x), *coefficients.shape[1:])
    for rows in row_blocks(len(x), len(z), x.device):
        product[rows] = _block(kernel, x[rows], z) @ coefficients
    return product


def _block(kernel: Kernel, x: Tensor, z: Tensor) -> Tensor:
    block, shape = kernel(x, z), (len(x), len(z))
    if not isinstance(block, Tensor) or block.shape != shape or block.dtype != torch.float64:
        raise InputError(f"{kernel} must return a float64 tensor of shape {shape}.")
    if not block.sum().isfinite():
        raise InputError(f"{kernel} is NaN or infinite on these inputs.")
    return block
