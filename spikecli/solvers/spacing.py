"""Bandwidths that follow from the distances between the training inputs."""

import math

import scipy  # Its subpackages load on first use.
import torch
from scipy.spatial import KDTree
from torch import Tensor

from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.kernels import Gaussian, Kernel, Laplace, Matern
from spikecli.kernels.sparse import nearest_in

THIN_LEVEL = 1e-6
_LOG_BANDWIDTHS = (-300.0, 300.0)


def thin_bandwidth(spike: Kernel, x: Tensor) -> float:
    """`gamma=auto`: the spike falls to 1e-6 at the least distance between distinct rows x."""
    if len(x) < 2:
        raise InputError("gamma=auto needs two distinct training inputs. Give a number.")
    points = x.cpu().numpy()
    gaps, _ = nearest_in(KDTree(points), points, 2)
    return bandwidth_where(spike, float(gaps[:, 1].min()), THIN_LEVEL)


def median_bandwidth(kernel: Kernel, x: Tensor) -> float:
    """`kernel.bandwidth=median`, from the median distance m between distinct rows x (n, D)."""
    if len(x) < 2:
        raise InputError("kernel.bandwidth=median needs two distinct training inputs.")
    rows = torch.as_tensor(Draw().rng("median").permutation(len(x))[:1000], device=x.device)
    median = float(torch.pdist(x[rows]).quantile(0.5))
    if isinstance(kernel, Laplace | Matern | Gaussian):
        return median**2 if isinstance(kernel, Gaussian) else median
    return bandwidth_where(kernel, median, math.exp(-1))


def typical_distance(x: Tensor) -> float:
    """The root mean square distance between two rows of x (n, D)."""
    return float((2 * x.var(dim=0).sum()).sqrt())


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
