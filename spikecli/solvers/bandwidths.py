"""Bandwidths that follow from the distances between the training inputs."""

import math

import scipy  # Its subpackages load on first use.
import torch
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.geometry.neighbours import least_distance
from spikecli.geometry.points import Points
from spikecli.geometry.spacing import median_distance
from spikecli.kernels import Gaussian, Kernel, Laplace, Matern

THIN_LEVEL = 1e-6
_LOG_BANDWIDTHS = (-300.0, 300.0)


def thin_bandwidth(spike: Kernel, x: Points) -> float:
    """`gamma=auto`: the spike falls to 1e-6 at the least distance between the distinct points x."""
    if len(x) < 2:
        raise InputError("gamma=auto needs two distinct training inputs. Give a number.")
    return bandwidth_where(spike, least_distance(x), THIN_LEVEL)


def median_bandwidth(kernel: Kernel, x: Tensor) -> float:
    """`kernel.bandwidth=median`, from the median distance m between the distinct rows x (n, D).

    It is m for Laplace and Matérn, and m² for the Gaussian. Any other kernel gets the bandwidth at
    which it falls to 1/e at the distance m, as Laplace and the Gaussian do.
    """
    if len(x) < 2:
        raise InputError("kernel.bandwidth=median needs two distinct training inputs.")
    median = median_distance(x)
    if isinstance(kernel, Laplace | Matern | Gaussian):
        return median**2 if isinstance(kernel, Gaussian) else median
    return bandwidth_where(kernel, median, math.exp(-1))


def bandwidth_where(kernel: Kernel, distance: float, level: float) -> float:
    """The bandwidth at which the kernel falls to `level` times its peak at this distance."""
    points = torch.tensor([[0.0], [distance]], dtype=torch.float64)

    def excess(log_bandwidth: float) -> float:
        peak, value = kernel.replace(bandwidth=math.exp(log_bandwidth))(points[:1], points)[0]
        return float(value / peak) - level

    try:
        return math.exp(scipy.optimize.brentq(excess, *_LOG_BANDWIDTHS, xtol=1e-12))
    except (ValueError, ArithmeticError) as error:
        raise InputError(
            f"'auto' found no bandwidth at which {type(kernel).__name__} falls to {level:g} of "
            f"its peak at the distance {distance:.3g}. Give a number."
        ) from error
