"""The excess risks that the high-dimensional literature gives in closed form.

For least squares of least norm on x ~ N(0, I_d), with r² = ‖β‖² and Gaussian noise of variance σ²,
the risk's whole law is known. Its variables are independent:

    n ≥ d:  σ²·χ²(d)/χ²(n − d + 1)        n < d:  r²·Beta((d − n)/2, n/2) + σ²·χ²(n)/χ²(d − n + 1)

The mean is infinite for |n − d| ≤ 1, but the median is not. For n ≥ d any covariance will do.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy  # Its subpackages load on first use.
from scipy import special

from spikecli.analysis.bands import BandMasses
from spikecli.analysis.eigenlearning import Eigenlearning, Parts, predicted_risk
from spikecli.analysis.harmonics import is_zonal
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
from spikecli.methods import Fit, Method
from spikecli.solvers import KernelMachine, Ridge, System
from spikecli.solvers.variances import Prior

_QUANTILES = 2048
# With fewer corners for each training point, test points meet its spike, which is then no ridge.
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


def is_linear_model(source: Source, method: Method) -> bool:
    """Whether this is least squares or ridge regression of a linear target, as analysed here."""
    return (
        isinstance(source, Synthetic)
        and not source.is_shifted
        and isinstance(source.task, Regression)
        and type(source.domain) in (Normal, Hypercube)
        and type(source.target) in (Linear, LinearMix, Zero)
        and type(source.noise) in (GaussianNoise, StudentNoise, HeteroscedasticNoise)
        and method.fixed_kernel == LinearKernel()
        and bool(method.filter and method.filter.is_inverse)
    )


def linear_problem(source: Synthetic) -> Eigenlearning:
    """A linear model in its covariance's eigenbasis.

    The coordinates are independent, so the estimate is the true limit as n and d grow together.
    """
    values = _eigenvalues(source)
    kernel, target = (
        BandMasses(values, 0.0),
        BandMasses(values * _squared_coefficients(source), 0.0),
    )
    return Eigenlearning(np.ones(len(values)), kernel, target, source.noise_variance or 0.0)


def linear_model_risks(source: Synthetic, n: int, ridge: float, spike: float) -> dict[str, float]:
    """`predicted_risk`, its `bias_squared` and `variance`, and `predicted_median`, or NaN.

    They are exact where the law above holds. Elsewhere the mean is that of `linear_problem`.
    `spike` is the height of a thin one, which adds to the ridge.
    """
    problem, domain, d = linear_problem(source), source.domain, source.dimension
    signal, noise = float(problem.target.masses.sum()), problem.noise_variance
    parts, median, ridge = Parts(), math.nan, ridge + spike
    if type(domain) is Normal and not ridge and (n >= d or np.ptp(domain.eigenvalues) == 0):
        parts = Parts(least_squares_mean(n, d, signal, 0), least_squares_mean(n, d, 0, noise))
        if type(source.noise) is GaussianNoise:
            median = least_squares_median(n, d, signal, noise)
    elif not (spike and domain.has_repeats and 2**d < _CORNERS_PER_POINT * n):
        parts = problem.parts(n, ridge)
    return {"predicted_risk": parts.risk, **parts._asdict(), "predicted_median": median}


def is_uniform_sphere(source: Source) -> bool:
    """Whether training and test inputs are both uniform on the sphere."""
    return isinstance(source, Synthetic) and type(source.domain) is Sphere and not source.is_shifted


def is_predictable(source: Source, method: Method) -> bool:
    """Whether this is ridge or ridgeless regression on the uniform sphere, or a linear model."""
    is_regression = is_uniform_sphere(source) and isinstance(source.known_task, Regression)
    return is_linear_model(source, method) or (is_regression and isinstance(method.filter, Ridge))


def predictions_for(
    source: Synthetic,
    method: Method,
    data: Dataset,
    fit: Fit,
    energies_of: Callable[[], np.ndarray],
) -> dict[str, float]:
    """`predicted_risk` and, for a linear model, `predicted_median`, where they are known.

    In a linear model a thin spike counts as a ridge, and a wide one has no prediction. On the
    sphere, `energies_of` gives the `target_energies`.
    """
    machine, d, n = fit.model.model, source.dimension, len(data.train)
    if not (is_predictable(source, method) and isinstance(machine, KernelMachine)):
        return {}
    ridge, spike, noise = float(fit.details["ridge"] or 0), 0.0, source.noise_variance or 0.0
    if is_uniform_sphere(source):
        if not is_zonal(machine.kernel, d):
            return {}
        energies = energies_of()
        return {"predicted_risk": predicted_risk(machine.kernel, ridge, n, d, energies, noise)}
    if machine.kernel.spike_part() is not None:
        prior = Prior(System.of(data, machine.centres.device), machine.kernel, ridge)
        if prior.function.spike_part() is not None:
            return {}
        spike = float(prior.noise(machine.centres[:1])) - ridge
    risks = linear_model_risks(source, n, ridge, spike)
    return {name: risks[name] for name in ("predicted_risk", "predicted_median")}


def tempered_limit(source: Source, method: Method) -> float | None:
    """Mallinar et al.'s (α − 1)·σ², for an interpolant whose kernel's eigenvalues fall like k^(−α).

    On S^d a Sobolev order s gives α = 2s/d, so the Laplace kernel has σ²/d. This is the limit of
    the eigenlearning estimate as n → ∞, and no theorem.
    """
    kernel, estimator = method.fixed_kernel, method.filter
    if not (isinstance(source, Synthetic) and is_uniform_sphere(source) and kernel and estimator):
        return None
    order, noise = kernel.sobolev_order(source.dimension), source.noise_variance
    has_diagonal = estimator.ridge or getattr(method, "uses_rho", False)
    if not (order and noise and estimator.is_inverse) or has_diagonal:
        return None
    return noise * (2 * order / source.dimension - 1)


def _eigenvalues(source: Synthetic) -> np.ndarray:
    if isinstance(source.domain, Normal):
        return source.domain.eigenvalues
    return np.full(source.dimension, 1 / 3 if source.domain.is_regular else 1.0)


def _squared_coefficients(source: Synthetic) -> np.ndarray:
    d, target = source.dimension, source.target
    if isinstance(target, LinearMix):
        return np.full(d, target.norm**2 / d)
    return np.eye(1, d)[0] * isinstance(target, Linear)
