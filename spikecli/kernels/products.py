"""Kernel matrices and their products with vectors, each term by the fastest way that is exact.

A thin spike is a sparse matrix, a built-in kernel is fused (numba on the CPU, Triton on CUDA), and
everything else goes through blocks of torch. On the sphere, a radial kernel's product goes through
harmonics where that is quicker. The choice depends on the arguments alone.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from spikecli.core.memory import row_blocks
from spikecli.kernels.base import Kernel
from spikecli.kernels.blocked import block, blocked_product, require_finite
from spikecli.kernels.formulas import Formula, formula_of
from spikecli.kernels.sparse import sparse_matrix, sparse_product
from spikecli.kernels.sphere.expansion import DOUBLE
from spikecli.kernels.sphere.plan import plan_product

# Below these amounts of work, counted in Laplace kernel values from torch, it does not pay to
# build a tree, to load numba, or to compile with Triton.
SPARSE_FROM = 2**18
FUSED_FROM = {"cpu": 2**21, "cuda": 2**26}
# An entry from harmonics is summed again over its pairs if it may err by this share of itself.
_ENTRY_ACCURACY = 1e-7
# Points are taken this many at a time, which bounds the copies that are made of them.
_ROWS_AT_ONCE = 2**20
# A block that is built for several columns of coefficients should outweigh the threads' start.
_BUILT_ENTRIES = 2**24


def kernel_matrix(kernel: Kernel, x: Tensor, z: Tensor) -> Tensor:
    """k(x, z), from (m, D) and (n, D) to (m, n), with no temporary of that size."""
    return _matrix(kernel, x, z, whole=x)


def gram_rows(kernel: Kernel, x: Tensor, rows: Tensor) -> Tensor:
    """k(x[rows], x). It is fused if `Gram` is, which has then paid for loading the compiler."""
    return _matrix(kernel, x[rows], x, whole=x)


def kernel_product(kernel: Kernel, x: Tensor, z: Tensor, coefficients: Tensor) -> Tensor:
    """k(x, z)·c, from coefficients (n,) or (n, k) to (m,) or (m, k), without the matrix."""
    product = x.new_zeros(len(x), *coefficients.shape[1:])
    for start in range(0, len(x), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        for weight, part, _ in kernel.terms():
            product[rows].add_(_term_product(part, x[rows], z, coefficients), alpha=weight)
    return product


def sparse_term(kernel: Kernel, x: Tensor, z: Tensor) -> csr_array | None:
    """The matrix of one term, if k(x, z) is to be sparse."""
    is_eligible = len(x) * len(z) >= SPARSE_FROM and _are_plain(x, z)
    return sparse_matrix(kernel, x, z) if is_eligible else None


def fused_formula(kernel: Kernel, x: Tensor, z: Tensor) -> Formula | None:
    """The formula of one term, if k(x, z) is to be fused."""
    formula, device = formula_of(kernel), x.device.type
    if formula is None or not _are_plain(x, z):
        return None
    if x.shape[1] != z.shape[1] or len(x) * len(z) * formula.cost < FUSED_FROM[device]:
        return None
    is_at_hand = device == "cpu" or (find_spec("triton") and backend(x.device).works_on(x.device))
    return formula if is_at_hand else None


def _matrix(kernel: Kernel, x: Tensor, z: Tensor, whole: Tensor) -> Tensor:
    matrix = _zeros(len(x), len(z), x.device)
    for weight, part, _ in kernel.terms():
        if (sparse := sparse_term(part, x, z)) is not None:
            entries = sparse.tocoo()
            places = tuple(torch.as_tensor(axis, device=x.device).long() for axis in entries.coords)
            matrix[places] += weight * torch.as_tensor(entries.data, device=x.device)
        elif formula := fused_formula(part, whole, z):
            backend(x.device).add_matrix(formula, weight, x, z, matrix)
            require_finite(part, matrix)
        else:
            for rows in row_blocks(len(x), len(z), x.device):
                matrix[rows].add_(block(part, x[rows], z), alpha=weight)
    return matrix


def _term_product(kernel: Kernel, x: Tensor, z: Tensor, coefficients: Tensor) -> Tensor:
    if (sparse := sparse_term(kernel, x, z)) is not None:
        return sparse_product(sparse, coefficients)
    formula = fused_formula(kernel, x, z)
    if formula is None:
        return blocked_product(kernel, x, z, coefficients)
    if coefficients.ndim == 1:
        return require_finite(kernel, _fused_product(formula, x, z, coefficients))
    pieces = x.split(max(1, _BUILT_ENTRIES // len(z)))
    return torch.cat([kernel_matrix(kernel, piece, z) @ coefficients for piece in pieces])


def _fused_product(formula: Formula, x: Tensor, z: Tensor, coefficients: Tensor) -> Tensor:
    over_pairs = backend(x.device).product
    # For one product, harmonics must save half the time to be worth loading their code.
    plan = plan_product(formula, x, z, DOUBLE, budget=len(x) * len(z) / 2)
    if plan is None:
        return over_pairs(formula, x, z, coefficients)
    from spikecli.kernels.sphere.product import SphereProduct, tree_of

    expanded = SphereProduct(plan.expansion, tree_of(x), tree_of(z))
    product = expanded(coefficients)
    is_doubtful = _ENTRY_ACCURACY * product.abs() < expanded.error(coefficients)
    if is_doubtful.any():
        product[is_doubtful] = over_pairs(formula, x[is_doubtful], z, coefficients)
    return product


def _are_plain(*points: Tensor) -> bool:
    """Only torch itself can carry a gradient."""
    return all(x.dtype == torch.float64 and not x.requires_grad for x in points)


def backend(device: torch.device) -> ModuleType:
    return import_module(f"spikecli.kernels.fused_{device.type}")


def _zeros(rows: int, columns: int, device: torch.device) -> Tensor:
    if device.type == "cpu":  # NumPy asks for huge pages, and leaves the zeroing to the first use.
        return torch.from_numpy(np.zeros((rows, columns)))
    return torch.zeros(rows, columns, dtype=torch.float64, device=device)
