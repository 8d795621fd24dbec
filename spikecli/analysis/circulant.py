"""An interpolant's exact variance on equally spaced points of the circle, in time n·log n.

Their kernel matrix is circulant. So the weights w that a point gives to the labels have the
transform F(x)/F(0), where F(x) is that of k(x, X), and ‖w‖² is the mean of |F(x)/F(0)|².
No solver and no fast sum takes part, which makes this a check on both.
"""

import math

import numpy as np
import torch
from scipy import special

from spikecli.core.errors import InputError, NumericalError
from spikecli.kernels import Kernel
from spikecli.kernels.structure import sphere_profile

# With x = u⁴ times half the spacing, these nodes take a logarithm at x = 0 to six digits.
_NODES, _GRADING = 16, 4


def equispaced_variance(kernel: Kernel, n: int) -> float:
    """E‖w(x)‖², the variance in units of σ², for a kernel that depends on the angle alone.

    Example:
        >>> from spikecli.kernels import Laplace
        >>> round(equispaced_variance(Laplace(), 1000), 4)
        0.6667
    """
    if (profile := sphere_profile(kernel)) is None:
        raise InputError(f"{type(kernel).__name__} is not known to depend on the angle alone.")
    places = torch.arange(n, dtype=torch.float64) - n // 2

    def powers(offset: float) -> np.ndarray:
        angles = (places + offset).abs_().mul_(math.tau / n)
        return np.abs(np.fft.fft(profile(angles).numpy())) ** 2

    at_zero = powers(0.0)
    if not at_zero.min() > 1e-26 * at_zero.max():
        raise NumericalError(f"At n={n:,} the kernel matrix is too ill-conditioned for float64.")
    nodes, weights = special.roots_sh_legendre(_NODES)
    means = [(powers(node**_GRADING / 2) / at_zero).mean() for node in nodes]
    return float(_GRADING * weights * nodes ** (_GRADING - 1) @ means)
