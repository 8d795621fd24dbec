"""The inputs of the high-dimensional literature, whose coordinates are independent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from spikecli.core.checks import NonNegative, Positive
from spikecli.core.errors import InputError, SettingError
from spikecli.data.synthetic.domains import Domain


@dataclass(frozen=True)
class Normal(Domain):
    """N(0, diag λ) in R^d, with λₖ = variance·spectrumₖ·k^(−decay)·ln(k + 1)^(−log_decay).

    By default that is N(0, I), whose points have a length of about √d.

    Args:
        d: the dimension, which is also the number of coordinates.
        variance: a factor on all the eigenvalues.
        spectrum: a factor on each. The last one stands for all further coordinates.
        decay: the exponent of k.
        log_decay: the exponent of ln(k + 1).

    Example:
        >>> Normal(4, spectrum=(8, 1), decay=1).eigenvalues.round(2).tolist()
        [8.0, 0.5, 0.33, 0.25]
    """

    variance: Positive = 1.0
    spectrum: tuple[Positive, ...] | None = None
    decay: NonNegative = 0.0
    log_decay: NonNegative = 0.0

    is_bounded = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.eigenvalues.max() < np.inf:
            raise InputError("The eigenvalues of dataset=gaussian lie beyond float64's range.")

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        """λ, of shape (d,): the variance of each coordinate."""
        listed = (1.0,) if self.spectrum is None else self.spectrum
        factors, k = for_each_coordinate("spectrum", listed, self.d), np.arange(1.0, self.d + 1)
        with np.errstate(over="ignore", invalid="ignore"):
            return self.variance * factors * k**-self.decay * np.log1p(k) ** -self.log_decay

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        points = rng.standard_normal((n, self.d))
        points *= np.sqrt(self.eigenvalues)
        return torch.from_numpy(points)

    @property
    def centre(self) -> Tensor:
        return torch.zeros(self.d, dtype=torch.float64)

    def log_density(self, x: Tensor) -> Tensor:
        variances = torch.from_numpy(self.eigenvalues)
        return -(x.square() / variances + (2 * torch.pi * variances).log()).sum(dim=1) / 2

    def move(self, x: Tensor, steps: Tensor) -> Tensor:
        return x + steps


@dataclass(frozen=True)
class Hypercube(Domain):
    """The 2^d corners {−1, 1}^d, or the solid cube [−1, 1]^d.

    Unless 2^d is far above n, corners repeat, and test points meet the spikes of training points.

    Args:
        d: the number of coordinates.
        solid: whether to draw from the whole cube.

    Example:
        >>> Hypercube(3).sample(50, np.random.default_rng(0)).unique().tolist()
        [-1.0, 1.0]
    """

    solid: bool = False

    @property
    def has_repeats(self) -> bool:
        return not self.solid

    @property
    def is_regular(self) -> bool:
        return self.solid

    def sample(self, n: int, rng: np.random.Generator) -> Tensor:
        inside = rng.uniform(-1, 1, (n, self.d))
        return torch.from_numpy(inside if self.solid else np.copysign(1.0, inside))

    @property
    def centre(self) -> Tensor:
        return torch.zeros(self.d, dtype=torch.float64)

    def log_density(self, x: Tensor) -> Tensor:
        is_inside = x.abs() <= 1 if self.solid else x.abs() == 1
        return is_inside.all(dim=1).double().log() - self.d * float(np.log(2))

    def move(self, x: Tensor, steps: Tensor) -> Tensor:
        if not self.solid:
            raise InputError(
                "A corner of dataset=hypercube cannot move a little and stay a corner. Use "
                "dataset.solid=true."
            )
        return (x + steps).clamp(-1, 1)


def for_each_coordinate(key: str, listed: tuple[float, ...], coordinates: int) -> np.ndarray:
    """The values (coordinates,) of a key whose last entry stands for all further coordinates."""
    if not 0 < len(listed) <= coordinates:
        allowed = f"a list of at least one and at most {coordinates} factors"
        raise SettingError(key, list(listed), allowed)
    return np.pad(listed, (0, coordinates - len(listed)), mode="edge")
