"""The risk of kernel ridge regression on the sphere, predicted from the operator's spectrum.

This is the eigenlearning estimate of Simon et al. Over the eigenvalues λᵢ, with multiplicity:

    n = Σ Lᵢ + ridge/κ,  Lᵢ = λᵢ/(λᵢ + κ)        test MSE = n/(n − ΣLᵢ²)·(Σ(1 − Lᵢ)² vᵢ² + σ²)

It treats eigenfunctions as independent Gaussian features, which fails in low dimension: for the
Laplace interpolant on the circle it gives the excess risk σ², where the truth is (2/3)σ².
"""

import math

import numpy as np
import scipy  # Its subpackages load on first use.

from spikecli.analysis.harmonics import OperatorSpectrum, degree_holding
from spikecli.kernels import Kernel


def predicted_risk(
    kernel: Kernel, ridge: float, n: int, d: int, energies: np.ndarray, noise_variance: float
) -> float:
    """The excess risk, for a target whose parts of degree 0, 1, … have these squared norms.

    It is NaN where κ is lost in the rounding of the spectrum, as for the Gaussian interpolant.
    """
    # Harmonics far beyond the n-th have Lᵢ ≈ λᵢ/κ, so their trace acts as a ridge. On the circle
    # the eigenvalues fall fastest, and degrees are dearest.
    degree = degree_holding((8 if d == 1 else 256) * n, d)
    spectrum = OperatorSpectrum.of(kernel, d, degree)
    values, counts, diagonal = spectrum.values, spectrum.multiplicities, ridge + spectrum.tail

    def surplus(log_kappa: float) -> float:
        kappa = math.exp(log_kappa)
        return float(counts @ (values / (values + kappa))) + diagonal / kappa - n

    # A lower κ would rest on rounding errors: those of the eigenvalues, or of the tail's trace.
    least = 10 * float(counts @ spectrum.rounding) / n
    if least == 0 or surplus(math.log(least)) <= 0:
        return math.nan
    most = 2 * (spectrum.trace + ridge) / n
    kappa = math.exp(scipy.optimize.brentq(surplus, math.log(least), math.log(most)))
    learned = values / (values + kappa)
    missed = np.pad(1 - learned, (0, len(energies)), constant_values=1)[: len(energies)]
    bias = float(missed**2 @ energies)
    used = float(counts @ learned**2)
    return (n * bias + used * noise_variance) / (n - used)
