"""Kernels in float64 torch. They compose: `Laplace(1.0) + rho * Spike(Laplace(gamma))`."""

from spikecli.kernels.base import Kernel, Scaled, Spike, Sum, Term
from spikecli.kernels.neural import ReluNNGP, ReluNTK
from spikecli.kernels.products import kernel_matrix, kernel_product
from spikecli.kernels.radial import Dirac, Gaussian, Laplace, Matern, Radial, distances

__all__ = [
    "Dirac",
    "Gaussian",
    "Kernel",
    "Laplace",
    "Matern",
    "Radial",
    "ReluNNGP",
    "ReluNTK",
    "Scaled",
    "Spike",
    "Sum",
    "Term",
    "distances",
    "kernel_matrix",
    "kernel_product",
]
