"""Label noise: added to numbers and set by its variance, or flipping a share of the classes."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from scipy import special
from torch import Tensor

from spikecli.core.checks import NonNegative, Rule
from spikecli.core.errors import InputError
from spikecli.core.parts import Part
from spikecli.core.seeds import Draw
from spikecli.data.dataset import Dataset
from spikecli.data.tasks import Classification, Task

Freedom = Annotated[float, Rule("a number above 2, for a finite variance", lambda df: df > 2)]
Rate = Annotated[float, Rule("a share from 0 to 1", lambda rate: 0 <= rate <= 1)]

# A probability that is counted from this many draws has a standard error of 5e-4 at most.
_TAIL_DRAWS = 10**6


@dataclass(frozen=True)
class Noise(Part):
    """ε = √variance_at(x) · z, where z has mean 0 and variance 1. Override either factor.

    Draws are independent, and come from the given `rng`. A subclass is checked for all this.

    Args:
        variance: σ².

    Example:
        >>> class Coin(Noise):
        ...     def standard(self, m, rng):
        ...         return rng.choice([-1.0, 1.0], m)
        >>> Coin(4.0).sample(torch.zeros(2, 1), np.random.default_rng(0)).abs().tolist()
        [2.0, 2.0]
    """

    variance: NonNegative = 0.25

    def variance_at(self, x: Tensor) -> Tensor:
        """Var(ε | x), from (m, D) to (m,)."""
        return x.new_full((len(x),), self.variance)

    def standard(self, m: int, rng: np.random.Generator) -> np.ndarray:
        """m draws of z."""
        return rng.standard_normal(m)

    def sample(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        """One ε for each row of x."""
        z = torch.as_tensor(self.standard(len(x), rng))
        if z.shape != (len(x),):
            raise InputError(f"{type(self).__name__}.standard(m, rng) must give the shape (m,).")
        return self.variance_at(x).sqrt() * z

    def chance_positive(self, x: Tensor, truth: Tensor) -> Tensor:
        """P(f* + ε > 0 | x), from inputs (m, D) and f* (m,) to (m,)."""
        deviation = self.variance_at(x).sqrt()
        chance = torch.from_numpy(self._tail((-truth / deviation).numpy()))
        return chance.where(deviation > 0, (truth > 0).double())

    def _tail(self, levels: np.ndarray) -> np.ndarray:
        """P(z > level). For a subclass's own z, it is counted from draws."""
        if type(self).standard is Noise.standard:
            return special.ndtr(-levels)
        draws = np.sort(self.standard(_TAIL_DRAWS, Draw().rng("noise tail")))
        return 1 - draws.searchsorted(levels, side="right") / _TAIL_DRAWS


@dataclass(frozen=True)
class GaussianNoise(Noise):
    """N(0, variance).

    Example:
        >>> GaussianNoise(0.25).variance_at(torch.zeros(2, 3)).tolist()
        [0.25, 0.25]
    """


@dataclass(frozen=True)
class HeteroscedasticNoise(Noise):
    """N(0, variance·(1 + x₁/2)).

    Example:
        >>> HeteroscedasticNoise(1.0).variance_at(torch.tensor([[-1.0], [1.0]])).tolist()
        [0.5, 1.5]
    """

    def variance_at(self, x: Tensor) -> Tensor:
        return self.variance * (1 + x[:, 0] / 2)


@dataclass(frozen=True)
class StudentNoise(Noise):
    """Student's t, scaled to the variance.

    Args:
        variance: σ².
        df: the degrees of freedom, above 2.

    Example:
        >>> draws = StudentNoise(df=9).standard(100_000, np.random.default_rng(0))
        >>> round(float(draws.var()), 1)
        1.0
    """

    df: Freedom = 5.0

    def standard(self, m: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_t(self.df, m) * math.sqrt((self.df - 2) / self.df)

    def _tail(self, levels: np.ndarray) -> np.ndarray:
        return special.stdtr(self.df, -levels * math.sqrt(self.df / (self.df - 2)))


@dataclass(frozen=True)
class LogisticNoise(Noise):
    """Logistic noise. With the default variance, P(f* + ε > 0) is 1/(1 + exp(−f*))."""

    variance: NonNegative = math.pi**2 / 3

    def standard(self, m: int, rng: np.random.Generator) -> np.ndarray:
        return rng.logistic(0, math.sqrt(3) / math.pi, m)

    def _tail(self, levels: np.ndarray) -> np.ndarray:
        return special.expit(-levels * math.pi / math.sqrt(3))


@dataclass(frozen=True)
class FlipNoise(Part):
    """Moves a share of the training labels to another class, chosen uniformly.

    Test labels are never touched. On one draw, a higher rate flips the same labels to the same
    classes, and more.

    Args:
        rate: p. Of n labels, the whole number nearest to p·n are flipped.

    Example:
        >>> from spikecli.data import Digits
        >>> clean = Digits(n_train=50, task=Classification()).load(Draw())
        >>> int((FlipNoise(0.2).apply(clean).train.labels != clean.train.labels).sum())
        10
    """

    rate: Rate = 0.2

    def check(self, task: Task) -> None:
        if not isinstance(task, Classification):
            raise InputError("noise=flip moves labels between classes, so it needs task=classify.")

    def apply(self, data: Dataset) -> Dataset:
        """These data with flipped training labels, and the former ones as `clean_labels`."""
        self.check(task := data.task)
        assert isinstance(task, Classification)
        train, rng = data.train, data.draw.rng("label flips")
        n, classes = train.y.shape
        is_flipped = rng.permutation(n) < math.floor(self.rate * n + 0.5)
        shifts = torch.from_numpy(is_flipped * rng.integers(1, classes, n))
        codes = (train.y.argmax(dim=1) + shifts) % classes
        y = torch.nn.functional.one_hot(codes, classes).double()
        flipped = replace(train, y=y, labels=task.decode(y), clean_labels=train.labels)
        return replace(data, train=flipped)
