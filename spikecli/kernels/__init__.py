"""Kernels in float64 torch. They compose: `Laplace(1.0) + rho * Spike(Laplace(gamma))`.

A kernel says what it is. How it is summed is the business of `spikecli.operators`.
"""

from spikecli.geometry.distances import distances
from spikecli.kernels.base import Kernel, Product, Scaled, Spike, Sum, Term
from spikecli.kernels.features import FeatureKernel, LinearKernel, Polynomial, RandomKernel
from spikecli.kernels.learned import Learned, Ranges
from spikecli.kernels.modulated import Modulated
from spikecli.kernels.multiscale import Multiscale
from spikecli.kernels.neural import ReluNNGP, ReluNTK
from spikecli.kernels.radial import Dirac, Gaussian, Laplace, Matern, Radial
from spikecli.kernels.spectral import Spectral
from spikecli.kernels.transforms import Transformed
from spikecli.kernels.views import Cycles, EqualArea, Warp
from spikecli.kernels.zonal import Zonal

__all__ = [
    "Cycles",
    "Dirac",
    "EqualArea",
    "FeatureKernel",
    "Gaussian",
    "Kernel",
    "Laplace",
    "Learned",
    "LinearKernel",
    "Matern",
    "Modulated",
    "Multiscale",
    "Polynomial",
    "Product",
    "Radial",
    "RandomKernel",
    "Ranges",
    "ReluNNGP",
    "ReluNTK",
    "Scaled",
    "Spectral",
    "Spike",
    "Sum",
    "Term",
    "Transformed",
    "Warp",
    "Zonal",
    "distances",
]
