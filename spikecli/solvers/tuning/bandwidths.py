"""Bandwidths that follow from the distances between the training inputs."""

import math
from collections.abc import Callable
from contextlib import suppress

import scipy  # Its subpackages load on first use.
import torch
from torch import Tensor

from spikecli.core.errors import InputError, note, warn
from spikecli.geometry.distances import evenly_spaced
from spikecli.geometry.neighbours import least_distance, nearest
from spikecli.geometry.points import Points
from spikecli.geometry.spacing import median_distance, typical_distance
from spikecli.kernels import Gaussian, Kernel, Laplace, Matern
from spikecli.kernels.evaluation import evaluate, group_matrices
from spikecli.kernels.structure import radial_profile

THIN_LEVEL = 1e-6
# The points' density is taken at so many of them, from so many neighbours.
_DENSITY_SAMPLE, _DENSITY_NEIGHBOURS = 61, 32
# Balls of the least distance around n random points cover about 2/n of the domain, and more than
# this over n once in 20,000 draws.
_BEYOND_CHANCE = 20
_LOG_BANDWIDTHS = (-300.0, 300.0)
# So many points' neighbours are sought, and the kernel is taken at so many of those pairs.
_SAMPLE, _TYPICAL_PAIRS = 509, 5
# A kernel that keeps this share of its peak between typical points still averages over them all.
_FAR_REACHING = 0.1
# A bandwidth that was asked for gets a warning only well beyond the half-width: the paper's own
# figures come near it.
_DEGENERATE = math.exp(-1)
_MISSES = "a typical point's nearest neighbour lies beyond the kernel's half-width"


def thin_bandwidth(spike: Kernel, x: Points) -> float:
    """`gamma=auto`: spikes that join no two of the distinct points x, and that new points miss.

    The spike falls to 1e-6 at the least distance between the points. For random points its total
    volume then vanishes like 1/n, but on a grid it would stay a fixed share. There the spike falls
    to 1/e within a radius that 1/(2n) of the new points come as near as.
    """
    if (n := len(x)) < 2:
        raise InputError("gamma=auto needs two distinct training inputs. Give a number.")
    least = least_distance(x)
    bandwidth = bandwidth_where(spike, least, THIN_LEVEL)
    count = min(_DENSITY_NEIGHBOURS, n - 1)
    gaps = nearest(evenly_spaced(x.values, _DENSITY_SAMPLE), x, count + 1)[0][:, 1:]
    # Levina and Bickel's estimate of the dimension d. A ball then holds count·(r/gap)^d points.
    spread = float((gaps[:, -1:] / gaps[:, :-1]).log().mean())
    d = max(1, round(min(x.values.shape[1], 1 / spread))) if spread > 0 else x.values.shape[1]
    within = count * float((least / gaps[:, -1]).pow(d).mean())
    if not n * within > _BEYOND_CHANCE:
        return bandwidth
    radius = least * (2 * n * within) ** (-1 / d)
    return min(bandwidth, bandwidth_where(spike, radius, math.exp(-1)))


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


def adaptive_bandwidth(kernel: Kernel, x: Points) -> float:
    """`kernel.bandwidth=adaptive`: the kernel's own, or the median rule's if that is too narrow."""
    usual = kernel.arguments()["bandwidth"]
    if not _misses_neighbours(kernel, x):
        return float(usual)
    note(  # Without the value, which is a metric, so that all repeats share one note.
        f"kernel.bandwidth follows the median rule, since at the usual {usual:g} {_MISSES}. "
        "kernel.bandwidth=auto may do better still."
    )
    return median_bandwidth(kernel, x.values)


def warn_if_too_narrow(kernel: Kernel, x: Points) -> None:
    """Name a bandwidth at which the kernel joins neither neighbours nor typical points."""
    sample = evenly_spaced(x.values, 16)
    is_far_reaching = _correlations(evaluate(kernel, sample, sample)).median() >= _FAR_REACHING
    if not is_far_reaching and _misses_neighbours(kernel, x, _DEGENERATE):
        warn(
            f"kernel.bandwidth={kernel.arguments()['bandwidth']} is too narrow for these inputs: "
            f"{_MISSES}, so predictions shrink towards a constant. Try kernel.bandwidth=median "
            "or auto."
        )


def _misses_neighbours(kernel: Kernel, x: Points, level: float = 0.5) -> bool:
    """Whether the kernel is below `level` of its peak at a typical point's nearest neighbour."""
    if len(x) < 2:
        return False
    gaps, pairs = nearest(evenly_spaced(x.values, _SAMPLE), x, 2)
    # The mean, since the isolated points make much of the error, and a median would ignore them.
    typical = (gaps[:, 1] - gaps[:, 1].mean()).abs().argsort()[:_TYPICAL_PAIRS]
    matrices = group_matrices(kernel, x.values[pairs[typical]])
    return bool(_correlations(matrices)[:, 0, 1].median() < level)


def _correlations(matrices: Tensor) -> Tensor:
    """k(x, z)/√(k(x, x)·k(z, z)), from kernel matrices (…, m, m)."""
    roots = matrices.diagonal(dim1=-2, dim2=-1).sqrt()
    return matrices / roots[..., None] / roots[..., None, :]


def bandwidth_family(kernel: Kernel, x: Tensor) -> Callable[[float], Kernel]:
    """From p to the kernel that halves at 2^p times the typical distance between the rows x.

    A user's kernel need not be radial, nor fall to half. Then that distance is its bandwidth.
    """
    scale = typical_distance(x)
    first, second = scale, 2 * scale
    if radial_profile(kernel):
        with suppress(InputError):
            first, second = [bandwidth_where(kernel, at, 0.5) for at in (first, second)]
    return lambda power: kernel.replace(bandwidth=first * (second / first) ** power)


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
