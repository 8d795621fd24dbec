"""Kernels of finite rank, k(x, z) = φ(x)·φ(z), whose features the engine can work with."""

import math
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import Count, NonNegative, Positive, at_most
from spikecli.core.errors import InputError
from spikecli.core.memory import row_blocks
from spikecli.core.model import Split
from spikecli.core.result import Scalar
from spikecli.core.seeds import Draw
from spikecli.kernels.base import Kernel, Term, defines_last
from spikecli.kernels.evaluation import require_values
from spikecli.kernels.spectral import Spectral
from spikecli.kernels.structure import leaves
from spikecli.kernels.transforms import Transformed

if TYPE_CHECKING:
    from spikecli.kernels.balls import Pairs


class FeatureKernel(Kernel):
    """k(x, z) = φ(x)·φ(z), for p features φ. A subclass needs `features` alone.

    With more than p training inputs, the ridgeless fit is least squares. It is then solved from
    the features, in time n·p² and without squaring their condition number.

    Example:
        >>> class Waves(FeatureKernel):
        ...     def features(self, x):
        ...         return torch.cat([x.cos(), x.sin()], dim=1)
        >>> x = torch.zeros(1, 3, dtype=torch.float64)
        >>> Waves()(x, x).tolist(), Waves().feature_count(x)
        ([[3.0]], 6)
    """

    @abstractmethod
    def features(self, x: Tensor) -> Tensor:
        """φ(x), from points (m, D) to (m, p), in float64."""

    def feature_count(self, x: Tensor) -> int:
        """p, for points like the rows of x (m, D). It bounds the rank of every kernel matrix."""
        return self.features(x[:1]).shape[1]

    @property
    def has_spike(self) -> bool:
        """Whether the features themselves have a spike part."""
        return False

    def split_features(self, x: Tensor) -> Split:
        """The signal and spike parts of φ(x), each of shape (m, p)."""
        values = self.features(x)
        return Split(values, torch.zeros_like(values))

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return self.features(x) @ self.features(z).T


@dataclass(frozen=True)
class LinearKernel(FeatureKernel):
    """x·z + offset. Its ridgeless fit is least squares, of least norm where that is not unique.

    Args:
        offset: the square of a constant feature, which gives the fit an intercept.

    Example:
        >>> x = torch.tensor([[1.0, 2.0]], dtype=torch.float64)
        >>> LinearKernel(offset=1)(x, x).tolist()
        [[6.0]]
    """

    offset: NonNegative = 0.0
    is_isotropic = takes_batches = True

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return x @ z.mT + self.offset

    def features(self, x: Tensor) -> Tensor:
        return _with_constant(x, self.offset)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        return pairs.dots + self.offset


@dataclass(frozen=True)
class Polynomial(FeatureKernel):
    """(gain·x·z + offset)^degree. Its features are the monomials up to that degree.

    Args:
        degree: q. In D coordinates there are C(D + q, q) features.
        gain: the factor on x·z. For coordinates of variance 1, 1/D is usual.
        offset: with 0, only the monomials of degree q remain.

    Example:
        >>> x = torch.tensor([[1.0, 2.0]], dtype=torch.float64)
        >>> Polynomial()(x, x).tolist(), Polynomial().feature_count(x)
        ([[36.0]], 6)
    """

    degree: Annotated[Count, at_most(100)] = 2
    gain: Positive = 1.0
    offset: NonNegative = 1.0
    is_isotropic = True

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        return (self.gain * (x @ z.T) + self.offset) ** self.degree

    def features(self, x: Tensor) -> Tensor:
        linear = _with_constant(math.sqrt(self.gain) * x, self.offset)
        factors, sizes = (part.to(x.device) for part in _monomials(linear.shape[1], self.degree))
        values = sizes.repeat(len(x), 1)
        for columns in factors.T:
            values = values * linear[:, columns]
        return values

    def feature_count(self, x: Tensor) -> int:
        return math.comb(x.shape[1] + (self.offset > 0) + self.degree - 1, self.degree)

    def enclose(self, pairs: "Pairs") -> np.ndarray:
        # flint's power of a ball around 0 is NaN.
        return reduce(np.multiply, [pairs.dots * self.gain + self.offset] * self.degree)


class RandomKernel(Kernel):
    """A kernel that is drawn anew for each fit. A subclass needs `drawn` alone."""

    @abstractmethod
    def drawn(self, x: Tensor, draw: Draw) -> tuple[Kernel, dict[str, Scalar]]:
        """The kernel for the training inputs x (n, D), and facts about it for a run's metrics."""

    def feature_count(self, x: Tensor) -> int | None:
        """That of every draw for points like the rows of x (m, D), if it is known beforehand."""
        return None

    def __call__(self, x: Tensor, z: Tensor) -> Tensor:
        raise InputError(
            f"{type(self).__name__} has no values before it is drawn, as it is for each fit of a "
            "kernel estimator. In Python, its method drawn(x, Draw()) does that."
        )


def is_random(kernel: Kernel) -> bool:
    return any(isinstance(leaf, RandomKernel) for leaf in leaves(kernel))


