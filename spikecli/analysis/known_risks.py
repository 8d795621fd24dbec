"""The excess risks that the high-dimensional literature gives in closed form.

For least squares of least norm on x ~ N(0, I_d), with r² = ‖β‖² and Gaussian noise of variance σ²,
the risk's whole law is known. Its variables are independent:

    n ≥ d:  σ²·χ²(d)/χ²(n − d + 1)        n < d:  r²·Beta((d − n)/2, n/2) + σ²·χ²(n)/χ²(d − n + 1)

The mean is infinite for |n − d| ≤ 1, but the median is not. For n ≥ d any covariance will do.
"""

import math
from functools import lru_cache

import numpy as np
import scipy  # Its subpackages load on first use.
from scipy import special

from spikecli.data import (
    Dataset,
    GaussianNoise,
    HeteroscedasticNoise,
    Hypercube,
    Linear,
    LinearMix,
    Normal,
    Regression,
    Source,
    Sphere,
    StudentNoise,
    Synthetic,
    Zero,
)
from spikecli.kernels import LinearKernel
from spikecli.methods import Fit, KernelMethod, Method
from spikecli.solvers import KernelMachine, System
from spikecli.solvers.variances import Prior

_QUANTILES = 2048
# With fewer corners for each training point, they repeat too often to pass for independent ones.
_CORNERS_PER_POINT = 100


def least_squares_mean(n: int, d: int, signal: float, noise: float) -> float:
    """σ²·d/(n − d − 1), or r²·(1 − n/d) + σ²·n/(d − n − 1), for the `signal` r² and `noise` σ².

    Example:
        >>> [round(least_squares_mean(n, 100, 1.0, 1.0), 3) for n in (50, 100, 200)]
        [1.52, inf, 1.01]
    """
    bias, room = signal * max(1 - n / d, 0), abs(n - d) - 1
    if not noise:
        return bias
    return bias + noise * min(n, d) / room if room > 0 else math.inf


@lru_cache(maxsize=256)
def least_squares_median(n: int, d: int, signal: float, noise: float) -> float:
    """The median of the same risk, over the inputs and the noise."""
    used, spare = min(n, d), abs(n - d) + 1
    scale, biases = noise * used / spare, np.zeros(1)
    if n < d:
        levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        biases = signal * special.betaincinv((d - n) / 2, n / 2, levels)
    variance = scale * float(special.fdtri(used, spare, 0.5))
    if not (noise and biases.any()):
        return float(np.median(biases)) + variance

    def surplus(risk: float) -> float:
        return float(special.fdtr(used, spare, (risk - biases).clip(min=0) / scale).mean()) - 0.5

    return float(scipy.optimize.brentq(surplus, 0, 2 * (signal + variance)))


def proportional_risk(
    values: np.ndarray, energies: np.ndarray, ridge: float, n: int, noise: float
) -> float:
    """Linear ridge regression's risk as n and d grow together, for any covariance.

    This is the eigenlearning estimate, which for independent coordinates is the true limit.

    Args:
        values: the covariance's eigenvalues λ, of shape (d,).
        energies: λᵢβᵢ², of shape (d,).
        ridge: what is added to the kernel matrix's diagonal.
        n: the number of training points.
        noise: σ².
    """
    rank = int(np.count_nonzero(values))
    if not ridge and n >= rank:
        return noise * rank / (n - rank) if n > rank else math.inf if noise else 0.0

    def surplus(log_kappa: float) -> float:
        kappa = math.exp(log_kappa)
        return float((values / (values + kappa)).sum()) + ridge / kappa - n

    least = ridge / (2 * n) or float(values[values > 0].min()) / (2 * n)
    most = 2 * (float(values.sum()) + ridge) / n
    kappa = math.exp(scipy.optimize.brentq(surplus, math.log(least), math.log(most)))
    learned = values / (values + kappa)
    used = float(learned @ learned)
    return (n * float((1 - learned) ** 2 @ energies) + used * noise) / (n - used)


def is_linear_model(source: Source, method: Method) -> bool:
    """Whether this is least squares or ridge regression of a linear target, as analysed here."""
    return (
        isinstance(source, Synthetic)
        and isinstance(source.task, Regression)
        and type(source.domain) in (Normal, Hypercube)
        and type(source.target) in (Linear, LinearMix, Zero)
        and type(source.noise) in (GaussianNoise, StudentNoise, HeteroscedasticNoise)
        and isinstance(method, KernelMethod)
        and method.smooth == LinearKernel()
        and method.scales is None
        and method.estimator.is_inverse
    )


def linear_model_risks(source: Synthetic, data: Dataset, fit: Fit) -> dict[str, float]:
    """`predicted_risk` and `predicted_median` of a fit that `is_linear_model`, or NaN.

    A thin spike counts as a ridge, and a wide one has no prediction. The mean is exact where the
    median is known, and elsewhere it is `proportional_risk`.
    """
    machine = fit.model.model
    assert isinstance(machine, KernelMachine)
    prior = Prior(System.of(data, machine.centres.device), machine.kernel, _ridge_of(fit))
    mean = median = math.nan
    if prior.function.spike_part() is None:
        ridge, noise = float(prior.noise(machine.centres[:1])), source.noise_variance or 0.0
        mean, median = linear_mean_and_median(source, len(data.train), ridge, noise)
    return {"predicted_risk": mean, "predicted_median": median}


def linear_mean_and_median(
    source: Synthetic, n: int, ridge: float, noise: float
) -> tuple[float, float]:
    """The same from n, the ridge and σ² alone."""
    domain, d = source.domain, source.dimension
    mean = median = math.nan
    is_crowded = not domain.is_regular and domain.is_bounded and 2**d < _CORNERS_PER_POINT * n
    if not is_crowded:
        values = _eigenvalues(source)
        energies = values * _squared_coefficients(source)
        mean = proportional_risk(values, energies, ridge, n, noise)
        if type(domain) is Normal and not ridge and (n >= d or np.ptp(values) == 0):
            mean = least_squares_mean(n, d, float(energies.sum()), noise)
            if type(source.noise) is GaussianNoise:
                median = least_squares_median(n, d, float(energies.sum()), noise)
    return mean, median


def tempered_limit(source: Source, method: Method) -> float | None:
    """Mallinar et al.'s (α − 1)·σ², for an interpolant whose kernel's eigenvalues fall like k^(−α).

    On S^d a Sobolev order s gives α = 2s/d, so the Laplace kernel has σ²/d. This is the limit of
    the eigenlearning estimate as n → ∞, and no theorem.
    """
    if not (isinstance(source, Synthetic) and type(source.domain) is Sphere):
        return None
    if not isinstance(method, KernelMethod) or method.uses_rho or method.tune_bandwidth:
        return None
    order, noise = method.smooth.sobolev_order(source.dimension), source.noise_variance
    if not (order and noise and method.estimator.is_inverse) or method.estimator.ridge:
        return None
    return noise * (2 * order / source.dimension - 1)


def _ridge_of(fit: Fit) -> float:
    return float(fit.details["ridge"] or 0)


def _eigenvalues(source: Synthetic) -> np.ndarray:
    if isinstance(source.domain, Normal):
        return source.domain.eigenvalues
    return np.full(source.dimension, 1 / 3 if source.domain.is_regular else 1.0)


def _squared_coefficients(source: Synthetic) -> np.ndarray:
    d, target = source.dimension, source.target
    if isinstance(target, LinearMix):
        return np.full(d, target.norm**2 / d)
    return np.eye(1, d)[0] * isinstance(target, Linear)
