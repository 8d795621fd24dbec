"""A kernel's matrix and its products, for whoever needs one of them once.

These two hand the work to `spikecli.operators`, which is built on this package.
"""

from torch import Tensor

from spikecli.geometry.points import Points
from spikecli.kernels.base import Kernel


def kernel_matrix(kernel: Kernel, x: Tensor, z: Tensor) -> Tensor:
    """k(x, z), by the quickest way, and with no temporary of its size.

    Args:
        kernel: k.
        x: points of shape (m, D), in float64.
        z: points of shape (n, D). If this is x itself, each pair may be computed only once.

    Returns:
        The matrix, of shape (m, n), on the points' device.

    Example:
        >>> import torch
        >>> from spikecli.kernels import Dirac
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> kernel_matrix(2 * Dirac(), x, x).tolist()
        [[2.0, 0.0], [0.0, 2.0]]
    """
    from spikecli.operators import matrix_of

    columns = Points(z)
    return matrix_of(kernel, columns if x is z else Points(x), columns)


def kernel_product(kernel: Kernel, x: Tensor, z: Tensor, coefficients: Tensor) -> Tensor:
    """k(x, z)·C, by the quickest way, and without the matrix.

    Args:
        kernel: k.
        x: points of shape (m, D), in float64.
        z: points of shape (n, D).
        coefficients: C, of shape (n,) or (n, k).

    Returns:
        The product, of shape (m,) or (m, k).

    Example:
        >>> import torch
        >>> from spikecli.kernels import Dirac
        >>> z = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> kernel_product(Dirac(), z[1:], z, z.new_tensor([[1, 2], [3, 4]])).tolist()
        [[3.0, 4.0]]
    """
    from spikecli.operators import product_of

    return product_of(kernel, x, Points(z), coefficients)
