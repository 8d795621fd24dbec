"""The activation that a dot-product kernel on the sphere induces (Theorem 11)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from spikecli.activations.base import Activation, Details, Limit
from spikecli.activations.power_series import (
    HIGHEST_ORDER,
    power_series,
    sufficient_order,
    total_mass,
)
from spikecli.activations.signs import Signs, sign_sequence
from spikecli.activations.table import Tabulated
from spikecli.core.checks import Index, Rule
from spikecli.core.errors import InputError, NumericalError, warn
from spikecli.core.hardware import map_threads
from spikecli.core.model import Split
from spikecli.kernels import Gaussian, Kernel, Term

Order = Annotated[
    int, Rule(f"a whole number from 1 to {HIGHEST_ORDER:,}", lambda n: 1 <= n <= HIGHEST_ORDER)
]

MOST_DROPPED_MASS = 0.01
# hᵢ(z) grows like exp(z²/4) and the terms cancel: at 8 that costs seven digits, at 12 all.
SERIES_REACH = 8.0
_POINTS_FOR_A_THREAD = 4096


@dataclass(frozen=True)
class Hermite(Activation):
    """φ_NNGP = Σ sᵢ√bᵢ·hᵢ or φ_NTK = Σ sᵢ√(bᵢ/(i+1))·hᵢ, for the kernel κ(u) = Σ bᵢuⁱ.

    The network a·φ(Wx)/√m then has κ as that limit on the unit sphere, whatever the signs. The
    signal is the activation of the kernel's smooth part, and the spike is the rest. Sums are
    taken in float64, for |z| ≤ 8.

    Args:
        kernel: κ, a kernel that depends on u = x·x′ alone on the unit sphere.
        limit: whether κ is the network's NTK or its NNGP kernel.
        signs: the signs sᵢ. Only "bialternating" gives a useful finite network.
        order: the last i. "auto" takes enough terms for the kernel.
        seed: the seed of "random" signs.

    Example:
        >>> phi = Hermite(Gaussian(0.5), limit="nngp")
        >>> round(float(phi.coefficients().square().sum()), 9)  # Σ bᵢ = κ(1).
        1.0
    """

    kernel: Kernel
    limit: Limit = "ntk"
    signs: Signs = "bialternating"
    order: Order | Literal["auto"] = "auto"
    seed: Index = 0

    bias_free: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._terms:
            raise InputError(f"activation=hermite needs a kernel that is not 0, not {self.kernel}.")
        # Each term is held to the bound, or a low spike could vanish unnoticed.
        for term, series in zip(self._terms, self._series, strict=True):
            dropped = 1 - series.sum() / (term.weight * total_mass(term.kernel))
            if dropped > MOST_DROPPED_MASS:
                raise InputError(
                    f"A Hermite series of order {self.degree:,} drops {dropped:.1%} of the mass of "
                    f"{term.kernel}, and at most {MOST_DROPPED_MASS:.0%} is allowed. Raise "
                    "activation.order or the bandwidth. A thin spike must be Gaussian, as in "
                    "kernel=spiky_gaussian."
                )

    @cached_property
    def degree(self) -> int:
        """The order that is really used."""
        if self.order != "auto":
            return self.order
        return max(sufficient_order(term.kernel) for term in self._terms)

    @property
    def dropped_mass(self) -> float:
        """The share of κ(1) that lies beyond the order."""
        kept = sum(float(series.sum()) for series in self._series)
        return max(0.0, 1 - kept / total_mass(self.kernel))

    @property
    def frequency(self) -> float:
        return math.sqrt(self.degree)

    def __call__(self, z: Tensor) -> Tensor:
        return self._evaluate(self._terms, self.coefficients(), z)

    def signal(self, z: Tensor) -> Tensor:
        smooth = [term for term in self._terms if not term.is_spike]
        return self._evaluate(smooth, self.signal_coefficients(), z)

    def split(self, z: Tensor) -> Split:
        signal = self.signal(z)
        return Split(signal, self(z) - signal)

    def details(self) -> Details:
        details: Details = {"order": self.degree, "dropped_mass": self.dropped_mass}
        spikes = [term for term in self._terms if term.is_spike]
        if len(spikes) != 1:
            return details
        gamma = spikes[0].kernel.arguments().get("bandwidth")
        return {"rho": spikes[0].weight, "gamma": gamma, **details}

    def coefficients(self) -> Tensor:
        return self._induce(self._series)

    def signal_coefficients(self) -> Tensor:
        """The coefficients of the signal part, to the same order."""
        pairs = zip(self._terms, self._series, strict=True)
        return self._induce([series for term, series in pairs if not term.is_spike])

    def for_network(self) -> Tabulated:
        if self.signs != "bialternating":
            warn(
                f"With activation.signs={self.signs}, the mass of a thin spike lies at inputs that "
                "no neuron reaches, so a finite network is far from its limit. Only "
                "activation.signs=bialternating gives a useful one."
            )
        return self.table

    @cached_property
    def table(self) -> Tabulated:
        """The same function as cubic pieces, which cost a look-up in place of a long sum."""
        return Tabulated.of(self, SERIES_REACH)

    @cached_property
    def _terms(self) -> list[Term]:
        return [term for term in self.kernel.terms() if term.weight > 0]

    @cached_property
    def _series(self) -> list[np.ndarray]:
        return [term.weight * power_series(term.kernel, self.degree) for term in self._terms]

    def _induce(self, series: list[np.ndarray]) -> Tensor:
        squares = sum(series, np.zeros(self.degree + 1))
        if self.limit == "ntk":
            squares = squares / np.arange(1, self.degree + 2)
        signs = sign_sequence(self.signs, self.degree, self.seed)
        return torch.from_numpy(signs * np.sqrt(squares))

    def _evaluate(self, terms: list[Term], coefficients: Tensor, z: Tensor) -> Tensor:
        if len(terms) == 1 and self.order == "auto" and self.signs in ("plus", "alternating"):
            weight, kernel, _ = terms[0]
            if type(kernel) is Gaussian:
                mirrored = z.double() if self.signs == "plus" else -z.double()
                values = _gaussian_with_plus_signs(mirrored, kernel.bandwidth, self.limit)
                return (math.sqrt(weight) * values).to(z.dtype)
        if (z.abs() > SERIES_REACH).any():
            raise NumericalError(
                f"A Hermite series is summed for inputs within ±{SERIES_REACH:g}, beyond which "
                f"rounding in float64 swamps it, and here they reach {z.abs().max():.3g}."
            )
        return HermiteSum.apply(z, coefficients)


class HermiteSum(torch.autograd.Function):
    """Σ cᵢhᵢ(z). Its derivative is another such sum, as hᵢ′ = √i·h_(i−1)."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, coefficients: Tensor) -> Tensor:
        from spikecli.activations.sums import hermite_sum

        ctx.save_for_backward(z, coefficients)
        terms = np.trim_zeros(coefficients.numpy(), "b")
        blocks = z.detach().cpu().double().flatten().contiguous().split(_POINTS_FOR_A_THREAD)
        sums = map_threads(lambda block: hermite_sum(terms, block.numpy()), blocks)
        return torch.from_numpy(np.concatenate(sums)).reshape(z.shape).to(z)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        z, coefficients = ctx.saved_tensors
        return gradients[0] * HermiteSum.apply(z, differentiate(coefficients)), None


def differentiate(coefficients: Tensor) -> Tensor:
    """The Hermite coefficients of φ′ from those of φ, with the same length."""
    return (coefficients * torch.arange(len(coefficients), dtype=torch.float64).sqrt()).roll(-1)


def _gaussian_with_plus_signs(z: Tensor, gamma: float, limit: Limit) -> Tensor:
    """Closed forms for values as small as 1e-63, where the series is only rounding noise.

    φ_NNGP = exp(√(2/γ)·z − 2/γ) is (H.2), and with s = exp(−u²),
    φ_NTK = (2/√π) ∫₀^∞ s·exp(√(2/γ)·z·s − (1 + s²)/γ) du.
    """
    rate = math.sqrt(2 / gamma) * z
    if limit == "nngp":
        return torch.exp(rate - 2 / gamma)
    # The integrand is smooth and even in u, so the midpoint rule converges geometrically.
    step, total = 0.01, torch.zeros_like(z)
    for s in np.exp(-(np.arange(step / 2, 7, step) ** 2)).tolist():
        total = total + s * torch.exp(rate * s - (1 + s * s) / gamma)
    return 2 * step / math.sqrt(math.pi) * total
