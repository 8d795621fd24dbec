"""The coefficients bᵢ ≥ 0 of a dot-product kernel on the unit sphere, κ(u) = Σ bᵢuⁱ."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy import special

from spikecli.core.errors import InputError
from spikecli.core.seeds import Draw
from spikecli.kernels import (
    Dirac,
    Gaussian,
    Kernel,
    Laplace,
    Matern,
    Multiscale,
    Product,
    ReluNNGP,
    ReluNTK,
    Spectral,
)

HIGHEST_ORDER = 2**22
_SLOW_TAIL_ORDERS = [2**power for power in range(5, 17)]
_NEGLIGIBLE_MASS = 1e-9
_WHY_NO_SERIES: dict[type[Kernel], str] = {
    Multiscale: "whose series converges too slowly: its tail falls like 1/log(order)",
    Spectral: "which is defined on one sphere, while a Hermite series holds on all",
}


def power_series(kernel: Kernel, order: int) -> np.ndarray:
    """b₀ … b_order of one term of a kernel."""
    # A subclass may have changed the formula, so only the exact classes take a short cut.
    settings = kernel.arguments()
    if type(kernel) is Gaussian:
        return gaussian_series(kernel.bandwidth, order)
    if type(kernel) in (Laplace, Matern):
        return _matern_series(settings["bandwidth"], settings.get("nu", 0.5), order)
    if type(kernel) in (ReluNTK, ReluNNGP):
        return _taylor(lambda u: _relu_kernel(u, **settings), order)
    if type(kernel) is Product:
        factors = power_series(kernel.first, order), power_series(kernel.second, order)
        return np.convolve(*factors)[: order + 1]
    if type(kernel) is Dirac:
        return np.zeros(order + 1)
    if reason := _WHY_NO_SERIES.get(type(kernel)):
        raise InputError(
            f"activation=hermite cannot expand {kernel}, {reason}. "
            "Choose another kernel, such as kernel=spiky_gaussian."
        )
    return _continued_series(kernel, order)


def total_mass(kernel: Kernel) -> float:
    """κ(1) = Σ bᵢ."""
    pole = torch.tensor([[1.0, 0.0]], dtype=torch.float64)
    return float(kernel(pole, pole))


def sufficient_order(kernel: Kernel) -> int:
    """An order that drops a negligible mass or, where bᵢ falls too slowly for that, 65,536."""
    if type(kernel) is Gaussian:
        return gaussian_order(kernel.bandwidth)
    enough = (1 - _NEGLIGIBLE_MASS) * total_mass(kernel)
    orders = (order for order in _SLOW_TAIL_ORDERS if power_series(kernel, order).sum() >= enough)
    return next(orders, _SLOW_TAIL_ORDERS[-1])


def gaussian_order(bandwidth: float) -> int:
    """14 standard deviations past the mean of the Poisson law, and 60 more for small means."""
    mean = 2 / bandwidth
    order = mean + 14 * math.sqrt(mean) + 60
    if order > HIGHEST_ORDER:
        raise InputError(
            f"The Hermite series of a Gaussian with the bandwidth (gamma) {bandwidth:g} needs "
            f"{order:.2g} terms, and at most {HIGHEST_ORDER:,} are computed. Use 5e-7 or more."
        )
    return math.ceil(order)


def gaussian_series(bandwidth: float, order: int) -> np.ndarray:
    """bᵢ = exp(−λ)·λⁱ/i!, the Poisson law with the mean λ = 2/bandwidth."""
    # log-gamma would lose six digits at λ = 2e5. Ratios outward from the mode lose none.
    mean, last = 2 / bandwidth, max(order, gaussian_order(bandwidth))
    mode = int(mean)
    below = np.cumprod(np.arange(mode, 0, -1) / mean)[::-1]
    above = np.cumprod(mean / np.arange(mode + 1, last + 1))
    law = np.concatenate([below, [1.0], above])
    return law[: order + 1] / law.sum()


def _matern_series(bandwidth: float, nu: float, order: int) -> np.ndarray:
    """bᵢ = 2·a^((ν+i)/2)·K_|ν−i|(2√a)/(i!·Γ(ν)) with a = ν/h²: a mixture of Poisson laws."""
    root, whole = math.sqrt(nu) / bandwidth, math.floor(nu)
    if root > HIGHEST_ORDER:  # All mass lies past any order, and SciPy's K_ν would be NaN.
        return np.zeros(order + 1)
    falling = _log_bessel_ladder(nu - whole, whole + 1, 2 * root)[::-1]
    rising = _log_bessel_ladder(whole + 1 - nu, order + 1, 2 * root)
    i = np.arange(order + 1)
    log_factor = (nu + i) * math.log(root) - special.gammaln(i + 1) - math.lgamma(nu)
    return 2 * np.exp(log_factor + np.concatenate([falling, rising])[: order + 1])


def _log_bessel_ladder(first: float, count: int, z: float) -> np.ndarray:
    """log K_a(z) for a = first, first + 1, …, by the upward recurrence, which is stable."""
    start = special.kve(first, z)
    ratios = [special.kve(first + 1, z) / start]
    for step in range(1, count - 1):
        ratios.append(1 / ratios[-1] + 2 * (first + step) / z)
    return math.log(start) - z + np.cumsum(np.log(np.array([1.0, *ratios])))[:count]


def _relu_kernel(u: np.ndarray, depth: int, bias: float | None = None) -> np.ndarray:
    """The NTK or, without a bias, the NNGP kernel, continued to complex cosines u."""
    tangent = u + (bias or 0) ** 2
    for _ in range(depth - 1):
        both_active = 1 - np.arccos(u) / np.pi
        u = np.sqrt(1 - u * u) / np.pi + u * both_active
        tangent = tangent * both_active + u + (bias or 0) ** 2
    return u if bias is None else tangent


def _taylor(function: Callable[[np.ndarray], np.ndarray], order: int) -> np.ndarray:
    """Taylor coefficients at 0, by Cauchy's integral on a circle just inside the unit circle.

    With radius^order = 0.01, rounding grows 100-fold at most and aliasing is below 1e-16.
    """
    points = 8 * 2 ** math.ceil(math.log2(max(order, 32)))
    radius = 1e-16 ** (1 / points)
    values = function(radius * np.exp(2j * np.pi * np.arange(points) / points))
    damped = np.fft.fft(values)[: order + 1].real / points
    # A coefficient that is 0 must stay 0, since its square root would turn 1e-16 into 1e-8.
    damped[np.abs(damped) < 1e-15 * np.abs(values).max()] = 0
    return damped / radius ** np.arange(order + 1)


def _continued_series(kernel: Kernel, order: int) -> np.ndarray:
    """The series of a kernel whose formula also takes complex points, checked on real ones."""
    refusal = (
        f"activation=hermite cannot expand {kernel}. A kernel of your own must depend on "
        "x @ z.T alone, through torch functions that also take complex numbers"
    )

    def continued(u: np.ndarray) -> np.ndarray:
        points = torch.from_numpy(np.stack([u, np.sqrt(1 - u * u)], axis=1))
        return kernel(points, points.new_tensor([[1.0, 0.0]]))[:, 0].numpy()

    try:
        series = _taylor(continued, order)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{refusal}: {error}") from error
    if not _reproduces(kernel, series):
        raise InputError(f"{refusal}, and be positive semi-definite on every sphere.")
    return series.clip(min=0)


def _reproduces(kernel: Kernel, series: np.ndarray) -> bool:
    """Whether bᵢ ≥ 0 and Σ bᵢuⁱ is the kernel on S¹ and S², within what truncation explains."""
    mass, rng = total_mass(kernel), Draw().rng("series check")
    rounding, dropped = 1e-9 * abs(mass), mass - series.sum()
    if not min(series.min(), dropped) >= -rounding:
        return False
    for coordinates in (2, 3):
        points = torch.from_numpy(rng.standard_normal((2, 6, coordinates)))
        x, z = points / points.norm(dim=2, keepdim=True)
        u = (x @ z.T).numpy()
        miss = np.abs(kernel(x, z).numpy() - u[..., None] ** np.arange(len(series)) @ series)
        if not (miss <= rounding + abs(dropped) * np.abs(u) ** len(series)).all():
            return False
    return True
