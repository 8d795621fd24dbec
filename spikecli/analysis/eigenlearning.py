"""The risk of kernel ridge regression on the sphere, predicted from the operator's spectrum.

This is the eigenlearning estimate of Simon et al. Over the eigenvalues λᵢ, with multiplicity:

    n = Σ Lᵢ + ridge/κ,  Lᵢ = λᵢ/(λᵢ + κ)        test MSE = n/(n − ΣLᵢ²)·(Σ(1 − Lᵢ)² vᵢ² + σ²)

It treats eigenfunctions as independent Gaussian features, which fails in low dimension: for the
Laplace interpolant on the circle it gives the excess risk σ², where the truth is (2/3)σ².
"""

import math
from typing import NamedTuple

import numpy as np
import scipy  # Its subpackages load on first use.

from spikecli.analysis.bands import BandMasses, bands_of, kernel_masses
from spikecli.analysis.harmonics import OperatorSpectrum, degree_holding
from spikecli.kernels import Kernel, LinearKernel, Multiscale, Polynomial, Spectral
from spikecli.kernels.structure import leaves

# What is not known of the eigenvalues, and of the target, may change a risk by these shares.
_KERNEL_ERROR, _TARGET_ERROR = 0.01, 0.1
_RIDGES_SCANNED = 32


class Parts(NamedTuple):
    """The excess risk without any noise, and what the noise adds. NaN where it is not known."""

    bias_squared: float = math.nan
    variance: float = math.nan

    @property
    def risk(self) -> float:
        return self.bias_squared + self.variance


class Eigenlearning(NamedTuple):
    """A problem in its eigenbasis, by bands of `counts` (k,) harmonics with one eigenvalue each.

    Harmonics far beyond the n-th have Lᵢ ≈ λᵢ/κ, so the kernel's `rest` acts as a ridge.
    """

    counts: np.ndarray
    kernel: BandMasses
    target: BandMasses
    noise_variance: float

    def parts(self, n: float, ridge: float) -> Parts:
        """NaN where κ is lost in rounding, or where the spectrum is not known far enough."""
        kappa = self._kappa(n, ridge)
        if math.isnan(kappa):
            return Parts()
        parts, used, unused = self._at(kappa, n, ridge)
        error_bound = self.kernel.rest * self.kernel.bound
        if error_bound > _KERNEL_ERROR * min(used, unused) * kappa**2:
            return Parts()
        is_known = self.target.rounding <= _TARGET_ERROR * parts.risk
        return parts if is_known else Parts(variance=parts.variance)

    def best_ridge(self, n: float) -> float:
        """The ridge with the least risk. Each κ has its own, which takes no solve."""

        def ridge_at(log_kappa: float) -> float:
            return max(-math.exp(log_kappa) * self._surplus(log_kappa, n, 0.0), 0.0)

        def risk_at(log_kappa: float) -> float:
            return self._at(math.exp(log_kappa), n, ridge_at(log_kappa))[0].risk

        trace = float(self.kernel.masses.sum()) + self.kernel.rest
        # As in a fit's own search, the ridges reach from 1e-7 to 100·n times the trace.
        ends = [self._kappa(n, share * trace) for share in (1e-7, 100 * n)]
        first, last = np.log(np.fmax(ends, 2 * self._floor(n)))
        logs = np.linspace(first, last, _RIDGES_SCANNED)
        best = int(np.argmin([risk_at(log) for log in logs]))
        around = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
        return ridge_at(scipy.optimize.minimize_scalar(risk_at, bounds=around).x)

    def _floor(self, n: float) -> float:
        """A lower κ would rest on rounding errors: those of the eigenvalues, or of the rest."""
        return 10 * self.kernel.rounding / n

    def _surplus(self, log_kappa: float, n: float, ridge: float) -> float:
        kappa, masses = math.exp(log_kappa), self.kernel.masses
        learned = float((masses / (masses / self.counts + kappa)).sum())
        return learned + (ridge + self.kernel.rest) / kappa - n

    def _kappa(self, n: float, ridge: float) -> float:
        masses, diagonal = self.kernel.masses, ridge + self.kernel.rest
        least = self._floor(n) or diagonal / (2 * n)
        if not least:  # The spectrum is exact, and ends. With more points this is least squares.
            if n >= (rank := self.counts[masses > 0].sum()):
                return 0.0 if n > rank else math.nan
            least = float((masses / self.counts)[masses > 0].min()) * (rank - n) / (2 * n)
        if self._surplus(math.log(least), n, ridge) <= 0:
            return math.nan
        most = 2 * (float(masses.sum()) + diagonal) / n
        bracket = math.log(least), math.log(most)
        return math.exp(scipy.optimize.brentq(self._surplus, *bracket, args=(n, ridge)))

    def _at(self, kappa: float, n: float, ridge: float) -> tuple[Parts, float, float]:
        """The parts, with ΣLᵢ² and n less that."""
        values = self.kernel.masses / self.counts
        if kappa:
            learned, missed = values / (values + kappa), kappa / (values + kappa)
        else:
            learned, missed = 1.0 * (values > 0), 1.0 * (values == 0)
        used = float(self.counts @ learned**2)
        bias = float(missed**2 @ self.target.masses) + self.target.rest
        unused = n - used
        return Parts(n * bias / unused, used * self.noise_variance / unused), used, unused


def predicted_risk(
    kernel: Kernel, ridge: float, n: int, d: int, energies: np.ndarray, noise_variance: float
) -> float:
    """The excess risk, for a target whose parts of degree 0, 1, … have these squared norms.

    It is NaN where κ is lost in the rounding of the spectrum, as for the Gaussian interpolant.
    """
    if any(
        type(leaf) in (LinearKernel, Multiscale, Polynomial, Spectral) for leaf in leaves(kernel)
    ):
        # All their degrees are known: without quadrature, or because they end.
        counts, masses = bands_of(d).counts, kernel_masses(kernel, d)
    else:
        # On the circle the eigenvalues fall fastest, and degrees are dearest.
        spectrum = OperatorSpectrum.of(kernel, d, degree_holding((8 if d == 1 else 256) * n, d))
        counts, rounding = spectrum.multiplicities, spectrum.multiplicities @ spectrum.rounding
        if not rounding:
            return math.nan
        masses = BandMasses(counts * spectrum.values, spectrum.tail, rounding=float(rounding))
    target = BandMasses.by_degree(energies, len(counts))
    return Eigenlearning(counts, masses, target, noise_variance).parts(n, ridge).risk
