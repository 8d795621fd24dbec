"""The choice of a ridge, and of the smooth kernel's bandwidth, from the training data alone."""

import math
from typing import NamedTuple

import torch
from scipy import optimize
from torch import Tensor

from spikecli.core.errors import InputError, warn
from spikecli.core.progress import task
from spikecli.kernels import Kernel
from spikecli.solvers.dense import Spectrum
from spikecli.solvers.spacing import bandwidth_where, typical_distance
from spikecli.solvers.system import System

# Ridges are searched in units of the kernel matrix's mean diagonal, 16 to a decade.
_LEAST_RIDGE, _RIDGES_PER_DECADE = 1e-7, 16
# Bandwidths are searched by the distance at which the kernel halves, in typical distances.
_HALF_WIDTHS = [4.0**power for power in range(-4, 4)]


class Tuned(NamedTuple):
    """The chosen kernel and ridge, the validation error that they reach, and how it was taken."""

    kernel: Kernel
    ridge: float
    error: float
    method: str
    ridge_is_at_edge: bool


def tune(system: System, smooth: Kernel, ridge: float | None, tune_bandwidth: bool) -> Tuned:
    """The ridge regression with the least validation error. `ridge=None` searches the ridge."""
    if len(system.x) < 2:
        raise InputError("'auto' needs two distinct training inputs to validate on. Give a number.")
    best = _best_bandwidth(system, smooth, ridge) if tune_bandwidth else None
    best = best or _best_ridge(system, smooth, ridge)
    if best.ridge_is_at_edge:
        warn(
            f"rho=auto chose {best.ridge:.3g}, at the edge of its search. At the lower edge the "
            "labels look noiseless, and at the upper edge like pure noise."
        )
    return best


def leave_one_out_errors(system: System, spectrum: Spectrum, ridges: Tensor) -> Tensor:
    """The mean squared leave-one-out residual cᵢ/[(K + ridge·I)⁻¹]ᵢᵢ, for each of `ridges` (k,).

    Equal inputs are left out together, since a test input has no twin among the training rows.
    """
    gains = 1 / (spectrum.values[:, None] + ridges)
    projected = spectrum.vectors.T @ (system.root_counts * system.y)
    coefficients = spectrum.vectors @ (gains * projected[:, None])
    return (coefficients / (spectrum.vectors.square() @ gains)).square().sum(dim=0) / system.n


def _best_ridge(system: System, kernel: Kernel, ridge: float | None) -> Tuned:
    spectrum = Spectrum.of(system, kernel)
    diagonal = float(spectrum.values.sum()) / system.n
    ridges = _candidate_ridges(system, diagonal, ridge)
    errors = leave_one_out_errors(system, spectrum, ridges).nan_to_num(math.inf)
    best = int(errors.argmin())
    is_at_edge = ridge is None and best in (0, len(ridges) - 1)
    return Tuned(kernel, float(ridges[best]), float(errors[best]), "leave_one_out", is_at_edge)


def _candidate_ridges(system: System, diagonal: float, ridge: float | None) -> Tensor:
    if ridge is not None:
        return system.y.new_tensor([ridge])
    if diagonal <= 0:
        raise InputError("The kernel is 0 on all training inputs, so rho=auto has no scale.")
    # At 100·n diagonals the ridge is 100 times any eigenvalue, and the fit is all but 0.
    decades = math.log10(100 * system.n / _LEAST_RIDGE)
    powers = torch.arange(0, decades, 1 / _RIDGES_PER_DECADE, dtype=torch.float64)
    return (diagonal * _LEAST_RIDGE * 10**powers).to(system.y)


def _best_bandwidth(system: System, kernel: Kernel, ridge: float | None) -> Tuned:
    """Search a coarse grid of bandwidths, then refine between the best one's neighbours."""
    scale, trials = typical_distance(system.x), []
    grid = [math.log(bandwidth_where(kernel, width * scale, 0.5)) for width in _HALF_WIDTHS]
    with task("Tuning the bandwidth") as advance:

        def error_at(log_bandwidth: float) -> float:
            candidate = kernel.replace(bandwidth=math.exp(log_bandwidth))
            trials.append(_best_ridge(system, candidate, ridge))
            advance()
            return trials[-1].error

        errors = [error_at(point) for point in grid]
        best = errors.index(min(errors))
        if best in (0, len(grid) - 1):
            bandwidth = math.exp(grid[best])
            warn(f"kernel.bandwidth=auto chose {bandwidth:.3g}, at the edge of its search.")
        else:
            bounds = (grid[best - 1], grid[best + 1])
            optimize.minimize_scalar(error_at, bounds=bounds, options={"xatol": 0.1})
    return min(trials, key=lambda trial: trial.error)
