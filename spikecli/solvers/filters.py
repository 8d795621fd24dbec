"""Kernel estimators as filters of one spectrum.

Each is f(x) = k(x, X)·c with c = U g(μ) Uᵀ y, where K = U diag(λ) Uᵀ and μ = λ + ridge. The ridge
is what lands on the diagonal: a theorem's ρₙ, which weighs a mean loss, is ridge/n.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from spikecli.core.checks import Count, NonNegative, Positive, Rule
from spikecli.core.errors import SettingError
from spikecli.core.parts import Part


@dataclass(frozen=True)
class Filter(Part, ABC):
    """An estimator, by its gain g. A subclass needs `gain` alone.

    Args:
        ridge: what is added to the kernel matrix's diagonal.
    """

    ridge: NonNegative = 0.0

    @abstractmethod
    def gain(self, mu: Tensor, n: float) -> Tensor:
        """g(μ).

        Args:
            mu: the whole spectrum μ ≥ 0 of K + ridge·I, of shape (m,).
            n: the number of training points.

        Returns:
            The gains, of shape (m,).
        """

    @property
    def is_inverse(self) -> bool:
        """Whether g = 1/μ, so that c solves a linear system."""
        return type(self).gain is Ridge.gain

    @property
    def is_smooth(self) -> bool:
        """Whether g is known to be a smooth function, so that ridge solves can give the filter."""
        return type(self).gain in (Ridge.gain, GradientFlow.gain, GradientDescent.gain)

    def with_ridge(self, ridge: float) -> "Filter":
        """The same filter with another ridge. For the interpolant, that is ridge regression."""
        return Ridge(ridge) if type(self) is Ridgeless else self.replace(ridge=ridge)

    def details(self, mu: Tensor, n: float) -> dict[str, float]:
        """The settings that were chosen from the spectrum, for a run's metrics."""
        return {}


@dataclass(frozen=True)
class Ridge(Filter):
    """g = 1/μ, and 0 below `cutoff`.

    Args:
        ridge: what is added to the kernel matrix's diagonal.

    Example:
        >>> Ridge().gain(torch.tensor([0.0, 2.0]), n=4).tolist()
        [0.0, 0.5]
    """

    def gain(self, mu: Tensor, n: float) -> Tensor:
        return torch.where(mu > cutoff(mu), 1 / mu, 0.0)


@dataclass(frozen=True)
class Ridgeless(Ridge):
    """The interpolant of least norm."""

    ridge: Annotated[float, Rule("0; for more, choose estimator=ridge", lambda r: r == 0)] = 0.0


@dataclass(frozen=True)
class GradientFlow(Filter):
    """g = (1 − exp(−2tμ/n))/μ: gradient flow on the mean squared error, from 0 to time t.

    Args:
        ridge: what is added to the kernel matrix's diagonal.
        t: the time.

    Example:
        >>> GradientFlow(t=100.0).gain(torch.tensor([0.0, 2.0]), n=4).tolist()
        [50.0, 0.5]
    """

    t: NonNegative = 100.0

    def gain(self, mu: Tensor, n: float) -> Tensor:
        speed = 2 * self.t / n
        return torch.where(mu > 0, -torch.expm1(-speed * mu) / mu, speed)


@dataclass(frozen=True)
class GradientDescent(Filter):
    """g = (1 − (1 − 2ημ/n)^T)/μ: T steps of rate η on the mean squared error.

    Args:
        ridge: what is added to the kernel matrix's diagonal.
        lr: η, which is stable below n/μ_max. None is half that limit, the largest rate for which
            the norm never exceeds the interpolant's (Proposition 2).
        steps: T.

    Example:
        >>> GradientDescent(lr=0.5, steps=1).gain(torch.tensor([0.0, 2.0]), n=4).tolist()
        [0.25, 0.25]
    """

    lr: Positive | None = None
    steps: Count = 1000

    def gain(self, mu: Tensor, n: float) -> Tensor:
        speed = 2 * self._rate(mu, n) / n
        step, steps = speed * mu, float(self.steps)  # Torch takes no integer past 2⁶³.
        # Where 1 − step rounds to 1, the plain power would lose the small eigenvalues.
        fitted = torch.where(
            step < 0.5, -torch.expm1(steps * torch.log1p(-step)), 1 - (1 - step) ** steps
        )
        return torch.where(mu > 0, fitted / mu, speed * steps)

    def details(self, mu: Tensor, n: float) -> dict[str, float]:
        return {"lr": self._rate(mu, n)}

    def _rate(self, mu: Tensor, n: float) -> float:
        limit = float(n / mu.max())
        if self.lr is not None and self.lr >= limit:
            allowed = f"below n/μ_max = {limit:.6g} on these data, or gradient descent is unstable"
            raise SettingError("estimator.lr", self.lr, allowed)
        return limit / 2 if self.lr is None else self.lr


def cutoff(mu: Tensor) -> float:
    """n·ε·μ_max, below which float64 cannot tell an eigenvalue from 0."""
    return len(mu) * torch.finfo(torch.float64).eps * float(mu.abs().max())