def drawn(kernel: Kernel, x: Tensor, draw: Draw) -> tuple[Kernel, dict[str, Scalar]]:
    """`RandomKernel.drawn` for each such kernel within this one. Any other stays as it is."""
    if isinstance(kernel, RandomKernel):
        return kernel.drawn(x, draw)
    if not is_random(kernel):
        return kernel, {}
    x = kernel.transform(x) if isinstance(kernel, Transformed) else x
    changes, facts = {}, dict[str, Scalar]()
    for name, part in kernel.arguments().items():
        if isinstance(part, Kernel):
            changes[name], part_facts = drawn(part, x, draw)
            facts |= part_facts
    return kernel.replace(**changes), facts


class FeatureMap(NamedTuple):
    """The features of a whole kernel: those of its terms, side by side."""

    terms: list[Term]

    @classmethod
    def of(cls, kernel: Kernel | None) -> "FeatureMap | None":
        """The map, if each term is a `FeatureKernel`, perhaps transformed, and none a spike."""
        terms = [] if kernel is None else [term for term in kernel.terms() if term.weight > 0]
        is_known = all(not term.is_spike and has_features(_inner(term.kernel)) for term in terms)
        return cls(terms) if terms and is_known else None

    @property
    def has_spike(self) -> bool:
        return any(_inner(term.kernel).has_spike for term in self.terms)

    def width(self, x: Tensor) -> int:
        """p, for points like the rows of x (m, D)."""
        return sum(part.feature_count(seen) for _, part, seen in self._parts(x[:1]))

    def __call__(self, x: Tensor) -> Tensor:
        """Φ (m, p) at x (m, D)."""
        parts = [root * features_of(part, seen) for root, part, seen in self._parts(x)]
        return torch.cat(parts, dim=1) if parts[1:] else parts[0]

    def project(self, x: Tensor, coefficients: Tensor) -> Tensor:
        """Φ(x)ᵀC, from (m, D) and (m,) or (m, k) to (p,) or (p, k), in bounded memory."""
        total = x.new_zeros(self.width(x), *coefficients.shape[1:])
        for rows in row_blocks(len(x), len(total), x.device):
            total += self(x[rows]).T @ coefficients[rows]
        return total

    def split(self, x: Tensor, weights: Tensor) -> Split:
        """The two parts of Φ(x)·w, from (m, D) and (p,) or (p, k), in bounded memory."""
        signal, spike = x.new_zeros(2, len(x), *weights.shape[1:]).unbind()
        for rows in row_blocks(len(x), len(weights), x.device):
            if not self.has_spike:
                signal[rows] = self(x[rows]) @ weights
                continue
            parts = [(r, part.split_features(seen)) for r, part, seen in self._parts(x[rows])]
            signal[rows] = torch.cat([root * part.signal for root, part in parts], dim=1) @ weights
            spike[rows] = torch.cat([root * part.spike for root, part in parts], dim=1) @ weights
        return Split(signal, spike)

    def _parts(self, x: Tensor) -> list[tuple[float, FeatureKernel, Tensor]]:
        """For each term, the root of its weight, its kernel, and the points as that sees them."""
        return [(math.sqrt(w), _inner(part), _seen(part, x)) for w, part, _ in self.terms]


def feature_count(kernel: Kernel, x: Tensor) -> int | None:
    """A bound on the kernel's rank on points like the rows of x (m, D), if one is known."""
    if features := FeatureMap.of(kernel):
        return features.width(x)
    inner: Kernel = _inner(kernel)
    if isinstance(inner, RandomKernel):
        return inner.feature_count(_seen(kernel, x))
    return inner.rank if type(inner) is Spectral else None


def has_features(kernel: Kernel) -> bool:
    return isinstance(kernel, FeatureKernel) and defines_last(kernel, "features", "__call__")


def features_of(kernel: FeatureKernel, x: Tensor) -> Tensor:
    """`kernel.features(x)`, checked, since the kernel may be a user's."""
    values = kernel.features(x)
    return require_values(kernel, values, (len(x), *getattr(values, "shape", ())[-1:]))


def _inner(kernel: Kernel) -> FeatureKernel:
    return _inner(kernel.kernel) if type(kernel) is Transformed else kernel  # type: ignore[return-value]


def _seen(kernel: Kernel, x: Tensor) -> Tensor:
    return _seen(kernel.kernel, kernel.transform(x)) if type(kernel) is Transformed else x


def _with_constant(x: Tensor, square: float) -> Tensor:
    return torch.cat([x, x.new_full((len(x), 1), math.sqrt(square))], dim=1) if square else x


@lru_cache(maxsize=8)
def _monomials(coordinates: int, degree: int) -> tuple[Tensor, Tensor]:
    """Each monomial's coordinates (p, degree), and the root of its multinomial coefficient (p,)."""
    factors = list(combinations_with_replacement(range(coordinates), degree))
    orders = [math.prod(map(math.factorial, Counter(monomial).values())) for monomial in factors]
    sizes = [math.sqrt(math.factorial(degree) // order) for order in orders]
    return torch.tensor(factors), torch.tensor(sizes, dtype=torch.float64)
