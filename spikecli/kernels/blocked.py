"""Kernel values from plain torch calls, a block at a time: the way that suits every kernel."""

import torch
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.memory import row_blocks
from spikecli.kernels.base import Kernel
from spikecli.kernels.formulas import formula_of
from spikecli.kernels.radial import Radial, distances

_DIAGONAL_BLOCK = 128


def block(kernel: Kernel, x: Tensor, z: Tensor) -> Tensor:
    """kernel(x, z), checked, since the kernel may be a user's."""
    values, shape = kernel(x, z), (len(x), len(z))
    if not isinstance(values, Tensor) or values.shape != shape or values.dtype != torch.float64:
        raise InputError(f"{kernel} must return a float64 tensor of shape {shape}.")
    return require_finite(kernel, values)


def require_finite(kernel: Kernel, values: Tensor) -> Tensor:
    if not values.sum().isfinite():
        raise InputError(f"{kernel} is NaN or infinite on these inputs.")
    return values


def blocked_product(kernel: Kernel, x: Tensor, z: Tensor, coefficients: Tensor) -> Tensor:
    """k(x, z)·c, from coefficients (n,) or (n, k) to (m,) or (m, k)."""
    product = x.new_empty(len(x), *coefficients.shape[1:])
    for rows in row_blocks(len(x), len(z), x.device):
        product[rows] = block(kernel, x[rows], z) @ coefficients
    return product


def kernel_diagonal(kernel: Kernel, x: Tensor) -> Tensor:
    """k(xᵢ, xᵢ), from (n, D) to (n,)."""
    if _is_batched(kernel):
        return group_matrices(kernel, x[:, None])[:, 0, 0]
    pieces = x.split(_DIAGONAL_BLOCK)
    return torch.cat([block(kernel, piece, piece).diagonal().clone() for piece in pieces])


def group_matrices(kernel: Kernel, groups: Tensor) -> Tensor:
    """The kernel matrix within each of many small groups, from (g, k, D) to (g, k, k)."""
    terms = kernel.terms()
    is_radial = any(_is_radial(part) for _, part, _ in terms)
    r = distances(groups, groups) if is_radial else groups
    matrices = groups.new_zeros(len(groups), groups.shape[1], groups.shape[1])
    for weight, part, _ in terms:
        if isinstance(part, Radial) and _is_radial(part):
            values = part.profile(r)
        elif formula_of(part):
            values = torch.vmap(part)(groups, groups)
        else:
            values = torch.stack([block(part, group, group) for group in groups])
        matrices.add_(values, alpha=weight)
    return require_finite(kernel, matrices)


def _is_radial(kernel: Kernel) -> bool:
    return type(kernel).__call__ is Radial.__call__


def _is_batched(kernel: Kernel) -> bool:
    return all(_is_radial(part) or formula_of(part) for _, part, _ in kernel.terms())
